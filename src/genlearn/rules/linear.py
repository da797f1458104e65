"""What identities and orders share: a linear residual, the bounds that it sets, and elimination."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.formulas import FormulaError, evaluate
from genlearn.core.messages import show
from genlearn.core.records import record
from genlearn.rules.base import FORMS, Link, Repair, Statement, rounded
from genlearn.rules.completion import Completion

# A formula by cell, in the units of rules: the sum of its terms and a constant is zero.
Terms = dict[int, float]
_NOT_LINEAR = "is not linear. A product of columns needs one column alone on the other side of =."


@record(None, cells="n", weights="n")
@dataclass(frozen=True, eq=False)
class LinearLink(Link):
    """A rule on `weights` times the cells, plus `constant`: the residual."""

    weights: Floats
    constant: float

    @property
    def is_local(self) -> bool:
        """Whether some times count as their own clocks show them."""
        return False

    def term(self, j: int, cells: Floats) -> Floats:
        """What the weight of column `j` multiplies."""
        return cells

    def cell(self, j: int, terms: Floats) -> Floats:
        """The inverse of `term`."""
        return terms

    def residual(self, rows: Floats) -> Floats:
        pairs = zip(self.cells, self.weights, strict=True)
        terms = (weight * self.term(j, rows[:, j]) for j, weight in pairs)
        return sum(terms, np.full(len(rows), self.constant))

    def dust(self, rows: Floats) -> Floats:
        """How far floating point alone may put the residual off."""
        return np.asarray(1e-13 * (abs(rows[:, self.cells] * self.weights)).sum(axis=1))

    @property
    @abstractmethod
    def span(self) -> tuple[float, float]:
        """The residuals to aim for."""

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if widths[list(self.cells)].any() or not (abs(self.weights) > 0).all():
            raise ValueError("A linear link needs numbers, and weights other than zero.")

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return (Repair(1, _within_bounds),)

    def binds(self, completion: Completion) -> Bools | bool:
        """The rows in which it limits its cells."""
        return True

    def least_step(self, weight: float, unit: float, size: Floats) -> Floats | float:
        """How far above the least of `span` the residual must stay, beside terms of that `size`."""
        return 0.0


def bounds(completion: Completion, j: int, used: set[Link] | None = None) -> tuple[Floats, Floats]:
    """By interval arithmetic, each row's ends between which number `j` leaves links a solution."""
    used, limit, n = set() if used is None else used, completion.limits[j], len(completion.rows)
    low, high = np.full(n, limit.low), np.full(n, limit.high)
    # No path comes back through a link of this cell.
    links = [link for link in completion.of_kind(j, LinearLink) if link not in used]
    used.update(links)
    for link in links:
        least, most = (np.full(n, end - link.constant) for end in link.span)
        size = np.full(n, abs(link.constant))
        for other, weight in zip(link.cells, link.weights, strict=True):
            if other != j:
                ends = [link.term(other, end) for end in _known_or_bounds(completion, other, used)]
                ends = ends[:: 1 if weight > 0 else -1]
                least, most = least - weight * ends[1], most - weight * ends[0]
                size += abs(weight * np.where(np.isfinite(ends[1]), ends[1], 0))
        weight = link.weights[link.cells.index(j)]
        least = least + link.least_step(weight, limit.unit, size)
        first, last = (least / weight, most / weight)[:: 1 if weight > 0 else -1]
        binds = link.binds(completion)
        np.fmax(low, link.cell(j, first), out=low, where=binds)
        np.fmin(high, link.cell(j, last), out=high, where=binds)
    if limit.step:
        low = np.ceil(low / limit.unit - 1e-4) * limit.step / limit.scale
        high = np.floor(high / limit.unit + 1e-4) * limit.step / limit.scale
    return low, high


def _known_or_bounds(completion: Completion, j: int, used: set[Link]) -> tuple[Floats, Floats]:
    known = completion.rows[:, j]
    if not (unknown := np.isnan(known)).any():
        return known, known
    low, high = bounds(completion, j, used)
    return np.where(unknown, low, known), np.where(unknown, high, known)


def _within_bounds(completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
    limit, (low, high) = completion.limits[j], (end[at] for end in bounds(completion, j))
    if completion.rng is not None:
        # As at a column's limits, reflection keeps values from piling up on the end.
        x = np.where(x < low, 2 * low - limit.unit - x, x)
        x = np.where(x > high, 2 * high + limit.unit - x, x)
    if completion.rng is not None or any(link.calculated for link in completion.touching[j]):
        x = rounded(x, limit)
    return np.where(low <= high, np.clip(x, low, high) + 0.0, x)


_Rule = TypeVar("_Rule", bound=LinearLink)


def eliminated_by(rule: _Rule, identity: LinearLink) -> Iterator[_Rule]:
    """What `rule` says once `identity` has eliminated each of the cells that they share."""
    if rule.is_local or identity.is_local:
        return
    weights, other = (dict(zip(r.cells, r.weights, strict=True)) for r in (rule, identity))
    for j in sorted(weights.keys() & other.keys()):
        share = weights[j] / other[j]
        terms = {i: weights.get(i, 0.0) - share * other.get(i, 0.0) for i in weights | other}
        least = 1e-9 * abs(share * identity.weights).min()
        if kept := {i: weight for i, weight in terms.items() if abs(weight) > least}:
            changes: dict[str, Any] = {"text": "", "cells": tuple(kept)}
            changes["weights"] = np.array([*kept.values()])
            changes["constant"] = float(rule.constant - share * identity.constant)
            if rule.calculated:
                changes["tolerance"] = rule.roughness + abs(share) * identity.roughness
            yield dataclasses.replace(rule, **changes)


@dataclass(frozen=True)
class Affine:
    """The value of a formula that is linear in the columns."""

    terms: Terms
    constant: float = 0.0

    def __add__(self, other: "Affine") -> "Affine":
        terms = {j: self.terms.get(j, 0) + other.terms.get(j, 0) for j in self.terms | other.terms}
        return Affine({j: w for j, w in terms.items() if w}, self.constant + other.constant)

    def __mul__(self, other: "Affine") -> "Affine":
        if self.terms and other.terms:
            raise FormulaError(_NOT_LINEAR)
        scaled, factor = (other, self.constant) if other.terms else (self, other.constant)
        return Affine({j: w * factor for j, w in scaled.terms.items()}, scaled.constant * factor)

    def __truediv__(self, other: "Affine") -> "Affine":
        if other.terms:
            raise FormulaError(_NOT_LINEAR)
        if not other.constant:
            raise FormulaError("divides by zero.")
        return self * Affine({}, 1 / other.constant)

    def __pos__(self) -> "Affine":
        return self

    def __neg__(self) -> "Affine":
        return self * Affine({}, -1)

    def __sub__(self, other: "Affine") -> "Affine":
        return self + -other


class Comparison(NamedTuple):
    """Its `terms` and `constant` add up to the greater side less the smaller."""

    text: str
    sign: str
    terms: Terms
    constant: float


def affine_column(rule: Statement, name: str) -> Affine:
    if (found := rule.columns.by_cell[j := rule.cell(name)]).kind != "number":
        raise FormulaError(
            f"calculates with {show(found.name)}, which holds categories. To say that one "
            "column fixes another, write town -> county."
        )
    return Affine({j: 1.0})


def comparisons(rule: Statement) -> Iterator[Comparison]:
    """One for each sign, so two for a <= b <= c."""

    column = functools.partial(affine_column, rule)

    def side(text: str) -> Affine:
        try:
            value: Affine = evaluate(text, rule.names, column, lambda x: Affine({}, float(x)))
        except FormulaError as error:
            raise rule.error(f"has {show(text.strip())}, which {error} {FORMS}") from None
        return value

    pieces = rule.split("<=|>=|==|[<>=≤≥]")
    for left, sign, right in zip(pieces[:-1:2], pieces[1::2], pieces[2::2], strict=True):
        first = side(left)
        excess = -(side(right) - first) if sign[0] in ">≥" else side(right) - first
        if not excess.terms or not np.isfinite([*excess.terms.values(), excess.constant]).all():
            raise rule.error("must compare columns, with finite numbers.")
        yield Comparison((left + sign + right).strip(), sign, excess.terms, excess.constant)
