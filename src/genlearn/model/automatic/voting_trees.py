"""Boosted trees as a voter of a blend: their size, and whether held-out rows gain by them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.conditional.boosting import FOLDS, MOST_LEAVES, TreeSettings
from genlearn.conditional.recipe import Advised, ConditionalRecipe
from genlearn.core.arrays import Floats, Ints
from genlearn.io.sources.base import Block, part_of
from genlearn.model.automatic.blend import HeldOutOpinions, TreeVoter, tree_opinion
from genlearn.model.automatic.monotone import Signs

# With fewer rows, held-out ones could not tell a gain from luck.
_LEAST_ROWS = 800
# From so many rows on, a few of them can't show what trees would find in all.
_MANY_ROWS = 40_000
_ROWS_A_LEAF = 1500
# The folds held out have about so many rows together.
_JUDGING_ROWS = 6000
# The copies with hidden cells, of all rows together, for two classes.
_COPIED_ROWS, _FEWEST_COPIES, _MOST_COPIES = 20_000, 0.3, 2
_EXAMPLES = 1_000_000
# A quick trial is judged on about so many rows.
_TRIAL_ROWS = 2400
# The log likelihood that the trees must add to the held-out rows, so as not to be luck; and what
# the trial must add to each row and halving of the classes, for the trees to be worth their time.
_LEAST_GAIN, _LEAST_PROMISE = 3.0, 0.002

_TRIAL = TreeSettings(
    learning_rate=0.3,
    num_leaves=16,
    num_iterations=40,
    feature_fraction_bynode=0.5,
    grouped=False,
    max_bin=63,
)
_FULL = TreeSettings(
    learning_rate=0.12,
    num_leaves=31,
    num_iterations=500,
    min_data_in_leaf=40,
    feature_fraction_bynode=0.5,
    grouped=False,
)


def held_folds(n: int) -> int:
    """How many of the folds get a booster. With many rows, averaging them gains little."""
    return int(np.clip(round(_JUDGING_ROWS * FOLDS / n), 1 + (n < _MANY_ROWS), FOLDS))


def voting_recipe(n: int, halvings: float, folds: int) -> ConditionalRecipe:
    """More classes make more examples, and longer steps keep the time in bounds."""
    trees = dataclasses.replace(
        _FULL,
        learning_rate=_FULL.learning_rate * float(np.clip(np.sqrt(halvings), 1, 2)),
        num_leaves=int(np.clip(n / _ROWS_A_LEAF, _FULL.num_leaves, MOST_LEAVES)),
        min_data_in_leaf=int(np.clip(n / 50, 10, _FULL.min_data_in_leaf)),
        # The node is a feature too, and trees that are seldom offered it can't part the classes.
        feature_fraction_bynode=0.5 if halvings == 1 or n < _MANY_ROWS else 0.8,
        folds=folds,
    )
    copies = np.clip(_COPIED_ROWS / n, _FEWEST_COPIES, _MOST_COPIES if halvings == 1 else 1)
    return ConditionalRecipe(copies=copies, linear=False, trees=trees, examples=_EXAMPLES)


def evenly_missing(cells: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """With more cells emptied, until all classes leave each column empty equally often.

    Trees would otherwise take emptiness as evidence, which only a column's flag may be.
    """
    missing, sizes = np.isnan(cells), np.bincount(labels)[:, None]
    if not missing.any():
        return cells
    counts = np.column_stack([np.bincount(labels, column) for column in missing.T])
    # Ten rows at the table's own rate keep a class of a few rows from emptying a whole column.
    rates = (counts + 10 * missing.mean(axis=0)) / (sizes + 10)
    more = (rates.max(axis=0) - rates) / np.maximum(1 - rates, 1e-12)
    return np.where(rng.random(cells.shape) < more[labels], np.nan, cells)


@dataclass(frozen=True, eq=False)
class TreeTrial:
    """Sets trees against the generative voters, by their opinions of `held_out` rows."""

    held_out: HeldOutOpinions
    widths: Ints
    learner: Advised
    seed: int
    n_threads: int | None
    signs: Signs = ()

    def tried(
        self, rows: Block, folds: Ints, recipe: ConditionalRecipe
    ) -> tuple[TreeVoter, float, int]:
        """The voter, its gain in mean log likelihood, and how many rows that was judged on."""
        assert rows.labels is not None
        seen = evenly_missing(rows.cells, rows.labels, np.random.default_rng([self.seed, 1]))
        # Constrained columns have no other voter, so the trees get a smooth start.
        recipe = dataclasses.replace(recipe, linear=bool(self.signs), monotone=self.signs)
        widths = np.append(self.widths, len(self.held_out.log_priors))
        table = np.column_stack([seen, rows.labels]), widths, len(self.widths), None, rows.weights
        options: dict[str, Any] = {"groups": rows.groups, "folds": folds}
        learnt = self.learner(*table, recipe, self.seed, self.n_threads, **options)
        numbers = np.asarray(rows.rows)[learnt.held]
        beside = self.held_out.beside(numbers, tree_opinion(learnt.forecast()))
        held_out = beside._replace(opinions=beside.opinions[:-1])
        weights, offsets = beside.calibrated()
        gain = held_out.loss(*held_out.calibrated()) - beside.loss(weights, offsets)
        usual = max(float(held_out.observed.mean()), 0.01)
        voter = TreeVoter(learnt.conditional, weights, offsets, usual, len(rows.cells))
        return voter, gain, len(beside.rows)

    def promises(self, rows: Block, folds: Ints, halvings: float) -> bool:
        """Whether a quick trial gains enough."""
        count = int(np.clip(round(_TRIAL_ROWS * FOLDS / np.count_nonzero(folds >= 0)), 1, FOLDS))
        recipe = ConditionalRecipe(trees=dataclasses.replace(_TRIAL, folds=count))
        _, gain, held = self.tried(rows, folds, recipe)
        return bool(gain >= max(_LEAST_GAIN / held, _LEAST_PROMISE * halvings))

    def voter(self, rows: Block, folds: Ints, forced: bool) -> TreeVoter | None:
        """The trees of the labelled `rows`. Unless `forced`, only if they help."""
        assert rows.labels is not None
        if not (labelled := rows.labels >= 0).all():
            rows, folds = part_of(rows, labelled), folds[labelled]
        n, halvings = len(rows.cells), np.log2(len(self.held_out.log_priors))
        if not np.isin(np.asarray(rows.rows)[folds == 0], self.held_out.rows).any():
            return None
        if not forced and n < _LEAST_ROWS:
            return None
        # For a few classes, a trial would cost nearly as much as it could save.
        doubtful = not forced and n < _MANY_ROWS and halvings > 2
        if doubtful and not self.promises(rows, folds, halvings):
            return None
        recipe = voting_recipe(n, halvings, held_folds(int(np.count_nonzero(folds >= 0))))
        voter, gain, held = self.tried(rows, folds, recipe)
        return voter if forced or gain * held > _LEAST_GAIN else None
