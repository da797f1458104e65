"""A Joint's parameters as lines of a table, a group for each factor, with their derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.distributions.coordinates import Coordinates
from genlearn.factors import Independent, Tabulated
from genlearn.factors.multinomial import Proportions
from genlearn.models.joint import Joint
from genlearn.tables.schema import Schema
from genlearn.uncertainty.constraints import Constraint

BOUNDARY = "on a boundary, where no standard error holds"
CONSTANT = "the column has no spread, and is ignored"
BORROWED = "the class's own cells give no estimate, so it borrows from the other classes"
GIVEN = "given, not estimated"
TIED = "the same as in the component before, since the column does not tell them apart"
IRREGULAR = "the regularity conditions fail, so no standard error holds"
# EM approaches a share of 0 without ever reaching it.
_VANISHING = 1e-8


@dataclass(eq=False)
class Lines:
    """One parameter a line. A `component` or `cell` of -1 means that it belongs to no single one.

    Lines of a component with the same `simplex`, unless that is -1, add up to 1. `lacks` says why
    a line has no standard error, and `remark` why it has only an approximate one.
    """

    component: Ints
    cell: Ints
    name: NDArray[Any]
    estimate: Floats
    simplex: Ints
    stderr: Floats
    lacks: NDArray[Any]
    remark: NDArray[Any]

    @classmethod
    def of(cls, component: Any, cell: Any, name: Any, estimate: Any, simplex: Any = -1) -> Self:
        """From arrays that broadcast."""
        texts = [np.array(text, dtype=object) for text in (name, "")]
        fields = component, cell, texts[0], estimate, simplex, np.nan, texts[1], texts[1]
        return cls(*(array.flatten() for array in np.broadcast_arrays(*fields)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(own).values() for own in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.estimate)

    @property
    def open(self) -> Bools:
        """The lines that may have a standard error."""
        return np.asarray(self.lacks == "")

    def withhold(self, which: Any, reason: str) -> Self:
        """Leave some lines without a standard error. Each keeps the first reason it was given."""
        which = np.ravel(which) & self.open
        self.lacks[which], self.stderr[which] = reason, np.nan
        return self

    def record(self, stderr: Floats, places: Any = slice(None)) -> None:
        self.stderr[places] = np.where(self.open[places], stderr, np.nan)


class Group(ABC):
    """Parameters over `columns`. `x` is those columns' cells, and `c` is a component."""

    lines: Lines
    columns: Ints
    k: int
    # The learner's name in a model's summary, and the option that moves it off the maximum.
    statistics = ""
    penalty = ""
    # What binds its last lines to each other.
    constraint: Constraint | None = None

    def places(self, c: int) -> Ints:
        """The lines that the component depends on, in the order of its derivatives."""
        return np.flatnonzero(np.isin(self.lines.component, (c, -1)))

    @abstractmethod
    def errors(self, count: Floats) -> Floats:
        """Each line's standard error, where components are known and saw `count` (k, d) cells."""

    @abstractmethod
    def scores(self, x: Floats, c: int) -> Floats:
        """The derivatives of each row's log probability, (n, places)."""

    @abstractmethod
    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        """Minus the weighted sum of the rows' second derivatives."""


def each_component(k: int) -> Ints:
    return np.arange(k)[:, None]


def _share_errors(shares: Floats, count: Floats) -> Floats:
    return np.ravel(np.sqrt(shares * (1 - shares) / count))


def _off_boundary(lines: Lines) -> Lines:
    return lines.withhold(np.minimum(lines.estimate, 1 - lines.estimate) < _VANISHING, BOUNDARY)


class Mixing(Group):
    """The priors, or the components' weights: component `c` has the share `own[c]` of them."""

    def __init__(self, lines: Lines, own: Ints) -> None:
        self.lines, self.own = _off_boundary(lines), own
        self.columns, self.k = np.arange(0), len(own)

    @classmethod
    def priors(cls, joint: Joint) -> Self:
        return cls(Lines.of(joint.bounds[:-1], -1, "prior", joint.priors, 0), joint.owners)

    @classmethod
    def weights(cls, joint: Joint) -> Self:
        own = np.arange(joint.k)
        return cls(Lines.of(own, -1, "weight", joint.weights, 1 + joint.owners), own)

    def places(self, c: int) -> Ints:
        return self.own[c : c + 1]

    def errors(self, count: Floats) -> Floats:
        return _share_errors(self.lines.estimate, count.sum())

    def scores(self, x: Floats, c: int) -> Floats:
        return np.full((len(x), 1), ratio(1.0, self.lines.estimate[self.own[c]]))

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        return np.diag(weights @ self.scores(x, c) ** 2)


class LevelShares(Group):
    statistics, penalty = "categorical", "smoothing"

    def __init__(self, factor: Tabulated, schema: Schema) -> None:
        self.factor, self.columns, self.k = factor, factor.columns, factor.k
        levels = [column.levels for column in schema.columns]
        levels += [(False, True)] * len(levels)
        names = [f"probability[{level}]" for j in factor.columns for level in levels[j]]
        cells = factor.columns.repeat(factor.widths)
        lines = Lines.of(each_component(self.k), cells, names, factor.probabilities, cells)
        tied = False if factor.tied is None else factor.tied.repeat(factor.widths, axis=1)
        self.lines = _off_boundary(lines.withhold(tied, TIED))
        own = np.arange(len(lines)).reshape(self.k, -1)
        self._places = np.maximum.accumulate(np.where(tied, 0, own))

    def places(self, c: int) -> Ints:
        return np.asarray(self._places[c])

    def errors(self, count: Floats) -> Floats:
        return _share_errors(self.factor.probabilities, count.repeat(self.factor.widths, axis=1))

    def scores(self, x: Floats, c: int) -> Floats:
        widths, offsets = self.factor.widths, self.factor.offsets
        codes = np.arange(offsets[-1]) - offsets[:-1].repeat(widths)
        return ratio(x.repeat(widths, axis=1) == codes, self.factor.probabilities[c])

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        # Expected counts equal the observed ones at the maximum, and keep up with smoothing.
        seen = (weights @ ~np.isnan(x)).repeat(self.factor.widths)
        return np.diag(ratio(seen, self.factor.probabilities[c]))


class Draws(Group):
    """Multinomial columns, for which `count` is the total of all their cells."""

    statistics, penalty = "multinomial", "smoothing"

    def __init__(self, factor: Proportions, schema: Schema) -> None:
        self.shares, self.columns, self.k = factor.probabilities, factor.columns, factor.k
        self.lines = Lines.of(each_component(self.k), self.columns, "probability", self.shares, 0)
        self.lines.withhold(np.isin(self.shares, (0, 1)), BOUNDARY)

    def errors(self, count: Floats) -> Floats:
        return _share_errors(self.shares, count)

    def _parts(self, x: Floats, c: int) -> tuple[Floats, Floats, Floats]:
        counts, seen = np.nan_to_num(x), ~np.isnan(x)
        reach = ratio(seen, (seen @ self.shares[c])[:, None])
        return ratio(counts, self.shares[c]), counts.sum(axis=1), reach

    def scores(self, x: Floats, c: int) -> Floats:
        own, totals, reach = self._parts(x, c)
        return own - totals[:, None] * reach

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        own, totals, reach = self._parts(x, c)
        return np.diag(ratio(weights @ own, self.shares[c])) - (weights * totals * reach.T) @ reach


class Family(Group):
    """Columns of one family, each with all of its parameters."""

    def __init__(self, factor: Independent, schema: Schema) -> None:
        self.factor, self.columns, self.k = factor, factor.columns, factor.k
        member, names = factor.distribution, list(factor.distribution.params)
        if factor.stderr is None:
            self.statistics, self.penalty = member.name, "smoothing"
        self.free = np.isin(names, factor.estimated)
        self.coordinates = Coordinates(type(member), set(names) - set(factor.estimated))
        values = np.stack(list(member.params.values()), axis=-1)
        lines = Lines.of(each_component(self.k)[..., None], self.columns[:, None], names, values)
        held = np.zeros(values.shape, dtype=bool)
        held[..., self.free] = self.coordinates.on_boundary(member)
        for which, reason in (
            (~self.free, GIVEN),
            (factor.idle is not None and factor.idle[:, None], CONSTANT),
            (factor.borrowed is not None and factor.borrowed[..., None], BORROWED),
            (self._irregular()[..., None], IRREGULAR),
            (held, BOUNDARY),
        ):
            lines.withhold(np.broadcast_to(which, values.shape), reason)
        if not member.smooth:
            lines.remark[:] = "from the expected information, since the likelihood has kinks"
        self.lines = lines

    def _irregular(self) -> Bools:
        member = self.factor.distribution
        flags = np.zeros(member.shape_of_parameters, dtype=bool)
        if member._irregularity() is not None:
            for at in np.ndindex(flags.shape):
                one = member._with(**{name: value[at] for name, value in member.params.items()})
                flags[at] = one._irregularity() is not None
        return flags

    def errors(self, count: Floats) -> Floats:
        member = self.factor.distribution
        if self.factor.stderr is None:
            # Columns of presence, whose one parameter is a mean, are too many to keep errors for.
            return np.ravel(np.sqrt(member.variance / count))
        unknown = np.full(count.shape, np.nan)
        return np.stack([self.factor.stderr.get(n, unknown) for n in member.params], -1).ravel()

    def _by_name(self, c: int) -> Floats:
        """(d, q, parameters): from derivatives in the coordinates to those by each parameter."""
        inverse = self.coordinates.inverse_jacobian(self.factor.components[c])
        change = np.zeros((*inverse.shape[:2], len(self.free)))
        change[..., self.free] = np.where(np.isfinite(inverse), inverse, 0.0)
        return change

    def scores(self, x: Floats, c: int) -> Floats:
        x = self.factor.counted(x)
        own = self.coordinates.derivatives(self.factor.components[c], x)[0]
        score = np.stack(np.broadcast_arrays(x, *own)[1:], axis=-1)
        score = np.where(np.isnan(x)[..., None] | np.isnan(score), 0.0, score)
        return np.asarray(np.einsum("nda,dab->ndb", score, self._by_name(c)).reshape(len(x), -1))

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        x, change = self.factor.counted(x), self._by_name(c)
        cells = weights[:, None] * ~np.isnan(x)
        hessian = self.coordinates.expand(self.factor.components[c], x, cells).hessian
        return block_diagonal(-change.mT @ np.nan_to_num(hessian) @ change)


def block_diagonal(blocks: Floats) -> Floats:
    d, q, _ = blocks.shape
    return np.asarray(np.einsum("jab,jk->jakb", blocks, np.eye(d)).reshape(d * q, d * q))
