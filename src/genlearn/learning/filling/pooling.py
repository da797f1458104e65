"""Weighing mixtures and trees for each column, by what they say of cells that they never saw."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from genlearn.core import Floats, Ints, progress
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.learning.auto.candidates import ViewedRows
from genlearn.learning.auto.views import normal_scores
from genlearn.learning.filling.panels import COARSE, FINE, fit_member, one_class
from genlearn.learning.trees.boosting import Effort, Examples, boost
from genlearn.learning.trees.conditional import ConditionalRecipe, fit_conditional, folds_of, hidden
from genlearn.models.opinions import Opinions
from genlearn.models.pooled import LevelPool, NumberPool, PooledFiller, beside, log_lifts
from genlearn.sources.base import Block, Source, part_of
from genlearn.sources.subsample import pick_evenly

_FOLDS, _MOST_ROWS = 4, 20_000
# With fewer rows or values, weights that held-out rows choose are noise.
_FEWEST_ROWS, _FEWEST_VALUES = 60, 30
_NUMBER_TREES = Effort(rate=0.2, leaves=12, columns=0.5)
_LEVEL_TREES = Effort(rate=0.15, leaves=20, columns=0.5, least=10, refit=True)
# Below this many values, averaging the boosters of several folds is cheap, and gains most.
_FEW_VALUES = 1500
# Past so many pairs of an example and a feature, a second fit gains little and costs much.
_MUCH_WORK = 200_000
# Trees would hardly ever overturn a level that is this common.
_FOREGONE = 0.99
# Where fewer cells are empty, trees see too few holes to cope with those of later rows.
_ENOUGH_HOLES = 0.1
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
            np.concatenate([own.of(j, at) for own, at in zip(panel, folds, strict=True)])[back]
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
        pooled, folds = pool.pooled(opinions), folds_of(values, np.random.default_rng(self.seed))
        spread = float((values - pooled).std()) or spread
        features, misses = beside(self.cells[rows], j, pooled), (values - pooled) / spread
        examples = Examples(features, self.widths > 0, misses, weights, folds, np.zeros(len(rows)))
        trees = boost(examples, "regression", _effort(_NUMBER_TREES, len(rows)), self.seed).forest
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
                trees=_effort(_LEVEL_TREES, len(rows), work), linear=len(shares) <= 2
            )
            learnt = fit_conditional(
                self.cells, self.widths, j, weights=self.weights, recipe=recipe, seed=self.seed
            )
            trees, rows, forecasts = learnt.conditional, learnt.held, [learnt.forecast().by_level()]
        kept = slice(None, None, -(-len(rows) // most))
        rows = rows[kept]
        lifts = log_lifts([*self.opinions(j, rows), *(own[kept] for own in forecasts)], shares)
        codes = self.cells[rows, j].astype(np.int64)
        return LevelPool(shares, _powers(lifts, shares, codes, self.weights[rows]), trees)

    def __call__(self, j: int) -> NumberPool | LevelPool:
        rows = np.flatnonzero(~np.isnan(self.cells[:, j]))
        return self.category(j, rows) if self.widths[j] else self.number(j, rows)


def _effort(usual: Effort, n_values: int, work: float = 0.0) -> Effort:
    if n_values < _FEW_VALUES:
        return dataclasses.replace(usual, folds=3, refit=False)
    if work < _MUCH_WORK:
        return usual
    return dataclasses.replace(usual, refit=False, rate=0.2 if work < 3 * _MUCH_WORK else 0.4)


def _fit(
    widths: Ints, gaps: list[bool], seed: int, n_threads: int | None, rows: Block
) -> PooledFiller | None:
    n, rng = len(rows.cells), np.random.default_rng(seed)
    if n < _FEWEST_ROWS or not ViewedRows(one_class(rows), widths, 1).allows_full:
        return None
    rows = part_of(rows, rng.permutation(n))
    cells, warp = rows.cells.copy(), normal_scores(rows, widths)
    if np.isnan(cells).mean() < _ENOUGH_HOLES:
        cells[: n // 4] = hidden(cells[: n // 4], rng)

    def held_out(job: int) -> Opinions:
        fold, own = job % _FOLDS, np.random.default_rng([seed, job])
        rest = part_of(rows, np.arange(n) % _FOLDS != fold)
        mixture = fit_member((FINE, COARSE)[job // _FOLDS], rest, widths, warp, own)
        return Opinions(mixture, np.ascontiguousarray(cells[fold::_FOLDS]))

    fitted, pools = [], []
    with serial_blas(), progress.task("Learning to fill", 2 * _FOLDS + len(widths)) as advance:
        for opinions in ordered_map(held_out, range(2 * _FOLDS), n_threads):
            fitted.append(opinions)
            advance()
        panels = [fitted[:_FOLDS], fitted[_FOLDS:]]
        weights = np.ones(n) if rows.weights is None else rows.weights / rows.weights.mean()
        pooling = _Pooling(cells, weights, widths, panels, gaps, seed)
        for pool in ordered_map(pooling, range(len(widths)), n_threads):
            pools.append(pool)
            advance()
    return PooledFiller(tuple(tuple(own.mixture for own in each) for each in panels), tuple(pools))


def _empty_cells(block: Block) -> Ints:
    return np.asarray(np.isnan(block.cells).sum(axis=0))


def fit_filler(source: Source, seed: int, trees: bool) -> PooledFiller | None:
    """With `trees` for each column that has gaps. None if the table is too short or too wide."""
    gaps = (trees & (source.fold(_empty_cells) > 0)).tolist()
    fit = functools.partial(_fit, source.schema.widths, gaps, seed, source.n_threads)
    pick = pick_evenly(source, _MOST_ROWS, seed)
    return source.on_sample(fit, pick)
