"""Learning each column's pool, by stacking cross-fitted mixtures and boosted trees."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from genlearn.conditional.boosting import FOLDS, MOST_LEAVES, Examples, TreeSettings, boost
from genlearn.conditional.derived import DerivingLearner
from genlearn.conditional.fitting import hidden
from genlearn.conditional.recipe import Advised, ConditionalRecipe
from genlearn.core import progress
from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    jittered_sample,
)
from genlearn.core.folds import folds_by_value, folds_of
from genlearn.core.limits import BUDGETS
from genlearn.core.threads import map_fits, ordered_map, serial_blas, threads_each
from genlearn.io.sources.base import Block, part_of
from genlearn.mixture.transforms import normal_scores
from genlearn.model.automatic.blend import (
    Blend,
    HeldOutOpinions,
    TreeVoter,
    observed_share,
    sparse_count,
    tree_opinion,
)
from genlearn.model.automatic.density import at_most, one_mixture
from genlearn.model.automatic.neighbours import Neighbours
from genlearn.model.automatic.pools import (
    LEAST_LIFT,
    LazyGroup,
    LevelPool,
    NumberPool,
    Pool,
    PoolGroup,
    Pools,
    lifts,
    with_pooled_mean,
)
from genlearn.model.automatic.regression import recipes
from genlearn.model.automatic.selection import generative_blend
from genlearn.model.automatic.voting_trees import held_folds, voting_recipe
from genlearn.model.density import Opinions
from genlearn.table.derived import DerivedInputs

_FOLDS = 4
# The rows to a component of a panel on normal scores, and of one on the values. The latter follows
# linear relations among skewed columns, which normal scores bend, and suits few rows.
_FINE, _COARSE = 8, 50
# With fewer values, weights that held-out rows choose are noise.
_FEWEST_VALUES = 30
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
_MOST_PROBABILITIES, _BLOCK, _ROWS_A_LEAF = 100_000, 8192, 2000
# Where the panels leave less than this share of a category's entropy, and count beside the trees,
# mixtures that are fitted for that category may do far better.
_CLUSTERED = 0.25
# A mean log-loss below this leaves nothing to gain.
_SETTLED = 0.02


def _settings(usual: TreeSettings, n_values: int, work: float = 0.0) -> TreeSettings:
    if n_values < _FEW_VALUES:
        return dataclasses.replace(usual, folds=3, refit=False)
    if work < _MUCH_WORK and n_values < BUDGETS.filling_rows:
        return usual
    rate = 0.2 if work < 3 * _MUCH_WORK or n_values > BUDGETS.filling_rows else 0.4
    leaves = int(np.clip(n_values / _ROWS_A_LEAF, usual.num_leaves, MOST_LEAVES))
    return dataclasses.replace(usual, refit=False, learning_rate=rate, num_leaves=leaves)


@dataclass(frozen=True, eq=False)
class PoolOptions:
    """The cells `boosted` get trees. Without `distributions`, only a guess is wanted."""

    learner: Advised
    boosted: Bools
    distributions: bool
    seed: int
    n_threads: int | None
    derived: DerivedInputs = DerivedInputs()


class GroupLearner(LazyGroup):
    """A `PoolGroup` that learns its panels, and each of its pools, at first use."""

    def __init__(self, rows: Block, widths: Ints, columns: Ints, options: PoolOptions) -> None:
        self.rows, self.widths = rows._replace(cells=rows.cells.take(columns, 1)), widths[columns]
        self.columns, self.options, self.boosted = columns, options, options.boosted[columns]
        n, rng = len(rows.cells), np.random.default_rng(options.seed)
        self.weights = np.ones(n) if rows.weights is None else rows.weights / rows.weights.mean()
        self.folds, self.cells = np.maximum(folds_of(rows, _FOLDS, rng), 0), self.rows.cells.copy()
        self.masked = np.isnan(self.cells).mean() < _ENOUGH_MISSING and n >= 2 * _FEWEST_VALUES
        if self.masked:
            some = rng.permutation(n)[: n // 4]
            self.cells[some] = hidden(self.cells[some], rng)
        # Mixtures gain little from more rows, and cost much. Trees learn from all.
        sample = at_most(rows._replace(rows=range(n)), BUDGETS.filling_rows, options.seed + 3)
        self.sampled = np.isin(np.arange(n), sample.rows)
        self._pools: dict[int, Pool] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        """What another worker needs to learn a pool."""
        return vars(self) | {"_lock": None, "_pools": {}}

    @cached_property
    def panels(self) -> list[list[Opinions]]:
        """For each fold, the opinions of its sampled rows by a mixture fitted without them."""
        warp = normal_scores(part_of(self.rows, self.sampled), self.widths)
        few = len(self.folds) < _FEWEST_VALUES

        def held_out(job: int) -> Opinions:
            held = self.folds == job % _FOLDS
            rng = np.random.default_rng([self.options.seed, job])
            scale, size = (warp, _FINE) if job < _FOLDS else (None, _COARSE)
            rows = part_of(self.rows, (~held | few) & self.sampled)
            mixture = one_mixture(rows, self.widths, scale, size, rng)
            return Opinions(mixture, self.cells[held & self.sampled])

        fitted = list(ordered_map(held_out, range(2 * _FOLDS), self.options.n_threads))
        return [fitted[:_FOLDS], fitted[_FOLDS:]]

    def with_pools(self, wanted: Iterable[int]) -> PoolGroup:
        with self._lock, serial_blas():
            panels = tuple(tuple(member.mixture for member in panel) for panel in self.panels)
            if new := [j for j in wanted if j not in self._pools]:
                if not (self.sampled.all() or self.widths[new].all()):
                    # The pools of numbers share these, so they are made first.
                    _ = self._means
                pools = map_fits(partial(self._pool, len(new)), new, self.options.n_threads)
                learnt = progress.collected("Learning each column from the rest", pools, len(new))
                self._pools |= zip(new, learnt, strict=True)
        return PoolGroup(self.columns, panels, tuple(map(self._pools.get, range(len(self.widths)))))

    def _pool(self, n_fits: int, j: int) -> Pool:
        """Of `n_fits` that are learnt together. One alone shows the progress of its own steps."""
        learn = self._category if self.widths[j] else self._number
        rows = np.flatnonzero(~np.isnan(self.cells[:, j]))
        with progress.shown_by(None) if n_fits > 1 else contextlib.nullcontext():
            return learn(j, rows, threads_each(self.options.n_threads, n_fits))

    def _in_blocks(self, columns: Sequence[int], rows: Ints) -> Floats:
        """Opinions (panels, columns, rows, ...) of any rows, of which few are in hand at a time."""

        def of_block(block: Ints) -> Floats:
            members = (panel[self.folds[block[0]]].mixture for panel in self.panels)
            opinions = (Opinions(mixture, self.cells[block]) for mixture in members)
            return np.array(
                [[each.of(j, np.arange(len(block))) for j in columns] for each in opinions]
            )

        by_fold = (rows[self.folds[rows] == k] for k in range(_FOLDS))
        blocks = [
            b for each in by_fold for b in np.array_split(each, len(each) // _BLOCK + 1) if len(b)
        ]
        found = np.concatenate(list(ordered_map(of_block, blocks, self.options.n_threads)), axis=2)
        return found[:, :, np.argsort(self.folds[rows], kind="stable").argsort()]

    @cached_property
    def _means(self) -> dict[int, Floats]:
        """Of all numbers at once, since a row's components are most of the work."""
        numbers = np.flatnonzero(self.widths == 0).tolist()
        found = self._in_blocks(numbers, np.arange(len(self.cells)))
        return dict(zip(numbers, found.transpose(1, 0, 2), strict=True))

    def _opinions(self, j: int, rows: Ints) -> list[Floats]:
        """Each panel's, by the mixture that was fitted without the row."""
        if not self.sampled.all():
            return list(
                self._in_blocks([j], rows)[:, 0] if self.widths[j] else self._means[j][:, rows]
            )
        folds, back = self.folds[rows], np.argsort(self.folds[rows], kind="stable").argsort()
        places = [(np.cumsum(self.folds == k) - 1)[rows[folds == k]] for k in range(_FOLDS)]
        return [
            np.concatenate([part.of(j, at) for part, at in zip(panel, places, strict=True)])[back]
            for panel in self.panels
        ]

    def _count(self, j: int) -> int:
        return int(np.count_nonzero(~np.isnan(self.rows.cells[:, j])))

    def _learner(self, j: int) -> DerivingLearner:
        """Given the parts of all other cells."""
        others = np.where(self.columns == self.columns[j], -1, self.columns)
        return DerivingLearner(self.options.learner, self.options.derived.among(others))

    def _number(self, j: int, rows: Ints, n_threads: int) -> NumberPool:
        from scipy.optimize import nnls

        values, weights, options = self.cells[rows, j], self.weights[rows], self.options
        pool = NumberPool(0.0, 0.0, np.full(len(self.panels), 1 / len(self.panels)), None)
        if len(rows) < 2 * _FOLDS or np.ptp(values) == 0:
            return pool
        centre, opinions = float(np.average(values, weights=weights)), self._opinions(j, rows)
        spread, enough = float(values.std()), len(rows) >= _FEWEST_VALUES
        system = (np.array([*opinions, values]) - centre).T / spread * np.sqrt(weights)[:, None]
        found = nnls(system[:, :-1], system[:, -1])[0] if enough else pool.weights
        # The average of a panel is steadier than any one of its mixtures, and needs no stretching.
        pool = NumberPool(centre, spread, found / max(found.sum(), 1), None)
        features = with_pooled_mean(self.cells[rows], j, pooled := pool.pooled(opinions))
        groups = None if self.rows.groups is None else self.rows.groups[rows]
        if options.distributions:
            table = np.column_stack([features, values]), np.append(self.widths, 0), len(self.widths)
            recipe, quick = recipes(len(rows))
            if not self.boosted[j]:
                recipe = ConditionalRecipe(trees=None)
            elif self.masked:
                last = np.append(np.delete(np.arange(len(self.widths)), j), j)
                real = self.rows.cells.take(last, axis=1), self.widths[last], len(last) - 1
                learner = DerivingLearner(
                    options.learner, options.derived.among(self.columns[last])
                )
                rest = self.weights, recipe, options.seed, n_threads
                learnt = learner(*real, None, *rest, groups=self.rows.groups)
                pool = dataclasses.replace(pool, complete=learnt.conditional)
                recipe = dataclasses.replace(quick, copies=0, whole=True)
            rest = weights, recipe, options.seed, n_threads
            learnt = self._learner(j)(*table, None, *rest, groups=groups)
            return dataclasses.replace(pool, conditional=learnt.conditional, n_rows=self._count(j))
        if not (self.boosted[j] and enough):
            return pool
        folds = folds_by_value(values, FOLDS, np.random.default_rng(options.seed), groups)
        spread = float((values - pooled).std()) or spread
        misses, start = (values - pooled) / spread, np.zeros(len(rows))
        derived = self._learner(j).derived
        nominal = derived.widths(self.widths) > 0
        examples = Examples(derived.widened(features), nominal, misses, weights, folds, start)
        settings = _settings(_NUMBER_TREES, len(rows)).with_effort(options.learner.effort)
        trees = boost(examples, "regression", settings, options.seed, n_threads)
        return dataclasses.replace(pool, spread=spread, trees=trees.forest, derived=derived)

    def _category(self, j: int, rows: Ints, n_threads: int) -> LevelPool:
        codes, d = self.cells[rows, j].astype(np.int64), len(self.widths)
        shares = np.bincount(codes, self.weights[rows], self.widths[j]).astype(np.float64) + 0.5
        shares, even = shares / shares.sum(), np.full(len(self.panels), 1 / len(self.panels))
        if len(rows) < _FEWEST_VALUES:
            return LevelPool(shares, even, np.zeros(len(shares)))
        learnt, trees = None, None
        if self.boosted[j] and shares.max() < _FOREGONE:
            # A row gives an example for each halving of the levels, and so about their entropy.
            work = len(rows) * d * max(float(-shares @ np.log2(shares)), 1)
            settings = _settings(_LEVEL_TREES, len(rows), work)
            recipe = ConditionalRecipe(trees=settings, linear=len(shares) <= 2)
            cells = self.cells
            if self.options.distributions:
                # As a classifier's trees, but a large table can't afford many boosters a column.
                folds = held_folds(len(rows)) if work < 3 * _MUCH_WORK else 1
                recipe = voting_recipe(len(rows), np.log2(len(shares)), folds)
                recipe = dataclasses.replace(recipe, copies=min(recipe.copies, 1) * self.masked)
                cells = self.rows.cells
            rest = None, self.weights, recipe, self.options.seed, n_threads
            learnt = self._learner(j)(cells, self.widths, j, *rest, groups=self.rows.groups)
            rows = np.intersect1d(rows, learnt.held) if len(learnt.held) else rows
        rows = rows[jittered_sample(len(rows), max(_MOST_PROBABILITIES // len(shares), 100))]
        observed, codes = observed_share(self.cells[rows]) - 1 / d, self.cells[rows, j].astype(int)
        # The mixtures share no lean, so the offsets are kept at zero.
        by_row = np.zeros(len(rows)), codes, self.weights[rows], np.log(shares), rows
        held_out = HeldOutOpinions(lifts(self._opinions(j, rows), shares), *by_row, 1 / 3)
        if learnt is not None and len(learnt.held):
            beside = held_out.beside(learnt.held, tree_opinion(learnt.forecast(), LEAST_LIFT))
            usual = max(float(observed.mean()) / 2, 0.01)
            trees = TreeVoter(learnt.conditional, *beside.calibrated(), usual, self._count(j))
        pool = LevelPool(shares, *held_out.calibrated(), trees, sparse_count(d - 1))
        if trees is None or not self.options.distributions:
            return pool
        loss = beside.part(observed >= np.median(observed)).loss(trees.weights, trees.offsets)
        clustered = _SETTLED < loss < _CLUSTERED * -(shares @ np.log(shares))
        if not (clustered and trees.weights[:-1].sum() > trees.weights[-1] / 2):
            return pool
        blend, blend_loss = self._blend(j)
        return dataclasses.replace(pool, trees=None, blend=blend) if blend_loss < loss else pool

    def _blend(self, j: int) -> tuple[Blend | None, float]:
        rows = part_of(self.rows, ~np.isnan(self.rows.cells[:, j]))
        labels, others = rows.cells[:, j].astype(np.int64), np.delete(rows.cells, j, axis=1)
        if np.bincount(labels, minlength=self.widths[j]).min() < 2:
            return None, np.inf
        rows = rows._replace(cells=np.ascontiguousarray(others), labels=labels)
        widths, options = np.delete(self.widths, j), self.options
        return generative_blend(rows, widths, int(self.widths[j]), options.learner, options.seed)


def lazy_pools(rows: Block, widths: Ints, options: PoolOptions) -> Pools:
    groups = Neighbours(rows, widths).groups()
    learners = tuple(GroupLearner(rows, widths, columns, options) for columns in groups)
    return Pools(learners, len(rows.cells) if options.boosted.any() else 0)
