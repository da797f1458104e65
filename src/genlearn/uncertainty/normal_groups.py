"""The parameters of normal columns: each component's means, and then the (co)variances."""

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.core.newton import inverse_information
from genlearn.factors import DiagonalGaussian, Gaussian
from genlearn.factors.normal.base import NormalFactor
from genlearn.likelihood.normal_information import observed_information, row_scores
from genlearn.tables.schema import Schema
from genlearn.uncertainty.constraints import Constraint
from genlearn.uncertainty.groups import CONSTANT, Group, Lines, each_component


class _Normal(Group):
    """The spread is the entries `[first, second]` of each covariance matrix."""

    def __init__(
        self, factor: NormalFactor, schema: Schema, first: Ints, second: Ints, spread: Floats
    ) -> None:
        self.columns, self.k, self.mean = factor.columns, factor.k, factor.mean
        self.varying, self.variance = factor.varying, factor.variance
        self.shared = len(self.variance) < self.k
        self.first, self.second, self.spread = first, second, spread
        pairs = np.array([f"covariance[{schema.cell_name(j)}]" for j in self.columns], dtype=object)
        names = np.where(self.first == self.second, "variance", pairs[self.second])
        owners = -1 if self.shared else each_component(self.k)
        means = Lines.of(each_component(self.k), self.columns, "mean", self.mean)
        spreads = Lines.of(owners, self.columns[self.first], names, self.spread)
        self.lines = Lines.joined([means, spreads])
        self.withhold(np.broadcast_to(~self.varying, self.mean.shape), CONSTANT)
        if not factor.form.plain and self.varying.any():
            self.constraint = Constraint(factor, first, second)

    def withhold(self, which: Bools, reason: str) -> None:
        """Leave out the errors that involve the marked columns (k, d) of each component."""
        spread = np.atleast_2d(which.all(axis=0)) if self.shared else which
        self.lines.withhold(
            np.append(which, spread[:, self.first] | spread[:, self.second]), reason
        )

    def errors(self, count: Floats) -> Floats:
        rows = count.sum(axis=0, keepdims=True) if self.shared else count
        # The roots come first, since the square of a variance in large units could overflow.
        root = np.sqrt(self.variance)
        spread = np.hypot(root[:, self.first] * root[:, self.second], self.spread)
        return np.append(root / np.sqrt(count), spread / np.sqrt(rows[:, self.first]))


class Variances(_Normal):
    statistics = "normal"

    def __init__(self, factor: DiagonalGaussian, schema: Schema) -> None:
        each = np.arange(len(factor.columns))
        super().__init__(factor, schema, each, each, factor.variance)

    def _parts(self, x: Floats, c: int) -> tuple[Floats, Floats]:
        """Each cell's precision, which is 0 if it is empty, and that times its deviation."""
        precision = ratio(~np.isnan(x), self.variance[0 if self.shared else c])
        return precision, precision * np.nan_to_num(x - self.mean[c])

    def scores(self, x: Floats, c: int) -> Floats:
        precision, pull = self._parts(x, c)
        return np.hstack([pull, (pull**2 - precision) / 2])

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        precision, pull = self._parts(x, c)
        terms = precision, precision * pull, precision * (pull**2 - precision / 2)
        means, cross, variances = (np.diag(weights @ term) for term in terms)
        return np.block([[means, cross], [cross, variances]])


class Covariances(_Normal):
    statistics, penalty = "multivariate_normal", "shrinkage"

    def __init__(self, factor: Gaussian, schema: Schema) -> None:
        first, second = np.triu_indices(len(factor.columns))
        super().__init__(factor, schema, first, second, factor.covariance[:, first, second])
        self.factor = factor

    def singular(self) -> Bools:
        """Which covariance matrices only a floor keeps from being singular."""
        covariance = self.factor.covariance + np.diag(~self.varying)
        return np.asarray(np.isnan(inverse_information(covariance)).any(axis=(1, 2)))

    def _reduced(self, x: Floats, c: int) -> tuple[Floats, Floats]:
        """The rows and the covariance, as if constant columns had never been observed."""
        covariance = self.factor.covariance[0 if self.shared else c] + np.diag(~self.varying)
        return np.where(self.varying, x, np.nan), covariance

    def scores(self, x: Floats, c: int) -> Floats:
        x, covariance = self._reduced(x, c)
        return row_scores(x, self.mean[c], covariance)

    def information(self, x: Floats, weights: Floats, c: int) -> Floats:
        x, covariance = self._reduced(x, c)
        return observed_information(x, weights, self.mean[c], covariance)
