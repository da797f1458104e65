"""Substantive-model-compatible imputation (Bartlett, Seaman, White and Carpenter, 2015).

An input of an analysis is drawn from p(input | other inputs) p(response | inputs), so that the
analysis's interactions and curves hold among the drawn values too. Candidates come from the first
factor, and one of them, or the present value, is chosen in proportion to the second. Both are
refitted to the completed rows at every step, under the weights of a Bayesian bootstrap.
"""

import ast
from collections.abc import Callable, Sequence

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.limits import BUDGETS
from genlearn.model.automatic.analysis import Analysis
from genlearn.rules.lookup import nearest
from genlearn.table.design import Basis, numbers_of
from genlearn.table.formulas import Expression
from genlearn.table.survey import Limit

# Both models learn from drawn values, so the start fades more slowly than in other equations.
SWEEPS = 12
_FEWEST_COMPLETE, _BANDWIDTH = 50, 0.5
_CANDIDATES, _NEIGHBOURS, _MOST_AXES = 20, 40, 6
_MOST_TERMS, _ROWS_A_TERM, _NEWTON_STEPS, _RIDGE = 80, 10, 7, 0.01
_TOTAL_OPERATIONS = "column", "constant", ast.Add, ast.Sub, ast.Mult, ast.USub, "I", "poly", "bs"


def regression(x: Floats, y: Floats, weights: Floats) -> Floats:
    """Weighted least squares, with a slight ridge against collinear terms."""
    weighted = x.T * weights
    return np.asarray(np.linalg.solve(weighted @ x + _RIDGE * np.eye(len(x.T)), weighted @ y))


def _logistic(x: Floats, y: Floats, weights: Floats) -> Floats:
    slopes = np.zeros(len(x.T))
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh((logits := x @ slopes) / 2)) / 2
        variances = np.maximum(chances * (1 - chances), 1e-6)
        slopes = regression(x, logits + (y - chances) / variances, weights * variances)
    return slopes


def _any_nearest(ascending: Floats, x: Floats, rng: np.random.Generator) -> Ints:
    """The place of the nearest value, at random among ties."""
    closest = ascending[nearest(ascending, x)]
    return rng.integers(ascending.searchsorted(closest), ascending.searchsorted(closest, "right"))


def _partial(node: Expression) -> set[str]:
    """The columns under a function that some numbers have no value of, as under a logarithm."""
    exponent = node.operands[1].value if node.operation is ast.Pow else None
    if node.operation in _TOTAL_OPERATIONS or (isinstance(exponent, int) and exponent > 0):
        return set().union(*map(_partial, node.operands))
    return set(node.columns())


class CompatibleEquations:
    """Draws the missing cells of the columns in an `analysis`.

    A design has an intercept, and at `places` each column's `terms`. The response is regressed on
    those as well as on the formula, so that what other columns know of it is not lost.
    """

    def __init__(
        self,
        analysis: Analysis,
        cells: Floats,
        terms: Sequence[Callable[[Floats], Floats]],
        places: Sequence[slice],
        limits: dict[int, Limit],
    ) -> None:
        self.analysis, self.terms, self.places, self.limits = analysis, terms, places, limits
        formula, self.n = analysis.formula, len(cells)
        self.missing = {j: np.flatnonzero(np.isnan(cells[:, j])) for j in analysis.cells.values()}
        self.observed = {j: np.unique(np.delete(cells[:, j], at)) for j, at in self.missing.items()}
        self.answered = np.flatnonzero(~np.isnan(cells[:, analysis.response]))
        self.complete = np.flatnonzero(~np.isnan(cells[:, list(self.missing)]).any(axis=1))
        nodes = *formula.factors.values(), *formula.offsets, *formula.responses
        self.confined = {analysis.cells[name] for node in nodes for name in _partial(node)}
        self.basis = Basis.of(formula, analysis.named(cells), analysis.levels, max(self.n // 2, 1))
        lines = np.ma.masked_invalid(self._unscaled(analysis.named(cells)))
        self.centres, self.spreads = lines.mean(axis=0).filled(0), lines.std(axis=0).filled(0)
        self.spreads[self.spreads == 0] = 1
        self.outcomes = np.unique(self._outcome(self.observed[analysis.response]))
        self.binary = len(self.outcomes) == 2

    def _allowed(self, j: int, values: Floats) -> Floats:
        return self.observed[j][nearest(self.observed[j], values)] if j in self.confined else values

    def _outcome(self, responses: Floats) -> Floats:
        """The left side of the formula."""
        (node,), (name,) = self.analysis.formula.responses, self.analysis.formula.response_columns
        if node.operation == "column":
            return responses
        values = self._allowed(self.analysis.response, responses)
        return numbers_of(node, "The response", {name: values}, self.analysis.levels)

    def _unscaled(self, named: dict[str, Floats]) -> Floats:
        offset = self.basis.offset(named)
        return np.vstack([self.basis.lines(named), *([] if offset is None else [offset])]).T

    def _lines(self, named: dict[str, Floats]) -> Floats:
        allowed = {name: self._allowed(j, named[name]) for name, j in self.analysis.cells.items()}
        return np.asarray((self._unscaled(allowed) - self.centres) / self.spreads)

    def _inputs(self, design: Floats, j: int) -> Ints:
        """The intercept and the terms most correlated with cell `j`, but none of the response."""
        strength = abs(design.T @ design[:, self.places[j]]).max(axis=1, initial=0)
        strength[0] = np.inf
        strength[self.places[j]] = strength[self.places[self.analysis.response]] = -1
        most = min(max(len(design) // _ROWS_A_TERM, 4), _MOST_TERMS, (strength >= 0).sum())
        return np.argsort(-strength, kind="stable")[:most]

    def draw(
        self, j: int, table: Floats, design: Floats, rng: np.random.Generator, first: bool
    ) -> Floats:
        """New values for the cells of column `j` that were missing.

        A missing response says nothing of its inputs, so it must be drawn after them. The `first`
        sweep learns from complete rows, since the start has lost what the analysis is about.
        """
        response, at = self.analysis.response, self.missing[j]
        rows = self.complete if first and len(self.complete) >= _FEWEST_COMPLETE else self.answered
        fitted = rng.permutation(rows)[: BUDGETS.donor_rows]
        inputs, named = self._inputs(design[fitted], response), self.analysis.named(table)
        x = np.column_stack([design[:, inputs], lines := self._lines(named)])
        y, weights = self._outcome(table[:, response]), rng.standard_exponential(len(fitted))
        if self.binary:
            y = 1.0 * (y > self.outcomes.mean())
            means = x @ (slopes := _logistic(x[fitted], y[fitted], weights))
        else:
            centre = y.mean()
            means = centre + x @ (slopes := regression(x[fitted], y[fitted] - centre, weights))
        # Under its own weights a fit has used up about two degrees of freedom a term.
        lost = min(len(inputs) + len(self.basis.labels) / 2, len(fitted) / 4)
        residuals = (y - means)[fitted] / np.sqrt(1 - lost / len(fitted))
        if j == response:
            return self._responses(table, means[at], residuals, weights, rng)
        candidates = self._candidates(j, table, design, rng)
        candidates[0] = table[at, j]
        of_terms = np.zeros(len(design.T))
        of_terms[inputs] = slopes[: len(inputs)]
        name = next(name for name, cell in self.analysis.cells.items() if cell == j)
        others = {name: values[at] for name, values in named.items()}
        scores = np.empty(candidates.shape)
        for score, values in zip(scores, candidates, strict=True):
            mean = (
                means[at]
                + (self._lines(others | {name: values}) - lines[at]) @ slopes[len(inputs) :]
            )
            mean += (self.terms[j](values) - design[at, self.places[j]]) @ of_terms[self.places[j]]
            if self.binary:
                score[:] = y[at] * mean - np.logaddexp(0, mean)
            else:
                variance = np.average(residuals**2, weights=weights) + 1e-300
                score[:] = -((y[at] - mean) ** 2) / (2 * variance)
        scores[:, np.isin(at, self.missing[response])] = 0
        chosen = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
        return np.asarray(candidates[chosen, np.arange(len(at))])

    def _responses(
        self,
        table: Floats,
        means: Floats,
        residuals: Floats,
        weights: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        j, n = self.analysis.response, len(means)
        if self.binary:
            outcomes = self.outcomes[1 * (means > rng.logistic(size=n))]
        else:
            outcomes = means + rng.choice(residuals, n, p=weights / weights.sum())
        plain = self.analysis.formula.responses[0].operation == "column"
        if plain and j in self.limits and not self.binary:
            self.limits[j].apply(outcomes)
            return np.asarray(outcomes)
        # A transformation is undone by taking an observed value with the nearest outcome.
        donors = np.delete(table[:, j], self.missing[j])
        order = np.argsort(theirs := self._outcome(donors))
        return np.asarray(donors[order[_any_nearest(theirs[order], outcomes, rng)]])

    def _candidates(
        self, j: int, table: Floats, design: Floats, rng: np.random.Generator
    ) -> Floats:
        """(candidates, missing): from rows whose other inputs predict alike."""
        from scipy.spatial import cKDTree

        fitted = rng.permutation(self.n)[: BUDGETS.donor_rows]
        at, n, x = self.missing[j], len(fitted), design[:, self._inputs(design[fitted], j)]
        values = table[fitted, j]
        weights = rng.standard_exponential(n)
        size = (_CANDIDATES, len(at))
        number = j in self.limits
        y = (values - values.mean())[:, None] if number else design[fitted, self.places[j]]
        usual = x[fitted] @ regression(x[fitted], y, np.ones(n))
        drawn = x[at] @ regression(x[fitted], y, weights)
        if not number:
            axes = np.linalg.eigh(usual.T @ usual)[1][:, -_MOST_AXES:]
            usual, drawn = (np.column_stack([m @ axes, np.zeros(len(m))]) for m in (usual, drawn))
            # Among equal predictions every donor must have its chance.
            points = usual + 1e-7 * rng.random(usual.shape)
            tree, ranks = cKDTree(points), np.arange(min(_NEIGHBOURS, n)) + 1
            start = points[tree.query(drawn)[1]] + 1e-7 * rng.random(drawn.shape)
            near = tree.query(start, ranks)[1]
            return np.asarray(values[near[np.arange(len(at)), rng.integers(len(ranks), size=size)]])
        usual, drawn = usual[:, 0], drawn[:, 0]
        order = np.argsort(usual, kind="stable")
        span = min(max(_NEIGHBOURS, n // 8), n)
        first = np.clip(_any_nearest(usual[order], drawn, rng) - span // 2, 0, n - span)
        totals = np.append(0, weights[order].cumsum())
        places = np.searchsorted(
            totals[1:-1], rng.uniform(totals[first], totals[first + span], size)
        )
        donors = order[places]
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        # A common value, such as a zero or a grade, is passed on as it is.
        exact = (counts[which] >= max(n / 30, 3)) | (len(self.observed[j]) <= 10)
        # A smoothed bootstrap of the residuals reaches tails from which every value is missing.
        residuals = values[donors] - usual[donors]
        centres, noise = residuals.mean(axis=0), residuals.std(axis=0) * rng.normal(size=size)
        smoothed = (residuals - centres + _BANDWIDTH * noise) / np.hypot(1, _BANDWIDTH)
        moved, limit = drawn + centres + smoothed, self.limits[j]
        possible = (moved >= limit.low) & (moved <= limit.high) & ~exact[donors]
        limit.apply(candidates := np.where(possible, moved, values[donors]).ravel())
        return self._allowed(j, candidates.reshape(size))
