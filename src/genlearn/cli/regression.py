"""What `train`, `predict` and `evaluate` do where the target is a number."""

import dataclasses
import functools
import operator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from genlearn.cli.inputs import assignments, number, read_loss, scanned
from genlearn.cli.options import FileOptions
from genlearn.cli.outputs import after_kept, with_progress, write_report
from genlearn.cli.terminal import counted, figure, say, say_json, say_table
from genlearn.cli.workers import answered
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats
from genlearn.core.messages import show
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.file import Saved
from genlearn.model.model import Model
from genlearn.model.queries.quality import Accuracy, NumericPredictions, TrueValues
from genlearn.model.queries.regression import answers, as_levels, explain, interval_levels
from genlearn.model.queries.rows import Rows
from genlearn.table.frames import as_table
from genlearn.table.schema import find_column, locate

_SAID_LEVELS = (0.5, 0.8, 0.9, 0.95)


def numeric_loss(path: Path | None) -> Any:
    """`--loss`, which is a word, two prices, or a JSON file of those."""
    if path is None or path.suffix.lower() == ".json":
        return read_loss(path)
    if str(path) in ("squared", "absolute"):
        return str(path)
    form = "squared, absolute, under=PRICE,over=PRICE or a .json file"
    return {k: number(own, "--loss") for k, own in assignments([str(path)], "--loss", form).items()}


def _under_loss(model: Model, loss: Path | None) -> Model:
    if loss is None:
        return model
    part = dataclasses.replace(model.part(Regression), loss=NumericLoss.of(numeric_loss(loss)))
    return dataclasses.replace(model, parts=(part,))


def say_accuracy(record: dict[str, Any], loss: NumericLoss) -> None:
    say(f"  RMSE            {figure(record['rmse'])}")
    say(f"  R squared       {record['r2']:.4f}")
    say(f"  absolute error  {figure(record['mae'])} (of the median)")
    say(f"  CRPS            {figure(record['crps'])}")
    if not loss.squared:
        say(f"  expected cost   {figure(record['expected_cost'])} a row")
    say()
    said = (own for own in record["intervals"] if own["level"] in _SAID_LEVELS)
    lines = ([f"{own['level']:.0%}", f"{own['coverage']:.1%}", own["width"]] for own in said)
    say_table(["interval", "covers", "mean width"], lines)


def _predictions(
    frame: pl.DataFrame,
    *,
    model: Model,
    levels: dict[str, float],
    loss: NumericLoss | None,
    why: int | None,
    keep: list[str] | None,
    threads: int | None,
) -> pl.DataFrame:
    """What `predict` writes for a batch. `why` is the seed of an explanation, if one is wanted."""

    def ask(forecast: Forecast) -> Floats:
        chosen = [loss.best(forecast)] if loss else []
        return np.column_stack([*chosen, forecast.mean(), forecast.quantiles([*levels.values()])])

    rows, names = Rows(model, frame, threads), [*(["decision"] if loss else []), "mean", *levels]
    found = dict(zip(names, answers(rows, ask, len(names)).T, strict=True))
    if why is not None:
        baseline, shares = explain(rows, why)
        found["baseline"] = np.full(rows.n, baseline)
        found |= {f"why_{own.name}": shares[:, j] for j, own in enumerate(model.schema.columns)}
    return after_kept(pl.DataFrame(found), frame, keep)


def number_question(
    model: Model, loss: Path | None, level: float | None, quantiles: list[str] | None, **rest: Any
) -> Any:
    """The function from a batch of rows to what `predict` writes of them."""
    levels = dict(
        zip(("low", "high"), interval_levels(0.9 if level is None else level), strict=True)
    )
    if quantiles:
        shares = [number(word, "--quantiles") for word in ",".join(quantiles).split(",")]
        levels |= {f"q_{share}": share for share in as_levels(shares, "quantiles").tolist()}
    own = _under_loss(model, loss).part(Regression).loss
    deciding = None if own.squared and loss is None else own
    return functools.partial(_predictions, model=model, levels=levels, loss=deciding, **rest)


def _accuracy(
    frame: pl.DataFrame, *, model: Model, y: str, weights: str | None, threads: int | None
) -> Accuracy:
    sides = [frame.columns[find_column(name, frame.columns)] for name in (y, weights) if name]
    # A model that was fitted on an array takes all other columns, by position.
    rows = Rows(model, frame if model.schema.named else frame.drop(sides), threads)
    return NumericPredictions.of(rows, TrueValues.beside(as_table(frame), y, weights)).accuracy()


def evaluate_regressor(
    saved: Saved,
    data: str,
    files: FileOptions,
    target: str,
    weights: str | None,
    *,
    loss: Path | None,
    json: bool,
    report: Path | None,
    threads: int | None,
    scheduler: str | None,
) -> None:
    model = _under_loss(saved.model, loss)
    table = scanned(data, files, dict.fromkeys(filter(None, (target, weights)), "number"))
    if locate([target], table.columns) == [None]:
        raise ValueError(
            f"The table has no column {show(target)}. Name that of the true values with --target."
        )
    question = functools.partial(_accuracy, model=model, y=target, weights=weights, threads=threads)
    parts = answered(question, table.frames(model.schema), scheduler)
    record = functools.reduce(operator.add, with_progress("Scoring rows", parts)).record()
    if report is not None:
        from genlearn.estimators.saving import from_saved

        regressor = from_saved(saved._replace(model=model))
        write_report(regressor, report, table, target, sample_weight=weights, folds=0)
    if json:
        say_json(record)
    else:
        say(f"{saved.estimator} on {counted(record['rows'], 'row')}")
        say_accuracy(record, model.part(Regression).loss)
