"""Cross-fitted conditionals with heavy tails: each cell given its row, by models without that row.

A number's centre is the pools' mean plus boosted trees, and its scale comes from trees too. Its
density is a Student's t about that centre, mixed with the column's marginal density, in the share
that held-out rows show: the share of true values that the rest of their row says nothing about.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from genlearn.conditional.boosting import Examples, TreeSettings, boost
from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.forest import Forest
from genlearn.conditional.recipe import Advised
from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.limits import BUDGETS
from genlearn.core.threads import ordered_map
from genlearn.io.sources.base import Block, part_of
from genlearn.model.automatic.neighbours import Neighbours
from genlearn.model.automatic.pool_learning import GroupLearner, PoolOptions
from genlearn.model.cleaning.margins import Axis, Marginal, Tails, student
from genlearn.model.density import Opinions

_CENTRE_TREES = TreeSettings(learning_rate=0.2, num_leaves=12, num_iterations=60, refit=False)
_SCALE_TREES = TreeSettings(
    learning_rate=0.25, num_leaves=6, num_iterations=25, min_data_in_leaf=40, refit=False
)
# In spreads of the column. Links see to relations that are more exact.
_LEAST_SCALE = 0.02
_LEAST_UNRELATED = 0.002
# Trees can't follow a row beyond the others, so the linear mixtures keep this share of the say.
_LINEAR_SHARE = 0.05
# Inputs are cut off here, in spreads, so that no mixture overflows.
_FARTHEST = 50.0


@dataclass(frozen=True, eq=False)
class NumberForecast:
    """One number's distribution in some rows."""

    axis: Axis
    centre: Floats
    linear: Floats
    scale: Floats
    unrelated: float
    marginal: Marginal
    tails: Tails

    def guess(self) -> Floats:
        return self.axis.rounded(self.axis.values(np.clip(self.centre, *self.marginal.ends)))

    def related(self, scores: Floats) -> Floats:
        usual = student(scores, self.centre, self.scale)
        wide = 2 * self.scale + abs(self.linear - self.centre) / 4
        beyond = student(scores, self.linear, wide)
        return (1 - _LINEAR_SHARE) * usual + _LINEAR_SHARE * beyond

    def of_repair(self, values: Floats) -> Floats:
        """The density of a repair. The row must point to it: a possible one explains nothing."""
        scores = self.axis.scores(values)
        return self.related(scores) * self.marginal.support(scores) * self.axis.slope(values)

    def _chance_of_negative(self) -> Floats:
        """Zero is the limit of most columns that stay above it, unless the row points below."""
        below = self.linear < self.axis.scores(np.zeros(1)) - self.scale
        return np.where(below, 1.0, self.tails.negative)

    def density(self, values: Floats) -> Floats:
        scores = self.axis.scores(values)
        marginal = self.marginal.density(scores)
        mixed = (1 - self.unrelated) * self.related(scores) + self.unrelated * marginal
        mixed *= self.tails.damping(scores, self.linear)
        if self.tails.negative < 1:
            mixed *= np.where(values < 0, self._chance_of_negative(), 1.0)
        return np.asarray(np.maximum(mixed * self.axis.slope(values), 1e-300))


@dataclass(frozen=True, eq=False)
class LevelForecast:
    """One category's `probabilities` (rows, levels) in some rows."""

    probabilities: Floats

    def guess(self) -> Floats:
        return np.asarray(self.probabilities.argmax(axis=1), np.float64)

    def density(self, values: Floats) -> Floats:
        codes = np.nan_to_num(values).astype(np.int64)
        return np.where(np.isnan(values), np.nan, self.probabilities[np.arange(len(codes)), codes])


CellForecast = NumberForecast | LevelForecast


def _by_fold(forests: list[Forest | None], features: Floats, folds: Ints) -> Floats:
    out = np.zeros(len(features))
    for fold, forest in enumerate(forests):
        if forest is not None and (held := folds == fold).any():
            out[held] = forest(np.ascontiguousarray(features[held]))
    return out


def _beside(scores: Floats, j: int, pooled: Floats) -> Floats:
    return np.column_stack([scores[:, :j], pooled, scores[:, j + 1 :]])


@dataclass(frozen=True, eq=False)
class _NumberModel:
    axis: Axis
    weights: Floats
    centre_trees: list[Forest | None]
    scale_trees: list[Forest | None]
    typical_miss: float
    marginal: Marginal
    tails: Tails
    unrelated: float = 0.05

    def forecast(self, scores: Floats, j: int, opinions: Floats, folds: Ints) -> NumberForecast:
        features = _beside(scores, j, pooled := self.weights @ opinions)
        centre = pooled + _by_fold(self.centre_trees, features, folds)
        scale = self.typical_miss * np.exp(_by_fold(self.scale_trees, features, folds))
        rounding = self.axis.step * self.axis.slope(self.axis.values(np.clip(centre, -9, 9))) / 3
        scale = np.hypot(np.maximum(scale, _LEAST_SCALE), rounding)
        margin = self.unrelated, self.marginal, self.tails
        return NumberForecast(self.axis, centre, opinions[-1], scale, *margin)


class _Group:
    """The conditionals of the cells of one `learner`, given one another."""

    def __init__(self, learner: GroupLearner, axes: Mapping[int, Axis], trees: bool) -> None:
        self.learner, self.columns, self.trees = learner, learner.columns.tolist(), trees
        self.axes = {at: axes[j] for at, j in enumerate(self.columns) if j in axes}
        self.training = self._opinions(learner.cells, learner.folds, with_levels=False)
        models = ordered_map(self._number, list(self.axes), learner.options.n_threads)
        learnt = progress.collected("Learning each column from the rest", models, len(self.axes))
        self.numbers = dict(zip(self.axes, learnt, strict=True))

    def _opinions(self, scores: Floats, folds: Ints, with_levels: bool = True) -> dict[int, Floats]:
        """By cell, each panel's means (panels, rows) or probabilities (panels, rows, levels)."""
        panels, widths = self.learner.panels, self.learner.widths.tolist()
        found = {
            j: np.zeros((len(panels), len(scores), *([width] if width else [])))
            for j, width in enumerate(widths)
            if (width and with_levels) or j in self.axes
        }
        for p, panel in enumerate(panels):
            for fold in np.unique(folds).tolist():
                held = np.flatnonzero(folds == fold)
                opinions = Opinions(panel[fold].mixture, np.ascontiguousarray(scores[held]))
                for j, out in found.items():
                    out[p, held] = np.nan_to_num(opinions.of(j, np.arange(len(held))))
        return found

    def _number(self, j: int) -> _NumberModel:
        learner = self.learner
        rows = np.flatnonzero(~np.isnan(learner.cells[:, j]))
        scores, folds = learner.cells[rows], learner.folds[rows]
        opinions, target = self.training[j][:, rows], scores[:, j]
        weights = nnls(opinions.T, target)[0]
        weights /= max(weights.sum(), 1)
        features = _beside(scores, j, pooled := weights @ opinions)

        def boosted(objective: str, settings: TreeSettings, y: Floats) -> list[Forest | None]:
            n_folds = len(learner.panels[0])
            if not self.trees or np.bincount(folds, minlength=n_folds).min() < 15 or not np.ptp(y):
                return []
            rest = y, np.ones(len(y)), folds, np.zeros(len(y))
            examples = Examples(features, learner.widths > 0, *rest)
            settings = dataclasses.replace(settings, folds=n_folds)
            return boost(examples, objective, settings, learner.options.seed).by_fold

        # Errors that are not yet suspected must not drag the centre or widen the scale.
        most = np.quantile(abs(target - pooled), 0.99)
        centre_trees = boosted("regression", _CENTRE_TREES, np.clip(target - pooled, -most, most))
        misses = abs(target - pooled - _by_fold(centre_trees, features, folds))
        misses = np.minimum(misses, np.quantile(misses, 0.99)) + _LEAST_SCALE / 4
        typical = float(misses.mean())
        scale_trees = boosted("gamma", _SCALE_TREES, misses / typical)
        margin = (
            Marginal.of(target, self.axes[j].scores(self.axes[j].masses)),
            Tails.of(target, self.axes[j]),
        )
        model = _NumberModel(self.axes[j], weights, centre_trees, scale_trees, typical, *margin)
        related = model.forecast(scores, j, opinions, folds).related(target)
        marginal, share = model.marginal.density(target), model.unrelated
        for _ in range(30):
            posterior = share * marginal / (share * marginal + (1 - share) * related)
            share = max((posterior.sum() + 1) / (len(rows) + 2), _LEAST_UNRELATED)
        return dataclasses.replace(model, unrelated=share)

    def forecasts(self, scores: Floats, folds: Ints) -> dict[int, CellForecast]:
        scores = scores.take(self.columns, axis=1)
        return {
            self.columns[j]: self.numbers[j].forecast(scores, j, opinions, folds)
            if j in self.numbers
            else LevelForecast(np.maximum(opinions.mean(axis=0), 1e-6))
            for j, opinions in self._opinions(scores, folds).items()
        }


class HeldOutConditionals:
    """Learnt from `rows`, for the categories and the numbers that have `axes`.

    Without `trees` they are rougher, and take a fraction of the time.
    """

    def __init__(
        self,
        rows: Block,
        widths: Ints,
        axes: Mapping[int, Axis],
        seed: int,
        n_threads: int | None,
        trees: bool,
    ) -> None:
        self.axes, self.widths, n = axes, widths, len(rows.cells)
        kept = np.sort(np.random.default_rng(seed).permutation(n)[: BUDGETS.filling_rows])
        self.sampled, sample = kept, part_of(rows, kept)
        sample = sample._replace(cells=self._scores(sample.cells))
        options = PoolOptions(Advised(fit_conditional), widths == 0, False, seed, n_threads)
        learners = [
            GroupLearner(sample, widths, columns, options)
            for columns in Neighbours(sample, widths).groups()
        ]
        # Learners with one seed have the same folds. A row outside the sample follows its group.
        members = np.arange(n) if rows.groups is None else np.unique(rows.groups, False, True)[1]
        of_group = np.zeros(n, np.int64)
        of_group[members[kept]] = learners[0].folds
        self.folds = of_group[members]
        self.folds[kept] = learners[0].folds
        self.groups = [_Group(learner, axes, trees) for learner in learners]

    def _scores(self, cells: Floats) -> Floats:
        scores = np.where(self.widths > 0, cells, np.nan)
        for j, axis in self.axes.items():
            scores[:, j] = np.clip(axis.scores(cells[:, j]), -_FARTHEST, _FARTHEST)
        return scores

    def forecasts(self, cells: Floats, rows: Ints) -> dict[int, CellForecast]:
        """Each cell given the other `cells`, which are versions of the table's `rows`."""
        scores, folds = self._scores(cells), self.folds[rows]
        return {j: f for group in self.groups for j, f in group.forecasts(scores, folds).items()}
