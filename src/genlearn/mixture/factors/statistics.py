"""Summaries of rows that merge with ``+``. All moments are centred, so that none cancels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.core.records import record


def level_offsets(widths: Ints) -> Ints:
    """Where each column's levels start on an axis that holds them all, and where they end."""
    return np.concatenate([[0], np.cumsum(widths)])


class Move(NamedTuple):
    """Where the entries of a statistic go when classes, columns or levels are added or reordered.

    Component `c` becomes `components[c]` of `k`. The statistic's column `j` becomes its column
    `columns[j]`, or is dropped at -1, and that column's level `l` becomes `levels[j][l]`.
    `widths` has each new column's number of levels. New entries start with no rows.
    """

    k: int
    components: Ints
    columns: Ints
    levels: list[Ints]
    widths: Ints

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """Move an array with one axis of components, then any number of axes of columns."""
        kept, axes = np.flatnonzero(self.columns >= 0), array.ndim - 1
        out = np.zeros((self.k, *[len(self.widths)] * axes), array.dtype)
        source = np.ix_(np.arange(len(array)), *[kept] * axes)
        out[np.ix_(self.components, *[self.columns[kept]] * axes)] = array[source]
        return out


class Statistics(ABC):
    """What a learner keeps of some rows. The sum of two is that of their rows together."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    def moved(self, move: Move) -> Self:
        """The same rows' statistics under another numbering; needed to merge saved models."""
        raise NotImplementedError


@record("moments", count="k d >=0", mean="k d nan inf", scatter="k d nan inf")
@dataclass(frozen=True, eq=False)
class Moments(Statistics):
    """Per component and column: the observed cells' weight, mean and sum of squared deviations."""

    count: Floats
    mean: Floats
    scatter: Floats

    def __add__(self, other: Self) -> Self:
        # Chan, Golub and LeVeque's update. Equal means stay exactly equal.
        count = self.count + other.count
        share, gap = ratio(other.count, count), other.mean - self.mean
        scatter = self.scatter + other.scatter + self.count * share * gap * gap
        return type(self)(count, self.mean + share * gap, scatter)

    def pooled(self) -> Self:
        """The moments of all components together, each of shape (d,)."""
        count = self.count.sum(axis=0)
        # Measuring from one of the means keeps a constant column's scatter at exactly zero.
        origin = np.take_along_axis(self.mean, self.count.argmax(axis=0)[None], axis=0)[0]
        mean = origin + ratio((self.count * (self.mean - origin)).sum(axis=0), count)
        scatter = (self.scatter + self.count * (self.mean - mean) ** 2).sum(axis=0)
        return type(self)(count, mean, scatter)

    @property
    def variance(self) -> Floats:
        return ratio(self.scatter, self.count)

    def moved(self, move: Move) -> Self:
        return type(self)(move.apply(self.count), move.apply(self.mean), move.apply(self.scatter))


@record("scatter", count="k >=0", mean="k d", scatter="k d d")
@dataclass(frozen=True, eq=False)
class Scatter(Statistics):
    """Per component: the rows' weight (k,), mean (k, d) and scatter matrix (k, d, d).

    Rows with missing cells can be counted only under a current estimate. Without one, their
    moments are kept apart in `partial`, from which EM starts.
    """

    count: Floats
    mean: Floats
    scatter: Floats
    partial: Moments | None = None

    def __add__(self, other: Self) -> Self:
        count = self.count + other.count
        share, gap = ratio(other.count, count), other.mean - self.mean
        root = np.sqrt(self.count * share)[:, None] * gap
        scatter = root[:, :, None] * root[:, None, :]
        scatter += self.scatter
        scatter += other.scatter
        if self.partial is None or other.partial is None:
            partial = self.partial or other.partial
        else:
            partial = self.partial + other.partial
        return type(self)(count, self.mean + share[:, None] * gap, scatter, partial)

    def moments(self) -> Moments:
        """Each column's own moments, over all rows."""
        count = np.broadcast_to(self.count[:, None], self.mean.shape)
        whole = Moments(count, self.mean, np.diagonal(self.scatter, axis1=1, axis2=2))
        return whole if self.partial is None else whole + self.partial

    def moved(self, move: Move) -> Self:
        partial = self.partial and self.partial.moved(move)
        count, mean, scatter = map(move.apply, (self.count, self.mean, self.scatter))
        return type(self)(count, mean, scatter, partial)


@record("counts", widths="d", counts="k levels >=0")
@dataclass(frozen=True, eq=False)
class Counts(Statistics):
    """The weight of each level in each component, laid out as in `Tabulated`."""

    widths: Ints
    counts: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(self.widths, self.counts + other.counts)

    def moved(self, move: Move) -> Self:
        old, new = level_offsets(self.widths), level_offsets(move.widths)
        counts = np.zeros((move.k, new[-1]))
        for j in np.flatnonzero(move.columns >= 0):
            places = np.ix_(move.components, new[move.columns[j]] + move.levels[j])
            counts[places] = self.counts[:, old[j] : old[j + 1]]
        return type(self)(move.widths, counts)


@record("summary", mass="k >=0", log_likelihood="inf nan")
@dataclass(frozen=True, eq=False)
class Summary:
    """Each component's weight and each learner's statistics, by its name.

    `log_likelihood` is that of the estimate under which they were taken, or 0 without one.
    """

    mass: Floats
    statistics: dict[str, Statistics]
    log_likelihood: float = 0.0

    def __add__(self, other: Self) -> Self:
        statistics = {
            name: statistic + other.statistics[name] for name, statistic in self.statistics.items()
        }
        log_likelihood = self.log_likelihood + other.log_likelihood
        return type(self)(self.mass + other.mass, statistics, log_likelihood)
