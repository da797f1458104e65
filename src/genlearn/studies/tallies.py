"""What a study keeps of its replicates: sums that merge, so that memory stays bounded."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core import Floats
from genlearn.studies.experiments import Estimates

# This many estimates are kept for the histograms.
KEPT = 10_000
_RATES = ("miss_rate", "coverage", "sandwich_coverage")


@dataclass(frozen=True, eq=False)
class Tally:
    """One estimator's replicates at one size. The q parameters are on the last axis.

    `powers[p]` is the sum of the finite estimates' p-th powers about their `mean`, for p up to 4.
    `events` counts those that miss and whose two kinds of interval cover, or is NaN.
    """

    repeats: int
    mean: Floats
    powers: Floats
    events: Floats
    kept: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, estimates: Estimates, targets: Floats, epsilon: Floats, z: float) -> Self:
        values = estimates.values.T
        found = np.isfinite(values)
        count = found.sum(axis=0)
        mean = np.where(found, values, 0.0).sum(axis=0) / np.maximum(count, 1)
        centred = np.where(found, values - mean, 0.0)
        squares = centred * centred
        powers = [found, centred, squares, squares * centred, squares * squares]
        distance, none = np.where(found, abs(values - targets), np.nan), np.full(len(mean), np.nan)
        # 0.4 is no farther than 0.1 from 0.3, although in floating point it seems so.
        misses = (distance > epsilon * (1 + 1e-9)).sum(axis=0)
        events = [np.where(np.isnan(targets + epsilon), np.nan, misses)]
        # A replicate without a standard error has no interval, and so covers nothing.
        events += [
            none if errors is None else (distance <= z * errors.T).sum(axis=0)
            for errors in estimates[1:]
        ]
        sums = np.array([power.sum(axis=0) for power in powers])
        return cls(len(values), mean, sums, np.array(events), values[:KEPT])

    def _about(self, centre: Floats) -> Floats:
        shift = self.mean - centre
        return np.array(
            [
                sum(math.comb(p, i) * self.powers[i] * shift ** (p - i) for i in range(p + 1))
                for p in range(5)
            ]
        )

    @np.errstate(all="ignore")
    def __add__(self, other: Self) -> Self:
        share = other.powers[0] / np.maximum(self.powers[0] + other.powers[0], 1)
        mean = self.mean + share * (other.mean - self.mean)
        events = np.array([self.events, other.events])
        return type(self)(
            self.repeats + other.repeats,
            mean,
            self._about(mean) + other._about(mean),
            np.where(np.isnan(events).all(axis=0), np.nan, np.nansum(events, axis=0)),
            np.concatenate([self.kept, other.kept[: KEPT - len(self.kept)]]),
        )

    @np.errstate(all="ignore")
    def figures(self, targets: Floats, expected: Floats, bound: Floats) -> dict[str, Floats]:
        """The columns of a study's table. `expected` is the asymptotic variance at this size."""
        n = self.powers[0]
        mean = np.where(n > 0, self.mean, np.nan)
        variance, third, fourth = np.where(n > 1, self.powers[2:] / n, np.nan)
        bias, unsteadiness = mean - targets, fourth - variance**2
        efficiency = np.where(variance > 0, bound / variance, np.nan)
        rates = dict(zip(_RATES, self.events / n, strict=True))
        rates |= {name: np.where(np.isnan(expected), np.nan, rates[name]) for name in _RATES[1:]}
        # Each figure is nearly a mean over replicates, and these are its terms' variances.
        scatter = {
            "bias": variance,
            "variance": unsteadiness,
            "mse": unsteadiness + 4 * bias * (third + bias * variance),
            "efficiency": unsteadiness * (efficiency / variance) ** 2,
            **{name: rate * (1 - rate) for name, rate in rates.items()},
        }
        return {
            "truth": targets,
            "mean": mean,
            "bias": bias,
            "variance": variance,
            "mse": variance + bias**2,
            "cramer_rao": bound,
            "efficiency": efficiency,
            **rates,
            "failed": (self.repeats - n).astype(np.int64),
            "asymptotic_variance": expected,
            **{f"{name}_stderr": np.sqrt(own.clip(0) / (n - 1)) for name, own in scatter.items()},
        }
