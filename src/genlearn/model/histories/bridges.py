"""Markov bridges: steps that are weighted by their chance of reaching a row already drawn."""

from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import record

# The last so many moves of a piece are each chosen among so many candidates.
GUIDED_STEPS, GUIDED_CANDIDATES = 6, 32


def chosen_moves(
    tried: Floats, previous: Floats, anchor: Floats, ahead: Floats, rng: np.random.Generator
) -> Ints:
    """One candidate for each row, by the chance that so many steps `ahead` lead to `anchor`."""
    steps = tried - previous[:, None]
    rest = anchor[:, None] - tried - (ahead * steps.mean(axis=1))[:, None]
    # The conditional sees the anchor too, and has narrowed its steps by part of what is due.
    variance = np.maximum((ahead + 0.5) * steps.var(axis=1), 1e-300)
    with np.errstate(over="ignore"):
        logs = -(rest**2) / (2 * variance[:, None])
    return np.asarray((logs + rng.gumbel(size=tried.shape)).argmax(axis=1))


@record("persistence", rate=">=0 <=1", by_chance=">0 <=1")
@dataclass(frozen=True)
class Persistence:
    """A value changes at this `rate`, and two that have nothing in common are equal `by_chance`."""

    rate: float
    by_chance: float

    def toward(
        self, change: Floats, arrived: Bools, ahead: Floats, rng: np.random.Generator
    ) -> tuple[Bools, Bools]:
        """Which rows stay, and which take the anchor's value, where each would `change` so often.

        The later rows count as a chain that either keeps its value or draws a new one.
        """
        others = max(1 - self.by_chance, 1e-9)
        kept = max(1 - self.rate / others, 0) ** ahead
        found = (1 - kept) * self.by_chance
        stay = (1 - change) * (found + kept * arrived)
        land = change * min(self.by_chance / others, 1) * kept * ~arrived
        turn = rng.random(len(change)) * (stay + land + change * found)
        return turn < stay, (turn >= stay) & (turn < stay + land)
