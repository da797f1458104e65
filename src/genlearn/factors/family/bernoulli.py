"""Learning columns that say whether something is present."""

from dataclasses import dataclass

import numpy as np

from genlearn.core import Floats
from genlearn.core.arrays import ratio
from genlearn.core.reach import Shares
from genlearn.distributions.families.bernoulli import Bernoulli
from genlearn.factors.family.independent import Independent
from genlearn.factors.learner import Learner
from genlearn.factors.normal.diagonal_learner import moments_of
from genlearn.factors.statistics import Moments


@dataclass(frozen=True, eq=False)
class BernoulliLearner(Learner[Moments, Independent]):
    """The share of ones, after adding `smoothing` to the counts of both outcomes."""

    smoothing: float = 1.0

    name = "bernoulli"

    def summarize(self, x: Floats, shares: Shares, at: Independent | None) -> Moments:
        # Measured from zero, a column of zeros or of ones has a mean of exactly 0 or 1.
        return moments_of(x, shares, np.zeros((shares.reach.k, x.shape[1])))

    def estimate(self, statistics: Moments, at: Independent | None) -> Independent:
        pooled, seen = statistics.pooled(), statistics.count > 0
        count = np.where(seen, statistics.count, pooled.count)
        ones = count * np.where(seen, statistics.mean, pooled.mean)
        p = ratio(ones + self.smoothing, count + 2 * self.smoothing)
        return Independent(self.columns, Bernoulli(p=np.clip(p, 0, 1)))

    def penalty(self, factor: Independent) -> float:
        if not self.smoothing:
            return 0.0
        both = factor.distribution.log_prob(0.0) + factor.distribution.log_prob(1.0)
        return self.smoothing * float(both.sum())
