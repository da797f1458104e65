"""Serial dependence: the design effect of a stretch of a time series, from its autocorrelations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import scipy

from genlearn.core.arrays import Floats, Ints

# So many standard errors show that neighbouring rows are alike.
_EVIDENT = 4.0
_FEWEST_ROWS, _MOST_LEVELS = 30, 6
# A dependence is followed over at most so many rows of a model's batch.
_MOST_LAGS = 10_000


def is_sorted(cells: Floats, widths: Ints) -> bool:
    """Whether the rows are in the order of some column, which then is no order of time."""

    def orders(line: Floats, width: int) -> bool:
        steps = np.diff(line := line[~np.isnan(line)])
        if width:
            return bool(0 < np.count_nonzero(steps) < min(len(np.unique(line)), len(line) / 2))
        return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))

    return any(map(orders, cells.T, widths))


def _series(line: Floats, reference: Floats, width: int) -> Iterator[tuple[Floats, Floats]]:
    """Of both columns, what may persist: a common level, or a rank and how extreme it is."""
    known = np.sort(reference[~np.isnan(reference)])
    pair = line[~np.isnan(line)], known
    if width:
        counts = np.bincount(known.astype(np.int64))
        for level in np.argsort(-counts, kind="stable")[:_MOST_LEVELS]:
            yield 1.0 * (pair[0] == level), 1.0 * (known == level)
    elif len(known):
        first, second = (
            (known.searchsorted(x) + known.searchsorted(x, "right")) / len(known) - 1 for x in pair
        )
        yield np.asarray(first), np.asarray(second)
        yield np.asarray(abs(first)), np.asarray(abs(second))


def _autocorrelations(x: Floats) -> Floats:
    """From lag 1, for as long as they are positive; none unless some are beyond chance.

    Lags are judged in runs of doubling length, in which a weak but long dependence shows.
    """
    if len(x) < _FEWEST_ROWS or not np.ptp(x):
        return np.empty(0)
    size = scipy.fft.next_fast_len(2 * len(x), real=True)
    products = scipy.fft.irfft(abs(scipy.fft.rfft(x - x.mean(), size)) ** 2, size)
    edges = 2 ** np.arange((len(x) // 2).bit_length()) - 1
    found = products[1 : edges[-1] + 1] / products[0]
    scores = np.add.reduceat(found, edges[:-1]) * np.sqrt(len(x) / np.diff(edges))
    if not (evident := scores > _EVIDENT).any():
        return np.empty(0)
    ended = np.append((scores <= 0) & (evident.cumsum() > 0), True)
    return np.asarray(found[: edges[ended.argmax()]])


def _first_order(x: Floats, reference: Floats) -> Floats:
    """Those of an autoregression with the steps of `x` and the variance of `reference`.

    A short stretch shows too little of the variance, and a change of level hardly alters the steps.
    """
    if len(x) < _FEWEST_ROWS or not np.ptp(reference):
        return np.empty(0)
    steps = np.mean(np.diff(x) ** 2) / 2
    if steps >= x.var() * (1 - _EVIDENT / np.sqrt(len(x))):
        return np.empty(0)
    first = max(1 - steps / max(reference.var(), x.var()), 0)
    return np.asarray(first ** np.arange(1, _MOST_LAGS))


def _excess(correlations: Floats, length: float) -> float:
    """The design effect of a stretch of that length, less 1."""
    lags = np.arange(1, len(correlations) + 1)
    return max(2 * float(np.maximum(1 - lags / length, 0) @ correlations), 0.0)


class Effects(NamedTuple):
    """By what the rows of each table are divided, to count as independent ones."""

    reference: float = 1.0
    batch: float = 1.0


@dataclass(frozen=True, eq=False)
class Series:
    """The `cells` of the reference in the order of time, which is their cell `clock` if any.

    A model's draws have no such order, so the rows of the `batch` show the dependence for them.
    """

    cells: Floats
    widths: Ints
    clock: int | None
    batch: Floats | None = None
    _known: dict[tuple[int, bool], list[Floats]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, real: Floats, other: Floats, widths: Ints, clock: int | None, drawn: bool
    ) -> Self | None:
        """Without a clock, rows are in order as they stand, unless a column has sorted them."""
        cells = other if drawn else real
        if clock is not None:
            cells = cells[np.argsort(cells[:, clock], kind="stable")]
        elif is_sorted(cells, widths):
            return None
        return cls(real, widths, None, cells) if drawn else cls(cells, widths, clock)

    def _correlations(self, j: int, of_emptiness: bool) -> list[Floats]:
        if (j, of_emptiness) not in self._known:
            real = self.cells[:, j]
            line = real if self.batch is None else self.batch[:, j]
            missing = [(1.0 * np.isnan(line), 1.0 * np.isnan(real))]
            self._known[j, of_emptiness] = [
                _autocorrelations(x) if self.batch is None else _first_order(x, reference)
                for x, reference in (
                    missing if of_emptiness else _series(line, real, self.widths[j])
                )
            ]
        return self._known[j, of_emptiness]

    def length_of(self, batch: Floats) -> float:
        """How many of the reference's rows the time of a denser batch would hold.

        It is 0 for a batch from the reference's own period, which shares its ups and downs.
        """
        if self.clock is None:
            return len(batch)
        times, later = (
            np.unique(x[~np.isnan(x)]) for x in (self.cells[:, self.clock], batch[:, self.clock])
        )
        if len(times) < 2 or not len(later):
            return len(batch)
        if (abs(later[[0, -1]] - times[[0, -1]]) < np.ptp(times) / 20).all():
            return 0.0
        step = np.median(np.diff(times))
        share = (np.ptp(later) + step) / (np.ptp(times) + step)
        return float(np.clip(share * len(self.cells), 2, len(batch)))

    def effects(self, j: int, of_emptiness: bool, n_rows: int, length: float) -> Effects:
        """For a batch of `n_rows`, which last as long as `length` rows of the reference."""
        found = self._correlations(j, of_emptiness)
        whole, part = (
            max((_excess(each, size) for each in found), default=0.0)
            for size in (len(self.cells), length)
        )
        return Effects(1 + whole, 1 + part * n_rows / length)
