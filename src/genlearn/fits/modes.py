"""The mixtures that join a ranking when a column has several modes."""

from collections.abc import Iterator

import numpy as np

from genlearn.core import Floats
from genlearn.distributions import Univariate
from genlearn.distributions.families import LogNormal, Normal, Poisson, Weibull
from genlearn.distributions.families.mixed import Mixed, mixture_of
from genlearn.fits.observations import Observations
from genlearn.fits.univariate_fit import UnivariateFit, fit_column
from genlearn.likelihood.sample import Sample

# A mode has at least this share of the rows, and rises this many times above its valley.
_LEAST_SHARE, _RISE = 0.05, 1.25
_LEAST_ROWS, _MOST_COMPONENTS = 30, 6
# The gain in BIC that Kass and Raftery call strong.
_STRONG_EVIDENCE = 6.0


def _valleys(density: Floats) -> Floats:
    """How many times higher than each point the lower of the peaks on its two sides is."""
    left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    return np.asarray(np.minimum(left, right) / np.maximum(density, 1e-12 * density.max()))


def _may_have_modes(sample: Sample, logarithmic: bool) -> bool:
    """Whether a smoothed histogram has any dip, which spares most columns the search."""
    x, weights = sample.representatives(), sample.frequencies
    if sample.upper is not None:
        # Values that are bounded on one side pile up at their bounds, which would pass for modes.
        closed = np.isfinite(sample.x) & np.isfinite(sample.upper)
        x, weights = x[closed], weights[closed]
    if weights.sum() < _LEAST_ROWS or len(np.unique(x)) < 10:
        return False
    width = 20 * min(weights.sum(), 5000) ** -0.2
    kernel = np.exp(-0.5 * (np.subtract.outer(np.arange(100), np.arange(100)) / width) ** 2)
    for values in (x, np.log(x)) if logarithmic else (x,):
        low, high = np.quantile(values, [0.02, 0.98], weights=weights, method="inverted_cdf")
        if (
            _valleys(kernel @ np.histogram(values, 100, (low, high), weights=weights)[0]).max()
            > 1.05
        ):
            return True
    return False


def _has_modes(member: Mixed, logarithmic: bool) -> bool:
    low, high = member.quantile([_LEAST_SHARE / 4, 1 - _LEAST_SHARE / 4])
    x = np.geomspace(low, high, 2000) if logarithmic else np.linspace(low, high, 2000)
    x = np.round(x) if member.support.whole else x
    density, between = member.prob(x), abs(member.cdf(x) - 0.5) < 0.5 - _LEAST_SHARE
    scales = (density, density * x) if logarithmic else (density,)
    return any(_valleys(own)[between].max(initial=0) > _RISE for own in scales)


def mixtures_of(
    component: type[Univariate], observations: Observations, rival_bic: float
) -> Iterator[UnivariateFit]:
    """Those that have several modes and beat `rival_bic`, while a component more pays."""
    if observations.outside(component.support).any():
        return
    logarithmic, last_bic = not component.support.contains(np.zeros(1))[0], np.inf
    if not _may_have_modes(observations.sample_for(component, {}), logarithmic):
        return
    for k in range(2, _MOST_COMPONENTS + 1):
        try:
            fit = fit_column(observations, mixture_of(component, k))
        except ValueError:
            return
        if not (fit.converged and fit.bic < last_bic - _STRONG_EVIDENCE):
            return
        # Where a skewed mixture does not pay at once, normal ones serve for more modes.
        if logarithmic and k == 2 and not _has_modes(fit.distribution, logarithmic):
            return
        last_bic = fit.bic
        if fit.bic < rival_bic and _has_modes(fit.distribution, logarithmic):
            yield fit


def mixture_fits(observations: Observations, rival_bic: float, whole: bool) -> list[UnivariateFit]:
    """Poisson mixtures; or normal ones, and skewed ones that are strongly better than those."""
    fits = list(mixtures_of(Poisson if whole else Normal, observations, rival_bic))
    best = min([rival_bic, *(fit.bic for fit in fits)])
    for component in () if whole else (Weibull, LogNormal):
        fits += mixtures_of(component, observations, best - _STRONG_EVIDENCE)
    return fits
