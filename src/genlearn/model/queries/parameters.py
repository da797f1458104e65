"""Every parameter of a model, with its standard error from the observed information."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats
from genlearn.core.membership import Shares
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import Block, Source, Surveyor
from genlearn.mixture.clusters import shrinkage_in_effect
from genlearn.mixture.em import membership_of, posterior_weights
from genlearn.mixture.factors import DiagonalGaussian, Gaussian, Independent, Tabulated
from genlearn.mixture.factors.multinomial import Proportions, Totals
from genlearn.mixture.factors.normal_learners import moments_of
from genlearn.mixture.factors.statistics import Counts, Moments, Scatter
from genlearn.mixture.joint import Joint
from genlearn.mixture.parameters import (
    BORROWED,
    GIVEN,
    SINGULAR,
    Covariances,
    Draws,
    Family,
    Group,
    JointInformation,
    LevelShares,
    Lines,
    Mixing,
    Variances,
    mean_errors,
)
from genlearn.model.automatic.blend import Blend
from genlearn.model.classical.stated import StatedMixture, stated_parameters
from genlearn.model.model import Model
from genlearn.model.private.account import Account
from genlearn.model.queries.description import GENERATORS
from genlearn.model.queries.sampling import has_labels
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.table.decoding import Values, named_table, values_of
from genlearn.table.survey import Survey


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
        name, size = f"{voter.name}, on {voter.view}", np.mean([joint.k for joint in voter.joints])
        chosen += [
            (f"weight[{name}]", voter.weight, "chosen by cross-validation"),
            (f"components[{name}]", size, f"over all classes; runs averaged: {len(voter.joints)}"),
        ]
    view = "values" if model.mixture.warp is None else "normal scores"
    note = f"samples, imputations and anomaly scores come from this mixture, on {view}"
    return tabulate(model, [priors, _choices(model, chosen, note)])


def synthesis_parameters(model: Model) -> Parameters:
    """What the automatic model of a table with no target chose."""
    if (account := model.find(Account)) is not None:
        budget = [(name, getattr(account, name), "privacy") for name in ("epsilon", "delta", "rho")]
        return tabulate(model, [_choices(model, budget, "fitted to noisy counts")])
    synthesizer = model.part(Synthesizer)
    size = sum(step.value is not None for step in synthesizer.chain)
    chosen = [("conditionals", size, f"new rows come from {GENERATORS[synthesizer.generator]}")]
    return tabulate(model, [_choices(model, chosen, "anomaly scores come from this mixture")])


def _choices(model: Model, chosen: Sequence[tuple[str, Any, str]], density_note: str) -> Lines:
    """Names, figures and notes, followed by the density's size and the links."""
    links = [("link", np.nan, text) for text in model.links.texts]
    density = "components[density]", model.mixture.joint.k, density_note
    names, estimates, notes = zip(*chosen, density, *links, strict=True)
    lines = Lines.of(-1, -1, names, np.array(estimates, dtype=np.float64))
    return dataclasses.replace(lines, lacks=np.array(notes, dtype=object))


# Inverting the information of more parameters than this takes minutes and gigabytes.
MOST_DEPENDENT = 2500
_GROUPS: dict[type, Any] = {
    DiagonalGaussian: Variances,
    Gaussian: Covariances,
    Tabulated: LevelShares,
    Proportions: Draws,
    Independent: Family,
}
_NO_SPREAD = "the class has too few distinct values, so a floor stands in for its variance"
_OTHER_ROWS = "left out: the rows given are not those of the fit, with their labels and weights"
_TOO_MANY = f"left out: too many estimates depend on each other (the limit is {MOST_DEPENDENT:,})"


@dataclass(frozen=True, eq=False)
class _Census:
    """The survey of all rows, and each class's weight and moments."""

    survey: Survey
    mass: Floats
    moments: Moments

    def __add__(self, other: Self) -> Self:
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(a + b for a, b in parts))


def _census(surveyor: Surveyor, n_classes: int, block: Block) -> _Census:
    membership, weights = membership_of(block, np.arange(n_classes + 1))
    if block.labels is not None:
        membership = membership._replace(spans=membership.spans[:-1], shape=(1, len(weights)))
    shares = Shares(membership, weights[None])
    return _Census(surveyor(block), shares.mass(), moments_of(block.cells, shares))


def _census_if_trained_on(model: Model, source: Source) -> _Census | None:
    """The information of other rows would say nothing of this estimate."""
    ours, theirs = ([column.levels for column in s.columns] for s in (model.schema, source.schema))
    if ours != theirs or (source.target.levels if source.target else ()) != model.classes:
        return None
    census = source.reduce(functools.partial(_census, Surveyor(source.schema), source.n_classes))
    then, now = (
        np.concatenate([mass, survey.low, survey.high, survey.empty, [survey.n_rows]])
        for mass, survey in ((model.training.mass, model.survey), (census.mass, census.survey))
    )
    return census if np.allclose(then, now, rtol=1e-6, atol=0) else None


def _counts(model: Model, group: Group, census: _Census | None) -> tuple[Floats, Floats | None]:
    """(k, d): the weight of the cells behind each estimate, or NaN, and their scatter if known."""
    kept = model.summary.statistics.get(group.statistics) if model.summary else None
    if isinstance(kept, Scatter | Moments):
        moments = kept if isinstance(kept, Moments) else kept.moments()
        return moments.count, moments.scatter
    if isinstance(kept, Counts):
        parts = np.split(kept.counts, np.cumsum(kept.widths)[:-1], axis=1)
        return np.column_stack([part.sum(axis=1) for part in parts]), None
    if isinstance(kept, Totals):
        return kept.totals.sum(axis=1, keepdims=True).repeat(len(group.columns), axis=1), None
    incomplete = model.survey.empty[group.columns] > 0
    if isinstance(group, Draws) or (isinstance(group, Covariances) and incomplete.any()):
        return np.full((group.k, len(incomplete)), np.nan), None
    if census is not None:
        return census.moments.count[:, group.columns], census.moments.scatter[:, group.columns]
    return np.where(incomplete, np.nan, model.training.mass[:, None]), None


def _record_closed_form(model: Model, group: Group, census: _Census | None, shrunk: bool) -> None:
    count, scatter = _counts(model, group, census)
    lines = group.lines
    if isinstance(group, Variances | Covariances):
        group.withhold(count == 0, BORROWED)
        if not group.shared:
            group.withhold(count <= 1 if scatter is None else scatter == 0, _NO_SPREAD)
        if isinstance(group, Covariances) and not shrunk:
            group.withhold(np.broadcast_to(group.singular()[:, None], count.shape), SINGULAR)
    errors = group.errors(count)
    lines.withhold(np.isinf(errors), BORROWED).record(errors)


def _posterior_mass(joint: Joint, block: Block) -> Floats:
    return np.asarray(np.bincount(joint.owners, posterior_weights(joint, block).sum(axis=1)), float)


def _with_fitted_priors(joint: Joint, mass: Floats, source: Source) -> Joint:
    """The joint as EM left it, before given priors took the place of its own."""
    for _ in range(200):
        joint = dataclasses.replace(joint, priors=mass / mass.sum())
        mass = source.reduce(functools.partial(_posterior_mass, joint))
        if abs(mass / mass.sum() - joint.priors).max() < 1e-9:
            break
    return joint


def _record_from_rows(joint: Joint, groups: list[Group], source: Source) -> None:
    classes = np.arange(len(joint.priors))
    shared = any(group.constraint or (group.lines.component < 0).any() for group in groups)
    parts = [classes] if shared or source.has_unlabeled else list(classes[:, None])
    blocks = [JointInformation(joint, groups, part) for part in parts]
    if sum(block.size**3 for block in blocks) <= MOST_DEPENDENT**3:
        for block in blocks:
            block.record_errors(source)
    elif len(groups) == 1 and isinstance(group := groups[0], Covariances):
        means = slice(group.mean.size)
        group.lines.record(mean_errors(group.factor, source).ravel(), means)
        group.lines.remark[means] = "as if the covariance were known"


def _had_unlabeled(model: Model, options: Mapping[str, Any]) -> bool:
    training = model.training
    if training.unlabeled is not None:
        return training.unlabeled
    # Not on record. But such rows are missing from the classes' weight, and move the priors.
    total = training.mass.sum()
    if options.get("unlabeled") != "use" or model.summary or total == model.survey.n_rows:
        return False
    return not np.allclose(model.priors, training.mass / total, rtol=1e-9, atol=0)


def _remark_on_penalty(group: Group, options: Mapping[str, Any], has_target: bool) -> None:
    # Models without the option smooth the levels of classes always, and of clusters by default.
    implied = {"smoothing": has_target or options.get("shrinkage")}
    if options.get(group.penalty, implied.get(group.penalty)):
        remark, text = group.lines.remark, f"approximate, because of {group.penalty}"
        plain = remark == ""
        remark[~plain] += f"; {text}"
        remark[plain] = text


def _groups(
    model: Model, options: Mapping[str, Any], source: Source | None, unlabeled: bool
) -> tuple[list[Group], str]:
    """The factors' groups after the priors and weights, and why any errors are still to find."""
    joint, mass = model.mixture.joint, model.training.mass
    census = _census_if_trained_on(model, source) if source else None
    rows = source if census else None
    if rows and unlabeled and options.get("priors") is not None:
        joint = _with_fitted_priors(joint, mass, rows)
    priors, mixed = Mixing.priors(joint), joint.k > len(mass)
    groups: list[Group] = [Mixing.weights(joint)] if mixed else []
    groups += [_GROUPS[type(factor)](factor, model.schema) for factor in joint.factors]
    if not unlabeled:
        priors.lines.record(priors.errors(mass))
    if unlabeled or mixed or any(group.constraint for group in groups):
        cause = "unlabelled rows" if unlabeled else "mixtures" if mixed else "this covariance form"
        dependent = [[priors, *groups] if unlabeled else groups]
    else:
        for group in groups:
            _record_closed_form(model, group, census, bool(options.get("shrinkage")))
        cause = "empty cells"
        dependent = [[g] for g in groups if not isinstance(g, Family) and _wanting(g).any()]
    if rows:
        for together in dependent:
            _record_from_rows(joint, together, rows)
    needed = f"left out: with {cause}, the error needs the training rows"
    return [priors, *groups], _TOO_MANY if rows else _OTHER_ROWS if source else needed


def _wanting(group: Group) -> Bools:
    return np.asarray(np.isnan(group.lines.stderr) & group.lines.open)


@np.errstate(all="ignore")
def parameters(
    model: Model, options: Mapping[str, Any], source: Source | None = None
) -> Parameters:
    """`options` are those of the model's estimator, and `source` has its training rows."""
    if not has_labels(model.whole):
        return synthesis_parameters(model.whole)
    if model.has(StatedMixture):
        priors = Mixing.priors(model.mixture.joint)
        stated = Lines.of(*zip(*stated_parameters(model), strict=True))
        return tabulate(model, [lines.withhold(True, GIVEN) for lines in (priors.lines, stated)])
    unlabeled = source.has_unlabeled if source else _had_unlabeled(model, options)
    if "covariance" in options:
        shrinkage = shrinkage_in_effect(options["covariance"], options["shrinkage"])
        options = {**options, "shrinkage": shrinkage}
    if model.has(Blend):
        priors = Mixing.priors(model.mixture.joint)
        priors.lines.record(priors.errors(model.training.mass))
        groups: list[Group] = [priors]
        why = ""
    else:
        with serial_blas():
            groups, why = _groups(model, options, source, unlabeled)
    if options.get("priors") is not None:
        groups[0].lines.estimate[:], groups[0].lines.lacks[:] = model.priors, ""
        groups[0].lines.withhold(True, GIVEN)
    for group in groups:
        if isinstance(group, Family) and group.factor.stderr is not None and not unlabeled:
            group.lines.withhold(_wanting(group), SINGULAR)
        group.lines.withhold(_wanting(group), why)
        _remark_on_penalty(group, options, model.target is not None)
    if model.has(Blend):
        return blend_parameters(model, groups[0].lines)
    return tabulate(model, [group.lines for group in groups[model.target is None :]], why)
