"""A column that comes from a few populations, each a member of one family."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, quantiles
from genlearn.distributions import UNIT_INTERVAL, Derivatives, Domain, Univariate, parameter
from genlearn.distributions.base import made_family, unchecked
from genlearn.distributions.coordinates import Coordinates

MOST_COMPONENTS = 12
_NAME = re.compile(r"(\w+)_mixture_(\d+)")


@dataclass(frozen=True, kw_only=True, eq=False)
class Mixed(Univariate):
    """The density ``sum(weight_c * density_c)`` over `k` members of the family `component`.

    The parameters are the weights, of which the last is what the others leave, and then each of
    the component's for every member: shape_1, shape_2, scale_1, scale_2. Those that are never
    estimated, such as a binomial's trials, are shared. The likelihood of a density grows without
    bound as a component shrinks on to one value, so an estimate is the best regular maximum that
    was found.

    Examples
    --------
    >>> from genlearn import Normal
    >>> print(mixture_of(Normal, 2).of([0.25, 0.75], [0, 4], [1, 1]).mean)
    3.0
    """

    component: ClassVar[type[Univariate]]
    k: ClassVar[int]

    @classmethod
    def of(cls, weights: Any, *columns: Any, **known: Any) -> Self:
        """From all k weights, and the k values of each of the component's parameters in turn."""
        values = [*weights[:-1], *(value for column in columns for value in column)]
        return cls(**dict(zip(cls.estimable(), values, strict=True)), **known)

    def _check(self) -> None:
        if np.any(self.weights[-1] <= 0):
            raise ValueError(f"{self.name}: the weights must add up to less than 1.")
        for component in self.components:
            component._check()

    @property
    def weights(self) -> list[Floats]:
        given = [getattr(self, f"weight_{c}") for c in range(1, self.k)]
        return [*given, 1 - sum(given[1:], given[0])]

    @property
    def components(self) -> list[Univariate]:
        return [self.component(**member.params) for member in self._members]

    @cached_property
    def _members(self) -> list[Univariate]:
        """The components, unchecked, and all of one shape."""
        params = dict(zip(self.params, np.broadcast_arrays(*self.params.values()), strict=True))
        family, shared = unchecked(self.component), {name: params[name] for name in self.known()}
        return [
            family(**{name: params[f"{name}_{c}"] for name in family.estimable()}, **shared)
            for c in range(1, self.k + 1)
        ]

    def _pairs(self) -> Iterator[tuple[Floats, Univariate]]:
        return zip(self.weights, self._members, strict=True)

    def _in_order(self) -> Self:
        """One mixture, with its components by ascending median and then by ascending spread."""
        quartiles = np.array([member.quantile([0.5, 0.75]).ravel() for member in self._members])
        means = np.ravel([member.mean for member in self._members]) if self.support.whole else None
        order = np.lexsort(quartiles.T[::-1]) if means is None else np.argsort(means)
        names, known = self.component.estimable(), {n: getattr(self, n) for n in self.known()}
        columns = ([self._members[c].params[name] for c in order] for name in names)
        return self.of([self.weights[c] for c in order], *columns, **known)

    @property
    def mean(self) -> Floats:
        return np.asarray(sum(weight * member.mean for weight, member in self._pairs()))[()]

    @property
    @np.errstate(all="ignore")
    def variance(self) -> Floats:
        mean = self.mean
        total = sum(
            w * (member.variance + (member.mean - mean) ** 2) for w, member in self._pairs()
        )
        return np.where(np.isinf(mean), np.inf, total)[()]

    def _joint(self, x: Floats) -> tuple[Floats, Floats]:
        """The log density, and each component's share of it."""
        return self._shares([member._log_prob(x) for member in self._members])

    def _shares(self, each: list[Floats]) -> tuple[Floats, Floats]:
        """The same for any events, from their log probabilities under each component."""
        logs = np.array([np.log(w) + term for w, term in zip(self.weights, each, strict=True)])
        top = np.maximum(logs.max(axis=0), -1e300)
        parts = np.exp(logs - top)
        total = parts.sum(axis=0)
        return top + np.log(total), parts / total

    def _log_prob(self, x: Floats) -> Floats:
        return self._joint(x)[0]

    def _cdf(self, x: Floats) -> Floats:
        return np.asarray(sum(weight * member.cdf(x) for weight, member in self._pairs()))

    def _log_survival(self, x: Floats) -> Floats:
        logs = (np.log(weight) + member.log_survival(x) for weight, member in self._pairs())
        return np.minimum(functools.reduce(np.logaddexp, logs), 0.0)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        shares = rng.random(size)
        chosen = sum(shares > sum(self.weights[:c]) for c in range(1, self.k))
        return np.choose(chosen, [member._sample(size, rng) for member in self._members])

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        lows, highs = zip(*(member._bounds() for member in self._members), strict=True)
        return functools.reduce(np.minimum, lows), functools.reduce(np.maximum, highs)

    def _irregularity(self) -> str | None:
        return next(filter(None, (member._irregularity() for member in self._members)), None)

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        return cls.component._support_given({n: fixed[n] for n in cls.known() if n in fixed})

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self | None:
        """Each component from an equal share of the values, in order, with a little of the rest."""
        family, columns = unchecked(cls.component), []
        if cls.known():
            return None
        cuts = quantiles(x, weights, *np.arange(1, cls.k) / cls.k)
        group = (x > cuts[:, None]).sum(axis=0)
        for c in range(cls.k):
            shares = np.where(group == c, 1.0, 1e-3) * (1.0 if weights is None else weights)
            member = family._estimate(x, shares) or family._start(x, shares)
            if member is None:
                return None
            columns.append(list(member.params.values()))
        return cls.of([1 / cls.k] * cls.k, *zip(*columns, strict=True))

    def _derivatives(self, x: Floats) -> Derivatives:
        coordinates = Coordinates(self.component, self.known())
        each = (coordinates.derivatives(member, x) for member in self._members)
        return self._pooled(self._joint(x)[1], each)

    def _pooled(self, shares: Floats, each: Iterable[Derivatives]) -> Derivatives:
        """The mixture's derivatives from those of its components, which have these `shares`."""
        # First the density's own derivatives divided by the density, which are sums over parts.
        k, weights, size = self.k, self.weights, len(self.estimable())
        first: list[Any] = [0.0] * size
        second: list[list[Any]] = [[0.0] * (a + 1) for a in range(size)]
        for c, (share, (score, hessian)) in enumerate(zip(shares, each, strict=True)):
            places = range(k - 1 + c, size, k)
            # Where a component has no share, its own derivatives may be infinite.
            for i, m in enumerate(places):
                first[m] = np.where(share > 0, share * score[i], 0.0)
                for j, n in enumerate(places[: i + 1]):
                    bend = share * hessian[i][j] + first[m] * score[j]
                    second[m][n] = np.where(share > 0, bend, 0.0)
            for a in [c] if c < k - 1 else range(k - 1):
                pull = weights[a] * (1 - weights[a]) / weights[c] * (1 if a == c else -1)
                first[a] = first[a] + pull * share
                for m in places:
                    second[m][a] = pull * first[m]
        for a in range(k - 1):
            second[a][a] = (1 - 2 * weights[a]) * first[a]
        return first, [
            [entry - first[a] * first[b] for b, entry in enumerate(row)]
            for a, row in enumerate(second)
        ]


def _directions(component: type[Univariate], k: int) -> tuple[tuple[int, ...], ...] | None:
    """Each member moves along its family's own directions."""
    if component._directions is None:
        return None
    whole = np.eye(k - 1 + k * len(component._directions), dtype=int)
    whole[k - 1 :, k - 1 :] = np.kron(component._directions, np.eye(k, dtype=int))
    return tuple(map(tuple, whole.tolist()))


@functools.cache
def mixture_of(component: type[Univariate], k: int) -> type[Mixed]:
    """The family of the mixtures of `k` members of `component`."""
    name, domains = f"{component.name}_mixture_{k}", component.domains()
    if not 2 <= k <= MOST_COMPONENTS:
        raise ValueError(f"There is no {name}: a mixture has 2 to {MOST_COMPONENTS} components.")
    if "weight" in domains:
        raise ValueError(f"There is no {name}, since {component.name} has a weight of its own.")
    fields = {f"weight_{c}": parameter(UNIT_INTERVAL) for c in range(1, k)}
    for name_of in component.estimable():
        fields |= {f"{name_of}_{c + 1}": parameter(domains[name_of]) for c in range(k)}
    for name_of, default in component.known().items():
        fields[name_of] = parameter(domains[name_of], known=True, default=default)
    traits = "support", "smooth", "regular", "has_atom"
    inherited = {trait: getattr(component, trait) for trait in traits}
    facts = {"name": name, "k": k, "component": component, "_directions": _directions(component, k)}
    family = made_family(f"{component.__name__}Mixture{k}", Mixed, fields, inherited | facts)
    # Pickle looks a class up by these, and the package finds any mixture by its name.
    family.__module__, family.__qualname__ = str(__package__), name
    return family


def mixture_named(name: str) -> tuple[str, int] | None:
    """The name of the component and their number, if `name` is that of a mixture."""
    match = _NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else None
