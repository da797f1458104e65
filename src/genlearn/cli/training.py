"""What `train` does with each kind of model: fit, save, cross-validate, report and print."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import genlearn as gl
from genlearn.cli.inputs import scanned
from genlearn.cli.options import FileOptions
from genlearn.cli.outputs import REPORTED_ROWS, write_report
from genlearn.cli.regression import say_accuracy
from genlearn.cli.summaries import Record, model_record, quality_record, say_model, say_quality
from genlearn.cli.terminal import counted, say, say_json
from genlearn.cli.validating import Validator
from genlearn.cli.workers import rows_to_fit
from genlearn.core.messages import warn
from genlearn.estimators.saving import as_saved
from genlearn.evaluation import regression_folds, validation
from genlearn.evaluation.regression import TrueValues
from genlearn.files.scanning import Scan
from genlearn.tables.frames import as_table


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

    def table(self) -> Scan:
        return scanned(self.data, self.files)

    def validator(self, loss: Any) -> Validator:
        return Validator(self.table(), loss, self.folds, self.group, self.time)


class _Scores(NamedTuple):
    """A cross-validation: as the report takes it, as JSON, and as printed text."""

    held_out: validation.Validation | regression_folds.HeldOut
    record: Record
    say: Callable[[], None]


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


def _class_scores(job: Job, fitted: Any, sample: pl.DataFrame, by: Validator) -> _Scores:
    found = validation.cross_validate(
        fitted, sample, job.target, job.weights, folds=by.folds, groups=by.by, rng=job.seed
    )
    return _Scores(found, quality_record(found.quality), lambda: say_quality(found.quality))


def _number_scores(job: Job, fitted: Any, sample: pl.DataFrame, by: Validator) -> _Scores:
    table, sides = as_table(sample), (job.target, job.weights, by.by)
    known = np.flatnonzero(TrueValues.beside(table, job.target, job.weights).counted)
    found = regression_folds.cross_validate(fitted, table, sides, known, by.folds, job.seed)
    record = found.estimates.accuracy().record()
    return _Scores(found, record, lambda: say_accuracy(record, found.estimates.loss))


def _say_scores(scores: _Scores, sampled: bool) -> None:
    found = scores.held_out
    on = f" on a random sample of {counted(found.n_rows, 'row')}" if sampled else ""
    say(f"\nCross-validated in {found.folds} folds{found.scheme}{on}")
    scores.say()


def _train_predictor(
    job: Job, estimator: Any, validator: Validator, score: Callable[..., _Scores], most_rows: int
) -> None:
    _fit_and_save(job, estimator, validator.inputs)
    sample = validator.sample(most_rows, job.seed) if job.folds or job.report else None
    scores = None
    if job.folds:
        try:
            scores = score(job, estimator, sample, validator)
        except ValueError as error:
            warn(f"The model is saved, but these rows do not allow cross-validation. {error}")
    folds = scores.held_out if scores else 0
    write_report(estimator, job.report, sample, job.target, sample_weight=job.weights, folds=folds)
    if scores is None:
        _tell(job, estimator, {"cross_validation": None})
        return
    sampled = estimator._fitted.survey.n_rows > most_rows
    record = scores.record | {"folds": scores.held_out.folds, "sampled": sampled}
    say_scores = functools.partial(_say_scores, scores, sampled)
    _tell(job, estimator, {"cross_validation": record}, say_scores)


def train_classifier(job: Job, classifier: Any) -> None:
    # Mixtures take longer to refit for each fold, so they are validated on fewer rows.
    slow = isinstance(classifier, gl.AutoClassifier | gl.MixtureDiscriminant)
    most_rows = REPORTED_ROWS if slow else 100_000
    _train_predictor(job, classifier, job.validator(classifier.loss), _class_scores, most_rows)


def train_regressor(job: Job, regressor: Any) -> None:
    _train_predictor(job, regressor, job.validator(None), _number_scores, REPORTED_ROWS)


def train_density(job: Job, density: Any) -> None:
    table = job.table()
    warn("With no --target, this fits a model of the whole table: an AutoDensity.")
    _fit_and_save(job, density, table)
    sample = job.report and table.sample(REPORTED_ROWS, job.seed)
    write_report(density, job.report, sample, sample_weight=job.weights)
    _tell(job, density, {})


def train_gan(job: Job, gan: Any) -> None:
    _fit_and_save(job, gan, job.table())
    _tell(job, gan, {})
