"""One component's independent cells of a family, given values and ranges of some."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from genlearn.core.arrays import Floats, safe_log
from genlearn.distributions import Univariate
from genlearn.distributions.quadrature import invert
from genlearn.factors.base import Allowed, Conditional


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


class FamilyConditional(Conditional):
    def __init__(self, distribution: Univariate, given: Mapping[int, Allowed]) -> None:
        self.distribution, self.stretches = distribution, {}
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
