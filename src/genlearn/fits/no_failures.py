"""What a test says in which nothing has failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import Floats, Seed
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.families import Exponential, Weibull
from genlearn.fits.answers import Quantity, Request
from genlearn.fits.goodness import Goodness
from genlearn.fits.observations import Observations
from genlearn.fits.result import Fit
from genlearn.fits.univariate_fit import single_values
from genlearn.likelihood.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        sample, shape = self._sample, self.params.get("shape", 1.0)
        # In units of the longest time, no power overflows.
        unit, entries = sample.x.max(), 0.0 if sample.floor is None else np.maximum(sample.floor, 0)
        spans = (np.maximum(sample.x, 0) / unit) ** shape - (entries / unit) ** shape
        hazard = -np.log((1 - asked.level) / (1 if asked.one_sided else 2))
        scale = unit * ((sample.frequencies * spans).sum() / hazard) ** (1 / shape)
        return self._member()._with(**{self.free[0]: scale if "scale" in self.free else 1 / scale})

    def _limits(self, asked: Request) -> Floats:
        if asked.method != "profile":
            return np.full((2, 1), np.nan)
        return np.sort([self._flat(self._shortest_lived(asked).params), self._estimates], axis=0)

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        if asked.method != "profile":
            return np.full((2, len(quantities)), np.nan)
        member = self._shortest_lived(asked)
        return np.array([(own.value(member).item(), own.domain.high) for own in quantities]).T

    def _covariance(self, sandwich: bool) -> Floats:
        return np.full((1, 1), np.nan)

    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        raise ValueError("Nothing has failed, so the data say nothing for or against the family.")

    @property
    def panels(self) -> tuple[str, ...]:
        return ("survival",)

    def plot(self, *, panel: str | None = None) -> "Figure":
        from genlearn.fits.figures import chosen_panels
        from genlearn.plain import printable
        from genlearn.plots.lifetimes import draw_least_survival
        from genlearn.plots.style import panels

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
        _running=sample,
    )
