"""Any conditional, given the parts of its inputs too: a date's weekday, or a number's code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.conditional.base import (
    Conditional,
    ConditionalFit,
    ConditionalLearner,
    require_target,
)
from genlearn.conditional.bins import OrderedBins
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats, Ints, require_indices
from genlearn.core.records import record
from genlearn.table.derived import DerivedInputs


@record("derived_conditional")
@dataclass(frozen=True, eq=False)
class DerivedConditional:
    """`inner` is given the cells `inputs` and then the parts that are `derived` from those."""

    column: int
    inputs: Ints
    derived: DerivedInputs
    inner: Conditional

    @property
    def bins(self) -> OrderedBins:
        return self.inner.bins

    @property
    def n_trees(self) -> int:
        return self.inner.n_trees

    def check(self, widths: Ints) -> None:
        require_indices("a conditional's columns", np.append(self.inputs, self.column), len(widths))
        require_target(self.inner, self.derived.widths(widths[self.inputs]), widths[self.column])

    def _seen(self, cells: Floats) -> Floats:
        return self.derived.widened(cells.take(self.inputs, axis=1))

    def forecast(self, cells: Floats) -> Forecast:
        return self.inner.forecast(self._seen(cells))

    def draw(self, cells: Floats, rng: np.random.Generator, *, balanced: bool = False) -> Floats:
        return self.inner.draw(self._seen(cells), rng, balanced=balanced)


@dataclass(frozen=True, eq=False)
class _DerivedFit:
    conditional: DerivedConditional
    inner: ConditionalFit

    @property
    def held(self) -> Ints:
        return self.inner.held

    def forecast(self) -> Forecast:
        return self.inner.forecast()

    def log_prob(self) -> Floats:
        return self.inner.log_prob()


@dataclass(frozen=True, eq=False)
class DerivingLearner:
    """`learner`, for rows whose cells have the parts `derived`."""

    learner: ConditionalLearner
    derived: DerivedInputs

    def __call__(
        self,
        cells: Floats,
        widths: Ints,
        column: int,
        inputs: Ints | None = None,
        *more: Any,
        **options: Any,
    ) -> ConditionalFit:
        given = np.delete(np.arange(len(widths)), column) if inputs is None else inputs
        if not (derived := self.derived.among(given)):
            return self.learner(cells, widths, column, inputs, *more, **options)
        seen = derived.widened(cells.take(given, axis=1))
        table = np.column_stack([seen, cells[:, column]])
        wide = np.append(derived.widths(widths[given]), widths[column])
        fit = self.learner(table, wide, len(wide) - 1, None, *more, **options)
        return _DerivedFit(DerivedConditional(int(column), given, derived, fit.conditional), fit)
