"""Confidence limits for a fit to one column, by each method, with or without covariates.

The method "auto" takes the first of these that applies: robust limits under sampling weights or
clusters; exact limits; Wald's, where many rows make them as good as the profile's; the modified
likelihood root; the profile.
"""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats
from genlearn.distributions import Domain, Univariate, families
from genlearn.distributions.likelihood.profile import (
    Linear,
    PointFunction,
    Region,
    Wanted,
    normal_point,
)
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.quadrature import invert
from genlearn.fits.exact import normal_quantile_limits, one_parameter_limits
from genlearn.fits.goodness import percentiles, replicate, resampled
from genlearn.fits.observations import effective_scale
from genlearn.fits.result import Fit, Function, Quantity, Request

LEAST_SQUARES = families.Normal, families.LogNormal
# In the values or their logarithms these are families of location and scale, or all but so.
LOCATION_AND_SCALE = (
    *LEAST_SQUARES,
    *(families.Weibull, families.LogLogistic, families.Gumbel, families.Exponential),
    *(families.Gamma, families.InverseGaussian, families.Beta),
)
# With so many values behind each estimate, a sample is large.
MANY = 100
# Beyond this, each step of a profile costs more than a whole ordinary fit.
MOST_PROFILED = 60

# From points (m, p) to their members, whose parameters broadcast to (rows, m).
Members = Callable[[Floats], Univariate]


@dataclass(frozen=True)
class Target:
    """What limits are wanted for: a `value` in `domain`, which is `linked` on the whole line.

    It may be a free `parameter`. If it is the quantile `share` of a normal or lognormal member,
    `location` is that member's mean on the same linked scale.
    """

    linked: PointFunction
    value: PointFunction
    domain: Domain
    parameter: str | None = None
    share: float | None = None
    location: PointFunction | None = None

    @classmethod
    def of_parameter(cls, name: str, linked: Linear, domain: Domain) -> "Target":
        value = (lambda at: domain.constrained(linked(at))) if domain.bounded else linked
        return cls(linked, value, domain, name, 0.5, linked)

    @classmethod
    def of_quantity(cls, quantity: Quantity, members: Members) -> "Target":
        def of_points(function: Function) -> PointFunction:
            return lambda at: np.broadcast_to(function(members(at)), (1, len(at)))[0]

        location = of_points(lambda member: next(iter(member.params.values())))
        functions = of_points(quantity.linked), of_points(quantity.value)
        return cls(*functions, quantity.domain, None, quantity.share, location)


def constrained(targets: Sequence[Target], limits: Floats) -> Floats:
    pairs = zip(targets, limits.T, strict=True)
    return np.array([target.domain.constrained(pair) for target, pair in pairs]).T


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ColumnFit(Fit):
    """A fit whose uncertainty comes from the `Region` around one peak."""

    @property
    @abstractmethod
    def _region(self) -> Region: ...

    @property
    @abstractmethod
    def _sample(self) -> Sample: ...

    @property
    @abstractmethod
    def _parameters(self) -> list[Target]:
        """The free parameters or their coefficients, in order."""

    @abstractmethod
    def _profile_of(self, targets: Sequence[Target], asked: Request) -> Floats:
        """(2, k): plain profile limits, with NaN where there are none."""

    @abstractmethod
    def _refitted(self, weights: Floats) -> tuple[Floats, Bools]:
        """The maximum for each column of `weights` (n, m), and which of them were found."""

    @abstractmethod
    def _members(self, points: Floats) -> Univariate:
        """For the fit's own rows."""

    @abstractmethod
    def _points_at(self, values: Floats) -> Floats:
        """Those at which the only free parameter has these values."""

    @property
    def _exposure(self) -> Floats | float | None:
        """Of the rows; None if they differ in more than that."""
        return 1.0

    def __getstate__(self) -> dict[str, Any]:
        # Those are closures, and quickly made again.
        return {name: value for name, value in vars(self).items() if name != "_parameters"}

    # Errors.

    @property
    def _robust(self) -> bool:
        return self._inputs is not None and bool(self._inputs.robust)

    @cached_property
    def _residual_df(self) -> float | None:
        """If the fit is that of least squares: free means, one free variance, and exact values."""
        member, names = self.distribution, [target.parameter for target in self._parameters]
        if not (isinstance(member, LEAST_SQUARES) and self._sample.plain and len(names) > 1):
            return None
        return self.n - len(names) + 1 if names[-1] == member.estimable()[1] else None

    @property
    def _wald_df(self) -> float:
        """The degrees of freedom of the standard errors."""
        return np.inf

    @property
    def _f_df(self) -> float | None:
        """The residual degrees of freedom, if tests of the location follow the F distribution."""
        return self._residual_df

    @property
    def _complete_df(self) -> float:
        if self._robust:
            return float(self._inputs.n_units - 1)
        return self._residual_df or super()._complete_df

    @cached_property
    def _units(self) -> Any:
        """A sparse matrix (units, n) of the rows in each cluster; else each row is a unit."""
        given, n = self._inputs, len(self._sample.x)
        clusters = np.arange(n) if given.cluster is None else given.cluster[given.counted]
        places = np.unique(clusters, return_inverse=True)[1]
        return scipy.sparse.csr_array((np.ones(n), (places, np.arange(n))))

    def _gradients(self, functions: Sequence[PointFunction]) -> Floats:
        top = self._region.top
        slopes = np.array([self._region.gradient(function, top.point) for function in functions])
        return np.where(np.diagonal(top.covariance()) == 0, 0.0, slopes)

    def _influences(self, gradients: Floats) -> Floats:
        """(k, units): parts whose squares add up to each estimate's sandwich variance."""
        top, weights = self._region.top, self._sample.frequencies[:, 0]
        parts = gradients @ top.covariance() @ top.row_scores()
        if not self._robust:
            return np.asarray(parts * np.sqrt(weights))
        count, n = self._units.shape
        # The usual corrections for the estimates' own pull on the residuals.
        factor = count / (count - 1)
        if self._residual_df is not None and (n := n if self._inputs.sampled else self.n):
            factor *= (n - 1) / max(n - self.n_parameters + 1, 1)
        return np.asarray((parts * weights) @ self._units.T * np.sqrt(factor))

    def _covariance_of(self, gradients: Floats, sandwich: bool) -> Floats:
        if sandwich or self._robust:
            influences = self._influences(gradients)
            return influences @ influences.T
        unbiased = self.n / self._wald_df if self._wald_df < np.inf else 1.0
        return np.asarray(unbiased * gradients @ self._region.top.covariance() @ gradients.T)

    @np.errstate(all="ignore")
    def _covariance(self, sandwich: bool) -> Floats:
        if not (self.free and self.converged and self._regular):
            return np.full((len(self.free),) * 2, np.nan)
        pairs = zip(self._domains(), self._estimates, strict=True)
        slopes = np.array([domain.slope(value) for domain, value in pairs])
        slopes = np.where((slopes > 0) & (slopes < np.inf), slopes, np.nan)
        gradients = self._gradients([target.linked for target in self._parameters])
        return np.asarray(np.outer(slopes, slopes) * self._covariance_of(gradients, sandwich))

    def _delta_method(
        self, functions: Sequence[PointFunction], sandwich: bool
    ) -> tuple[Floats, Floats, Floats | float]:
        """Each function's estimate, its standard error, and that error's degrees of freedom."""
        top = self._region.top
        estimates = np.array([function(top.point[None])[0] for function in functions])
        if not (self.converged and self._regular):
            return estimates, np.full(len(functions), np.nan), np.inf
        gradients = self._gradients(functions)
        if not (sandwich or self._robust):
            unbiased = self.n / self._wald_df if self._wald_df < np.inf else 1.0
            variances = unbiased * (gradients @ top.covariance() * gradients).sum(axis=1)
            return estimates, np.sqrt(variances), self._wald_df
        squares = self._influences(gradients) ** 2
        # Satterthwaite's: a variance that a few units dominate is itself uncertain.
        count = squares.shape[1]
        df = np.fmin(2 * count * squares.mean(axis=1) ** 2 / squares.var(axis=1), count - 1)
        return estimates, np.sqrt(squares.sum(axis=1)), df if self._robust else np.inf

    # Limits.

    def _limits(self, asked: Request) -> Floats:
        return self._limits_of(self._parameters, asked)

    @np.errstate(all="ignore")
    def _limits_of(self, targets: Sequence[Target], asked: Request) -> Floats:
        if asked.method == "bootstrap":
            return self._percentiles(targets, asked)
        if asked.method not in ("auto", "profile"):
            return self._wald(targets, asked)
        if asked.method == "profile":
            self._require_likelihood('The method "profile"', 'Use "auto" or "bootstrap".')
            return self._profile_of(targets, asked)
        limits = np.full((2, len(targets)), np.nan)
        steps = (self._exact, self._large_sample, self._modified, self._profile_of)
        for step in (self._wald, self._exact) if self._robust else steps:
            rest = np.flatnonzero(np.isnan(limits).any(axis=0))
            if rest.size and self.converged:
                some = targets if rest.size == len(targets) else [targets[j] for j in rest.tolist()]
                found = step(some, asked)
                limits[:, rest] = np.where(np.isnan(limits[:, rest]), found, limits[:, rest])
        return limits

    def _wald(self, targets: Sequence[Target], asked: Request) -> Floats:
        linked = asked.method in ("auto", "wald_link")
        functions = [target.linked if linked else target.value for target in targets]
        estimates, errors, df = self._delta_method(functions, asked.method == "sandwich")
        top = self._region.top
        held = [t.parameter and np.isinf(t.linked(top.point[None])[0]) for t in targets]
        held = np.array(held, dtype=bool) | (not top.covariance().any())
        limits = asked.around(estimates, np.where(held, np.nan, errors), df)
        return constrained(targets, limits) if linked else limits

    def _exact_points(self, tails: Floats) -> Floats | None:
        """Those at the exact limits of the only parameter, if it has any."""
        if self.n_parameters != 1 or self._exposure is None:
            return None
        sample, name = self._sample, str(self._parameters[0].parameter)
        if self._robust:
            # Without any event nothing shows how alike a cluster's rows are, so each counts once.
            weights = sample.frequencies
            sample = dataclasses.replace(
                sample, weights=weights * effective_scale(self._units @ weights[:, 0])
            )
        values = one_parameter_limits(self._unit_member, name, sample, self._exposure, tails)
        return None if values is None else self._points_at(values)

    @property
    def _unit_member(self) -> Univariate:
        """One with the fixed parameters, at an exposure of 1."""
        member: Univariate = self.distribution
        return member

    def _exact(self, targets: Sequence[Target], asked: Request) -> Floats:
        if (points := self._exact_points(asked.tails)) is not None:
            return np.sort([target.value(points) for target in targets]).T
        limits, df = np.full((2, len(targets)), np.nan), self._residual_df
        if df is None or self._robust:
            return limits
        top, variance = self._region.top, self._estimates[-1] * self.n / df
        for j, target in enumerate(targets):
            if target.parameter == self.free[-1]:
                limits[:, j] = variance * df / scipy.special.chdtri(df, asked.tails)
            elif target.share is not None and target.location is not None:
                (slope,) = self._gradients([target.location])
                (mean,) = target.location(top.point[None])
                error = np.sqrt(slope @ top.covariance() @ slope * self.n / df)
                found = normal_quantile_limits(
                    mean, error, variance**0.5, df, target.share, asked.tails
                )
                limits[:, j] = target.domain.constrained(found)
        return limits

    def _is_quadratic(self, targets: Sequence[Target]) -> Bools:
        """Where a profile would be slow, and would all but equal Wald's limits."""
        return np.zeros(len(targets), dtype=bool)

    def _large_sample(self, targets: Sequence[Target], asked: Request) -> Floats:
        if not (quadratic := self._is_quadratic(targets)).any():
            return np.full((2, len(targets)), np.nan)
        return np.where(quadratic, self._wald(targets, asked), np.nan)

    @cached_property
    def _is_small(self) -> bool:
        """Whether the likelihood root needs modifying, in a family whose modification is known."""
        sample = self._sample
        known = isinstance(self.distribution, LOCATION_AND_SCALE) and sample.floor is None
        seen = 1.0 if sample.upper is None else np.isfinite(sample.x + sample.upper)
        count = float((sample.frequencies * seen).sum())
        return known and count < MANY * self.n_parameters and self.n_parameters <= MOST_PROFILED

    def _modified(self, targets: Sequence[Target], asked: Request) -> Floats:
        limits = np.full((2, len(targets)), np.nan)
        if not self._is_small:
            return limits
        z = normal_point(asked.central)
        sides = [side for side, name in ((-1, "upper"), (1, "lower")) if asked.side != name]
        wanted: list[Wanted] = [(target.linked, side) for side in sides for target in targets]
        # The modification is exact for complete values. Under censoring it may only widen.
        found, roots = self._region.modified_extremes(
            wanted, z, z / 10 if self._sample.plain else z
        )
        limits[:] = [[-np.inf], [np.inf]]
        limits[np.greater(sides, 0).astype(int)] = found.reshape(len(sides), -1)
        limits = constrained(targets, limits)
        for k in np.flatnonzero(np.isnan(found) & (roots != z)).tolist():
            row, j = int(wanted[k][1] > 0), k % len(targets)
            level = min(scipy.special.erf(roots[k] / np.sqrt(2)), 1 - 1e-12)
            limits[row, j] = self._profile_of([targets[j]], Request(level))[row, 0]
        return limits

    def _percentiles(self, targets: Sequence[Target], asked: Request) -> Floats:
        # Resampling can never reach beyond the extremes that an irregular estimate rests on.
        if not (self.converged and self._regular):
            return np.full((2, len(targets)), np.nan)
        rng, weights = np.random.default_rng(asked.rng), self._sample.frequencies

        def draw(count: int) -> Floats:
            if self._robust:
                drawn = resampled(np.ones(self._units.shape[0]), count, rng) @ self._units
                points, found = self._refitted(weights * drawn.T)
            else:
                points, found = self._refitted(resampled(weights[:, 0], count, rng).T)
            return np.where(found, [target.value(points) for target in targets], np.nan).T

        cells = self._region.top.objective.cells
        return percentiles(replicate(draw, asked.repeats, cells), asked.central)

    # Limits for a new value.

    @cached_property
    @np.errstate(all="ignore")
    def _confidence(self) -> tuple[Floats, Floats]:
        """Points and their weights, which stand for the doubt in the parameters.

        In a small sample they are drawn from a wide t and weighted by the likelihood. Averaging
        over those is exact in families of location and scale. Otherwise they are normal.
        """
        from scipy import stats

        top, q = self._region.top, len(self._parameters)
        small = self._is_small and not self._robust
        count, df = (4096, 5.0) if small else (256, np.inf)
        if (exact := self._exact_points((np.arange(count) + 0.5) / count)) is not None:
            return exact, np.full(count, 1 / count)
        shares = stats.qmc.Sobol(q + 1, rng=0).random(count // 2).clip(1e-9, 1 - 1e-9)
        draws = scipy.special.ndtri(shares[:, 1:])
        if small:
            draws *= np.sqrt(df / scipy.special.chdtri(df, shares[:, :1]))
        draws = np.r_[draws, -draws]
        values, vectors = np.linalg.eigh(self._covariance_of(np.eye(q), sandwich=False))
        steps = draws * np.sqrt(values.clip(0)) @ vectors.T
        points, logs = top.objective.moved(np.tile(top.point, (count, 1)), steps), np.zeros(count)
        if small:
            sample, parts = self._sample, 1 + count * len(self._sample.x) // 2**18
            members = map(self._members, np.array_split(points, min(parts, count)))
            logs = np.concatenate([(sample.frequencies * sample.terms(m)).sum(0) for m in members])
            logs = np.fmax(logs, -np.inf) + (df + q) / 2 * np.log1p((draws**2).sum(axis=1) / df)
        weights = scipy.special.softmax(logs)
        return points[weights > 1e-9], weights[weights > 1e-9]

    def _predicted(self, members: Members, shares: Floats) -> Floats:
        if not (
            self.converged and self._regular and np.isfinite(self._region.top.covariance()).all()
        ):
            return np.full((len(shares), 1), np.nan)
        if (df := self._residual_df) is not None and not self._robust:
            return self._predicted_by_least_squares(members, shares, df)
        points, weights = self._confidence
        member = members(points)
        rows = int(np.prod(member.shape_of_parameters)) // len(points)
        cdf = functools.partial(_average_cdf, member, weights)
        return invert(cdf, np.tile(shares[:, None], rows), member.support)

    def _predicted_by_least_squares(self, members: Members, shares: Floats, df: float) -> Floats:
        top = self._region.top
        # The mean is linear, so one step along each axis of the covariance gives its variance.
        steps = np.r_[np.zeros((1, len(self.free))), np.linalg.cholesky(top.covariance()).T]
        points = top.objective.moved(np.tile(top.point, (len(steps), 1)), steps)
        means = np.atleast_2d(next(iter(members(points).params.values())))
        variances = self._estimates[-1] + ((means[:, 1:] - means[:, :1]) ** 2).sum(axis=1)
        extents = np.outer(scipy.special.stdtrit(df, shares), np.sqrt(variances * self.n / df))
        limits: Floats = self.distribution.support.constrained(means[:, 0] + extents)
        return limits


def _average_cdf(member: Univariate, weights: Floats, x: Floats) -> Floats:
    return np.asarray(np.nan_to_num(member.cdf(x[..., None])) @ weights)
