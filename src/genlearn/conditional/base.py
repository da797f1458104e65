"""What the models ask of p(column | other columns), whichever method learns it.

A second kind of conditional is a record that follows `Conditional`, and a `ConditionalLearner`.
"""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from genlearn.conditional.bins import OrderedBins
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats, Ints, require_indices


@runtime_checkable
class Conditional(Protocol):
    """The distribution of the cell `column` given the cells `inputs`, any of which may be missing.

    Methods take rows with all their cells.
    """

    @property
    def column(self) -> int: ...

    @property
    def inputs(self) -> Ints: ...

    @property
    def bins(self) -> OrderedBins: ...

    def check(self, widths: Ints) -> None:
        """Raise unless it fits cells with these numbers of levels."""

    def forecast(self, cells: Floats) -> Forecast:
        """Each row's whole distribution."""

    def draw(self, cells: Floats, rng: np.random.Generator, *, balanced: bool = False) -> Floats:
        """A value for each row. If `balanced`, each bin gets nearly its expected count."""

    @property
    def n_trees(self) -> int: ...


class ConditionalFit(Protocol):
    """A conditional, and what it says of the rows `held`, which it had not seen."""

    @property
    def conditional(self) -> Conditional: ...

    @property
    def held(self) -> Ints: ...

    def forecast(self) -> Forecast: ...

    def log_prob(self) -> Floats: ...


# Called as `fit_conditional` is. A learner may ignore the recipe, which is advice on effort.
ConditionalLearner = Callable[..., ConditionalFit]


def require_target(conditional: Conditional, widths: Ints, width: int) -> None:
    """Raise unless it is of a column of `width` levels that comes after these cells."""
    require_indices("a conditional's inputs", conditional.inputs, len(widths))
    if conditional.column != len(widths):
        raise ValueError("A conditional is not that of the target.")
    conditional.check(np.append(widths, width))
