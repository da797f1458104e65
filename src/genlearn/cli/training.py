"""What `train` does with each kind of model: fit, save, cross-validate, report and print."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

import genlearn as gl
from genlearn.cli.inputs import scanned
from genlearn.cli.options import FileOptions, group_options
from genlearn.cli.outputs import REPORTED_ROWS, write_report
from genlearn.cli.summaries import (
    Record,
    model_record,
    say_model,
    say_quality,
)
from genlearn.cli.terminal import counted, say, say_json
from genlearn.cli.workers import rows_to_fit
from genlearn.core.loss import as_loss
from genlearn.core.messages import show, warn
from genlearn.core.options import file_setting
from genlearn.estimators.base import model_of
from genlearn.estimators.saving import as_saved
from genlearn.evaluation import validation
from genlearn.evaluation.validation import group_values
from genlearn.io.reading import Scan
from genlearn.model.queries.costs import cost_columns, priced
from genlearn.table.frames import as_table
from genlearn.table.grouping import Grouping
from genlearn.table.schema import Schema, find_column
from genlearn.table.targets import is_quantity


def _with_kinds(table: Scan, kinds: dict[str, str | None]) -> Scan:
    """The same files with other kinds for some columns; None leaves one to its cells."""
    kept = {name: kind for name, kind in (table.kinds | kinds).items() if kind}
    return table._reread(dataclasses.replace(table.options, kinds=kept))


def _formulas_of(loss: Any) -> Any:
    """A loss as the library takes it, read by its own classes since no model has any yet."""
    classes = tuple(loss) if isinstance(loss, dict) else tuple(range(len(loss or ())))
    return as_loss(loss, classes, by_row=True)


def _unignored(table: Scan, kinds: dict[str, str | None]) -> Scan:
    """With these kinds for those of the columns that are ignored."""
    names, given = table.columns, table.options.kinds.items()
    ignored = {names[find_column(key, names)] for key, kind in given if kind == "ignored"}
    back = {name: kind for name, kind in kinds.items() if name in ignored}
    return _with_kinds(table, back) if back else table


class Validator:
    """Made before the fit, so that a wrong column is refused at once.

    `inputs` is the table to fit. An `automatic` model takes its group from there, and with it a
    time. Otherwise these columns are left out: a new row's group is unknown to the model, and its
    time is beyond all that the model has seen.
    """

    def __init__(
        self, table: Scan, loss: Any, folds: int, options: dict[str, Any], automatic: bool
    ) -> None:
        self.group, self.time = (
            None if name in (None, "auto") else table.columns[find_column(name, table.columns)]
            for name in (options["group"], options["time"])
        )
        if self.group and self.group == self.time:
            raise ValueError("--group and --time name the same column. Leave one of them out.")
        named: dict[str, str | None] = {name: None for name in (self.group, self.time) if name}
        if automatic and self.group:
            self.inputs = _unignored(table, named)
            # The model's own groups then make the folds.
            self.group = None
        else:
            self.inputs = _with_kinds(table, dict.fromkeys(named, "ignored")) if named else table
        # Even a column that --ignore keeps from the model may hold costs or groups.
        self._sides: dict[str, str | None] = {}
        prices = _formulas_of(loss)
        # Without folds, only the rows that are decided later need to have their costs.
        with contextlib.nullcontext() if folds else contextlib.suppress(ValueError):
            self._sides = dict.fromkeys(cost_columns(prices, table.columns), "number")
        if folds:
            priced(prices, table, Schema((), named=True))
        for name, kind in ((self.group, "category"), (self.time, None)):
            if folds and name:
                self._sides[name] = kind
                others = dict.fromkeys(table.columns, "ignored") | {name: kind}
                group_values(as_table(_with_kinds(table, others).collect()), name, times=not kind)

    def sample(self, n: int, seed: int | None, grouping: Grouping | None) -> pl.DataFrame:
        """Rows with the model's inputs, and with whatever else the folds and the costs need."""
        whole = None if grouping is None or grouping.long else grouping
        return _unignored(self.inputs, self._sides)._sample(n, seed, whole)


@dataclass(frozen=True, kw_only=True)
class Job:
    """The options of `train` that are not the estimator's own."""

    data: str
    files: FileOptions
    target: str | None
    weights: str | None
    output: Path
    folds: int
    group: str | None
    time: str | None
    json: bool
    report: Path | None
    seed: int | None
    scheduler: str | None

    @functools.cached_property
    def table(self) -> Scan:
        return scanned(self.data, self.files)

    def has_quantity(self) -> bool:
        """Whether the target is one, by `kinds` or by its values. Says so if it is."""
        names = self.table.columns
        name = names[find_column(str(self.target), names)]
        alone = _with_kinds(self.table, {other: "ignored" for other in names if other != name})
        kind = self.table.kinds.get(name)
        if found := kind in (None, "number") and alone._reader().types()[name].is_numeric():
            values = alone.sample(REPORTED_ROWS, 0).to_series().cast(pl.Float64, strict=False)
            found = kind == "number" or is_quantity(name, values.to_numpy())
        if found:
            warn(
                f"The target {show(name)} is a quantity, so this fits a regression. If its values "
                f"are classes, say so with {file_setting('kinds', {name: 'category'})}."
            )
        return found

    def validator(self, estimator: Any) -> Validator:
        loss = None if isinstance(estimator, gl.AutoRegressor) else estimator.loss
        options, automatic = group_options(self.group, self.time), hasattr(estimator, "group")
        return Validator(self.table, loss, self.folds, options, automatic)


def _fit_and_save(job: Job, estimator: Any, table: Scan) -> None:
    with rows_to_fit(table, job.scheduler) as rows:
        estimator.fit(rows, job.target, job.weights)
    gl.save(estimator, job.output)


def _tell(job: Job, fitted: Any, more: Record, say_more: Callable[[], None] | None = None) -> None:
    saved = as_saved(fitted)
    if job.json:
        say_json(model_record(saved) | {"output": job.output} | more)
        return
    say_model(saved)
    if say_more:
        say_more()
    say(f"\nSaved to {job.output}")


def train_predictor(job: Job, estimator: Any) -> None:
    """A classifier or a regressor."""
    # Those without a closed form take longer to refit, so they are validated on fewer rows.
    quick = isinstance(estimator, gl.NaiveBayes | gl.GaussianDiscriminant)
    most_rows = 100_000 if quick else REPORTED_ROWS
    by = job.validator(estimator)
    _fit_and_save(job, estimator, by.inputs)
    grouping = model_of(estimator).schema.grouping
    sample = by.sample(most_rows, job.seed, grouping) if job.folds or job.report else None
    found, independent = None, group_options(job.group, None)["group"] is None
    if job.folds:
        try:
            data = estimator, sample, job.target, job.weights
            sides: dict[str, Any] = {
                "groups": by.group,
                "times": by.time,
                "independent": independent,
            }
            found = validation.cross_validate(*data, folds=job.folds, rng=job.seed, **sides)
        except ValueError as error:
            warn(f"The model is saved, but these rows do not allow cross-validation. {error}")
    write_report(
        estimator, job.report, sample, job.target, sample_weight=job.weights, folds=found or 0
    )
    if found is None:
        _tell(job, estimator, {"cross_validation": None})
        return
    sampled = model_of(estimator).survey.n_rows > most_rows

    def say_scores() -> None:
        on = f" on a random sample of {counted(found.n_rows, 'row')}" if sampled else ""
        say(f"\nCross-validated in {found.folds} folds{found.scheme}{on}")
        say_quality(found.quality)

    record = found.quality.record() | {"folds": found.folds, "sampled": sampled}
    _tell(job, estimator, {"cross_validation": record}, say_scores)


def train_generator(job: Job, estimator: Any) -> None:
    """A model that predicts nothing, and so is not cross-validated."""
    _fit_and_save(job, estimator, job.table)
    sample = job.report and job.table.sample(REPORTED_ROWS, job.seed)
    write_report(estimator, job.report, sample, sample_weight=job.weights)
    _tell(job, estimator, {})
