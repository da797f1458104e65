"""Every parameter of a model, with its standard error from the observed information."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.reach import Shares
from genlearn.core.threads import serial_blas
from genlearn.factors import DiagonalGaussian, Gaussian, Independent, Tabulated
from genlearn.factors.multinomial import Proportions, Totals
from genlearn.factors.normal.diagonal_learner import moments_of
from genlearn.factors.statistics import Counts, Moments, Scatter
from genlearn.learning.assignment import posterior_weights
from genlearn.learning.clusters.options import shrinkage_in_effect
from genlearn.learning.plan import reach_of
from genlearn.models.blend import Blend
from genlearn.models.joint import Joint
from genlearn.models.model import Model
from genlearn.models.stated import StatedMixture
from genlearn.queries.given import has_labels
from genlearn.queries.stated import stated_parameters
from genlearn.sources.base import Block, Source
from genlearn.sources.surveyor import Surveyor
from genlearn.tables.survey import Survey
from genlearn.uncertainty.groups import (
    BORROWED,
    GIVEN,
    Draws,
    Family,
    Group,
    LevelShares,
    Lines,
    Mixing,
)
from genlearn.uncertainty.normal_groups import Covariances, Variances
from genlearn.uncertainty.parameter_table import (
    Parameters,
    blend_parameters,
    synthesis_parameters,
    tabulate,
)
from genlearn.uncertainty.row_information import SINGULAR, JointInformation, mean_errors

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
    reach, weights = reach_of(block, np.arange(n_classes + 1))
    if block.labels is not None:
        reach = reach._replace(spans=reach.spans[:-1], shape=(1, len(weights)))
    shares = Shares(reach, weights[None])
    return _Census(surveyor(block), shares.mass(), moments_of(block.cells, shares))


def _census_if_trained_on(model: Model, source: Source) -> _Census | None:
    """The information of other rows would say nothing of this estimate."""
    ours, theirs = ([own.levels for own in s.columns] for s in (model.schema, source.schema))
    if ours != theirs or (source.target.levels if source.target else ()) != model.classes:
        return None
    census = source.fold(functools.partial(_census, Surveyor(source.schema), source.n_classes))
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
    holed = model.survey.empty[group.columns] > 0
    if isinstance(group, Draws) or (isinstance(group, Covariances) and holed.any()):
        return np.full((group.k, len(holed)), np.nan), None
    if census is not None:
        return census.moments.count[:, group.columns], census.moments.scatter[:, group.columns]
    return np.where(holed, np.nan, model.training.mass[:, None]), None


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
        mass = source.fold(functools.partial(_posterior_mass, joint))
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
    if not has_labels(model):
        return synthesis_parameters(model)
    if model.has(StatedMixture):
        priors = Mixing.priors(model.mixture.joint)
        stated = Lines.of(*zip(*stated_parameters(model), strict=True))
        return tabulate(model, [own.withhold(True, GIVEN) for own in (priors.lines, stated)])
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
