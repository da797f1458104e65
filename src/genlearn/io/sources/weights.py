"""Fractional weights, rescaled so that they say how rows compare and not how many there are."""

import functools

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.io.sources.base import Block, Mapped, Source


def _totals(block: Block) -> Floats:
    """The rows, their weight, and how many weights are no whole numbers."""
    weights = block.row_weights
    return np.array([len(weights), weights.sum(), np.count_nonzero(weights % 1)])


def _divided(mean: float, block: Block) -> Block:
    assert block.weights is not None
    return block._replace(weights=block.weights / mean)


def with_mean_weight_one(source: Source) -> Source:
    """Whole weights are frequencies, and stay as they are."""
    count, total, fractions = source.reduce(_totals)
    return Mapped(source, functools.partial(_divided, total / count)) if fractions else source
