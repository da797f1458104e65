"""What a mixture expects of each cell from the rest of its row, whether or not it is empty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.core.reach import everywhere
from genlearn.factors import Gaussian, Tabulated, take_columns
from genlearn.factors.base import average
from genlearn.factors.normal.base import warped_mean
from genlearn.kernels.each_cell import mix_given_others
from genlearn.kernels.vectors import LANES
from genlearn.models.mixture import Mixture

_SLICES = 16


@dataclass(frozen=True, eq=False)
class Opinions:
    """Of a `mixture` of jointly normal numbers, then tabulated categories, about some `cells`."""

    mixture: Mixture
    cells: Floats

    @cached_property
    def _latent(self) -> Floats:
        return self.mixture.latent(self.cells)

    @cached_property
    def _scores(self) -> Floats:
        """log p(component, observed cells), less each row's largest, of shape (k, n)."""
        joint, prior = self.mixture.joint, self.mixture.joint.log_weights[:, None]
        scores = joint.log_prob(self._latent, everywhere(len(self.cells), joint.k)) + prior
        scores = np.where(np.isfinite(scores.max(axis=0)), scores, prior)
        return np.asarray(scores - scores.max(axis=0))

    @cached_property
    def _shares(self) -> Floats:
        return np.exp(self._scores)

    @cached_property
    def _moments(self) -> Floats:
        """The means and variances of the numbers' scores, of shape (2, n, numbers)."""
        normal = self.mixture.joint.factors[0]
        assert isinstance(normal, Gaussian)
        x, k = take_columns(self._latent, normal.columns), normal.k
        scores, out = np.full((len(x), k + -k % LANES), -np.inf), np.empty((2, *x.shape))
        scores[:, :k] = self._scores.T
        mix_given_others(x, scores, *normal._in_lanes, out)
        # Beside a value whose square overflows, only the column's mean is left.
        usual, sound = self.mixture.joint.weights @ normal.mean, np.isfinite(out).all(axis=0)
        return np.array([np.where(sound, out[0], usual), np.where(sound, abs(out[1]), 0)])

    def of(self, j: int, rows: Ints) -> Floats:
        """A category's probabilities, (rows, levels), or a number's mean.

        Under a warp, that is the mean if the score were normal with the mixture's moments.
        """
        factor = next(own for own in self.mixture.joint.factors if j in own.columns)
        at = int(np.searchsorted(factor.columns, j))
        if not isinstance(factor, Tabulated):
            (mean, variance), curve = self._moments[:, rows, at], self.mixture.curves.get(j)
            return mean if curve is None else warped_mean(curve.inverse, mean, variance, _SLICES)
        table, codes = factor.of_column(at), np.nan_to_num(self.cells[rows, j], nan=-1)
        # Dividing by the probability of the cell's own level leaves that of the other cells.
        inverse = np.column_stack([ratio(1.0, table, 1.0), np.ones(len(table))])
        shares = self._shares[:, rows] * inverse[:, codes.astype(np.int64)]
        return average(shares / shares.sum(axis=0), table)
