"""What a Joint asks of a factor and of its learner. A new kind needs nothing outside its module."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from genlearn.core import limits
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.levels import Level
from genlearn.core.membership import Membership, Shares, everywhere
from genlearn.core.records import record
from genlearn.distributions import Domain
from genlearn.io.sources.base import Block, Source
from genlearn.mixture.factors.statistics import Statistics

# The levels that a category may take, or the ends of a number's range: equal for one value.
Allowed = Bools | tuple[float, float]
# By a factor's column, the map from the factor's scale to the table's.
Inverses = Mapping[int, Callable[[Floats], Floats]]
# From a factor's column and some rows: a number's means, or a category's probabilities.
Expected = Callable[[int, Ints], Floats]


def take_columns(cells: Floats, columns: Ints) -> Floats:
    """Ascending `columns` of C-ordered `cells`, ready for a kernel; no copy if they are all."""
    return read_only(cells if len(columns) == cells.shape[1] else cells.take(columns, axis=1))


def average(shares: Floats, table: Floats) -> Floats:
    """Each row's mean of `table` (k, d) under its `shares` (k, n)."""
    # Unlike a matrix product, this gives a row the same bits whatever rows come with it.
    return np.asarray(np.einsum("kn,kd->nd", shares, table))


class Linear(NamedTuple):
    """A log probability as `intercept + row @ slopes`, so that zeros cost nothing.

    Only without smoothing are there `unseen` columns, which no component allows to be above
    zero, and `required` ones (d, k), without which a component is impossible.
    """

    intercept: Floats
    slopes: Floats
    unseen: Bools
    required: Floats | None = None


class Conditional(ABC):
    """`log_mass` is log p(conditions | component), less the log chance of accepting a draw."""

    log_mass: float = 0.0

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        """Cells of shape (columns, n), and the log chance with which to accept each row."""


@record(None, columns="d")
@dataclass(frozen=True, eq=False)
class Factor(ABC):
    """One distribution over `columns`, which ascend, for each of `k` components.

    In all methods `x` holds the factor's own columns, `at` is a position among them, and `c` is
    a component.
    """

    columns: Ints

    # Whether, within a component, a cell says nothing of the others.
    independent: ClassVar[bool] = True

    @property
    @abstractmethod
    def k(self) -> int: ...

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters, over all components."""

    @property
    @abstractmethod
    def family(self) -> str:
        """What each of its columns is modelled as, in a user's words."""

    @abstractmethod
    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        """Add to `out` the log probability of the observed cells of `x`.

        With `relative`, a term that is the same for all components of a row may be left out.
        """

    @abstractmethod
    def distance(self, other: Self) -> float:
        """The largest change of a parameter, free of units, by which iterations are stopped."""

    @property
    def linear(self) -> Linear | None:
        """The form in which sparse rows are scored, if there is one."""
        return None

    def unsupported(self, x: Floats) -> dict[int, float]:
        """By column, a value of `x` that no component allows. Such cells count as empty."""
        return {}

    def _first_values(self, x: Floats, marked: Bools) -> dict[int, float]:
        return {
            int(self.columns[j]): float(x[marked[:, j].argmax(), j])
            for j in np.flatnonzero(marked.any(axis=0))
        }

    def check(self, widths: Ints) -> None:
        """Raise unless the factor fits cells with these numbers of levels (0 for a number)."""
        columns = self.columns
        inside = columns.ndim == 1 and len(columns) and 0 <= columns[0] <= columns[-1] < len(widths)
        if not inside or (np.diff(columns) <= 0).any():
            raise ValueError("A factor's columns are not columns of the table.")

    def stacked(self, others: Sequence[Self], order: Ints) -> Self:
        """Its components and those of `others`, which are alike and share nothing, in `order`."""
        names = (f.name for f in dataclasses.fields(self) if np.ndim(getattr(self, f.name)) > 1)
        arrays = {
            name: np.concatenate([getattr(factor, name) for factor in (self, *others)])[order]
            for name in names
        }
        return dataclasses.replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class CellFactor(Factor):
    """A factor whose every cell has a distribution, so that it can be drawn, guessed and blamed."""

    @abstractmethod
    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        """The component, given some of its cells by position, and ready to draw."""

    def conditionals(
        self, components: Sequence[int], given: Mapping[int, Allowed]
    ) -> Sequence[Conditional]:
        return [self.conditional(c, given) for c in components]

    @abstractmethod
    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        """An array like `x` with a mean or mode, on the table's scale, wherever `x` is empty.

        `shares` (k, n) is the posterior of the components.
        """

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats, Ints]:
        """The mean and variance of each number or level's indicator, and that one's position."""

    @abstractmethod
    def cdf(self, at: int, values: Floats) -> Floats:
        """One column's distribution function, of shape (k, len(values))."""

    @property
    def support(self) -> Domain | None:
        """The values that its family allows, where that says more than the training range."""
        return None

    def centres(self) -> Floats:
        """Each component's mean or likeliest level, (k, d)."""
        return self.guess(np.full((self.k, len(self.columns)), np.nan), np.eye(self.k), {})

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        """The log probability of each of the `independent` cells; 0 if it counts as empty."""
        raise NotImplementedError

    def chain_log_prob(self, x: Floats, order: Ints) -> Floats:
        """log p(cell | the cells before it in `order`, component), (n, d, k); 0 if it is empty."""
        x, ranks = self.supported(x), order.argsort()
        if self.independent:
            return np.stack([self.cell_log_prob(c, x) for c in range(self.k)], axis=2)
        known = ranks < np.arange(len(order) + 1)[:, None]
        masked = np.where(known, x[:, None], np.nan).reshape(-1, len(order))
        scores = np.zeros((self.k, len(masked)))
        self.add_log_prob(masked, everywhere(len(masked), self.k), scores)
        with np.errstate(invalid="ignore"):
            gains = np.diff(scores.T.reshape(len(x), -1, self.k), axis=1)
        return np.ascontiguousarray(np.where(np.isnan(gains), 0.0, gains)[:, ranks])

    def given_others(
        self, x: Floats, scores: Floats, weights: Floats, inverses: Inverses
    ) -> Expected:
        """What a mixture expects of each cell from the rest of its row, be it empty or not.

        `scores` (k, n) are log p(component, observed cells), less each row's largest, and
        `weights` those of the components.
        """
        raise NotImplementedError

    def missing_moments(self, x: Floats) -> tuple[Floats, Floats]:
        """Unless `independent`: the normal mean and variance of each missing cell, (k, n, d)."""
        raise ValueError(f"There is no value of information for {self.family} columns.")

    def complete(self, x: Floats, components: Ints, free: Floats) -> Floats:
        """Draws of the missing cells of `x` given its others, from unconditional `free` draws."""
        return free

    def supported(self, x: Floats) -> Floats:
        """`x`, with the values emptied that no component allows."""
        return x

    def without(self, empty: Bools) -> Self | None:
        """The same density for rows with these cells empty, integrated out once and for all."""
        return self

    def usual_surprise(self, rng: np.random.Generator) -> tuple[Self | None, Floats]:
        """What -log p of the component's own rows is made of.

        That is a factor to score at zero, if any, and each cell's mean and variance (2, k, d).
        """
        draws = (self.conditional(c, {}).draw(1024, rng)[0].T for c in range(self.k))
        logs = (self.cell_log_prob(c, x) for c, x in enumerate(draws))
        finite = (np.where(np.isfinite(log), log, 0.0) for log in logs)
        return None, np.stack(
            [(-weight.mean(axis=0), weight.var(axis=0)) for weight in finite], axis=1
        )


S = TypeVar("S", bound=Statistics)
F = TypeVar("F", bound=Factor)


@dataclass(frozen=True, eq=False)
class Learner(ABC, Generic[S, F]):
    """Learns the factor over `columns`. `at` is the current estimate, or None at the start."""

    columns: Ints

    # Whether `estimate` is only a start, from which `refine` goes over the rows again.
    needs_rows: ClassVar[bool] = False
    # Whether missing cells make it iterate, even where each row's component is known.
    fills_missing: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """What the statistics are filed under; no two learners of a plan share it."""

    @abstractmethod
    def summarize(self, x: Floats, shares: Shares, at: F | None) -> S:
        """The statistics of one block, where `x` holds the learner's own columns."""

    @abstractmethod
    def estimate(self, statistics: S, at: F | None) -> F:
        """The factor that maximises the penalised likelihood, or a step toward it."""

    def survey(self, block: Block, k: int) -> tuple[Floats, Floats, S] | None:
        """The columns' extents, the classes' weights and the first statistics, if one pass can."""
        return None

    def refine(self, rows: Source, statistics: S, at: F) -> F:
        """The maximum, from the estimate `at`. The labels of `rows` are components."""
        return at

    def require_room(self, k: int) -> None:
        """Raise if `k` components would pass a stated limit."""
        limits.require_small_factor(len(self.columns), k)

    def doubts(self, statistics: S, factor: F, classes: tuple[Level, ...]) -> list[str]:
        """Warnings about a fit with one component for each of `classes`."""
        return []

    def is_final(self, statistics: S) -> bool:
        """Whether statistics taken with no estimate give the answer with no iteration."""
        return True

    def settled(self, statistics: S) -> Self:
        """A learner with the penalty that these statistics call for, held fixed.

        EM climbs an objective only while its penalty stays the same.
        """
        return self

    def penalty(self, factor: F) -> float:
        """The log prior of a settled learner, up to a constant."""
        return 0.0

    def collapsed(self, factor: F) -> Bools:
        """The components of a settled learner that only a floor keeps from infinite density."""
        return np.zeros(factor.k, dtype=bool)
