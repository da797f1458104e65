"""A Joint's parameters, and their observed information by Louis's identity.

Write a matrix as A exp(W) diag(values * exp(s)) exp(-W) A', with its axes A, a stretch s for each
axis, and a skew-symmetric W with a turn for each pair of axes. In these coordinates every form is
a linear subspace: components share a volume, a shape or their turns, or have their own.

A row's likelihood is a sum over components. So its information is the posterior mean of theirs,
less the posterior covariance of their scores, which is what not knowing the component costs.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.membership import Shares
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.likelihood.normal_information import observed_information, row_scores
from genlearn.distributions.newton import inverse_information
from genlearn.distributions.normal_densities import missing_offsets
from genlearn.io.sources.base import Block, Source, part_of
from genlearn.mixture.em import membership_of, posterior_weights
from genlearn.mixture.factors import (
    DiagonalGaussian,
    Gaussian,
    Independent,
    Tabulated,
    take_columns,
)
from genlearn.mixture.factors.forms import Maximiser
from genlearn.mixture.factors.multinomial import Proportions
from genlearn.mixture.factors.normal import NormalFactor
from genlearn.mixture.joint import Joint
from genlearn.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Constraint:
    """For the entries `[first, second]` of each of the factor's matrices, one after another."""

    factor: NormalFactor
    first: Ints
    second: Ints

    @cached_property
    def _entries(self) -> tuple[Bools, Ints, Ints]:
        """Which entries are of columns that vary, and their places among those columns."""
        varying = self.factor.varying
        used, places = varying[self.first] & varying[self.second], np.cumsum(varying) - 1
        return used, places[self.first[used]], places[self.second[used]]

    @cached_property
    def _spectra(self) -> tuple[Floats, Floats]:
        matrices = self.factor.matrices(np.flatnonzero(self.factor.varying))
        code, axes = self.factor.form.code, np.eye(matrices.shape[1])
        if code[2] == "V":
            axes = np.linalg.eigh(matrices)[1]
        elif code[2] == "E":
            axes = Maximiser(code, np.array([0, len(matrices)])).common_axes(matrices)
        axes = np.broadcast_to(axes, matrices.shape)
        return np.diagonal(axes.mT @ matrices @ axes, axis1=1, axis2=2), axes

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(0 if self.factor.form.diagonal else self._spectra[0].shape[1], 1)

    def _subspace(self, c: int) -> Floats:
        """Matrix `c`'s stretches and turns, from the form's free parameters."""
        k, d = self._spectra[0].shape
        identity = np.eye(d + len(self._pairs[0]))
        parts = (
            identity[:, :d].sum(axis=1, keepdims=True),
            identity[:, 1:d] - identity[:, :1],
            identity[:, d:],
        )
        copies = {"I": np.ones(0), "E": np.ones(1), "V": np.eye(k)[c]}
        letters = self.factor.form.code
        return np.hstack([np.kron(copies[a], part) for a, part in zip(letters, parts, strict=True)])

    def basis(self) -> Floats:
        """(entries, free parameters): the first derivatives."""
        (used, i, j), (a, b), blocks = self._entries, self._pairs, []
        for c, (values, axes) in enumerate(zip(*self._spectra, strict=True)):
            left, right = axes[i], axes[j]
            turns = (values[b] - values[a]) * (left[:, a] * right[:, b] + left[:, b] * right[:, a])
            moves = np.hstack([left * right * values, turns]) @ self._subspace(c)
            blocks.append(np.zeros((len(used), moves.shape[1])))
            blocks[-1][used] = moves
        return np.vstack(blocks)

    def curvature(self, gradient: Floats) -> Floats:
        """The entries' second derivatives, weighted by the log likelihood's slope in each.

        At a constrained maximum those slopes are not zero, so this is part of the information.
        """
        (used, i, j), (a, b), total = self._entries, self._pairs, []
        lines = gradient.reshape(-1, len(used))[:, used]
        for c, (values, axes) in enumerate(zip(*self._spectra, strict=True)):
            half, each = np.zeros(axes.shape), np.eye(len(values))
            half[i, j] = lines[c] / 2
            slope = axes.T @ (half + half.T) @ axes
            skew = each[a, :, None] * each[b, None] - each[b, :, None] * each[a, None]
            turns = (slope @ skew - skew @ slope)[:, a, b] * (values[b] - values[a])
            cross = 2 * slope[a, b, None] * (each[b] - each[a]) * values
            stretches = np.diag(np.diagonal(slope) * values)
            blocks = np.block([[stretches, cross.T], [cross, turns + turns.T]])
            subspace = self._subspace(c)
            total.append(subspace.T @ blocks @ subspace)
        return np.asarray(np.sum(total, axis=0))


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
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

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
    """The priors, or the components' weights: component `c` has the share number `share_of[c]`."""

    def __init__(self, lines: Lines, share_of: Ints) -> None:
        self.lines, self.share_of = _off_boundary(lines), share_of
        self.columns, self.k = np.arange(0), len(share_of)

    @classmethod
    def priors(cls, joint: Joint) -> Self:
        return cls(Lines.of(joint.bounds[:-1], -1, "prior", joint.priors, 0), joint.owners)

    @classmethod
    def weights(cls, joint: Joint) -> Self:
        components = np.arange(joint.k)
        return cls(Lines.of(components, -1, "weight", joint.weights, 1 + joint.owners), components)

    def places(self, c: int) -> Ints:
        return self.share_of[c : c + 1]

    def errors(self, count: Floats) -> Floats:
        return _share_errors(self.lines.estimate, count.sum())

    def scores(self, x: Floats, c: int) -> Floats:
        return np.full((len(x), 1), ratio(1.0, self.lines.estimate[self.share_of[c]]))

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
        places = np.arange(len(lines)).reshape(self.k, -1)
        self._places = np.maximum.accumulate(np.where(tied, 0, places))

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
        rescaled = ratio(seen, (seen @ self.shares[c])[:, None])
        return ratio(counts, self.shares[c]), counts.sum(axis=1), rescaled

    def scores(self, x: Floats, c: int) -> Floats:
        ratios, totals, rescaled = self._parts(x, c)
        return ratios - totals[:, None] * rescaled

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        ratios, totals, rescaled = self._parts(x, c)
        diagonal = np.diag(ratio(weights @ ratios, self.shares[c]))
        return diagonal - (weights * totals * rescaled.T) @ rescaled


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
        derivatives = self.coordinates.derivatives(self.factor.components[c], x)[0]
        score = np.stack(np.broadcast_arrays(x, *derivatives)[1:], axis=-1)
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


class _Normal(Group):
    """The spread is the entries `[first, second]` of each covariance matrix."""

    def __init__(
        self, factor: NormalFactor, schema: Schema, first: Ints, second: Ints, spread: Floats
    ) -> None:
        self.columns, self.k, self.mean = factor.columns, factor.k, factor.mean
        self.varying, self.variance = factor.varying, factor.variance
        self.shared = len(self.variance) < self.k
        self.first, self.second, self.spread = first, second, spread
        pairs = np.array([f"covariance[{schema.cell_name(j)}]" for j in self.columns], dtype=object)
        names = np.where(self.first == self.second, "variance", pairs[self.second])
        owners = -1 if self.shared else each_component(self.k)
        means = Lines.of(each_component(self.k), self.columns, "mean", self.mean)
        spreads = Lines.of(owners, self.columns[self.first], names, self.spread)
        self.lines = Lines.joined([means, spreads])
        self.withhold(np.broadcast_to(~self.varying, self.mean.shape), CONSTANT)
        if not factor.form.plain and self.varying.any():
            self.constraint = Constraint(factor, first, second)

    def withhold(self, which: Bools, reason: str) -> None:
        """Leave out the errors that involve the marked columns (k, d) of each component."""
        spread = np.atleast_2d(which.all(axis=0)) if self.shared else which
        self.lines.withhold(
            np.append(which, spread[:, self.first] | spread[:, self.second]), reason
        )

    def errors(self, count: Floats) -> Floats:
        rows = count.sum(axis=0, keepdims=True) if self.shared else count
        # The roots come first, since the square of a variance in large units could overflow.
        root = np.sqrt(self.variance)
        spread = np.hypot(root[:, self.first] * root[:, self.second], self.spread)
        return np.append(root / np.sqrt(count), spread / np.sqrt(rows[:, self.first]))


class Variances(_Normal):
    statistics = "normal"

    def __init__(self, factor: DiagonalGaussian, schema: Schema) -> None:
        each = np.arange(len(factor.columns))
        super().__init__(factor, schema, each, each, factor.variance)

    def _parts(self, x: Floats, c: int) -> tuple[Floats, Floats]:
        """Each cell's precision, which is 0 if it is empty, and that times its deviation."""
        precision = ratio(~np.isnan(x), self.variance[0 if self.shared else c])
        return precision, precision * np.nan_to_num(x - self.mean[c])

    def scores(self, x: Floats, c: int) -> Floats:
        precision, pull = self._parts(x, c)
        return np.hstack([pull, (pull**2 - precision) / 2])

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        precision, pull = self._parts(x, c)
        terms = precision, precision * pull, precision * (pull**2 - precision / 2)
        means, cross, variances = (np.diag(weights @ term) for term in terms)
        return np.block([[means, cross], [cross, variances]])


class Covariances(_Normal):
    statistics, penalty = "multivariate_normal", "shrinkage"

    def __init__(self, factor: Gaussian, schema: Schema) -> None:
        first, second = np.triu_indices(len(factor.columns))
        super().__init__(factor, schema, first, second, factor.covariance[:, first, second])
        self.factor = factor

    def singular(self) -> Bools:
        """Which covariance matrices only a floor keeps from being singular."""
        covariance = self.factor.covariance + np.diag(~self.varying)
        return np.asarray(np.isnan(inverse_information(covariance)).any(axis=(1, 2)))

    def _reduced(self, x: Floats, c: int) -> tuple[Floats, Floats]:
        """The rows and the covariance, as if constant columns had never been observed."""
        covariance = self.factor.covariance[0 if self.shared else c] + np.diag(~self.varying)
        return np.where(self.varying, x, np.nan), covariance

    def scores(self, x: Floats, c: int) -> Floats:
        x, covariance = self._reduced(x, c)
        return row_scores(x, self.mean[c], covariance)

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        x, covariance = self._reduced(x, c)
        return observed_information(x, weights, self.mean[c], covariance)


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
        return [start + np.searchsorted(lines, group.places(c)) for group, lines, start in parts]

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
            for group, number in zip(self.groups, numbers, strict=True):
                x = block.cells[np.ix_(rows, group.columns)]
                observed[np.ix_(number, number)] += group.information(x, share, c)
                parts.append(group.scores(x, c))
            score, number = np.hstack(parts), np.concatenate(numbers)
            observed[np.ix_(number, number)] -= (share * score.T) @ score
            scores[np.ix_(rows, number)] += (share / weights[rows])[:, None] * score
        product = (weights * scores.T) @ scores
        observed += product
        outer += product
        gradient += weights @ scores

    def _basis(self, free: Bools) -> Floats:
        """(size, q): the moves of the free lines that keep each set of shares adding up to 1."""
        basis, free = np.eye(self.size), free.copy()
        for group, place, start in zip(self.groups, self.places, self._starts, strict=False):
            lines = group.lines
            keys = (
                lines.simplex[place] * group.k + (lines.cell[place] >= 0) * lines.component[place]
            )
            movable = free[start : start + len(place)] & (lines.simplex[place] >= 0)
            for key in np.unique(keys[movable]):
                members = np.flatnonzero(movable & (keys == key))
                largest = start + members[lines.estimate[place[members]].argmax()]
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
        observed, outer, gradient = self._parts(source.reduce(self._summarize))
        pairs = list(zip(self.groups, self.places, strict=True))
        informed = np.diagonal(outer) > 0
        free = informed & np.concatenate([g.lines.open[lines] for g, lines in pairs])
        basis, curvature = self._constrained(free, gradient)
        inverse = inverse_information(basis.T @ observed @ basis - curvature)
        # Away from the maximum, where shrinkage puts an estimate, the likelihood may be convex.
        convex = bool(np.isnan(inverse).any())
        if convex:
            inverse = inverse_information(basis.T @ outer @ basis)
        stderr = np.sqrt(((basis @ inverse) * basis).sum(axis=1))
        cuts = self._starts[1:-1]
        for (group, lines), errors, used in zip(
            pairs, np.split(stderr, cuts), np.split(basis.any(axis=1), cuts), strict=True
        ):
            group.lines.record(errors, lines)
            group.lines.withhold(_marked(group.lines, lines[~used]), UNINFORMED)
            group.lines.withhold(_marked(group.lines, lines[np.isnan(errors)]), SINGULAR)
            if convex:
                group.lines.remark[lines] = OUTER_PRODUCT


def _marked(lines: Lines, places: Ints) -> Bools:
    return np.bincount(places, minlength=len(lines)) > 0


def _mean_information(factor: Gaussian, block: Block) -> Floats:
    x = take_columns(block.cells, factor.columns)
    membership, weights = membership_of(block, _one(factor))
    shares = Shares(membership, weights[None])
    unknown = factor.expect_missing(x, shares, missing_offsets(x, membership)).spread
    precision = factor.precision
    return np.asarray(shares.mass()[:, None, None] * precision - precision @ unknown @ precision)


def _one(factor: Gaussian) -> Ints:
    """The bounds of classes that have one component each."""
    return np.arange(factor.k + 1)


def mean_errors(factor: Gaussian, source: Source) -> Floats:
    """(k, d), for labelled rows with missing cells, as if the covariance were known.

    If cells are empty completely at random, the two estimates are independent in the limit.
    """
    information = source.reduce(functools.partial(_mean_information, factor))
    inverse = inverse_information(information + np.diag(~factor.varying))
    return np.asarray(np.sqrt(np.diagonal(inverse, axis1=1, axis2=2)))
