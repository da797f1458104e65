"""The maximum likelihood of a multivariate normal, and its profile limits."""

from dataclasses import dataclass

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.messages import show, show_all
from genlearn.core.newton import Expansion, inverse_information, newton_step
from genlearn.core.threads import serial_blas
from genlearn.factors import Gaussian
from genlearn.factors.normal.full_learner import GaussianLearner
from genlearn.learning.driver import complete
from genlearn.learning.plan import Plan
from genlearn.likelihood.normal_information import expansion, packed, unpacked
from genlearn.sources.memory import from_memory
from genlearn.tables.schema import Reading


@dataclass(frozen=True, eq=False)
class NormalRows:
    """Rows (n, d) with NaN for empty cells. Parameters are `packed`, and `held` marks the fixed."""

    rows: Floats
    weights: Floats
    names: tuple[str, ...]
    held: Bools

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
        (factor,) = joint.factors
        assert isinstance(factor, Gaussian)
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
        return (at, True) if settled else self._newton(at)

    def expand(self, at: Floats) -> Expansion | None:
        """None where the covariance is not positive definite."""
        mean, covariance = unpacked(at, len(self.names))
        try:
            np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            return None
        return expansion(self.rows, self.weights, mean, covariance).without(self.held)

    def _newton(self, at: Floats) -> tuple[Floats, bool]:
        here = self.expand(at)
        for _ in range(50):
            if here is None:
                break
            step, gain, concave = newton_step(here, np.zeros_like(self.held))
            step[self.held] = 0
            if concave and gain < 1e-7:
                return at + step, True
            for _ in range(30):
                there = self.expand(at + step)
                if there is not None and there.value >= here.value:
                    break
                step /= 2
            else:
                break
            at, here = at + step, there
        return at, False

    def limit(self, at: Floats, top: Expansion, j: int, side: int, drop: float) -> float:
        """A profile limit of parameter `j`, by the iteration of Venzon and Moolgavkar (1988).

        Each step goes as far along `j` as it can before the quadratic model falls by `drop`.
        """
        here, inverse = top, inverse_information(-top.hessian)
        for _ in range(60):
            back = inverse @ here.score
            room = 2 * (here.value - top.value + drop) + here.score @ back
            step = back + side * np.sqrt(max(room, 0) / inverse[j, j]) * inverse[j]
            step[self.held] = 0
            if abs(step[j]) < 1e-4 * np.sqrt(inverse[j, j]) and here.score @ step < 1e-6:
                return float(at[j] + step[j])
            for _ in range(30):
                there = self.expand(at + step)
                if there is not None and there.value > top.value - 2 * drop:
                    break
                step /= 2
            else:
                break
            # Far out the likelihood need not be concave, and the last good curvature serves.
            at, here, fresh = at + step, there, inverse_information(-there.hessian)
            inverse = inverse if np.isnan(fresh).any() else fresh
        return np.nan
