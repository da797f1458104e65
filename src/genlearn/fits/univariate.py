"""The fit of a family to one column of numbers, and its exact limits where nothing has failed."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Seed
from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.families import Exponential, Weibull
from genlearn.distributions.families.mixed import Mixed
from genlearn.distributions.likelihood.maximum import (
    explain_failure,
    fixed_values,
    irregularities,
    maximize,
)
from genlearn.distributions.likelihood.member_profile import Profile
from genlearn.distributions.likelihood.members import as_points, has_threshold, irregularity
from genlearn.distributions.likelihood.mixture_search import best_mixture
from genlearn.distributions.likelihood.profile import Region
from genlearn.distributions.likelihood.sample import Sample
from genlearn.fits.exact import one_parameter_limits
from genlearn.fits.goodness import Goodness, check_sample
from genlearn.fits.inference import ColumnFit, Target
from genlearn.fits.observations import Observations
from genlearn.fits.result import Fit, Quantity, Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UnivariateFit(ColumnFit):
    _likelihood: Profile

    @property
    def _regular(self) -> bool:
        return irregularity(self.distribution, self._likelihood.top.coordinates) is None

    @property
    def _profiled(self) -> bool:
        """Whether the likelihood ratio has a known limit, as it does at an end of the support."""
        known = self._regular or has_threshold(self.distribution, self.free)
        return bool(self.free) and self.converged and known

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return (*self._remarks, *irregularities(self._likelihood.top, self.distribution))

    @property
    def _sample(self) -> Sample:
        return self._likelihood.top.sample

    @property
    def _printed_method(self) -> str:
        quick = len(self._sample.x) * len(self.free) <= 10**5 or self._residual_df is not None
        return "auto" if quick or self._robust or not self._regular else "wald_link"

    @cached_property
    def _region(self) -> Region:
        return Region(self._likelihood)

    @cached_property
    def _parameters(self) -> list[Target]:
        entries = zip(self.free, self._likelihood.parameters, self._domains(), strict=True)
        return list(itertools.starmap(Target.of_parameter, entries))

    def _members(self, points: Floats) -> Univariate:
        return self._likelihood.objective.member(points)

    def _points_at(self, values: Floats) -> Floats:
        return as_points(self.distribution._with(**{self.free[0]: values}))

    def _profile_of(self, targets: Sequence[Target], asked: Request) -> Floats:
        profile, how = self._likelihood, {"one_sided": asked.one_sided}

        def limits(target: Target) -> Floats:
            if target.parameter:
                return profile.limits(asked.level, **how)[:, self.free.index(target.parameter)]
            return target.domain.constrained(profile.range_of(target.linked, asked.level, **how))

        if not self._profiled:
            return np.full((2, len(targets)), np.nan)
        return np.array([limits(target) for target in targets]).T

    def _refitted(self, weights: Floats) -> tuple[Floats, Bools]:
        profile, again = self._likelihood, dataclasses.replace(self._sample, weights=weights)
        top = maximize(again, profile.family, profile.fixed, profile.top.distribution)
        return as_points(top.distribution), top.converged

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        if not self.free:
            return np.array([[q.value(self.distribution).item() for q in quantities]] * 2)
        return self._limits_of([Target.of_quantity(q, self._members) for q in quantities], asked)

    def _predictions(self, shares: Floats) -> Floats:
        if not self.free:
            return np.asarray(self.distribution.quantile(shares[:, None]))
        return self._predicted(self._members, shares)

    def goodness_of_fit(
        self, *, statistic: str | None = None, repeats: int | None = None, rng: Seed = None
    ) -> Goodness:
        """Test the family by parametric bootstrap: samples are drawn from the fit, and refitted.

        `statistic` chooses which of the tests that apply gives `p_value`.
        """
        self._require_likelihood("A test of fit", "Judge the fit by its plot.")
        return check_sample(self._likelihood, statistic, repeats, np.random.default_rng(rng))

    @property
    def panels(self) -> tuple[str, ...]:
        paper = [] if self.distribution.support.whole else ["probability"]
        tail = ["tail"] if len(np.unique(self._sample.representatives().clip(0))) > 2 else []
        return ("density", "cdf", "qq", *paper, *tail, *(["profile"] if self._profiled else []))

    def plot(self, *, panel: str | None = None) -> "Figure":
        from genlearn.fits.figures import plot_column

        return plot_column(self, self._likelihood, panel)


def single_values(family: type[Univariate], fixed: Any) -> dict[str, Any]:
    """`fixed`, complete and checked."""
    values = fixed_values(family, fixed)
    if any(np.ndim(value) for value in values.values()):
        raise ValueError(f"Each fixed parameter must be one number, not {show(values)}.")
    return values


def fit_column(
    observations: Observations,
    family: type[Univariate],
    fixed: Any = None,
    start: Univariate | None = None,
    *,
    brief: bool = False,
) -> UnivariateFit:
    fixed = single_values(family, fixed)
    sample = observations.sample_for(family, fixed)
    if start is None and issubclass(family, Mixed):
        top = best_mixture(sample, family, fixed, observations.subject)
    else:
        top = maximize(sample, family, fixed, start, brief=brief)
    remarks = observations.notes()
    if not top.converged[0]:
        remarks.append(explain_failure(top, observations.subject))
    if family.support.whole and observations.truncated and (observations.low == 0).all():
        remarks.append("A truncation includes its bounds: (1, None) says that zeros go unrecorded.")
    return UnivariateFit(
        distribution=family(**{name: v[0] for name, v in top.distribution.params.items()}),
        log_likelihood=float(top.log_likelihood[0]),
        n=float(sample.total[0]),
        free=top.coordinates.names,
        converged=bool(top.converged[0]),
        column=observations.name,
        _remarks=tuple(remarks),
        _inputs=observations,
        _likelihood=Profile(top, family, fixed),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NoFailureFit(Fit):
    """The likelihood is `exp(-H)`, where the rows' total hazard `H` is proportional to one number.

    That is the chance of seeing no failure, so the member at which it is 5% is an exact 95% limit.
    """

    _running: Sample

    @property
    def _sample(self) -> Sample:
        return self._running

    def _shortest_lived(self, asked: Request) -> Univariate:
        limits = one_parameter_limits(
            self.distribution, self.free[0], self._sample, 1.0, asked.tails
        )
        assert limits is not None
        return self._member()._with(**{self.free[0]: limits[int("rate" in self.free)]})

    def _limits(self, asked: Request) -> Floats:
        if asked.method not in ("auto", "profile"):
            return np.full((2, 1), np.nan)
        return np.sort([self._flat(self._shortest_lived(asked).params), self._estimates], axis=0)

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        if asked.method not in ("auto", "profile"):
            return np.full((2, len(quantities)), np.nan)
        member = self._shortest_lived(asked)
        return np.array(
            [(quantity.value(member).item(), quantity.domain.high) for quantity in quantities]
        ).T

    def _covariance(self, sandwich: bool) -> Floats:
        return np.full((1, 1), np.nan)

    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        raise ValueError("Nothing has failed, so the data say nothing for or against the family.")

    @property
    def panels(self) -> tuple[str, ...]:
        return ("survival",)

    def plot(self, *, panel: str | None = None) -> "Figure":
        from genlearn.core.plain import printable
        from genlearn.core.plotting import panels
        from genlearn.fits.figures import chosen_panels, draw_least_survival

        figure, (axes,) = panels(len(chosen_panels(panel, self.panels)))
        ages = np.linspace(0, 2 * self._sample.x.max(), 200)
        least = np.exp(self._shortest_lived(Request(side="lower")).log_survival(ages))
        draw_least_survival(axes, (ages, least), printable(self.column or "x"))
        return figure


def fit_without_failures(
    observations: Observations, family: type[Univariate], fixed: Any
) -> NoFailureFit | None:
    """None unless nothing has failed, in an exponential or a Weibull of fixed shape."""
    if (
        family not in (Exponential, Weibull)
        or observations.upper is None
        or observations.conditional
    ):
        return None
    fixed = single_values(family, fixed)
    free = tuple(name for name in family.estimable() if name not in fixed)
    running = np.isposinf(observations.upper[observations.counted]).all()
    if not running or free not in (("rate",), ("scale",)) or np.isfinite(observations.high).any():
        return None
    sample = observations.sample_for(family, fixed)
    if not (sample.x > (0 if sample.floor is None else np.maximum(sample.floor, 0))).any():
        return None
    name, end, side = (
        ("rate", 0.0, "upper") if family is Exponential else ("scale", np.inf, "lower")
    )
    note = (
        f"Nothing has failed, so {name} is at its limit of {end:g} and has no standard error. Its "
        f"{side} limit is exact, as are the lower limits of quantiles, survival and the mean."
    )
    return NoFailureFit(
        distribution=unchecked(family)(**fixed | {name: end}),
        log_likelihood=0.0,
        n=float(sample.total[0]),
        free=free,
        column=observations.name,
        _remarks=(*observations.notes(), note),
        _inputs=observations,
        _running=sample,
    )
