"""The page of a model."""

from typing import Any

import numpy as np
import polars as pl

from genlearn.core import Seed
from genlearn.core.display import Display, number
from genlearn.core.messages import held_warnings, show
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.density import DensityEstimator
from genlearn.estimators.figures import ColumnFigures
from genlearn.estimators.regressor import AutoRegressor
from genlearn.estimators.shown_rows import ShownRows
from genlearn.estimators.threshold import ThresholdClassifier
from genlearn.evaluation.regression_folds import HeldOut
from genlearn.evaluation.splits import is_splitter
from genlearn.evaluation.validation import Validation
from genlearn.models.blend import Blend
from genlearn.models.model import Model
from genlearn.models.stated import StatedMixture
from genlearn.queries.description import describe
from genlearn.queries.given import has_labels
from genlearn.queries.stated import rule_table
from genlearn.reports.assumptions import assumptions_section
from genlearn.reports.overviews import overview_sections
from genlearn.reports.parts import (
    Caution,
    Content,
    Gallery,
    Page,
    Picture,
    Score,
    Scores,
    Section,
    amount,
    cautions,
)
from genlearn.reports.quality import by_action, described, quality_section
from genlearn.reports.regression import regression_page
from genlearn.reports.synthesis import synthesis_sections
from genlearn.reports.threshold import threshold_page

# These keep a page to seconds and to a megabyte or two. A line for each class takes more of both.
_MOST_PANELS, _MOST_STACKED_PANELS = 36, 18
_MOST_LINES = 1000
_MOST_PARAMETERS = 500_000


def _clusters(model: Model, rows: ShownRows | None) -> Section:
    record = describe(model)
    total = record["log_likelihood"]
    scores = [Score("Clusters", str(record["components"]))]
    if total is not None:
        scores += [
            Score("Log likelihood", f"{total:,.1f}", "of the training rows"),
            Score("BIC", f"{record['bic']:,.1f}", "lower is better"),
        ]
    header = ["cluster", "share"]
    lines = [[str(c), f"{share:.3f}"] for c, share in enumerate(record["shares"])]
    if rows is not None:
        shares, likeliest = rows.memberships, rows.memberships.argmax(axis=1)
        header += ["rows given", "their mean probability"]
        for c, line in enumerate(lines):
            own = rows.truth.weights[likeliest == c].sum()
            line += [amount(own), f"{shares[likeliest == c, c].sum() / own:.3f}" if own else "n/a"]
    text = "A mixture has no classes, so there is no accuracy, confusion matrix or cost."
    return Section("Clusters", [Scores(scores), Display("", header, lines), text])


def _on_data(model: Model, rows: ShownRows | None) -> Content:
    fitted = f"Lines and marks are the fit within each {'class' if model.target else 'cluster'}"
    if not has_labels(model):
        bars = "" if rows is None else f", and pale bars are {described(rows, rows.n)}"
        return f"Lines and marks are the mixture that scores rows{bars}."
    if rows is None:
        return f"{fitted}. The data are left out, as no rows were given."
    split = ", shared out by their posteriors" if rows.y is None else ""
    return f"{fitted}, and pale bars are {described(rows, rows.n)}{split}."


def _densities(model: Model, rows: ShownRows | None) -> Section:
    figures, parts = ColumnFigures(model, rows), [_on_data(model, rows)]
    cells = figures.first(_MOST_STACKED_PANELS if figures.stacked else _MOST_PANELS)
    if model.has(Blend):
        parts.append("This is the density that samples and imputes. Decisions come from the blend.")
    if len(cells) < len(figures.cells):
        which = str(len(cells))
        if len(figures.groups) > 1:
            which = f"the {which} whose means differ most between the groups"
        parts.append(
            f"Of {len(figures.cells):,} columns, these are {which}. "
            "model.plot(X, y, column=...) draws any other."
        )
    if len(figures.groups) < (count := len(figures.marginals.sizes)):
        parts.append(f"Only the largest {len(figures.groups)} of {count:,} groups are drawn.")

    def picture(cell: int) -> Picture:
        subject = figures.subject(cell)
        return Picture.of(figures.figure([cell]), f"The fitted distribution of {subject}")

    return Section("Each column's fitted density", [*parts, Gallery.of(picture, cells)])


def _parameter_table(table: pl.DataFrame) -> Display:
    """Notes repeat, so they become footnotes."""
    remarks = []
    if len(table) > _MOST_LINES:
        remarks.append(
            f"{_MOST_LINES:,} of {len(table):,} parameters, covariances last: model.summary() and "
            "genlearn show --output give all."
        )
        table = table.sort(pl.col("parameter").str.starts_with("cov"), maintain_order=True)
    table = table.head(_MOST_LINES)
    notes = table["note"].drop_nulls().unique(maintain_order=True)
    marks = {note: f"({at})" for at, note in enumerate(notes, 1)}
    names = [name for name in table.columns[:-3] if table[name].is_not_null().any()]
    rows = []
    for row in table.iter_rows(named=True):
        value, error = (np.nan if row[key] is None else row[key] for key in ("estimate", "stderr"))
        words = ["" if row[name] is None else str(row[name]) for name in names]
        note = [marks.get(row["note"], "")] if marks else []
        rows.append([*words, number(value, error, digits=4), number(error, digits=3), *note])
    header = [*names, "estimate", "standard error", *(["note"] if marks else [])]
    remarks += [f"{mark} {note}" for note, mark in marks.items()]
    return Display("", header, rows, remarks, tuple(range(len(names))))


def _parameters(estimator: DensityEstimator, *data: Any) -> Section:
    if (count := estimator._fitted.mixture.joint.n_parameters) > _MOST_PARAMETERS:
        text = f"Left out: {count:,} parameters are too many for a page. See model.summary()."
        return Section("Parameters", [Caution(text)])
    found = estimator._parameters(*data)
    text = "Standard errors come from the observed information, and hold if the model does."
    table = _parameter_table(found.table())
    return Section("Parameters", [text, *map(Caution, found.omissions), table])


def _chosen(model: Model) -> Section:
    rows = [[name, f"{weight:.3f}"] for name, weight in model.part(Blend).weights().items()]
    text = (
        "The posterior adds up these models' log-odds, with weights chosen by cross-validation. "
        "The weights need not sum to 1, and have no standard errors. For parameters to interpret, "
        "fit one model, such as GaussianDiscriminant."
    )
    return Section("What it chose", [text, Display("", ["model", "weight"], rows)])


def _check(estimator: Any, X: Any, y: Any, weights: Any, folds: Any, groups: Any) -> None:
    if not isinstance(estimator, DensityEstimator | ThresholdClassifier | AutoRegressor):
        kind = type(estimator).__name__
        remedy = {
            "TabularGAN": "It has no density or parameters to show. Fit a MixtureModel to compare.",
            "Pipeline": "Pass its last step, with rows that the others have transformed.",
        }.get(
            kind, "Pass a fitted model of a table, or a fit, ranking, study, comparison or audit."
        )
        raise ValueError(f"There is no report for a {kind}. {remedy}")
    if X is None and not (y is weights is groups is None and not folds):
        raise ValueError("y, sample_weight, folds and groups need their rows. Pass X as well.")
    if groups is not None and (
        folds == 0 or not isinstance(estimator, GenerativeClassifier | AutoRegressor)
    ):
        raise ValueError(
            "groups are for the folds of a classifier with probabilities, or a regressor."
        )
    # The command line hands over the validation that it has already run.
    if folds is None or isinstance(folds, Validation | HeldOut) or is_splitter(folds):
        return
    if not isinstance(folds, int | np.integer) or folds < 0 or folds == 1:
        raise ValueError(
            f"folds must be 2 or more, a splitter, or 0 to skip refitting, not {show(folds)}."
        )


def _rule_page(rule: Any, X: Any, y: Any, weights: Any, rng: Seed) -> Page:
    model = rule._fitted
    loss = [by_action("Loss", model.loss, model.loss.lines())] if model.loss else []
    with held_warnings() as notes:
        rows = None if X is None else ShownRows(rule, X, y, weights, rng)
        sections = [Section("The rule", [rule_table(model), *loss]), _densities(model, rows)]
        sections += [quality_section(rows, 0, rng)] if rows else []
    lead = "Each decision is the action of least expected loss under known distributions."
    found = cautions(notes)
    return Page("BayesRule", lead, [Section("Notes", found), *sections] if found else sections)


def model_page(
    estimator: Any, X: Any, y: Any, weights: Any, folds: Any, groups: Any, rng: Seed
) -> Page:
    _check(estimator, X, y, weights, folds, groups)
    estimator = estimator._as_fitted()
    if isinstance(estimator, ThresholdClassifier):
        return threshold_page(estimator, X, y, weights, folds)
    if isinstance(estimator, AutoRegressor):
        return regression_page(estimator, X, y, weights, folds, groups, rng)
    model: Model = estimator._fitted
    if model.has(StatedMixture):
        return _rule_page(estimator, X, y, weights, rng)
    with held_warnings() as notes:
        rows = None if X is None else ShownRows(estimator, X, y, weights, rng)
        usable = rows is not None and (rows.y is not None or model.target is None)
        data = (X, rows.y, weights) if rows and usable and rows.trained_on else ()
        sections = [*synthesis_sections(model), _densities(model, rows)]
        if has_labels(model):
            sections = [
                quality_section(rows, folds, rng, groups)
                if model.target
                else _clusters(model, rows),
                *overview_sections(model, rows),
                *sections,
                _chosen(model) if model.has(Blend) else _parameters(estimator, *data),
            ]
        sections.append(assumptions_section(model, estimator.get_params()))
    found = cautions(notes)
    if not model.training.converged:
        found.insert(0, Caution("The fit had not converged, so its estimates are no maximum."))
    if rows and (folds or rows.trained_on) and rows.unweighted:
        found.append(Caution("The fit had weights, but the rows here were given without them."))
    title = type(estimator).__name__ + (f" of {model.target.name}" if model.target else "")
    width = len(model.schema.columns)
    lead = f"Fitted to {model.survey.n_rows:,} rows and {width:,} column{'s' if width > 1 else ''}"
    lead += f", in {len(model.classes):,} classes." if model.target else "."
    return Page(title, lead, [Section("Notes", found), *sections] if found else sections)
