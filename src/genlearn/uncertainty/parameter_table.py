"""A model's parameters as a table for people."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.models.blend import Blend
from genlearn.models.links.links import links_in
from genlearn.models.model import Model
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.queries.given import has_labels
from genlearn.queries.synthesis import GENERATORS
from genlearn.tables.decoding import Values, named_table, values_of
from genlearn.uncertainty.groups import Lines


@dataclass(frozen=True, eq=False)
class Parameters:
    """The columns class, component (of mixtures), column, parameter, estimate, stderr and note."""

    columns: dict[str, Values]
    # The note of the errors that exist, but were not worked out.
    left_out: str = ""

    def table(self, backend: str = "polars") -> Any:
        # An array has no names for its columns.
        return named_table(self.columns, backend)

    @property
    def notes(self) -> dict[str, int]:
        """Each distinct note, with its number of lines."""
        return dict(Counter(filter(None, self.columns["note"].plain().tolist())))

    @property
    def omissions(self) -> list[str]:
        """A sentence for each reason why errors that exist were not worked out."""
        return [
            f"{count:,} standard errors were {note}."
            for note, count in self.notes.items()
            if note == self.left_out
        ]


def _text(texts: NDArray[Any]) -> Values:
    codes: dict[str, int] = {}
    array = np.array([codes.setdefault(text, len(codes)) for text in texts.tolist()])
    return Values(array, tuple(text or None for text in codes))


def tabulate(model: Model, parts: Sequence[Lines], left_out: str = "") -> Parameters:
    """Priors come first, then each component column by column, and last what they share."""
    lines, joint, schema = Lines.joined(parts), model.mixture.joint, model.schema
    is_prior, shared = lines.name == "prior", lines.component < 0
    order = np.lexsort((lines.cell, lines.component, shared, ~is_prior))
    lines = Lines(*(array[order] for array in vars(lines).values()))
    is_prior, shared, owners = is_prior[order], shared[order], joint.owners[lines.component]
    if model.target is None:
        columns = {"class": _text(np.full(len(lines), ""))}
    else:
        columns = {"class": values_of(model.target, np.where(shared, np.nan, owners))}
    if (
        not model.has(Blend)
        and has_labels(model)
        and (model.target is None or joint.k > len(joint.priors))
    ):
        whole = is_prior | shared
        within = np.where(whole, 0, lines.component - joint.bounds[owners])
        columns["component"] = Values(within, empty=whole if whole.any() else None)
    names = np.array([*map(schema.cell_name, range(len(schema.widths))), ""], dtype=object)
    columns["column"], columns["parameter"] = _text(names[lines.cell]), _text(lines.name)
    columns["estimate"], columns["stderr"] = Values(lines.estimate), Values(lines.stderr)
    columns["note"] = _text(np.where(lines.open, lines.remark, lines.lacks))
    return Parameters(columns, left_out)


def blend_parameters(model: Model, priors: Lines) -> Parameters:
    """What a blend chose, in place of the thousands of parameters of its voters."""
    chosen = []
    for voter in sorted(model.part(Blend).voters, key=lambda voter: -voter.weight):
        name, size = f"{voter.name}, on {voter.view}", np.mean([own.k for own in voter.joints])
        chosen += [
            (f"weight[{name}]", voter.weight, "chosen by cross-validation"),
            (f"components[{name}]", size, f"over all classes; runs averaged: {len(voter.joints)}"),
        ]
    view = "values" if model.mixture.warp is None else "normal scores"
    note = f"samples, imputations and anomaly scores come from this mixture, on {view}"
    return tabulate(model, [priors, _choices(model, chosen, note)])


def synthesis_parameters(model: Model) -> Parameters:
    """What the automatic model of a table with no target chose."""
    synthesizer = model.part(Synthesizer)
    size = sum(step.value is not None for step in synthesizer.chain)
    chosen = [("conditionals", size, f"new rows come from {GENERATORS[synthesizer.generator]}")]
    return tabulate(model, [_choices(model, chosen, "anomaly scores come from this mixture")])


def _choices(model: Model, chosen: Sequence[tuple[str, Any, str]], density_note: str) -> Lines:
    """Names, figures and notes, followed by the density's size and the links."""
    links = [("link", np.nan, text) for text in links_in(model).texts]
    density = "components[density]", model.mixture.joint.k, density_note
    names, estimates, notes = zip(*chosen, density, *links, strict=True)
    lines = Lines.of(-1, -1, names, np.array(estimates, dtype=np.float64))
    return dataclasses.replace(lines, lacks=np.array(notes, dtype=object))
