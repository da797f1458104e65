"""Rules that cut one column in two: the one of least empirical risk, and LDA's plug-in rule."""

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.loss import Loss
from genlearn.core.messages import show
from genlearn.models.model import Model, Training
from genlearn.models.threshold import Cut, ThresholdRule
from genlearn.sources.base import Block
from genlearn.tables.encoding import infinite_value
from genlearn.tables.schema import Column, Schema
from genlearn.tables.survey import UNROUNDED, Survey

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
    weights = np.ones(len(x)) if rows.weights is None else rows.weights
    cut = best_cut(x, rows.labels, weights, costs, directions)
    rule = ThresholdRule(costs, float(weights[~np.isnan(x)].sum()), *cut)
    training = Training(np.bincount(rows.labels, weights, 2).astype(np.float64))
    # The usual survey would refuse values too large to square, which a cut never does.
    ends, empty = np.array([[np.nanmin(x)], [np.nanmax(x)]]), np.isnan(x).sum(keepdims=True)
    survey = Survey(len(x), ends[0], ends[1], empty * 1.0, np.array([UNROUNDED]))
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
