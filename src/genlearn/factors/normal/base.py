"""What full and diagonal normal factors have in common."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import require_finite
from genlearn.factors.base import CellFactor
from genlearn.factors.normal.forms import Form


@cache
def _strata(count: int) -> tuple[Floats, Floats]:
    """The means and probabilities of slices of the standard normal, thinner toward its tails.

    Gauss-Hermite nodes suit smooth functions, but a curve has corners and steps.
    """
    edges = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
    heights = np.exp(-0.5 * scipy.special.ndtri(edges) ** 2) / np.sqrt(2 * np.pi)
    return -np.diff(heights) / np.diff(edges), np.diff(edges)


def warped_mean(
    inverse: Callable[[Floats], Floats], mean: Floats, variance: Floats, slices: int = 96
) -> Floats:
    """The mean of the value whose score is normal."""
    nodes, weights = _strata(slices)
    values = inverse(mean[:, None] + np.sqrt(variance)[:, None] * nodes)
    return np.asarray(np.einsum("nq,q->n", values, weights))


@dataclass(frozen=True, eq=False)
class NormalFactor(CellFactor):
    """`mean` is (k, d), and `variance` has a line for each of the `form`'s matrices."""

    if TYPE_CHECKING:
        # Subclasses have these as fields or as properties.
        @property
        def mean(self) -> Floats: ...
        @property
        def variance(self) -> Floats: ...
        @property
        def varying(self) -> Bools: ...
        @property
        def form(self) -> Form: ...

    @property
    def n_parameters(self) -> int:
        d = int(self.varying.sum())
        return self.k * d + self.form.n_parameters(self.k, d)

    def moments(self) -> tuple[Floats, Floats, Ints]:
        return self.mean, self.variance, np.arange(len(self.columns))

    def check(self, widths: Ints) -> None:
        super().check(widths)
        require_finite("the means", self.mean)
        require_finite("the variances", self.variance, least=0)

    def matrices(self, places: Ints) -> Floats:
        """The `form`'s covariance matrices, over some of the columns."""
        return self.variance[:, places, None] * np.eye(len(places))

    def narrower_than(self, least: Floats) -> Bools:
        """Which matrices have a direction of less than these variances, in columns that vary."""
        return np.asarray(((self.variance < least) & self.varying).any(axis=1))

    def centres(self) -> Floats:
        return self.mean

    def cdf(self, at: int, values: Floats) -> Floats:
        z = (values - self.mean[:, [at]]) / np.sqrt(self.variance[:, [at]])
        return np.asarray(scipy.special.ndtr(z))

    def usual_surprise(self, rng: np.random.Generator) -> tuple[Self, Floats]:
        # The surprise of a normal row is that of its mean plus half a chi-squared.
        at_zero: dict[str, Any] = {"mean": np.zeros_like(self.mean)}
        return dataclasses.replace(self, **at_zero), np.full((2, *self.mean.shape), 0.5)
