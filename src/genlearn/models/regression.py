"""The distribution of a numeric target given a row, and the loss by which a number is chosen."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_finite, require_shape
from genlearn.core.messages import show
from genlearn.core.options import option_name
from genlearn.models.abilities import Part
from genlearn.models.trees.conditional import BoostedConditional
from genlearn.models.trees.forecast import Forecast


@dataclass(frozen=True)
class NumericLoss:
    """The price of each unit by which a choice is `under` or `over` the truth; or its square."""

    under: float = 1.0
    over: float = 1.0
    squared: bool = False

    def __post_init__(self) -> None:
        for name, price in (("under", self.under), ("over", self.over)):
            if not isinstance(price, numbers.Real) or not 0 < price < np.inf:
                raise ValueError(
                    f"{option_name('loss')}: the price of a unit {name} must be a number above 0, "
                    f"not {show(price)}."
                )

    @classmethod
    def of(cls, loss: Any) -> Self:
        """From the option `loss`, as users write it."""
        if loss is None or (isinstance(loss, str) and loss in ("squared", "absolute")):
            return cls(squared=loss != "absolute")
        if isinstance(loss, Mapping) and set(loss) == {"under", "over"}:
            return cls(loss["under"], loss["over"])
        raise ValueError(
            f'{option_name("loss")} for a number must be "squared", "absolute", or the prices of '
            f'a unit too few and too many, as in {{"under": 4, "over": 1}}; not {show(loss)}.'
        )

    def labelled(self) -> str | dict[str, float]:
        return "squared" if self.squared else {"under": self.under, "over": self.over}

    def best(self, forecast: Forecast) -> Floats:
        """The number of least expected loss: the mean, or a quantile."""
        if self.squared:
            return forecast.mean()
        return forecast.quantile(self.under / (self.under + self.over))

    def __call__(self, chosen: Floats, truth: Floats) -> Floats:
        short = truth - chosen
        return short**2 if self.squared else np.maximum(self.under * short, -self.over * short)


@dataclass(frozen=True, eq=False)
class Regression(Part):
    """Two conditionals of the target: `whole` for rows like those of training, else `holed`.

    A row is like them if it has at most `most_empty` empty cells, all in the columns `gappy`. One
    conditional for all rows would be blunter on the whole ones. `n_rows` were learnt from, and
    `moments` are their target's least value, mean, standard deviation and greatest value.
    """

    does = "predict a number"

    whole: BoostedConditional
    holed: BoostedConditional
    gappy: Bools
    most_empty: int
    n_rows: int
    moments: Floats
    loss: NumericLoss

    def check(self, widths: Ints, n_classes: int) -> None:
        self.whole.check_target(widths, 0)
        self.holed.check_target(widths, 0)
        require_shape("the columns with gaps", self.gappy, len(widths))
        require_shape("the target's moments", self.moments, 4)
        require_finite("the regression", [*self.moments, self.most_empty, self.n_rows])
        if self.gappy.dtype != np.bool_ or not isinstance(self.loss, NumericLoss):
            raise ValueError("A part of the regression is of the wrong type.")

    def families(self, width: int) -> dict[int, str]:
        return dict.fromkeys(range(width), "input")

    def facts(self) -> dict[str, Any]:
        spread = dict(zip(("low", "mean", "sd", "high"), self.moments.tolist(), strict=True))
        return {
            "values": spread,
            "rows_learnt_from": self.n_rows,
            "bins": len(self.whole.bins.shares),
            "trees": self.whole.n_trees + self.holed.n_trees,
            "loss": self.loss.labelled(),
        }

    def answer(self, cells: Floats, ask: Callable[[Forecast, Bools], Floats]) -> Floats:
        """`ask(forecast, rows)` for each conditional and the rows that it serves, put together."""
        empty = np.isnan(cells)
        usual = (empty.sum(axis=1) <= self.most_empty) & ~(empty & ~self.gappy).any(axis=1)
        pairs = (self.whole, usual), (self.holed, ~usual)
        found = [(rows, ask(own.forecast(cells[rows]), rows)) for own, rows in pairs if rows.any()]
        out = np.empty((len(cells), *found[0][1].shape[1:]))
        for rows, answers in found:
            out[rows] = answers
        return out
