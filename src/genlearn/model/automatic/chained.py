"""Multiple imputation by chained equations, with predictive mean matching and local residual draws.

A mixture draws each row's missing cells jointly, but its shrinkage weakens the relations that an
analysis estimates. So each table then takes some sweeps of Gibbs sampling. A column is regressed
on the others under the weights of a Bayesian bootstrap, and each gap takes the residual of a donor
with a like prediction, from the same leaf of a tree that finds what the regression misses.
The columns of an analysis, stated or shown by the rows, have `CompatibleEquations` instead.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.limits import BUDGETS
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.io.sources.base import Block, block_rows, part_of
from genlearn.mixture.transforms import Curve, normal_scores
from genlearn.model.automatic.analysis import Analysis, shown_analysis
from genlearn.model.automatic.compatible import SWEEPS, CompatibleEquations, regression
from genlearn.model.automatic.density import one_mixture
from genlearn.table.survey import Limit, make_possible

_START_ROWS_EACH = 25
_MOST_TREE_ROWS = 10_000
_MOST_LEVELS, _FEWEST_OF_A_LEVEL = 30, 3
_MOST_TERMS, _ROWS_A_TERM = 80, 5
_DONORS, _LEAF_ROWS, _MOST_AXES = 10, 20, 6


@dataclass(frozen=True, eq=False)
class _Terms:
    """A column in a regression: its common `levels`, or its value and, if skewed, its score."""

    levels: Floats | None
    curve: Curve | None
    centre: Floats | float = 0.0
    spread: Floats | float = 1.0

    @classmethod
    def of(cls, values: Floats, width: int, curve: Curve | None) -> "_Terms":
        if width or not len(values) or not np.ptp(values):
            levels, counts = np.unique(values, return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            common = common[counts[common] >= _FEWEST_OF_A_LEVEL]
            # Of two levels one says all.
            bare = cls(levels[common[: len(levels) - 1 if len(levels) <= 2 else None]], None)
        else:
            skew = np.mean(((values - values.mean()) / values.std()) ** 3)
            bare = cls(None, curve if abs(skew) > 1 and len(np.unique(values)) > 2 else None)
        terms = bare(values)
        return cls(bare.levels, bare.curve, terms.mean(0), terms.std(0)) if terms.size else bare

    def __call__(self, values: Floats) -> Floats:
        if self.levels is not None:
            terms = 1.0 * (values[:, None] == self.levels)
        else:
            terms = np.column_stack([values, *([self.curve.forward(values)] if self.curve else [])])
        return np.asarray((terms - self.centre) / self.spread)


def _strata(x: Floats, residuals: Floats, seed: int) -> Any:
    """A tree of the residuals, with only the splits that gain more than chance would."""
    from sklearn.tree import DecisionTreeRegressor

    (n, p), outputs = x.shape, len(residuals.T)
    # Ranks would lose a category's sizes, and raw outliers would each get a leaf.
    scaled = np.clip(residuals / np.maximum(residuals.std(axis=0), 1e-9), -4, 4)
    chance = (outputs + 2 * np.log(n * p)) / (n * outputs)
    tree = DecisionTreeRegressor(min_samples_leaf=_LEAF_ROWS, ccp_alpha=chance, random_state=seed)
    return tree.fit(x, scaled)


class Equation:
    """Draws the `missing_rows` of one column, whose terms are at `place` in the design."""

    def __init__(
        self,
        values: Floats,
        terms: _Terms,
        place: slice,
        design: Floats,
        limit: Limit,
        rng: np.random.Generator,
    ) -> None:
        self.terms, self.place, self.limit = terms, place, limit
        self.missing_rows = np.flatnonzero(np.isnan(values))
        seen = np.flatnonzero(~np.isnan(values))
        self.donors = rng.permutation(seen)[: BUDGETS.donor_rows]
        self.values, x, n = values[self.donors], design[self.donors], len(self.donors)
        self.is_number = terms.levels is None
        self.y = x[:, place][:, : 1 if self.is_number else None]
        # The design's first column is the intercept, which always stays.
        strength = abs(x.T @ self.y).max(axis=1, initial=0)
        strength[0], strength[place] = np.inf, -1
        most = int(np.clip(n // _ROWS_A_TERM, 1, min(_MOST_TERMS, (strength >= 0).sum())))
        self.inputs = np.argsort(-strength, kind="stable")[:most]
        x = x[:, self.inputs]
        fitted = x @ regression(x, self.y, np.ones(n))
        self.axes = np.linalg.eigh(fitted.T @ fitted)[1][:, -_MOST_AXES:]
        residuals, self.tree = (self.y - fitted) @ self.axes, None
        if n >= 2 * _LEAF_ROWS and most > 1 and residuals.size:
            if self.is_number:
                sizes = abs(residuals) - abs(residuals).mean()
                residuals = np.column_stack([residuals, sizes])
            some = slice(_MOST_TREE_ROWS)
            tree = _strata(x[some], residuals[some], int(rng.integers(2**31)))
            self.tree = tree if tree.get_n_leaves() > 1 else None
        _, which, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        # A common value, such as a zero or a grade, is passed on as it is.
        self.exact: Bools = counts[which] >= (1 if len(counts) <= n / 10 else max(n / 30, 3))

    def draw(self, design: Floats, rng: np.random.Generator) -> Floats:
        from scipy.spatial import cKDTree

        n = len(self.donors)
        x = design[np.ix_(np.append(self.donors, self.missing_rows), self.inputs)]
        weights = rng.standard_exponential(n)
        # With drawn coefficients on both sides, matching would undo what they were drawn for.
        fitted = x[:n] @ regression(x[:n], self.y, np.ones(n))
        means = np.vstack([fitted, x[n:] @ regression(x[:n], self.y, weights)])
        leaves = (
            np.zeros(len(x))
            if self.tree is None
            else self.tree.apply(np.float32(x), check_input=False)
        )
        points = np.column_stack([means @ self.axes, 1e3 * leaves])
        # Among equal predictions, as of a few categories, every donor must have its chance. So
        # each gap looks around the nearest prediction, and all points are shaken a little.
        donating = cKDTree(points[:n] + 1e-7 * rng.random(points[:n].shape))
        nearest = points[donating.query(points[n:])[1]]
        ranks = np.arange(min(_DONORS, n)) + 1
        near = donating.query(nearest + 1e-7 * rng.random(nearest.shape), ranks)[1]
        # The least of exponentials falls on each with a chance in proportion to its rate.
        clocks = rng.standard_exponential(near.shape) / rng.standard_exponential(n)[near]
        donors = near[np.arange(len(near)), clocks.argmin(axis=1)]
        given: Floats = self.values[donors]
        if not self.is_number:
            return given
        # Fitted residuals are smaller than those of new rows.
        residuals = (self.y - fitted)[donors, 0] * np.sqrt(n / max(n - len(self.inputs), 1))
        centre, spread = np.ravel(self.terms.centre)[0], np.ravel(self.terms.spread)[0]
        moved = centre + spread * (means[n:, 0] + residuals)
        possible = (moved >= self.limit.low) & (moved <= self.limit.high)
        drawn: Floats = np.where(possible & ~self.exact[donors], moved, given)
        self.limit.apply(drawn)
        return drawn


class Chains:
    def __init__(
        self,
        cells: Floats,
        widths: Ints,
        limits: dict[int, Limit],
        seed: int,
        analysis: Analysis | None,
    ) -> None:
        self.cells, self.limits, self.seed = cells, limits, seed
        rng, empty = np.random.default_rng(seed), np.isnan(cells)
        rows = Block(cells, None, None, range(len(cells)))
        some = part_of(rows, rng.permutation(len(cells))[:_MOST_TREE_ROWS])
        self.mixture = one_mixture(some, widths, normal_scores(some, widths), _START_ROWS_EACH, rng)
        self.holed = np.flatnonzero(empty.any(axis=1))
        self.terms = [
            _Terms.of(cells[~empty[:, j], j], width, self.mixture.curves.get(j))
            for j, width in enumerate(widths.tolist())
        ]
        start = self.start(rng)
        ends = np.cumsum([1, *(len(term(start[:1, 0]).T) for term in self.terms)]).tolist()
        places = [slice(*pair) for pair in itertools.pairwise(ends)]
        design, shares = self.design(start), empty.mean(axis=0)
        incomplete = np.flatnonzero((shares > 0) & (shares < 1)).tolist()
        self.places, self.missing = places, {j: np.flatnonzero(empty[:, j]) for j in incomplete}
        self.equations = {j: self.equation(j, design, rng) for j in incomplete}
        # A sweep keeps about as much of the start as the share of information that is missing.
        missing = np.clip(1.3 * shares[shares < 1].max(initial=0), 0.25, 0.85)
        self.sweeps = math.ceil(np.log(0.02) / np.log(missing)) if len(self.equations) > 1 else 1
        self.compatible: dict[int, CompatibleEquations] = {}
        if analysis := analysis or shown_analysis(cells, widths, design, places):
            equations = CompatibleEquations(analysis, cells, self.terms, places, limits)
            self.compatible = dict.fromkeys(analysis.cells.values(), equations)
            self.sweeps = max(self.sweeps, SWEEPS)
            turns = {j: 1 + (j == analysis.response) for j in self.compatible}
            self.equations = dict(sorted(self.equations.items(), key=lambda e: turns.get(e[0], 0)))

    def start(self, rng: np.random.Generator) -> Floats:
        table, size = self.cells.copy(), block_rows(len(self.terms) + self.mixture.size)
        for rows in np.array_split(self.holed, 1 + len(self.holed) // size):
            drawn = self.mixture.draws(table[rows], np.full(len(rows), -1), [rng])[0]
            make_possible(drawn, self.limits)
            table[rows] = np.where(np.isnan(table[rows]), drawn, table[rows])
        return table

    def design(self, table: Floats) -> Floats:
        terms = (term(values) for term, values in zip(self.terms, table.T, strict=True))
        design: Floats = np.column_stack([np.ones(len(table)), *terms])
        return np.nan_to_num(design, copy=False)

    def equation(self, j: int, design: Floats, rng: np.random.Generator) -> Equation:
        limit = self.limits.get(j, Limit())
        return Equation(self.cells[:, j], self.terms[j], self.places[j], design, limit, rng)

    def draw(
        self, j: int, table: Floats, design: Floats, rng: np.random.Generator, first: bool
    ) -> Floats:
        """New values for the missing cells of a column, in the `first` sweep or a later one."""
        if j in self.compatible:
            return self.compatible[j].draw(j, table, design, rng, first)
        return self.equations[j].draw(design, rng)

    def __call__(self, number: int) -> Floats:
        rng = np.random.default_rng([self.seed, number + 1])
        design = self.design(table := self.start(rng))
        for sweep in range(self.sweeps):
            for j in self.equations:
                table[self.missing[j], j] = drawn = self.draw(j, table, design, rng, not sweep)
                design[self.missing[j], self.places[j]] = self.terms[j](drawn)
        return table


def proper_draws(
    cells: Floats,
    widths: Ints,
    limits: dict[int, Limit],
    draws: int,
    seed: int,
    n_threads: int | None,
    analysis: Analysis | None = None,
    kind: Callable[..., Chains] = Chains,
) -> Iterator[Floats]:
    """So many completions of `cells`, between which the parameters vary too."""
    if not np.isnan(cells).any():
        yield from [cells] * draws
        return
    with serial_blas(), progress.task("Drawing completed tables", draws) as advance:
        chains = kind(cells, widths, limits, seed, analysis)
        for table in ordered_map(chains, range(draws), n_threads):
            yield table
            advance()
