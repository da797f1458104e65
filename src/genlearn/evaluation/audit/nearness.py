"""Whether the rows of one table lie nearer to the real rows than new ones would."""

from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core import Floats, Ints, progress
from genlearn.core.arrays import row_keys
from genlearn.core.threads import ordered_map
from genlearn.evaluation.audit.tables import sample_of

# So many rows are looked up, among at most so many real ones.
_ASKED, _SEARCHED = 2000, 40_000
# An empty cell is a quarter of the range below the least number.
_EMPTY = -0.25


class Nearness(NamedTuple):
    """Distances to the nearest real row: from the `other` rows, and from `fresh` real ones.

    `closer` is the share of the first that are nearer to a real row than to a held-out one, and
    `limit` the share from which that is neither chance nor slight.
    """

    other: Floats
    fresh: Floats
    closer: float | None = None
    limit: float = 1.0

    @property
    def very_near(self) -> float:
        """The share of the other rows that are nearer than 95% of the fresh ones."""
        return float((self.other < np.quantile(self.fresh, 0.05)).mean())


def copied_share(cells: Floats, among: Floats) -> float:
    known = set(row_keys(among).tolist())
    return sum(key in known for key in row_keys(cells).tolist()) / len(cells)


def repeated_share(cells: Floats) -> float:
    """The share of rows that another row of the same table equals."""
    counts = np.unique(row_keys(cells), return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(cells))


class _Metric:
    """Each number counts by the share of rows between two values, and each unequal level as 1."""

    def __init__(self, cells: Floats, widths: Ints) -> None:
        self.is_level = widths > 0
        self.ordered = [np.sort(line[~np.isnan(line)]) for line in cells.T[~self.is_level]]

    def _points(self, cells: Floats) -> tuple[Floats, Floats]:
        ranks = cells[:, ~self.is_level].copy("C")
        for line, ordered in zip(ranks.T, self.ordered, strict=True):
            both = ordered.searchsorted(line, "left") + ordered.searchsorted(line, "right")
            line[:] = np.where(np.isnan(line), _EMPTY, both / max(2 * len(ordered), 1))
        return ranks, np.nan_to_num(cells[:, self.is_level], nan=-1).copy("C")

    def nearest(self, cells: Floats, among: Floats) -> Floats:
        """Each row's distance, as a mean over the columns."""
        (ranks, codes), (known_ranks, known_codes) = self._points(cells), self._points(among)
        cdist = scipy.spatial.distance.cdist

        def block(start: int) -> Floats:
            rows = slice(start, start + 100)
            total = cdist(ranks[rows], known_ranks, "cityblock")
            if codes.size:
                total += np.rint(cdist(codes[rows], known_codes, "hamming") * codes.shape[1])
            return np.asarray(total.min(axis=1))

        parts = list(ordered_map(block, range(0, len(cells), 100), None))
        return np.asarray(np.concatenate(parts).round(9) / cells.shape[1])


def nearness(
    real: Floats, other: Floats, holdout: Floats | None, widths: Ints, rng: np.random.Generator
) -> Nearness:
    asked, searched = sample_of(other, _ASKED, rng), sample_of(real, _SEARCHED, rng)
    if holdout is None:
        metric, (fresh, rest) = _Metric(searched, widths), np.split(searched, [_few(searched)])
        return Nearness(metric.nearest(asked, rest), metric.nearest(fresh, rest))
    # More rows are nearer by chance alone, so the holdout meets equally many at a time.
    held = sample_of(holdout, min(len(searched), _SEARCHED // 2), rng)
    parts = np.split(searched[: len(searched) // len(held) * len(held)], len(searched) // len(held))
    metric = _Metric(np.vstack([searched, held]), widths)
    with progress.task("Finding the nearest rows", 3) as advance:
        to_held = metric.nearest(asked, held)
        advance()
        to_real = np.array([metric.nearest(asked, part) for part in parts])
        advance()
        fresh = metric.nearest(held[: _ASKED // 2], np.vstack(parts))
    closer = (np.sign(to_held - to_real).mean() + 1) / 2
    # A copy shows only against the part that has its original. One copy in five is not slight.
    stderr = 0.5 * np.sqrt(1 / len(asked) + 1 / len(held))
    limit = 0.5 + max(3 * stderr, 0.1 * len(held) / len(real))
    return Nearness(to_real.min(axis=0), fresh, float(closer), float(limit))


def _few(cells: Floats) -> int:
    return int(np.clip(len(cells) // 5, 2, _ASKED // 2))
