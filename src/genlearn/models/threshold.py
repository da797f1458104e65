"""A rule that cuts one column in two."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_shape
from genlearn.models.abilities import Part


class Cut(NamedTuple):
    """The second action where `direction * (x - threshold) > 0`, and else the first.

    A value that is unknown gets the action `otherwise`. `risk` is the mean loss in training.
    """

    threshold: float
    direction: int
    otherwise: int
    risk: float

    def margins(self, x: Floats) -> Floats:
        """Finite, and positive exactly where the second action is taken."""
        margins = self.direction * (x - self.threshold)
        unknown = np.finfo(np.float64).tiny * (1 if self.otherwise else -1)
        return np.nan_to_num(margins, nan=unknown, posinf=1.0, neginf=-1.0)


@dataclass(frozen=True, eq=False)
class ThresholdRule(Part):
    """A `Cut` of a model's one column, between its two classes.

    `weight` is that of the training rows that had a value.
    """

    costs: Floats
    weight: float
    threshold: float
    direction: int
    otherwise: int
    risk: float

    does = "cut a column in two"

    @property
    def cut(self) -> Cut:
        return Cut(self.threshold, self.direction, self.otherwise, self.risk)

    def check(self, widths: Ints, n_classes: int) -> None:
        require_shape("costs", self.costs, 2, 2)
        if widths.tolist() != [0] or n_classes != 2:
            raise ValueError("A threshold rule needs one column of numbers and two classes.")
        if self.direction not in (1, -1) or self.otherwise not in (0, 1):
            raise ValueError("The threshold rule has no direction, or no class for empty cells.")
        if np.isnan([self.threshold, self.risk]).any() or not self.weight > 0:
            raise ValueError("The threshold rule has no threshold, or no rows.")

    def excess_risk_bound(self, level: float) -> float:
        """By the Dvoretzky-Kiefer-Wolfowitz inequality, with Massart's constant.

        Line up the first class's values, and after them the second's. The rows that a cut gets
        wrong are an interval of that line or its complement, so every cut's risk is a linear form
        in the line's cdf, and the empirical cdf is everywhere within `gap` of the true one. Two
        cuts' risks differ by a form whose coefficients add up to at most `span`.
        """
        first, second = self.costs[[0, 1], [1, 0]] - np.diagonal(self.costs)
        gap = np.sqrt(np.log(2 / (1 - level)) / (2 * self.weight))
        span = 2 * (abs(first) + abs(second)) + abs(first - second)
        return float(min(span * gap, max(abs(first), abs(second))))
