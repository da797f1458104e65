"""The section on how well a model predicts, and on which rows that was measured."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from genlearn.core.arrays import Seed
from genlearn.core.loss import Loss
from genlearn.core.messages import Display, formatted, number
from genlearn.core.plotting import label, panels
from genlearn.estimators.figures import draw_agreement, draw_coverage, quality_figure
from genlearn.estimators.shown_rows import MOST_ROWS, ShownRows
from genlearn.evaluation.reports.parts import (
    Caution,
    Content,
    Gallery,
    Picture,
    Score,
    Scores,
    Section,
    amount,
)
from genlearn.evaluation.validation import (
    Validation,
    cross_validate,
    group_values,
)
from genlearn.model.automatic.regression import Regression
from genlearn.model.queries.quality import (
    LEVELS,
    NumericPredictions,
    Predictions,
    Quality,
    referrals,
)
from genlearn.model.queries.segments import Segmenter, Segments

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


def _scores(predictions: Predictions) -> Scores:
    quality = predictions.quality
    low, high = predictions.accuracy_limits()
    commonest = quality.confusion.sum(axis=1).max() / quality.weight
    whose = "mean over the classes"
    if quality.sought is not None:
        whose = f"of {quality.loss.classes[quality.sought]}, the rarer class"
    scores = [
        Score("Accuracy", f"{quality.accuracy:.1%}", f"95% interval {low:.1%} to {high:.1%}"),
        Score("Baseline", f"{commonest:.1%}", "always naming the commonest class"),
        Score("ROC AUC", formatted(quality.roc_auc, ".3f"), "0.5 is chance, and 1 a perfect order"),
        Score("Average precision", formatted(quality.average_precision, ".3f"), whose),
        Score("Log-loss", f"{quality.log_loss:.3f}", "mean of -log p(true class)"),
        Score("Calibration error", f"{quality.reliability.error:.3f}", "stated against true"),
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
    for row, separation in zip(rows, quality.separations, strict=True):
        row += [
            formatted(separation.roc_auc, ".3f"),
            formatted(separation.average_precision, ".3f"),
        ]
    remark = (
        "Recall is the share of a class that is found; precision, how often naming it is right. "
        "The last two judge how the probabilities order a class against the rest."
    )
    header = ["class", "rows", "recall", "precision", "ROC AUC", "average precision"]
    return Display("By class", header, rows, [remark])


def _figures(
    rows: ShownRows, predictions: Predictions | NumericPredictions, basis: str
) -> list[Content]:
    if isinstance(predictions, NumericPredictions):
        return _number_figures(rows, predictions)
    quality, loss = predictions.quality, predictions.quality.loss
    parts: list[Content] = [_scores(predictions), _plots(predictions, basis), _by_class(quality)]
    if set(loss.actions) != set(loss.classes):
        parts.append(by_action("Decisions: rows by the action taken", loss, quality.decisions))
    return parts


def described(rows: ShownRows, used: int) -> str:
    whole = f"the {rows.n_given:,} rows given"
    return whole if used >= rows.n_given else f"a random {used:,} of {whole}"


def _segments(rows: ShownRows, by: Segmenter | None, predictions: Any, at: Any) -> list[Display]:
    return Segments.of(rows.model, by, predictions, rows.table, at).displays() if by else []


def _cross_validated(
    rows: ShownRows, folds: Any, groups: Any, rng: Seed, by: Segmenter | None
) -> Section:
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
    return Section(
        "Held-out quality",
        [
            text,
            *_figures(rows, found.predictions, "cross-validated"),
            *_segments(rows, by, found.predictions, found.rows),
        ],
    )


def quality_section(
    rows: ShownRows | None, folds: Any, rng: Seed, groups: Any = None, by: str | None = None
) -> Section:
    """`folds` is None, a number, a splitter, or a `Validation` that has been run."""
    if rows is None or rows.y is None:
        text = (
            "Left out: held-out quality and its plots. They "
            "need rows with labels or values of the target, and a model keeps none. Pass X and "
            "y to gl.report, or use genlearn evaluate with --report."
        )
        return Section("Quality", [Caution(text)])
    segmenter = None if by is None else Segmenter.of(rows.table, by)
    if folds or (folds is None and (rows.trained_on or groups is not None)):
        return _cross_validated(rows, folds or DEFAULT_FOLDS, groups, rng, segmenter)
    scored = f"The model was scored as it is on {described(rows, rows.n)}, not cross-validated."
    opening: Content = f"{scored} {NOT_KNOWN_TO_BE_NEW}"
    if rows.trained_on:
        opening = Caution(
            f"{scored} They look like its training rows, so they are not held out, and these "
            "figures flatter it."
        )
    predictions = rows.predictions()
    return Section(
        f"Quality {rows.basis}",
        [
            opening,
            *_figures(rows, predictions, rows.basis),
            *_segments(rows, segmenter, predictions, rows.kept),
        ],
    )


def short(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else number(value, digits=4)


def _pictures(rows: ShownRows, estimates: NumericPredictions, covered: Any) -> Gallery:
    scored, pictures = estimates.known.labelled > 0, []
    low, *_, high = rows.model.part(Regression).moments
    figure, (axes,) = panels()
    draw_agreement(
        axes,
        estimates.means[scored],
        rows.as_points(estimates.known.values[scored], low, high),
        estimates.known.weights[scored],
    )
    label(axes, "Predicted against true", "predicted mean", rows.target_name)
    caption = "The means of rows with like predictions should lie along the diagonal."
    pictures.append(Picture.of(figure, "Predicted against true", caption))
    figure, (axes,) = panels()
    draw_coverage(axes, LEVELS, covered, estimates.coverage_limits())
    label(axes, "Coverage by level", "level of the interval", "true values inside")
    caption = "An interval includes its ends, so it covers more where few values are possible."
    return Gallery([*pictures, Picture.of(figure, "Coverage by level", caption)])


def _number_figures(rows: ShownRows, estimates: NumericPredictions) -> list[Content]:
    record = estimates.quality.record()
    intervals = record["intervals"]
    ninety = next(interval for interval in intervals if interval["level"] == 0.9)
    scores = [
        Score("RMSE", short(record["rmse"]), "of the mean"),
        Score("R²", f"{record['r2']:.3f}", "share of the variance explained"),
        Score("Absolute error", short(record["mae"]), "of the median"),
        Score("CRPS", short(record["crps"]), "of the whole distribution"),
        Score("90% intervals", f"{ninety['coverage']:.1%}", "of true values lie inside"),
    ]
    if not estimates.loss.squared:
        scores.append(Score("Cost a row", short(record["expected_cost"]), "under the loss"))
    lines = [[f"{i['level']:.0%}", f"{i['coverage']:.1%}", short(i["width"])] for i in intervals]
    table = Display("Intervals", ["level", "coverage", "mean width"], lines, left=())
    return [
        Scores(scores),
        _pictures(rows, estimates, np.array([i["coverage"] for i in intervals])),
        table,
    ]
