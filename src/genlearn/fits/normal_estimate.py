"""The maximum likelihood of a multivariate normal, and its profile limits."""

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.messages import show, show_all
from genlearn.core.newton import Expansion, inverse_information
from genlearn.core.threads import serial_blas
from genlearn.distributions.families import MultivariateNormal
from genlearn.factors.normal.full_learner import GaussianLearner
from genlearn.learning.driver import complete
from genlearn.learning.plan import Plan
from genlearn.likelihood.ascent import Objective, newton_ascent
from genlearn.likelihood.contour import greatest_on_contour
from genlearn.likelihood.normal_information import expansion, packed, unpacked
from genlearn.sources.memory import from_memory
from genlearn.tables.schema import Reading


@dataclass(frozen=True, eq=False)
class NormalRows(Objective):
    """Rows (n, d) with NaN for empty cells. Parameters are `packed`, and `held` marks the fixed.

    No step takes the log likelihood to `floor` or below.
    """

    rows: Floats
    weights: Floats
    names: tuple[str, ...]
    held: Bools
    floor: float = -np.inf

    def _require_spread(self) -> None:
        seen = ~np.isnan(self.rows)
        for name, column, own in zip(self.names, self.rows.T, seen.T, strict=True):
            if not own.any() or np.ptp(column[own]) == 0:
                raise ValueError(
                    f"Column {show(name)} is {'constant' if own.any() else 'empty'}, so the "
                    "likelihood has no finite maximum. Leave it out."
                )
        apart = np.argwhere(~(seen.T @ seen))
        if len(apart) and not self.held[-1]:
            raise ValueError(
                f"No row has both of the columns {show_all(self.names[j] for j in apart[0])}, so "
                "nothing determines their covariance. Leave one out."
            )

    def _by_em(self) -> tuple[Floats, Floats, bool]:
        source = from_memory(self.rows, None, self.weights, Reading(default="number"), None)
        learner = GaussianLearner(np.arange(len(self.names)), floor=1e-13)
        plan = Plan(np.zeros(1, np.int64), (learner,))
        with serial_blas():
            summary = source.fold(plan.summarize)
            if plan.is_final(summary):
                joint, converged = plan.settled(summary).estimate(summary), True
            else:
                run = complete(source, plan, summary)
                joint, converged = run.joint, run.converged
        factor: Any = joint.factors[0]
        return factor.mean[0], factor.covariance[0], converged

    def _require_rank(self, covariance: Floats) -> None:
        spread = np.sqrt(np.diagonal(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
        if values[0] < 1e-11:
            involved = [
                n for n, part in zip(self.names, vectors[:, 0], strict=True) if abs(part) > 1e-3
            ]
            raise ValueError(
                f"The covariance is singular: the columns {show_all(involved)} follow from one "
                "another here, so the likelihood has no finite maximum. Leave one out, or add rows."
            )

    def maximum(self, fixed: dict[str, Floats]) -> tuple[Floats, bool]:
        """The estimate, and whether it has converged."""
        if self.held.all():
            return packed(fixed["mean"], fixed["covariance"]), True
        self._require_spread()
        mean, covariance, converged = self._by_em()
        gap = mean - fixed.get("mean", mean)
        covariance = fixed.get("covariance", covariance + np.outer(gap, gap))
        self._require_rank(covariance)
        at = packed(fixed.get("mean", mean), covariance)
        settled = converged and not (fixed and np.isnan(self.rows).any())
        if settled:
            return at, True
        points, _, found = newton_ascent(self, at[None])
        return points[0], bool(found[0])

    @property
    def unitless(self) -> Bools:
        return np.zeros_like(self.held)

    @property
    def size(self) -> tuple[int, float]:
        return len(self.rows), float(self.weights.sum())

    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        own = expansion(self.rows, self.weights, *unpacked(points[0], len(self.names)))
        return Expansion(own.value[None], own.score[None], own.hessian[None]).without(self.held)

    def moved(self, points: Floats, steps: Floats) -> Floats:
        """A step is halved until the covariance is positive definite and likely enough."""
        for halvings in range(30):
            trial = points + np.where(self.held, 0.0, steps) / 2**halvings
            mean, covariance = unpacked(trial[0], len(self.names))
            with contextlib.suppress(ValueError):
                member = MultivariateNormal(mean=mean, covariance=covariance)
                if self.weights @ member.log_prob(self.rows) > self.floor:
                    return np.asarray(trial)
        return points

    def limits(self, at: Floats, drop: float) -> Floats:
        """The lower and the upper profile limits of the free parameters, as two rows."""
        top = self.expand(at[None])
        peak = top.value, inverse_information(-top.hessian)
        near = dataclasses.replace(self, floor=float(top.value[0]) - 2 * drop)

        # One at a time, since each search holds a Hessian of all the parameters.
        def limit(j: int, side: int) -> float:
            rise = side * np.eye(1, len(at), j)
            points, found = greatest_on_contour(near, *peak, drop, lambda *_: rise, at[None], 60)
            return float(points[0, j]) if found[0] else np.nan

        free = np.flatnonzero(~self.held).tolist()
        return np.array([[limit(j, side) for j in free] for side in (-1, 1)])
