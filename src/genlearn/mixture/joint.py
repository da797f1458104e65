"""p(x, y) as weighted components times factors, and exact draws from it under conditions."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_shape, require_shares, safe_log
from genlearn.core.membership import Membership, Shares, everywhere
from genlearn.core.records import record
from genlearn.core.threads import serial_blas
from genlearn.mixture.factors import CellFactor, Factor, take_columns
from genlearn.mixture.factors.base import Allowed
from genlearn.mixture.kernels.softmax import pool, share_out
from genlearn.table.schema import Column
from genlearn.table.survey import Limit


def class_bounds(owners: Ints) -> Ints:
    """Class `g` owns the components from `bounds[g]` up to `bounds[g + 1]`."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners))])


@record("joint", priors="classes >=0", owners="k", weights="k >=0")
@dataclass(frozen=True, eq=False)
class Joint:
    """A mixture of `k` components, each the product of factors over disjoint columns.

    Component `c` belongs to the class `owners[c]`, within which it has the share `weights[c]`.
    Classes have the shares `priors`. `owners` ascends and leaves out no class. A model with no
    target has one class.

    Methods take `cells`: C-ordered float64 rows, with categories as codes and missing cells as NaN.
    """

    priors: Floats
    owners: Ints
    weights: Floats
    factors: tuple[Factor, ...]

    def check(self, widths: Ints, n_classes: int) -> None:
        """Raise unless the model fits cells with these numbers of levels (0 for a number)."""
        require_shape("priors", self.priors, n_classes)
        steps = np.diff(self.owners, prepend=-1, append=n_classes)
        if steps[0] != 1 or steps[-1] != 1 or not np.isin(steps, (0, 1)).all():
            raise ValueError("The components do not match the classes.")
        if any(factor.k != self.k for factor in self.factors):
            raise ValueError("The factors differ in their number of components.")
        for factor in self.factors:
            factor.check(widths)
        covered = sorted(j for factor in self.factors for j in factor.columns.tolist())
        if covered != list(range(len(widths))):
            raise ValueError("The factors do not hold each column once.")
        require_shares("the priors", self.priors, self.priors.sum())
        require_shares("the weights", self.weights, np.bincount(self.owners, self.weights))

    @property
    def k(self) -> int:
        return len(self.weights)

    @property
    def n_parameters(self) -> int:
        return self.k - 1 + sum(factor.n_parameters for factor in self.factors)

    def bic(self, log_likelihood: float, mass: float) -> float:
        """The Bayesian information criterion; lower is better."""
        return float(-2 * log_likelihood + self.n_parameters * np.log(mass))

    @cached_property
    def width(self) -> int:
        return sum(len(factor.columns) for factor in self.factors)

    @cached_property
    def separable(self) -> list[CellFactor]:
        """The factors whose cells can be taken one by one."""
        return [factor for factor in self.factors if isinstance(factor, CellFactor)]

    @cached_property
    def cell_factors(self) -> list[CellFactor]:
        """The factors, or an error if one is not `separable`."""
        for factor in self.factors:
            if factor not in self.separable:
                raise ValueError(
                    f"A model with {factor.family} columns cannot sample, impute, score anomalies "
                    "or explain. Fit those columns with another family, such as poisson."
                )
        return self.separable

    @cached_property
    def bounds(self) -> Ints:
        return class_bounds(self.owners)

    @cached_property
    def log_weights(self) -> Floats:
        """Each component's log share of the whole population."""
        return safe_log(self.priors[self.owners] * self.weights)

    def log_prob(self, cells: Floats, membership: Membership, relative: bool = False) -> Floats:
        """log p(observed cells | component), laid out by `membership`.

        With `relative`, only differences within a row are meaningful, which can be faster.
        """
        scores = np.zeros(membership.shape)
        for factor in self.factors:
            factor.add_log_prob(take_columns(cells, factor.columns), membership, scores, relative)
        return scores

    def class_log_prob(self, cells: Floats, relative: bool = False) -> Floats:
        """log p(observed cells | class), of shape (classes, n)."""
        scores = self.log_prob(cells, everywhere(len(cells), len(self.weights)), relative)
        if len(self.weights) == len(self.priors):
            return scores
        return log_pool(scores, self.bounds, safe_log(self.weights))

    def assign(
        self, cells: Floats, membership: Membership, weights: Floats
    ) -> tuple[Shares, Floats]:
        """The E step: split each row's weight among the components that it may belong to.

        Also returns log p(observed cells, label). It and `weights` follow `membership.rows`.
        """
        scores = self.log_prob(cells, membership)
        tops, totals = np.empty((2, len(weights)))
        share_out(scores, membership.spans, self.log_weights, weights, tops, totals)
        return Shares(membership, scores), tops + safe_log(totals)

    def responsibilities(self, cells: Floats, log_weights: Floats) -> Floats:
        """The posterior (k, n) of the components, from priors of shape (k, 1) or (k, n).

        A row that no component can have produced keeps its priors.
        """
        scores = self.log_prob(cells, everywhere(len(cells), self.k), relative=True)
        with np.errstate(invalid="ignore"):
            scores += log_weights
        scores = np.where(np.isfinite(scores.max(axis=0)), scores, log_weights)
        shares = np.exp(scores - scores.max(axis=0))
        return np.asarray(shares / shares.sum(axis=0))

    def supported(self, cells: Floats) -> Floats:
        """A copy of `cells` in which the values that no component allows are empty."""
        cells = cells.copy()
        for factor in self.cell_factors:
            cells[:, factor.columns] = factor.supported(cells[:, factor.columns])
        return cells

    def without(self, empty: Bools) -> Self:
        """The same density for rows with these cells empty, integrated out once and for all."""
        factors = (factor.without(empty[factor.columns]) for factor in self.cell_factors)
        return dataclasses.replace(self, factors=tuple(filter(None, factors)))

    def unsupported(self, cells: Floats) -> dict[int, float]:
        """By column, a value that no component allows, and that therefore counts as empty."""
        found: dict[int, float] = {}
        for factor in self._bounded:
            found |= factor.unsupported(take_columns(cells, factor.columns))
        return found

    @cached_property
    def _bounded(self) -> list[Factor]:
        return [f for f in self.factors if type(f).unsupported is not Factor.unsupported]


def log_pool(scores: Floats, bounds: Ints, bias: Floats) -> Floats:
    """The log-sum-exp of `scores + bias[:, None]` over the lines between successive `bounds`."""
    tops, totals = np.empty((2, len(bounds) - 1, scores.shape[1]))
    pool(scores, bounds, bias, tops, totals)
    return tops + safe_log(totals)


def log_total(scores: Floats, bias: Floats) -> Floats:
    """The log-sum-exp of `scores + bias[:, None]` over all lines."""
    return np.asarray(log_pool(scores, np.array([0, len(scores)]), bias)[0])


class Condition(NamedTuple):
    """What one cell is `allowed` to hold, and how the user said so: `option`, `column`, `text`."""

    allowed: Allowed
    option: str
    column: str
    text: str


class Given(NamedTuple):
    """The `labels` that rows may have, and by cell the `conditions` that they meet.

    A label is a level of `label`: a class if `by_class`, and else one of the drawer's own groups.
    Drawn rows are rounded and bounded by `limits`. Unless `empty`, no drawer leaves a cell empty.
    """

    label: Column
    by_class: bool
    labels: Bools
    conditions: dict[int, Condition]
    limits: dict[int, Limit]
    empty: bool = True


def impossible(what: str, why: str) -> ValueError:
    return ValueError(f"given: {what} has probability zero under this model. {why}")


_MOST_ROUNDS = 1000


class Sampler:
    """Some `components` of a Joint under `conditions` on its own scale, by cell."""

    def __init__(self, joint: Joint, components: Bools, conditions: Mapping[int, Allowed]) -> None:
        self.joint = joint
        by_factor = [
            {at: conditions[j] for at, j in enumerate(factor.columns.tolist()) if j in conditions}
            for factor in joint.factors
        ]
        chosen, scores = np.flatnonzero(components).tolist(), np.full(joint.k, -np.inf)
        with serial_blas():
            pairs = zip(joint.cell_factors, by_factor, strict=True)
            found = [factor.conditionals(chosen, theirs) for factor, theirs in pairs]
        self.parts = {c: [parts[at] for parts in found] for at, c in enumerate(chosen)}
        for c, parts in self.parts.items():
            scores[c] = joint.log_weights[c] + sum(part.log_mass for part in parts)
        if not np.isfinite(scores.max()):
            raise impossible("this combination", "Drop a condition or widen a range.")
        shares = np.exp(scores - scores.max())
        self.shares = shares / shares.sum()

    def propose(self, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """`counts[c]` rows from each component in turn, as (cells, n).

        Also returns the log chance with which to accept each.
        """
        stops = np.cumsum(counts)
        lines = np.full((self.joint.width, stops[-1]), np.nan)
        log_chance = np.zeros(stops[-1])
        for c in np.flatnonzero(counts).tolist():
            rows = slice(stops[c] - counts[c], stops[c])
            for factor, part in zip(self.joint.factors, self.parts[c], strict=True):
                lines[factor.columns, rows], chance = part.draw(int(counts[c]), rng)
                log_chance[rows] += chance
        return lines, log_chance

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """`n` Fortran-ordered rows, and their components.

        A rejected row gives up its component too, which turns `shares` into the exact posterior.
        """
        lines, components = np.empty((self.joint.width, n)), np.empty(n, np.int64)
        done = 0
        for attempt in range(_MOST_ROUNDS):
            counts = rng.multinomial(max(n, 4096) if attempt else n, self.shares)
            proposed, log_chance = self.propose(counts, rng)
            kept = rng.permutation(len(log_chance))
            if log_chance.any():
                kept = kept[log_chance[kept] >= -rng.standard_exponential(len(kept))][: n - done]
            rows, done = slice(done, done + len(kept)), done + len(kept)
            for line, source in zip(lines, proposed, strict=True):
                source.take(kept, out=line[rows], mode="clip")
            components[rows] = np.arange(len(counts)).repeat(counts)[kept]
            if done == n:
                return lines.T, components
        raise impossible("as far as can be computed, this combination", "Widen a range.")
