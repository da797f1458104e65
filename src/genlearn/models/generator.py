"""A trained generator: all that sampling needs, and nothing of PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.arrays import require_finite, require_shape, require_shares
from genlearn.core.messages import show
from genlearn.models.abilities import Draw, RowDrawer
from genlearn.models.features import Features
from genlearn.models.given import Given
from genlearn.models.warp import Warp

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
        for layer in (*self.weights, *self.biases, self.spread):
            require_finite("the network", layer)
        for warp in self.warps:
            warp.check(widths)
        numbers = self.features.numbers
        alike = all(np.array_equal(warp.columns, numbers) for warp in self.warps)
        if not alike or len(self.warps) != n_classes or self.widths[numbers].any():
            raise ValueError("The warps do not match the classes and the columns.")
        require_shape("the constants", self.constants, len(self.widths))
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
