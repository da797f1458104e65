"""Tallies of posteriors against true classes, which add up over batches in bounded memory."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from genlearn.core import Bools, Floats, Ints

_BINS = 10
# The most distinct scores that are kept for one class, and for all together.
_MOST_SCORES, _MOST_IN_ALL = 2**18, 2**21


@dataclass(frozen=True, eq=False)
class Separation:
    """The weight of one class, `hits`, and of all others, `misses`, at each ascending score.

    Past `most` scores, neighbours are tied by dropping the last `bits` of each.
    """

    scores: Floats
    hits: Floats
    misses: Floats
    most: int
    bits: int = 0

    @classmethod
    def of(cls, scores: Floats, hits: Floats, misses: Floats, most: int, bits: int = 0) -> Self:
        while True:
            rounded = (np.ascontiguousarray(scores).view(np.int64) >> bits << bits).view(np.float64)
            scores, at = np.unique(rounded, return_inverse=True)
            hits, misses = (np.bincount(at, own).astype(np.float64) for own in (hits, misses))
            if len(scores) <= most or bits == 52:
                return cls(scores, hits, misses, most, bits)
            bits = max(bits + 1, 32)

    def __add__(self, other: Self) -> Self:
        pairs = (self.scores, other.scores), (self.hits, other.hits), (self.misses, other.misses)
        scores, hits, misses = map(np.concatenate, pairs)
        return self.of(scores, hits, misses, self.most, max(self.bits, other.bits))

    @property
    def roc_auc(self) -> float:
        """The chance that a row of the class outscores another row; NaN without both."""
        pairs, beaten = self.hits.sum() * self.misses.sum(), self.misses.cumsum() - self.misses / 2
        return float(np.sum(self.hits * beaten) / pairs) if pairs else np.nan

    @property
    def average_precision(self) -> float:
        """Over the rows of the class, the mean precision of taking all that score as high."""
        hits, misses = self.hits[::-1], self.misses[::-1]
        if not hits.any():
            return np.nan
        return float(np.average(hits.cumsum() / (hits + misses).cumsum(), weights=hits))


def separations(logs: Floats, true: Ints, weights: Floats) -> tuple[Separation, ...]:
    """For each class against the rest, from log posteriors."""
    k = logs.shape[1]
    # Log-odds tell rows apart whose probabilities all round to 1.
    scores = logs - logs[:, ::-1] if k == 2 else logs
    most = min(_MOST_SCORES, _MOST_IN_ALL // k)

    def tally(g: int, own: Bools) -> Separation:
        return Separation.of(scores[:, g], weights * own, weights * ~own, most)

    return tuple(tally(g, true == g) for g in range(k))


class Reliability(NamedTuple):
    """For each tenth of the scale that holds rows: the mean claim, and how often it came true."""

    claimed: Floats
    observed: Floats
    weight: Floats

    @classmethod
    def of(cls, totals: Floats) -> Self:
        """From `claim_totals`."""
        claimed, observed, weight = totals[:, totals[2] > 0]
        return cls(claimed / weight, observed / weight, weight)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(abs(self.claimed - self.observed), weights=self.weight))


def claim_totals(probabilities: Floats, true: Ints, weights: Floats) -> Floats:
    """By tenth of the scale, the weighted claims, those that came true, and the weight.

    A claim is the probability of the second class if there are two, and else of the likeliest.
    """
    named = np.ones_like(true) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    claims = probabilities[np.arange(len(true)), named]
    bins = np.minimum((claims * _BINS).astype(np.int64), _BINS - 1)
    terms = claims, named == true, 1.0
    return np.array([np.bincount(bins, weights * term, _BINS) for term in terms], np.float64)
