"""Columns of any one family that are independent within a component."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_shape, safe_log
from genlearn.core.membership import Membership
from genlearn.core.records import record
from genlearn.distributions import Domain, Univariate
from genlearn.distributions.quadrature import invert
from genlearn.mixture.factors.base import (
    Allowed,
    CellFactor,
    Conditional,
    Inverses,
    Linear,
    average,
)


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


@record("independent", stderr="k d nan inf", borrowed="k d", idle="d")
@dataclass(frozen=True, eq=False)
class Independent(CellFactor):
    """Each parameter of `distribution` is (k, d).

    `stderr` has the same shape for each estimated parameter, if the learner kept it. `borrowed`
    marks the estimates that rest on other components' rows too. The columns marked `idle` (d,)
    had no spread in training, and add nothing to any score.
    """

    distribution: Univariate
    stderr: dict[str, Floats] | None = None
    borrowed: Bools | None = None
    idle: Bools | None = None

    def check(self, widths: Ints) -> None:
        super().check(widths)
        for name, value in self.distribution.params.items():
            require_shape(name, value, self.k, len(self.columns))

    @property
    def estimated(self) -> tuple[str, ...]:
        """The names of the parameters that were not given."""
        return self.distribution.estimable() if self.stderr is None else tuple(self.stderr)

    @property
    def k(self) -> int:
        return len(next(iter(self.distribution.params.values())))

    @property
    def family(self) -> str:
        return str(self.distribution.name)

    @property
    def support(self) -> Domain:
        return self.distribution.support

    @property
    def n_parameters(self) -> int:
        used = len(self.columns) - (0 if self.idle is None else int(self.idle.sum()))
        return self.k * used * len(self.estimated)

    @cached_property
    def components(self) -> list[Univariate]:
        """Each component's distribution, with parameters of shape (d,)."""
        params = self.distribution.params.items()
        return [
            dataclasses.replace(self.distribution, **{name: value[c] for name, value in params})
            for c in range(self.k)
        ]

    def _outside(self, x: Floats) -> Bools:
        """The cells that no component allows."""
        outside = np.isneginf(self.components[0].log_prob(x))
        for component in self.components[1:]:
            if outside.any():
                outside &= np.isneginf(component.log_prob(x))
        return outside

    def _heeded(self, x: Floats) -> Floats:
        return x if self.idle is None else np.where(self.idle, np.nan, x)

    def counted(self, x: Floats) -> Floats:
        """`x`, with the cells emptied that add nothing to a score."""
        return np.where(self._outside(x), np.nan, self._heeded(x))

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        grouped = self.counted(x)[membership.rows]
        for component, slot, rows in membership.pairs():
            out[slot, rows] += self.components[component].log_prob(grouped[rows]).sum(axis=1)

    def unsupported(self, x: Floats) -> dict[int, float]:
        return self._first_values(x, self._outside(self._heeded(x)))

    def supported(self, x: Floats) -> Floats:
        return np.where(self._outside(x), np.nan, x) if self.unsupported(x) else x

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        return self.components[c].log_prob(x)

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        return FamilyConditional(self.components[c], given)

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        means = np.asarray(self.distribution.mean)
        if not np.isfinite(means).all():
            # A tail can be too heavy to have a mean, but there is always a median.
            means = np.where(np.isfinite(means), means, self.distribution.quantile(0.5))
        return average(shares, means)

    def moments(self) -> tuple[Floats, Floats, Ints]:
        return self.distribution.mean, self.distribution.variance, np.arange(len(self.columns))

    def cdf(self, at: int, values: Floats) -> Floats:
        params = {name: value[:, [at]] for name, value in self.distribution.params.items()}
        return dataclasses.replace(self.distribution, **params).cdf(values)

    @cached_property
    def linear(self) -> Linear | None:
        if self.family != "bernoulli":
            return None
        p = self.distribution.params["p"]
        certain, unseen = p == 1, ~p.any(axis=0)
        absent = np.log1p(-p, where=~certain, out=np.zeros_like(p))
        slopes = np.where(unseen, 0.0, safe_log(p) - absent)
        needed = certain & ~certain.all(axis=0)
        required = np.ascontiguousarray(needed.T, np.float64) if needed.any() else None
        return Linear(absent.sum(axis=1), np.ascontiguousarray(slopes.T), unseen, required)

    def distance(self, other: Self) -> float:
        changes = []
        for name, value in self.distribution.params.items():
            theirs = other.distribution.params[name]
            # A location's size says nothing of its scale, and may pass through zero.
            size = np.fmax(abs(value) + abs(theirs), (self.stderr or {}).get(name, 0.0))
            with np.errstate(invalid="ignore"):
                changes.append(ratio(abs(value - theirs), size))
        return float(np.nan_to_num(changes).max())
