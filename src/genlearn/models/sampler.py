"""Exact draws from a Joint under conditions, however rare."""

from collections.abc import Mapping

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.threads import serial_blas
from genlearn.factors.base import Allowed, Conditional
from genlearn.models.given import impossible
from genlearn.models.joint import Joint

_MOST_ROUNDS = 1000


class Sampler:
    """Some `components` of a Joint under `conditions` on its own scale, by cell."""

    def __init__(self, joint: Joint, components: Bools, conditions: Mapping[int, Allowed]) -> None:
        self.joint = joint
        own = [
            {at: conditions[j] for at, j in enumerate(factor.columns.tolist()) if j in conditions}
            for factor in joint.factors
        ]
        self.parts: dict[int, list[Conditional]] = {}
        scores = np.full(joint.k, -np.inf)
        with serial_blas():
            for c in np.flatnonzero(components).tolist():
                pairs = zip(joint.cell_factors, own, strict=True)
                self.parts[c] = [factor.conditional(c, theirs) for factor, theirs in pairs]
                scores[c] = joint.log_weights[c] + sum(part.log_mass for part in self.parts[c])
        if not np.isfinite(scores.max()):
            raise impossible("this combination", "Drop a condition or widen a range.")
        shares = np.exp(scores - scores.max())
        self.shares = shares / shares.sum()

    def propose(self, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """`counts[c]` rows from each component in turn, as (cells, n).

        Also returns the log chance with which to accept each.
        """
        stops = np.cumsum(counts)
        lines = np.full((self.joint.width, stops[-1]), np.nan)
        log_chance = np.zeros(stops[-1])
        for c in np.flatnonzero(counts).tolist():
            rows = slice(stops[c] - counts[c], stops[c])
            for factor, part in zip(self.joint.factors, self.parts[c], strict=True):
                lines[factor.columns, rows], chance = part.draw(int(counts[c]), rng)
                log_chance[rows] += chance
        return lines, log_chance

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """`n` Fortran-ordered rows, and their components.

        A rejected row gives up its component too, which turns `shares` into the exact posterior.
        """
        lines, components = np.empty((self.joint.width, n)), np.empty(n, np.int64)
        done = 0
        for attempt in range(_MOST_ROUNDS):
            counts = rng.multinomial(max(n, 4096) if attempt else n, self.shares)
            proposed, log_chance = self.propose(counts, rng)
            kept = rng.permutation(len(log_chance))
            if log_chance.any():
                kept = kept[log_chance[kept] >= -rng.standard_exponential(len(kept))][: n - done]
            rows, done = slice(done, done + len(kept)), done + len(kept)
            for line, source in zip(lines, proposed, strict=True):
                source.take(kept, out=line[rows], mode="clip")
            components[rows] = np.arange(len(counts)).repeat(counts)[kept]
            if done == n:
                return lines.T, components
        raise impossible("as far as can be computed, this combination", "Widen a range.")
