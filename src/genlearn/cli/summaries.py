"""A model and its quality in words and figures: each as a record for JSON, and as printed text."""

from typing import Any

import numpy as np
import polars as pl

from genlearn.cli.terminal import counted, figure, say, say_table
from genlearn.core.loss import Loss
from genlearn.core.messages import show
from genlearn.mixture.factors.forms import Form
from genlearn.model.automatic.importance import leak_sentence
from genlearn.model.automatic.regression import Regression
from genlearn.model.classical.stated import StatedMixture, bayes_risk, rule_table
from genlearn.model.classical.threshold import ThresholdRule
from genlearn.model.file import Saved
from genlearn.model.private.account import Account
from genlearn.model.queries.description import (
    chosen_options,
    describe,
    protection_sentences,
    synthesis_sentences,
    threshold_sentences,
)
from genlearn.model.queries.quality import (
    Accuracy,
    Quality,
)

Record = dict[str, Any]

_MOST_PARAMETERS, _MOST_IMPORTANCES = 200, 15


def model_record(saved: Saved) -> Record:
    head: Record = {"estimator": saved.estimator, "options": chosen_options(saved.options)}
    if saved.model.has(StatedMixture):
        head["bayes_risk"], head["bayes_risk_error"] = bayes_risk(saved.model)
    return head | describe(saved.model)


def _values(column: Record) -> str:
    if "levels" in column:
        levels = [str(level)[:30] for level in column["levels"]]
        more = f" and {len(levels) - 5:,} more" if len(levels) > 5 else ""
        return ", ".join(levels[:5]) + more
    ends = column.get("range", ())
    return " to ".join(f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends)


def _meant(column: Record) -> str:
    """Its values, and what its meanings add."""
    remarks = ["in this order"] * column.get("ordered", False)
    remarks += [f"written as {column['written']}"] if "written" in column else []
    remarks += [f"code {code:.10g}" for code in column.get("codes", ())]
    remarks += [", ".join(column["parts"])] if "parts" in column else []
    return "; ".join([_values(column), *remarks])


def say_loss(loss: Loss) -> None:
    _say_by_class("loss", loss.classes, loss.actions, loss.lines())


def _say_form(record: Record) -> None:
    if code := record.get("covariance_form"):
        say(f"Covariance form {code}: {Form(code).meaning}")
    if len(best := record.get("best_fits", ())) > 1:
        say()
        lines = ([fit["form"], fit["components"], f"{fit['bic']:,.2f}"] for fit in best)
        say_table(["best fits", "components", "BIC"], lines)


def _say_clusters(record: Record) -> None:
    lines = [["share", *(f"{share:.3f}" for share in record["shares"])]]
    lines += [[name, *centres] for name, centres in record["centres"].items()]
    say(f"{counted(record['components'], 'cluster')}, with their means and likeliest levels")
    say_table(["cluster", *range(record["components"])], lines)
    if record["bic"] is not None:
        say(f"\nLog likelihood {record['log_likelihood']:,.2f}, BIC {record['bic']:,.2f}")
    _say_form(record)


def _say_classes(record: Record) -> None:
    columns = {
        "class": map(str, record["classes"]),
        "rows": record["class_weights"],
        "prior": [f"{prior:.3f}" for prior in record["priors"]],
    }
    if record["estimator"] == "MixtureDiscriminant":
        columns["components"] = record["components"].tolist()
    say_table(list(columns), zip(*columns.values(), strict=True))
    if "best_fits" in record:
        say()
        _say_form(record)


def say_synthesis(record: Record) -> None:
    for sentence in synthesis_sentences(record):
        say(sentence)
    if record.get("links"):
        say("\nLinks, which every draw and fill keeps")
        for link in record["links"]:
            say(f"  {link}")


def say_protection(record: Record) -> None:
    if sentences := protection_sentences(record["protected"]):
        say("Protected")
        for sentence in sentences:
            say(f"  {sentence}")
        say()


def _say_regression(record: Record) -> None:
    say_table(["target", *record["values"]], [[record["target"], *record["values"].values()]])
    rows = counted(record["rows_learnt_from"], "row")
    say(f"\nIts distribution has {record['bins']} bins, from {record['trees']:,} trees on {rows}.")
    if isinstance(prices := record["loss"], dict):
        say(f"A unit too few costs {figure(prices['under'])}; too many, {figure(prices['over'])}.")


def _say_importances(record: Record) -> None:
    if shares := list(record.get("importances", {}).items()):
        say()
        lines = ([name, f"{share:.1%}"] for name, share in shares[:_MOST_IMPORTANCES])
        say_table(["relies on", "importance"], lines)
        if len(shares) > _MOST_IMPORTANCES:
            say(f"  and {len(shares) - _MOST_IMPORTANCES:,} more, which --json gives")
    for name in record.get("likely_leaks", ()):
        say(leak_sentence(name))


def say_model(saved: Saved) -> None:
    if saved.model.has(StatedMixture):
        say(rule_table(saved.model, f"{saved.estimator}, from known distributions").text())
        if saved.model.loss is not None:
            say()
            say_loss(saved.model.loss)
        return
    model, record = saved.model, model_record(saved)
    subject = f" of {show(model.target.name)}" if model.target else ""
    if model.has(ThresholdRule):
        say(f"{saved.estimator}{subject}, of mean loss {figure(record['risk'])} in training\n")
        for sentence in threshold_sentences(model):
            say(sentence)
        return
    say(f"{saved.estimator}{subject}, fitted on {counted(record['rows'], 'row')}")
    if "rows_learnt_from" in record and not model.has(Regression):
        say(f"Its boosted trees learnt from {counted(record['rows_learnt_from'], 'row')}.")
    if (grouping := model.schema.grouping) and grouping.columns:
        timed = f"; the time is {show(grouping.time)}" if grouping.time else ""
        say(f"Rows were held out by {grouping.described}{timed}.")
    if not record.get("converged", True):
        say("The fit had not converged.")
    say()
    say_table(
        ["column", "taken for", "empty", "values"],
        (
            [column["name"], column["kind"], column.get("empty"), _meant(column)]
            for column in record["columns"]
        ),
    )
    say()
    say_protection(record)
    if "generator" in record:
        say_synthesis(record)
        return
    if model.whole.has(Account):
        for sentence in model.whole.part(Account).sentences:
            say(sentence)
        return
    if model.has(Regression):
        _say_regression(record)
        _say_importances(record)
        return
    if model.target is None:
        _say_clusters(record)
        return
    _say_classes(record)
    _say_importances(record)
    say_synthesis(record)
    if model.loss is not None:
        say()
        say_loss(model.loss)
    if "steps" in record:
        steps = counted(record["steps"], "step")
        say(f"\nTrained for {steps}. A GAN has no likelihood: use it with genlearn sample.")


def say_parameters(table: pl.DataFrame) -> None:
    """The first rows of `summary`'s table. Its notes repeat, so they become footnotes."""
    shown = table.head(_MOST_PARAMETERS)
    notes = [note for note in shown["note"].unique(maintain_order=True) if note]
    marks = {note: f"({number})" for number, note in enumerate(notes, 1)}
    rows = shown.with_columns(pl.col("note").replace(marks))
    # A class may be a number, but it is a name and must not be rounded.
    rows = rows.with_columns(pl.col("class").cast(pl.String))
    say_table(rows.columns, rows.iter_rows())
    if len(table) > len(shown):
        say(f"  and {len(table) - len(shown):,} more, which --output and --json give")
    for note, mark in marks.items():
        say(f"  {mark} {note}")


def _say_by_class(corner: str, classes: Any, header: Any, table: list[list[Any]]) -> None:
    lines = zip(classes, table, strict=True)
    say_table([corner, *header], ([str(label), *line] for label, line in lines))


def say_quality(quality: Quality | Accuracy) -> None:
    if isinstance(quality, Accuracy):
        _say_accuracy(quality)
        return
    loss = quality.loss
    say(f"  accuracy       {quality.accuracy:.4f}")
    say(f"  log-loss       {quality.log_loss:.4f}")
    if not np.isnan(quality.roc_auc):
        whose = "" if quality.sought is None else f" for {show(loss.classes[quality.sought])}"
        precision = f"average precision {quality.average_precision:.4f}{whose}"
        say(f"  ROC AUC        {quality.roc_auc:.4f}, {precision}")
    say(f"  calibration    off by {quality.reliability.error:.4f} on average")
    action, cost = quality.best_single_action
    say(f"  expected cost  {figure(quality.expected_cost)} a row")
    say(f"  against        {figure(cost)} for the best single action, {show(action)}")
    say()
    say("Confusion matrix")
    _say_by_class("true \\ predicted", loss.classes, loss.classes, quality.confusion.tolist())
    if set(loss.actions) != set(loss.classes):
        say()
        say("Decisions")
        _say_by_class("true \\ action", loss.classes, loss.actions, quality.decisions.tolist())


_SAID_LEVELS = (0.5, 0.8, 0.9, 0.95)


def _say_accuracy(quality: Accuracy) -> None:
    record, loss = quality.record(), quality.loss
    say(f"  RMSE            {figure(record['rmse'])}")
    say(f"  R squared       {record['r2']:.4f}")
    say(f"  absolute error  {figure(record['mae'])} (of the median)")
    say(f"  CRPS            {figure(record['crps'])}")
    if not loss.squared:
        say(f"  expected cost   {figure(record['expected_cost'])} a row")
    say()
    said = (interval for interval in record["intervals"] if interval["level"] in _SAID_LEVELS)
    lines = (
        [f"{interval['level']:.0%}", f"{interval['coverage']:.1%}", interval["width"]]
        for interval in said
    )
    say_table(["interval", "covers", "mean width"], lines)
