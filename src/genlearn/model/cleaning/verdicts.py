"""The posterior probability that each cell is wrong, with the likeliest error and its repair."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.model.cleaning.slips import UNEXPLAINED

# With these probabilities of being wrong, a cell is worth a look, is hidden, and counts as wrong.
LISTED, SUSPECT, SURE = 0.3, 0.5, 0.9


@dataclass(eq=False)
class Verdicts:
    """For each cell: the probability that it is wrong, why, and what it should be or NaN."""

    scores: Floats
    reasons: np.ndarray
    repairs: Floats

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape), np.full(shape, UNEXPLAINED, object), np.full(shape, np.nan))

    def set(self, at: object, score: object, reason: object, repair: object = np.nan) -> None:
        for array, value in (self.scores, score), (self.reasons, reason), (self.repairs, repair):
            array[at] = value  # type: ignore[call-overload]
