"""Saying where a table lacks a label."""

import numpy as np

from genlearn.core.messages import show
from genlearn.core.options import file_setting
from genlearn.sources.base import Block, Source


def _first_unlabeled(block: Block) -> list[int]:
    assert block.labels is not None
    return [int(block.rows[i]) for i in np.flatnonzero(block.labels < 0)[:1]]


def first_unlabeled(source: Source) -> str:
    """A sentence on the first such row. In a file it may hold a class such as NA, for Namibia."""
    row = min(source.fold(_first_unlabeled))
    found = source.cell_at and source.target and source.cell_at(source.target.name, row)
    if not found:
        return f"The first is row {row}, counting from 0."
    where, text = found
    if not text:
        return f"The first is {where}."
    return (
        f"The first is {where}, where {show(text)} marks an empty cell. If it is a class, list "
        f"only the other markers, or none: {file_setting('empty', [])}."
    )
