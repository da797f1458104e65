"""Rows as an estimate assigns them to its components."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from genlearn.core import Floats
from genlearn.learning.plan import reach_of
from genlearn.models.joint import Joint
from genlearn.sources.base import Block, Source, part_of

_Result = TypeVar("_Result")


def posterior_weights(joint: Joint, block: Block) -> Floats:
    """(k, n): each row's weight, split among the components that its label allows."""
    reach, weights = reach_of(block, joint.bounds)
    shares, split = joint.assign(block.cells, reach, weights)[0], np.zeros((joint.k, len(weights)))
    for c, slot, stretch in reach.pairs():
        split[c, reach.rows[stretch]] = shares.weights[slot, stretch]
    return split


def _assigned(joint: Joint | None, then: Callable[[Block], Any], block: Block) -> Any:
    assert block.labels is not None
    if joint is None:
        return then(block if (block.labels >= 0).all() else part_of(block, block.labels >= 0))
    split = posterior_weights(joint, block)
    components, rows = np.nonzero(split > 0)
    return then(part_of(block, rows)._replace(labels=components, weights=split[components, rows]))


class Assigned(Source):
    """Each row once for every component that has a share in it, labelled and weighted so.

    With no `joint`, each class is one component, and unlabelled rows wait.
    """

    def __init__(self, source: Source, joint: Joint | None) -> None:
        self.source, self.joint = source, joint
        self.schema, self.target, self.n_rows = source.schema, source.target, source.n_rows
        self.has_unlabeled, self.n_threads = False, source.n_threads

    def fold(self, summarize: Callable[[Block], _Result]) -> _Result:
        total: _Result = self.source.fold(functools.partial(_assigned, self.joint, summarize))
        return total

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        return self.source.on_sample(function, functools.partial(_assigned, self.joint, pick))
