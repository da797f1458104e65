"""A number with its Monte Carlo standard error."""

import math
from typing import Any, Self

from genlearn.core.messages import number


class Estimate(float):
    """A float whose `stderr` is the error of the simulation that gave it, and 0 if it is exact.

    That is how far it may be from the model's own answer, and not from the truth.

    >>> Estimate(0.25, 0.0031), Estimate(0.25), Estimate(0.25, 0.0031) * 2
    (0.25 ± 0.0031, 0.25, 0.5)
    """

    stderr: float

    def __new__(cls, value: float, stderr: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.stderr = float(stderr)
        return estimate

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (float(self), self.stderr)

    def __repr__(self) -> str:
        if not self.stderr:
            return repr(float(self))
        return f"{number(self, self.stderr, 4)} ± {number(self.stderr, digits=2)}"

    def __str__(self) -> str:
        # Writers of CSV and other text must get a number.
        return repr(float(self))


def share_among(share: float, n_draws: float) -> Estimate:
    """With Agresti and Coull's error, which is not zero for a share that no draw showed.

    An exact share has infinitely many draws.
    """
    if math.isinf(n_draws):
        return Estimate(share)
    centre = (share * n_draws + 2) / (n_draws + 4)
    return Estimate(share, math.sqrt(centre * (1 - centre) / (n_draws + 4)))
