"""The axis of scores on which a column is most nearly a centre plus noise."""

import dataclasses
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, ratio
from genlearn.models.trees import logistic
from genlearn.models.trees.bins import NumberBins, OrderedBins

# A logistic's mean absolute deviation, in units of its spread.
DEVIATION = 2 * np.log(2)
# Two or three numbers are fitted on about so many rows.
_ENOUGH = 4000


class Axis(NamedTuple):
    """Cuts between a column's bins, and the score of each row."""

    cuts: Floats
    scores: Floats


class Calibration(NamedTuple):
    """The mean log loss of the bins, with centres times `gain`, and spreads times `width`."""

    loss: float
    shift: float
    gain: float
    width: float


def axes(bins: OrderedBins, values: Floats, weights: Floats) -> list[Axis]:
    """Normal scores; and for a number its own values, on which sums stay sums, and their logs."""
    from scipy.special import ndtri

    found, through = bins.locate(values), np.cumsum(bins.shares)
    cuts = ndtri(through[:-1])
    density = np.pad(np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi), 1)
    scores = (-np.diff(density) / bins.shares)[found]
    if not isinstance(bins, NumberBins) or len(cuts) < 3:
        return [Axis(cuts, scores)]
    codes = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(codes, weights) / weights.sum()
    ranked = ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-9, 1 - 1e-9))[codes]
    out = [Axis(cuts, np.where(bins.points[found], scores, ranked))]
    edges = bins.high[:-1] / 2 + bins.low[1:] / 2
    for form in (np.asarray, np.log) if values.min() > 0 else (np.asarray,):
        own = form(values) / abs(form(values)).max()
        mean = np.average(own, weights=weights)
        deviation = np.sqrt(np.average((own - mean) ** 2, weights=weights))
        cuts = (form(edges) / abs(form(values)).max() - mean) / max(deviation, 1e-300)
        if (np.diff(cuts) > 1e-9).all():
            out.append(Axis(cuts, (own - mean) / deviation))
    return out


def calibrate(
    bins: OrderedBins, values: Floats, weights: Floats, centre: Floats, spread: Floats
) -> Calibration:
    """Maximise the likelihood of the rows' bins, which is concave in the form used here."""
    from scipy.optimize import minimize

    some = slice(None, None, 1 + len(values) // _ENOUGH)
    found, centre, spread = bins.locate(values[some]), centre[some], spread[some]
    weights = weights[some] / weights[some].sum()
    typical = float(np.median(spread))
    ends = np.array([bins.bounds[found], bins.bounds[found + 1]])
    # Apart from the residual, the centre and 1 have units in which a tight fit is well scaled.
    residual = (np.clip(ends, -1e6, 1e6) - centre) / spread
    terms = np.array([centre, np.ones(len(centre))]) * typical / spread

    def cost(point: Floats) -> tuple[float, Floats]:
        low, high = point[0] * residual + point[1:] @ terms
        squeeze = 1 / np.expm1(np.minimum(high - low, 700))
        down, up = logistic.cdf(low) + squeeze, logistic.cdf(-high) + squeeze
        slope = (down * residual[0] - up * residual[1]) @ weights
        gradient = np.append(slope, terms @ ((down - up) * weights))
        # A weak pull keeps the spread from vanishing where the bins are told apart without error.
        pull = 0.5 / len(found)
        gradient[0] += pull * (1 - 1 / point[0])
        return -weights @ logistic.log_mass(low, high) + pull * (
            point[0] - np.log(point[0])
        ), gradient

    bounds = [(0.02, 50), (None, None), (None, None)]
    best = minimize(cost, [1.0, 0, 0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    sharpness, tilt, shift = (float(own) for own in best.x)
    gain = max(1 - tilt * typical / sharpness, 0.0)
    return Calibration(float(best.fun), shift * typical / sharpness, gain, 1 / sharpness)


def matched(bins: OrderedBins, weights: Floats, centre: Floats, spread: Floats) -> OrderedBins:
    """Move the cuts until the rows' densities together give each bin its share."""
    wanted, cuts = np.cumsum(bins.shares)[:-1], bins.cuts
    weights, reach = weights / weights.sum(), 25 * spread.max()
    outer = [min(centre.min(), cuts[0]) - reach, max(centre.max(), cuts[-1]) + reach]
    for _ in range(2):
        grid = np.concatenate([outer[:1], cuts[:: 1 + len(cuts) // 128], outer[1:]])
        below = np.array([weights @ logistic.cdf((cut - centre) / spread) for cut in grid])
        below = np.clip(below, 1e-15, 1 - 1e-15)
        cuts = np.interp(np.log(wanted / (1 - wanted)), np.log(below / (1 - below)), grid)
    return dataclasses.replace(bins, cuts=cuts + 1e-10 * np.arange(len(cuts)))


def with_tails(
    bins: OrderedBins, values: Floats, weights: Floats, centre: Floats, spread: Floats
) -> OrderedBins:
    """Give each open tail the slope at which its rows lie as far out as they are expected to."""
    if not isinstance(bins, NumberBins) or not len(bins.cuts):
        return bins
    found, tails = bins.locate(values), np.ones(2)
    for end, b, side, edge in ((0, 0, -1, bins.high[0]), (-1, len(bins.cuts), 1, bins.low[-1])):
        own = found == b
        if not bins.points[b]:
            t = np.maximum(side * (centre[own] - bins.cuts[end]) / spread[own], -30)
            expected = spread[own] * -logistic.log_cdf(-t) / logistic.cdf(t)
            # Toward a limit the values level off, which is undone here.
            beyond, room = abs(values[own] - edge), bins.high[b] - bins.low[b]
            if room < np.inf:
                beyond = -room * np.log1p(-np.minimum(beyond / room, 0.999))
            slope = ratio(weights[own] @ beyond, weights[own] @ expected)
            tails[end] = max(float(slope), 1e-9 * np.ptp(values))
    return dataclasses.replace(bins, tails=tails)
