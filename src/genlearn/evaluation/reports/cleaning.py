"""The page on a table's repairs."""

from genlearn.core.messages import Display
from genlearn.evaluation.cleaning import Cleaning, listing
from genlearn.evaluation.reports.parts import Page, Points, Section

_MOST_LINES = 1000


def cleaning_page(cleaning: Cleaning) -> Page:
    sections = []
    if len(changes := cleaning.changes):
        counts = changes.group_by("column", "reason", maintain_order=True).len()
        counts = counts.sort("len", descending=True, maintain_order=True).head(_MOST_LINES)
        lines = [[column, reason, f"{count:,}"] for column, reason, count in counts.rows()]
        table = Display("", ["column", "reason", "cells"], lines, left=(0, 1))
        text = "Rows count from 0. The score is the probability that the cell was wrong."
        sections.append(Section("Kinds of error", [table]))
        sections.append(Section("Changes", [text, listing(changes, _MOST_LINES)]))
    if len(cleaning.doubtful):
        doubtful = cleaning.doubtful.sort("score", descending=True, maintain_order=True)
        text = "These cells were left as they are. Check them against their source."
        sections.append(Section("Doubtful cells", [text, listing(doubtful, _MOST_LINES)]))
    if cleaning.links:
        sections.append(Section("Rules that nearly all rows keep", [Points(list(cleaning.links))]))
    return Page("Cleaning", cleaning.verdict, sections)
