"""Two-level chained equations, with a random intercept for each group (Schafer and Yucel, 2002).

A column's equation also sees its group's means of the other columns, a draw of the group's effect
from its posterior, and the residuals just before and after the row in time. A column that is
constant within groups is drawn once for each group.
"""

from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.model.automatic.chained import Chains, Equation
from genlearn.model.automatic.compatible import regression
from genlearn.model.automatic.panel import Panel
from genlearn.table.survey import Limit

_MOST_TERMS, _GROUPS_A_TERM = 60, 5


def random_effects(panel: Panel, residuals: Floats, rng: np.random.Generator) -> Floats:
    """A draw for each group, under the variances of a one-way analysis. NaN is no residual."""
    sums, counts = panel.totals(residuals)
    means, n, n_groups = ratio(sums, counts), counts.sum(), np.count_nonzero(counts)
    if not 1 < n_groups < n:
        return np.zeros(len(sums))
    within = np.nansum((residuals - means[panel.groups]) ** 2) / rng.chisquare(n - n_groups)
    squares = counts @ means**2 / rng.chisquare(n_groups - 1)
    between = max(squares - within, 0) * (n_groups - 1) / (n - counts @ counts / n)
    trust = ratio(between * counts, between * counts + within)
    return np.asarray(rng.normal(trust * means, np.sqrt(between * (1 - trust))))


class GroupChains(Chains):
    """The cells `constant` are missing only in groups that have no value of them."""

    def __init__(self, panel: Panel, constant: Ints, *arguments: Any) -> None:
        self.panel, self.constant = panel, constant
        self.by_group = np.argsort(panel.groups, kind="stable")
        self.starts = np.cumsum(panel.sizes) - panel.sizes
        super().__init__(*arguments)

    def means(self, design: Floats) -> Floats:
        sums = np.add.reduceat(design[self.by_group], self.starts)
        return np.asarray(sums / self.panel.sizes[:, None])

    def terms_of(self, design: Floats, cells: Any) -> Ints:
        """The design's columns, but for those of some cells."""
        every = np.arange(len(design.T))
        return np.delete(every, [at for j in cells for at in every[self.places[j]]])

    def effects(
        self, j: int, design: Floats, x: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """For cell `j` given the terms `x`: each row's group effect, and its fitted value."""
        panel, seen = self.panel, ~np.isnan(self.cells[:, j])
        y = design[:, self.places[j]][:, : 1 if self.terms[j].levels is None else None]
        strength = abs(x[seen].T @ y[seen]).max(axis=1, initial=0)
        strength[0] = np.inf
        most = int(np.clip(len(panel.sizes) // _GROUPS_A_TERM, 1, _MOST_TERMS))
        x = x[:, np.argsort(-strength, kind="stable")[:most]]
        # The Bayesian bootstrap weighs whole groups, since they are the independent units.
        weights = rng.standard_exponential(len(panel.sizes))[panel.groups]
        fitted = x @ regression(x[seen], y[seen], weights[seen])
        effects = np.zeros(y.shape)
        for effect, residuals in zip(effects.T, (y - fitted).T, strict=True):
            effect[:] = random_effects(panel, np.where(seen, residuals, np.nan), rng)[panel.groups]
        return effects, fitted + effects

    def with_group(self, j: int, design: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The design with the group's means and effect, and each row's fitted value."""
        varying = self.terms_of(design, [j, *self.constant])[1:]
        means = self.means(design[:, varying])[self.panel.groups]
        x = np.hstack([design[:, self.terms_of(design, [j])], means])
        effects, fitted = self.effects(j, design, x, rng)
        return np.hstack([design, means, effects]), fitted

    def with_neighbours(self, j: int, design: Floats, fitted: Floats, known: Any) -> Floats:
        """Adds the `known` residuals next to each row: the sum of two, or the only one."""
        if self.panel.times is None:
            return design
        residuals = design[:, self.places[j]][:, : len(fitted.T)] - fitted
        rows = self.panel.neighbours(np.ones(len(design), bool))
        present = np.append(known, False)[rows]
        sums = (residuals[rows] * present[..., None]).sum(axis=0)
        count = present.sum(axis=0)[:, None]
        return np.hstack([design, sums * (count == 2), sums * (count == 1), count - count.mean()])

    def equation(self, j: int, design: Floats, rng: np.random.Generator) -> Equation:
        if j in self.constant:
            values, limit = self.cells[self.by_group[self.starts], j], self.limits.get(j, Limit())
            return Equation(values, self.terms[j], self.places[j], self.means(design), limit, rng)
        wide = self.with_neighbours(
            j, *self.with_group(j, design, rng), ~np.isnan(self.cells[:, j])
        )
        return super().equation(j, wide, rng)

    def draw(
        self, j: int, table: Floats, design: Floats, rng: np.random.Generator, first: bool
    ) -> Floats:
        panel, equation, missing = self.panel, self.equations[j], self.missing[j]
        if j in self.constant:
            values = np.full(len(panel.sizes), np.nan)
            values[equation.missing_rows] = equation.draw(self.means(design), rng)
            return np.asarray(values[panel.groups[missing]])
        if j in self.compatible:
            response = self.compatible[j].analysis.response
            x = design[:, self.terms_of(design, {j, response})]
            effects = [self.effects(j, design, x, rng)[0]]
            if j != response:
                x = design[:, self.terms_of(design, [response])]
                effects.append(self.effects(response, design, x, rng)[0])
            return super().draw(j, table, np.hstack([design, *effects]), rng, first)
        (wide, fitted), known = self.with_group(j, design, rng), ~np.isnan(self.cells[:, j])
        drawn = equation.draw(self.with_neighbours(j, wide, fitted, known), rng)
        if panel.times is None:
            return drawn
        # Of missing cells that follow one another, every second is drawn again, given the others.
        odd = np.zeros(len(table), bool)
        odd[panel.order[1::2]] = True
        wide[missing, self.places[j]] = self.terms[j](drawn)
        again = equation.draw(self.with_neighbours(j, wide, fitted, known | ~odd), rng)
        return np.where(odd[missing], again, drawn)
