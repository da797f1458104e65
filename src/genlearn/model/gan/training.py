"""The game between the generator and the critic.

The critic learns to score a real row above a fake one of the same class, and the generator the
reverse. With a penalty on the critic's slope at both kinds of row, this relativistic objective
converges locally (it is that of R3GAN), and needs only one step of the critic for each of
the generator. All random numbers come from NumPy, so PyTorch's own streams are left as they were.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from genlearn.core import progress
from genlearn.core.arrays import Floats
from genlearn.core.messages import show
from genlearn.core.options import option_name, setting
from genlearn.model.gan.generator import RealRows, generate, perceptron

BATCH = 128
HIDDEN = (128, 128, 128)
# Noise has a value for each score, and so many more.
SPARE_NOISE = 16
RATE = 2e-3
# Kept up for longer, that rate can swing a level's share to 0, from where no slope leads back. So
# with categories, more steps than these are smaller ones.
BOLD_STEPS = 2000
PENALTY = 0.1
# The penalty costs as much as the rest of a step, so it comes less often and weighs more.
PENALTY_EVERY = 4


def require_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        # Which of these PyTorch raises depends on the kind of device.
        raise ValueError(
            f"PyTorch cannot use the device {show(device)} ({str(error).splitlines()[0]:.200}). "
            f"Choose one that this machine has, or {setting('device', 'cpu')}."
        ) from None


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Layers this small gain little from more, and the number of threads would change the bits."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Player:
    """A perceptron with biases by class, and `extra`, a further line of parameters a class."""

    def __init__(
        self, weights: list[Floats], biases: list[Floats], extra: Floats, device: str
    ) -> None:
        self.depth = len(weights)
        self.parameters = [
            torch.tensor(start, dtype=torch.float32, device=device, requires_grad=True)
            for start in (*weights, *biases, extra)
        ]
        # Momentum makes the two players circle each other.
        self.optimizer = torch.optim.Adam(self.parameters, RATE, betas=(0.0, 0.99), fused=True)

    def at(self, labels: Any) -> tuple[list[Any], list[Any], Any]:
        """The weights, and the biases and extras of rows of these classes."""
        *biases, extra = (
            parameter.index_select(0, labels) for parameter in self.parameters[self.depth :]
        )
        return self.parameters[: self.depth], biases, extra

    def descend(self, loss: Any, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward(inputs=self.parameters)
        self.optimizer.step()


class _Game:
    def __init__(self, real: RealRows, device: str, rng: np.random.Generator) -> None:
        self.real, self.features, self.device, self.rng = real, real.features, device, rng
        n_scores, width = self.features.n_scores, len(self.features.cells)
        self.n_noise = n_scores + SPARE_NOISE
        # The generator starts near naive Bayes, which the critic then finds fault with.
        weights, biases = self.layers(self.n_noise, *HIDDEN, width)
        weights[-1], biases[-1] = 0.3 * weights[-1], real.centres(rng)
        self.generator = _Player(weights, biases, np.full((real.n_classes, n_scores), 0.5), device)
        self.critic = _Player(*self.layers(width, *HIDDEN), self.heads(), device)

    def layers(self, *sizes: int) -> tuple[list[Floats], list[Floats]]:
        shapes = list(itertools.pairwise(sizes))
        weights = [self.rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes]
        return weights, [self.rng.normal(0, 0.3, (self.real.n_classes, n)) for _, n in shapes]

    def heads(self) -> Floats:
        return self.rng.normal(0, (2 / HIDDEN[-1]) ** 0.5, (self.real.n_classes, HIDDEN[-1]))

    def tensor(self, array: Any) -> Any:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def score(self, rows: Any, labels: Any) -> Any:
        """How real each row looks: its last layer, projected on its class's own direction."""
        weights, biases, heads = self.critic.at(labels)
        # The generator learns from the critic's slope, which a smooth activation keeps smooth.
        last = functional.silu(perceptron(rows, weights, biases, functional.silu))
        return (last * heads).sum(dim=1)

    def forge(self, labels: Any) -> Any:
        features = self.features
        noise = self.tensor(self.rng.standard_normal((len(labels), self.n_noise)))
        scores, logits = generate(noise, *self.generator.at(labels), torch.relu)
        if not len(features.categories):
            return scores
        levels = features.one_hot(features.choose(logits.detach().cpu().numpy(), self.rng))
        parts = logits.split(features.widths[features.categories].tolist(), dim=1)
        shares = torch.cat([part.softmax(dim=1) for part in parts], dim=1)
        # The critic sees drawn levels, as in real rows, and its slope passes to their shares.
        return torch.cat([scores, self.tensor(levels) + (shares - shares.detach())], dim=1)

    def play(self, rate: float, penalty: float) -> None:
        batch = self.real.draw(BATCH, self.rng)
        labels = torch.as_tensor(batch.labels, device=self.device)
        # A fake row loses the cells that its real twin lacks, so a missing cell gives neither away.
        fake = self.forge(labels) * self.tensor(batch.observed)
        both = torch.cat([self.tensor(batch.values), fake.detach()]).requires_grad_(penalty > 0)
        scores = self.score(both, labels.repeat(2))
        loss = functional.softplus(scores[BATCH:] - scores[:BATCH]).mean()
        if penalty:
            (slopes,) = torch.autograd.grad(scores.sum(), both, create_graph=True)
            loss = loss + penalty * slopes.square().sum(dim=1).mean()
        self.critic.descend(loss, rate)
        behind = scores[:BATCH].detach() - self.score(fake, labels)
        self.generator.descend(functional.softplus(behind).mean(), rate)


def train(
    real: RealRows, steps: int, device: str, rng: np.random.Generator
) -> tuple[tuple[Floats, ...], tuple[Floats, ...], Floats]:
    """The generator's weights, biases and spread, averaged over about the last tenth of steps."""
    first_rate = RATE * min(1.0, BOLD_STEPS / steps) if len(real.features.categories) else RATE
    with _one_thread(), torch.enable_grad(), progress.task("Training the GAN", steps) as advance:
        game = _Game(real, device, rng)
        current, depth = game.generator.parameters, game.generator.depth
        means = [tensor.detach().clone() for tensor in current]
        for step in range(steps):
            rate = first_rate * min(1.0, 2.05 - 2 * step / steps)
            game.play(rate, 0.0 if step % PENALTY_EVERY else PENALTY * PENALTY_EVERY)
            for mean, tensor in zip(means, current, strict=True):
                mean.lerp_(tensor.detach(), 10 / (step + 10))
            advance()
    *layers, spread = (mean.cpu().numpy().astype(np.float64) for mean in means)
    if not all(np.isfinite(tensor).all() for tensor in (*layers, spread)):
        raise ValueError(f"The GAN's training diverged. Try another {option_name('random_state')}.")
    return tuple(layers[:depth]), tuple(layers[depth:]), spread
