"""The section on how well a model predicts, and on which rows that was measured."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from genlearn.core.arrays import Seed
from genlearn.core.loss import Loss
from genlearn.core.messages import Display, held_warnings, number
from genlearn.core.plotting import label, panels
from genlearn.estimators.base import model_of, rows_of
from genlearn.estimators.figures import draw_agreement, draw_coverage, quality_figure
from genlearn.estimators.shown_rows import MOST_ROWS, ShownRows, opened
from genlearn.evaluation.reports.parts import (
    Caution,
    Content,
    Gallery,
    Page,
    Picture,
    Points,
    Score,
    Scores,
    Section,
    amount,
    cautions,
)
from genlearn.evaluation.validation import (
    HeldOut,
    Validation,
    cross_validate,
    group_values,
    validate_regressor,
)
from genlearn.model.automatic.regression import Regression
from genlearn.model.model import Model
from genlearn.model.queries.quality import (
    LEVELS,
    NumericPredictions,
    Predictions,
    Quality,
    TrueValues,
    referrals,
    wilson,
)
from genlearn.model.queries.regression import explain
from genlearn.table.frames import take_rows
from genlearn.table.schema import locate

DEFAULT_FOLDS = 5
NOT_KNOWN_TO_BE_NEW = (
    "They are held out only if none of them took part in the fit, which a model cannot tell, as it "
    "keeps no rows."
)
_MOST_ACTIONS = 30


def by_action(title: str, loss: Loss, table: Iterable[Iterable[Any]]) -> Content:
    """A table with a line for each true class and a column for each action."""
    if len(loss.actions) > _MOST_ACTIONS:
        return f"{title}: left out, as there are {len(loss.actions):,} actions."
    rows = [
        [str(label), *(cell if isinstance(cell, str) else amount(cell) for cell in line)]
        for label, line in zip(loss.classes, table, strict=True)
    ]
    return Display(title, ["true class", *map(str, loss.actions)], rows)


def _share(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:.3f}"


def _scores(predictions: Predictions) -> Scores:
    quality = predictions.quality
    low, high = wilson(quality.accuracy, quality.weight)
    commonest = quality.confusion.sum(axis=1).max() / quality.weight
    whose = "mean over the classes"
    if quality.sought is not None:
        whose = f"of {quality.loss.classes[quality.sought]}, the rarer class"
    scores = [
        Score("Accuracy", f"{quality.accuracy:.1%}", f"95% interval {low:.1%} to {high:.1%}"),
        Score("Baseline", f"{commonest:.1%}", "always naming the commonest class"),
        Score("ROC AUC", _share(quality.roc_auc), "0.5 is chance, and 1 a perfect order"),
        Score("Average precision", _share(quality.average_precision), whose),
        Score("Log-loss", f"{quality.log_loss:.3f}", "mean of -log p(true class)"),
        Score("Calibration error", f"{predictions.reliability().error:.3f}", "stated against true"),
    ]
    if predictions.model.loss is not None:
        cost = number(quality.expected_cost, digits=3)
        scores.append(Score("Cost a row", cost, "of the decisions, under the loss"))
        action, flat = quality.best_single_action
        scores.append(
            Score("Best single action", number(flat, digits=3), f"{action} for every row")
        )
    return Scores(scores)


def _plots(predictions: Predictions, basis: str) -> Gallery:
    priced = referrals(predictions.loss).any()
    captions = {
        "confusion": "Rows by their true and predicted class, shaded by share of the true class.",
        "reliability": "Honest probabilities lie along the diagonal.",
        "referral": "Referred rows pay the loss's price for a referral."
        if priced
        else "The loss has no price for a referral, so referred rows are just set aside.",
    }
    pictures = [
        Picture.of(figure, figure.axes[0].get_title().replace("\n", " "), caption)
        for panel, caption in captions.items()
        for figure in [quality_figure(predictions, panel, basis)]
    ]
    # A large confusion matrix goes last, so that the other two stay side by side.
    return Gallery(sorted(pictures, key=lambda picture: picture.width))


def _by_class(quality: Quality) -> Display:
    right, true, named = np.diagonal(quality.confusion), *map(quality.confusion.sum, (1, 0))
    rows = [
        [str(label), amount(total), *(f"{hits / n:.1%}" if n else "n/a" for n in (total, called))]
        for label, hits, total, called in zip(quality.loss.classes, right, true, named, strict=True)
    ]
    for row, own in zip(rows, quality.separations, strict=True):
        row += [_share(own.roc_auc), _share(own.average_precision)]
    remark = (
        "Recall is the share of a class that is found; precision, how often naming it is right. "
        "The last two judge how the probabilities order a class against the rest."
    )
    header = ["class", "rows", "recall", "precision", "ROC AUC", "average precision"]
    return Display("By class", header, rows, [remark])


def _figures(predictions: Predictions, basis: str) -> list[Content]:
    quality, loss = predictions.quality, predictions.quality.loss
    parts: list[Content] = [_scores(predictions), _plots(predictions, basis), _by_class(quality)]
    if set(loss.actions) != set(loss.classes):
        parts.append(by_action("Decisions: rows by the action taken", loss, quality.decisions))
    return parts


def described(rows: ShownRows, used: int) -> str:
    whole = f"the {rows.n_given:,} rows given"
    return whole if used >= rows.n_given else f"a random {used:,} of {whole}"


def _cross_validated(rows: ShownRows, folds: Any, groups: Any, rng: Seed) -> Section:
    if isinstance(folds, Validation):
        found = folds
    else:
        data = rows.estimator, rows.table, rows.y, rows.weights
        if groups is not None:
            # A mistake in an option is an error, and no fault of the rows.
            group_values(rows.table, groups)
        try:
            found = cross_validate(*data, folds=folds, groups=groups, most_rows=MOST_ROWS, rng=rng)
        except ValueError as error:
            text = f"Quality is left out, as these rows do not allow cross-validation. {error}"
            return Section("Quality", [Caution(text)])
    text = (
        f"Cross-validated in {found.folds} folds{found.scheme} on {described(rows, found.n_rows)}: "
        "each row was scored by a refit, with the same options, that had not seen it."
    )
    return Section("Held-out quality", [text, *_figures(found.predictions, "cross-validated")])


def quality_section(rows: ShownRows | None, folds: Any, rng: Seed, groups: Any = None) -> Section:
    """`folds` is None, a number, a splitter, or a `Validation` that has been run."""
    if rows is None or rows.y is None:
        text = (
            "Left out: held-out quality, the confusion matrix, the reliability diagram and cost "
            "against referral rate. They need rows with labels, and a model keeps none. Pass X and "
            "y to gl.report, or use genlearn evaluate with --report."
        )
        return Section("Quality", [Caution(text)])
    if folds or (folds is None and (rows.trained_on or groups is not None)):
        return _cross_validated(rows, folds or DEFAULT_FOLDS, groups, rng)
    scored = f"The model was scored as it is on {described(rows, rows.n)}, not cross-validated."
    opening: Content = f"{scored} {NOT_KNOWN_TO_BE_NEW}"
    if rows.trained_on:
        opening = Caution(
            f"{scored} They look like its training rows, so they are not held out, and these "
            "figures flatter it."
        )
    return Section(f"Quality {rows.basis}", [opening, *_figures(rows.predictions(), rows.basis)])


_EXPLAINED_ROWS, _MOST_COLUMNS = 100, 30


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else number(value, digits=4)


def _pictures(name: str, estimates: NumericPredictions, covered: Any) -> Gallery:
    scored, pictures = estimates.known.counted > 0, []
    figure, (axes,) = panels()
    draw_agreement(axes, estimates.means[scored], *estimates.known.take(scored))
    label(axes, "Predicted against true", "predicted mean", name)
    caption = "The means of rows with like predictions should lie along the diagonal."
    pictures.append(Picture.of(figure, "Predicted against true", caption))
    figure, (axes,) = panels()
    limits = np.array(wilson(covered, estimates.known.counted.sum()))
    draw_coverage(axes, LEVELS, covered, limits)
    label(axes, "Coverage by level", "level of the interval", "true values inside")
    caption = "An interval includes its ends, so it covers more where few values are possible."
    return Gallery([*pictures, Picture.of(figure, "Coverage by level", caption)])


def _number_figures(name: str, estimates: NumericPredictions) -> list[Content]:
    record = estimates.accuracy().record()
    intervals = record["intervals"]
    ninety = next(own for own in intervals if own["level"] == 0.9)
    scores = [
        Score("RMSE", _short(record["rmse"]), "of the mean"),
        Score("R²", f"{record['r2']:.3f}", "share of the variance explained"),
        Score("Absolute error", _short(record["mae"]), "of the median"),
        Score("CRPS", _short(record["crps"]), "of the whole distribution"),
        Score("90% intervals", f"{ninety['coverage']:.1%}", "of true values lie inside"),
    ]
    if not estimates.loss.squared:
        scores.append(Score("Cost a row", _short(record["expected_cost"]), "under the loss"))
    rows = [[f"{i['level']:.0%}", f"{i['coverage']:.1%}", _short(i["width"])] for i in intervals]
    table = Display("Intervals", ["level", "coverage", "mean width"], rows, left=())
    return [
        Scores(scores),
        _pictures(name, estimates, np.array([i["coverage"] for i in intervals])),
        table,
    ]


def _reliance(estimator: Any, X: Any) -> Section:
    sizes = abs(explain(rows_of(estimator, X)).shares).mean(axis=0)
    columns, order = model_of(estimator).schema.columns, np.argsort(-sizes)[:_MOST_COLUMNS]
    text = (
        f"How far each column moves the predicted mean, on average over {len(X):,} of the rows "
        "(the sizes of its Shapley values). That is what the model uses, and need not be a cause."
    )
    rows = [[columns[j].name, _short(sizes[j])] for j in order]
    return Section("What it relies on", [text, Display("", ["column", "mean effect"], rows)])


def _look_like_training(model: Model, known: TrueValues, n_given: int) -> bool:
    """Whether there are as many rows, with the same mean but for any sampling."""
    part, n = model.part(Regression), int(np.count_nonzero(known.counted))
    exact = n == part.n_rows and n_given == len(known.values)
    mean = np.average(np.nan_to_num(known.values), weights=known.counted)
    leeway = part.moments[2] * (1e-6 if exact else 5 / np.sqrt(min(n, part.n_rows)))
    return bool((exact or n_given == model.survey.n_rows) and abs(mean - part.moments[1]) <= leeway)


def _on_rows(
    estimator: Any, X: Any, sides: tuple[Any, Any, Any], folds: Any, rng: Seed
) -> list[Section]:
    model, rng, name = (
        model_of(estimator),
        np.random.default_rng(rng),
        model_of(estimator).target.name,
    )
    table, n_given = opened(estimator, X, rng)
    if sides[0] is None and locate([name], table.names or ()) == [None]:
        return []
    sides = (name if sides[0] is None else sides[0], *sides[1:])
    known = TrueValues.beside(table, *sides[:2])
    if not known.counted.any():
        raise ValueError("No row has both a value of the target and a weight to score.")
    rows = np.sort(rng.permutation(np.flatnonzero(known.counted))[:MOST_ROWS])
    trained_on = _look_like_training(model, known, n_given)
    if folds is None and (trained_on or sides[2] is not None):
        folds = DEFAULT_FOLDS
    reliance = _reliance(
        estimator, take_rows(table, np.sort(rng.permutation(rows)[:_EXPLAINED_ROWS]))
    )
    if not folds:
        text = f"The model was scored as it is on {len(rows):,} rows, not cross-validated."
        flattered = "They look like its training rows, so these figures flatter it."
        opening = Caution(f"{text} {flattered}") if trained_on else f"{text} {NOT_KNOWN_TO_BE_NEW}"
        estimates = NumericPredictions.of(
            rows_of(estimator, take_rows(table, rows)), known.take(rows)
        )
        return [Section("Quality", [opening, *_number_figures(name, estimates)]), reliance]
    try:
        found = (
            folds
            if isinstance(folds, HeldOut)
            else validate_regressor(estimator, table, sides, rows, folds, rng)
        )
    except ValueError as error:
        text = f"Quality is left out, as these rows do not allow cross-validation. {error}"
        return [Section("Quality", [Caution(text)]), reliance]
    text = (
        f"Cross-validated in {found.folds} folds{found.scheme} on {found.n_rows:,} rows: each row "
        "was scored by a refit, with the same options, that had not seen it."
    )
    return [Section("Held-out quality", [text, *_number_figures(name, found.estimates)]), reliance]


def _assumptions(model: Model) -> Section:
    facts = model.part(Regression).facts()
    low, mean, _, high = map(_short, facts["values"].values())
    points = [
        f"The target ran from {low} to {high}, with a mean of {mean}. Its distribution given a row "
        f"has {facts['bins']} bins, and comes from {facts['trees']:,} boosted trees that learnt "
        f"from {facts['rows_learnt_from']:,} rows.",
        "Intervals keep their level on average over rows like those of training. They do not "
        "widen for a row whose inputs lie beyond those.",
        "It models the target given the other columns, so it cannot draw, fill or score rows.",
    ]
    return Section("The model", [Points(points)])


def regression_page(
    estimator: Any, X: Any, y: Any, weights: Any, folds: Any, groups: Any, rng: Seed
) -> Page:
    model: Model = model_of(estimator)
    with held_warnings() as notes:
        sections = [] if X is None else _on_rows(estimator, X, (y, weights, groups), folds, rng)
    text = (
        "Left out: errors, predicted against true values and coverage. They need rows with the "
        "target, and a model keeps none. Pass X and y to gl.report, or use genlearn evaluate with "
        "--report."
    )
    sections = [*(sections or [Section("Quality", [Caution(text)])]), _assumptions(model)]
    found, width = cautions(notes), len(model.schema.columns)
    lead = f"Fitted to {model.survey.n_rows:,} rows and {width:,} column{'s' if width > 1 else ''}."
    title = f"{type(estimator).__name__} of {model_of(estimator).target.name}"
    return Page(title, lead, [Section("Notes", found), *sections] if found else sections)
