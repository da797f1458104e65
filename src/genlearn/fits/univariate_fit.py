"""The fit of a family to one column of numbers."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import Floats, Seed
from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.distributions.families.mixed import Mixed
from genlearn.fits.answers import Quantity, Request
from genlearn.fits.bootstrap import percentiles, replicate, resampled
from genlearn.fits.goodness import Goodness, check_sample
from genlearn.fits.observations import Observations
from genlearn.fits.result import Fit
from genlearn.likelihood.diagnosis import explain_failure, irregularities
from genlearn.likelihood.ends import has_threshold, irregularity
from genlearn.likelihood.maximum import Maximum, fixed_values, maximize
from genlearn.likelihood.mixture_search import best_mixture
from genlearn.likelihood.profile import Profile
from genlearn.likelihood.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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

    @property
    def _sample(self) -> Sample:
        return self._likelihood.top.sample

    @property
    def _printed_method(self) -> str:
        quick = len(self._sample.x) * len(self.free) <= 10**5
        return "profile" if quick or not self._regular else "wald_link"

    def _limits(self, asked: Request) -> Floats:
        if asked.method == "profile" and self._profiled:
            return self._likelihood.limits(asked.level, one_sided=asked.one_sided)
        return super()._limits(asked)

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        own, top = self._likelihood, self._likelihood.top
        if not self.free:
            return np.array([[q.value(top.distribution).item() for q in quantities]] * 2)
        if asked.method == "profile" and self._profiled:
            found = (
                own.range_of(q.linked, asked.level, one_sided=asked.one_sided) for q in quantities
            )
            return np.array(
                [q.domain.constrained(t) for q, t in zip(quantities, found, strict=True)]
            ).T
        if not (self.converged and self._regular):
            return np.full((2, len(quantities)), np.nan)
        if asked.method == "bootstrap":
            rng = np.random.default_rng(asked.rng)
            rows = self._refits(
                lambda top: [q.value(top.distribution) for q in quantities], asked.repeats, rng
            )
            return percentiles(rows, asked.central)
        error = functools.partial(top.delta_error, sandwich=asked.method == "sandwich")
        return np.array([q.wald(asked, top.distribution, error) for q in quantities]).T

    def goodness_of_fit(
        self, *, statistic: str | None = None, repeats: int | None = None, rng: Seed = None
    ) -> Goodness:
        """Test the family by parametric bootstrap: samples are drawn from the fit, and refitted.

        `statistic` chooses which of the tests that apply gives `p_value`.
        """
        return check_sample(self._likelihood, statistic, repeats, np.random.default_rng(rng))

    @property
    def panels(self) -> tuple[str, ...]:
        paper = [] if self.distribution.support.whole else ["probability"]
        tail = ["tail"] if len(np.unique(self._sample.representatives().clip(0))) > 2 else []
        return ("density", "cdf", "qq", *paper, *tail, *(["profile"] if self._profiled else []))

    def plot(self, *, panel: str | None = None) -> "Figure":
        from genlearn.fits.figures import plot_column

        return plot_column(self, self._likelihood, panel)

    def _covariance(self, sandwich: bool) -> Floats:
        if not (self.free and self._regular):
            return np.full((len(self.free),) * 2, np.nan)
        return np.asarray(self._likelihood.top.covariance(sandwich=sandwich)[0])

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


def single_values(family: type[Univariate], fixed: Any) -> dict[str, Any]:
    """`fixed`, complete and checked."""
    values = fixed_values(family, fixed)
    if any(np.ndim(value) for value in values.values()):
        remedy = ' Where trials differ, fit "multinomial" to columns of successes and failures.'
        raise ValueError(
            f"Each fixed parameter must be one number, not {show(values)}."
            + (remedy if "trials" in values else "")
        )
    return values


def fit_column(
    observations: Observations,
    family: type[Univariate],
    fixed: Any = None,
    start: Univariate | None = None,
) -> UnivariateFit:
    fixed = single_values(family, fixed)
    sample = observations.sample_for(family, fixed)
    if start is None and issubclass(family, Mixed):
        top = best_mixture(sample, family, fixed, observations.subject)
    else:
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
