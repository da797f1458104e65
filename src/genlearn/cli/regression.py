"""What `train`, `predict` and `evaluate` do where the target is a number."""

import dataclasses
import functools
import operator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

import genlearn as gl
from genlearn.cli.inputs import read_loss, scanned
from genlearn.cli.options import FileOptions
from genlearn.cli.outputs import REPORTED_ROWS, after_kept, with_progress, write_report
from genlearn.cli.summaries import model_record, say_model
from genlearn.cli.terminal import counted, figure, say, say_json, say_table
from genlearn.cli.values import assignments, number
from genlearn.cli.workers import answered, rows_to_fit
from genlearn.core import Floats
from genlearn.core.messages import show, warn
from genlearn.evaluation.regression import Accuracy, Estimates, Known
from genlearn.models.model import Model
from genlearn.models.regression import NumericLoss, Regression
from genlearn.models.trees.forecast import Forecast
from genlearn.queries.regression import answers, as_levels, explain, interval_levels
from genlearn.queries.rows import Rows
from genlearn.storage.file import Saved
from genlearn.tables.frames import as_table
from genlearn.tables.names import locate
from genlearn.tables.schema import find_column

if TYPE_CHECKING:
    # It imports scikit-learn, which `predict` does without.
    from genlearn.cli.validating import Validator

_SAID_LEVELS = (0.5, 0.8, 0.9, 0.95)


def refuse_class_options(**given: object) -> None:
    """Raise at the first of these options that the user gave for a regression."""
    for option, value in given.items():
        if value:
            raise ValueError(
                f"--{option} does not apply where the target is a number. Leave it out."
            )


def _loss(path: Path | None) -> Any:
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
    part = dataclasses.replace(model.part(Regression), loss=NumericLoss.of(_loss(loss)))
    return dataclasses.replace(model, parts=(part,))


def _say_accuracy(record: dict[str, Any], loss: NumericLoss) -> None:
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


def train_regressor(
    validator: "Validator",
    target: str,
    weights: str | None,
    *,
    output: Path,
    loss: Path | None,
    json: bool,
    report: Path | None,
    seed: int | None,
    threads: int | None,
    scheduler: str | None,
) -> None:
    """`validator` has the table, and says how to fold it."""
    from genlearn.estimators.saving import as_saved
    from genlearn.evaluation.regression_folds import cross_validate

    regressor = gl.AutoRegressor(loss=_loss(loss), random_state=seed, n_threads=threads)
    with rows_to_fit(validator.inputs, scheduler) as rows:
        regressor.fit(rows, target, weights)
    gl.save(regressor, output)
    sample = validator.sample(REPORTED_ROWS, seed) if validator.folds or report else None
    saved, found, scores = as_saved(regressor), None, None
    if validator.folds:
        table, sides = as_table(sample), (target, weights, validator.by)
        known = np.flatnonzero(Known.beside(table, target, weights).counted)
        try:
            found = cross_validate(regressor, table, sides, known, validator.folds, seed)
        except ValueError as error:
            warn(f"The model is saved, but these rows do not allow cross-validation. {error}")
    write_report(regressor, report, sample, target, sample_weight=weights, folds=found or 0)
    sampled = saved.model.survey.n_rows > REPORTED_ROWS
    if found:
        scores = found.estimates.accuracy().record() | {"folds": found.folds, "sampled": sampled}
    if json:
        say_json(model_record(saved) | {"output": output, "cross_validation": scores})
        return
    say_model(saved)
    if found and scores:
        on = f" on a random sample of {counted(found.n_rows, 'row')}" if sampled else ""
        say(f"\nCross-validated in {found.folds} folds{found.scheme}{on}")
        _say_accuracy(scores, found.estimates.loss)
    say(f"\nSaved to {output}")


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
    return Estimates.of(rows, Known.beside(as_table(frame), y, weights)).accuracy()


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
        _say_accuracy(record, model.part(Regression).loss)
