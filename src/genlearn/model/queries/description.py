"""A model in plain values and words, from which commands print and reports are made."""

from typing import Any, NamedTuple

import numpy as np

from genlearn.core.messages import show, show_all
from genlearn.mixture.factors.normal import NormalFactor
from genlearn.model.abilities import Density
from genlearn.model.automatic.importance import importance_record
from genlearn.model.automatic.regression import Regression
from genlearn.model.classical.threshold import ThresholdRule
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.protection.levels import Protection
from genlearn.model.queries.sampling import has_labels
from genlearn.table.decoding import written_values
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column


class ColumnFacts(NamedTuple):
    """What a model knows of an input. One that it leaves out has no `family` and no `empty`.

    `ends` are the least and the greatest cell in training, unless all were empty.
    """

    column: Column
    family: str = ""
    empty: float | None = None
    ends: tuple[float, float] | None = None

    @property
    def kind(self) -> str:
        is_time = self.column.kind == "number" and self.column.dtype in TIME_UNITS
        return self.column.dtype if is_time else self.column.kind

    def record(self) -> dict[str, Any]:
        column = self.column
        record: dict[str, Any] = {"name": column.name, "kind": self.kind}
        if self.empty is not None:
            record["empty"] = int(self.empty)
        if column.kind == "category":
            record["levels"] = list(column.levels)
        elif column.kind == "number" and self.ends:
            record["range"] = [plain_value(column, end) for end in self.ends]
        for meaning in column.meanings:
            record |= meaning.facts()
        return record


def plain_value(column: Column, cell: float) -> Any:
    """A cell as a level, a number, or a time in ISO text."""
    if column.kind == "category":
        return column.levels[int(cell)]
    if column.dtype in ("date", "datetime"):
        unit: Any = TIME_UNITS[column.dtype]
        return str(np.datetime64(round(cell), unit))
    if column.dtype == "duration" and column.reads_text:
        return str(written_values(column, np.array([cell])).plain()[0])
    return int(cell) if "int" in column.dtype and cell.is_integer() else float(cell)


def column_facts(model: Model) -> list[ColumnFacts]:
    survey, facts = model.survey, [ColumnFacts(column) for column in model.schema.inputs]
    for cell, place in enumerate(model.schema.positions):
        low, high = survey.low[cell], survey.high[cell]
        known = (
            model.families.get(cell, ""),
            survey.empty[cell],
            (low, high) if low <= high else None,
        )
        facts[place] = ColumnFacts(facts[place].column, *known)
    return facts


def chosen_options(options: dict[str, Any]) -> dict[str, Any]:
    """Without the loss and the priors, which the model holds, and threads, which change nothing."""
    return {
        name: value
        for name, value in options.items()
        if name not in ("loss", "priors", "n_threads")
    }


def normal_factor(model: Model) -> NormalFactor | None:
    return next((f for f in model.mixture.joint.factors if isinstance(f, NormalFactor)), None)


def form_of(model: Model) -> str | None:
    """The code of the covariances, if there are any."""
    factor = normal_factor(model)
    return None if factor is None else factor.form.code


def _chosen(model: Model) -> dict[str, Any]:
    """A mixture's form, and the three fits of least BIC."""
    if (choice := model.training.bic_table) is None:
        return {}
    order = np.argsort(choice.bic.round(6), axis=None, kind="stable")[:3]
    best = [
        {"form": choice.forms[j], "components": int(choice.sizes[i]), "bic": choice.bic[i, j]}
        for i, j in zip(*np.unravel_index(order, choice.bic.shape), strict=True)
        if np.isfinite(choice.bic[i, j])
    ]
    return {"covariance_form": form_of(model), "best_fits": best}


def _clusters(model: Model) -> dict[str, Any]:
    joint, total, columns = model.mixture.joint, model.training.log_likelihood, model.schema.columns
    centres = {
        j: [plain_value(columns[j], cell) for cell in line]
        for factor in joint.cell_factors
        for j, line in zip(factor.columns.tolist(), factor.centres().T, strict=True)
        if not np.isnan(line).any()
    }
    return {
        "components": joint.k,
        "shares": joint.weights,
        "centres": {columns[j].name: centres[j] for j in sorted(centres)},
        "log_likelihood": total,
        "bic": total and joint.bic(total, model.training.mass.sum()),
        **_chosen(model),
    }


def threshold_sentences(model: Model) -> list[str]:
    rule, column = model.part(ThresholdRule), show(model.schema.cell_name(0))
    side, classes = "above" if rule.direction > 0 else "below", list(map(show, model.classes))
    return [
        f"A row is {classes[1]} where {column} is {side} {rule.threshold:.10g}, and "
        f"otherwise {classes[0]}.",
        f"A row whose {column} is empty is {classes[rule.otherwise]}.",
        "All other columns are left out, and nothing is assumed of this one's distribution.",
    ]


def protected(model: Model) -> dict[str, Any]:
    """The personal details by kind, and the rare levels by column, but never a value."""
    protection = model.whole.find(Protection) or Protection(1)
    return {
        "personal": dict(model.schema.details),
        "min_count": protection.min_count,
        "masked": protection.masked,
        "rare_levels": protection.described(model.whole.schema),
    }


def protection_sentences(record: dict[str, Any]) -> list[str]:
    """From the record of `protected`."""
    sentences, few = [], f"fewer than {record['min_count']} people"
    if details := record["personal"]:
        listed = ", ".join(f"{show(name)} ({kind})" for name, kind in details.items())
        sentences.append(f"Personal details, which are not stored: {listed}.")
    if record["masked"]:
        sentences.append(f"No level, number or extreme of {few} is stored, so ranges end short.")
    for name, rare in record["rare_levels"].items():
        kept = "pooled" if record["masked"] else "stored"
        instead = "invented codes" if rare["invented"] else "common levels"
        sentences.append(
            f"{show(name)}: {rare['levels']:,} level(s) of {few}, in {rare['share']:.1%} of its "
            f"cells, are {kept}. New rows get {instead} instead."
        )
    return sentences


def describe(model: Model) -> dict[str, Any]:
    """The rows, the columns, the classes or clusters, and whatever the parts add."""
    record: dict[str, Any] = {"rows": model.survey.n_rows, "protected": protected(model)}
    record |= importance_record(model)
    if model.target is not None and model.has(Regression):
        record |= {"columns": [facts.record() for facts in column_facts(model)]}
        return record | {"target": model.target.name} | model.part(Regression).facts()
    if model.target is not None and model.has(ThresholdRule):
        names = {"column": model.schema.cell_name(0), "target": model.target.name}
        return names | {"classes": list(model.classes)} | model.part(ThresholdRule).cut._asdict()
    # Without a likelihood, nothing says when a fit has converged.
    if model.has(Density):
        record["converged"] = model.training.converged
    else:
        record["steps"] = model.training.n_iter
    record["columns"] = [facts.record() for facts in column_facts(model)]
    if model.target is not None:
        record |= {
            "target": model.target.name,
            "classes": list(model.classes),
            "class_weights": model.training.mass,
            "priors": model.priors,
        }
    if model.has(Mixture) and model.target is None:
        record |= _clusters(model) if has_labels(model) else {}
    elif model.has(Mixture):
        loss, sizes = model.loss and model.loss.labelled(), np.diff(model.mixture.joint.bounds)
        record |= {"loss": loss, "components": sizes, "blend": None}
        record |= _chosen(model)
    for part in model.parts:
        record |= part.facts()
    return record


GENERATORS = {
    "chain": "a chain of boosted trees, which draws each column given those before it",
    "mixture": "a mixture over normal scores",
}


def synthesis_sentences(record: dict[str, Any]) -> list[str]:
    """From the record of `describe`."""
    if "generator" not in record:
        return []
    sentences = [f"New rows come from {GENERATORS[record['generator']]}."]
    fresh = record["identifiers"]
    if fresh:
        sentences.append(f"Identifiers, which get fresh values: {show_all(fresh)}.")
    names = [column["name"] for column in record["columns"] if column["kind"] == "ignored"]
    if text := [name for name in names if name not in fresh]:
        sentences.append(f"Free text, which is left empty: {show_all(text)}.")
    return sentences
