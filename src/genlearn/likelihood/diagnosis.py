"""Saying why a column has no estimate, or why the usual theory does not hold for one."""

import functools
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from genlearn.core.messages import show
from genlearn.core.newton import newton_step
from genlearn.distributions import Univariate
from genlearn.likelihood.ends import irregularity, meets_a_pole
from genlearn.likelihood.guesses import first_guess
from genlearn.likelihood.maximum import RUNAWAY, Maximum
from genlearn.likelihood.members import on_spike
from genlearn.likelihood.sample import Sample

_LIMITS = {
    ("negative_binomial", "size"): "the counts vary no more than Poisson counts do",
    ("student_t", "df"): "the tails are no heavier than the normal's",
    ("zero_inflated_poisson", "zero"): "there are no more zeros than Poisson counts have",
}
KINKED = "The likelihood has kinks, so expected information stands in for the observed."
UNBOUNDED = (
    "the likelihood has no maximum: it grows without bound as an infinite density moves on to one "
    "of the values. Fix the parameter that moves it, such as a shift, or choose another family."
)
_SINGULAR = (
    "The information matrix is singular: the data do not tell these parameters from others that "
    "fit as well, so there are no standard errors. Fix a parameter, or choose a simpler family."
)


def degeneracy(sample: Sample) -> str | None:
    """What about the values themselves leaves most families without a maximum."""
    lower, upper = sample.x, sample.x if sample.upper is None else sample.upper
    if lower.min() == upper.max():
        return f"the values are constant (all are {show(lower[0, 0])}), and so have no spread"
    if np.isposinf(upper).all() or np.isneginf(lower).all():
        return "every value is censored on the same side, so nothing bounds them on the other"
    if lower.max() <= upper.min():
        return f"the censored values could all be {show(upper.min())}, and so have no spread"
    return None


def _listed(at: Univariate, names: Iterable[str]) -> str:
    return ", ".join(f"{name} = {at.params[name][0]:.4g}" for name in names)


class NoEstimateError(ValueError):
    """A family has no estimate for a column; `reason` says why without naming either."""

    reason: str

    @classmethod
    def of(cls, subject: str, family: str, reason: str) -> Self:
        error = cls(f"{subject} has no {family} estimate: {reason}")
        error.reason = reason
        return error


@np.errstate(all="ignore")
def explain_failure(top: Maximum, subject: str) -> str:
    """Raise ValueError if there is no estimate. Return a remark if there are many, equally good."""
    at, sample, coordinates = top.distribution, top.sample, top.coordinates
    failure = functools.partial(NoEstimateError.of, subject, at.name)
    if coordinates.names and (cause := degeneracy(sample)):
        remedy = "Add data or fix a parameter."
        if sample.upper is not None and np.isposinf(sample.upper).all():
            remedy = (
                "Without failures, an exponential or a Weibull of fixed shape still has limits."
            )
        raise failure(f"{cause}. The likelihood has no finite maximum. {remedy}")
    fixed = {name: value for name, value in at.params.items() if name not in coordinates.names}
    if not top.log_likelihood[0] > -np.inf:
        held = f" ({_listed(at, fixed)})" if fixed else ""
        impossible = sample.representatives()[~np.isfinite(sample.terms(at))]
        example = f", such as {show(impossible[0])}," if impossible.size else ""
        raise failure(
            f"some values{example} are impossible under all the parameters that were "
            f"tried. Check the fixed parameters{held}, and the family's support."
        )
    if meets_a_pole(sample, coordinates, at) or (
        not at.smooth and on_spike(sample, at, coordinates)[0]
    ):
        raise failure(f"{UNBOUNDED} The search ended at {_listed(at, coordinates.names)}.")
    drift = coordinates.drift(first_guess(type(at), sample, fixed), at)[0]
    courses = [
        f"{name} goes to {domain.high if moved > 0 else domain.low:g}"
        for name, domain, moved in zip(coordinates.names, coordinates.domains, drift, strict=True)
        if abs(moved) > RUNAWAY
    ]
    gain = newton_step(sample.expand(at, coordinates), coordinates.unitless).gain[0]
    if not courses and at.smooth and gain < 1e-6:
        return _SINGULAR
    reached, remedy = _listed(at, coordinates.names), "Fix a parameter, or choose another family."
    if not courses and at.smooth and type(at)._derivatives is Univariate._derivatives:
        remedy += " If its likelihood has kinks, the family must set smooth = False."
    course = f"it still rises as {' and '.join(courses)}" if courses else "it did not converge"
    raise failure(
        f"the likelihood has no finite maximum in reach; {course} (the search ended at "
        f"{reached}). {at._irregularity() or remedy}"
    )


def at_limit(member: Univariate, name: str) -> str:
    cause = _LIMITS.get((member.name, name), "")
    return (
        f"{name} is at its limit of {member.params[name]:g}{cause and ': '}{cause}. "
        "On this boundary it has no standard error or Wald interval; use the profile."
    )


def irregularities(top: Maximum, member: Univariate) -> Iterator[str]:
    """Each way in which the regularity conditions fail at the estimate `member`."""
    names = top.coordinates.names
    if not (names and top.converged[0]):
        return
    for name, held in zip(names, top.coordinates.on_boundary(member), strict=True):
        if held:
            yield at_limit(member, name)
    if (reason := irregularity(member, top.coordinates)) is not None:
        yield reason
    elif np.isnan(top.inverse_information).any():
        yield _SINGULAR
    elif member.regular and not member.smooth:
        yield KINKED
