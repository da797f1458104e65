"""The page on a batch's drift."""

from genlearn.core.messages import Display, formatted
from genlearn.evaluation.drift.drifting import Drift
from genlearn.evaluation.reports.parts import (
    Caution,
    Content,
    Gallery,
    Page,
    Picture,
    Points,
    Section,
)

_MOST_PANELS, _MOST_LINES = 24, 500


def _findings(drift: Drift) -> Section:
    parts: list[Content] = [drift.verdict]
    if drift.drifted:
        parts = [Caution(drift.verdict), drift.change_table(_MOST_LINES)]
    if drift.parts is not None:
        parts.append(Gallery([Picture.of(drift.plot(panel="parts"), "drift by part")]))
    return Section("Findings", [*parts, Points(drift.remarks)] if drift.remarks else parts)


def _columns(drift: Drift) -> Section:
    def picture(name: str) -> Picture:
        return Picture.of(drift.plot(column=name), f"{name} in the reference and the batch")

    header = [name.replace("_", " ") for name in drift.columns.columns]
    lines = [
        [
            name,
            "yes" if drifted else "",
            formatted(distance, ".3f"),
            *(text or "" for text in (reference, batch)),
            *(formatted(share, ".1%") for share in empty),
        ]
        for name, drifted, distance, reference, batch, *empty in drift.columns.iter_rows()
    ]
    text = (
        "The distance is the largest gap between two shares of rows, from 0 to 1. Each table has "
        "its median and quartiles, or commonest level."
    )
    table = Display("", header, lines[:_MOST_LINES], left=(0, 1, 3, 4))
    pictures = Gallery.of(picture, drift.columns["column"][:_MOST_PANELS].to_list())
    return Section("Columns", [text, table, pictures])


def drift_page(drift: Drift) -> Page:
    lead = "A batch of {batch:,} rows against a reference of {reference:,}.".format(**drift.rows)
    return Page("Drift", lead, [_findings(drift), _columns(drift)])
