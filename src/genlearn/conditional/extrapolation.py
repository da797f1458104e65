"""Damped trends beyond an input's range, validated on its outer values from its inner ones."""

import dataclasses

import numpy as np

from genlearn.conditional.start import Additive, Effect
from genlearn.conditional.variogram import wandering
from genlearn.core.arrays import Floats, Ints, jittered_sample

# Slopes are fitted on about so many rows.
_ENOUGH = 4000
# A trend goes on for as far again as an input's range, and doubt of it grows for longer. These
# distances beyond its end are in ranges too.
_REACH = np.array([0, 0.001, 0.03, 0.1, 0.3, 1, 4])
# A logistic's standard deviation, in units of its spread.
_STANDARD = np.pi / np.sqrt(3)


def _slope(x: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """By least squares, with its standard error."""
    weights = weights / weights.sum()
    x, y = x - weights @ x, y - weights @ y
    variance = max(weights @ x**2, 1e-12)
    slope = weights @ (x * y) / variance
    return slope, np.sqrt(weights @ (y - slope * x) ** 2 / variance / max(len(x) - 2, 1))


def _onward(x: Floats, y: Floats, weights: Floats) -> tuple[float, Floats]:
    """The slope past the last of the ascending `x`, and the standard error at each of `_REACH`.

    The whole's slope is damped by as much as the outer third, or the outer twentieth, falls short
    of the inner two thirds beyond chance.
    """
    # Each part needs two values, even where few are possible.
    edge, last = np.minimum(x[[2 * len(x) // 3, max(19 * len(x) // 20 - 4, 0)]], x[x < x[-1]][-1])
    inner, outer = x <= max(edge, x[x > x[0]][0]), x >= edge
    (whole, error), (before, _), (after, outer_error), (latest, last_error) = (
        _slope(x[rows], y[rows], weights[rows]) for rows in (slice(None), inner, outer, x >= last)
    )
    slope, chance, sign = 0.0, 2 * outer_error, np.sign(before)
    if whole * sign > error:
        borne_out = min(sign * after + chance, sign * latest + 3 * last_error) / abs(before)
        slope = np.clip(borne_out, 0, 1) * (whole - error**2 / whole)
    bend = np.sqrt(max((after - slope) ** 2 + (after - before) ** 2 - 2 * chance**2, 0))
    drift = np.hypot(bend, error) * _REACH + abs(slope) * np.maximum(_REACH - 1, 0)
    return slope, np.maximum(drift, wandering(x, y - slope * x, _REACH))


def extrapolated(
    additive: Additive, features: Floats, widths: Ints, residuals: Floats, weights: Floats
) -> tuple[Additive, Additive]:
    """`additive` with validated slopes beyond each number's range, and the spread to add there."""
    effects = dict(zip(additive.inputs.tolist(), additive.effects, strict=True))
    doubts = {}
    for j in np.flatnonzero(widths == 0).tolist():
        x = features[:, j]
        rows = np.flatnonzero(~np.isnan(x))
        if not len(rows) or (low := x[rows].min()) == (high := x[rows].max()):
            continue
        rows = np.append(
            rows[jittered_sample(len(rows), _ENOUGH)], [np.nanargmin(x), np.nanargmax(x)]
        )
        rows, span = np.unique(rows), high - low
        rows = rows[np.argsort(x[rows])]
        partial = residuals[rows] + (effects[j](x[rows]) if j in effects else 0)
        place = (x[rows] - low) / span
        (down, below), (up, above) = (
            _onward(way * place[::way], partial[::way], weights[rows][::way]) for way in (-1, 1)
        )
        if j in effects:
            values = effects[j].values.copy()
            values[[0, -1]] = np.round(values[[1, -2]] + [down, up], 7)
            effects[j] = dataclasses.replace(effects[j], values=values)
        knots = np.append(low - span * _REACH[::-1], high + span * _REACH)
        doubts[j] = Effect(knots, np.round(np.append(below[::-1], above) / _STANDARD, 7), 0.0)
    return (
        dataclasses.replace(additive, effects=tuple(effects.values())),
        Additive(0.0, np.array(list(doubts), dtype=np.int64), tuple(doubts.values())),
    )
