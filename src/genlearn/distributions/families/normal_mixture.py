"""A column with several modes, as a few normals."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core import Floats
from genlearn.core.averages import mean_and_variance, quantiles
from genlearn.distributions import POSITIVE, REAL, UNIT_INTERVAL, Derivatives, Univariate, parameter
from genlearn.distributions.base import unchecked
from genlearn.distributions.families.normal import Normal


@dataclass(frozen=True, kw_only=True, eq=False)
class NormalMixture(Univariate):
    """The density ``sum(weight_c * normal(mean_c, variance_c))`` over `k` components.

    The last weight is what the others leave. The likelihood grows without bound as a component
    shrinks on to one value, so an estimate is the best regular maximum that was found.

    Examples
    --------
    >>> print(NormalMixture2.of([0.25, 0.75], [0, 4], [1, 1]).mean)
    3.0
    """

    k: ClassVar[int]
    support = REAL

    @classmethod
    def of(cls, weights: Any, means: Any, variances: Any) -> Self:
        return cls(**dict(zip(cls.domains(), [*weights[:-1], *means, *variances], strict=True)))

    def _check(self) -> None:
        if np.any(self.weights[-1] <= 0):
            raise ValueError(f"{self.name}: the weights must add up to less than 1.")

    @property
    def weights(self) -> list[Floats]:
        given = list(self.params.values())[: self.k - 1]
        return [*given, 1 - sum(given[1:], given[0])]

    @property
    def components(self) -> list[Normal]:
        params, normal = self.params, unchecked(Normal)
        return [
            normal(mean=params[f"mean_{c}"], variance=params[f"variance_{c}"])
            for c in range(1, self.k + 1)
        ]

    def _pairs(self) -> list[tuple[Floats, Normal]]:
        return list(zip(self.weights, self.components, strict=True))

    @property
    def mean(self) -> Floats:
        return np.asarray(sum(weight * own.mean for weight, own in self._pairs()))[()]

    @property
    def variance(self) -> Floats:
        parts = [w * (own.variance + (own.mean - self.mean) ** 2) for w, own in self._pairs()]
        return np.asarray(np.sum(parts, axis=0))[()]

    def _joint(self, x: Floats) -> tuple[Floats, Floats]:
        """The log density, and each component's share of it."""
        logs = np.array([np.log(weight) + own._log_prob(x) for weight, own in self._pairs()])
        top = logs.max(axis=0)
        parts = np.exp(logs - top)
        total = parts.sum(axis=0)
        return top + np.log(total), parts / total

    def _log_prob(self, x: Floats) -> Floats:
        return self._joint(x)[0]

    def _cdf(self, x: Floats) -> Floats:
        return np.asarray(sum(weight * own._cdf(x) for weight, own in self._pairs()))

    def _log_survival(self, x: Floats) -> Floats:
        logs = [np.log(weight) + own._log_survival(x) for weight, own in self._pairs()]
        return np.asarray(np.logaddexp.reduce(logs))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        shares = rng.random(size)
        chosen = sum(shares > sum(self.weights[:c]) for c in range(1, self.k))
        return np.choose(chosen, [own._sample(size, rng) for own in self.components])

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self:
        means = quantiles(x, weights, *(np.arange(cls.k) + 0.5) / cls.k)
        variance = mean_and_variance(x, weights)[1] / cls.k**2
        return cls.of([1 / cls.k] * cls.k, means, [variance] * cls.k)

    def _derivatives(self, x: Floats) -> Derivatives:
        # First the density's own derivatives divided by the density, which are sums over parts.
        k, weights, shares = self.k, self.weights, self._joint(x)[1]
        first: list[Any] = [0.0] * (3 * k - 1)
        second: list[list[Any]] = [[0.0] * (a + 1) for a in range(3 * k - 1)]
        for c, own in enumerate(self.components):
            (by_mean, by_variance), ((mean_bend,), (mixed, variance_bend)) = own._derivatives(x)
            m, v, share = k - 1 + c, 2 * k - 1 + c, shares[c]
            first[m], first[v] = share * by_mean, share * by_variance
            second[m][m] = share * (mean_bend + by_mean**2)
            second[v][m] = share * (mixed + by_mean * by_variance)
            second[v][v] = share * (variance_bend + by_variance**2)
            for a in [c] if c < k - 1 else range(k - 1):
                pull = weights[a] * (1 - weights[a]) / weights[c] * (1 if a == c else -1)
                first[a] = first[a] + pull * share
                second[m][a], second[v][a] = pull * first[m], pull * first[v]
        for a in range(k - 1):
            second[a][a] = (1 - 2 * weights[a]) * first[a]
        return first, [
            [entry - first[a] * first[b] for b, entry in enumerate(row)]
            for a, row in enumerate(second)
        ]


def _with_components(k: int) -> type[NormalMixture]:
    kinds = ("weight", UNIT_INTERVAL, k - 1), ("mean", REAL, k), ("variance", POSITIVE, k)
    fields = [
        (f"{kind}_{c + 1}", Floats, parameter(domain))
        for kind, domain, n in kinds
        for c in range(n)
    ]
    family = dataclasses.make_dataclass(
        f"NormalMixture{k}",
        fields,
        bases=(NormalMixture,),
        namespace={"name": f"normal_mixture_{k}", "k": k},
        frozen=True,
        kw_only=True,
        eq=False,
    )
    family.__module__ = __name__
    return family


MIXTURES = {k: _with_components(k) for k in range(2, 7)}
# Pickle finds a class by its name.
NormalMixture2, NormalMixture3, NormalMixture4, NormalMixture5, NormalMixture6 = MIXTURES.values()
