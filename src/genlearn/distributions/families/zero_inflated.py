"""A point mass at zero beside any family, as with claims, rainfall or spending."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, extremes
from genlearn.distributions import Derivatives, Domain, Univariate, parameter
from genlearn.distributions.base import made_family, unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families.poisson import Poisson
from genlearn.distributions.families.special import special
from genlearn.distributions.families.zero_inflated_poisson import SHARE, ZeroInflatedPoisson

PREFIX = "zero_inflated_"


def _with_zero(support: Domain) -> Domain:
    if support.contains(np.zeros(())):
        return support
    description = f"0, or {support.description}"
    return dataclasses.replace(support, description=description, low=0, has_low=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class ZeroInflated(Univariate):
    """The value 0 with probability ``zero``, and otherwise a member of the family `component`.

    If that family is continuous, `log_prob` is a log probability at 0 and a log density elsewhere.
    Its parameters keep their names, except that ``mean`` and ``variance`` become ``component_mean``
    and ``component_variance``: those words describe all the values.

    Examples
    --------
    >>> from genlearn import Exponential
    >>> print(zero_inflated(Exponential)(zero=0.25, rate=0.5).mean)
    1.5
    """

    component: ClassVar[type[Univariate]]

    zero: Floats = parameter(SHARE)

    @cached_property
    def _rest(self) -> Univariate:
        params = {name: getattr(self, _renamed(name)) for name in self.component.domains()}
        return unchecked(self.component)(**params)

    @classmethod
    def _beside(cls, zero: Floats, rest: Univariate | None) -> Self | None:
        params = {} if rest is None else {_renamed(n): value for n, value in rest.params.items()}
        return cls(zero=zero, **params) if params else None

    def _check(self) -> None:
        self._rest._check()

    @property
    def mean(self) -> Floats:
        return (1 - self.zero) * self._rest.mean

    @property
    @np.errstate(all="ignore")
    def variance(self) -> Floats:
        between = np.where(self.zero > 0, self.zero * self._rest.mean**2, 0.0)
        return np.asarray((1 - self.zero) * (self._rest.variance + between))[()]

    def _log_prob(self, x: Floats) -> Floats:
        others, zeros = np.log1p(-self.zero) + self._rest._log_prob(x), np.log(self.zero)
        if not self.has_atom:
            zeros = np.logaddexp(zeros, np.log1p(-self.zero) + self._rest.log_prob(0.0))
        return np.where(x == 0, zeros, others)

    def _cdf(self, x: Floats) -> Floats:
        return np.asarray(self.zero * (x >= 0) + (1 - self.zero) * self._rest.cdf(x))

    def _log_survival(self, x: Floats) -> Floats:
        others = np.log1p(-self.zero) + self._rest.log_survival(x)
        return np.minimum(np.logaddexp(np.log(self.zero * (x < 0)), others), 0.0)

    def _quantile(self, p: Floats) -> Floats:
        below, above = (np.clip(s / (1 - self.zero), 0, 1) for s in (p, p - self.zero))
        negative = np.minimum(self._rest.quantile(below), 0)
        return np.where(p > self._cdf(np.zeros(())), self._rest.quantile(above), negative)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        draws = self.component.support.nearest(np.asarray(self._rest._sample(size, rng)))
        return np.where(rng.random(size) < self.zero, 0.0, draws)

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        low, high = self._rest._bounds()
        return np.minimum(low, 0), np.maximum(high, 0)

    @np.errstate(all="ignore")
    def tail_mean(self, p: ArrayLike) -> Floats:
        if not self.has_atom:
            return super().tail_mean(p)
        start = self.quantile(p)
        share = (1 - self.zero) * np.exp(self._rest.log_survival(start) - self.log_survival(start))
        means = share * self._rest.tail_mean(self._rest.cdf(start))
        return np.where(share > 0, means, start)[()]

    def _information(self) -> list[list[Any]]:
        if not self.has_atom:
            return super()._information()
        rest = [[0, *((1 - self.zero) * x for x in row)] for row in self._rest._information()]
        return [[1 / (self.zero * (1 - self.zero)), *[0] * len(rest)], *rest]

    def _irregularity(self) -> str | None:
        return self._rest._irregularity()

    def _to_scipy(self, stats: Any) -> Any:
        if self.has_atom:
            raise ValueError("SciPy has no distribution that is part mass and part density.")
        return super()._to_scipy(stats)

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        return _with_zero(cls.component._support_given(fixed))

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        if fixed or not cls.has_atom:
            return None
        rest = unchecked(cls.component)._estimate(*_others(x, weights))
        return cls._beside(average(1.0 * (x == 0), weights), rest)

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self | None:
        family, others = unchecked(cls.component), _others(x, weights)
        rest = None if cls.known() else family._estimate(*others) or family._start(*others)
        return cls._beside(np.clip(average(1.0 * (x == 0), weights), 1e-3, 1 - 1e-3), rest)

    def _derivatives(self, x: Floats) -> Derivatives:
        # The chance that a value is one of the extra zeros.
        extra = np.asarray(1.0 * (x == 0))
        if not self.has_atom:
            extra = extra * special.expit(special.logit(self.zero) - self._rest.log_prob(0.0))
        inner = np.where(extra == 1, self._rest.quantile(0.5), x)
        score, hessian = Coordinates(self.component, self.known()).derivatives(self._rest, inner)
        doubt = extra * (1 - extra)
        rows = [
            [
                -doubt * a,
                *((1 - extra) * h + doubt * a * b for h, b in zip(row, score, strict=False)),
            ]
            for a, row in zip(score, hessian, strict=True)
        ]
        first = [extra - self.zero, *((1 - extra) * entry for entry in score)]
        return first, [[doubt - self.zero * (1 - self.zero)], *rows]


def _renamed(name: str) -> str:
    return f"component_{name}" if name in ("mean", "variance") else name


def _others(x: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The values and their weights, where each zero has become another value of no weight."""
    shares = (x != 0) * (1.0 if weights is None else weights)
    return np.where(x == 0, extremes(x, shares)[1], x), shares


@functools.cache
def zero_inflated(component: type[Univariate]) -> type[Univariate]:
    """The family of the members of `component` with a share of extra zeros."""
    if component is Poisson:
        return ZeroInflatedPoisson
    name, known = PREFIX + component.name, component.known()
    if "zero" in component.domains() or component.support.low > component.support.whole:
        raise ValueError(f"There is no {name}: {component.name} cannot be joined to more zeros.")
    fields = {
        _renamed(key): parameter(domain, known=key in known, default=known.get(key))
        for key, domain in component.domains().items()
    }
    directions = component._directions and (
        (1, *[0] * len(component._directions)),
        *((0, *row) for row in component._directions),
    )
    traits = {trait: getattr(component, trait) for trait in ("smooth", "regular")}
    support = _with_zero(component.support)
    traits |= {"support": support, "has_atom": not support.whole, "_directions": directions}
    traits |= {"name": name, "component": component}
    family = made_family(f"ZeroInflated{component.__name__}", ZeroInflated, fields, traits)
    # Pickle looks a class up by these, and the package finds any such family by its name.
    family.__module__, family.__qualname__ = str(__package__), name
    return family
