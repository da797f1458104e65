"""Normal columns that are independent within a component."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_shape
from genlearn.core.reach import Reach
from genlearn.factors.base import Allowed, Conditional, Inverses, average
from genlearn.factors.normal.base import NormalFactor, warped_mean
from genlearn.factors.normal.conditional import NormalConditional
from genlearn.factors.normal.forms import VVI, Form
from genlearn.kernels.diagonal import add_diagonal_log_density
from genlearn.kernels.prefixes import diagonal_terms


@dataclass(frozen=True, eq=False)
class DiagonalGaussian(NormalFactor):
    """`mean` is (k, d). `variance` is (k, d), or (1, d) when the components share it.

    A column that was constant in training has variance 0, and adds nothing to any score.
    """

    mean: Floats
    variance: Floats
    form: Form = VVI

    family = "normal"

    def __post_init__(self) -> None:
        d = len(self.columns)
        require_shape("mean", self.mean, self.k, d)
        require_shape("variance", self.variance, self.form.n_matrices(self.k), d)

    @property
    def k(self) -> int:
        return len(self.mean)

    @property
    def varying(self) -> Bools:
        return np.asarray(self.variance.min(axis=0) > 0)

    @cached_property
    def _terms(self) -> Floats:
        variance = np.where(self.varying, self.variance, 1.0)
        terms = np.empty((*self.mean.shape, 3))
        terms[..., 0] = self.mean
        terms[..., 1] = self.varying / np.sqrt(2 * variance)
        terms[..., 2] = self.varying * -0.5 * np.log(2 * np.pi * variance)
        return terms

    def add_log_prob(self, x: Floats, reach: Reach, out: Floats, relative: bool = False) -> None:
        add_diagonal_log_density(x, reach.rows, reach.spans, self._terms, out)

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        variance = np.where(self.varying, self.variance[c % len(self.variance)], 1.0)
        with np.errstate(over="ignore"):
            logs = -0.5 * ((x - self.mean[c]) ** 2 / variance + np.log(2 * np.pi * variance))
        return np.where(self.varying & ~np.isnan(x), logs, 0.0)

    def chain_log_prob(self, x: Floats, order: Ints) -> Floats:
        out = np.zeros((*x.shape, self.k))
        diagonal_terms(x, self._by_column, out)
        return out

    @cached_property
    def _by_column(self) -> Floats:
        return np.ascontiguousarray(self._terms.T)

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        variance = self.variance[c % len(self.variance)]
        return NormalConditional(self.mean[c], variance, self.varying, given)

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        means = self.mean.copy()
        for j, inverse in inverses.items():
            means[:, j] = warped_mean(inverse, self.mean[:, j], self.variance[:, j])
        return average(shares, means)

    def distance(self, other: Self) -> float:
        shift = ratio(abs(self.mean - other.mean), np.sqrt(self.variance))
        stretch = ratio(abs(self.variance - other.variance), self.variance)
        return float(max(shift.max(), stretch.max()))
