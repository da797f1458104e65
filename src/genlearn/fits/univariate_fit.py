"""The fit of a family to one column of numbers."""

import dataclasses
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import Floats, Seed
from genlearn.core.messages import show, warn
from genlearn.core.options import require_choice
from genlearn.distributions import Univariate
from genlearn.fits.bootstrap import percentiles, replicate, resampled
from genlearn.fits.goodness import Goodness, check_sample
from genlearn.fits.observations import Observations
from genlearn.fits.result import METHODS, Fit
from genlearn.likelihood.contour import normal_point
from genlearn.likelihood.diagnosis import explain_failure, irregularities
from genlearn.likelihood.ends import has_threshold, irregularity
from genlearn.likelihood.maximum import Maximum, fixed_values, maximize
from genlearn.likelihood.profile import Profile

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _smooth_quantile(member: Univariate, p: float) -> Floats:
    """The quantile; for counts, a continuous stand-in whose ceiling it is."""
    quantile = member.quantile(p)
    if not member.support.whole:
        return quantile
    past = (member.cdf(quantile) - p) / np.exp(member.log_prob(quantile))
    return np.asarray(quantile - np.clip(np.nan_to_num(past), 0, 1 - 1e-6))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UnivariateFit(Fit):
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

    def quantile_interval(  # type: ignore[override]
        self,
        p: float,
        level: float = 0.95,
        *,
        method: str = "profile",
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[float, float]:
        """Confidence limits for `distribution.quantile(p)`, by the methods of `interval`."""
        require_choice("method", method, METHODS)
        if not (isinstance(p, numbers.Real) and 0 < p < 1):
            raise ValueError(f"p must lie between 0 and 1, as 0.995 does, not {show(p)}.")

        def quantile(member: Univariate) -> Floats:
            with np.errstate(all="ignore"):
                return _smooth_quantile(member, p)

        z, limits = normal_point(level), np.full(2, np.nan)
        if not self.free:
            limits[:] = quantile(self.distribution)
        elif self._profiled and method == "profile":
            limits = self._likelihood.range_of(quantile, level)
        elif self.converged and self._regular and method == "bootstrap":
            generator = np.random.default_rng(rng)
            rows = self._refits(lambda top: [quantile(top.distribution)], repeats, generator)
            limits = percentiles(rows, level)[:, 0]
        elif self.converged and self._regular:
            error = self._likelihood.top.delta_error(quantile, sandwich=method == "sandwich")
            limits = quantile(self.distribution) + z * np.array([-error, error])
        if np.isnan(limits).any():
            warn(f"There is no {method} interval for a quantile. {' '.join(self.notes)}")
        support = self.distribution.support
        low, high = np.clip(np.ceil(limits) if support.whole else limits, support.low, support.high)
        return float(low) + 0.0, float(high) + 0.0

    def goodness_of_fit(
        self, *, statistic: str | None = None, repeats: int | None = None, rng: Seed = None
    ) -> Goodness:
        """Test the family by parametric bootstrap: samples are drawn from the fit, and refitted.

        `statistic` chooses which of the tests that apply gives `p_value`.
        """
        return check_sample(self._likelihood, statistic, repeats, np.random.default_rng(rng))

    @property
    def panels(self) -> tuple[str, ...]:
        return ("density", "cdf", "qq", *(["profile"] if self._profiled else []))

    def plot(self, *, panel: str | None = None) -> "Figure":
        from genlearn.fits.figures import plot_column

        return plot_column(self, self._likelihood, panel)

    def _covariance(self, sandwich: bool) -> Floats:
        if not (self.free and self._regular):
            return np.full((len(self.free),) * 2, np.nan)
        return np.asarray(self._likelihood.top.covariance(sandwich=sandwich)[0])

    def _profile(self, level: float) -> Floats:
        if not self._profiled:
            return np.full((2, len(self.free)), np.nan)
        return self._likelihood.limits(level)

    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats:
        # Resampling can never reach beyond the extremes that an irregular estimate rests on.
        if not (self.converged and self._regular):
            return np.full((2, len(self.free)), np.nan)
        return percentiles(self._refits(lambda top: [*top.params.values()], repeats, rng), level)

    def _refits(
        self, measure: Callable[[Maximum], list[Floats]], repeats: int, rng: np.random.Generator
    ) -> Floats:
        """What `measure` makes of the fit to each of many resamplings of the rows."""
        own, sample = self._likelihood, self._likelihood.top.sample

        def draw(count: int) -> Floats:
            weights = resampled(sample.frequencies[:, 0], count, rng).T
            again = dataclasses.replace(sample, weights=weights)
            top = maximize(again, own.family, own.fixed, own.top.distribution)
            return np.where(top.converged, measure(top), np.nan).T

        return replicate(draw, repeats, len(sample.x))


def fit_column(
    observations: Observations,
    family: type[Univariate],
    fixed: Any = None,
    start: Univariate | None = None,
) -> UnivariateFit:
    fixed = fixed_values(family, fixed)
    if any(np.ndim(value) for value in fixed.values()):
        remedy = ' Where trials differ, fit "multinomial" to columns of successes and failures.'
        raise ValueError(
            f"Each fixed parameter must be one number, not {show(fixed)}."
            + (remedy if "trials" in fixed else "")
        )
    sample = observations.sample_for(family, fixed)
    top = maximize(sample, family, fixed, start)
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
        _likelihood=Profile(top, family, fixed),
    )
