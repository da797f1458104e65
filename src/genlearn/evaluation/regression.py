"""How well the distributions of a numeric target fare on rows whose values are known."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.core.messages import RowError, show, warn
from genlearn.models.regression import NumericLoss, Regression
from genlearn.models.trees.forecast import Forecast
from genlearn.queries.regression import answers
from genlearn.queries.rows import Rows
from genlearn.sources.memory import as_target, as_weights, side_column
from genlearn.tables.frames import Table

# The quantiles over which the CRPS is taken, and the central intervals whose coverage is counted.
QUANTILES = (np.arange(50) + 0.5) / 50
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_ENDS = np.concatenate([1 - LEVELS, 1 + LEVELS]) / 2


class TrueValues(NamedTuple):
    """The true `values` of some rows, NaN where unknown, and their weights."""

    values: Floats
    weights: Floats

    @classmethod
    def beside(cls, table: Table, y: Any, weights: Any = None) -> "TrueValues":
        """`y` and `weights` are values, or names of columns of `table`."""
        raw, name, _ = side_column(table, y, "y")
        values = as_target(raw, name or "y")
        if np.isinf(values).any():
            raise RowError(
                f"The target {show(name or 'y')} is infinite in row {np.isinf(values).argmax()}, "
                "counting from 0. Replace it with a number, or leave the cell empty."
            )
        if weights is None:
            return cls(values, np.ones(len(values)))
        return cls(values, as_weights(side_column(table, weights, "sample_weight")[0]))

    def take(self, rows: Ints | Bools) -> "TrueValues":
        return TrueValues(self.values[rows], self.weights[rows])

    @property
    def counted(self) -> Floats:
        """The weights, with 0 for a row with no value."""
        return np.where(np.isnan(self.values), 0.0, self.weights)


@dataclass(frozen=True, eq=False)
class SumsOfSquares:
    """Weighted totals from which R² follows. They add up over batches."""

    weight: float
    mean: float
    scatter: float
    squares: float

    @classmethod
    def of(cls, known: TrueValues, means: Floats) -> "SumsOfSquares":
        weights, values = known.counted, np.nan_to_num(known.values)
        mean = float(ratio(weights @ values, weights.sum()))
        squares = (float(weights @ (values - centre) ** 2) for centre in (mean, means))
        return cls(float(weights.sum()), mean, *squares)

    def __add__(self, other: Self) -> Self:
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = float(ratio(other.weight, weight))
        scatter = self.scatter + other.scatter + apart**2 * self.weight * share
        return type(self)(weight, self.mean + share * apart, scatter, self.squares + other.squares)

    @property
    def r2(self) -> float:
        """As in scikit-learn, a constant target gives 1 if it is met exactly, and else 0."""
        if not self.weight:
            raise ValueError("No row has both a value of the target and a weight to score.")
        return 1 - self.squares / self.scatter if self.scatter else float(not self.squares)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """`sums`, and the weighted `totals` of other measures. They add up over batches and folds.

    The totals are of the median's absolute error, the CRPS and the loss of the decision, and then
    for each of `LEVELS` of being inside the interval, and of its width.
    """

    sums: SumsOfSquares
    totals: Floats
    unknown: int

    def __add__(self, other: Self) -> Self:
        parts = self.sums + other.sums, self.totals + other.totals
        return type(self)(*parts, self.unknown + other.unknown)

    def record(self) -> dict[str, Any]:
        """The figures by name. Warns of rows that had no value."""
        r2, weight = self.sums.r2, self.sums.weight
        if self.unknown:
            warn(f"{self.unknown:,} row(s) have no value of the target, and are not scored.")
        (error, crps, cost), inside, widths = np.split(self.totals / weight, [3, 3 + len(LEVELS)])
        return {
            "rows": int(weight) if weight.is_integer() else weight,
            "rmse": float(np.sqrt(self.sums.squares / weight)),
            "mae": float(error),
            "r2": r2,
            "crps": float(crps),
            "expected_cost": float(cost),
            "intervals": [
                {"level": level, "coverage": share, "width": width}
                for level, share, width in np.column_stack([LEVELS, inside, widths]).tolist()
            ],
        }


@dataclass(frozen=True, eq=False)
class NumericPredictions:
    """What a model said of some rows: `lines` (n, ...) has `_line` of each, beside the truth."""

    known: TrueValues
    lines: Floats
    loss: NumericLoss

    @classmethod
    def of(cls, rows: Rows, known: TrueValues) -> "NumericPredictions":
        loss = rows.model.part(Regression).loss
        lines = answers(rows, lambda own: _line(own, loss), 3 + len(QUANTILES) + len(_ENDS))
        return cls(known, lines, loss)

    def __add__(self, other: Self) -> Self:
        known = TrueValues(*map(np.concatenate, zip(self.known, other.known, strict=True)))
        return dataclasses.replace(self, known=known, lines=np.vstack([self.lines, other.lines]))

    @property
    def means(self) -> Floats:
        return self.lines[:, 0]

    def accuracy(self) -> Accuracy:
        values, (means, medians, chosen) = np.nan_to_num(self.known.values), self.lines.T[:3]
        above = values[:, None] - self.lines[:, 3 : 3 + len(QUANTILES)]
        crps = 2 * np.maximum(QUANTILES * above, (QUANTILES - 1) * above).mean(axis=1)
        low, high = np.split(self.lines[:, -len(_ENDS) :], 2, axis=1)
        inside = (low <= values[:, None]) & (values[:, None] <= high)
        measures = abs(values - medians), crps, self.loss(chosen, values), inside, high - low
        totals = self.known.counted @ np.column_stack(measures)
        return Accuracy(
            SumsOfSquares.of(self.known, means), totals, int(np.isnan(self.known.values).sum())
        )


def _line(forecast: Forecast, loss: NumericLoss) -> Floats:
    """The mean, the median, the decision, and the quantiles at `QUANTILES` and `_ENDS`."""
    means = forecast.mean()
    chosen = means if loss.squared else loss.best(forecast)
    quantiles = forecast.quantiles(np.concatenate([QUANTILES, _ENDS]))
    return np.column_stack([means, forecast.quantile(0.5), chosen, quantiles])
