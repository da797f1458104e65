"""What to put into a boosted conditional, and how the user's options change that."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.conditional.base import ConditionalFit, ConditionalLearner
from genlearn.conditional.boosting import FOLDS, TreeSettings
from genlearn.core.arrays import Floats, Ints

# About so many rows get a centre from trees that never saw them.
_CENTRED_ROWS = 2500


@dataclass(frozen=True)
class ConditionalRecipe:
    """How to fit a conditional.

    With `empty`, being empty is an outcome; else such rows are left out. Each row gets `copies`
    with some inputs hidden, on average, for inputs that may be empty later; unless `whole`, the
    row itself is treated so too. A number gets about `bins` bins. Only with `linear` is there a
    smooth start. Its centre is an additive ridge regression plus the trees `mean`, of two folds or
    more; all that follows learns from the rows of those folds. With `spread`, the start's width
    depends on the row, by those trees, and grows beyond the inputs' ranges. `trees` correct the
    start at each node. None leaves any of them out. A row gives an example at each node on its
    way, of which a random part is used if there are over `examples`, but at least one a row.
    The ridge learns from at most `ridge_rows`. If `encoded`, trees may see a target encoding,
    which has no combination of levels that fewer than `min_count` people hold.

    `monotone` has a sign for each of the first inputs, or 0. The centre and every node's log-odds
    then move only that way with the input, and the spread does not see it. So the whole
    distribution moves that way, in the stochastic order.

    For `new_groups`, only the mean's trees see the `surplus_rows` of a few large groups.
    """

    empty: bool = False
    copies: float = 0
    whole: bool = True
    bins: int = 64
    linear: bool = True
    mean: TreeSettings | None = None
    spread: TreeSettings | None = None
    trees: TreeSettings | None = TreeSettings()
    monotone: tuple[int, ...] = ()
    examples: int = 400_000
    ridge_rows: int = 30_000
    encoded: bool = True
    min_count: int = 5
    new_groups: bool = False

    def with_effort(self, effort: float) -> "ConditionalRecipe":
        """For about `effort` times the time."""
        mean, trees = (each and each.with_effort(effort) for each in (self.mean, self.trees))
        return dataclasses.replace(self, mean=mean, trees=trees)


def mean_folds(n: int) -> int:
    """The folds of a mean's trees that leave all else enough rows to learn from."""
    return int(np.clip(round(_CENTRED_ROWS * FOLDS / n), 2, FOLDS))


@dataclass(frozen=True, eq=False)
class Advised:
    """`learner`, with every recipe adapted to the user's options."""

    learner: ConditionalLearner
    effort: float = 1.0
    min_count: int = 5

    def __call__(
        self,
        cells: Floats,
        widths: Ints,
        column: int,
        inputs: Ints | None,
        weights: Floats | None,
        recipe: ConditionalRecipe,
        *more: Any,
        **options: Any,
    ) -> ConditionalFit:
        recipe = dataclasses.replace(recipe.with_effort(self.effort), min_count=self.min_count)
        return self.learner(cells, widths, column, inputs, weights, recipe, *more, **options)
