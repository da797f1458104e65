"""What a mixture expects of each cell from the rest of its row, whether or not it is empty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.reach import everywhere
from genlearn.factors import take_columns
from genlearn.factors.base import Expected
from genlearn.models.mixture import Mixture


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
    def _by_factor(self) -> dict[int, Expected]:
        """Only a factor that is asked of a cell does its work."""
        return {}

    def of(self, j: int, rows: Ints) -> Floats:
        """A category's probabilities, (rows, levels), or a number's mean."""
        joint, curves = self.mixture.joint, self.mixture.curves
        f, factor = next(own for own in enumerate(joint.cell_factors) if j in own[1].columns)
        columns = factor.columns.tolist()
        if f not in self._by_factor:
            inverses = {at: curves[own].inverse for at, own in enumerate(columns) if own in curves}
            x = take_columns(self._latent, factor.columns)
            self._by_factor[f] = factor.given_others(x, self._scores, joint.weights, inverses)
        return self._by_factor[f](columns.index(j), rows)
