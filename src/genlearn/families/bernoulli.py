"""One trial that succeeds or fails."""

from dataclasses import dataclass

import numpy as np

from genlearn.core import BINARY, PROBABILITY, Floats, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Bernoulli(Univariate):
    """The value 1 with probability ``p``, and otherwise 0."""

    name = "bernoulli"
    support = BINARY

    p: Floats = parameter(PROBABILITY)

    def _log_prob(self, x: Floats) -> Floats:
        return np.where(x == 1, np.log(self.p), np.log1p(-self.p))
