"""How well boosted trees tell the rows of two tables apart."""

from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core import Floats, Ints, progress
from genlearn.core.arrays import ratio
from genlearn.core.folds import deal
from genlearn.core.threads import ordered_map
from genlearn.evaluation.audit.tables import sample_of
from genlearn.evaluation.tallies import Separation
from genlearn.learning.trees.boosting import lightgbm

_MOST_ROWS, _FOLDS, _ROUNDS = 20_000, 3, 100


class Detection(NamedTuple):
    """The held-out `auc`, its standard error between like tables, and each column's share."""

    auc: float
    stderr: float
    importance: Floats


def detect(first: Floats, second: Floats, widths: Ints, rng: np.random.Generator) -> Detection:
    library, n = lightgbm(), min(len(first), len(second), _MOST_ROWS)
    cells = np.vstack([sample_of(first, n, rng), sample_of(second, n, rng)])
    labels = np.arange(2).repeat(n)
    options = {"objective": "binary", "verbose": -1, "num_threads": 1, "lambda_l2": 1}
    options |= {"min_data_in_leaf": int(np.clip(n // 10, 2, 20)), "force_col_wise": True}
    scores = np.empty(2 * n)

    def hold_out(held: Floats) -> Floats:
        rows = library.Dataset(
            cells[held == 0], labels[held == 0], categorical_feature=np.flatnonzero(widths).tolist()
        )
        trees = library.train(options | {"feature_pre_filter": False}, rows, _ROUNDS)
        # Each fold's trees have a scale of their own.
        ranks = scipy.stats.rankdata(trees.predict(cells[held > 0], num_threads=1))
        scores[held > 0] = (ranks - 0.5) / len(ranks)
        return np.asarray(trees.feature_importance("gain"))

    by_fold = ordered_map(hold_out, deal(labels, np.ones_like(labels), _FOLDS, rng), None)
    gains = np.sum(progress.collected("Telling the tables apart", by_fold, _FOLDS), axis=0)
    hits = labels.astype(np.float64)
    auc = Separation.of(scores, hits, 1 - hits, most=2 * n).roc_auc
    # Folds share training rows, which adds about half to the Mann-Whitney variance.
    return Detection(auc, (4 * n) ** -0.5, ratio(gains, gains.sum()))
