"""The boosted trees that vote in a blend, where held-out rows show that they help."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.learning.auto.calibration import HeldOutOpinions
from genlearn.learning.trees.boosting import FOLDS, Effort
from genlearn.learning.trees.conditional import ConditionalRecipe, fit_conditional
from genlearn.models.blend import TreeVoter, tree_opinion
from genlearn.sources.base import Block, part_of

# The trees learn from at most so many rows, and of a wide table from so many cells.
_MOST_ROWS, _MOST_CELLS = 60_000, 4_000_000
# With fewer rows, held-out ones could not tell a gain from luck.
_LEAST_ROWS = 800
# Up to so many rows of two classes get two copies with hidden cells, and any others get one.
_TWICE_COPIED = 40_000
# A quick trial is judged on about so many rows.
_TRIAL_ROWS = 2400
# The log likelihood that the trees must add to the held-out rows, so as not to be luck; and what
# the trial must add to each row and halving of the classes, for the trees to be worth their time.
_LEAST_GAIN, _LEAST_PROMISE = 3.0, 0.002

_TRIAL = Effort(rate=0.3, leaves=16, rounds=40, columns=0.5, grouped=False, thresholds=63)
_FULL = Effort(rate=0.12, leaves=31, rounds=500, folds=FOLDS, least=40, columns=0.5, grouped=False)


def most_rows(width: int, n_classes: int) -> int:
    """How many rows the trees learn from. Each costs an example at every halving of the classes."""
    rows = min(_MOST_ROWS, _MOST_CELLS / width) / max(np.log2(n_classes) / 2, 1)
    return max(int(rows), _TRIAL_ROWS)


def evenly_empty(cells: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """With more cells emptied, until all classes leave each column empty equally often.

    Trees would otherwise take emptiness as evidence, which only a column's flag may be.
    """
    empty, sizes = np.isnan(cells), np.bincount(labels)[:, None]
    counts = np.column_stack([np.bincount(labels, column) for column in empty.T])
    # Ten rows at the table's own rate keep a class of a few rows from emptying a whole column.
    rates = (counts + 10 * empty.mean(axis=0)) / (sizes + 10)
    more = (rates.max(axis=0) - rates) / np.maximum(1 - rates, 1e-12)
    return np.where(rng.random(cells.shape) < more[labels], np.nan, cells)


class _Tried(NamedTuple):
    voter: TreeVoter
    gain: float
    n_rows: int


@dataclass(frozen=True, eq=False)
class TreeTrial:
    """Sets trees against the generative voters, by their opinions of `held_out` rows."""

    held_out: HeldOutOpinions
    widths: Ints
    seed: int
    n_threads: int | None

    def tried(self, rows: Block, effort: Effort, copies: int) -> _Tried:
        assert rows.labels is not None
        seen = evenly_empty(rows.cells, rows.labels, np.random.default_rng([self.seed, copies]))
        learnt = fit_conditional(
            np.column_stack([seen, rows.labels]),
            np.append(self.widths, len(self.held_out.log_priors)),
            len(self.widths),
            weights=rows.weights,
            recipe=ConditionalRecipe(copies=copies, linear=False, trees=effort),
            seed=self.seed,
            n_threads=self.n_threads,
        )
        numbers = np.asarray(rows.rows)[learnt.held]
        held_out, order = (
            self.held_out.part(np.isin(self.held_out.rows, numbers)),
            np.argsort(numbers),
        )
        own = tree_opinion(learnt.forecast())[:, order[numbers[order].searchsorted(held_out.rows)]]
        beside = held_out._replace(opinions=np.concatenate([held_out.opinions, own[None]]))
        weights, offsets = beside.calibrated()
        gain = held_out.loss(*held_out.calibrated()) - beside.loss(weights, offsets)
        usual = max(float(held_out.observed.mean()), 0.01)
        return _Tried(TreeVoter(learnt.conditional, weights, offsets, usual), gain, len(own.T))

    def voter(self, rows: Block, forced: bool) -> TreeVoter | None:
        """The trees of labelled `rows`. Unless `forced`, only if they help."""
        n, halvings = len(rows.cells), np.log2(len(self.held_out.log_priors))
        same = np.isin(rows.rows, self.held_out.rows)
        if not same.any() or (n < _LEAST_ROWS and not forced):
            return None
        if not forced:
            # The trial has the rows that the generative voters had, so it is a fair one.
            folds = min(max(round(_TRIAL_ROWS * FOLDS / same.sum()), 1), FOLDS)
            _, gain, held = self.tried(
                part_of(rows, same), dataclasses.replace(_TRIAL, folds=folds), 0
            )
            if gain < max(_LEAST_GAIN / held, _LEAST_PROMISE * halvings):
                return None
        # More classes make more examples, and longer steps keep the time in bounds.
        rate, least = _FULL.rate * min(np.sqrt(halvings), 2), int(np.clip(n / 50, 10, _FULL.least))
        effort = dataclasses.replace(_FULL, rate=rate, least=least)
        voter, gain, held = self.tried(rows, effort, 1 + (halvings == 1 and n <= _TWICE_COPIED))
        return voter if forced or gain * held > _LEAST_GAIN else None
