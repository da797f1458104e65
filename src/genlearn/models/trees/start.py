"""The smooth guess that a conditional's trees correct: a logistic density of the scores."""

from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_floats, require_indices
from genlearn.models.trees.forest import Forest


def with_emptiness(x: Floats) -> Floats:
    """The features that trees see of a row: its cells, and how many of them are empty."""
    return np.column_stack([x, np.isnan(x).sum(axis=1)])


@dataclass(frozen=True, eq=False)
class Effect:
    """What one input adds: `values` joined by lines between `knots`, or without knots, by level."""

    knots: Floats
    values: Floats
    empty: float

    def __call__(self, x: Floats) -> Floats:
        if len(self.knots):
            return np.where(np.isnan(x), self.empty, np.interp(x, self.knots, self.values))
        return np.append(self.values, self.empty)[np.nan_to_num(x, nan=-1).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Additive:
    """A constant, and an effect for each of some `inputs`."""

    constant: float
    inputs: Ints
    effects: tuple[Effect, ...]

    def check(self, widths: Ints) -> None:
        require_indices("the inputs of effects", self.inputs, len(widths))
        for j, effect in zip(self.inputs, self.effects, strict=True):
            require_floats("an effect's knots", effect.knots, len(effect.values) * (not widths[j]))
            require_floats("an effect's values", effect.values, widths[j] or len(effect.knots) or 1)
            require_floats("the effects", np.array([effect.empty, self.constant], dtype=float), 2)

    def __call__(self, x: Floats) -> Floats:
        terms = (effect(x[:, j]) for j, effect in zip(self.inputs, self.effects, strict=True))
        return sum(terms, np.full(len(x), self.constant))


@dataclass(frozen=True, eq=False)
class SmoothStart:
    """A row's centre is `gain` times the sum of `additive` and `mean`.

    Its spread is `width` times the exponential of `spread`, which also sees that sum.
    """

    additive: Additive
    mean: Forest | None
    spread: Forest | None
    gain: float
    width: float

    def check(self, widths: Ints) -> None:
        self.additive.check(widths)
        for forest, more in ((self.mean, 1), (self.spread, 2)):
            if forest is not None:
                forest.check(len(widths) + more)
        if not (0 <= self.gain < np.inf and 0 < self.width < np.inf):
            raise ValueError("A conditional's start has no width.")

    def __call__(self, features: Floats) -> tuple[Floats, Floats]:
        """Each row's centre and spread, from the features of `with_emptiness`."""
        centre, spread = self.additive(features), np.full(len(features), self.width)
        if self.mean is not None:
            centre += self.mean(features)
        if self.spread is not None:
            spread *= np.exp(self.spread(np.column_stack([features, centre])))
        return self.gain * centre, spread
