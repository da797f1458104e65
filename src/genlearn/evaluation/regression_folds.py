"""Cross-validation of a fitted regressor's recipe."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from genlearn.core import Floats, Ints
from genlearn.evaluation.quality import Truth
from genlearn.evaluation.regression import NumericPredictions, TrueValues
from genlearn.evaluation.splits import each_fold, is_splitter, scheme_of, split_by, stratified
from genlearn.evaluation.validation import input_columns
from genlearn.tables.frames import Table, take_rows


class HeldOut(NamedTuple):
    """What refits said of `n_rows` rows over `folds` folds. `scheme` says how those were made."""

    estimates: NumericPredictions
    folds: int
    n_rows: int
    scheme: str


def _strata(known: TrueValues) -> Truth:
    """Up to ten classes of neighbouring values, so that every fold spans the target's range."""
    count = min(len(known.values) // 20 + 1, 10)
    codes = known.values.argsort(kind="stable").argsort() * count // len(known.values)
    return Truth(np.where(np.isnan(known.values), -1, codes), tuple(range(count)), known.counted)


def cross_validate(
    fitted: Any, table: Table, sides: tuple[Any, Any, Any], rows: Ints, folds: Any, rng: Any
) -> HeldOut:
    """Refit without each fold of `rows`. `sides` are the target, the weights and the groups."""
    fitted, (y, weights, groups) = fitted._as_fitted(), sides
    known = TrueValues.beside(table, y, weights)
    columns = input_columns(fitted._fitted.schema, table, *sides)
    if is_splitter(folds) or groups is not None:
        parts = split_by(folds, table, _strata(known), groups, rows)
    else:
        parts = stratified(_strata(known.take(rows)), folds, np.random.default_rng(rng))

    def part(own: Floats) -> tuple[Any, TrueValues]:
        used = own > 0
        return take_rows(table, rows[used], columns), TrueValues(known.values[rows], own).take(used)

    def score(training: Floats, held: Floats) -> NumericPredictions:
        (X, learnt), (held_out, truth) = part(training), part(held)
        return NumericPredictions.of(clone(fitted).fit(X, *learnt)._rows(held_out), truth)

    estimates = functools.reduce(operator.add, each_fold(score, parts))
    return HeldOut(estimates, len(parts), len(rows), scheme_of(folds, groups))
