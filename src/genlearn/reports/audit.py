"""The page of an audit."""

from genlearn.core.display import Display
from genlearn.evaluation.audit.result import Audit, column_table, percent
from genlearn.reports.parts import (
    Caution,
    Content,
    Gallery,
    Page,
    Picture,
    Points,
    Score,
    Scores,
    Section,
)

_MOST_PANELS, _MOST_LINES, _MOST_PAIRS = 24, 500, 10
_CAPTIONS = {
    "importance": "This means little unless the trees do tell the tables apart.",
    "pairs": "Where the other table keeps how columns go together, the points lie on the line.",
    "nearness": "A dashed line far to the left of the solid one means near copies.",
}


def _verdict(audit: Audit) -> Section:
    against = "held-out" if audit.rows["holdout"] else "real"
    closer = "n/a" if audit.closer is None else f"{audit.closer:.3f}"
    scores = [
        Score("Detected", f"{audit.detected:.3f}", f"AUC against {against} rows; 0.5 is ideal"),
        Score("Closer", closer, "to real than to held-out rows; 0.5 is ideal"),
        Score("Copies", percent(audit.copies), f"{percent(audit.chance_copies)} by chance"),
    ]
    pictures = []
    for name in audit.panels:
        (figure := audit.plot(panel=name)).set_size_inches(4.0, 3.1)
        pictures.append(Picture.of(figure, f"{name} plot", _CAPTIONS[name]))
    found: list[Content] = [*map(Caution, audit.warnings)] or ["Nothing calls for a warning."]
    remarks = Points([*audit.remarks, "No audit can show that a table is private."])
    return Section("Findings", [Scores(scores), *found, Gallery(pictures), remarks])


def _columns(audit: Audit) -> Section:
    def picture(name: str) -> Picture:
        return Picture.of(audit.plot(column=name), f"{name} in both tables")

    pictures = Gallery.of(picture, audit.columns["column"][:_MOST_PANELS].to_list())
    text = (
        "Those that the trees use most come first. The distance is the largest gap between two "
        "shares of rows, from 0 to 1. Each table has its median and quartiles, or commonest level."
    )
    return Section("Columns", [text, column_table(audit.columns, _MOST_LINES), pictures])


def _links(audit: Audit) -> Section:
    header = ["link", "other rows", "held-out rows"][: 3 if audit.rows["holdout"] else 2]
    found = audit.links.sort("broken", descending=True, maintain_order=True).iter_rows()
    lines = [[link, *map(percent, shares)][: len(header)] for link, *shares in found]
    text = "The real table keeps these rules. The shares are of the rows that break them."
    return Section("Links", [text, Display("", header, lines)])


def audit_page(audit: Audit) -> Page:
    sections = [_verdict(audit)]
    if len(audit.links):
        sections.append(_links(audit))
    sections.append(_columns(audit))
    if len(audit.pairs):
        lines = [
            [*row[:3], *(f"{value:.2f}" for value in row[3:6]), f"{row[6]:,}"]
            for row in audit.pairs.head(_MOST_PAIRS).iter_rows()
        ]
        table = Display("", audit.pairs.columns, lines, left=(0, 1, 2))
        sections.append(Section("The pairs that differ most", [table]))
    real, other, held = audit.rows.values()
    lead = f"{other:,} rows against {real:,} real ones"
    return Page("Audit", lead + (f", with {held:,} more held out." if held else "."), sections)
