"""The log likelihood of values that may be weighted, censored and truncated."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.threads import ordered_map
from genlearn.distributions import Derivatives, Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.newton import Expansion, weighted_sum

# The temporaries of a piece with this many cells stay in cache.
_PIECE_CELLS = 2**16
THREADED_ROWS = 200_000


@np.errstate(all="ignore")
def log_between(member: Univariate, lower: Floats, upper: Floats) -> Floats:
    """The log probability of `lower < X <= upper`, from whichever tail loses no digits."""
    beyond_lower = member.log_survival(lower)
    if np.isposinf(upper).all():
        return beyond_lower
    below_upper = member.cdf(upper)
    from_left = np.log(below_upper - member.cdf(lower))
    from_right = beyond_lower + np.log(-np.expm1(member.log_survival(upper) - beyond_lower))
    between = np.where(beyond_lower > -0.7, from_left, np.fmax(from_right, -np.inf))
    # In a narrow interval both differences cancel, but the density is all but constant.
    narrow = ~(between > np.minimum(np.log(below_upper), beyond_lower) - 10) & (lower < upper)
    if member.support.whole or not narrow.any():
        return between
    first, middle, last = map(member.log_prob, (lower, (lower + upper) / 2, upper))
    level = narrow & (abs(first - middle) + abs(last - middle) < 1e-3)
    return np.where(level, (first + 4 * middle + last) / 6 + np.log(upper - lower), between)


def entrywise(function: Callable[..., Any], *parts: Derivatives) -> Derivatives:
    """`function` of the parts' corresponding entries."""
    rows = zip(*([score, *hessian] for score, hessian in parts), strict=True)
    first, *second = (list(map(function, *row)) for row in rows)
    return first, second


def _survival_derivatives(
    at: Univariate, coordinates: Coordinates, x: Floats
) -> Derivatives | None:
    """By formula, if the family has one. Below the support, survival is certain."""
    if (exact := at._survival_derivatives(x)) is None:
        return None
    if (certain := x <= at.support.low - at.support.whole).any():
        exact = entrywise(lambda entry: np.where(certain, 0.0, entry), exact)
    return coordinates.converted(exact)


def _differentiate_chances(
    at: Univariate, coordinates: Coordinates, terms: Callable[[Univariate], Floats]
) -> Derivatives:
    """Differences of the log probabilities of events.

    Where the events are all but certain, as survival is when failures are rare, the terms are tiny.
    A step that changed them as much as it should a log density would be far too long.
    """
    size = np.clip(np.fmin(abs(terms(at)), 100).mean(axis=0), 1e-6, 1)
    scaled = coordinates.differentiate(at, lambda member: terms(member) / size)
    return entrywise(lambda entry: size * entry, scaled)


@dataclass(frozen=True, eq=False)
class Sample:
    """Independent samples, one a column. The arrays have two axes, and broadcast to (n, m).

    A value is `x` itself if `upper` is None or equal to it, and otherwise lies in `(x, upper]`.
    It could be recorded only within `(floor, ceiling]`. No cell is empty or outside the support.
    """

    x: Floats
    weights: Floats | None = None
    upper: Floats | None = None
    floor: Floats | None = None
    ceiling: Floats | None = None

    def _arrays(self) -> dict[str, Floats]:
        arrays = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def width(self) -> int:
        return int(max(array.shape[1] for array in self._arrays().values()))

    @property
    def plain(self) -> bool:
        """Whether nothing is censored or truncated."""
        return self.upper is None and self.floor is None

    @property
    def upper_bounds(self) -> Floats:
        """Those of exact values are the values themselves."""
        return self.x if self.upper is None else self.upper

    @property
    def exact(self) -> Bools:
        return np.asarray(self.x == self.upper_bounds)

    @property
    def right_censored(self) -> bool:
        """Whether each value is exact, or bounded below only."""
        return self.upper is None or bool((self.exact | np.isposinf(self.upper)).all())

    @property
    def entries(self) -> Floats | None:
        """Each row's own floor, (n,), unless they share one."""
        return None if self.floor is None or len(self.floor) == 1 else self.floor[:, 0]

    @property
    def window(self) -> tuple[Floats, Floats] | None:
        """The floor and the ceiling, between which some row could be recorded."""
        if self.floor is None or self.ceiling is None:
            return None
        return np.array(self.floor.min()), np.array(self.ceiling.max())

    @property
    def frequencies(self) -> Floats:
        return np.ones((len(self.x), 1)) if self.weights is None else self.weights

    @cached_property
    def total(self) -> Floats:
        """Each column's weight."""
        return np.full(1, float(len(self.x))) if self.weights is None else self.weights.sum(axis=0)

    def rows(self, which: Any) -> Self:
        return type(self)(**{n: a[which] if len(a) > 1 else a for n, a in self._arrays().items()})

    def columns(self, which: Any) -> Self:
        if self.width == 1:
            return self
        arrays = self._arrays().items()
        return type(self)(**{n: a[:, which] if a.shape[1] > 1 else a for n, a in arrays})

    def tallied(self) -> Self:
        """The same sample as weights on its distinct values, where that makes it shorter."""
        bounds = [bound for bound in (self.floor, self.ceiling) if bound is not None]
        if any(len(bound) > 1 for bound in bounds):
            return self
        keys = self.x
        if self.upper is not None:
            # Complex numbers sort as pairs do.
            keys = np.stack(np.broadcast_arrays(self.x, self.upper), axis=-1).view(complex)[..., 0]
        # Asking for counts makes NumPy sort, which for complex numbers is far quicker than hashing.
        values, m = np.unique(keys, return_counts=True)[0], self.width
        if len(values) >= len(self.x):
            return self
        cells = np.searchsorted(values, keys) * m + np.arange(m)
        counts = np.broadcast_to(self.frequencies, cells.shape)
        weights = np.bincount(cells.ravel(), counts.ravel(), len(values) * m).reshape(-1, m)
        x, upper = values.real[:, None], None if self.upper is None else values.imag[:, None]
        return dataclasses.replace(self, x=x, upper=upper, weights=weights.astype(np.float64))

    def representatives(self) -> Floats:
        """One number for each value, from which a start can be estimated."""
        if self.upper is None:
            return self.x
        lower = np.where(np.isfinite(self.x), self.x, self.upper)
        middle = (lower + np.where(np.isfinite(self.upper), self.upper, lower)) / 2
        return np.where(np.isfinite(middle), middle, 0.0)

    def by_kind(self) -> Iterator[tuple[Ints, Self]]:
        """The rows bounded below only, other censored ones and exact ones, with their numbers.

        Each kind has its cheapest formula.
        """
        if self.upper is None:
            yield np.arange(len(self.x)), self
            return
        exact, open_ended = self.exact.all(axis=1), np.isposinf(self.upper).all(axis=1)
        for kind in (open_ended, ~exact & ~open_ended, exact):
            if (rows := np.flatnonzero(kind)).size:
                part = self.rows(rows)
                yield rows, dataclasses.replace(part, upper=None) if kind is exact else part

    @cached_property
    def _kinds(self) -> list[Self]:
        return [self] if self.upper is None else [kind for _, kind in self.by_kind()]

    def _pieces(self, at: Univariate) -> Iterator[Self]:
        # With many columns, each piece still needs enough rows to outweigh its fixed costs.
        size = max(_PIECE_CELLS // int(np.prod(at.shape_of_parameters)), 256)
        for kind in self._kinds:
            for start in range(0, len(kind.x), size):
                yield kind.rows(slice(start, start + size))

    def _recorded(self, at: Univariate) -> Floats:
        if self.upper is None:
            return at._log_prob(self.x)
        between, exact = log_between(at, self.x, self.upper), self.exact
        return np.where(exact, at._log_prob(self.x), between) if exact.any() else between

    def _recordable(self, at: Univariate) -> Floats:
        assert self.floor is not None and self.ceiling is not None
        return log_between(at, self.floor, self.ceiling)

    @np.errstate(all="ignore")
    def terms(self, at: Univariate) -> Floats:
        """Each value's log likelihood, before weighting."""
        return (
            self._recorded(at) if self.floor is None else self._recorded(at) - self._recordable(at)
        )

    @np.errstate(all="ignore")
    def derivatives(self, at: Univariate, coordinates: Coordinates) -> Derivatives:
        if self.upper is None:
            analytic = coordinates.derivatives(at, self.x)
        elif self.right_censored and (beyond := _survival_derivatives(at, coordinates, self.x)):
            analytic, exact = beyond, self.exact
            if exact.any():
                density = coordinates.derivatives(at, self.x)
                analytic = entrywise(functools.partial(np.where, exact), density, beyond)
        else:
            analytic = _differentiate_chances(at, coordinates, self._recorded)
        if self.floor is None or self.ceiling is None:
            return analytic
        lost = (
            _survival_derivatives(at, coordinates, self.floor)
            if np.isposinf(self.ceiling).all()
            else None
        )
        return entrywise(
            operator.sub,
            analytic,
            lost or _differentiate_chances(at, coordinates, self._recordable),
        )

    @np.errstate(all="ignore")
    def log_likelihood(self, at: Univariate) -> Floats:
        """For each column; -inf where the parameters are impossible."""
        total = np.zeros(1)
        for piece in self._pieces(at):
            terms = piece.terms(at)
            shape = np.broadcast_shapes(terms.shape, piece.frequencies.shape)
            total = total + weighted_sum(terms, piece.weights, shape)
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(all="ignore")
    def expand(self, at: Univariate, coordinates: Coordinates) -> Expansion:
        """Parameters on a boundary are held there."""

        # Each thread has its own floating-point settings.
        @np.errstate(all="ignore")
        def of(piece: Self) -> Expansion:
            return Expansion.of(piece.terms(at), piece.derivatives(at, coordinates), piece.weights)

        parts = ordered_map(of, self._pieces(at), None if len(self.x) > THREADED_ROWS else 1)
        return functools.reduce(operator.add, parts).without(coordinates.on_boundary(at))

    @np.errstate(all="ignore")
    def score_scatter(self, at: Univariate, coordinates: Coordinates) -> Floats:
        """The weighted sum of each value's score times itself, (m, q, q)."""
        total = np.zeros(1)
        for piece in self._pieces(at):
            score = piece.derivatives(at, coordinates)[0]
            products = [[a * b for b in score] for a in score]
            total = total + Expansion.of(piece.terms(at), (score, products), piece.weights).hessian
        return total
