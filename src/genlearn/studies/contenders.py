"""The classifiers that `compare` sets side by side, each with the preprocessing that it needs."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC

from genlearn.core import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.loss import Loss
from genlearn.core.messages import show
from genlearn.core.options import require_choice
from genlearn.estimators.auto import AutoClassifier
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.discriminant import GaussianDiscriminant
from genlearn.estimators.mixture_discriminant import MixtureDiscriminant
from genlearn.estimators.naive_bayes import NaiveBayes
from genlearn.learning.cuts import best_cut
from genlearn.models.model import level_array
from genlearn.queries.decisions import expected_loss
from genlearn.tables.schema import Schema

# The rarer levels of a column are pooled for the rivals, which bounds their work.
_MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded training rows, with two or more of every class of `loss`."""

    schema: Schema
    cells: Floats
    labels: Ints
    loss: Loss
    seed: int

    def columns(self, kind: str) -> list[int]:
        """Those of one kind that have any value to learn from."""
        return [int(j) for j in self.schema.cells_of(kind) if not np.isnan(self.cells[:, j]).all()]

    def frame(self, cells: Floats) -> pl.DataFrame:
        """The rows as a table again, in which a level is known by its code."""
        columns = []
        for column, values in zip(self.schema.columns, cells.T, strict=True):
            series = pl.Series(column.name, values).fill_nan(None)
            levelled = column.kind == "category"
            columns.append(series.cast(pl.String).cast(pl.Categorical) if levelled else series)
        return pl.DataFrame(columns)


class Verdicts(NamedTuple):
    """For each test row: a class, an action of the loss, and posteriors if the model has any."""

    classes: Ints
    actions: Ints
    probabilities: Floats | None = None


Predictor = Callable[[Floats], Verdicts]


class Contender(NamedTuple):
    kind: str
    learn: Callable[[TrainingSet], Predictor]


def _plug_in(probabilities: Floats, loss: Loss) -> Verdicts:
    actions = expected_loss(probabilities, loss).argmin(axis=1)
    return Verdicts(probabilities.argmax(axis=1), actions, probabilities)


def _as_called(classes: Ints, loss: Loss) -> Verdicts:
    """Without posteriors, a model acts as if the class that it calls were certain."""
    return Verdicts(classes, loss.table.argmin(axis=1)[classes])


def _seeded(estimator: Any, training: TrainingSet) -> Any:
    options = estimator.get_params().items()
    unset = [name for name, value in options if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, training.seed))


def _generative(estimator: Any, training: TrainingSet) -> Predictor:
    classes = training.loss.classes
    model = _seeded(estimator, training).set_params(loss=None)
    model.fit(training.frame(training.cells), level_array(classes)[training.labels])
    order = positions(classes, model._fitted.classes)
    return lambda cells: _plug_in(
        model.predict_proba(training.frame(cells))[:, order], training.loss
    )


def _standardiser(training: TrainingSet) -> Any:
    """Empty numbers get the mean and a flag, and an empty category is a level of its own."""
    # Flags are added after scaling: a rare one, standardised, would dwarf all other columns.
    numbers = make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True))
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LEVELS)
    steps = (numbers, training.columns("number")), (levels, training.columns("category"))
    return make_column_transformer(*steps, sparse_threshold=0)


def _fitted(estimator: Any, encoder: Any, training: TrainingSet) -> Predictor:
    model = make_pipeline(encoder, _seeded(estimator, training)).fit(
        training.cells, training.labels
    )
    if hasattr(model, "predict_proba"):
        return lambda cells: _plug_in(model.predict_proba(cells), training.loss)
    return lambda cells: _as_called(model.predict(cells), training.loss)


def _standardised(estimator: Any, training: TrainingSet) -> Predictor:
    return _fitted(estimator, _standardiser(training), training)


def _support_vectors(training: TrainingSet) -> Predictor:
    """Classes come from the margin itself, which Platt's scaling would spoil in small samples."""
    folds = min(5, int(np.bincount(training.labels).min()))
    scaled = _standardised(CalibratedClassifierCV(SVC(), cv=folds, ensemble=False), training)
    plain = _standardised(SVC(), training)
    return lambda cells: scaled(cells)._replace(classes=plain(cells).classes)


def _boosted_trees(training: TrainingSet) -> Predictor:
    """They take categories and empty cells as they are."""
    numbers, categories = training.columns("number"), training.columns("category")
    levels = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_LEVELS
    )
    trees = HistGradientBoostingClassifier(
        categorical_features=[False] * len(numbers) + [True] * len(categories),
        # The default of 20 rows a leaf would forbid every split in a small sample.
        min_samples_leaf=int(np.clip(len(training.labels) // 10, 2, 20)),
    )
    encoder = make_column_transformer(("passthrough", numbers), (levels, categories))
    return _fitted(trees, encoder, training)


def _least_risk(training: TrainingSet, costs: Floats) -> Callable[[Floats], Ints]:
    """The best cut in training, over all columns of numbers and all pairs of actions."""
    pairs = list(itertools.combinations(range(costs.shape[1]), 2)) or [(0, 0)]
    weights, columns = np.ones(len(training.labels)), training.columns("number")
    if not columns:
        raise ValueError("There is no column of numbers to cut.")
    cuts = [
        (best_cut(training.cells[:, j], training.labels, weights, costs[:, pair]), j, pair)
        for j, pair in itertools.product(columns, pairs)
    ]
    cut, j, (first, second) = min(cuts, key=lambda found: found[0].risk)
    return lambda cells: np.where(cut.margins(cells[:, j]) > 0, second, first)


def _threshold(training: TrainingSet) -> Predictor:
    call = _least_risk(training, 1 - np.eye(len(training.loss.classes)))
    act = _least_risk(training, training.loss.table)
    return lambda cells: Verdicts(call(cells), act(cells))


def _contender(estimator: Any, kind: str = "other") -> Contender:
    if isinstance(estimator, GenerativeClassifier):
        return Contender("generative", functools.partial(_generative, estimator))
    if not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params")):
        raise ValueError(f"A model is a name or a scikit-learn classifier, not {show(estimator)}.")
    return Contender(kind, functools.partial(_standardised, estimator))


CONTENDERS = {
    "naive_bayes": _contender(NaiveBayes()),
    "lda": _contender(GaussianDiscriminant()),
    "qda": _contender(GaussianDiscriminant(shared=False)),
    "mixture": _contender(MixtureDiscriminant()),
    "auto": _contender(AutoClassifier(trees=False)),
    "logistic_regression": _contender(LogisticRegression(max_iter=1000), "semi-generative"),
    "neural_network": _contender(MLPClassifier((32,), alpha=1, solver="lbfgs"), "semi-generative"),
    "svm": Contender("discriminative", _support_vectors),
    "boosted_trees": Contender("discriminative", _boosted_trees),
    "threshold": Contender("discriminative", _threshold),
}


def as_contenders(models: Any, schema: Schema, n_classes: int) -> dict[str, Contender]:
    """From a list of names and estimators, or a mapping to those from names of the user's own."""
    if models is None:
        cuttable = n_classes == 2 and len(schema.cells_of("number"))
        left_out = ["qda", "mixture", *([] if cuttable else ["threshold"])]
        return {name: own for name, own in CONTENDERS.items() if name not in left_out}
    if not isinstance(models, Mapping):
        listed = models if isinstance(models, list | tuple) else [models]
        models = {own if isinstance(own, str) else repr(own): own for own in listed}
    if not models:
        raise ValueError("models is empty. Name one or more.")
    for own in models.values():
        if isinstance(own, str):
            require_choice("A model", own, CONTENDERS)
    return {
        str(name): CONTENDERS[own] if isinstance(own, str) else _contender(own)
        for name, own in models.items()
    }
