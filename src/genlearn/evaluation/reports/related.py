"""The page of an audit of related tables."""

from genlearn.core.messages import Display
from genlearn.evaluation.audit.auditing import column_table
from genlearn.evaluation.audit.related import RelatedAudit
from genlearn.evaluation.audit.risks import risk_table
from genlearn.evaluation.reports.parts import Caution, Gallery, Page, Picture, Points, Section

_MOST_PAIRS, _MOST_COLUMNS = 15, 30
_KEYS = (
    "A key is broken in a row whose parent is missing. The distance is Kolmogorov's, between the "
    "numbers of children, and halves is that between two halves of the real parents. Detected is "
    "the AUC of trees that see a parent with summaries of its children; 0.5 is ideal."
)


def related_page(audit: RelatedAudit) -> Page:
    caption = "Each arrow leads to a parent, and is dashed if the other tables break its key."
    schema = Gallery([Picture.of(audit.plot(), "the tables and their keys", caption)])
    verdict = audit.verdict if audit.safe else Caution(audit.verdict)
    findings = [*audit.warnings, *audit.remarks] or ["Nothing stands out."]
    sections = [
        Section("Privacy", [verdict, *map(Caution, audit.reasons)]),
        Section("Schema", [schema, Points(audit.unique["key"].to_list())]),
        Section("Keys", [_KEYS, audit.key_table()]),
        Section("Findings", [Points(findings)]),
    ]
    if len(audit.pairs):
        lines = [
            [*row[:3], *(f"{value:.2f}" for value in row[3:])]
            for row in audit.pairs.head(_MOST_PAIRS).iter_rows()
        ]
        table = Display("", audit.pairs.columns, lines, left=(0, 1, 2))
        sections.append(Section("The pairs across tables that differ most", [table]))
    for name, one in audit.tables.items():
        text = f"Trees tell its rows from real ones with an AUC of {one.detected:.3f}."
        tables = column_table(one.columns, _MOST_COLUMNS), risk_table(one.risks)
        sections.append(Section(f"Table {name}", [text, *tables]))
    real, other = map(sum, zip(*audit.rows.values(), strict=True))
    lead = f"{len(audit.rows)} tables: {other:,} rows against {real:,} real ones."
    return Page("Audit of related tables", lead, sections)
