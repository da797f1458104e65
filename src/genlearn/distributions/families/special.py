"""The small remainders of log-gamma and the logarithm, on which large shapes and counts turn.

Written with these, a density never subtracts large numbers. The idea is that of Loader's
saddle-point method for binomial probabilities.
"""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats

LOG_2PI = float(np.log(2 * np.pi))
# Formulas take this for an infinite shape: it is the same to every digit, and has no 0 * inf.
VAST = 1e100

_POWERS = np.arange(1, 13, 2)
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
_SERIES = (_STIRLING, -_POWERS * _STIRLING, _POWERS * (_POWERS + 1) * _STIRLING)
_ORDERS = np.arange(9, -1, -1)
_QUOTIENT = (-1.0) ** _ORDERS * (_ORDERS + 1) / (_ORDERS + 2)
_LOG1P = [(-1) ** (k + 1) / k for k in range(9, 1, -1)]


class _Special:
    """`scipy.special`, loaded at first use so that predicting from a model file starts fast."""

    def __getattr__(self, name: str) -> Callable[..., Floats]:
        if name.startswith("_"):
            raise AttributeError(name)
        function: Callable[..., Floats] = getattr(scipy.special, name)
        return function


special = _Special()


def stirling(x: ArrayLike, order: int = 0) -> Floats:
    """The error of Stirling's formula for log-gamma, or `x**order` times its derivative."""
    values = np.asarray(x, dtype=np.float64)
    out = np.asarray(np.polyval(_SERIES[order][::-1], values**-2) / values)
    small = values < 15
    s = values[small]
    if order == 0:
        out[small] = special.gammaln(s) - (s - 0.5) * np.log(s) + s - LOG_2PI / 2
    elif order == 1:
        out[small] = s * (special.digamma(s) - np.log(s)) + 0.5
    else:
        out[small] = s * s * trigamma(s) - s - 0.5
    return out


def trigamma(x: Floats) -> Floats:
    return special.zeta(2, x)


def log_gap(x: ArrayLike, centre: ArrayLike, difference: ArrayLike | None = None) -> Floats:
    """`log(y) - (y - 1)` at `y = x / centre`. Pass `x - centre` if it is known more exactly."""
    u = np.asarray(np.divide(np.subtract(x, centre) if difference is None else difference, centre))
    out = np.asarray(np.log(np.divide(x, centre)) - u)
    near = abs(u) < 0.01
    close = u[near]
    out[near] = close * close * np.polyval(_LOG1P, close)
    return out


def log1p_quotient(u: Floats) -> tuple[Floats, Floats]:
    """`(log(1 + u) - u / (1 + u)) / u**2` and its slope, by their series where they are 0 / 0."""
    inverse, near = 1 / (1 + u), abs(u) < 0.01
    quotient = np.asarray((np.log1p(u) - u * inverse) / u**2)
    slope = np.asarray((inverse**2 - 2 * quotient) / u)
    quotient[near] = np.polyval(_QUOTIENT, u[near])
    slope[near] = np.polyval(np.polyder(_QUOTIENT), u[near])
    return quotient, slope


def log_poisson(x: Floats, rate: Floats) -> Floats:
    """`log(rate**x * exp(-rate) / x!)`."""
    return np.where(x == 0, -rate, x * log_gap(rate, x) - (LOG_2PI + np.log(x)) / 2 - stirling(x))
