"""From observations with covariates or exposure to their fit, or to why there is none."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from genlearn.core import Floats, progress
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.options import option_name
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.fits.covariates import Covariate, Design, stem, usual_parameters
from genlearn.fits.observations import Observations
from genlearn.fits.regression_fit import RegressionFit, labelled_terms
from genlearn.likelihood.coefficients import Coefficients, maximize_regression
from genlearn.likelihood.diagnosis import KINKED, UNBOUNDED, NoEstimateError, at_limit, degeneracy
from genlearn.likelihood.ends import has_threshold, irregularity
from genlearn.likelihood.guesses import first_guess
from genlearn.likelihood.regression import RowTerms
from genlearn.likelihood.sample import Sample


def _by_parameter(
    observations: Observations, family: type[Univariate], fixed: dict[str, Any]
) -> dict[str, list[Covariate]]:
    free, found = Coordinates(family, fixed).names, dict[str, list[Covariate]]()
    if not free:
        raise ValueError("Every parameter is fixed, which leaves none for covariates or exposure.")
    for key, columns in observations.covariates.items():
        if key in fixed:
            raise ValueError(f"{key} is fixed, so it cannot depend on covariates.")
        names = [name for name in free if key in (name, stem(name))]
        if key is not None and not names:
            raise ValueError(f"{family.name} has no parameter {show(key)}. {suggest(key, free)}")
        for name in names or usual_parameters(family, fixed):
            found.setdefault(name, []).extend(own.within(observations.counted) for own in columns)
    return found


def _exposed(family: type[Univariate]) -> tuple[str, ...]:
    names = tuple(name for name in family.domains() if stem(name) in ("rate", "mean", "mu"))
    if not (names and family.support.whole):
        raise ValueError(
            f"exposure multiplies the rate or the mean of counts, and {family.name} has neither. "
            'Choose "poisson", "negative_binomial" or "zero_inflated_poisson".'
        )
    return names


def _one_sided_rows(sample: Sample, member: Univariate) -> Iterator[tuple[Any, str]]:
    """Rows that ever more extreme parameters fit ever better, with what a group of them has."""
    x, upper = sample.x[:, 0], (sample.x if sample.upper is None else sample.upper)[:, 0]
    yield np.isposinf(upper), "no failures: all its values are censored"
    yield np.isneginf(x), "only values below their limits"
    if member.support.whole:
        least, most = (np.ravel(end)[0] for end in member._bounds())
        yield upper <= least, f"only the value {least:g}"
        yield x >= most, f"only the value {most:g}"


def _empty_level(
    sample: Sample, member: Univariate, column: Covariate, values: Floats
) -> str | None:
    """A level, or one of a column's two numbers, whose coefficient would be infinite."""
    if column.levels is None:
        # The first few values settle it for most columns.
        if any(len(np.unique(part)) > 2 for part in (values[:50], values)):
            return None
        distinct, codes = np.unique(values, return_inverse=True)
    else:
        distinct, codes = np.arange(len(column.levels), dtype=float), values.astype(np.intp)
    for rows, words in _one_sided_rows(sample, member):
        if not rows.all() and (lost := distinct[np.bincount(codes, ~rows) == 0]).size:
            levels = show_all(column.levels[int(j)] if column.levels else j for j in lost.tolist())
            return (
                f"{'the level' if lost.size == 1 else 'each of the levels'} {levels} of "
                f"{show(column.name)} has {words}, so its effect has no finite estimate. Merge it "
                "with another level, or leave its rows out."
            )
    return None


def _runaway(top: Coefficients, designs: dict[str, Design]) -> str:
    """Why the search found no maximum, naming the terms that went farthest."""
    if not top.log_likelihood > -np.inf:
        return "some values are impossible under all the parameters that were tried."
    if top.collapsed:
        return "one component is left with only a few rows. Choose fewer components."
    if top.at_pole:
        return UNBOUNDED
    drifts: dict[str, float] = {}
    for name, place in top.objective.places.items():
        moved = (top.point - top.start)[place]
        if name in designs:
            design = designs[name]
            spreads = np.linalg.norm(np.linalg.inv(design.whitening), axis=1)
            effects = abs(design.whitening.T @ moved[1:]) * spreads
            drifts |= {f"{name}[{t}]": e for t, e in zip(design.terms[1:], effects, strict=True)}
        else:
            drifts[name] = abs(moved[0])
    far = [label for label, drift in drifts.items() if not drift < max(drifts.values()) / 2]
    return (
        f"the likelihood has no finite maximum in reach; the search ran off in {show_all(far)}. "
        "That happens where covariates fit the values exactly, or separate failures from survivors "
        "or zeros from other counts, and where the family does not suit. Leave out a covariate, "
        "fix a parameter, or choose another family."
    )


@np.errstate(all="ignore")
def fit_with_covariates(
    observations: Observations, family: type[Univariate], fixed: dict[str, Any]
) -> RegressionFit:
    """`fixed` is complete and checked."""
    counted, coordinates = observations.counted, Coordinates(family, fixed)
    columns = _by_parameter(observations, family, fixed)
    exposed = () if observations.exposure is None else _exposed(family)
    sample = observations.sample_for(family, fixed, tally=False)
    guess = first_guess(family, sample.rows(slice(None, None, 1 + len(sample.x) // 1000)), fixed)
    if not family.smooth and not family.regular and irregularity(guess, coordinates):
        raise ValueError(
            f"The {family.name} family takes covariates only once the ends of its support are "
            f"known. Give the parameters that set them in {option_name('fixed')}, or choose "
            "another family."
        )

    def failure(reason: str) -> NoEstimateError:
        return NoEstimateError.of(observations.subject, family.name, reason)

    designs, terms = {}, {}
    rows: Any = slice(None) if counted.all() else counted
    for name, own in columns.items():
        designs[name], terms[name] = Design.of(own, counted)
        for column in own:
            if reason := _empty_level(sample, guess, column, column.values[rows]):
                raise failure(reason)
    labels = labelled_terms(coordinates.names, designs)
    exposure = None if observations.exposure is None else observations.exposure[counted]
    with progress.task("Fitting coefficients"):
        top = maximize_regression(sample, RowTerms(terms, exposure, exposed), family, fixed)
    if not top.converged:
        cause = degeneracy(sample)
        raise failure(f"{cause}. Add data." if cause else _runaway(top, designs))
    if not counted.all():
        terms = {
            name: own.lines({c.name: c.values for c in own.columns})
            for name, own in designs.items()
        }
    params = top.objective.members(top.point[None], RowTerms(terms)).params
    member = unchecked(family)(**{name: np.squeeze(value) for name, value in params.items()})
    fitted = member._with(**{n: v[counted] for n, v in member.params.items() if np.ndim(v)})
    irregular, remarks = irregularity(fitted, coordinates), observations.notes()
    remarks += [
        at_limit(member, n) for n, j in top.objective.places.items() if np.isinf(top.point[j]).any()
    ]
    remarks += (
        [irregular] if irregular else [KINKED] if family.regular and not family.smooth else []
    )
    remarks += _reading(family, designs, exposed)
    return RegressionFit(
        distribution=member,
        log_likelihood=top.log_likelihood,
        n=float(sample.total[0]),
        free=tuple(labels),
        column=observations.name,
        _remarks=tuple(remarks),
        _top=top,
        _designs=designs,
        _counted=counted,
        _irregularity=irregular,
        _profiled=not irregular or has_threshold(fitted, coordinates.names),
    )


def _reading(
    family: type[Univariate], designs: dict[str, Design], exposed: tuple[str, ...]
) -> Iterator[str]:
    """How to read the coefficients."""
    for name, design in designs.items():
        domain = family.domains()[name]
        link = "log" if np.isinf(domain.high - domain.low) else "logit"
        bases = [f"{own.name}={own.levels[0]}" for own in design.columns if own.levels]
        against = f", with {', '.join(bases)} as the base" if bases else ""
        if domain.bounded or bases:
            yield f"Terms add up to {f'{link}({name})' if domain.bounded else name}{against}."
    yield from (f"{name} is per unit of exposure." for name in exposed)
