"""Single imputation by stacking mixtures and boosted trees for each column."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.conditional.base import Conditional
from genlearn.conditional.boosted import (
    ConditionalRecipe,
    fit_conditional,
    hidden,
)
from genlearn.conditional.boosting import FOLDS, Examples, TreeSettings, boost
from genlearn.conditional.forest import Forest
from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, require_shape
from genlearn.core.folds import folds_by_value
from genlearn.core.limits import BUDGETS
from genlearn.core.records import record
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.io.sources.base import Block, Source, part_of, pick_evenly
from genlearn.mixture.candidates import DENSITY, Local, Partition, ViewedRows
from genlearn.mixture.factors import Gaussian, Tabulated
from genlearn.mixture.starts import quick_means
from genlearn.mixture.transforms import Warp, normal_scores
from genlearn.model.abilities import Filler
from genlearn.model.density import Mixture, Opinions

# No opinion may put a level further below its share of the column than this.
_LEAST_LIFT = 0.02


def beside(cells: Floats, j: int, pooled: Floats) -> Floats:
    """What a number's trees see: the row, with the pooled mean in place of the cell itself."""
    return np.column_stack([cells[:, :j], pooled, cells[:, j + 1 :]])


def log_lifts(opinions: Sequence[Floats], shares: Floats) -> Floats:
    return np.asarray(np.log(np.array(opinions) / shares + _LEAST_LIFT))


@record("number_pool")
@dataclass(frozen=True, eq=False)
class NumberPool:
    """The panels' means, about `centre` and by `weights`, plus `spread` times the `trees`."""

    centre: float
    spread: float
    weights: Floats
    trees: Forest | None

    def check(self, j: int, widths: Ints, n_panels: int) -> None:
        require_shape("a pool's weights", self.weights, n_panels)
        if widths[j]:
            raise ValueError("A category is pooled as a number.")
        if self.trees is not None:
            self.trees.check(len(widths))

    def pooled(self, opinions: Sequence[Floats]) -> Floats:
        pairs = zip(self.weights, opinions, strict=True)
        return np.asarray(
            self.centre + sum(weight * (opinion - self.centre) for weight, opinion in pairs)
        )

    def guess(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        mean = self.pooled(opinions)
        return mean + (
            0 if self.trees is None else self.spread * self.trees(beside(cells, j, mean))
        )


@record("level_pool", shares="levels >0")
@dataclass(frozen=True, eq=False)
class LevelPool:
    """The levels' `shares`, times each opinion's lift of them to the power of its weight.

    The last of the `weights` is for the `trees`, if there are any.
    """

    shares: Floats
    weights: Floats
    trees: Conditional | None

    def check(self, j: int, widths: Ints, n_panels: int) -> None:
        require_shape("a pool's weights", self.weights, n_panels + (self.trees is not None))
        require_shape("a pool's shares", self.shares, int(widths[j]) or 1)
        if not widths[j] or (self.trees and self.trees.column != j):
            raise ValueError("A pool does not match its column's levels.")
        if self.trees is not None:
            self.trees.check(widths)

    def guess(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        if self.trees is not None:
            opinions = [*opinions, self.trees.forecast(cells).by_level()]
        scores = np.einsum("m,mnl->nl", self.weights, log_lifts(opinions, self.shares))
        return np.asarray((scores + np.log(self.shares)).argmax(axis=1), dtype=np.float64)


@record("pooled_filler")
@dataclass(frozen=True, eq=False)
class PooledFiller(Filler):
    """A pool for each cell. Each of `panels` is some mixtures, whose opinions are averaged.

    Draws come from the first panel alone, since only a mixture draws a row's cells jointly.
    """

    panels: tuple[tuple[Mixture, ...], ...]
    pools: tuple[NumberPool | LevelPool, ...]

    def check(self, widths: Ints, n_classes: int) -> None:
        if len(self.pools) != len(widths) or not self.panels or not all(self.panels):
            raise ValueError("The pools do not match the columns.")
        for mixture in (member for panel in self.panels for member in panel):
            mixture.check(widths, 1)
            kinds = [Gaussian] if not widths.all() else []
            kinds += [Tabulated] if widths.any() else []  # type: ignore[list-item]
            found = [type(factor) for factor in mixture.joint.factors]
            if found != kinds or mixture.joint.width != len(widths):
                raise ValueError("A pooled mixture has other factors than normals and levels.")
        for j, pool in enumerate(self.pools):
            pool.check(j, widths, len(self.panels))

    @property
    def size(self) -> int:
        return max(mixture.size for panel in self.panels for mixture in panel)

    def guess(self, cells: Floats, classes: Ints) -> Floats:
        panels = [[Opinions(mixture, cells) for mixture in panel] for panel in self.panels]
        guess = cells.copy()
        for j, pool in enumerate(self.pools):
            if len(rows := np.flatnonzero(np.isnan(cells[:, j]))):
                opinions = [
                    np.mean([member.of(j, rows) for member in panel], axis=0) for panel in panels
                ]
                guess[rows, j] = pool.guess(cells[rows], j, opinions)
        return guess

    def draws(
        self, cells: Floats, classes: Ints, streams: Sequence[np.random.Generator]
    ) -> list[Floats]:
        panel, unknown = self.panels[0], np.full(len(cells), -1)
        return [
            panel[at % len(panel)].draws(cells, unknown, [stream])[0]
            for at, stream in enumerate(streams)
        ]


def _centres(points: Floats, groups: Ints) -> tuple[Floats, Ints]:
    sizes = np.bincount(groups)
    totals = np.column_stack([np.bincount(groups, line) for line in points.T])
    return totals / np.maximum(sizes, 1)[:, None], sizes


def _leading(viewed: ViewedRows, most: int) -> Floats | None:
    """The category of at most so many levels that explains most of the numbers, beyond chance."""
    numbers, best, leading = viewed.points[:, : len(viewed.numbers)], 0.0, None
    for j in viewed.categories if len(viewed.numbers) else ():
        codes = viewed.rows.cells[:, j]
        if viewed.widths[j] <= most and (known := ~np.isnan(codes)).any():
            centres, sizes = _centres(numbers[known], codes[known].astype(np.int64))
            if (between := (sizes @ centres**2).sum() - centres.size) > best:
                best, leading = between, codes
    return leading


def _within_levels(
    viewed: ViewedRows, most: int, rows_each: int, rng: np.random.Generator
) -> Partition:
    """Clusters that each hold one level of the leading category, which EM alone would mix."""
    codes, points = _leading(viewed, most), viewed.points
    if codes is None:
        return viewed.clusters(most, rows_each, rng)
    parts, known, count = np.zeros(len(codes), np.int64), ~np.isnan(codes), 0
    for level in np.unique(codes[known]):
        members = np.flatnonzero(codes == level)
        k = max(min(len(members) // rows_each, round(most * len(members) / known.sum())), 1)
        found = quick_means(points[members], viewed.weights[members], k, rng)
        parts[members] = count + np.unique(found, return_inverse=True)[1]
        count = parts[members].max() + 1
    centres = _centres(points[known], parts[known])[0]
    parts[~known] = ((centres**2).sum(axis=1) - 2 * points[~known] @ centres.T).argmin(axis=1)
    return Partition(parts, np.zeros(count, np.int64))


FINE = dataclasses.replace(DENSITY, most=80, splits=(_within_levels,))
# It follows linear relations among skewed columns, which normal scores bend, and suits few rows.
COARSE = dataclasses.replace(DENSITY, view="values", most=12, rows_each=50, splits=FINE.splits)


def one_class(rows: Block) -> Block:
    return rows._replace(labels=np.zeros(len(rows.cells), np.int64))


def fit_member(
    member: Local, rows: Block, widths: Ints, warp: Warp | None, rng: np.random.Generator
) -> Mixture:
    """One mixture of `rows`, on the scores of `warp` if its view asks for them."""
    warp = warp if member.view == DENSITY.view else None
    seen = rows if warp is None else rows._replace(cells=warp.forward(rows.cells))
    viewed = ViewedRows(one_class(seen), widths, 1)
    # A step of EM leaves as much of its error in a covariance as pairs of cells are incomplete.
    incomplete = np.clip(1 - (1 - np.isnan(rows.cells).mean()) ** 2, 0.01, 0.8)
    steps = math.ceil(np.log(0.06) / np.log(incomplete)) * (1 if warp else 2)
    member = dataclasses.replace(member, steps=steps, full=viewed.allows_full)
    return Mixture(member.fit(viewed, rng)[0].joint, warp)


_FOLDS = 4
# With fewer rows or values, weights that held-out rows choose are noise.
_FEWEST_ROWS, _FEWEST_VALUES = 60, 30
_NUMBER_TREES = TreeSettings(learning_rate=0.2, num_leaves=12, feature_fraction_bynode=0.5)
_LEVEL_TREES = TreeSettings(
    learning_rate=0.15, num_leaves=20, feature_fraction_bynode=0.5, min_data_in_leaf=10, refit=True
)
# Below this many values, averaging the boosters of several folds is cheap, and gains most.
_FEW_VALUES = 1500
# Past so many pairs of an example and a feature, a second fit gains little and costs much.
_MUCH_WORK = 200_000
# Trees would hardly ever overturn a level that is this common.
_FOREGONE = 0.99
# Where fewer cells are empty, trees see too few missing cells to cope with those of later rows.
_ENOUGH_MISSING = 0.1
_MOST_PROBABILITIES = 100_000


def _powers(lifts: Floats, shares: Floats, codes: Ints, weights: Floats) -> Floats:
    """The powers of the opinions under which the levels `codes` are likeliest."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    truth, even = (np.arange(len(codes)), codes), np.full(len(lifts), 1 / len(lifts))

    def cost(powers: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.tensordot(powers, lifts, 1) + np.log(shares), axis=1)
        residual, away = np.exp(logs), powers - even
        residual[truth] -= 1
        slope = np.tensordot(lifts, residual * weights[:, None], 2)
        return float(2 * away @ away - weights @ logs[truth]), slope + 4 * away

    bounds = [(0.0, 2.0)] * len(lifts)
    return np.asarray(minimize(cost, even, jac=True, bounds=bounds, tol=1e-5).x)


@dataclass(frozen=True, eq=False)
class _Pooling:
    """Row `i` is in the fold `i % _FOLDS`, and `panels[p][fold]` has opinions of that fold."""

    cells: Floats
    weights: Floats
    widths: Ints
    panels: list[list[Opinions]]
    boosted: list[bool]
    seed: int

    def opinions(self, j: int, rows: Ints) -> list[Floats]:
        """Each panel's, by the mixture that was fitted without the row."""
        folds = [rows[rows % _FOLDS == fold] // _FOLDS for fold in range(_FOLDS)]
        back = np.argsort(rows % _FOLDS, kind="stable").argsort()
        return [
            np.concatenate([member.of(j, at) for member, at in zip(panel, folds, strict=True)])[
                back
            ]
            for panel in self.panels
        ]

    def number(self, j: int, rows: Ints) -> NumberPool:
        from scipy.optimize import nnls

        values, weights = self.cells[rows, j], self.weights[rows]
        even = np.full(len(self.panels), 1 / len(self.panels))
        if len(rows) < _FEWEST_VALUES or np.ptp(values) == 0:
            return NumberPool(0.0, 0.0, even, None)
        centre, opinions = float(np.average(values, weights=weights)), self.opinions(j, rows)
        spread = float(values.std())
        system = (np.array([*opinions, values]) - centre).T / spread * np.sqrt(weights)[:, None]
        found = nnls(system[:, :-1], system[:, -1])[0]
        # The average of a panel is steadier than any one of its mixtures, and needs no stretching.
        pool = NumberPool(centre, spread, found / max(found.sum(), 1), None)
        if not self.boosted[j]:
            return pool
        pooled, folds = (
            pool.pooled(opinions),
            folds_by_value(values, FOLDS, np.random.default_rng(self.seed)),
        )
        spread = float((values - pooled).std()) or spread
        features, misses = beside(self.cells[rows], j, pooled), (values - pooled) / spread
        examples = Examples(features, self.widths > 0, misses, weights, folds, np.zeros(len(rows)))
        trees = boost(examples, "regression", _settings(_NUMBER_TREES, len(rows)), self.seed).forest
        return dataclasses.replace(pool, spread=spread, trees=trees)

    def category(self, j: int, rows: Ints) -> LevelPool:
        codes = self.cells[rows, j].astype(np.int64)
        shares = np.bincount(codes, self.weights[rows], self.widths[j]).astype(np.float64) + 0.5
        shares /= shares.sum()
        if len(rows) < _FEWEST_VALUES:
            return LevelPool(shares, np.full(len(self.panels), 1 / len(self.panels)), None)
        trees, forecasts, most = None, [], max(_MOST_PROBABILITIES // len(shares), 100)
        if self.boosted[j] and shares.max() < _FOREGONE:
            # A row gives an example for each halving of the levels, and so about their entropy.
            work = len(rows) * len(self.widths) * max(float(-shares @ np.log2(shares)), 1)
            recipe = ConditionalRecipe(
                trees=_settings(_LEVEL_TREES, len(rows), work), linear=len(shares) <= 2
            )
            learnt = fit_conditional(
                self.cells, self.widths, j, weights=self.weights, recipe=recipe, seed=self.seed
            )
            trees, rows, forecasts = learnt.conditional, learnt.held, [learnt.forecast().by_level()]
        kept = slice(None, None, -(-len(rows) // most))
        rows = rows[kept]
        lifts = log_lifts(
            [*self.opinions(j, rows), *(forecast[kept] for forecast in forecasts)], shares
        )
        codes = self.cells[rows, j].astype(np.int64)
        return LevelPool(shares, _powers(lifts, shares, codes, self.weights[rows]), trees)

    def __call__(self, j: int) -> NumberPool | LevelPool:
        rows = np.flatnonzero(~np.isnan(self.cells[:, j]))
        return self.category(j, rows) if self.widths[j] else self.number(j, rows)


def _settings(usual: TreeSettings, n_values: int, work: float = 0.0) -> TreeSettings:
    if n_values < _FEW_VALUES:
        return dataclasses.replace(usual, folds=3, refit=False)
    if work < _MUCH_WORK:
        return usual
    return dataclasses.replace(
        usual, refit=False, learning_rate=0.2 if work < 3 * _MUCH_WORK else 0.4
    )


def _fit(
    widths: Ints, boosted: list[bool], seed: int, n_threads: int | None, rows: Block
) -> PooledFiller | None:
    n, rng = len(rows.cells), np.random.default_rng(seed)
    if n < _FEWEST_ROWS or not ViewedRows(one_class(rows), widths, 1).allows_full:
        return None
    rows = part_of(rows, rng.permutation(n))
    cells, warp = rows.cells.copy(), normal_scores(rows, widths)
    if np.isnan(cells).mean() < _ENOUGH_MISSING:
        cells[: n // 4] = hidden(cells[: n // 4], rng)

    def held_out(job: int) -> Opinions:
        fold, stream = job % _FOLDS, np.random.default_rng([seed, job])
        rest = part_of(rows, np.arange(n) % _FOLDS != fold)
        mixture = fit_member((FINE, COARSE)[job // _FOLDS], rest, widths, warp, stream)
        return Opinions(mixture, np.ascontiguousarray(cells[fold::_FOLDS]))

    fitted, pools = [], []
    with serial_blas(), progress.task("Learning to fill", 2 * _FOLDS + len(widths)) as advance:
        for opinions in ordered_map(held_out, range(2 * _FOLDS), n_threads):
            fitted.append(opinions)
            advance()
        panels = [fitted[:_FOLDS], fitted[_FOLDS:]]
        weights = np.ones(n) if rows.weights is None else rows.weights / rows.weights.mean()
        pooling = _Pooling(cells, weights, widths, panels, boosted, seed)
        for pool in ordered_map(pooling, range(len(widths)), n_threads):
            pools.append(pool)
            advance()
    return PooledFiller(
        tuple(tuple(member.mixture for member in each) for each in panels), tuple(pools)
    )


def _missing_cells(block: Block) -> Ints:
    return np.asarray(np.isnan(block.cells).sum(axis=0))


def fit_filler(source: Source, seed: int, trees: bool) -> PooledFiller | None:
    """With `trees` for each incomplete column. None if the table is too short or too wide."""
    boosted = (trees & (source.reduce(_missing_cells) > 0)).tolist()
    fit = functools.partial(_fit, source.schema.widths, boosted, seed, source.n_threads)
    pick = pick_evenly(source, BUDGETS.filling_rows, seed)
    return source.on_sample(fit, pick)
