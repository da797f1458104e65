"""The page of an `AutoRegressor`."""

from typing import Any

import numpy as np

from genlearn.core import Seed
from genlearn.core.display import Display, number
from genlearn.core.messages import held_warnings
from genlearn.estimators.shown_rows import MOST_ROWS, opened
from genlearn.evaluation.predictions import wilson
from genlearn.evaluation.regression import LEVELS, NumericPredictions, TrueValues
from genlearn.evaluation.regression_folds import HeldOut, cross_validate
from genlearn.models.model import Model
from genlearn.models.regression import Regression
from genlearn.plots.regression import draw_agreement, draw_coverage
from genlearn.plots.style import label, panels
from genlearn.queries.regression import explain
from genlearn.reports.parts import (
    Caution,
    Content,
    Gallery,
    Page,
    Picture,
    Points,
    Score,
    Scores,
    Section,
    cautions,
)
from genlearn.reports.quality import DEFAULT_FOLDS, NOT_KNOWN_TO_BE_NEW
from genlearn.tables.frames import take_rows
from genlearn.tables.names import locate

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


def _figures(name: str, estimates: NumericPredictions) -> list[Content]:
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
    sizes = abs(explain(estimator._rows(X)).shares).mean(axis=0)
    columns, order = estimator._fitted.schema.columns, np.argsort(-sizes)[:_MOST_COLUMNS]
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
    model, rng, name = estimator._fitted, np.random.default_rng(rng), estimator._fitted.target.name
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
        estimates = NumericPredictions.of(estimator._rows(take_rows(table, rows)), known.take(rows))
        return [Section("Quality", [opening, *_figures(name, estimates)]), reliance]
    try:
        found = (
            folds
            if isinstance(folds, HeldOut)
            else cross_validate(estimator, table, sides, rows, folds, rng)
        )
    except ValueError as error:
        text = f"Quality is left out, as these rows do not allow cross-validation. {error}"
        return [Section("Quality", [Caution(text)]), reliance]
    text = (
        f"Cross-validated in {found.folds} folds{found.scheme} on {found.n_rows:,} rows: each row "
        "was scored by a refit, with the same options, that had not seen it."
    )
    return [Section("Held-out quality", [text, *_figures(name, found.estimates)]), reliance]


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
    model: Model = estimator._fitted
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
    title = f"{type(estimator).__name__} of {estimator._fitted.target.name}"
    return Page(title, lead, [Section("Notes", found), *sections] if found else sections)
