"""What the parts of a model can do. Queries, reports and commands know a part only by these.

`cells` are encoded rows in the table's own units: C-ordered float64, with categories as codes and
empty cells as NaN.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.distributions import Domain
from genlearn.models.given import Given
from genlearn.models.prefixes import Prefixes
from genlearn.sources.base import block_rows

# From a count and a random stream to so many rows' cells, Fortran-ordered, and their labels.
Draw = Callable[[int, np.random.Generator], tuple[Floats, Ints]]


class Part(ABC):
    """A frozen dataclass of what was learnt, with any of the abilities below."""

    # How a message says that a model has this ability: "it cannot ...".
    does: ClassVar[str]

    @abstractmethod
    def check(self, widths: Ints, n_classes: int) -> None:
        """Raise unless it fits cells with these numbers of levels; for parts from outside."""

    @property
    def size(self) -> int:
        """About how many numbers it works out for a row, by which blocks are kept in cache."""
        return 1

    @property
    def priors(self) -> Floats | None:
        """The class shares to decide by, if it holds them."""
        return None

    def with_priors(self, priors: Floats) -> Self:
        return self

    def require_cells(self) -> None:  # noqa: B027
        """Raise unless it can take a row's cells one by one."""

    def unsupported(self, cells: Floats) -> dict[int, float]:
        """By cell, a value that it does not allow, and that therefore counts as empty."""
        return {}

    def families(self, width: int) -> dict[int, str]:
        """What it models each of `width` cells as."""
        return {}

    def facts(self) -> dict[str, Any]:
        """What it adds to the model's description."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        # A pickle must load in later releases, whose caches may differ.
        fields: Any = self
        return {own.name: getattr(self, own.name) for own in dataclasses.fields(fields)}


class ClassScorer(Part):
    does = "give probabilities of classes"

    @abstractmethod
    def class_scores(self, cells: Floats) -> Floats:
        """What the posterior is made of: log p(x | class) up to a constant a row, (classes, n)."""

    def prefix_scores(self, prefixes: Prefixes) -> Floats:
        """`class_scores` of rows whose columns are revealed one by one, for explanations."""
        return prefixes.scored(self.class_scores)


class Density(Part):
    does = "score rows"

    @abstractmethod
    def log_prob(self, cells: Floats) -> Floats:
        """log p(observed cells), of shape (n,)."""


class RowDrawer(Part):
    does = "draw rows"

    @abstractmethod
    def sampler(self, given: Given) -> Draw:
        """Raises if it cannot meet the conditions."""

    @property
    def n_groups(self) -> int:
        """How many labels its rows have in a model with no classes."""
        return 1

    def supports(self) -> dict[int, Domain]:
        """The cells whose family knows better than the training range which values can occur."""
        return {}

    def block_rows(self, width: int) -> int:
        """How many rows to draw from one random stream."""
        return block_rows(width)


class Filler(Part):
    """`classes` has each row's class, or -1. Only the answers for empty cells are used."""

    does = "impute"

    @abstractmethod
    def guess(self, cells: Floats, classes: Ints) -> Floats:
        """An array like `cells`, of conditional means and modes."""

    @abstractmethod
    def draws(
        self, cells: Floats, classes: Ints, streams: Sequence[np.random.Generator]
    ) -> list[Floats]:
        """For each stream an array like `cells`, in which a row's empty cells are drawn jointly."""
