"""Posteriors beside true classes: their calibration, and the worth of referring rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.loss import Loss
from genlearn.evaluation.quality import Quality, Truth, quality_of
from genlearn.evaluation.tallies import Reliability
from genlearn.models.model import Model
from genlearn.queries import decisions

_Z95 = 1.959963984540054


def wilson(share: Floats | float, n: Floats | float) -> Floats:
    """The lower and upper 95% score limits of a share of `n` rows."""
    pull = _Z95**2 / n
    reach = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return np.asarray(np.array([share + pull / 2 - reach, share + pull / 2 + reach]) / (1 + pull))


def referrals(loss: Loss) -> Bools:
    """The actions that only doubt can justify: they name no class, and are the best for none."""
    table = loss.table.copy()
    # Costs by row, which must be priced, count by their mean.
    for g, a, costs in loss.by_row:
        table[g, a] = costs.mean()
    hedges = (table > table.min(axis=1, keepdims=True)).all(axis=0)
    hedges[loss.class_actions[loss.class_actions >= 0]] = False
    return np.asarray(hedges)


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
    """Log posteriors over the classes of `model`, from that model or from refits of it.

    `loss` is the model's, priced for these rows.
    """

    model: Model
    logs: Floats
    truth: Truth
    loss: Loss

    @cached_property
    def quality(self) -> Quality:
        return quality_of(self.model, self.logs, self.truth, self.loss).checked()

    @cached_property
    def _scored(self) -> tuple[Floats, Ints, Floats, Loss]:
        """The posteriors, classes, weights and loss of the rows whose class the model knows."""
        true, weights = self.truth.among(self.quality.loss.classes), self.truth.weights
        kept = (true >= 0) & (weights > 0)
        return np.exp(self.logs[kept]), true[kept], weights[kept], self.loss.take(kept)

    def reliability(self) -> Reliability:
        return self.quality.reliability

    def referral(self) -> Referral:
        probabilities, true, weights, loss = self._scored
        incurred, rows = loss.table[true] + loss.own_costs(true), np.arange(len(true))
        risks, hedges = decisions.expected_loss(probabilities, loss), referrals(self.loss)

        def best_among(actions: Bools) -> tuple[Floats, Floats]:
            """What the best of these actions is expected to cost, and what it does cost."""
            chosen = np.where(actions, risks, np.inf).argmin(axis=1)
            return risks[rows, chosen], incurred[rows, chosen]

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
