"""The sets that values and parameters lie in, and how a parameter moves inside its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Domain:
    """An interval of the real line, or the whole numbers in it.

    Parameters
    ----------
    description : str
        It completes the sentence "values must be ...".
    low, high : float
    has_low, has_high : bool
        Whether each end belongs to it. An estimate may lie on such an end, even at infinity.
    whole : bool

    Attributes
    ----------
    The parameters, under the same names.

    Examples
    --------
    >>> print(Domain("above 2", low=2).contains(np.array([2.0, 2.5])))
    [False  True]
    """

    description: str
    low: float = -np.inf
    high: float = np.inf
    has_low: bool = False
    has_high: bool = False
    whole: bool = False

    def contains(self, x: Floats) -> Bools:
        above = x >= self.low if self.has_low else x > self.low
        below = x <= self.high if self.has_high else x < self.high
        return above & below & (x == np.floor(x)) if self.whole else above & below

    @property
    def ends(self) -> tuple[float, ...]:
        """The ends that belong to the domain."""
        return (self.low,) * self.has_low + (self.high,) * self.has_high

    @property
    def bounded(self) -> bool:
        """Whether an end is finite, so that `unconstrained` is a logarithm and has no units."""
        return self.low > -np.inf or self.high < np.inf

    def nearest(self, x: Floats) -> Floats:
        """Values that rounding has put on an open end, moved just inside."""
        tiny = np.finfo(np.float64).tiny
        low = self.low if self.has_low else np.nextafter(self.low, np.inf) + tiny
        high = self.high if self.has_high else np.nextafter(self.high, -np.inf) - tiny
        return np.clip(x, low, high)

    def unconstrained(self, x: Floats) -> Floats:
        """The increasing map on to the whole line: the identity, a logarithm or a logit."""
        if not self.bounded:
            return x
        above = np.log(x - self.low) if self.low > -np.inf else 0.0
        below = np.log(self.high - x) if self.high < np.inf else 0.0
        return np.asarray(above - below)

    def constrained(self, t: Floats) -> Floats:
        """The inverse of `unconstrained`."""
        if not self.bounded:
            return t
        if self.high == np.inf:
            return self.low + np.exp(t)
        if self.low == -np.inf:
            return self.high - np.exp(-t)
        return np.asarray(self.low + (self.high - self.low) / (1 + np.exp(-t)))

    def moved(self, x: Floats, step: ArrayLike) -> Floats:
        """`x` after a step on the unconstrained scale. A value on an end stays there."""
        if self.low > -np.inf and self.high == np.inf:
            # A round trip through the logarithm would cost digits in large units.
            return np.asarray(self.low + (x - self.low) * np.exp(step))
        return self.constrained(np.add(self.unconstrained(x), step))

    def slope(self, x: Floats) -> Floats:
        """The derivative of `constrained`, at the point that it maps to `x`."""
        above = x - self.low if self.low > -np.inf else np.ones_like(x)
        below = self.high - x if self.high < np.inf else 1.0
        width = self.high - self.low
        return above * below / (width if width < np.inf else 1.0)


REAL = Domain("finite")
POSITIVE = Domain("above 0", low=0)
POSITIVE_OR_INFINITE = Domain("above 0", low=0, has_high=True)
NONNEGATIVE = Domain("0 or above", low=0, has_low=True)
PROBABILITY = Domain("from 0 to 1", low=0, high=1, has_low=True, has_high=True)
UNIT_INTERVAL = Domain("strictly between 0 and 1", low=0, high=1)
BINARY = Domain("0 or 1", low=0, high=1, has_low=True, has_high=True, whole=True)
COUNTS = Domain("whole numbers from 0", low=0, has_low=True, whole=True)
POSITIVE_COUNTS = Domain("whole numbers from 1", low=1, has_low=True, whole=True)
