"""Exact confidence limits: Clopper and Pearson's, Garwood's, and those of least squares."""

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats
from genlearn.distributions import Univariate
from genlearn.distributions.families import (
    Bernoulli,
    Binomial,
    Exponential,
    Geometric,
    Poisson,
    Weibull,
)
from genlearn.distributions.likelihood.sample import Sample


def _are_upper(tails: Floats) -> Bools:
    """The first half of the limits are lower ones."""
    return np.arange(len(tails)).reshape(tails.shape) >= len(tails) / 2


def share_limit(successes: Floats | float, trials: Floats | float, tails: Floats) -> Floats:
    """Clopper and Pearson's limits, with the confidence `tails` below each."""
    upper = _are_upper(tails)
    limits = scipy.special.betaincinv(successes + upper, trials - successes + ~upper, tails)
    return np.where(np.isnan(limits), 1.0 * upper, limits)


def _count_limit(events: float, tails: Floats, one_more: Bools) -> Floats:
    """Of a Poisson mean. Unless watching stopped at an event, `one_more` may have been near."""
    shapes = events + one_more
    return np.where(shapes > 0, scipy.special.gammaincinv(shapes, tails), 0.0)


@np.errstate(all="ignore")
def one_parameter_limits(
    member: Univariate, name: str, sample: Sample, exposure: Floats | float, tails: Floats
) -> Floats | None:
    """Those of `name`, the only free parameter, if one count or total says all about it.

    `member` has the fixed parameters, at an exposure of 1.
    """
    x, weights = sample.x[:, 0], sample.frequencies[:, 0]
    upper = _are_upper(tails)
    total, size = float(weights @ x), float((weights * exposure).sum())
    if sample.plain and isinstance(member, Bernoulli | Binomial):
        return share_limit(total, size * np.ravel(member.params.get("trials", 1))[0], tails)
    if sample.plain and isinstance(member, Geometric):
        limits = scipy.special.betaincinv(size, total - size + ~upper, tails)
        return np.where(np.isnan(limits), 1.0, limits)
    if sample.plain and isinstance(member, Poisson):
        return _count_limit(total, tails, upper) / size
    ended = sample.ceiling is not None and np.isfinite(sample.ceiling).any()
    lifetimes = isinstance(member, Exponential | Weibull) and name != "shape"
    if not lifetimes or ended or not sample.right_censored:
        return None
    # In units of the longest time, no power overflows.
    shape, unit = np.ravel(member.params.get("shape", 1.0))[0], x.max()
    entries = 0.0 if sample.floor is None else np.maximum(sample.floor[:, 0], 0)
    at_risk = weights @ ((np.maximum(x, 0) / unit) ** shape - (entries / unit) ** shape)
    events = size if sample.upper is None else weights @ (x == sample.upper[:, 0])
    shares, higher = (tails, upper) if name == "rate" else (1 - tails, ~upper)
    hazards = _count_limit(float(events), shares, higher & (sample.upper is not None))
    rates = (hazards / at_risk) ** (1 / shape) / unit
    return np.asarray(rates if name == "rate" else 1 / rates)


def normal_quantile_limits(
    mean: float, error: float, spread: float, df: float, share: float, tails: Floats
) -> Floats:
    """By the noncentral t, from a mean's `error` and the `spread`, both on `df` degrees."""
    if share == 0.5:
        return np.asarray(mean + error * scipy.special.stdtrit(df, tails))
    distance = scipy.special.ndtri(share) * spread / error
    return np.asarray(mean + error * scipy.special.nctdtrit(df, distance, tails))


def f_ratio(gain: float, df: int, n: float, residual_df: float, rest: float = 0.0) -> float:
    """F, from the `gain` in a normal log likelihood. The full model gains `rest` more."""
    return float(np.expm1(2 * gain / n) * np.exp(2 * rest / n) * residual_df / df)
