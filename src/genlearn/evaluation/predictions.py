"""Posteriors beside true classes: their calibration, and the worth of referring rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.loss import Loss
from genlearn.evaluation.quality import Quality, Truth, quality_of
from genlearn.models.model import Model
from genlearn.queries import decisions

_BINS = 10
_Z95 = 1.959963984540054


def wilson(share: Floats | float, n: Floats | float) -> Floats:
    """The lower and upper 95% score limits of a share of `n` rows."""
    pull = _Z95**2 / n
    reach = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return np.asarray(np.array([share + pull / 2 - reach, share + pull / 2 + reach]) / (1 + pull))


def referrals(loss: Loss) -> Bools:
    """The actions that only doubt can justify: they name no class, and are the best for none."""
    hedges = (loss.table > loss.table.min(axis=1, keepdims=True)).all(axis=0)
    hedges[loss.class_actions[loss.class_actions >= 0]] = False
    return np.asarray(hedges)


class Reliability(NamedTuple):
    """For each tenth of the scale that holds rows: the mean claim, and how often it came true."""

    claimed: Floats
    observed: Floats
    weight: Floats

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(abs(self.claimed - self.observed), weights=self.weight))


class Referral(NamedTuple):
    """The mean cost when the most doubtful share of the rows is referred.

    If the loss prices a referral, that is the cost of all rows, and `own` is the rate and cost of
    `decide`. If not, it is the cost of the rows that remain, and `own` is None.
    """

    rates: Floats
    costs: Floats
    own: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class Predictions:
    """Log posteriors over the classes of `model`, from that model or from refits of it."""

    model: Model
    logs: Floats
    truth: Truth

    @cached_property
    def quality(self) -> Quality:
        return quality_of(self.model, self.logs, self.truth).checked()

    @cached_property
    def _scored(self) -> tuple[Floats, Ints, Floats]:
        """The posteriors, classes and weights of the rows whose class the model knows."""
        true, weights = self.truth.among(self.quality.loss.classes), self.truth.weights
        kept = (true >= 0) & (weights > 0)
        return np.exp(self.logs[kept]), true[kept], weights[kept]

    def reliability(self) -> Reliability:
        """Of the second class if there are two, and otherwise of each row's likeliest."""
        probabilities, true, weights = self._scored
        named = np.ones_like(true) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
        claims = probabilities[np.arange(len(true)), named]
        bins = np.minimum((claims * _BINS).astype(np.int64), _BINS - 1)
        weight, claimed, observed = (
            np.bincount(bins, weights * term)[np.unique(bins)].astype(np.float64)
            for term in (1.0, claims, named == true)
        )
        return Reliability(claimed / weight, observed / weight, weight)

    def referral(self) -> Referral:
        (probabilities, true, weights), loss = self._scored, self.quality.loss
        risks, hedges = decisions.expected_loss(probabilities, loss), referrals(loss)

        def best_among(actions: Bools) -> tuple[Floats, Floats]:
            """What the best of these actions is expected to cost, and what it does cost."""
            chosen = np.where(actions, risks, np.inf).argmin(axis=1)
            return risks[np.arange(len(true)), chosen], loss.table[true, chosen]

        doubt, decided = best_among(~hedges)
        risk, referred = best_among(hedges) if hedges.any() else np.zeros((2, len(true)))
        # Rows in equal doubt go together, so that their order in the table does not matter.
        turns = np.unique(risk - doubt, return_inverse=True)[1]
        shares = weights / weights.sum()
        rates = np.r_[0.0, np.bincount(turns, shares).cumsum()]
        changes = np.r_[0.0, np.bincount(turns, shares * (referred - decided)).cumsum()]
        costs = shares @ decided + changes
        if hedges.any():
            taken = self.quality.decisions
            own = float(taken[:, hedges].sum() / taken.sum()), self.quality.expected_cost
            return Referral(rates, costs, own)
        # The mean of the last few rows would be mere noise.
        grid = np.linspace(0, 0.9, 181)
        return Referral(grid, np.interp(grid, rates, costs) / (1 - grid), None)
