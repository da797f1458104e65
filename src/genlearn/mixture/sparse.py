"""Naive Bayes on sparse rows, scored from the stored cells alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.membership import Membership
from genlearn.io.sources.sparse import ONLY_COUNTS, SparseCells
from genlearn.mixture.factors.base import Linear
from genlearn.mixture.factors.multinomial import log_factorial
from genlearn.mixture.joint import Joint
from genlearn.table.kernels import add_products


def _product(cells: SparseCells, table: Floats, k: int) -> Floats:
    out = np.zeros((k, len(cells)))
    add_products(*cells.stored, cells.presence, table, out)
    return out


@dataclass(frozen=True, eq=False)
class SparseJoint(Joint):
    """A `Joint` of one multinomial or Bernoulli factor, whose methods take `SparseCells`."""

    linear: Linear

    @classmethod
    def of(cls, joint: Joint) -> Self:
        if len(joint.factors) > 1 or (linear := joint.factors[0].linear) is None:
            raise ValueError(ONLY_COUNTS)
        return cls(joint.priors, joint.owners, joint.weights, joint.factors, linear)

    def log_prob(self, cells: Any, membership: Membership, relative: bool = False) -> Floats:
        intercept, slopes, _, required = self.linear
        scores = _product(cells, slopes, self.k)
        scores += intercept[:, None]
        if required is not None:
            found = _product(cells, required, self.k)
            scores[found < required.sum(axis=0)[:, None]] = -np.inf
        if not (relative or cells.presence):
            scores += self._log_orderings(cells)
        out = np.zeros(membership.shape)
        for component, slot, rows in membership.pairs():
            out[slot, rows] = scores[component, membership.rows[rows]]
        return out

    def _log_orderings(self, cells: SparseCells) -> Floats:
        """The logarithm of each row's multinomial coefficient."""
        stored, n = slice(cells.starts[0], cells.starts[-1]), len(cells)
        counts = np.where(self.linear.unseen[cells.columns[stored]], 0, cells.values[stored])
        counts, rows = counts.astype(np.float64), np.arange(n).repeat(np.diff(cells.starts))
        totals, repeats = (np.bincount(rows, x, n) for x in (counts, log_factorial(counts)))
        return np.asarray(log_factorial(totals.astype(np.float64)) - repeats)
