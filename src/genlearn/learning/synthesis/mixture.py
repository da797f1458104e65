"""Mixtures over normal scores: the one that scores rows, and the one that draws them."""

import dataclasses

import numpy as np

from genlearn.core.arrays import Floats, Ints, safe_log
from genlearn.core.threads import serial_blas
from genlearn.learning.auto.candidates import DENSITY, Local, ViewedRows
from genlearn.learning.auto.selection import averaged
from genlearn.learning.auto.views import normal_scores
from genlearn.models.joint import Joint, log_total
from genlearn.models.mixture import Mixture
from genlearn.models.sampler import Sampler
from genlearn.models.warp import Curve, Warp
from genlearn.sources.base import Block

# Components of fewer rows would draw rows too near the real ones.
_DRAWING = dataclasses.replace(DENSITY, rows_each=40, steps=3)
MIXTURE_ROWS, _MATCHED_ROWS = 32_000, 20_000


def _joint(
    rows: Block,
    scores: Floats,
    widths: Ints,
    n_classes: int,
    recipe: Local,
    rng: np.random.Generator,
) -> Joint:
    labels = np.zeros(len(scores), np.int64) if rows.labels is None else rows.labels
    viewed = ViewedRows(rows._replace(cells=scores, labels=labels), widths, n_classes)
    # A tree of one class has no leaves to start from.
    splits = recipe.splits if n_classes > 1 else (ViewedRows.clusters,) * len(recipe.splits)
    runs = dataclasses.replace(recipe, full=viewed.allows_full, splits=splits).fit(viewed, rng)
    mass = np.bincount(viewed.labels, viewed.weights, n_classes)
    return averaged([run.joint for run in runs], mass / mass.sum())


def scoring_mixture(widths: Ints, rows: Block, rng: np.random.Generator) -> Mixture:
    """The density of `AutoClassifier`, for rows with no class."""
    with serial_blas():
        warp = normal_scores(rows, widths)
        return Mixture(_joint(rows, warp.forward(rows.cells), widths, 1, DENSITY, rng), warp)


def _spread_scores(warp: Warp, cells: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Scores, with a common value's drawn from all of its range, and each cell's log Jacobian.

    For a common value that is its probability over the normal density at the drawn score.
    """
    from scipy.special import ndtr, ndtri

    scores, slopes = warp.forward(cells), np.zeros(cells.shape)
    for j, curve in zip(warp.columns, warp.curves, strict=True):
        knot = np.minimum(np.searchsorted(curve.values, cells[:, j]), len(curve.values) - 1)
        low, high = ndtr(curve.lower)[knot], ndtr(curve.upper)[knot]
        atom = (curve.values[knot] == cells[:, j]) & (high > low)
        z = ndtri(np.clip(rng.uniform(low[atom], high[atom]), 1e-12, 1 - 1e-12))
        scores[atom, j], slopes[:, j] = z, curve.log_slope(cells[:, j])
        slopes[atom, j] = np.log((high - low)[atom]) + (z * z + np.log(2 * np.pi)) / 2
    return scores, slopes


def _matched(curve: Curve, drawn: Floats) -> Curve:
    """The curve under which the mixture's own scores have the column's distribution."""
    from scipy.special import ndtr

    def moved(scores: Floats) -> Floats:
        # The small slope keeps scores apart that lie beyond every draw.
        return np.where(np.isinf(scores), scores, np.quantile(drawn, ndtr(scores)) + 1e-3 * scores)

    return Curve(curve.values, moved(curve.lower), moved(curve.upper), curve.tail)


def drawing_mixture(rows: Block, widths: Ints, n_classes: int, rng: np.random.Generator) -> Mixture:
    """A mixture whose draws have each number's distribution, with its spikes and caps."""
    warp = normal_scores(rows, widths)
    joint = _joint(rows, _spread_scores(warp, rows.cells, rng)[0], widths, n_classes, _DRAWING, rng)
    size = min(_MATCHED_ROWS, 2**21 // len(widths))
    drawn = Sampler(joint, np.ones(joint.k, bool), {}).draw(size, rng)[0]
    curves = (_matched(own, drawn[:, j]) for j, own in zip(warp.columns, warp.curves, strict=True))
    return Mixture(joint, Warp(warp.columns, tuple(curves)))


def held_out_log_prob(
    fitted: Block, held: Floats, widths: Ints, units: Floats, rng: np.random.Generator
) -> Floats:
    """The log probability of each `held` row, rounded to `units`, under a mixture of `fitted`.

    Over the scores drawn for common values, its mean is a lower bound.
    """
    warp = normal_scores(fitted, widths)
    scores = _spread_scores(warp, fitted.cells, rng)[0]
    joint = _joint(fitted, scores, widths, 1, _DRAWING, rng)
    scores, slopes = _spread_scores(warp, held, rng)
    total = log_total(joint.class_log_prob(scores), safe_log(joint.priors)) + slopes.sum(axis=1)
    for j, curve in zip(warp.columns, warp.curves, strict=True):
        spread = ~np.isin(held[:, j], curve.values[curve.upper > curve.lower])
        total += (spread & ~np.isnan(held[:, j])) * np.log(units[j])
    return np.asarray(total)
