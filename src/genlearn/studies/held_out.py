"""Each row's posterior from a fit that did not see it."""

import warnings

import numpy as np

from genlearn.core import Seed, progress
from genlearn.estimators.examination import Examination, take_rows
from genlearn.queries.predictions import Predictions
from genlearn.queries.quality import Truth
from genlearn.studies.validation import _deal, _log_posteriors
from genlearn.tables.frames import as_table
from genlearn.tables.sparse import SparseTable


def held_out_predictions(rows: Examination, folds: int, rng: Seed) -> Predictions:
    """The folds are those of `cross_validate`, which keeps only their totals."""
    estimator, truth = rows.estimator, rows.truth
    table = SparseTable(rows.features, None) if rows.sparse else as_table(rows.features)
    shares = [held for held in _deal(truth, folds, np.random.default_rng(rng)) if held.any()]
    if not shares:
        raise ValueError("No class has two rows, so none can be held out.")
    parts = []
    with progress.task("Cross-validating", len(shares)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for held in shares:
            rest = truth.weights - held
            learnt, scored = np.flatnonzero(rest), np.flatnonzero(held)
            lesson = Truth(truth.codes[learnt], truth.labels, rest[learnt])
            logs = _log_posteriors(
                estimator, take_rows(table, learnt), lesson, take_rows(table, scored)
            )
            parts.append((logs, truth.codes[scored], held[scored]))
            advance()
    logs, codes, weights = map(np.concatenate, zip(*parts, strict=True))
    return Predictions(rows.model, logs, Truth(codes, truth.labels, weights))
