"""Rows as the networks see them, and the trained generator, which needs nothing of PyTorch.

Scores make units, skew and outliers harmless. They also close the gaps between modes, across which
a generator finds no slope to follow, and so drops the lesser mode.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_shape, require_shares
from genlearn.core.messages import show
from genlearn.core.records import record
from genlearn.io.sources.base import Block, part_of
from genlearn.mixture.joint import Given
from genlearn.mixture.transforms import Curve, Warp, views_of
from genlearn.model.abilities import Draw, RowDrawer


@dataclass(frozen=True, eq=False)
class Features:
    """`numbers` are the cells that have scores, and `widths` each cell's number of levels."""

    numbers: Ints
    widths: Ints

    @property
    def n_scores(self) -> int:
        return len(self.numbers)

    @cached_property
    def categories(self) -> Ints:
        return np.flatnonzero(self.widths)

    @cached_property
    def cells(self) -> Ints:
        """The cell that each feature stands for."""
        levels = self.categories.repeat(self.widths[self.categories])
        return np.concatenate([self.numbers, levels])

    @cached_property
    def _edges(self) -> Ints:
        """Where the levels of each category start, and last where they all end."""
        return np.cumsum([0, *self.widths[self.categories]])

    def observed(self, cells: Floats) -> Bools:
        return ~np.isnan(cells)[:, self.cells]

    def one_hot(self, codes: Floats) -> Floats:
        """The features of the categories. Those of a missing cell are all 0."""
        levels = np.zeros((len(codes), self._edges[-1]))
        rows, columns = np.nonzero(~np.isnan(codes))
        levels[rows, self._edges[columns] + codes[rows, columns].astype(np.int64)] = 1
        return levels

    def choose(self, logits: Floats, rng: np.random.Generator) -> Floats:
        """A code for each category, drawn from the softmax of its logits by Gumbel's maximum."""
        noisy = logits + rng.gumbel(size=logits.shape)
        codes = np.empty((len(logits), len(self.categories)))
        for at, column in enumerate(codes.T):
            column[:] = noisy[:, self._edges[at] : self._edges[at + 1]].argmax(axis=1)
        return codes


Activation = Callable[[Any], Any]


def perceptron(x: Any, weights: Sequence[Any], biases: Sequence[Any], activate: Activation) -> Any:
    """Layers, of which the last is linear, on arrays or tensors. Each row has its own biases."""
    for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        x = (activate(x) if depth else x) @ weight + bias
    return x


def generate(
    noise: Any, weights: Sequence[Any], biases: Sequence[Any], spread: Any, rectify: Activation
) -> tuple[Any, Any]:
    """The scores and the logits that `noise` becomes, as arrays or tensors.

    Each score also gets some noise directly, so that rows need not lie on a thin surface.
    """
    split, output = spread.shape[1], perceptron(noise, weights, biases, rectify)
    return output[:, :split] + spread * noise[:, :split], output[:, split:]


@record(
    "generator",
    widths="d",
    shares="classes >=0",
    warps="classes",
    constants="d nan",
    weights="layers",
    biases="layers",
)
@dataclass(frozen=True, eq=False)
class Generator(RowDrawer):
    """A perceptron from noise to features. `shares`, `warps`, `biases` and `spread` go by class.

    `constants` has the value of each cell that is neither warped nor a category.
    """

    widths: Ints
    shares: Floats
    warps: tuple[Warp, ...]
    constants: Floats
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    spread: Floats

    def check(self, widths: Ints, n_classes: int) -> None:
        if not np.array_equal(widths, self.widths):
            raise ValueError("The generator does not match the columns.")
        require_shape("the class shares", self.shares, n_classes)
        require_shares("the class shares", self.shares, self.shares.sum())
        for warp in self.warps:
            warp.check(widths)
        numbers = self.features.numbers
        alike = all(np.array_equal(warp.columns, numbers) for warp in self.warps)
        if not alike or self.widths[numbers].any():
            raise ValueError("The warps do not match the classes and the columns.")
        require_shape("the spread", self.spread, n_classes, len(numbers))
        sizes = [*map(len, self.weights), len(self.features.cells)]
        if sizes[0] < len(numbers):
            raise ValueError("The generator takes too little noise.")
        for weight, bias, size in zip(self.weights, self.biases, sizes[1:], strict=True):
            require_shape("a layer", weight, len(weight), size)
            require_shape("a bias", bias, n_classes, size)

    @cached_property
    def features(self) -> Features:
        return Features(self.warps[0].columns, self.widths)

    def outputs(self, labels: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The scores and logits of a new row of each of these classes."""
        noise = rng.standard_normal((len(labels), len(self.weights[0])))
        biases = [bias[labels] for bias in self.biases]
        return generate(
            noise, self.weights, biases, self.spread[labels], lambda x: np.maximum(x, 0)
        )

    def draw(self, labels: Ints, rng: np.random.Generator) -> Floats:
        """The cells of such rows, which are not yet rounded or bounded."""
        scores, logits = self.outputs(labels, rng)
        cells = np.tile(self.constants, (len(labels), 1))
        cells[:, self.features.numbers] = scores
        cells[:, self.features.categories] = self.features.choose(logits, rng)
        for label in np.unique(labels):
            cells[labels == label] = self.warps[label].inverse(cells[labels == label])
        return cells

    def block_rows(self, width: int) -> int:
        # A hidden layer of so many rows stays in cache.
        return 2048

    def sampler(self, given: Given) -> Draw:
        """It can be told the class, and nothing else."""
        remedy = "Filter the rows that it draws, or use a model with a likelihood."
        target = show(given.label.name)
        for _, (_, option, column, _) in sorted(given.conditions.items()):
            what = f"can be given only the class, {target}, and not {show(column)}"
            if option == "bounds":
                what = f"cannot keep {show(column)} within less than its training range"
            raise ValueError(f"{option}: a GAN {what}. {remedy}")
        if not given.labels.any():
            raise ValueError(f"given: no class of {target} lies in that range.")
        mass = self.shares * given.labels

        def draw(n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
            labels = rng.choice(len(mass), n, p=mass / mass.sum())
            return self.draw(labels, rng), labels

        return draw


# A class with fewer values in a column takes the whole table's curve.
_FEWEST_VALUES = 30
_MOST_KNOTS, _ROWS_A_KNOT = 200, 8
_MATCHED_ROWS = 8192


def _refined(curve: Curve, x: Floats, weights: Floats) -> Curve:
    """With more knots: a stretch that spans a gap spreads its rows over all of that gap."""
    values, codes = np.unique(x, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    middle = np.cumsum(shares) - shares / 2
    wanted = np.linspace(0, middle[-1], min(_MOST_KNOTS, len(x) // _ROWS_A_KNOT))
    new = np.searchsorted(middle, wanted)
    scores = ndtri(np.clip(middle[new], 1e-15, 1 - 1e-15))
    # Of equal values the first is kept, which is the curve's own knot.
    knots, kept = np.unique(np.append(curve.values, values[new]), return_index=True)
    lower, upper = (np.append(side, scores)[kept] for side in (curve.lower, curve.upper))
    return Curve(knots, lower, upper, curve.tail)


def _curves(rows: Block, widths: Ints, fewest: int) -> dict[int, Curve]:
    """By cell, for the numbers that vary and have at least `fewest` values."""
    warp, curves = views_of(rows, widths, 1)["density"].warp, {}
    assert warp is not None
    for j, curve in zip(warp.columns.tolist(), warp.curves, strict=True):
        seen = ~np.isnan(rows.cells[:, j])
        if seen.sum() >= fewest:
            curves[j] = _refined(curve, rows.cells[seen, j], rows.row_weights[seen])
    return curves


def _matched(curve: Curve, scores: Floats) -> Curve:
    """The curve that makes of these scores what `curve` makes of standard normal ones."""
    normal = ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    shifts = np.sort(scores) - normal
    lower, upper = (side + np.interp(side, normal, shifts) for side in (curve.lower, curve.upper))
    return Curve(curve.values, lower, upper, curve.tail)


class Scaling:
    """A warp for each class. All have the same columns: the numbers that vary in the table."""

    def __init__(self, rows: Block, widths: Ints, n_classes: int) -> None:
        self.pooled = _curves(rows, widths, 0)
        self.columns = np.array(list(self.pooled), np.int64)
        self.by_class = [
            _curves(part_of(rows, rows.labels == label), widths, _FEWEST_VALUES)
            for label in range(n_classes)
        ]

    def _warp(self, curves: dict[int, Curve]) -> Warp:
        return Warp(self.columns, tuple((self.pooled | curves).values()))

    def warps(self) -> tuple[Warp, ...]:
        return tuple(map(self._warp, self.by_class))

    def matched(self, draw: Callable[[Ints], Floats]) -> tuple[Warp, ...]:
        """The warps for a generator that `draw`s scores for given classes.

        A class's own scores should be standard normal, but a generator's are only nearly so, and
        thin in the tails. Taking them by their ranks mends that, and keeps how columns relate.
        """
        warps = []
        for label, curves in enumerate(self.by_class):
            scores = draw(np.full(_MATCHED_ROWS if curves else 0, label))
            lines = dict(zip(self.pooled, scores.T, strict=True))
            warps.append(self._warp({j: _matched(curve, lines[j]) for j, curve in curves.items()}))
        return tuple(warps)


# Keeps the score of an atom at either end finite.
_LEAST_SHARE = 1e-7


class Batch(NamedTuple):
    """Features, which are 0 where they were not `observed`, and their rows' classes."""

    values: Floats
    observed: Bools
    labels: Ints


def _shares(curve: Curve, x: Floats) -> Floats:
    """The share of the column below each value, and that up to it. They differ at an atom."""
    at = np.minimum(np.searchsorted(curve.values, x), len(curve.values) - 1)
    ends = np.where(curve.values[at] == x, [curve.lower[at], curve.upper[at]], curve.forward(x))
    return np.asarray(np.clip(ndtr(ends), _LEAST_SHARE, 1 - _LEAST_SHARE))


class RealRows:
    """Draws training rows by their weights, with replacement."""

    def __init__(self, rows: Block, features: Features, warps: tuple[Warp, ...]) -> None:
        assert rows.labels is not None
        self.cells, self.labels = rows.cells, rows.labels
        self.features, self.n_classes = features, len(warps)
        weights = rows.row_weights
        # The generator is told the class, so a rare one can have more than its share of turns.
        chances = weights / np.sqrt(np.bincount(rows.labels, weights))[rows.labels]
        self.cumulative = np.cumsum(chances)
        self.shares = np.empty((2, len(rows.cells), features.n_scores))
        for label, warp in enumerate(warps):
            members = np.flatnonzero(rows.labels == label)
            for at, j in enumerate(warp.columns):
                self.shares[:, members, at] = _shares(warp.curves[at], rows.cells[members, j])

    def draw(self, n: int, rng: np.random.Generator) -> Batch:
        rows = np.searchsorted(self.cumulative, rng.random(n) * self.cumulative[-1])
        cells, (below, above), features = self.cells[rows], self.shares[:, rows], self.features
        # An atom is spread over its scores, or the critic would know a real row by hitting it.
        scores = ndtri(below + (above - below) * rng.random(below.shape))
        values = np.hstack([np.nan_to_num(scores), features.one_hot(cells[:, features.categories])])
        return Batch(values, features.observed(cells), self.labels[rows])

    def centres(self, rng: np.random.Generator) -> Floats:
        """Roughly each class's mean scores and log shares of levels, for the generator's start."""
        totals, counts = np.zeros((2, self.n_classes, len(self.features.cells)))
        for _ in range(16):
            batch = self.draw(1024, rng)
            np.add.at(totals, batch.labels, batch.values)
            np.add.at(counts, batch.labels, batch.observed.astype(np.float64))
        split = self.features.n_scores
        return np.hstack([ratio(totals, counts)[:, :split], np.log(totals[:, split:] + 0.5)])
