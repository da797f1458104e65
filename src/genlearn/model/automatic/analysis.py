"""The regression that imputations must agree with: one stated, or one that the rows show."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample
from genlearn.core.messages import show
from genlearn.table.design import Levels
from genlearn.table.formulas import Formula
from genlearn.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Analysis:
    """A `formula` whose names stand for `cells`, of which the categories have `levels`."""

    formula: Formula
    cells: dict[str, int]
    levels: Levels

    @property
    def response(self) -> int:
        return self.cells[self.formula.response_columns[0]]

    def named(self, table: Floats) -> dict[str, Floats]:
        return {name: table[:, j] for name, j in self.cells.items()}

    @classmethod
    def stated(cls, text: Any, schema: Schema, empty: Bools) -> Self:
        """`empty` marks the cells that have no value in any row."""
        if not isinstance(text, str):
            raise TypeError(f'analysis is a formula such as "y ~ dose * arm", not {show(text)}.')
        cells = {column.name: j for j, column in enumerate(schema.columns) if not empty[j]}
        names = [column.name for column in schema.inputs]
        formula = Formula.parse(text, names, [name for name in names if name not in cells])
        response = formula.response_columns
        if formula.pairing or len(response) != 1 or response[0] in formula.columns:
            raise ValueError(
                f"analysis needs one column as its response, and others as its terms, as in "
                f'"y ~ dose * arm". {show(text)} has not.'
            )
        for name in (used := (*response, *formula.columns)):
            if name not in cells:
                raise ValueError(
                    f"analysis names {show(name)}, which is empty, or is taken for an identifier "
                    "or free text. Leave it out of the formula."
                )
        levels = {name: schema.columns[cells[name]].levels or None for name in used}
        if formula.responses[0].operation == "column" and len(levels[response[0]] or ()) > 2:
            raise ValueError(
                f"The response {show(response[0])} of analysis has more than two levels. Compare "
                f"it with one, as in I({response[0]} == {show((levels[response[0]] or ())[0])})."
            )
        return cls(formula, {name: cells[name] for name in used}, levels)


_SEARCHED_ROWS, _BUDGET = 3000, 1e5
_RESPONSES, _MOST_PRODUCTS, _MOST_LEVELS, _MOST_TERMS = 3, 5, 8, 80
# The chance that a linear table is given a product, and the least share that one must explain.
_FALSE_ALARM, _LEAST_GAIN = 0.05, 0.02
# Beyond these, residuals are too far from one normal distribution for draws to rest on that.
_MOST_KURTOSIS, _MOST_HETEROSCEDASTICITY = 6.0, 0.1


def _residuals(x: Floats, y: Floats) -> Floats:
    return np.asarray(y - x @ np.linalg.solve(x.T @ x + 1e-6 * np.eye(len(x.T)), x.T @ y))


def _nearly_normal(y: Floats, residuals: Floats) -> bool:
    if residuals.std() < 1e-3 * y.std():
        # So exact a relation is a link's to keep.
        return False
    z, fitted = residuals / residuals.std(), y - residuals
    trend = np.column_stack([np.ones(len(y)), fitted, abs(fitted - np.median(fitted))])
    explained = 1 - _residuals(trend, abs(z)).var() / abs(z).var()
    return bool(np.mean(z**4) < _MOST_KURTOSIS and explained < _MOST_HETEROSCEDASTICITY)


class _Found(NamedTuple):
    gain: float
    response: int
    pairs: list[tuple[int, int]]
    main: list[int]


class _Search:
    """Forward selection of products of two columns, on the rows in which those were observed."""

    def __init__(self, seen: Bools, widths: Ints, design: Floats, places: Sequence[slice]) -> None:
        self.seen, self.widths, self.design = seen, widths, design
        sizes = [place.stop - place.start for place in places]
        self.owners = np.repeat(np.arange(-1, len(places)), [1, *sizes])
        # A number's further term is its normal score, which a formula would not multiply.
        self.factors = {
            j: np.arange(place.start, place.stop)[: max(width - 1, 1)]
            for j, (place, width) in enumerate(zip(places, widths.tolist(), strict=True))
            if width <= _MOST_LEVELS and sizes[j]
        }

    def inputs(self, response: int) -> Ints:
        """The intercept, and the terms of other columns, by their correlation with it."""
        strength = abs(self.design[:, self.factors[response][0]] @ self.design)
        strength[0] = np.inf
        order = np.argsort(-strength, kind="stable")
        most = np.clip(self.seen[:, response].sum() // 10, 4, _MOST_TERMS)
        return np.asarray(order[self.owners[order] != response][:most])

    def best_pair(self, inputs: Ints, rows: Bools, residuals: Floats) -> tuple[float, int, int]:
        """The score statistic of the product that follows the residuals most, and its columns."""
        factors = np.concatenate([*self.factors.values()])
        terms = inputs[np.isin(inputs, factors)][: int((_BUDGET / len(self.widths)) ** 0.5)]
        if not len(terms):
            return 0.0, 0, 0
        owners = self.owners[terms]
        z = self.design[np.ix_(rows, terms)] * self.seen[np.ix_(rows, owners)]
        seen, squares = 1.0 * self.seen[np.ix_(rows, owners)], z**2
        spread = squares.T @ squares - (z.T @ z) ** 2 / np.maximum(seen.T @ seen, 1)
        scores = ((z.T * residuals) @ z) ** 2 / (spread + 1) / (residuals.var() + 1e-12)
        scores[(owners[:, None] == owners) & (self.widths[owners] > 0)] = 0
        first, second = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores.max()), int(owners[first]), int(owners[second])

    def first_score(self, response: int) -> float:
        rows, inputs = self.seen[:, response], self.inputs(response)
        y = self.design[rows, self.factors[response][0]]
        return self.best_pair(inputs, rows, _residuals(self.design[np.ix_(rows, inputs)], y))[0]

    def products(self, pair: tuple[int, int]) -> Floats:
        terms = itertools.product(*(self.factors[j] for j in pair))
        return np.column_stack([self.design[:, a] * self.design[:, b] for a, b in terms])

    def selected(self, response: int) -> _Found:
        from scipy.special import chdtri

        inputs, y = self.inputs(response), self.design[:, self.factors[response][0]]
        x, rows, pairs, gain = self.design[:, inputs], self.seen[:, response], [], 0.0
        residuals, d = _residuals(x[rows], y[rows]), len(self.widths)
        for _ in range(_MOST_PRODUCTS):
            score, first, second = self.best_pair(inputs, rows, residuals)
            if not score:
                break
            fewer = rows & self.seen[:, first] & self.seen[:, second]
            wider = np.column_stack([x, added := self.products((first, second))])
            if (free := fewer.sum() - len(wider.T)) < 10:
                break
            before, after = (_residuals(terms[fewer], y[fewer]) for terms in (x, wider))
            fall = np.log((before.var() + 1e-12) / (after.var() + 1e-12))
            chance = _FALSE_ALARM / (d * d * (d - 1) / 2)
            if fall < _LEAST_GAIN or free * fall < chdtri(len(added.T), chance):
                break
            x, rows, residuals, gain = wider, fewer, after, gain + fall
            pairs.append((first, second))
        if not pairs or not _nearly_normal(y[rows], residuals):
            return _Found(0.0, response, [], [])
        inverse = np.linalg.inv(x[rows].T @ x[rows] + 1e-6 * np.eye(len(x.T)))
        slopes = inverse @ (y[rows] @ x[rows])
        matters = (slopes**2 > 4 * residuals.var() * np.diag(inverse))[: len(inputs)]
        main = sorted(set(self.owners[inputs[matters]].tolist()) & self.factors.keys())
        return _Found(gain, response, pairs, main)


def shown_analysis(
    cells: Floats, widths: Ints, design: Floats, places: Sequence[slice]
) -> Analysis | None:
    """The regression in which interactions or squares explain most, if missing cells bear on one.

    `design` has an intercept, and at `places` the standardised terms of a completion of `cells`.
    """
    some = jittered_sample(len(cells), _SEARCHED_ROWS)
    search = _Search(~np.isnan(cells[some]), widths, design[some], places)
    numbers = [
        j
        for j in search.factors
        if not widths[j] and len(np.unique(cells[some, j][search.seen[:, j]])) > _MOST_LEVELS
    ]
    responses = sorted(numbers, key=search.first_score, reverse=True)[:_RESPONSES]
    incomplete = np.asarray(np.isnan(cells).any(axis=0))
    for found in sorted(map(search.selected, responses), reverse=True):
        multiplied = [j for pair in found.pairs for j in pair]
        if found.pairs and incomplete[[found.response, *multiplied]].any():
            # Where the products are all observed, other inputs are better drawn by their own
            # equations, which don't take the response for normal.
            main = found.main if incomplete[multiplied].any() else []
            terms = [f"I(x{a}^2)" if a == b else f"x{a} * x{b}" for a, b in found.pairs]
            text = f"x{found.response} ~ {' + '.join([*terms, *(f'x{j}' for j in main)])}"
            names = {f"x{j}": j for j in (found.response, *multiplied, *main)}
            levels = {name: tuple(range(widths[j])) or None for name, j in names.items()}
            return Analysis(Formula.parse(text, list(names)), names, levels)
    return None
