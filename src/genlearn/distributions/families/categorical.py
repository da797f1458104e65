"""One choice among several levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genlearn.core.arrays import Floats, Seed, safe_log
from genlearn.core.levels import Level, plain, positions
from genlearn.distributions import PROBABILITY, Distribution, parameter
from genlearn.distributions.univariate import as_shares

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_simplex(name: str, probabilities: Floats) -> None:
    if probabilities.ndim != 1 or abs(probabilities.sum() - 1) > 1e-8:
        raise ValueError(
            f"{name}: probabilities must be a list that adds up to 1, not {probabilities}."
        )


def simplex_information(probabilities: Floats) -> Floats:
    """The information in one trial about all probabilities but the last, which they determine."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.diag(1 / probabilities[:-1]) + 1 / probabilities[-1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Categorical(Distribution):
    """Each of the `levels` with its probability. The levels are 0, 1, 2, ... unless they are given.

    The cdf and the moments need levels that are numbers.

    Parameters
    ----------
    probabilities : sequence, or mapping by level
    levels : tuple, optional

    Examples
    --------
    >>> print(Categorical(probabilities={"heads": 1.0, "tails": 0.0}).sample(2))
    ['heads' 'heads']
    """

    name = "categorical"

    probabilities: Floats = parameter(PROBABILITY)
    levels: tuple[Level, ...] = ()

    def __post_init__(self) -> None:
        given: Any = self.probabilities
        if isinstance(given, Mapping):
            object.__setattr__(self, "levels", tuple(given))
            object.__setattr__(self, "probabilities", list(given.values()))
        super().__post_init__()
        require_simplex(self.name, self.probabilities)
        k = len(self.probabilities)
        object.__setattr__(self, "levels", tuple(map(plain, self.levels)) or tuple(range(k)))
        if not k == len(self.levels) == len(set(self.levels)):
            raise ValueError(f"categorical: {k} probabilities need {k} distinct levels.")

    def __repr__(self) -> str:
        shares = dict(zip(self.levels, self.probabilities.tolist(), strict=True))
        return f"Categorical(probabilities={shares})"

    @property
    def _numbers(self) -> Floats:
        if not all(isinstance(level, int | float) for level in self.levels):
            raise ValueError("Levels that are not numbers have no cdf, quantiles or moments.")
        return np.array(self.levels, dtype=np.float64)

    @property
    def mean(self) -> Floats:
        return np.asarray(self.probabilities @ self._numbers)[()]

    @property
    def variance(self) -> Floats:
        return np.asarray(self.probabilities @ (self._numbers - self.mean) ** 2)[()]

    def log_prob(self, x: ArrayLike) -> Floats:
        """The log mass: -inf for an unknown level, and 0 for a missing cell."""
        values = np.asarray(x, dtype=object)
        flat = values.ravel().tolist()
        logs = safe_log(np.append(self.probabilities, 0.0))[positions(flat, self.levels)]
        missing = [value is None or value != value for value in flat]
        return np.where(missing, 0.0, logs).reshape(values.shape)[()]

    def cdf(self, x: ArrayLike) -> Floats:
        return np.asarray(np.greater_equal.outer(x, self._numbers) @ self.probabilities)[()]

    def quantile(self, p: ArrayLike) -> Floats:
        order = np.argsort(self._numbers)
        places = np.searchsorted(self.probabilities[order].cumsum()[:-1], as_shares(p))
        return np.asarray(self._numbers[order][places])[()]

    def sample(self, size: int | tuple[int, ...] = (), *, rng: Seed = None) -> NDArray[Any]:
        codes = np.random.default_rng(rng).choice(len(self.levels), size, p=self.probabilities)
        alike = len(set(map(type, self.levels))) == 1
        return np.asarray(np.array(self.levels, dtype=None if alike else object)[codes])

    def score(self, x: ArrayLike) -> Floats:
        """The slope of `log_prob(x)` in all probabilities but the last, on the last axis."""
        values = np.asarray(x, dtype=object)
        places = positions(values.ravel().tolist(), self.levels).reshape(values.shape)
        slopes = (places[..., None] == np.arange(len(self.levels))) / self.probabilities
        possible = np.isfinite(self.log_prob(values))[..., None]
        return np.where(possible, slopes[..., :-1] - slopes[..., -1:], np.nan)

    def fisher_information(self) -> Floats:
        """About all probabilities but the last."""
        return simplex_information(self.probabilities)

    def plot(self) -> "Figure":
        """A bar for each level's probability."""
        from genlearn.distributions.figures import plot_levels

        return plot_levels(self.levels, self.probabilities)

    def to_scipy(self) -> Any:
        from scipy import stats

        return stats.rv_discrete(values=(self._numbers, self.probabilities))()
