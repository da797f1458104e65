"""Target encoding: random effects of levels and of their combinations, as numbers for trees.

A tree needs a split for each level that matters, which thousands of levels can't have, and a split
into two sets of them fits noise. One split on the levels' shrunken mean outcome does that work.
Effects are fitted in turn, each to what the earlier ones leave, so a rare product borrows from its
department. A training row is encoded without its own fold.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.conditional.boosting import FOLDS
from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    jittered_sample,
    ratio,
    require_indices,
    require_shape,
)
from genlearn.core.records import record

# A category with more levels than this is too fine for trees to take level by level.
MANY_LEVELS = 24
# From so many rows on, discrete inputs may have more combinations that matter than trees find,
# such as the days of a year. Where there are under so many of them, trees do better.
_MANY_ROWS, _MANY_COMBINATIONS = 10_000, 100
_NUMBER_BINS, _ROWS_FOR_CUTS = 64, 50_000
# Combinations are sought among so many inputs. So many are kept, and the first few are extended.
_COMBINED_INPUTS, _MOST_COMBINATIONS, _EXTENDED = 10, 8, 2
# A term is tried if it passes its test by so many errors. One that trees are to see must explain
# this share of the held-out variance, since noise that differs by level can pass the test.
_LEAST_SHARE, _LEAST_SIGNIFICANCE = 0.002, 4.0
# Combinations of small inputs that together explain less would only distract the trees.
_LEAST_COMBINED = 0.03
# Up to so many levels, of so many rows each, trees find the effects themselves, with less noise.
_MOST_PLAIN_LEVELS, _ROWS_A_PLAIN_LEVEL = 128, 1000


class RandomEffects(NamedTuple):
    """Each level's effect, the share of variance that they explain, and its z statistic."""

    effects: Floats
    explained: float
    significance: float


def random_effects(codes: Ints, residuals: Floats, weights: Floats, size: int) -> RandomEffects:
    """Each code's mean residual, shrunk by as much as the analysis of variance calls noise."""
    weighted = weights * residuals
    mass, sums = np.bincount(codes, weights, size), np.bincount(codes, weighted, size)
    total, used, squares = mass.sum(), np.count_nonzero(mass), weighted @ residuals
    between = ratio(sums**2, mass).sum()
    noise = max(squares - between, 0) / max(total - used, 1)
    signal = ratio(between - used * noise, total - ratio(mass @ mass, total))
    if not signal > 0:
        return RandomEffects(np.zeros(size), 0.0, 0.0)
    effects = ratio(sums * signal, mass * signal + noise)
    significance = (between - used * noise) / max(noise * math.sqrt(2 * used), 1e-300)
    return RandomEffects(effects, float(mass @ effects**2 / squares), float(significance))


@record("level_effects", inputs="k", keys="m", effects="m s")
@dataclass(frozen=True, eq=False)
class LevelEffects:
    """`effects` on each statistic, for the ascending `keys` of the codes of some `inputs`.

    A key has the codes as its digits. Any other key has no effect.
    """

    inputs: Ints
    keys: Ints
    effects: Floats

    def __call__(self, codes: list[Ints], sizes: Ints) -> Floats:
        """NaN where an input is missing."""
        keys = _keys(codes, sizes, self.inputs)
        if math.prod(sizes[self.inputs].tolist()) > 4 * len(keys):
            places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
            found = self.effects[places] * (self.keys[places] == keys)[:, None]
            return np.where(keys[:, None] < 0, np.nan, found)
        table = np.zeros((sizes[self.inputs].prod() + 1, self.effects.shape[1]))
        table[self.keys], table[-1] = self.effects, np.nan
        return table.take(keys, axis=0)


def _keys(codes: list[Ints], sizes: Ints, inputs: Ints | tuple[int, ...]) -> Ints:
    """-1 where a code is."""
    keys = codes[inputs[0]]
    for j in inputs[1:]:
        keys = np.where((keys < 0) | (codes[j] < 0), -1, keys * sizes[j] + codes[j])
    return keys


def _codes(x: Floats, cuts: Floats | None) -> Ints:
    return np.where(np.isnan(x), -1, x if cuts is None else cuts.searchsorted(x)).astype(np.int64)


@record("target_encoding", inputs="d", sizes="d >0", cuts="d")
@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """Each of `inputs` has one of `sizes` codes: its level, or a number's place among its `cuts`.

    The features are the sum of all `terms`, and each term of many levels or of several inputs.
    """

    inputs: Ints
    sizes: Ints
    cuts: tuple[Floats | None, ...]
    terms: tuple[LevelEffects, ...]

    def check(self, widths: Ints) -> None:
        require_indices("the encoded inputs", self.inputs, len(widths))
        counts = [0 if cuts is None else len(cuts) + 1 for cuts in self.cuts]
        if not self.terms or (self.sizes != widths[self.inputs] + counts).any():
            raise ValueError("The target encoding is for other columns.")
        for term in self.terms:
            require_shape("the encoded inputs", term.inputs, max(len(term.inputs), 1))
            require_indices("the encoded inputs", term.inputs, len(self.inputs))
            require_indices("the encoded levels", term.keys, self.sizes[term.inputs].prod())
            shape = max(len(term.keys), 1), self.terms[0].effects.shape[1]
            require_shape("the levels' effects", term.effects, *shape)

    @cached_property
    def _shown(self) -> list[bool]:
        return [
            len(term.inputs) > 1
            or (self.cuts[term.inputs[0]] is None and self.sizes[term.inputs[0]] > MANY_LEVELS)
            for term in self.terms
        ]

    @property
    def width(self) -> int:
        return int(self.terms[0].effects.shape[1]) * (1 + sum(self._shown))

    def __call__(self, x: Floats) -> Floats:
        codes = [_codes(x[:, j], cuts) for j, cuts in zip(self.inputs, self.cuts, strict=True)]
        total, shown = np.zeros((len(x), self.terms[0].effects.shape[1])), []
        for term, is_shown in zip(self.terms, self._shown, strict=True):
            effects = term(codes, self.sizes)
            np.add(total, effects, out=total, where=effects == effects)
            shown += [effects] if is_shown else []
        return np.hstack([total, *shown])


def _cuts(x: Floats) -> tuple[Floats, bool]:
    """Halfway between neighbouring values, and whether those are so few that all are parted."""
    some = x[jittered_sample(len(x), _ROWS_FOR_CUTS)]
    values, counts = np.unique(some[~np.isnan(some)], return_counts=True)
    halfway = values[:-1] / 2 + values[1:] / 2
    if len(values) <= _NUMBER_BINS:
        return np.asarray(halfway), True
    # A common value counts as one bin's worth, and so leaves the other bins to the other values.
    below = np.cumsum(np.minimum(counts, counts.sum() / _NUMBER_BINS))
    return np.asarray(halfway[np.diff(below * (_NUMBER_BINS / 2 / below[-1]) // 1) > 0]), False


class _Levels(NamedTuple):
    """The `keys` that enough people hold, and each row's place among them, or else their count."""

    inputs: tuple[int, ...]
    keys: Ints
    places: Ints


class _Stagewise:
    """Effects on `targets` (statistics, n), fitted in turn: without each fold, and last to all."""

    def __init__(
        self,
        codes: list[Ints],
        sizes: Ints,
        targets: Floats,
        weights: Floats,
        folds: Ints,
        people: Ints | None,
        min_count: int,
    ) -> None:
        self.codes, self.sizes, self.people, self.min_count = codes, sizes, people, min_count
        self.weights = weights * (folds != np.arange(FOLDS + 1)[:, None])
        means = ratio(self.weights @ targets.T, self.weights.sum(axis=1)[:, None])
        self.residuals, self.folds = targets - means[:, :, None], folds
        self.terms: dict[tuple[int, ...], list[LevelEffects]] = {}

    def levels(self, inputs: tuple[int, ...]) -> _Levels:
        keys, size = _keys(self.codes, self.sizes, inputs), int(self.sizes[list(inputs)].prod())
        if size > 4 * len(keys):
            distinct, places = np.unique(keys, return_inverse=True)
        else:
            distinct, places = np.arange(-1, size), keys + 1
        held = places
        if self.people is not None:
            # On so many distinct integers, `np.unique` hashes and takes many times as long.
            pairs = np.sort(self.people * len(distinct) + places)
            held = pairs[np.diff(pairs, prepend=-1) > 0] % len(distinct)
        common = (np.bincount(held, minlength=len(distinct)) >= self.min_count) & (distinct >= 0)
        renumbered = np.where(common, np.cumsum(common) - 1, common.sum())
        return _Levels(inputs, distinct[common], renumbered[places])

    def fitted(self, levels: _Levels, fold: int = FOLDS) -> list[RandomEffects]:
        weights, size = self.weights[fold] * (levels.places < len(levels.keys)), len(levels.keys)
        return [
            random_effects(levels.places, residuals, weights, size + 1)
            for residuals in self.residuals[fold]
        ]

    def merit(self, levels: _Levels) -> float:
        """The greatest share of a statistic's variance that is explained beyond doubt."""
        share = np.mean(levels.places < len(levels.keys))
        sure = (fit for fit in self.fitted(levels) if fit.significance > _LEAST_SIGNIFICANCE)
        return float(share * max((fit.explained for fit in sure), default=0.0))

    def held_out_errors(self) -> Floats:
        """Each statistic's sum of squares."""
        residuals = np.take_along_axis(self.residuals, self.folds[None, None], axis=0)[0]
        return np.asarray(residuals**2 @ self.weights[FOLDS])

    def remove(self, levels: _Levels) -> None:
        for residuals, term in zip(self.residuals, self.terms.pop(levels.inputs, ()), strict=False):
            residuals += np.pad(term.effects.T, ((0, 0), (0, 1))).take(levels.places, axis=1)

    def kept(self, levels: _Levels) -> bool:
        """Add their term if held-out rows gain enough."""
        before = self.held_out_errors()
        self.add(levels)
        if not (gains := bool((self.held_out_errors() < before * (1 - _LEAST_SHARE)).any())):
            self.remove(levels)
        return gains

    def add(self, levels: _Levels) -> None:
        by_fold = []
        for fold, residuals in enumerate(self.residuals):
            effects = np.array([fit.effects for fit in self.fitted(levels, fold)])
            # Four decimals are far below the noise, and keep the model file small.
            effects = np.round(effects, 4)
            residuals -= effects.take(levels.places, axis=1)
            by_fold.append(LevelEffects(np.array(levels.inputs), levels.keys, effects.T[:-1]))
        self.terms[levels.inputs] = by_fold

    def combine(self, among: list[int], suits: Callable[[tuple[int, ...]], bool]) -> None:
        """Lazy greedy selection: a merit falls as terms are added, so only the best is renewed."""
        queue: list[tuple[float, tuple[int, ...]]] = []
        seen, added = set(), 0

        def offer(inputs: tuple[int, ...]) -> None:
            if (
                inputs not in seen
                and suits(inputs)
                and math.prod(self.sizes[list(inputs)].tolist()) < 2**62
            ):
                seen.add(inputs)
                if len((levels := self.levels(inputs)).keys) >= _MANY_COMBINATIONS:
                    heapq.heappush(queue, (-self.merit(levels), inputs))

        for inputs in itertools.combinations(sorted(among), 2):
            offer(inputs)
        while queue and -queue[0][0] > _LEAST_SHARE and added < _MOST_COMBINATIONS:
            levels = self.levels(heapq.heappop(queue)[1])
            if (merit := self.merit(levels)) < max(-queue[0][0] if queue else 0, _LEAST_SHARE):
                heapq.heappush(queue, (-merit, levels.inputs))
                continue
            if self.kept(levels) and (added := added + 1) <= _EXTENDED:
                for j in set(among) - set(levels.inputs):
                    offer(tuple(sorted((*levels.inputs, j))))


def is_worthwhile(widths: Ints, n_rows: int) -> bool:
    return bool((widths > MANY_LEVELS).any()) or (n_rows >= _MANY_ROWS and len(widths) > 1)


def fit_encodings(
    x: Floats,
    widths: Ints,
    free: Bools,
    targets: Floats,
    weights: Floats,
    folds: Ints,
    people: Ints | None,
    min_count: int,
) -> list[TargetEncoding]:
    """Of the `free` inputs: one without each fold, and last that of all rows.

    There are none if they would add nothing to the inputs. `people` numbers each row's group.
    """
    inputs = np.flatnonzero(free)
    binned = [(None, True) if widths[j] else _cuts(x[:, j]) for j in inputs]
    cuts, discrete = tuple(each for each, _ in binned), [few for _, few in binned]
    sizes = widths[inputs] + np.array([0 if each is None else len(each) + 1 for each in cuts], int)
    codes = [_codes(x[:, j], each) for j, each in zip(inputs, cuts, strict=True)]
    many = set(np.flatnonzero(widths[inputs] > MANY_LEVELS).tolist())

    def is_fine(combined: tuple[int, ...]) -> bool:
        """Trees follow continuous inputs better than any grid on them."""
        on_grid = len(x) >= _MANY_ROWS and all(discrete[j] for j in combined)
        return math.prod(sizes[list(combined)].tolist()) >= _MANY_COMBINATIONS and bool(
            on_grid or many & {*combined}
        )

    if not many and not is_fine(tuple(np.argsort(sizes * discrete)[-2:])):
        return []
    search, merits = _Stagewise(codes, sizes, targets, weights, folds, people, min_count), {}
    for j in np.argsort(sizes, kind="stable").tolist():
        merits[j] = search.merit(levels := search.levels((j,)))
        if merits[j]:
            search.add(levels)
    # After one round of backfitting, a combination would still gain by mending the main effects.
    for levels in map(search.levels, list(search.terms)):
        search.remove(levels)
        (search.kept if levels.inputs[0] in many else search.add)(levels)
    leading = sorted(
        merits, key=lambda j: (j not in many, not (discrete[j] and sizes[j] > 4), -merits[j])
    )[:_COMBINED_INPUTS]
    before = search.held_out_errors()
    search.combine(leading, is_fine)
    combined = (search.held_out_errors() < before * (1 - _LEAST_COMBINED)).any()
    is_sparse = (sizes > _MOST_PLAIN_LEVELS) | (sizes * _ROWS_A_PLAIN_LEVEL > len(x))
    if not (combined or any(j in many and is_sparse[j] for used in search.terms for j in used)):
        return []
    by_fold = zip(*search.terms.values(), strict=True)
    return [TargetEncoding(inputs, sizes, cuts, terms) for terms in by_fold]
