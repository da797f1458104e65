"""The standard logistic distribution on intervals, exact far into its tails."""

import numpy as np

from genlearn.core.arrays import Floats, safe_log

# From here on the tail is exponential to the last digit, and so looks the same everywhere.
_FAR = 40.0


def log_cdf(t: Floats) -> Floats:
    return np.asarray(np.minimum(t, 0) - np.log1p(np.exp(-abs(t))))


def cdf(t: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-t, 700))))


def log_density(t: Floats) -> Floats:
    return log_cdf(t) + log_cdf(-t)


def _log_narrowing(low: Floats, high: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return safe_log(-np.expm1(np.fmin(low - high, 0)))


def log_mass(low: Floats, high: Floats) -> Floats:
    """F(high) - F(low) is F(high) F(-low) (1 - exp(low - high)), in which nothing cancels."""
    return log_cdf(high) + log_cdf(-low) + _log_narrowing(low, high)


def log_odds_above(low: Floats, cut: Floats, high: Floats) -> Floats:
    """The `log_mass` above a finite `cut` less that below, by F(-cut) / F(cut) = exp(-cut)."""
    narrowings = _log_narrowing(cut, high) - _log_narrowing(low, cut)
    return log_cdf(high) - log_cdf(-low) - cut + narrowings


def quantile_within(low: Floats, high: Floats, share: Floats | float) -> Floats:
    """The point that has `share` of the interval's mass below it."""
    shift = np.maximum(low - _FAR, 0) + np.minimum(high + _FAR, 0)
    low, high = low - shift, high - shift
    below = cdf(low) * (1 - share) + cdf(high) * share
    above = cdf(-low) * (1 - share) + cdf(-high) * share
    return np.asarray(np.clip(np.log(below) - np.log(above), low, high) + shift)
