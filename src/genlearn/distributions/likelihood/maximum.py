"""Maximum likelihood for many samples at once, and the reason where there is no estimate."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.messages import show, suggest
from genlearn.core.options import setting
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.likelihood.ascent import on_ridge
from genlearn.distributions.likelihood.members import (
    FIRST_ROUNDS,
    MOST_ROUNDS,
    FamilyObjective,
    Wall,
    as_points,
    ascend,
    columns_of,
    falls,
    irregularity,
    meets_a_pole,
    on_spike,
    with_columns,
)
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.likelihood.starts import (
    Guess,
    allowed,
    first_guess,
    guesses_for,
    held_in,
    scattered,
    spread_over,
)
from genlearn.distributions.newton import inverse_information, least_curvature, newton_step

# A long sample is first fitted on this many rows, which leaves two or three steps on them all.
_PILOT_ROWS = 2**15
# A parameter has run away if it ends this many e-folds from its start.
RUNAWAY = 7.0


@dataclass(frozen=True, eq=False)
class Maximum:
    """The estimate for each of m columns, as a `distribution` whose parameters are (m,).

    Where a column has not `converged`, they are only where the search ended, and may be NaN.
    An estimate on an end of its domain, such as an infinite size, counts as converged.
    """

    sample: Sample
    distribution: Univariate
    coordinates: Coordinates
    converged: Bools
    _value: Floats | None = None

    @property
    def params(self) -> dict[str, Floats]:
        """The free parameters, with NaN for each column that has not converged."""
        values = self.distribution.params
        return {n: np.where(self.converged, values[n], np.nan) for n in self.coordinates.names}

    @cached_property
    def log_likelihood(self) -> Floats:
        return self.sample.log_likelihood(self.distribution) if self._value is None else self._value

    @cached_property
    def on_cliff(self) -> Bools:
        """(m, q): the parameters that hold an end of the support against a value."""
        if self.distribution.regular:
            return np.zeros((len(self.converged), len(self.coordinates.names)), dtype=bool)
        lost = falls(self.sample, self.distribution, self.coordinates, 1e-7)
        return np.asarray(np.isposinf(lost).any(axis=0).T)

    @cached_property
    def inverse_information(self) -> Floats:
        """(m, q, q), in the coordinates. NaN where it is singular or does not exist."""
        at, coordinates = self.distribution, self.coordinates
        if not at.regular:
            inverse = np.full((len(self.converged), *[len(coordinates.names)] * 2), np.nan)
            if (clear := np.flatnonzero(~self.on_cliff.any(axis=1))).size:
                local = self.sample.columns(clear).expand(columns_of(at, clear), coordinates)
                inverse[clear] = inverse_information(-local.hessian)
            return inverse
        if at.smooth or (self.sample.plain and at._derivatives(self.sample.x[:1]) is not None):
            return inverse_information(-self.sample.expand(at, coordinates).hessian)
        # Differences across a kink say nothing of curvature, but the scores' scatter does.
        return inverse_information(self.sample.score_scatter(at, coordinates))

    def coordinate_covariance(self, sandwich: bool) -> tuple[Floats, Bools]:
        """With zeros for the pairs that a boundary holds, which are marked."""
        at, coordinates, inner = self.distribution, self.coordinates, self.inverse_information
        held = coordinates.on_boundary(at)
        crossed = held[:, :, None] | held[:, None, :]
        if sandwich:
            inner = inner @ np.where(crossed, 0, self.sample.score_scatter(at, coordinates)) @ inner
        return np.where(crossed, 0.0, inner), crossed

    @np.errstate(all="ignore")
    def covariance(self, *, sandwich: bool = False) -> Floats:
        """(m, q, q), of the free parameters as named, from the observed information.

        The sandwich form also holds if the family is wrong. A parameter on a boundary has NaN,
        and the others are those of the fit that holds it there.
        """
        inner, crossed = self.coordinate_covariance(sandwich)
        jacobian = np.where(crossed, 0.0, self.coordinates.jacobian(self.distribution))
        regular = self.distribution.regular or not irregularity(self.distribution, self.coordinates)
        usable = self.converged[:, None, None] & ~crossed & regular
        return np.where(usable, jacobian @ inner @ jacobian.mT, np.nan)

    @np.errstate(all="ignore")
    def stderr(self, *, sandwich: bool = False) -> dict[str, Floats]:
        variances = np.diagonal(self.covariance(sandwich=sandwich), axis1=1, axis2=2)
        return dict(zip(self.coordinates.names, np.sqrt(variances).T, strict=True))


def fixed_values(family: type[Distribution], fixed: Mapping[str, Any] | None) -> dict[str, Any]:
    """`fixed`, checked, with the defaults of the parameters that are never estimated."""
    if not isinstance(fixed, Mapping | None):
        raise ValueError(f"fixed must map parameters' names to values, not {show(fixed)}.")
    domains, values = family.domains(), family.known() | dict(fixed or {})
    for name, value in values.items():
        if name not in domains:
            raise ValueError(
                f"{family.name} has no parameter {show(name)}. {suggest(name, domains)}"
            )
        if value is None:
            example = setting("fixed", {name: 10})
            raise ValueError(f"{name} is never estimated. Give it, as in {example}.")
    return {name: family._checked(name, value) for name, value in values.items()}


def _climb(
    sample: Sample,
    start: Univariate,
    coordinates: Coordinates,
    wall: Wall | None = None,
    rounds: int = MOST_ROUNDS,
) -> Maximum:
    """Where the search runs toward an end that belongs to a domain, that end is tried itself."""
    at, value, converged = ascend(sample, start, coordinates, wall, rounds)
    drift = abs(coordinates.drift(start, at)).max(axis=1)
    doubtful = np.flatnonzero(converged & ((drift > RUNAWAY / 2) | (sample.upper is not None)))
    if doubtful.size and start.smooth and wall is None:
        # Rounding alone can make a top: far out on an endless ridge, or on the plain where
        # censored values are all but certain.
        tops = columns_of(at, doubtful)
        objective, points = (
            FamilyObjective(sample.columns(doubtful), coordinates, tops),
            as_points(tops),
        )
        information = -objective.expand(points).hessian
        covariance = inverse_information(information)
        variances = np.diagonal(covariance, axis1=1, axis2=2)
        ridge = (drift[doubtful] > RUNAWAY) & (least_curvature(information) < 1e-5)
        ridge |= on_ridge(objective, points, value[doubtful], covariance)
        converged[doubtful] = ~ridge & (variances * coordinates.unitless < 1e6).all(axis=1)
    for name, domain in zip(coordinates.names, coordinates.domains, strict=True):
        for end in domain.ends:
            rest = np.flatnonzero(~converged & (value > -np.inf))
            if rest.size:
                part = sample.columns(rest)
                limit = columns_of(at, rest)._with(**{name: np.full(rest.size, end)})
                limit, reached, found = ascend(part, limit, coordinates, wall)
                found &= reached >= value[rest] - 1e-6 - 1e-12 * abs(value[rest])
                at = with_columns(at, rest[found], columns_of(limit, found))
                value[rest[found]], converged[rest[found]] = reached[found], True
    return Maximum(sample, at, coordinates, converged & allowed(at), value)


@np.errstate(all="ignore")
def maximize(
    sample: Sample,
    family: type[Univariate],
    fixed: dict[str, Any],
    start: Univariate | None = None,
    wall: Wall | None = None,
    *,
    brief: bool = False,
) -> Maximum:
    """`fixed` is complete and checked. Its values may be (m,), as may the parameters of `start`.

    A `brief` search has one start and few rounds. In small samples a flexible family often has no
    maximum, and a full search takes twenty times as long to fail as others do to succeed.
    """
    coordinates, lenient = Coordinates(family, fixed), unchecked(family)
    sizes = [np.size(value) for value in ((start.params if start else {}) | fixed).values()]
    width = max([sample.width, *sizes])
    exact = lenient(**fixed) if not coordinates.names else None
    if exact is None and sample.plain:
        exact = lenient._estimate(sample.x, sample.weights, **fixed)
    if exact is not None:
        exact = spread_over(exact, width)
        converged = allowed(exact)
        if not family.regular or not coordinates.names:
            converged &= sample.log_likelihood(exact) > -np.inf
        return Maximum(sample, exact, coordinates, converged)
    if start is None and len(sample.x) > 4 * _PILOT_ROWS:
        rows = np.random.default_rng(0).integers(len(sample.x), size=_PILOT_ROWS)
        start = maximize(sample.rows(np.sort(rows)), family, fixed).distribution
    guesses = guesses_for(family, coordinates, start)
    if brief:
        first = spread_over(guesses[0](sample, fixed), width)
        top = _climb(sample, first, coordinates, wall, FIRST_ROUNDS)
    else:
        top = _from_each(guesses, sample, coordinates, fixed, width, wall, warm=start is not None)
    return top if sample.plain or start is not None else _highest(top, family, fixed)


def _highest(top: Maximum, family: type[Univariate], fixed: dict[str, Any]) -> Maximum:
    """Look for higher maxima where a parameter tends to a limiting family, as `df` does.

    Censored values give only a rough start, and the limit is a maximum that draws from afar.
    """
    coordinates, sample = top.coordinates, top.sample
    if len(coordinates.names) < 2 or not any(domain.ends for domain in coordinates.domains):
        return top
    inside = top.converged & ~coordinates.on_boundary(top.distribution).any(axis=1)
    if len(coordinates.names) == 2 and inside.all():
        return top
    at, value, converged = top.distribution, top.log_likelihood.copy(), top.converged.copy()
    for start in scattered(family, sample, fixed):
        again = _climb(sample, spread_over(start, len(value)), coordinates)
        better = again.converged & (again.log_likelihood > value + 1e-6)
        at = with_columns(at, better, columns_of(again.distribution, better))
        value[better], converged[better] = again.log_likelihood[better], True
    return Maximum(sample, at, coordinates, converged, value)


def _from_each(
    guesses: list[Guess],
    sample: Sample,
    coordinates: Coordinates,
    fixed: dict[str, Any],
    width: int,
    wall: Wall | None,
    *,
    warm: bool,
) -> Maximum:
    """Climb from each guess in turn, in the columns that have not yet converged.

    A `warm` first guess is a nearby estimate. If another ends just as high, both are on an endless
    ridge, which further guesses would only walk again.
    """
    first = _climb(sample, spread_over(guesses[0](sample, fixed), width), coordinates, wall)
    at, value, converged = first.distribution, first.log_likelihood, first.converged
    tied = np.zeros(width, dtype=bool)
    for guess in guesses[1:]:
        rest = np.flatnonzero(~converged & ~tied)
        if not rest.size:
            break
        part = sample.columns(rest)
        start = spread_over(guess(part, held_in(fixed, rest)), rest.size)
        again = _climb(part, start, coordinates, wall)
        rise = again.log_likelihood - value[rest]
        better, tied[rest] = again.converged | (rise > 1e-6), warm & (abs(rise) < 1e-6)
        at = with_columns(at, rest[better], columns_of(again.distribution, better))
        value[rest[better]], converged[rest] = again.log_likelihood[better], again.converged
    return Maximum(sample, at, coordinates, converged, value)


def estimate_columns(
    x: Floats,
    family: type[Univariate],
    *,
    weights: Floats | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> Maximum:
    """Fit each column of `x` (n, m) by itself. One that has no estimate has not converged."""
    inside = family.support.contains(x).all(axis=0)
    x = x if inside.all() else np.where(inside, x, np.nan)
    return maximize(Sample(x, weights), family, fixed_values(family, fixed))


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
    lower, upper = sample.x, sample.upper_bounds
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
        "On this boundary it has no standard error or Wald interval, but has the default one."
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
