"""The distribution of one column, in that column's own values."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.levels import Level, positions
from genlearn.core.messages import Display, Displayed, number, show, suggest
from genlearn.model.questions.conditions import as_written
from genlearn.model.questions.estimate import Estimate, share_among
from genlearn.model.questions.laws import Atoms, Law
from genlearn.table.decoding import values_of
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column
from genlearn.table.survey import as_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
_SHOWN_LEVELS = 30


def described(conditions: Mapping[Any, Any] | None) -> str:
    """Conditions in words.

    >>> described({"age": (65, None), "town": ["Ely", "Wells"], "pay": None})
    'age at least 65, town = Ely or Wells, pay is empty'
    """

    def words(value: Any) -> str:
        match value:
            case None:
                return "is empty"
            case tuple((None, None)):
                return "has a value"
            case tuple((low, None)):
                return f"at least {low}"
            case tuple((None, high)):
                return f"at most {high}"
            case tuple((low, high)):
                return f"from {low} to {high}"
        several = hasattr(value, "__len__") and not isinstance(value, str)
        return f"= {' or '.join(map(str, value)) if several else value}"

    return ", ".join(f"{key} {words(value)}" for key, value in (conditions or {}).items())


def _is_one(values: Any) -> bool:
    return not isinstance(values, set | range) and np.ndim(values) == 0


class ColumnDistribution(Displayed):
    """What `distribution` returns: a column's distribution, among the rows where it has a value.

    Methods take one value or several. The answer for one is a float with a `stderr`, which is 0
    unless it comes from simulation. The mean and quantiles of dates and durations are those too.

    Attributes
    ----------
    name : str
    levels : tuple
        Those of a column of categories, and else empty.
    missing : float
        The probability that the cell is empty.
    n_draws : int or None
        How many draws the answers come from, or None if they are exact.
    """

    def __init__(self, column: Column, law: Law, missing: Estimate, given: Any) -> None:
        self.name, self.levels, self.missing = column.name, column.levels, missing
        self.n_draws = None if math.isinf(law.n_draws) else int(law.n_draws)
        self._column, self._law = column, law
        self._title = f"{self.name} given {described(given)}" if given else self.name

    @cached_property
    def _of_numbers(self) -> Law:
        if not self.levels:
            return self._law
        if not all(isinstance(level, int | float) for level in self.levels):
            raise ValueError(
                f"Column {show(self.name)} holds categories, which have no mean, quantiles or "
                "cdf. Use prob(level) or probabilities."
            )
        assert isinstance(self._law, Atoms)
        values = np.array(self.levels, np.float64)[self._law.values.astype(np.int64)]
        return dataclasses.replace(self._law, values=values)

    def _cells(self, values: Any) -> Floats:
        listed = [values] if _is_one(values) else values
        column = self._column
        return np.array([as_written(as_number(x, column, "x"), column) for x in listed], np.float64)

    def _shares(self, shares: Floats, asked: Any) -> Any:
        return share_among(shares[0], self._law.n_draws) if _is_one(asked) else shares

    def _as_values(self, cells: Floats) -> Any:
        if self._column.dtype not in TIME_UNITS or self.levels:
            return cells
        return values_of(self._column, cells).plain()

    def _as_value(self, cell: Estimate) -> Any:
        is_time = self._column.dtype in TIME_UNITS and not self.levels
        return self._as_values(np.array([float(cell)])).tolist()[0] if is_time else cell

    @cached_property
    def _mean(self) -> Estimate:
        return self._of_numbers.mean()

    @property
    def mean(self) -> Any:
        return self._as_value(self._mean)

    def _quantile(self, level: float) -> Estimate:
        """Its error is half the distance between the quantiles a standard error to either side."""
        law = self._of_numbers
        error = math.sqrt(level * (1 - level) / law.n_draws)
        low, value, high = law.quantile(np.clip(level + error * np.arange(-1, 2), 0, 1))
        return Estimate(value, (high - low) / 2 if error else 0.0)

    def quantile(self, p: Any) -> Any:
        """The least value at which the cdf reaches `p`."""
        levels = np.asarray(p)
        if levels.dtype.kind not in "iuf" or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"p must lie from 0 to 1, such as 0.5 for the median, not {show(p)}.")
        if not levels.ndim:
            return self._as_value(self._quantile(float(levels)))
        return self._as_values(self._of_numbers.quantile(levels.astype(np.float64)))

    def cdf(self, x: Any) -> Any:
        """The probability of `x` or less."""
        return self._shares(self._of_numbers.cdf(self._cells(x)), x)

    def prob(self, x: Any) -> Any:
        """The probability of a level, or of a number as the column's precision rounds it."""
        if not self.levels:
            return self._shares(self._law.prob(self._cells(x)), x)
        wanted = [x] if _is_one(x) else list(x)
        codes = positions(wanted, self.levels)
        if (codes < 0).any():
            unknown = wanted[codes.argmin()]
            raise ValueError(
                f"{show(self.name)} has no level {show(unknown)}. {suggest(unknown, self.levels)}"
            )
        return self._shares(self._law.prob(codes.astype(np.float64)), x)

    @property
    def probabilities(self) -> dict[Level, Estimate]:
        """Each level's probability, largest first. Empty for a column of numbers."""
        shares = self._law.prob(np.arange(len(self.levels), dtype=np.float64))
        order = np.argsort(-shares, kind="stable").tolist()
        return {self.levels[at]: share_among(shares[at], self._law.n_draws) for at in order}

    def plot(self) -> "Figure":
        """Bars for the levels' probabilities or for a number's, as a Matplotlib figure."""
        from genlearn.model.questions.figures import levels_figure, number_figure

        if self.levels:
            return levels_figure(self._title, self.probabilities)
        return number_figure(self._title, self._column, self._law)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. Errors of times are in days for dates, and else in seconds."""

        def entry(estimate: Estimate, is_share: bool = False) -> dict[str, Any]:
            value = estimate if is_share else self._as_value(estimate)
            value = float(value) if isinstance(value, float) else str(value)
            return {"probability" if is_share else "value": value, "stderr": estimate.stderr}

        record = {"column": self.name, "draws": self.n_draws, "missing": entry(self.missing, True)}
        if self.levels:
            shares = self.probabilities.items()
            return record | {"levels": [{"level": x} | entry(p, True) for x, p in shares]}
        quantiles = [{"level": p} | entry(self._quantile(p)) for p in _SHOWN_QUANTILES]
        return record | {"mean": entry(self._mean), "quantiles": quantiles}

    def display(self) -> Display:
        record, remarks = self.to_dict(), [basis(self.n_draws)]
        if self.levels:
            figure, lines = "probability", [(str(x["level"]), x) for x in record["levels"]]
            if len(lines) > _SHOWN_LEVELS:
                remarks.insert(0, f"{len(lines) - _SHOWN_LEVELS:,} rarer levels are not shown.")
        else:
            quantiles = [(f"{x['level']:.0%} quantile", x) for x in record["quantiles"]]
            figure, lines = "value", [("mean", record["mean"]), *quantiles]
        if self.missing:
            remarks.insert(0, f"The cell is empty in {self.missing:.1%}. These are of the rest.")
        unit = {"date": " days", "datetime": " s", "duration": " s"}.get(self._column.dtype, "")
        rows = [
            [
                name,
                x[figure] if isinstance(x[figure], str) else number(x[figure], x["stderr"], 5),
                f"{float(number(x['stderr'], digits=2)):,g}{'' if self.levels else unit}",
            ]
            for name, x in lines[:_SHOWN_LEVELS]
        ]
        shown = 3 if self.n_draws else 2
        header = ["level" if self.levels else "", figure, "stderr"]
        return Display(self._title, header[:shown], [row[:shown] for row in rows], remarks)


def basis(n_draws: int | None) -> str:
    if n_draws is None:
        return "Exact under the model."
    return f"From {n_draws:,} draws. Errors are those of that simulation, and not of the model."
