"""One column given the others, by Bayes' rule over the classes of a private mixture."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.conditional.bins import NumberBins
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats, Ints, safe_log
from genlearn.core.messages import show
from genlearn.core.records import Part, record
from genlearn.model.abilities import ClassScorer
from genlearn.model.automatic.density import by_level
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.density import Mixture
from genlearn.model.model import Deferred, Model, Training, WholeTable
from genlearn.model.private.mixture import PrivateMixture
from genlearn.table.schema import find_column

# A logistic density of this spread is level over the scores of all bins.
_LEVEL = 1e5


@record("private_column", cell=">=0")
@dataclass(frozen=True, eq=False)
class PrivateColumn(ClassScorer):
    """The `cell` of a `mixture`, as a scorer of classes or a conditional of rows that lack it."""

    mixture: PrivateMixture
    cell: int

    n_trees = 0

    @property
    def column(self) -> int:
        return self.mixture.joint.width - 1

    @property
    def inputs(self) -> Ints:
        return np.arange(self.column)

    @property
    def size(self) -> int:
        return self.mixture.size

    def check(self, widths: Ints, n_classes: int | None = None) -> None:
        """Without `n_classes`, the target is the last of the cells."""
        others, width = (widths[:-1], widths[-1]) if n_classes is None else (widths, n_classes)
        self.mixture.check(np.insert(others, self.cell, width), 1)

    def facts(self) -> dict[str, Any]:
        return {"blend": {"private mixture": 1.0}}

    def _probabilities(self, cells: Floats) -> Floats:
        """Of the levels or bins, (n, codes), given that the cell is filled."""
        joint, rows = self.mixture.joint, np.insert(cells, self.cell, np.nan, axis=1)
        priors = joint.log_weights + safe_log(1 - self.mixture.empty[:, self.cell])
        shares = joint.responsibilities(rows, priors[:, None])
        return np.asarray(np.einsum("kn,kc->nc", shares, self.mixture.shares_of(self.cell)))

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self._probabilities(np.full((1, self.column), np.nan))[0])

    def class_scores(self, cells: Floats) -> Floats:
        return np.ascontiguousarray(safe_log(self._probabilities(cells) / self.shares).T)

    @cached_property
    def bins(self) -> NumberBins:
        """A forecast's outer bins are tails, so those are two more that have no probability."""
        factor, at = self.mixture.place(self.cell)
        edges, scale = np.pad(factor.edges_by_column[at], 1, "edge"), 1 / factor.units[at]
        step, scale = (factor.units[at], 1.0) if scale <= 1 else (float(scale < 1e12), round(scale))
        shares, cuts = np.pad(self.shares, 1, constant_values=1e-12), np.arange(len(edges) - 2.0)
        return NumberBins(shares, cuts, edges[:-1], edges[1:], np.ones(2), step, float(scale))

    def forecast(self, cells: Floats) -> Forecast:
        probabilities = np.pad(self._probabilities(cells), ((0, 0), (1, 1)))
        zeros = np.zeros(len(cells))
        return Forecast(self.bins, probabilities, zeros, zeros, zeros + _LEVEL)

    def draw(self, cells: Floats, rng: np.random.Generator, *, balanced: bool = False) -> Floats:
        return self.forecast(cells).draw(rng)


def conditional(model: Model, key: str | int) -> Model:
    """The model whose target is that column of a private one, and whose inputs are all others."""
    schema, survey = model.schema, model.survey
    position, d = find_column(key, [c.name for c in schema.inputs]), len(schema.columns) - 1
    target = schema.inputs[position]
    inputs = schema.inputs[:position] + schema.inputs[position + 1 :]
    cell = schema.positions.index(position) if target.kind != "ignored" else -1
    if cell < 0 or not d or not survey.low[cell] < survey.high[cell]:
        raise ValueError(
            f"There is nothing to predict {show(target.name)} from, or nothing to predict: it is "
            "the key, the only column, or one of which the fit kept under two values."
        )
    column, mass = PrivateColumn(model.part(PrivateMixture), cell), model.training.mass
    parts: tuple[Part, ...]
    if target.levels:
        density = Deferred(Mixture, lambda: by_level(model.mixture, cell, column.shares))
        parts, mass = (column, density), mass * column.shares
    else:
        middles = ((column.bins.low + column.bins.high) / 2)[1:-1]
        mean = column.shares @ middles
        spread = np.sqrt(column.shares @ (middles - mean) ** 2)
        moments = np.array([survey.low[cell], mean, spread, survey.high[cell]])
        loss = NumericLoss.of(None)
        parts = (Regression(column, None, np.ones(d, bool), d, survey.n_rows, moments, loss),)
    others = survey.reordered(np.delete(np.arange(d + 1), cell))
    schema = dataclasses.replace(schema, inputs=inputs)
    return Model(schema, target, others, Training(mass), (*parts, WholeTable(model, cell)))
