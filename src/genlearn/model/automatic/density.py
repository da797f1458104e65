"""Stacked density estimation: mixtures from fine to coarse, weighted by held-out likelihood.

Every automatic mixture has this one recipe. Only the rows to a component differ.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.folds import folds_of
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import Block, class_sizes, part_of, pick_at_most
from genlearn.mixture.candidates import Fitted, Local, Partition, ViewedRows
from genlearn.mixture.factors import Tabulated
from genlearn.mixture.factors.base import Factor
from genlearn.mixture.joint import Joint
from genlearn.mixture.starts import quick_means
from genlearn.mixture.transforms import Warp, normal_scores
from genlearn.model.density import Mixture
from genlearn.rules.links import Links

# The fewest rows to a component in each mixture of a stack. The most components are in inverse
# proportion, and so end at one.
_ROWS_EACH, _PRODUCT = (8, 32, 128, 512), 640
_FOLDS, _FEWEST_ROWS, _LEAST_SHARE = 5, 40, 0.03
# An incomplete row costs the cube of the numbers under a full covariance.
_MOST_INCOMPLETE_NUMBERS = 100


def at_most(rows: Block, count: int, seed: int) -> Block:
    """About so many rows, among which every class has some."""
    sizes = class_sizes(rows, 1 if rows.labels is None else int(rows.labels.max()) + 1)
    return pick_at_most(sizes, count, 100, seed, count)(rows)


def _centres(points: Floats, groups: Ints) -> tuple[Floats, Ints]:
    sizes = np.bincount(groups)
    totals = np.column_stack([np.bincount(groups, line) for line in points.T])
    return totals / np.maximum(sizes, 1)[:, None], sizes


def _leading(viewed: ViewedRows, most: int) -> Floats | None:
    """The category of at most so many levels that explains most of the numbers, beyond chance."""
    numbers, best, leading = viewed.points[:, : len(viewed.numbers)], 0.0, None
    for j in viewed.categories if len(viewed.numbers) and viewed.n_classes == 1 else ():
        codes = viewed.rows.cells[:, j]
        if viewed.widths[j] <= most and (known := ~np.isnan(codes)).any():
            centres, sizes = _centres(numbers[known], codes[known].astype(np.int64))
            if (between := (sizes @ centres**2).sum() - centres.size) > best:
                best, leading = between, codes
    return leading


def _within_levels(
    viewed: ViewedRows, most: int, rows_each: int, rng: np.random.Generator
) -> Partition:
    """Clusters that each hold one class or level of the leading category, which EM would mix."""
    codes, points = _leading(viewed, most), viewed.points
    if codes is None:
        return viewed.clusters(most, rows_each, rng)
    parts, known, count = np.zeros(len(codes), np.int64), ~np.isnan(codes), 0
    for level in np.unique(codes[known]):
        members = np.flatnonzero(codes == level)
        k = max(min(len(members) // rows_each, round(most * len(members) / known.sum())), 1)
        found = quick_means(points[members], viewed.weights[members], k, rng)
        parts[members] = count + np.unique(found, return_inverse=True)[1]
        count = parts[members].max() + 1
    centres = _centres(points[known], parts[known])[0]
    parts[~known] = ((centres**2).sum(axis=1) - 2 * points[~known] @ centres.T).argmin(axis=1)
    return Partition(parts, np.zeros(count, np.int64))


def _viewed(rows: Block, widths: Ints, n_classes: int) -> ViewedRows:
    labels = np.zeros(len(rows.cells), np.int64) if rows.labels is None else rows.labels
    return ViewedRows(rows._replace(labels=labels), widths, n_classes)


def _run(viewed: ViewedRows, rows_each: int, rng: np.random.Generator, more: int = 0) -> Fitted:
    # A step of EM leaves as much of its error in a covariance as pairs of cells are incomplete.
    incomplete = np.clip(1 - (1 - np.isnan(viewed.rows.cells).mean()) ** 2, 0.01, 0.8)
    costly = viewed.has_missing and len(viewed.numbers) > _MOST_INCOMPLETE_NUMBERS
    recipe = Local(
        "density",
        "density",
        most=_PRODUCT // rows_each,
        rows_each=rows_each,
        # Large components are slower to overfit, and their steps are cheap.
        steps=math.ceil(np.log(0.06) / np.log(incomplete))
        * (1 if rows_each <= _ROWS_EACH[0] else 2)
        + more,
        full=viewed.allows_full and not costly,
        pull=3,
        pull_a_column=0.3,
        width=0.35,
        rounding=0.1,
        smoothing=1,
        splits=(_within_levels,),
        unlabeled=len(viewed.labels) < len(viewed.all_rows.cells),
    )
    return recipe.fit(viewed, rng)[0]


def one_mixture(
    rows: Block, widths: Ints, warp: Warp | None, rows_each: int, rng: np.random.Generator
) -> Mixture:
    """A single mixture of rows with no class, on the scores of `warp` if there is one."""
    seen = rows if warp is None else rows._replace(cells=warp.forward(rows.cells))
    return Mixture(_run(_viewed(seen, widths, 1), rows_each, rng).joint, warp)


def given_class(joint: Joint, rows: Block) -> Floats:
    """log p(observed cells | the row's own class)."""
    scores = joint.class_log_prob(rows.cells)
    return np.asarray(scores[0 if rows.labels is None else rows.labels, np.arange(len(scores.T))])


def _shares(runs: list[Fitted], held: Block) -> Floats:
    """Those of the runs under which the `held` rows are likeliest, by EM."""
    logs = np.fmax([given_class(run.joint, held) for run in runs], -1e300)
    likelihoods, shares = np.exp(logs - logs.max(axis=0)).T, np.full(len(runs), 1 / len(runs))
    for _ in range(50):
        shares *= np.average(likelihoods / (likelihoods @ shares)[:, None], 0, held.weights)
    return np.where(shares >= _LEAST_SHARE, shares, 0.0)


def stacked(
    rows: Block, widths: Ints, priors: Floats, rng: np.random.Generator, links: Links
) -> Joint:
    """One Joint with the components of all mixtures that held-out rows have a use for."""
    n, viewed = len(rows.cells), _viewed(rows, widths, len(priors))
    held = (folds_of(rows, _FOLDS, rng) == 0) & (n >= _FEWEST_ROWS)
    rest = _viewed(part_of(rows, ~held), widths, len(priors))
    runs = [_run(rest, rows_each, rng, 1) for rows_each in _ROWS_EACH if rows_each <= max(4 * n, 8)]
    # A cell that a formula gives would reward the one mixture that is thinnest across that formula.
    derived = np.isin(np.arange(len(widths)), [r.cells[0] for r in links.rules if r.calculated])
    judged = part_of(rows._replace(cells=np.where(derived, np.nan, rows.cells)), held)
    shares = _shares(runs, judged) if held.any() else np.ones(len(runs))
    # One more step of EM takes in the rows that were held out.
    joints = [
        plan.estimate(plan.summarize(viewed.all_rows, joint), joint)
        for (plan, joint), share in zip(runs, shares, strict=True)
        if share
    ]
    owners = np.concatenate([joint.owners for joint in joints])
    order, shares = np.argsort(owners, kind="stable"), shares[shares > 0] / shares.sum()
    alike = zip(*(joint.factors for joint in joints), strict=True)
    factors = tuple(first.stacked(others, order) for first, *others in alike)
    weights = [joint.weights * share for joint, share in zip(joints, shares, strict=True)]
    return Joint(priors, owners[order], np.concatenate(weights)[order], factors)


def spread_scores(warp: Warp, cells: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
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


def fit_density(
    widths: Ints, priors: Floats, rows: Block, rng: np.random.Generator, links: Links | None = None
) -> Mixture:
    """The stack, on the normal scores of the numbers."""
    with serial_blas():
        warp = normal_scores(rows, widths)
        # Components would else collapse on common values, and seem far likelier than they are.
        scores = rows._replace(cells=spread_scores(warp, rows.cells, rng)[0])
        return Mixture(stacked(scores, widths, priors, rng, links or Links()), warp)


def with_classes(
    mixture: Mixture, cell: int, priors: Floats, chances: Floats, fewer: Factor, warp: Warp | None
) -> Mixture:
    """The density of the other cells, where `cell` gives the classes with these `chances`.

    Those are (classes, components). `fewer` is the cell's factor without it, and so is `warp`.
    """
    joint = mixture.joint
    shares = chances * joint.weights + 1e-300
    # Each component is repeated for each class, except where it has next to none of it.
    owners, kept = np.nonzero(shares >= 1e-3 * shares.max(axis=1, keepdims=True))
    weights = shares[owners, kept] / np.bincount(owners, shares[owners, kept])[owners]

    def renumbered(part: Any) -> Any:
        return dataclasses.replace(part, columns=part.columns - (part.columns > cell))

    rest = (x for x in (*joint.factors, fewer) if len(x.columns) and cell not in x.columns)
    factors = tuple(renumbered(part.stacked([], kept)) for part in rest)
    return Mixture(Joint(priors, owners, weights, factors), warp and renumbered(warp))


def by_level(mixture: Mixture, cell: int, priors: Floats) -> Mixture:
    """The density of the other cells, with the levels of the category `cell` as its classes."""
    factor = next(factor for factor in mixture.joint.factors if cell in factor.columns)
    assert isinstance(factor, Tabulated)
    others = factor.columns != cell
    tables = factor.probabilities[:, others.repeat(factor.widths)].copy()
    fewer = Tabulated(factor.columns[others], factor.widths[others], tables)
    chances = factor.of_column(int(others.argmin())).T
    return with_classes(mixture, cell, priors, chances, fewer, mixture.warp)
