"""Fractional weights, rescaled so that they say how rows compare and not how many there are."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.io.sources.base import Block, Source


def _totals(block: Block) -> Floats:
    """The rows, their weight, and how many weights are no whole numbers."""
    weights = np.ones(len(block.cells)) if block.weights is None else block.weights
    return np.array([len(weights), weights.sum(), np.count_nonzero(weights % 1)])


def _after_dividing(function: Callable[[Block], Any], mean: float, block: Block) -> Any:
    assert block.weights is not None
    return function(block._replace(weights=block.weights / mean))


class _Rescaled(Source):
    def __init__(self, source: Source, mean: float) -> None:
        self.source, self.mean = source, mean
        self.schema, self.target, self.cell_at = source.schema, source.target, source.cell_at
        self.n_rows, self.has_unlabeled = source.n_rows, source.has_unlabeled
        self.n_threads = source.n_threads

    def reduce(self, summarize: Callable[[Block], Any]) -> Any:
        return self.source.reduce(functools.partial(_after_dividing, summarize, self.mean))

    def on_sample(self, function: Callable[[Block], Any], pick: Callable[[Block], Block]) -> Any:
        return self.source.on_sample(function, functools.partial(_after_dividing, pick, self.mean))


def with_mean_weight_one(source: Source) -> Source:
    """Whole weights are frequencies, and stay as they are."""
    count, total, fractions = source.reduce(_totals)
    return _Rescaled(source, total / count) if fractions else source
