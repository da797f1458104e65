"""Factors from distributions that a user states, with one for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.membership import Membership
from genlearn.core.records import record
from genlearn.distributions import COUNTS, Domain, Univariate
from genlearn.distributions.families import (
    Binomial,
    Categorical,
    Multinomial,
    MultivariateNormal,
)
from genlearn.mixture.factors.base import (
    Allowed,
    CellFactor,
    Conditional,
    Factor,
    Inverses,
    average,
)
from genlearn.mixture.factors.categorical import Tabulated
from genlearn.mixture.factors.family import FamilyConditional
from genlearn.mixture.factors.normal import Gaussian


class Term(NamedTuple):
    """Each class's distribution over some columns. A categorical's levels are the cells' codes."""

    columns: Ints
    members: Sequence[Any]


@dataclass(frozen=True, eq=False)
class _Stated(CellFactor):
    """Scores its columns by each class's own `log_prob`."""

    @property
    def members(self) -> Sequence[Any]:
        raise NotImplementedError

    @property
    def k(self) -> int:
        return len(self.members)

    @property
    def n_parameters(self) -> int:
        return 0

    @property
    def family(self) -> str:
        return " or ".join(dict.fromkeys(member.name for member in self.members))

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if widths[self.columns].any():
            raise ValueError("A distribution of numbers is given for a column of categories.")

    def _outside(self, x: Floats) -> Bools:
        """The cells that no class allows."""
        raise NotImplementedError

    def supported(self, x: Floats) -> Floats:
        return np.where(self._outside(x), np.nan, x)

    def unsupported(self, x: Floats) -> dict[int, float]:
        return self._first_values(x, self._outside(x))

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        grouped = self.supported(x)[membership.rows]
        for c, slot, rows in membership.pairs():
            out[slot, rows] += np.ravel(self.members[c].log_prob(grouped[rows]))

    def moments(self) -> tuple[Floats, Floats, Ints]:
        means = np.reshape([member.mean for member in self.members], (self.k, -1))
        variances = np.reshape([member.variance for member in self.members], (self.k, -1))
        return means, variances, np.arange(len(self.columns))

    def distance(self, other: Self) -> float:
        return 0.0


@record("stated_column", columns="1")
@dataclass(frozen=True, eq=False)
class StatedColumn(_Stated):
    """One column of numbers, whose `distributions` may be of different families."""

    distributions: tuple[Univariate, ...]

    def __post_init__(self) -> None:
        if not all(
            isinstance(member, Univariate) and not member.shape_of_parameters
            for member in self.members
        ):
            raise ValueError("Each class needs one distribution of one number.")

    @property
    def members(self) -> tuple[Univariate, ...]:
        return self.distributions

    @property
    def support(self) -> Domain:
        supports = [member.support for member in self.members]
        low = min(support.low for support in supports)
        high = max(support.high for support in supports)
        has_low = any(support.has_low for support in supports if support.low == low)
        has_high = any(support.has_high for support in supports if support.high == high)
        return Domain("possible in some class", low, high, has_low, has_high, supports[0].whole)

    def _outside(self, x: Floats) -> Bools:
        return np.asarray(
            np.all([np.isneginf(member.log_prob(x)) for member in self.members], axis=0)
        )

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        return self.members[c].log_prob(x)

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        member = self.members[c]
        return FamilyConditional(type(member)(**{n: [v] for n, v in member.params.items()}), given)

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        # A tail can be too heavy to have a mean, but there is always a median.
        centres = [
            member.mean if np.isfinite(member.mean) else member.quantile(0.5)
            for member in self.members
        ]
        return average(shares, np.array(centres)[:, None])

    def cdf(self, at: int, values: Floats) -> Floats:
        return np.array([member.cdf(values) for member in self.members])


class _Counts(Conditional):
    """Draws that ignore the conditions, and are accepted if they meet them."""

    def __init__(self, member: Multinomial, given: Mapping[int, Allowed]) -> None:
        self.member, self.given = member, given

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        x, met = self.member.sample(n, rng=rng).T, np.ones(n, dtype=bool)
        for j, (low, high) in self.given.items():
            met &= (low <= x[j]) & (x[j] <= high)
        return x, np.where(met, 0.0, -np.inf)


@record("stated_counts", trials="k", probabilities="k d >=0")
@dataclass(frozen=True, eq=False)
class StatedCounts(_Stated):
    """Multinomial columns, with each class's `trials` (k,) and `probabilities` (k, d)."""

    trials: Floats
    probabilities: Floats

    independent = False
    support = COUNTS

    @property
    def members(self) -> list[Multinomial]:
        pairs = zip(self.trials, self.probabilities, strict=True)
        return [Multinomial(trials=trials, probabilities=shares) for trials, shares in pairs]

    def _outside(self, x: Floats) -> Bools:
        return np.asarray(~np.isnan(x) & ~COUNTS.contains(x))

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        return _Counts(self.members[c], given)

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        open_to = self.probabilities[:, None] * np.isnan(x)
        rest = (self.trials[:, None] - np.nansum(x, axis=1)).clip(0)
        each = ratio(open_to, open_to.sum(axis=2, keepdims=True)) * rest[..., None]
        return np.asarray(np.einsum("kn,knd->nd", shares, each))

    def complete(self, x: Floats, components: Ints, free: Floats) -> Floats:
        missing = np.isnan(x)
        if (missing.any(axis=1) & ~missing.all(axis=1)).any():
            raise ValueError(
                "Some of a row's multinomial counts cannot be drawn given the others. Impute "
                "their means, without draws."
            )
        return free

    def cdf(self, at: int, values: Floats) -> Floats:
        return Binomial(trials=self.trials[:, None], p=self.probabilities[:, [at]]).cdf(values)

    def usual_surprise(self, rng: np.random.Generator) -> tuple[None, Floats]:
        logs = np.array([member.log_prob(member.sample(1024, rng=rng)) for member in self.members])
        whole = np.array([-logs.mean(axis=1), logs.var(axis=1)])
        return None, whole[..., None] * np.full(len(self.columns), 1 / len(self.columns))


def factor_of(term: Term) -> Factor:
    """The members must be of one kind."""
    columns, members = term

    def stacked(name: str) -> Floats:
        return np.array([member.params[name] for member in members])

    match members[0]:
        case MultivariateNormal():
            return Gaussian(columns, stacked("mean"), stacked("covariance"))
        case Categorical(levels=levels):
            return Tabulated(columns, np.array([len(levels)]), stacked("probabilities"))
        case Multinomial():
            return StatedCounts(columns, stacked("trials"), stacked("probabilities"))
    return StatedColumn(columns, tuple(members))


def term_of(factor: Factor) -> Term:
    """The inverse of `factor_of`."""
    match factor:
        case Gaussian():
            pairs = zip(factor.mean, factor.covariance, strict=True)
            return Term(
                factor.columns, [MultivariateNormal(mean=m, covariance=c) for m, c in pairs]
            )
        case Tabulated() if len(factor.columns) == 1:
            return Term(
                factor.columns, [Categorical(probabilities=p) for p in factor.probabilities]
            )
        case _Stated():
            return Term(factor.columns, factor.members)
    raise ValueError(f"A rule cannot have a factor of the kind {type(factor).__name__}.")
