"""Each kind of factor, in one component, conditioned on some of its cells and ready to draw."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import singledispatch

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.arrays import safe_log
from genlearn.distributions import Univariate
from genlearn.distributions.quadrature import invert
from genlearn.factors import DiagonalGaussian, Factor, Gaussian, Independent, Tabulated
from genlearn.factors.normal.truncation import Box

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
            order = bound + [j for j in np.flatnonzero(factor.varying).tolist() if j not in given]
            root = np.zeros((len(self.mean), len(order)))
            root[order] = np.linalg.cholesky(factor.covariance[own][np.ix_(order, order)])
            self.root = root[:, len(fixed) :]
        else:
            root = np.zeros((len(self.mean), len(bound)))
            root[bound, np.arange(len(bound))] = self.spread[bound]
            self.spread[fixed] = 0.0
        for at, j in enumerate(fixed):
            z = float((given[j][0] - self.mean[j]) / root[j, at])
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


class _Stretch:
    """One cell of a family between `low` and `high`, which for counts lie between whole numbers."""

    def __init__(self, cell: Univariate, low: float, high: float) -> None:
        self.cell, self.low, self.high = cell, low, high
        # Far up the tail the cdf rounds to 1, so there probability is measured from above.
        self.from_above = cell.log_survival(low) < np.log(1e-6)
        ends = np.array([low, high])
        self.near, far = (
            cell.log_survival(ends) if self.from_above else safe_log(cell.cdf(ends[::-1]))
        )
        self.share = -np.expm1(far - self.near) if far < self.near else 0.0
        self.log_mass = float(
            cell.log_prob(low) if low == high else self.near + safe_log(self.share)
        )

    @np.errstate(all="ignore")
    def draw(self, n: int, rng: np.random.Generator) -> Floats | float:
        if self.low == self.high:
            return self.low
        log_p = self.near + np.log1p(-self.share * rng.random(n))
        if self.from_above:
            return invert(lambda x: -self.cell.log_survival(x), -log_p, self.cell.support)
        return self.cell.quantile(np.exp(log_p))


class _Family(Conditional):
    def __init__(self, factor: Independent, c: int, given: Mapping[int, Condition]) -> None:
        self.distribution, self.stretches = factor.components[c], {}
        for j, (low, high) in given.items():
            params = {name: value[j] for name, value in self.distribution.params.items()}
            self.stretches[j] = _Stretch(
                dataclasses.replace(self.distribution, **params), low, high
            )
        self.log_mass = sum(stretch.log_mass for stretch in self.stretches.values())

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        x = self.distribution.sample(n, rng=rng).T
        for j, stretch in self.stretches.items():
            x[j] = stretch.draw(n, rng)
        return x, 0.0


conditional.register(Gaussian, _Normal)
conditional.register(DiagonalGaussian, _Normal)
conditional.register(Tabulated, _Levels)
conditional.register(Independent, _Family)
