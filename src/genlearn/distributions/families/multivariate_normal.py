"""Several numbers that are jointly normal."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, Seed
from genlearn.core.kernels.compiling import read_only
from genlearn.core.membership import everywhere
from genlearn.distributions import REAL, Distribution, parameter
from genlearn.distributions.base import as_rows
from genlearn.distributions.families.normal import Normal
from genlearn.distributions.normal_densities import NormalDensities

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def paired_products(first: Floats, second: Floats) -> Floats:
    """The form `trace(first @ A @ second @ B)`, summed over two stacks of matrices (p, d, d).

    A and B are symmetric, and its rows and columns go by the entries of their upper triangles.
    """
    i, j = np.triu_indices(first.shape[-1])
    rows = []
    for a in range(first.shape[-1]):
        both = np.tensordot(first[:, a], second[:, a:], (0, 0))
        both += np.tensordot(second[:, a], first[:, a:], (0, 0))
        rows.append((both[i, :, j] + both[j, :, i]).T)
    share = np.where(i == j, 0.5, 1.0)
    return np.asarray(np.concatenate(rows) * np.outer(share, share))


@dataclass(frozen=True, kw_only=True, eq=False)
class MultivariateNormal(Distribution):
    """A density proportional to ``exp(-(x - mean) @ inv(covariance) @ (x - mean) / 2)``.

    Examples
    --------
    >>> print(MultivariateNormal(mean=[0, 0], covariance=[[4, 1], [1, 9]]).variance)
    [4. 9.]
    """

    name = "multivariate_normal"

    mean: Floats = parameter(REAL)
    covariance: Floats = parameter(REAL)

    def _check(self) -> None:
        if self.mean.ndim != 1 or self.covariance.shape != self.mean.shape * 2:
            raise ValueError(
                f"{self.name}: d means need a d by d covariance, but the shapes are "
                f"{self.mean.shape} and {self.covariance.shape}."
            )
        if (self.variance > 0).all():
            correlation = self.covariance / np.outer(self.variance**0.5, self.variance**0.5)
            if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 0:
                return
        raise ValueError(f"{self.name}: covariance must be symmetric and positive definite.")

    @property
    def variance(self) -> Floats:
        return np.diagonal(self.covariance)

    @cached_property
    def _density(self) -> NormalDensities:
        return NormalDensities(self.mean[None], self.covariance[None])

    def log_prob(self, x: ArrayLike) -> Floats:
        """The log density of each row's observed cells."""
        values = as_rows(x, len(self.mean))
        rows = values.reshape(-1, len(self.mean))
        infinite = np.isinf(rows)
        out = np.zeros((1, len(rows)))
        cells = read_only(np.ascontiguousarray(np.where(infinite, np.nan, rows)))
        self._density.add_log_prob(cells, everywhere(len(rows), 1), out)
        return np.where(infinite.any(axis=1), -np.inf, out[0]).reshape(values.shape[:-1])[()]

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability that no cell exceeds its own in `x`, by SciPy's integration."""
        return np.asarray(self.to_scipy().cdf(as_rows(x, len(self.mean))))[()]

    def sample(self, size: int | tuple[int, ...] = (), *, rng: Seed = None) -> Floats:
        shape = (*np.atleast_1d(size).astype(int), len(self.mean))
        noise = np.random.default_rng(rng).standard_normal(shape)
        return np.asarray(self.mean + noise @ np.linalg.cholesky(self.covariance).T)

    def score(self, x: ArrayLike) -> Floats:
        """The slope of `log_prob(x)`, in the order of `fisher_information`, on the last axis."""
        from genlearn.distributions.likelihood.normal_information import row_scores

        values = as_rows(x, len(self.mean))
        scores = row_scores(values.reshape(-1, len(self.mean)), self.mean, self.covariance)
        return scores.reshape(*values.shape[:-1], -1)

    def fisher_information(self) -> Floats:
        """About the means, and then the covariance's upper triangle, row by row."""
        precision = self._density.precision
        blocks = precision[0], paired_products(precision, precision) / 2
        return np.asarray(scipy.linalg.block_diag(*blocks))

    def plot(self) -> "Figure":
        """For each pair of the first four columns, the ellipses that hold 50, 90 and 99%."""
        from genlearn.distributions.figures import plot_pairs

        if len(self.mean) == 1:
            return Normal(mean=self.mean[0], variance=self.variance[0]).plot()
        return plot_pairs(self.mean, self.covariance)

    def to_scipy(self) -> Any:
        from scipy import stats

        # Given the matrix itself, SciPy takes columns in very different units for collinear.
        root = stats.Covariance.from_cholesky(np.linalg.cholesky(self.covariance))
        return stats.multivariate_normal(self.mean, root)
