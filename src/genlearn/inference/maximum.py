"""Maximum likelihood for many samples at once, each a column of an array."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core import Bools, Distribution, Floats, Univariate
from genlearn.core.coordinates import Coordinates
from genlearn.core.messages import show, suggest
from genlearn.core.newton import inverse_information
from genlearn.core.parameters import unchecked
from genlearn.core.starts import start_by_trial, start_from_values, typical_values
from genlearn.inference.ascent import columns_of, newton_ascent, simplex_ascent, with_columns
from genlearn.inference.likelihood import Sample

# A long sample is first fitted on this many rows, which leaves two or three steps on them all.
_PILOT_ROWS = 2**14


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
    def inverse_information(self) -> Floats:
        """(m, q, q), in the coordinates. NaN where it is singular or does not exist."""
        if not self.distribution.regular:
            return np.full((len(self.converged), *[len(self.coordinates.names)] * 2), np.nan)
        at, coordinates = self.distribution, self.coordinates
        if at.smooth or self.sample.plain:
            return inverse_information(-self.sample.expand(at, coordinates).hessian)
        # Differences across a kink say nothing of curvature, but the scores' scatter does.
        return inverse_information(self.sample.score_scatter(at, coordinates))

    def _coordinate_covariance(self, sandwich: bool) -> tuple[Floats, Bools]:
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
        inner, crossed = self._coordinate_covariance(sandwich)
        jacobian = np.where(crossed, 0.0, self.coordinates.jacobian(self.distribution))
        usable = self.converged[:, None, None] & ~crossed
        return np.where(usable, jacobian @ inner @ jacobian.mT, np.nan)

    @np.errstate(all="ignore")
    def stderr(self, *, sandwich: bool = False) -> dict[str, Floats]:
        variances = np.diagonal(self.covariance(sandwich=sandwich), axis1=1, axis2=2)
        return dict(zip(self.coordinates.names, np.sqrt(variances).T, strict=True))

    def delta_error(self, function: Callable[[Univariate], Floats], *, sandwich: bool) -> float:
        """The standard error of a function of the one column's estimate, by the delta method."""
        covariance = self._coordinate_covariance(sandwich)[0][0]
        sizes = np.sqrt(np.diagonal(covariance)) / 1000 + np.finfo(np.float64).tiny
        steps = (self.coordinates.moved(self.distribution, s * np.diag(sizes)) for s in (1, -1))
        slope = np.subtract(*map(function, steps)) / (2 * sizes)
        return float(np.sqrt(slope @ covariance @ slope))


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
            raise ValueError(f"{name} is never estimated. Give it, as in fixed={{{name!r}: 10}}.")
    return {name: family._checked(name, value) for name, value in values.items()}


def _spread_over(member: Univariate, width: int) -> Univariate:
    return member._with(**{n: np.broadcast_to(v, width).copy() for n, v in member.params.items()})


def _allowed(member: Univariate) -> Bools:
    inside = [domain.contains(member.params[name]) for name, domain in member.domains().items()]
    return np.asarray(np.all(inside, axis=0))


def _start(
    sample: Sample, family: type[Univariate], fixed: dict[str, Any], width: int
) -> Univariate:
    """The family's own start, or one by trial in the columns where that is impossible."""
    x, support = sample.representatives(), family.support
    if sample.upper is not None:
        x = np.ceil(x) if support.whole else x
        x = np.where(support.contains(x), x, np.median(x[support.contains(x)], keepdims=True))
    start = _spread_over(start_from_values(family, x, sample.weights, fixed), width)
    usable = _allowed(start) & (sample.log_likelihood(start) > -np.inf)
    if not sample.plain:
        usable &= ~Coordinates(family, fixed).on_boundary(start).any(axis=1)
    if usable.all():
        return start
    typical = typical_values(x, sample.weights)
    if sample.upper is not None:
        # The values' bounds may all be alike, and yet the values lie on both sides of them.
        reach = np.where(typical[-1] > typical[0], typical[-1] - typical[0], abs(typical[0]) + 1)
        typical[0] = np.maximum(typical[0] - reach, (typical[0] + support.low) / 2)
        typical[-1] = np.minimum(typical[-1] + reach, (typical[-1] + support.high) / 2)
        typical = np.ceil(typical) if support.whole else typical
    typical = np.broadcast_to(typical, (len(typical), width))[:, ~usable]
    held = {name: np.broadcast_to(value, width)[~usable] for name, value in fixed.items()}
    return with_columns(start, ~usable, start_by_trial(family, typical, held))


def _climb(sample: Sample, start: Univariate, coordinates: Coordinates) -> Maximum:
    """Where the search runs toward an end that belongs to a domain, that end is tried itself."""
    ascend = newton_ascent if start.smooth else simplex_ascent
    at, value, converged = ascend(sample, start, coordinates)
    for name, domain in zip(coordinates.names, coordinates.domains, strict=True):
        for end in domain.ends:
            rest = np.flatnonzero(~converged & (value > -np.inf))
            if rest.size:
                part = sample.columns(rest)
                limit = columns_of(at, rest)._with(**{name: np.full(rest.size, end)})
                limit, reached, found = ascend(part, limit, coordinates)
                found &= reached >= value[rest] - 1e-7 - 1e-12 * abs(value[rest])
                at = with_columns(at, rest[found], columns_of(limit, found))
                value[rest[found]], converged[rest[found]] = reached[found], True
    return Maximum(sample, at, coordinates, converged & _allowed(at), value)


@np.errstate(all="ignore")
def maximize(
    sample: Sample, family: type[Univariate], fixed: dict[str, Any], start: Univariate | None = None
) -> Maximum:
    """`fixed` is complete and checked. Its values may be (m,), as may the parameters of `start`."""
    coordinates, lenient = Coordinates(family, fixed), unchecked(family)
    sizes = [np.size(value) for value in ((start.params if start else {}) | fixed).values()]
    width = max([sample.width, *sizes])
    exact = lenient(**fixed) if not coordinates.names else None
    if exact is None and sample.plain:
        exact = lenient._estimate(sample.x, sample.weights, **fixed)
    if exact is not None:
        exact = _spread_over(exact, width)
        converged = _allowed(exact)
        if not family.regular or not coordinates.names:
            converged &= sample.log_likelihood(exact) > -np.inf
        return Maximum(sample, exact, coordinates, converged)
    if start is None and len(sample.x) > 4 * _PILOT_ROWS:
        rows = np.random.default_rng(0).integers(len(sample.x), size=_PILOT_ROWS)
        start = maximize(sample.rows(np.sort(rows)), family, fixed).distribution
    # No step leaves a boundary, so a start that lies on one could never be corrected.
    if start is not None and not coordinates.on_boundary(start).any():
        found = _climb(sample, _spread_over(start._with(**fixed), width), coordinates)
        if found.converged.all():
            return found
        fresh = _climb(sample, _start(sample, family, fixed, width), coordinates)
        return _better(found, fresh)
    return _climb(sample, _start(sample, family, fixed, width), coordinates)


def _better(first: Maximum, second: Maximum) -> Maximum:
    higher = second.log_likelihood > first.log_likelihood
    swap = np.where(first.converged == second.converged, higher, second.converged)
    at = with_columns(first.distribution, swap, columns_of(second.distribution, swap))
    value = np.where(swap, second.log_likelihood, first.log_likelihood)
    return Maximum(first.sample, at, first.coordinates, first.converged | second.converged, value)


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
