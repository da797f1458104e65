"""The one way to learn a factor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from genlearn.core import Bools, Floats, Ints, limits
from genlearn.core.levels import Level
from genlearn.core.reach import Shares
from genlearn.factors.base import Factor
from genlearn.factors.statistics import Statistics
from genlearn.sources.base import Block, Source

S = TypeVar("S", bound=Statistics)
F = TypeVar("F", bound=Factor)


@dataclass(frozen=True, eq=False)
class Learner(ABC, Generic[S, F]):
    """Learns the factor over `columns`. `at` is the current estimate, or None at the start."""

    columns: Ints

    # Whether `estimate` is only a start, from which `refine` goes over the rows again.
    needs_rows: ClassVar[bool] = False
    # Whether empty cells make it iterate, even where each row's component is known.
    fills_holes: ClassVar[bool] = False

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
