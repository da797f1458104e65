"""Rules that cut one column in two: the one of least empirical risk, and LDA's plug-in rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.loss import Loss
from genlearn.core.messages import show
from genlearn.core.records import Part, record
from genlearn.io.sources.base import Block
from genlearn.model.model import Model, Training
from genlearn.table.encoding import infinite_value
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import UNROUNDED, Survey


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


@record("threshold_rule", costs="2 2", weight=">0", threshold="inf")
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
        if widths.tolist() != [0] or n_classes != 2:
            raise ValueError("A threshold rule needs one column of numbers and two classes.")
        if self.direction not in (1, -1) or self.otherwise not in (0, 1):
            raise ValueError("The threshold rule has no direction, or no class for empty cells.")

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


# Risks that differ by less than this share of their scale differ only by rounding.
_ROUNDING = 1e-13


def _between(low: float, high: float, direction: int) -> float:
    """The midpoint, unless rounding puts a neighbour on the wrong side of it."""
    middle = low / 2 + high / 2
    if np.isinf(middle) or low < middle < high:
        return middle
    return low if direction > 0 else high


def best_cut(
    x: Floats, labels: Ints, weights: Floats, costs: Floats, directions: tuple[int, ...] = (1, -1)
) -> Cut:
    """The exact minimiser of the weighted mean of `costs[label, action]`, by one sort.

    Equal values stay on one side. Among equally good cuts it is the middle one, and it lies at
    infinity only if no cut beats taking one action throughout. NaN takes no part in the search.
    """
    totals, known = np.bincount(labels, weights, len(costs)), ~np.isnan(x)
    otherwise = int((totals @ costs).argmin())
    values, places = np.unique(x[known], return_inverse=True)
    # Row c of `below` is each class's weight among the c least distinct values.
    cells = (places + 1) * len(costs) + labels[known]
    below = np.bincount(cells, weights[known], (len(values) + 1) * len(costs))
    below = below.reshape(-1, len(costs)).cumsum(axis=0)
    lower, upper = below @ costs, (below[-1] - below) @ costs
    risks = np.array([lower[:, int(d < 0)] + upper[:, int(d > 0)] for d in directions])
    best = risks <= risks.min() + _ROUNDING * (totals @ abs(costs)).max()
    if best[:, 1:-1].any():
        best[:, [0, -1]] = False
    side = int(best.any(axis=1).argmax())
    tied = np.flatnonzero(best[side])
    place = tied[(len(tied) - 1) // 2]
    low, high = np.r_[-np.inf, values, np.inf][place : place + 2].tolist()
    risk = (risks[side, place] + (totals - below[-1]) @ costs[:, otherwise]) / totals.sum()
    return Cut(_between(low, high, directions[side]), directions[side], otherwise, float(risk))


def class_costs(loss: Loss | None) -> Floats:
    """What `predict` minimises between two classes: the loss, if both are among its actions."""
    if loss is None or (loss.class_actions < 0).any():
        return 1 - np.eye(2)
    return loss.table[:, loss.class_actions]


def fit_threshold(
    schema: Schema, target: Column, costs: Floats, directions: tuple[int, ...], rows: Block
) -> Model:
    assert rows.labels is not None
    x = rows.cells[:, 0]
    if np.isinf(x).any():
        raise infinite_value(schema, rows.cells, rows.rows)
    if np.isnan(x).all():
        raise ValueError(f"Column {show(schema.cell_name(0))} is empty. Choose another column.")
    weights = rows.row_weights
    cut = best_cut(x, rows.labels, weights, costs, directions)
    rule = ThresholdRule(costs, float(weights[~np.isnan(x)].sum()), *cut)
    training = Training(np.bincount(rows.labels, weights, 2).astype(np.float64))
    # The usual survey would refuse values too large to square, which a cut never does.
    ends, missing = np.array([[np.nanmin(x)], [np.nanmax(x)]]), np.isnan(x).sum(keepdims=True)
    survey = Survey(len(x), ends[0], ends[1], missing * 1.0, np.array([UNROUNDED]))
    return Model(schema, target, survey, training, (rule,))


def plug_in_threshold(model: Model) -> float:
    """Where two normal classes with one variance have equal expected losses."""
    if len(model.classes) != 2 or model.schema.widths.tolist() != [0]:
        raise ValueError(
            "only a model of two classes and one column of numbers has a threshold, and this one "
            f"has {len(model.classes)} classes and {len(model.schema.widths)} column(s), of "
            f"which {len(model.schema.cells_of('number'))} hold numbers."
        )
    means, variances, _ = model.mixture.joint.cell_factors[0].moments()
    if len(variances) > 1:
        raise ValueError("two variances give two boundaries or none. Fit with shared=True.")
    costs = class_costs(model.loss)
    stakes = model.priors * (costs[[0, 1], [1, 0]] - np.diagonal(costs))
    (first, second), variance = means[:, 0], variances[0, 0]
    if first == second or variance == 0 or np.sign(stakes).prod() <= 0:
        raise ValueError("with these means, priors and losses, every value gets the same class.")
    return float((first + second) / 2 + variance / (second - first) * np.log(stakes[0] / stakes[1]))
