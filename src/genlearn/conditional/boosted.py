"""Conditional density estimation by boosted trees, as binary choices among ordered bins."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.conditional.bins import NumberBins, OrderedBins
from genlearn.conditional.conditioned import (
    NODE_FEATURES,
    ConditionedRows,
    HurdleRows,
    RowDistributions,
)
from genlearn.conditional.encoding import TargetEncoding
from genlearn.conditional.forecast import Forecast
from genlearn.conditional.forest import Forest
from genlearn.conditional.start import (
    SmoothStart,
    features_of,
)
from genlearn.core.arrays import Floats, Ints, require_indices
from genlearn.core.records import record


@record("conditional", empty=">=0 <=1")
@dataclass(frozen=True, eq=False)
class BoostedConditional:
    """The distribution of the cell `column` given the cells `inputs`, any of which may be empty.

    `forest` corrects the log-odds that `start` gives at each node. `empty` is the share of empty
    cells if being empty is an outcome, and else 0. If there is a `gate`, its level 1 says that a
    number is the single value of the bin `hurdle`, and the start and the forest serve only the
    other bins. Trees, the gate's too, also see the features of `encoding`. Methods take rows with
    all their cells.
    """

    column: int
    inputs: Ints
    bins: OrderedBins
    empty: float
    start: SmoothStart
    forest: Forest | None
    gate: "BoostedConditional | None" = None
    hurdle: int = 0
    encoding: TargetEncoding | None = None

    def check(self, widths: Ints) -> None:
        """Raise unless it fits cells with these numbers of levels."""
        require_indices("a conditional's columns", np.append(self.inputs, self.column), len(widths))
        self.bins.check(int(widths[self.column]))
        of_inputs = widths[self.inputs]
        if self.encoding is not None:
            self.encoding.check(of_inputs)
            of_inputs = np.pad(of_inputs, (0, self.encoding.width))
        self.start.check(of_inputs)
        if self.forest is not None:
            self.forest.check(len(of_inputs) + 1 + NODE_FEATURES)
        if (gate := self.gate) is not None:
            gate = dataclasses.replace(gate, inputs=self.inputs, encoding=self.encoding)
            gate.check(np.where(np.arange(len(widths)) == self.column, 2, widths))
            single = self.hurdle in np.flatnonzero(self.bins.points) and len(self.bins.cuts) > 1
            if widths[self.column] or gate.column != self.column or not single:
                raise ValueError("A hurdle is not at a single value of its number.")

    @property
    def n_trees(self) -> int:
        forests = self.start.mean, self.start.spread, self.forest
        in_gate = 0 if self.gate is None else self.gate.n_trees
        return in_gate + sum(len(forest.sizes) for forest in forests if forest is not None)

    @cached_property
    def _halved_bins(self) -> OrderedBins:
        if self.gate is None:
            return self.bins
        assert isinstance(self.bins, NumberBins)
        return self.bins.without(self.hurdle)

    def _halving(self, features: Floats) -> ConditionedRows:
        empty = self.empty if self.gate is None else 0.0
        return ConditionedRows(
            self._halved_bins, empty, *self.start(features), self.forest, features
        )

    def given(self, cells: Floats) -> RowDistributions:
        x = cells.take(self.inputs, axis=1)
        features = features_of(x, None if self.encoding is None else self.encoding(x))
        rows = self._halving(features)
        if self.gate is None:
            return rows
        return HurdleRows.of(self.bins, self.hurdle, self.gate._halving(features), rows)

    def forecast(self, cells: Floats) -> Forecast:
        """Each row's whole distribution, which costs an evaluation of the trees for each bin."""
        return self.given(cells).forecast()

    def log_prob(self, cells: Floats) -> Floats:
        """Of each row's own cell: a probability for levels and common values, else a density.

        A missing cell has 0, unless being empty is an outcome.
        """
        return self.given(cells).log_prob(cells[:, self.column])

    def draw(
        self, cells: Floats, rng: np.random.Generator, *, balanced: bool = False, empty: bool = True
    ) -> Floats:
        """A value for each row, at about log2(bins) evaluations. Without `empty`, never NaN.

        If `balanced`, the rows together have nearly the expected count in each bin.
        """
        return self.given(cells).draw(rng, empty, balanced)
