"""What the parts of a model can do. Queries, reports and commands know a part only by these.

`cells` are encoded rows in the table's own units: C-ordered float64, with categories as codes and
missing cells as NaN.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.records import Part
from genlearn.distributions import Domain
from genlearn.io.sources.base import block_rows
from genlearn.mixture.joint import Given
from genlearn.mixture.prefixes import Prefixes

# From a count and a random stream to so many rows' cells, Fortran-ordered, and their labels.
Draw = Callable[[int, np.random.Generator], tuple[Floats, Ints]]


def learnt_from(n_rows: int) -> dict[str, int]:
    """A part's fact of how many rows its trees saw; none for 0, which stands for unknown too."""
    return {"rows_learnt_from": n_rows} if n_rows else {}


class Lazy(Part):
    """Learns some of itself at first use, from rows that it keeps in memory until then."""

    @abstractmethod
    def settled(self) -> Part | None:
        """The part as it is stored: wholly learnt, and without the rows."""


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
    """`classes` has each row's class, or -1. Only the answers for missing cells are used."""

    does = "impute"

    @abstractmethod
    def guess(self, cells: Floats, classes: Ints) -> Floats:
        """An array like `cells`, of conditional means and modes."""

    @abstractmethod
    def draws(
        self, cells: Floats, classes: Ints, streams: Sequence[np.random.Generator]
    ) -> list[Floats]:
        """For each stream an array like `cells`, where a row's missing cells are drawn jointly."""
