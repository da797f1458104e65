"""`compare`: learning curves of generative and discriminative classifiers on one table."""

import functools
import itertools
import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from threadpoolctl import threadpool_limits

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, Seed
from genlearn.core.folds import stratified_order
from genlearn.core.levels import positions
from genlearn.core.loss import Loss, as_loss
from genlearn.core.messages import show, show_all, warn
from genlearn.core.options import require_choice
from genlearn.estimators.automatic import AutoClassifier
from genlearn.estimators.base import model_of
from genlearn.estimators.classifier import GenerativeClassifier, require_classes
from genlearn.estimators.incremental import GaussianDiscriminant, NaiveBayes
from genlearn.estimators.mixture import MixtureDiscriminant
from genlearn.evaluation.studies.results import Comparison, as_count, as_sizes
from genlearn.io.sources.base import joined
from genlearn.io.sources.memory import from_memory
from genlearn.model.classical.threshold import best_cut
from genlearn.model.model import level_array
from genlearn.model.queries.decisions import expected_loss
from genlearn.table.encoding import infinite_value
from genlearn.table.schema import Reading, Schema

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
    order = positions(classes, model_of(model).classes)
    return lambda cells: _plug_in(
        model.predict_proba(training.frame(cells))[:, order], training.loss
    )


def _standardiser(training: TrainingSet) -> Any:
    """Empty numbers get the mean and a flag, and an empty category is a level of its own."""
    # Flags are added after scaling: a rare one, standardised, would dwarf all other columns.
    numbers = make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True))
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LEVELS)
    steps = (numbers, training.columns("number")), (levels, training.columns("category"))
    return make_column_transformer(*steps, sparse_threshold=0).set_output(transform="default")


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
        return {name: contender for name, contender in CONTENDERS.items() if name not in left_out}
    if not isinstance(models, Mapping):
        listed = models if isinstance(models, list | tuple) else [models]
        models = {item if isinstance(item, str) else repr(item): item for item in listed}
    if not models:
        raise ValueError("models is empty. Name one or more.")
    for model in models.values():
        if isinstance(model, str):
            require_choice("A model", model, CONTENDERS)
    return {
        str(name): CONTENDERS[model] if isinstance(model, str) else _contender(model)
        for name, model in models.items()
    }


_SCORES = ("error", "log_loss", "cost")
_TEST_SHARE, _MOST_TEST_ROWS = 0.3, 5000
# Unless sizes are given, curves end here: a support vector machine's time grows with the square.
_LARGEST_SIZE = 2000
# Every training set has this many rows of each class, which is the least that calibration takes.
_LEAST = 2
# One certain mistake would otherwise make a log-loss infinite.
_LEAST_PROBABILITY = 1e-15


def _usable(labels: Ints, loss: Loss) -> tuple[Ints, Ints, list[str]]:
    """The rows and the classes that can be both learnt and tested, and a note on the others."""
    counts = np.bincount(labels + 1, minlength=len(loss.classes) + 1)
    classes, notes = np.flatnonzero(counts[1:] > _LEAST), []
    if len(classes) < 2:
        raise ValueError(f"A comparison needs two classes with {_LEAST + 1} or more rows each.")
    if counts[0]:
        notes.append(f"{counts[0]:,} row(s) have no label, and are left out.")
    if rare := [label for g, label in enumerate(loss.classes) if g not in classes]:
        notes.append(f"Left out, with too few rows to learn and to test: {show_all(rare)}.")
    return np.flatnonzero(np.isin(labels, classes)), classes, notes


def _training_sizes(sizes: Any, least: int, most: int) -> list[int]:
    if sizes is None:
        last = max(min(most, _LARGEST_SIZE), least)
        first = min(max(least, 20 if last > 80 else 10), last)
        inner = {int(float(f"{size:.2g}")) for size in np.geomspace(first, last, 5)[1:-1]}
        return sorted({first, last} | {size for size in inner if first < size < last})
    listed = as_sizes(sizes, least)
    if listed[-1] > most:
        raise ValueError(
            f"sizes can be at most {most:,}, the rows that are not held out, not {listed[-1]:,}."
        )
    return listed


def _scores(answers: Verdicts, labels: Ints, loss: Loss, priced: bool) -> list[float]:
    error, surprise = float(np.mean(answers.classes != labels)), np.nan
    if answers.probabilities is not None:
        of_truth = answers.probabilities[np.arange(len(labels)), labels]
        surprise = -np.log(np.maximum(of_truth, _LEAST_PROBABILITY)).mean()
    return [error, surprise, loss.table[labels, answers.actions].mean() if priced else error]


def _splits(
    schema: Schema,
    rows: tuple[Floats, Ints],
    loss: Loss,
    counts: tuple[list[int], int],
    shares: list[float],
    rng: np.random.Generator,
) -> Iterator[tuple[TrainingSet, list[Floats], Ints]]:
    """One split's training sets, each with the test rows under each share of emptied cells."""
    (cells, labels), (sizes, held) = rows, counts
    order, seed = stratified_order(labels, _LEAST, rng), int(rng.integers(2**31))
    test = order[-held:]
    lots = rng.random((held, cells.shape[1]))
    tests = [np.where(lots < share, np.nan, cells[test]) for share in shares]
    for size in sizes:
        training = np.sort(order[:size])
        yield (
            TrainingSet(schema, cells[training], labels[training], loss, seed),
            tests,
            labels[test],
        )


def _curves(
    contenders: dict[str, Contender], sizes: list[int], shares: list[float], scores: Floats
) -> pl.DataFrame:
    """`scores` is by model, size, share, score and repeat, with NaN where a fit failed."""
    keys = [(name, contender.kind) for name, contender in contenders.items()]
    rows = [(*key, size, share) for key, size, share in itertools.product(keys, sizes, shares)]
    table = pl.DataFrame(rows, ["model", "kind", "size", "emptied"], orient="row")
    scores = scores.reshape(len(rows), len(_SCORES), -1)
    for at, name in enumerate(_SCORES):
        found = pl.Series(scores[:, at]).arr.to_list().list.eval(pl.element().drop_nans())
        errors = found.list.std() / found.list.len().sqrt()
        table = table.with_columns(found.list.mean().alias(name), errors.alias(f"{name}_stderr"))
    return table.with_columns(failed=np.isnan(scores[:, 0]).sum(axis=1))


def compare(
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    models: Any = None,
    sizes: int | Iterable[int] | None = None,
    repeats: int = 5,
    emptied: float = 0.3,
    rng: Seed = None,
) -> Comparison:
    """Train classifiers on more and more rows of a raw table, and score them on held-out rows.

    Parameters
    ----------
    X : table
    y : labels, or the name of their column
    loss : square array or nested mapping, optional
        The cost is the mean loss of the action of least expected loss.
    models : list or mapping, optional
        Some of "naive_bayes", "lda", "qda", "mixture", "auto", "logistic_regression",
        "neural_network", "svm", "boosted_trees" and "threshold", or classifiers of your own. A
        mapping also names them.
    sizes : int or ints, optional
        The numbers of training rows, which are the same rows for all models.
    repeats : int
        The number of stratified splits, each of which holds out 30% of the rows.
    emptied : float
        Each model is tested twice: on the rows as they are, and with this share of cells emptied.
    rng : int or numpy.random.Generator, optional

    Notes
    -----
    The result's `table` has a row for each `model`, `size` and `emptied`, with the model's `kind`,
    its `error`, `log_loss` and `cost`, their `_stderr`, and the fits that `failed`. At most 5,000
    rows are held out, and classes of under three rows are left out. Boosted trees get the table as
    it is. For other libraries' models, numbers are standardised, an empty one gets the mean and a
    flag, and categories are one-hot. The SVM's probabilities come from Platt's scaling.

    Examples
    --------
    >>> X, y = [[i % 2 * 9 + i / 50] for i in range(40)], [i % 2 for i in range(40)]
    >>> compare(X, y, models=["lda"], sizes=20, repeats=2, rng=0).table["error"][0]
    0.0
    """
    repeats = as_count("repeats", repeats, 1)
    if not (isinstance(emptied, numbers.Real) and 0 <= emptied < 1):
        raise ValueError(f"emptied must be a share from 0 and below 1, not {show(emptied)}.")
    if y is None:
        raise ValueError("y is None. Give the labels, or the name of their column.")
    source = from_memory(X, y, None, Reading(), None)
    schema, block, target = source.schema, joined(list(source.blocks)), source.target
    assert target is not None and block.labels is not None
    require_classes(target, source.n_rows)
    if np.isinf(block.cells).any():
        raise infinite_value(schema, block.cells, block.rows)
    whole = as_loss(loss, target.levels)
    kept, classes, notes = _usable(block.labels, whole)
    for note in notes:
        warn(note)
    prices = Loss(tuple(whole.classes[g] for g in classes), whole.actions, whole.table[classes])
    rows = block.cells[kept], np.searchsorted(classes, block.labels[kept])
    least, shares = _LEAST * len(classes), sorted({0.0, float(emptied)})
    held = min(round(_TEST_SHARE * len(kept)), _MOST_TEST_ROWS)
    sizes = _training_sizes(sizes, least, len(kept) - held)
    contenders, generator = as_contenders(models, schema, len(classes)), np.random.default_rng(rng)

    scores = np.full((len(contenders), len(sizes), len(shares), len(_SCORES), repeats), np.nan)
    failures: dict[str, str] = {}
    with (
        progress.task("Training", scores[:, :, 0, 0].size) as advance,
        warnings.catch_warnings(),
        # On so few rows threads cost more than they save, and their number changes the bits.
        threadpool_limits(1),
    ):
        # Small samples lack levels and stop optimisers early, which is part of what is measured.
        warnings.simplefilter("ignore")
        for r in range(repeats):
            splits = _splits(schema, rows, prices, (sizes, held), shares, generator)
            for s, (learnt, tests, truth) in enumerate(splits):
                for m, (name, contender) in enumerate(contenders.items()):
                    try:
                        answers = map(contender.learn(learnt), tests)
                        marks = [
                            _scores(answer, truth, prices, loss is not None) for answer in answers
                        ]
                        scores[m, s, :, :, r] = marks
                    except ValueError as error:
                        failures.setdefault(name, f"{name} failed at size {sizes[s]:,}: {error}")
                    advance()
    for failure in failures.values():
        warn(failure)
    return Comparison(
        table=_curves(contenders, sizes, shares, scores),
        target=target.name,
        repeats=repeats,
        test_rows=held,
        priced=loss is not None,
        notes=(*notes, *failures.values()),
    )
