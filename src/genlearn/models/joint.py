"""The one model of a table, p(x, y)."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_shape, require_shares, safe_log
from genlearn.core.reach import Reach, Shares, everywhere
from genlearn.factors import CellFactor, Factor, take_columns
from genlearn.kernels.softmax import pool, share_out


def class_bounds(owners: Ints) -> Ints:
    """Class `g` owns the components from `bounds[g]` up to `bounds[g + 1]`."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners))])


@dataclass(frozen=True, eq=False)
class Joint:
    """A mixture of `k` components, each the product of factors over disjoint columns.

    Component `c` belongs to the class `owners[c]`, within which it has the share `weights[c]`.
    Classes have the shares `priors`. `owners` ascends and leaves out no class. A model with no
    target has one class.

    Methods take `cells`: C-ordered float64 rows, with categories as codes and empty cells as NaN.
    """

    priors: Floats
    owners: Ints
    weights: Floats
    factors: tuple[Factor, ...]

    def __post_init__(self) -> None:
        require_shape("owners", self.owners, self.k)
        if any(factor.k != self.k for factor in self.factors):
            raise ValueError("The factors differ in their number of components.")

    def check(self, widths: Ints, n_classes: int) -> None:
        """Raise unless the model fits cells with these numbers of levels (0 for a number)."""
        require_shape("priors", self.priors, n_classes)
        steps = np.diff(self.owners, prepend=-1, append=n_classes)
        if steps[0] != 1 or steps[-1] != 1 or not np.isin(steps, (0, 1)).all():
            raise ValueError("The components do not match the classes.")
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

    def log_prob(self, cells: Floats, reach: Reach, relative: bool = False) -> Floats:
        """log p(observed cells | component), laid out by `reach`.

        With `relative`, only differences within a row are meaningful, which can be faster.
        """
        scores = np.zeros(reach.shape)
        for factor in self.factors:
            factor.add_log_prob(take_columns(cells, factor.columns), reach, scores, relative)
        return scores

    def class_log_prob(self, cells: Floats, relative: bool = False) -> Floats:
        """log p(observed cells | class), of shape (classes, n)."""
        scores = self.log_prob(cells, everywhere(len(cells), len(self.weights)), relative)
        if len(self.weights) == len(self.priors):
            return scores
        return log_pool(scores, self.bounds, safe_log(self.weights))

    def assign(self, cells: Floats, reach: Reach, weights: Floats) -> tuple[Shares, Floats]:
        """The E step: split each row's weight among the components within its reach.

        Also returns log p(observed cells, label). It and `weights` follow `reach.rows`.
        """
        scores = self.log_prob(cells, reach)
        tops, totals = np.empty((2, len(weights)))
        share_out(scores, reach.spans, self.log_weights, weights, tops, totals)
        return Shares(reach, scores), tops + safe_log(totals)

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
