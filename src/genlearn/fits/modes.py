"""Normal mixtures for a column that has several modes."""

import warnings
from collections.abc import Iterator

import numpy as np

from genlearn.core import Floats
from genlearn.core.averages import mean_and_variance
from genlearn.distributions.families.normal_mixture import MIXTURES, NormalMixture
from genlearn.fits.observations import Observations
from genlearn.fits.univariate_fit import UnivariateFit, fit_column
from genlearn.learning.mixtures import MixtureOptions, fit_mixture
from genlearn.likelihood.sample import Sample
from genlearn.sources.memory import from_memory
from genlearn.tables.schema import Reading

# A mode has at least this share of the rows, and rises this many times above its valley.
_LEAST_SHARE, _RISE = 0.05, 1.25
_LEAST_ROWS = 30
# The gain in BIC that Kass and Raftery call strong.
_STRONG_EVIDENCE = 6.0


def _valleys(density: Floats) -> Floats:
    """How many times higher than each point the lower of the peaks on its two sides is."""
    left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    return np.asarray(np.minimum(left, right) / np.maximum(density, 1e-12 * density.max()))


def _may_have_modes(sample: Sample) -> bool:
    """Whether a smoothed histogram has any dip, which spares most columns the search."""
    if sample.total[0] < _LEAST_ROWS or len(np.unique(sample.x)) < 10:
        return False
    x, weights = sample.x, sample.frequencies
    low, high = np.quantile(x, [0.02, 0.98], weights=weights, method="inverted_cdf")
    counts = np.histogram(x, 100, (low, high), weights=weights)[0]
    width = 20 * min(sample.total[0], 5000) ** -0.2
    smooth = (
        np.exp(-0.5 * (np.subtract.outer(np.arange(100), np.arange(100)) / width) ** 2) @ counts
    )
    return bool(_valleys(smooth).max() > 1.05)


def _has_modes(member: NormalMixture) -> bool:
    low, high = member.quantile([_LEAST_SHARE / 4, 1 - _LEAST_SHARE / 4])
    x = np.linspace(low, high, 2000)
    between = abs(member.cdf(x) - 0.5) < 0.5 - _LEAST_SHARE
    return bool(_valleys(np.exp(member.log_prob(x)))[between].max() > _RISE)


def _is_spread(member: NormalMixture, sample: Sample) -> bool:
    """Whether each component rests on several distinct values, and not on one popular one."""
    values, places = np.unique(sample.x[:, 0], return_inverse=True)
    masses = np.bincount(places, sample.frequencies[:, 0]) * member._joint(values)[1]
    return bool((masses.sum(axis=1) ** 2 > 4 * (masses**2).sum(axis=1)).all())


def _start(sample: Sample, k: int) -> NormalMixture:
    """The best of many runs of EM, with the components in the order of their means."""
    x = sample.x
    mean, variance = mean_and_variance(x, sample.weights)
    weights = None if sample.weights is None else sample.weights[:, 0]
    source = from_memory((x - mean) / variance**0.5, None, weights, Reading(default="number"), None)
    with warnings.catch_warnings(action="ignore"):
        joint = fit_mixture(
            source, MixtureOptions(k, "diagonal", n_init=6, max_iter=30), seed=0
        ).mixture.joint
    centres, spreads, _ = joint.cell_factors[0].moments()
    order = np.argsort(centres[:, 0])
    means, variances = (
        mean + variance**0.5 * centres[order, 0],
        variance * spreads[order, 0],
    )
    return MIXTURES[k].of(joint.weights[order], means, variances)


def mixture_fits(observations: Observations, rival_bic: float) -> Iterator[UnivariateFit]:
    """The mixtures that have several modes and beat `rival_bic`, while a component more pays."""
    sample, last_bic = observations.sample_for(MIXTURES[2], {}), np.inf
    # Censored values pile up at their bounds, which would pass for modes.
    if sample.upper is not None or not _may_have_modes(sample):
        return
    for k, family in MIXTURES.items():
        try:
            start = _start(sample, k)
            fit = (
                fit_column(observations, family, None, start) if _is_spread(start, sample) else None
            )
        except ValueError:
            return
        if not (fit and fit.converged and fit.bic < last_bic - _STRONG_EVIDENCE):
            return
        last_bic, member = fit.bic, fit.distribution
        if fit.bic < rival_bic and _has_modes(member) and _is_spread(member, sample):
            yield fit
