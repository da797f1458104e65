"""An additive model of the log spread, by forward selection of small groups and smooth trends.

Trees need dozens of rows in a leaf and take small steps, so they miss a small group with far more
noise. Here each step is the whole estimate, and is taken only if it stands out among all tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.conditional.start import Additive, Effect
from genlearn.core.arrays import Floats, Ints

_LEAST_GROUP, _MOST_STEPS = 5, 8
# A number is cut so often from each end, finest at the extremes. The groups overlap so much that
# they count as far fewer tests.
_SPACING, _TESTS_A_NUMBER = np.linspace(0, 1, 40), 8
# The log likelihood that a step must gain beyond the log of the number of tests.
_MARGIN = 2.0


class _Step(NamedTuple):
    """What to add to the log spread of each code, and its gain less the price of finding it."""

    merit: float
    values: Floats


def _gaps(ascending: Floats) -> Floats:
    """The neighbouring values between which to cut. Cuts pass to the inside of repeated values."""
    if len(ascending) < 2 * _LEAST_GROUP:
        return np.empty((0, 2))
    ranks = (_LEAST_GROUP * (len(ascending) / 2 / _LEAST_GROUP) ** _SPACING).astype(np.int64)
    following = ascending.take(ascending.searchsorted(ascending[ranks - 1], "right"), mode="clip")
    above = np.union1d(following, ascending[-ranks])
    above = above[above > ascending[0]]
    return np.column_stack([ascending[ascending.searchsorted(above) - 1], above])


@dataclass(frozen=True, eq=False)
class _Coded:
    """An input's levels or intervals, and then the empty cell: each row's, and their weights.

    `gaps` (cuts, 2) has the values on either side of each cut of a number.
    """

    codes: Ints
    mass: Floats
    gaps: Floats

    @classmethod
    def of(cls, x: Floats, width: int, weights: Floats) -> "_Coded":
        gaps = np.empty((0, 2)) if width else _gaps(np.sort(x[~np.isnan(x)]))
        count = width or len(gaps) + 1
        places = x if width else gaps[:, 0].searchsorted(x)
        codes = np.where(np.isnan(x), count, places).astype(np.int64)
        return cls(codes, np.bincount(codes, weights, count + 1).astype(np.float64), gaps)

    @cached_property
    def groups(self) -> Ints:
        """The first and the stop code of each: a level, or a number's low, high or empty cells."""
        empty, cuts = len(self.mass) - 1, np.arange(1, len(self.gaps) + 1)
        if not len(cuts):
            return np.arange(empty + 1) + np.arange(2)[:, None]
        return np.hstack([[0 * cuts, cuts], [cuts, 0 * cuts + empty], [[empty], [empty + 1]]])

    def totals(self, by_code: Floats) -> Floats:
        """Within each group, and outside it."""
        through = np.append(0, by_code.cumsum())
        inside = through[self.groups[1]] - through[self.groups[0]]
        return np.maximum([inside, through[-1] - inside], 1e-9)

    @cached_property
    def sizes(self) -> Floats:
        return self.totals(self.mass)

    @cached_property
    def scores(self) -> Floats:
        """Normal scores of the intervals, with a mean of 0 and a sum of squares of 1."""
        from scipy.special import ndtri

        seen = self.mass[:-1]
        scores = np.append(ndtri((np.cumsum(seen) - seen / 2 + 0.5) / (seen.sum() + 1)), 0)
        scores -= self.mass @ scores / self.mass.sum()
        return np.asarray(scores / np.sqrt(max(self.mass @ scores**2, 1e-9)))

    def effect(self, values: Floats, width: int) -> Effect:
        knots, first = np.unique(self.gaps if len(self.gaps) else [0.0], return_index=True)
        values = np.round(values, 7)
        if width:
            return Effect(np.empty(0), values[:-1], float(values[-1]))
        return Effect(knots, values[(first + 1) // 2], float(values[-1]))

    def group(self, sums: Floats, dispersion: float) -> _Step:
        """The best of the groups against all other rows, by the likelihood ratio."""
        sizes, totals = self.sizes, self.totals(sums)
        gains = -(sizes * np.log(totals / sizes)).sum(axis=0) * (sizes.min(axis=0) >= _LEAST_GROUP)
        best = gains.argmax()
        # One more typical miss keeps a few quiet rows from getting too narrow a spread.
        within, outside = np.log((totals[:, best] + 1) / sizes[:, best])
        values = np.full(len(sums), outside)
        values[slice(*self.groups[:, best])] = within
        tests = _TESTS_A_NUMBER if len(self.gaps) > 1 else len(sums)
        return _Step(gains[best] / dispersion - np.log(tests), values)

    def trend(self, sums: Floats, dispersion: float) -> _Step:
        """A log spread that is linear in a number's normal scores, by a step of Fisher scoring."""
        values, total = np.clip(sums @ self.scores * self.scores, -3, 3), self.mass.sum()
        values -= self.mass @ values / total
        level = np.log(sums @ np.exp(-values) / total)
        return _Step(-total * level / dispersion, values + level)


class SpreadSearch:
    """Some rows, on which the spread of any number of sets of misses can be fitted."""

    def __init__(self, features: Floats, widths: Ints, weights: Floats) -> None:
        self.widths, self.weights = widths.tolist(), weights
        self.inputs = [
            _Coded.of(*pair, weights) for pair in zip(features.T, self.widths, strict=True)
        ]

    def _steps(self, misses: Floats) -> Iterator[tuple[int, _Step]]:
        weighted = self.weights * misses
        dispersion = max(float(weighted @ misses / weighted.sum()) - 1, 0.5)
        for j, coded in enumerate(self.inputs):
            sums = np.bincount(coded.codes, weighted, len(coded.mass)).astype(np.float64)
            yield j, coded.group(sums, dispersion)
            if len(coded.gaps) > 1:
                yield j, coded.trend(sums, dispersion)

    def fit(self, misses: Floats) -> Additive:
        """The log of the expected miss, taking `misses` as exponential but for their dispersion."""
        found: dict[int, Floats] = {}
        for _ in range(_MOST_STEPS):
            misses = misses / np.average(misses, weights=self.weights)
            j, step = max(self._steps(misses), key=lambda pair: pair[1].merit)
            if not step.merit > np.log(len(self.inputs)) + _MARGIN:
                break
            found[j] = found.get(j, 0) + step.values
            misses = misses * np.exp(-step.values)[self.inputs[j].codes]
        effects = (self.inputs[j].effect(values, self.widths[j]) for j, values in found.items())
        return Additive(0.0, np.array(list(found), dtype=np.int64), tuple(effects))
