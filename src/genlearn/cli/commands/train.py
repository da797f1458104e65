"""`genlearn train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import genlearn as gl
from genlearn.cli.estimator_options import (
    Components,
    Covariance,
    Shared,
    Shrinkage,
    estimator_options,
)
from genlearn.cli.link_options import Link, NoLinks, links_option
from genlearn.cli.options import (
    Data,
    FileOptions,
    Json,
    LossFile,
    ModelOutput,
    Priors,
    Report,
    Scheduler,
    Seed,
    Threads,
    Weights,
    refuse_likelihood_options,
)
from genlearn.cli.terminal import counted, say, say_json

ORDER = 10


class Kind(StrEnum):
    auto = "auto"
    naive = "naive"
    lda = "lda"
    qda = "qda"
    mixture = "mixture"
    gan = "gan"
    regression = "regression"


class Missing(StrEnum):
    ignore = "ignore"
    evidence = "evidence"


class Unlabeled(StrEnum):
    error = "error"
    use = "use"


_OWN_OPTIONS = {
    Kind.auto: ("link", "no-links"),
    Kind.naive: ("families", "smoothing"),
    Kind.lda: ("shrinkage",),
    Kind.qda: ("shrinkage",),
    Kind.mixture: ("components", "covariance", "shared", "shrinkage"),
    Kind.gan: ("steps", "device"),
    Kind.regression: (),
}


def _require_own_options(kind: Kind, own: dict[str, Any]) -> None:
    for option, value in own.items():
        if value is not None and option not in _OWN_OPTIONS[kind]:
            takers = " or ".join(other for other, taken in _OWN_OPTIONS.items() if option in taken)
            raise ValueError(f"--{option} is for --model {takers}, and not for {kind}.")


def _require_no_target_options(**given: object) -> None:
    for option, value in given.items():
        if value:
            raise ValueError(f"--{option} needs a column to predict. Name it with --target.")


def _classifier(kind: Kind, own: dict[str, Any], **common: Any) -> Any:
    options = estimator_options(**own) | common
    if kind in (Kind.lda, Kind.qda):
        return gl.GaussianDiscriminant(shared=kind == Kind.lda, **options)
    if kind == Kind.naive:
        return gl.NaiveBayes(**options)
    return (gl.AutoClassifier if kind == Kind.auto else gl.MixtureDiscriminant)(**options)


def _save(fitted: Any, output: Path, json: bool) -> None:
    from genlearn.cli.summaries import model_record, say_model
    from genlearn.estimators.saving import as_saved

    gl.save(fitted, output)
    if json:
        say_json(model_record(as_saved(fitted)) | {"output": output})
    else:
        say_model(as_saved(fitted))
        say(f"\nSaved to {output}")


def train(
    data: Data,
    *,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COL", help="The column to predict, if there is one."),
    ] = None,
    output: ModelOutput,
    model: Annotated[
        Kind,
        Option(
            "--model",
            help="auto blends the next four and trees. gan only samples. regression: a number.",
        ),
    ] = Kind.auto,
    loss: LossFile = None,
    priors: Priors = None,
    weights: Weights = None,
    missing: Annotated[
        Missing, Option(help="evidence learns how often each class leaves a column empty.")
    ] = Missing.ignore,
    unlabeled: Annotated[
        Unlabeled, Option(help="use lets rows with an empty target help the fit.")
    ] = Unlabeled.error,
    link: Link = None,
    no_links: NoLinks = False,
    families: Annotated[
        list[str] | None,
        Option(metavar="COL=FAMILY,...", help="For naive: by column, or one name, or auto."),
    ] = None,
    smoothing: Annotated[
        float | None, Option(metavar="X", help="For naive: added to each level's count (1).")
    ] = None,
    shrinkage: Shrinkage = None,
    components: Components = None,
    covariance: Covariance = None,
    shared: Shared = None,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="For gan: batches to train on (by its rows).")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="For gan: where to train, such as cuda (cpu).")
    ] = None,
    folds: Annotated[
        int | None,
        Option(metavar="N", min=0, max=1000, help="Folds of cross-validation (5); 0 skips it."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Keep each of this column's groups in one fold.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Test each fold on a later time than it learns.")
    ] = None,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    files: FileOptions,
) -> None:
    """Fit a classifier or a regression to a table, save it and cross-validate it.

    With no --target, fit a model of the whole table, for sample, impute and anomalies.
    """
    from genlearn.cli.inputs import read_loss, scanned
    from genlearn.cli.outputs import REPORTED_ROWS, write_report
    from genlearn.cli.summaries import model_record, quality_record, say_model, say_quality
    from genlearn.cli.validating import Validator
    from genlearn.cli.values import class_shares
    from genlearn.cli.workers import rows_to_fit
    from genlearn.core.messages import warn
    from genlearn.estimators.saving import as_saved

    own = {
        "families": families,
        "smoothing": smoothing,
        "shrinkage": shrinkage,
        "components": components,
        "covariance": covariance,
        "shared": shared,
    }
    _require_own_options(model, own | {"steps": steps, "device": device})
    _require_own_options(model, {"link": link or None, "no-links": no_links or None})
    links = {"links": links_option(link, no_links)} if model == Kind.auto else {}
    if target is None:
        _require_no_target_options(
            model=model != Kind.auto,
            loss=loss,
            priors=priors,
            missing=missing != Missing.ignore,
            unlabeled=unlabeled != Unlabeled.error,
            folds=folds,
            group=group,
            time=time,
        )
        density, table = (
            gl.AutoDensity(**links, random_state=seed, n_threads=threads),
            scanned(data, files),
        )
        warn("With no --target, this fits a model of the whole table: an AutoDensity.")
        with rows_to_fit(table, scheduler) as rows:
            density.fit(rows, sample_weight=weights)
        _save(density, output, json)
        write_report(
            density, report, report and table.sample(REPORTED_ROWS, seed), sample_weight=weights
        )
        return
    if model == Kind.gan:
        refuse_likelihood_options(
            loss=loss,
            priors=priors,
            missing=missing != Missing.ignore,
            unlabeled=unlabeled != Unlabeled.error,
            folds=folds,
            group=group,
            time=time,
            report=report,
        )
        gan = gl.TabularGAN(
            steps=steps or "auto", device=device or "cpu", random_state=seed, n_threads=threads
        )
        with rows_to_fit(scanned(data, files), scheduler) as rows:
            gan.fit(rows, target, weights)
        _save(gan, output, json)
        return
    folds = 5 if folds is None else folds
    if folds == 1:
        raise ValueError("--folds must be 2 or more, or 0 to skip cross-validation.")
    if model == Kind.regression:
        from genlearn.cli.regression import refuse_class_options, train_regressor

        refuse_class_options(
            priors=priors, missing=missing != Missing.ignore, unlabeled=unlabeled != Unlabeled.error
        )
        validate = Validator(scanned(data, files), None, folds, group, time)
        work: dict[str, Any] = {"seed": seed, "threads": threads, "scheduler": scheduler}
        train_regressor(
            validate, target, weights, output=output, loss=loss, json=json, report=report, **work
        )
        return
    classifier = _classifier(
        model,
        own,
        priors=class_shares(priors),
        loss=read_loss(loss, files),
        missing=missing.value,
        unlabeled=unlabeled.value,
        random_state=seed,
        n_threads=threads,
        **links,
    )
    # Mixtures take longer to refit for each fold, so they are validated on fewer rows.
    most_rows = 20_000 if model in (Kind.auto, Kind.mixture) else 100_000
    validate = Validator(scanned(data, files), classifier.loss, folds, group, time)
    with rows_to_fit(validate.inputs, scheduler) as rows:
        classifier.fit(rows, target, weights)
    gl.save(classifier, output)
    sample = validate.sample(most_rows, seed) if folds or report else None
    saved = as_saved(classifier)
    validation = validate(classifier, sample, target, weights, seed=seed)
    write_report(
        classifier, report, sample, target, sample_weight=weights, folds=validation or folds
    )
    n_rows = saved.model.survey.n_rows
    sampled = validation is not None and n_rows > most_rows
    if json:
        scores = validation and quality_record(validation.quality)
        if validation and scores:
            scores |= {"folds": validation.folds, "sampled": sampled}
        say_json(model_record(saved) | {"output": output, "cross_validation": scores})
        return
    say_model(saved)
    if validation:
        on = f" on a random sample of {counted(validation.n_rows, 'row')}" if sampled else ""
        say(f"\nCross-validated in {validation.folds} folds{validation.scheme}{on}")
        say_quality(validation.quality)
    say(f"\nSaved to {output}")
