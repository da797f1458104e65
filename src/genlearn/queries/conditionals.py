"""Each kind of factor, in one component, conditioned on some of its cells and ready to draw."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import singledispatch

import numpy as np

from genlearn.core import Bools, Floats, Univariate
from genlearn.core.arrays import safe_log
from genlearn.core.factors import DiagonalGaussian, Factor, Gaussian, Independent, Tabulated
from genlearn.queries.truncation import Box

# The levels that a category may take, or the ends of a number's range: equal for one value.
Condition = Bools | tuple[float, float]


class Conditional(ABC):
    """`log_mass` is log p(conditions | component), less the log chance of accepting a draw."""

    log_mass: float = 0.0

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        """Cells of shape (columns, n), and the log chance with which to accept each row."""


@singledispatch
def conditional(factor: Factor, c: int, given: Mapping[int, Condition]) -> Conditional:
    """`factor` in the component `c`. `given` goes by position among the factor's columns."""
    raise TypeError(f"No way to draw from a {type(factor).__name__} is known.")


class _Normal(Conditional):
    """The cells are `mean + root @ z`, where fixed cells come first in z, and then ranges.

    The root is triangular in that order, so fixed cells set their part of z, ranges confine
    theirs, and the rest is free. A diagonal factor has no `root` but `spread`.
    """

    def __init__(self, factor: Gaussian | DiagonalGaussian, c: int, given: Mapping[int, Condition]):
        own = c % len(factor.variance)
        self.mean, self.spread = factor.mean[c].copy(), np.sqrt(factor.variance[own])
        fixed = [j for j, ends in given.items() if ends[0] == ends[1]]
        ranged = [j for j in given if j not in fixed]
        # Proposals are best where the range that lies farthest out is met first.
        ranged.sort(
            key=lambda j: (
                min(self.mean[j] - given[j][0], given[j][1] - self.mean[j]) / self.spread[j]
            )
        )
        self.ranged, bound = ranged, fixed + ranged
        self.root: Floats | None = None
        if isinstance(factor, Gaussian):
            order = bound + [j for j in np.flatnonzero(factor.varying) if j not in given]
            root = np.zeros((len(self.mean), len(order)))
            root[order] = np.linalg.cholesky(factor.covariance[own][np.ix_(order, order)])
            self.root = root[:, len(fixed) :]
        else:
            root = np.zeros((len(self.mean), len(bound)))
            root[bound, np.arange(len(bound))] = self.spread[bound]
            self.spread[fixed] = 0.0
        for at, j in enumerate(fixed):
            z = (given[j][0] - self.mean[j]) / root[j, at]
            self.mean += root[:, at] * z
            self.log_mass -= z * z / 2 + np.log(root[j, at] * np.sqrt(2 * np.pi))
        if ranged:
            low, high = np.array([given[j] for j in ranged]).T - self.mean[ranged]
            self.box = Box.of(root[ranged, len(fixed) : len(bound)], low, high)
            self.log_mass += self.box.log_bound

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        z = rng.standard_normal((len(self.mean) if self.root is None else self.root.shape[1], n))
        log_chance: Floats | float = 0.0
        if self.ranged:
            places = self.ranged if self.root is None else slice(len(self.ranged))
            z[places], log_chance = self.box.propose(n, rng)
        x = np.multiply(z, self.spread[:, None], out=z) if self.root is None else self.root @ z
        x += self.mean[:, None]
        return x, log_chance


class _Levels(Conditional):
    def __init__(self, factor: Tabulated, c: int, given: Mapping[int, Condition]) -> None:
        shares = (factor.of_column(j)[c] * given.get(j, 1) for j in range(len(factor.columns)))
        self.cumulative = [np.cumsum(own) for own in shares]
        self.log_mass = float(safe_log([self.cumulative[j][-1] for j in given]).sum())

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        x = rng.random((len(self.cumulative), n))
        for line, steps in zip(x, self.cumulative, strict=True):
            line[:] = steps.searchsorted(line * steps[-1], "right") if steps.any() else np.nan
        return x, 0.0


def one_cell(factor: Independent, c: int, j: int) -> Univariate:
    """The distribution of the factor's `j`th column in the component `c`."""
    params = {name: value[c, j] for name, value in factor.distribution.params.items()}
    return dataclasses.replace(factor.distribution, **params)


class _Family(Conditional):
    def __init__(self, factor: Independent, c: int, given: Mapping[int, Condition]) -> None:
        self.distribution, self.width = factor.components[c], len(factor.columns)
        self.given = {j: (one_cell(factor, c, j), *ends) for j, ends in given.items()}
        for cell, low, high in self.given.values():
            mass = safe_log(cell.cdf(high) - cell.cdf(low))
            self.log_mass += float(cell.log_prob(low) if low == high else mass)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        x = np.array(self.distribution.sample((n, self.width), rng=rng).T, dtype=np.float64)
        for j, (cell, low, high) in self.given.items():
            p = rng.uniform(cell.cdf(low), cell.cdf(high), n)
            x[j] = low if low == high else cell.quantile(p)
        return x, 0.0


conditional.register(Gaussian, _Normal)
conditional.register(DiagonalGaussian, _Normal)
conditional.register(Tabulated, _Levels)
conditional.register(Independent, _Family)
