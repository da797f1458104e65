"""The page of a model."""

from typing import Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Seed
from genlearn.core.loss import Loss
from genlearn.core.messages import Display, count_of, held_warnings, number, show, show_all
from genlearn.estimators.automatic import AutoRegressor
from genlearn.estimators.base import as_fitted, model_of, rows_of
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.density import DensityEstimator
from genlearn.estimators.figures import (
    ColumnFigures,
    bic_figure,
    has_plane,
    projection_figure,
)
from genlearn.estimators.shown_rows import ShownRows
from genlearn.estimators.threshold import ThresholdClassifier
from genlearn.evaluation.reports.dependence import dependence_section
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
from genlearn.evaluation.reports.quality import (
    NOT_KNOWN_TO_BE_NEW,
    by_action,
    described,
    quality_section,
    short,
)
from genlearn.evaluation.validation import Validation, is_splitter
from genlearn.mixture.factors.forms import Form
from genlearn.mixture.search import BicTable
from genlearn.model.abilities import ClassScorer, Density
from genlearn.model.automatic.blend import Blend
from genlearn.model.automatic.importance import importance_record, leak_sentence
from genlearn.model.automatic.regression import Regression
from genlearn.model.classical.stated import StatedMixture, rule_table
from genlearn.model.classical.threshold import ThresholdRule
from genlearn.model.model import Model
from genlearn.model.private.account import Account
from genlearn.model.queries.description import (
    ColumnFacts,
    chosen_options,
    column_facts,
    describe,
    form_of,
    plain_value,
    protected,
    protection_sentences,
    synthesis_sentences,
    threshold_sentences,
)
from genlearn.model.queries.regression import explain
from genlearn.model.queries.sampling import has_labels, require_shareable
from genlearn.table.frames import as_table, take_rows

_MOST_COLUMNS = 1000


def _values(facts: ColumnFacts) -> str:
    column, ends = facts.column, facts.ends
    if ends is None:
        return "always empty"
    if column.kind == "category":
        return show_all(column.levels, most=5)
    if column.dtype in ("date", "datetime"):
        texts = [plain_value(column, end).replace("T", " ") for end in ends]
    else:
        texts = [number(end, ends[1] - ends[0]) for end in ends]
    return f"always {texts[0]}" if ends[0] == ends[1] else " to ".join(texts)


def _columns(model: Model) -> Display:
    rows = [
        [facts.column.name, "left out", "", "", ""]
        if facts.empty is None
        else [facts.column.name, facts.kind, facts.family, amount(facts.empty), _values(facts)]
        for facts in column_facts(model)[:_MOST_COLUMNS]
    ]
    rest = len(model.schema.inputs) - len(rows)
    header = ["column", "taken for", "modelled as", "empty cells", "values in training"]
    return Display("Columns", header, rows, [f"And {rest:,} more."] if rest else [], (0, 1, 2, 4))


def _on_columns(model: Model) -> list[str]:
    schema, survey, points = model.schema, model.survey, []
    if ignored := [column.name for column in schema.inputs if column.kind == "ignored"]:
        points.append(f"Left out, as identifiers, free text or on request: {show_all(ignored)}.")
    constant = np.flatnonzero((survey.low >= survey.high)[: len(schema.columns)]).tolist()
    if constant:
        points.append(
            f"Without variation in training: {show_all(map(schema.cell_name, constant))}."
        )
    missing, cells = survey.empty.sum(), survey.n_rows * len(schema.columns)
    points.append(
        (
            f"{missing:,.0f} training cells ({missing / cells:.1%}) were"
            if missing
            else "No cell was"
        )
        + " empty. Empty cells and unseen categories are integrated out, and no row is dropped."
    )
    points.append(
        "Whether a cell is empty counts as evidence of the class. Within a class, cells are taken "
        "to be missing at random."
        if schema.flags
        else "Cells are taken to be missing at random: why a cell is empty may depend on the "
        "row's other cells, but not on its own hidden value."
    )
    return points


def _on_decisions(model: Model) -> tuple[list[str], list[Content]]:
    mass, priors = model.training.mass, model.priors
    shares = mass / mass.sum()
    source = "are" if np.allclose(priors, shares) else "differ from"
    points = [f"The priors {source} the classes' shares of the labelled training rows."]
    rows = [
        [str(label), amount(weight), f"{share:.3f}", f"{prior:.3f}"]
        for label, weight, share, prior in zip(model.classes, mass, shares, priors, strict=True)
    ]
    tables: list[Content] = [Display("Classes", ["class", "training rows", "share", "prior"], rows)]
    if model.loss is None:
        points.append("No loss was given, so every mistake costs 1.")
    else:
        points.append("Each decision is the action of least expected loss, by the table below.")
        tables.append(by_action("Loss", model.loss, model.loss.lines()))
    points.append("The fit is taken for the truth, so a decision is only as good as the model.")
    return points, tables


def assumptions_section(model: Model, options: dict[str, Any]) -> Section:
    points, tables = _on_decisions(model) if model.target else ([], [])
    listed = ", ".join(f"{name}={show(value)}" for name, value in chosen_options(options).items())
    parts = [Points([*_on_columns(model), *points]), _columns(model), *tables]
    return Section("What was assumed", [*parts, f"Options: {listed}."])


def _plane(model: Model, rows: ShownRows | None) -> Section:
    groups = "classes" if model.target else "clusters"
    scale = "columns" if model.mixture.warp is None else "columns' normal scores"
    text = (
        f"These two combinations of the numeric {scale} part the {groups} best, and each is named "
        "for the columns that it follows most closely. An ellipse holds 95% of a fitted normal."
    )
    picture = Picture.of(projection_figure(model, rows), f"The {groups} in two directions")
    return Section(f"The {groups} in two directions", [text, Gallery([picture])])


def _choice(model: Model, choice: BicTable) -> Section:
    code, least = form_of(model), np.nanmin(choice.bic)
    text = "The table has each fit's BIC above the least. An empty cell had no sound fit."
    if code is not None:
        text = f"The covariances have the form {code}: {Form(code).meaning}. {text}"
    lines = [
        [form, *("" if np.isnan(bic) else f"{bic - least:,.0f}" for bic in line)]
        for form, line in zip(choice.forms, choice.bic.T, strict=True)
    ]
    table = Display("", ["form \\ components", *map(str, choice.sizes)], lines)
    picture = Picture.of(bic_figure(model), "The BIC of each form and number of components")
    return Section("The choice by BIC", [text, Gallery([picture]), table])


def overview_sections(model: Model, rows: ShownRows | None) -> list[Section]:
    choice, sections = model.training.bic_table, []
    if has_plane(model) and model.mixture.joint.k > 1:
        sections.append(_plane(model, rows))
    if choice is not None and np.isfinite(choice.bic).sum() > 1:
        sections.append(_choice(model, choice))
    return sections


def synthesis_sections(model: Model) -> list[Section]:
    record, sections = describe(model), []
    if (account := model.whole.find(Account)) is not None:
        caution = Caution(
            "Its counts and ranges are noisy. Any real rows shown here are not private."
        )
        return [Section("Privacy", [*account.sentences, caution])]
    if sentences := synthesis_sentences(record):
        caution = Caution(
            "New rows carry no guarantee of privacy. gl.audit measures how near they lie."
        )
        sections.append(Section("New rows", [*sentences, caution]))
    if record.get("links"):
        text = "All training rows keep these rules, and so does every draw and fill."
        sections.append(Section("Links", [text, Points(record["links"])]))
    return sections


def _rule(model: Model, bound: float) -> Section:
    rule, classes, points = model.part(ThresholdRule), model.classes, threshold_sentences(model)
    scores = [
        Score("Threshold", number(rule.threshold)),
        Score("Training risk", number(rule.risk, digits=3), "mean loss; not held out"),
        Score("Excess risk", f"≤ {bound:.3g}", "over the best threshold, with probability 95%"),
    ]
    loss = by_action("Loss", Loss(classes, classes, rule.costs), rule.costs)
    return Section("The rule", [Scores(scores), Points(points), loss])


def threshold_page(estimator: Any, X: Any, y: Any, weights: Any, folds: int | None) -> Page:
    model = model_of(estimator)
    rule = model.part(ThresholdRule)
    assert model.target is not None
    if folds:
        raise ValueError("A ThresholdClassifier's report scores rows as they are. Leave folds out.")
    parts: list[Content] = [Caution("Left out: the accuracy, which needs rows with labels.")]
    if X is not None:
        accuracy = estimator.score(X, model.target.name if y is None else y, weights)
        parts = [
            f"The rule was scored on the rows given, without cross-validation. "
            f"{NOT_KNOWN_TO_BE_NEW}",
            Scores([Score("Accuracy", f"{accuracy:.1%}")]),
        ]
    lead = (
        f"The cut of least loss over {amount(rule.weight)} rows. It has no probabilities, so there "
        "are no densities, reliability diagram or referrals to show."
    )
    sections = [_rule(model, estimator.excess_risk_bound()), Section("Quality", parts)]
    return Page(f"ThresholdClassifier of {model.target.name}", lead, sections)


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
            held = rows.truth.weights[likeliest == c].sum()
            line += [
                amount(held),
                f"{shares[likeliest == c, c].sum() / held:.3f}" if held else "n/a",
            ]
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
        parts.append("This is the density that scores and imputes. Decisions come from the blend.")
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
    if (count := model_of(estimator).mixture.joint.n_parameters) > _MOST_PARAMETERS:
        text = f"Left out: {count:,} parameters are too many for a page. See model.summary()."
        return Section("Parameters", [Caution(text)])
    found = estimator._parameters(*data)
    text = "Standard errors come from the observed information, and hold if the model does."
    table = _parameter_table(found.table())
    return Section("Parameters", [text, *map(Caution, found.omissions), table])


def _chosen(model: Model) -> Section:
    weights = model.part(ClassScorer).facts()["blend"]
    rows = [[name, f"{weight:.3f}"] for name, weight in weights.items()]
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
    if folds is None or isinstance(folds, Validation) or is_splitter(folds):
        return
    if not isinstance(folds, int | np.integer) or folds < 0 or folds == 1:
        raise ValueError(
            f"folds must be 2 or more, a splitter, or 0 to skip refitting, not {show(folds)}."
        )


def _rule_page(rule: Any, X: Any, y: Any, weights: Any, rng: Seed, by: str | None) -> Page:
    model = model_of(rule)
    loss = [by_action("Loss", model.loss, model.loss.lines())] if model.loss else []
    with held_warnings() as notes:
        rows = None if X is None else ShownRows(rule, X, y, weights, rng)
        sections = [Section("The rule", [rule_table(model), *loss]), _densities(model, rows)]
        sections += [quality_section(rows, 0, rng, by=by)] if rows else []
    lead = "Each decision is the action of least expected loss under known distributions."
    found = cautions(notes)
    return Page("BayesRule", lead, [Section("Notes", found), *sections] if found else sections)


_WITHOUT_CELLS = {
    "far rows": "Some rows lie far outside the model's range, which leaves out the most extreme.",
    "strays": "Some rows have levels that the model does not know.",
}


def _without_cells(notes: list[Warning]) -> list[Warning]:
    """A warning may quote a row to whoever has the table, but a page is passed on."""
    return [UserWarning(_WITHOUT_CELLS.get(getattr(note, "topic", ""), note)) for note in notes]


def model_page(
    estimator: Any,
    X: Any,
    y: Any,
    weights: Any,
    folds: Any,
    groups: Any,
    rng: Seed,
    by: str | None = None,
) -> Page:
    _check(estimator, X, y, weights, folds, groups)
    require_shareable(model_of(estimator), "gets no report")
    if by is not None and (
        X is None or not isinstance(estimator, GenerativeClassifier | AutoRegressor)
    ):
        raise ValueError("by needs the rows X, and a classifier with probabilities or a regressor.")
    estimator = as_fitted(estimator)
    if isinstance(estimator, ThresholdClassifier):
        return threshold_page(estimator, X, y, weights, folds)
    model: Model = model_of(estimator)
    if model.has(StatedMixture):
        return _rule_page(estimator, X, y, weights, rng, by)
    with held_warnings() as notes:
        rows = None if X is None else ShownRows(estimator, X, y, weights, rng, for_sharing=True)
        if model.has(Regression):
            reliance = [_reliance(rows, rng)] if rows else []
            sections = [
                quality_section(rows, folds, rng, groups, by),
                *reliance,
                _assumptions(model),
            ]
        else:
            usable = rows is not None and (rows.y is not None or model.target is None)
            data = (X, rows.y, weights) if rows and usable and rows.trained_on else ()
            sections = [*synthesis_sections(model), _densities(model, rows)]
            if has_labels(model):
                sections = [
                    quality_section(rows, folds, rng, groups, by)
                    if model.target
                    else _clusters(model, rows),
                    *overview_sections(model, rows),
                    *sections,
                    _chosen(model)
                    if model.automatic and model.target
                    else _parameters(estimator, *data),
                ]
            sections.append(assumptions_section(model, estimator.get_params()))
        if model.automatic and model.whole.has(Density):
            sections.insert(-1, dependence_section(model.whole))
    if sentences := protection_sentences(protected(model)):
        sections.insert(-1, Section("What was protected", [Points(sentences)]))
    found = cautions(_without_cells(notes) if protected(model)["masked"] else notes)
    found += [
        Caution(leak_sentence(name)) for name in importance_record(model).get("likely_leaks", ())
    ]
    if not model.training.converged:
        found.insert(0, Caution("The fit had not converged, so its estimates are no maximum."))
    if rows and (folds or rows.trained_on) and rows.unweighted:
        found.append(Caution("The fit had weights, but the rows here were given without them."))
    title = type(estimator).__name__ + (f" of {model.target.name}" if model.target else "")
    width = len(model.schema.columns)
    lead = f"Fitted to {model.survey.n_rows:,} rows and {count_of(width, 'column')}"
    lead += f", in {len(model.classes):,} classes." if model.classes else "."
    return Page(title, lead, [Section("Notes", found), *sections] if found else sections)


_EXPLAINED_ROWS, _MOST_EXPLAINED_COLUMNS = 100, 30


def _reliance(rows: ShownRows, rng: Seed) -> Section:
    chosen = np.sort(np.random.default_rng(rng).permutation(rows.n)[:_EXPLAINED_ROWS])
    X = take_rows(as_table(rows.features), chosen)
    sizes = abs(explain(rows_of(rows.estimator, X)).shares).mean(axis=0)
    columns, order = rows.model.schema.columns, np.argsort(-sizes)[:_MOST_EXPLAINED_COLUMNS]
    text = (
        f"How far each column moves the predicted mean, on average over {len(X):,} of the rows "
        "(the sizes of its Shapley values). That is what the model uses, and need not be a cause."
    )
    lines = [[columns[j].name, short(sizes[j])] for j in order]
    return Section("What it relies on", [text, Display("", ["column", "mean effect"], lines)])


def _assumptions(model: Model) -> Section:
    facts = model.part(Regression).facts()
    low, mean, _, high = map(short, facts["values"].values())
    points = [
        f"The target ran from {low} to {high}, with a mean of {mean}. Its distribution given a row "
        f"has {facts['bins']} bins, and comes from {facts['trees']:,} boosted trees that learnt "
        f"from {facts['rows_learnt_from']:,} rows.",
        "Intervals keep their level on average over rows like those of training. Where a row's "
        "inputs lie beyond those they widen, and may still be too narrow.",
        "Only the target has trees of its own. Questions about other columns go to a density.",
    ]
    return Section("The model", [Points(points)])
