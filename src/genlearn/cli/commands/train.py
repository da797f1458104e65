"""`genlearn train`."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option

import genlearn as gl
from genlearn.cli.options import (
    NO_CLASSES,
    NO_LIKELIHOOD,
    NO_TARGET,
    Components,
    Covariance,
    Data,
    Effort,
    FileOptions,
    Group,
    Json,
    Link,
    LossFile,
    MinCount,
    ModelOutput,
    NoLinks,
    NoPersonal,
    Personal,
    Priors,
    Report,
    Scheduler,
    Seed,
    Shared,
    Shrinkage,
    Threads,
    Trees,
    Weights,
    effort_option,
    estimator_options,
    group_options,
    links_option,
    privacy_options,
    refuse,
    trees_option,
)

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


_OPTIONS_BY_KIND = {
    Kind.auto: ("link", "no-links", "trees", "no-trees", "monotone", "effort"),
    Kind.naive: ("families", "smoothing"),
    Kind.lda: ("shrinkage",),
    Kind.qda: ("shrinkage",),
    Kind.mixture: ("components", "covariance", "shared", "shrinkage"),
    Kind.gan: ("steps", "device"),
    Kind.regression: ("monotone", "effort"),
}


def _require_options_of(kind: Kind, specific: dict[str, Any]) -> None:
    for option, value in specific.items():
        if value is not None and option not in _OPTIONS_BY_KIND[kind]:
            takers = " or ".join(
                other for other, taken in _OPTIONS_BY_KIND.items() if option in taken
            )
            raise ValueError(f"--{option} is for --model {takers}, and not for {kind}.")


def _classifier(kind: Kind, specific: dict[str, Any], **common: Any) -> Any:
    options = estimator_options(**specific) | common
    if kind in (Kind.lda, Kind.qda):
        return gl.GaussianDiscriminant(shared=kind == Kind.lda, **options)
    if kind == Kind.naive:
        return gl.NaiveBayes(**options)
    return (gl.AutoClassifier if kind == Kind.auto else gl.MixtureDiscriminant)(**options)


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
            help="auto blends the next four and trees, or regresses a quantity. "
            "gan only samples. regression: a number.",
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
    trees: Trees = None,
    effort: Effort = None,
    link: Link = None,
    no_links: NoLinks = False,
    monotone: Annotated[
        list[str] | None,
        Option(
            metavar="COL=SIGN,...", help="1: the prediction never falls with it. -1: never rises."
        ),
    ] = None,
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
    group: Group = None,
    time: Annotated[
        str | None,
        Option(metavar="COL", help="Test each fold on a later time than it learns; or none."),
    ] = None,
    json: Json = False,
    personal: Personal = None,
    no_personal: NoPersonal = False,
    min_count: MinCount = 5,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    files: FileOptions,
) -> None:
    """Fit a classifier or a regression to a table, save it and cross-validate it.

    With no --target, fit a model of the whole table, for sample, impute and anomalies.
    """
    from genlearn.cli import training
    from genlearn.cli.inputs import numeric_loss, read_loss
    from genlearn.cli.options import assignments, class_shares, number
    from genlearn.core.messages import warn

    specific = {
        "families": families,
        "smoothing": smoothing,
        "shrinkage": shrinkage,
        "components": components,
        "covariance": covariance,
        "shared": shared,
    }
    _require_options_of(model, specific | {"steps": steps, "device": device})
    _require_options_of(model, {"link": link or None, "no-links": no_links or None})
    _require_options_of(model, {"trees" if trees else "no-trees": trees})
    _require_options_of(model, {"monotone": monotone or None, "effort": effort})
    if folds == 1:
        raise ValueError("--folds must be 2 or more, or 0 to skip cross-validation.")
    job = training.Job(
        data=data,
        files=files,
        target=target,
        weights=weights,
        output=output,
        folds=5 if folds is None else folds,
        group=group,
        time=time,
        json=json,
        report=report,
        seed=seed,
        scheduler=scheduler,
    )
    for_classes = {
        "priors": priors,
        "missing": missing != Missing.ignore,
        "unlabeled": unlabeled != Unlabeled.error,
    }
    for_predictors = {"loss": loss, **for_classes, "folds": folds, "monotone": monotone}
    if model == Kind.auto and target and not any(for_classes.values()) and job.has_quantity():
        model = Kind.regression
        refuse(
            "A regression has no use for {}.", link=link, no_links=no_links, trees=trees is not None
        )
    common: dict[str, Any] = {"random_state": seed, "n_threads": threads}
    common |= privacy_options(personal, no_personal, min_count)
    if model == Kind.auto:
        common |= {"links": links_option(link, no_links), "trees": trees_option(trees)}
    if model in (Kind.auto, Kind.regression):
        common |= group_options(group, time) | {"effort": effort_option(effort)}
        if target and common["time"] and common["group"] in (None, "auto"):
            # Alone, a predictor's time only makes the folds.
            common["time"] = "auto"
    if signs := assignments(monotone, "--monotone", "COL=SIGN"):
        common["monotone"] = {name: number(sign, "--monotone") for name, sign in signs.items()}
    if target is None:
        refuse(NO_TARGET, model=model != Kind.auto, **for_predictors)
        warn("With no --target, this fits a model of the whole table: an AutoDensity.")
        training.train_generator(job, gl.AutoDensity(**common))
    elif model == Kind.gan:
        refuse(NO_LIKELIHOOD, **for_predictors, group=group, time=time, report=report)
        gan = gl.TabularGAN(steps=steps or "auto", device=device or "cpu", **common)
        training.train_generator(job, gan)
    elif model == Kind.regression:
        refuse(NO_CLASSES, **for_classes)
        training.train_predictor(job, gl.AutoRegressor(loss=numeric_loss(loss), **common))
    else:
        common |= {"priors": class_shares(priors), "loss": read_loss(loss, files)}
        common |= {"missing": missing.value, "unlabeled": unlabeled.value}
        training.train_predictor(job, _classifier(model, specific, **common))
