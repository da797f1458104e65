"""How a known number of independent trials fall among several outcomes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, Seed
from genlearn.distributions import COUNTS, POSITIVE_COUNTS, PROBABILITY, Distribution, parameter
from genlearn.distributions.base import as_rows
from genlearn.distributions.families.categorical import require_simplex, simplex_information
from genlearn.distributions.families.special import log_poisson

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class Multinomial(Distribution):
    """The mass ``trials! * prod(probabilities**x / x!)`` on rows of counts that add up to `trials`.

    `trials` is never estimated. It may be an array, with an entry for each row.

    Examples
    --------
    >>> print(Multinomial(trials=8, probabilities=[0.25, 0.75]).mean)
    [2. 6.]
    """

    name = "multinomial"

    trials: Floats = parameter(POSITIVE_COUNTS, known=True)
    probabilities: Floats = parameter(PROBABILITY)

    def _check(self) -> None:
        require_simplex(self.name, self.probabilities)

    @property
    def mean(self) -> Floats:
        return np.multiply.outer(self.trials, self.probabilities)

    @property
    def variance(self) -> Floats:
        return self.mean * (1 - self.probabilities)

    @np.errstate(all="ignore")
    def log_prob(self, x: ArrayLike) -> Floats:
        """The log mass of each row. Its missing cells share whatever trials the others leave."""
        counts = as_rows(x, len(self.probabilities))
        missing = np.isnan(counts)
        rest = self.trials - np.nansum(counts, axis=-1)
        # Poisson counts, given their sum.
        total = np.where(missing, 0.0, log_poisson(counts, self.mean)).sum(axis=-1)
        total += log_poisson(rest, (self.mean * missing).sum(axis=-1))
        total -= log_poisson(self.trials, self.trials)
        possible = (missing | COUNTS.contains(counts)).all(axis=-1) & (rest >= 0)
        return np.where(possible, total, -np.inf)[()]

    def sample(self, size: int | tuple[int, ...] = (), *, rng: Seed = None) -> Floats:
        shape = (*np.atleast_1d(size).astype(int), *self.trials.shape)
        trials, generator = self.trials.astype(np.int64), np.random.default_rng(rng)
        shares = self.probabilities / self.probabilities.sum()
        return generator.multinomial(trials, shares, shape).astype(np.float64)

    @np.errstate(all="ignore")
    def score(self, x: ArrayLike) -> Floats:
        """The slope of `log_prob(x)` in all probabilities but the last, on the last axis."""
        counts = as_rows(x, len(self.probabilities))
        missing = np.isnan(counts)
        rest = (self.trials - np.nansum(counts, axis=-1)) / (missing @ self.probabilities)
        slopes = np.where(missing, rest[..., None], counts / self.probabilities)
        return slopes[..., :-1] - slopes[..., -1:]

    def fisher_information(self) -> Floats:
        """About all probabilities but the last."""
        return np.multiply.outer(self.trials, simplex_information(self.probabilities))

    def plot(self) -> "Figure":
        """A bar for each outcome's probability."""
        from genlearn.distributions.figures import plot_levels

        return plot_levels(range(len(self.probabilities)), self.probabilities)

    def to_scipy(self) -> Any:
        from scipy import stats

        return stats.multinomial(self.trials.astype(np.int64), self.probabilities)
