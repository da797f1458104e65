"""Varied partitions of rows, from which EM starts. k-means alone never finds some optima."""

import numpy as np

from genlearn.core.arrays import Floats, Ints, pad, ratio, rounded_up
from genlearn.core.kernels.vectors import LANES
from genlearn.core.membership import Shares
from genlearn.io.sources.base import Block
from genlearn.mixture.em import Plan, membership_of
from genlearn.mixture.joint import Joint
from genlearn.mixture.kernels.search import lloyd, seed_centres

_LEVELS_SEEN = 12


def coordinates(block: Block, widths: Ints) -> Floats:
    """Rows as points: numbers standardised, common levels one-hot, missing cells at the centre."""
    weights, numbers = block.row_weights, block.cells[:, widths == 0]
    shares = ratio(weights[:, None] * ~np.isnan(numbers), weights @ ~np.isnan(numbers))
    # Measuring from a value of the column first leaves a constant one at exactly zero.
    centred = numbers - np.fmax.reduce(numbers, axis=0)
    centred = np.nan_to_num(centred - (shares * np.nan_to_num(centred)).sum(axis=0))
    parts = [ratio(centred, np.sqrt((shares * centred**2).sum(axis=0)))]
    for j in np.flatnonzero(widths):
        codes = np.nan_to_num(block.cells[:, j], nan=-1).astype(np.int64)
        counts = np.bincount(codes + 1, weights, widths[j] + 1)[1:]
        common = np.argsort(-counts, kind="stable")[:_LEVELS_SEEN]
        centre = ratio(counts[common], counts.sum())
        parts.append(((codes[:, None] == common) - centre) * (codes[:, None] >= 0))
    points = np.concatenate(parts, axis=1)
    return pad(points, len(points), rounded_up(max(points.shape[1], 1), LANES))


def k_means(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    return _around_centres(points, weights, rng.random((k, 2 + int(np.log(k)))), True, 12)


def random_rows(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Each row goes to the nearest of `k` rows."""
    return _around_centres(points, weights, rng.random((k, 1)), False, 0)


def stretched(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """k-means under random units, so that a few columns decide."""
    scale = np.exp(1.5 * rng.normal(size=points.shape[1]))
    return _around_centres(points * scale, weights, rng.random((k, 1)), True, 4)


def _around_centres(
    points: Floats, weights: Floats, draws: Floats, spread: bool, rounds: int
) -> Ints:
    centres, parts = np.empty((len(draws), points.shape[1])), np.zeros(len(points), np.int64)
    seed_centres(points, weights, draws, spread, centres)
    lloyd(points, weights, centres, rounds, parts)
    return parts


def nearest(points: Floats, centres: Floats) -> Ints:
    parts = np.zeros(len(points), np.int64)
    lloyd(points, np.ones(len(points)), centres, 0, parts)
    return parts


def quick_means(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Two rounds of k-means from random rows, so that runs differ enough to be worth averaging."""
    return _around_centres(points, weights, rng.random((k, 1)), False, 2)


def tree_leaves(points: Floats, labels: Ints, k: int, rows: int, rng: np.random.Generator) -> Ints:
    """The leaves of a randomised decision tree, whose cuts fall where the classes meet."""
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(
        max_leaf_nodes=max(k, 2),
        min_samples_leaf=rows,
        max_features=0.3,
        random_state=int(rng.integers(2**31)),
    )
    single = points.astype(np.float32)
    # scikit-learn warns of many classes among few rows, so the smallest go as one.
    common = np.where(np.bincount(labels)[labels] > 2, labels, -1)
    return np.asarray(tree.fit(single, common, check_input=False).apply(single, check_input=False))


def start_from(plan: Plan, block: Block, parts: Ints) -> Joint:
    """The estimate with each row wholly in component number `parts[row]` of its class."""
    membership, weights = membership_of(block, plan.bounds)
    shares = np.zeros(membership.shape)
    shares[parts[membership.rows], np.arange(len(weights))] = weights
    return plan.estimate(plan.summarize_shares(block.cells, Shares(membership, shares)))
