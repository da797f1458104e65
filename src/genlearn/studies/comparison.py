"""`compare`: learning curves of generative and discriminative classifiers on one table."""

import itertools
import numbers
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from genlearn.core import Floats, Ints, Seed, progress
from genlearn.core.folds import stratified_order
from genlearn.core.loss import Loss, as_loss
from genlearn.core.messages import show, show_all, warn
from genlearn.estimators.classifier import require_classes
from genlearn.sources.base import joined
from genlearn.sources.memory import from_memory
from genlearn.studies.contenders import Contender, TrainingSet, Verdicts, as_contenders
from genlearn.studies.options import as_count, as_sizes
from genlearn.studies.results import Comparison
from genlearn.tables.encoding import infinite_value
from genlearn.tables.schema import Reading, Schema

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
        own = answers.probabilities[np.arange(len(labels)), labels]
        surprise = -np.log(np.maximum(own, _LEAST_PROBABILITY)).mean()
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
    keys = [(name, own.kind) for name, own in contenders.items()]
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
                        marks = [_scores(own, truth, prices, loss is not None) for own in answers]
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
