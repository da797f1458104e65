"""OpenDP's mechanisms, and their account in zero-concentrated differential privacy (zCDP).

Costs add up under zCDP, also where each is chosen in view of earlier answers, so long as their sum
stays within a budget that was fixed beforehand (Whitehouse and others, 2023).
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import opendp.prelude as dp
from scipy.special import ndtri

from genlearn.core.arrays import Floats, Ints
from genlearn.model.private.account import Account, Cost

# OpenDP rounds every cost upward, so each mechanism gets this much more noise than its share buys.
_ROUNDING = 1 + 1e-10


class Noisy(NamedTuple):
    """Counts, and the standard deviation of the noise in each."""

    counts: Floats
    sigma: float


class Purpose(NamedTuple):
    """What a mechanism is run for, and the `rho` that it may cost."""

    step: str
    columns: tuple[str, ...]
    rho: float


def _gaussian(scale: float) -> Any:
    dp.enable_features("contrib")
    counts = dp.vector_domain(dp.atom_domain(T="i64"))
    return dp.m.make_gaussian(counts, dp.l2_distance(T="f64"), scale)


@functools.cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest rho that gives (epsilon, delta)-differential privacy."""

    def suffices(scale: float) -> bool:
        converted: Any = dp.c.make_zCDP_to_approxDP(_gaussian(scale))
        return bool(converted.map(1.0).delta(epsilon) <= delta)

    # Bun and Steinke's bound, which is looser than OpenDP's, ends the search. A rho above epsilon
    # gives no guarantee, and starts it.
    log = -math.log(delta)
    enough = (math.sqrt(log + epsilon) + math.sqrt(log)) / epsilon / math.sqrt(2)
    scale = dp.binary_search(suffices, bounds=(1 / math.sqrt(2 * (epsilon + 1)), 2 * enough))
    return 0.5 / (scale * _ROUNDING) ** 2


class Mechanisms:
    """Each answer is charged to the budget. One person has at most `max_rows` rows.

    Up to `n_thresholds` choices of levels share half of `delta`.
    """

    def __init__(self, epsilon: float, delta: float, max_rows: int, n_thresholds: int) -> None:
        self.epsilon, self.delta, self.max_rows = epsilon, delta, max_rows
        self._spare_delta = delta / 2 if n_thresholds else 0.0
        self._delta_each = self._spare_delta / max(n_thresholds, 1)
        self.rho = rho_of(epsilon, delta - self._spare_delta)
        self.costs: list[Cost] = []

    @property
    def left(self) -> float:
        return self.rho - math.fsum(cost.rho for cost in self.costs)

    def sigma(self, rho: float) -> float:
        """The noise of counts that cost `rho`."""
        return self.max_rows / math.sqrt(2 * rho) * _ROUNDING

    def price(self, sigma: float) -> float:
        """The cost of counts with that noise."""
        return (self.max_rows / sigma) ** 2 / 2

    def _charge(self, purpose: Purpose, rho: float, scale: float, delta: float = 0.0) -> None:
        """`rho` and `delta` are OpenDP's own figures."""
        if rho > self.left or math.fsum(c.delta for c in self.costs) + delta > self._spare_delta:
            raise RuntimeError("A mechanism would overspend the privacy budget.")
        self.costs.append(Cost(purpose.step, purpose.columns, rho, delta, scale))

    def counts(self, counts: Ints, purpose: Purpose) -> Noisy:
        """The discrete Gaussian mechanism. Each row adds 1 to at most one of the `counts`."""
        sigma = self.sigma(purpose.rho)
        mechanism = _gaussian(sigma)
        self._charge(purpose, mechanism.map(float(self.max_rows)), sigma)
        return Noisy(np.array(self._release(mechanism, counts.tolist()), np.float64), sigma)

    def largest(self, scores: Ints, sensitivity: int, purpose: Purpose) -> int:
        """The exponential mechanism. Each row moves each score by at most `sensitivity`."""
        scale = sensitivity * self.sigma(purpose.rho)
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.linf_distance(T="i64")
        mechanism: Any = dp.m.make_noisy_max(*space, dp.zero_concentrated_divergence(), scale)
        self._charge(purpose, mechanism.map(sensitivity * self.max_rows), scale)
        return int(self._release(mechanism, scores.tolist()))

    def common(self, counts: Mapping[str, int], purpose: Purpose) -> list[str]:
        """The keys, sorted, whose noisy count passes a threshold that one person's hardly can."""
        sigma, most = self.sigma(purpose.rho), self.max_rows
        keyed = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
        metric = dp.l02inf_distance(dp.absolute_distance(T="i64"))
        threshold = most + 1 + math.ceil(-ndtri(self._delta_each / most / 2) * sigma)
        mechanism: Any = dp.m.make_gaussian_threshold(keyed, metric, sigma, threshold)
        rho, delta = mechanism.map((most, most, most))
        self._charge(purpose, rho, sigma, delta)
        return sorted(self._release(mechanism, dict(counts)))

    def _release(self, mechanism: Any, exact: Any) -> Any:
        """The one place where figures of the rows go in and an answer comes out."""
        return mechanism(exact)

    def account(self) -> Account:
        return Account(self.epsilon, self.delta, self.rho, self.max_rows, tuple(self.costs))
