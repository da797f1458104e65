"""The observed information of a Joint, from rows whose components or cells are partly unknown.

A row's likelihood is a sum over components. So its information is the posterior mean of theirs,
less the posterior covariance of their scores, which is what not knowing the component costs.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.newton import inverse_information
from genlearn.core.reach import Shares
from genlearn.distributions.normal_densities import hole_offsets
from genlearn.factors import Gaussian, take_columns
from genlearn.learning.assignment import posterior_weights
from genlearn.learning.plan import reach_of
from genlearn.models.joint import Joint
from genlearn.sources.base import Block, Source, part_of
from genlearn.uncertainty.groups import Group, Lines

SINGULAR = "the information is singular: the rows do not pin this estimate down"
UNINFORMED = "no row bears on this parameter"
OUTER_PRODUCT = "from the outer product of the rows' scores"
_CHUNK_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class JointInformation:
    """The parameters of `groups` in some `classes`, whose estimates depend on each other."""

    joint: Joint
    groups: Sequence[Group]
    classes: Ints

    @cached_property
    def components(self) -> list[int]:
        return list(np.flatnonzero(np.isin(self.joint.owners, self.classes)).tolist())

    @cached_property
    def places(self) -> list[Ints]:
        """Each group's lines that are involved. They are numbered through, group after group."""
        return [
            np.unique(np.concatenate([group.places(c) for c in self.components]))
            for group in self.groups
        ]

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.places)])

    @property
    def size(self) -> int:
        return int(self._starts[-1])

    def _numbers(self, c: int) -> list[Ints]:
        parts = zip(self.groups, self.places, self._starts, strict=False)
        return [start + np.searchsorted(own, group.places(c)) for group, own, start in parts]

    @np.errstate(all="ignore")
    def _summarize(self, block: Block) -> Floats:
        """The observed information, the outer product of the scores, and last their sum."""
        if block.labels is not None and len(self.classes) < len(self.joint.priors):
            block = part_of(block, np.isin(block.labels, self.classes))
        total, step = np.zeros((2 * self.size + 1, self.size)), _CHUNK_CELLS // self.size
        for start in range(0, len(block.cells), step):
            self._add(part_of(block, slice(start, start + step)), *self._parts(total))
        return total

    def _parts(self, total: Floats) -> tuple[Floats, Floats, Floats]:
        return total[: self.size], total[self.size : -1], total[-1]

    def _add(self, block: Block, observed: Floats, outer: Floats, gradient: Floats) -> None:
        split = posterior_weights(self.joint, block)
        weights, scores = split.sum(axis=0), np.zeros((len(block.cells), self.size))
        for c in self.components:
            rows = np.flatnonzero(split[c] > 1e-14 * weights)
            if not rows.size:
                continue
            numbers, share, parts = self._numbers(c), split[c, rows], []
            for group, own in zip(self.groups, numbers, strict=True):
                x = block.cells[np.ix_(rows, group.columns)]
                observed[np.ix_(own, own)] += group.information(x, share, c)
                parts.append(group.scores(x, c))
            score, own = np.hstack(parts), np.concatenate(numbers)
            observed[np.ix_(own, own)] -= (share * score.T) @ score
            scores[np.ix_(rows, own)] += (share / weights[rows])[:, None] * score
        product = (weights * scores.T) @ scores
        observed += product
        outer += product
        gradient += weights @ scores

    def _basis(self, free: Bools) -> Floats:
        """(size, q): the moves of the free lines that keep each set of shares adding up to 1."""
        basis, free = np.eye(self.size), free.copy()
        for group, own, start in zip(self.groups, self.places, self._starts, strict=False):
            lines = group.lines
            keys = lines.simplex[own] * group.k + (lines.cell[own] >= 0) * lines.component[own]
            movable = free[start : start + len(own)] & (lines.simplex[own] >= 0)
            for key in np.unique(keys[movable]):
                members = np.flatnonzero(movable & (keys == key))
                largest = start + members[lines.estimate[own[members]].argmax()]
                basis[largest, start + members], free[largest] = -1.0, False
        return basis[:, free]

    def _constrained(self, free: Bools, gradient: Floats) -> tuple[Floats, Floats]:
        """The `_basis`, with bound lines moving together, and the curvature that this adds."""
        for group, stop in zip(self.groups, self._starts[1:], strict=True):
            if group.constraint is not None:
                moves = group.constraint.basis()
                bound = np.isin(np.arange(self.size), np.arange(stop - len(moves), stop))
                rest = self._basis(free & ~bound)
                basis = np.hstack([np.zeros((self.size, moves.shape[1])), rest])
                basis[bound, : moves.shape[1]] = moves
                curvature = group.constraint.curvature(gradient[bound])
                return basis, np.pad(curvature, (0, rest.shape[1]))
        return self._basis(free), np.zeros(1)

    def record_errors(self, source: Source) -> None:
        """Fill in the groups' lines."""
        observed, outer, gradient = self._parts(source.fold(self._summarize))
        pairs = list(zip(self.groups, self.places, strict=True))
        informed = np.diagonal(outer) > 0
        free = informed & np.concatenate([g.lines.open[own] for g, own in pairs])
        basis, curvature = self._constrained(free, gradient)
        inverse = inverse_information(basis.T @ observed @ basis - curvature)
        # Away from the maximum, where shrinkage puts an estimate, the likelihood may be convex.
        convex = bool(np.isnan(inverse).any())
        if convex:
            inverse = inverse_information(basis.T @ outer @ basis)
        stderr = np.sqrt(((basis @ inverse) * basis).sum(axis=1))
        cuts = self._starts[1:-1]
        for (group, own), errors, used in zip(
            pairs, np.split(stderr, cuts), np.split(basis.any(axis=1), cuts), strict=True
        ):
            group.lines.record(errors, own)
            group.lines.withhold(_marked(group.lines, own[~used]), UNINFORMED)
            group.lines.withhold(_marked(group.lines, own[np.isnan(errors)]), SINGULAR)
            if convex:
                group.lines.remark[own] = OUTER_PRODUCT


def _marked(lines: Lines, places: Ints) -> Bools:
    return np.bincount(places, minlength=len(lines)) > 0


def _mean_information(factor: Gaussian, block: Block) -> Floats:
    x, (reach, weights) = take_columns(block.cells, factor.columns), reach_of(block, _one(factor))
    shares = Shares(reach, weights[None])
    unknown = factor.holes(x, shares, hole_offsets(x, reach)).spread
    precision = factor.precision
    return np.asarray(shares.mass()[:, None, None] * precision - precision @ unknown @ precision)


def _one(factor: Gaussian) -> Ints:
    """The bounds of classes that have one component each."""
    return np.arange(factor.k + 1)


def mean_errors(factor: Gaussian, source: Source) -> Floats:
    """(k, d), for labelled rows with empty cells, as if the covariance were known.

    If cells are empty completely at random, the two estimates are independent in the limit.
    """
    information = source.fold(functools.partial(_mean_information, factor))
    inverse = inverse_information(information + np.diag(~factor.varying))
    return np.asarray(np.sqrt(np.diagonal(inverse, axis1=1, axis2=2)))
