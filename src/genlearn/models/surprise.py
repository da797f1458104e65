"""How surprising a row is to a mixture, and the scales that turn surprise into a share of rows."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_shape, safe_log
from genlearn.core.reach import everywhere
from genlearn.models.abilities import Part
from genlearn.models.joint import Joint, log_total
from genlearn.models.model import Model

_TAIL_ROWS = 16
# So many components say well enough how much surprise to expect of a pattern of empty cells.
_TYPICAL_COMPONENTS = 32


@dataclass(frozen=True, eq=False)
class EmpiricalTail:
    """The share of reference values below each of `knots`, and their mean excess over the last."""

    knots: Floats
    below: Floats
    excess: float

    def __post_init__(self) -> None:
        require_shape("below", self.below, max(len(self.knots), 1))

    @classmethod
    def of(cls, values: Floats) -> "EmpiricalTail":
        # A value with nothing to compare it to would otherwise lie in the far tail.
        ordered = np.sort(values[np.isfinite(values)] if np.isfinite(values).any() else [0.0])
        tail = min(_TAIL_ROWS, len(ordered) // 8 + 1)
        # Rows of categories tie, and must do so whatever the order in which terms were added.
        first = np.flatnonzero(np.diff(ordered[: -tail or None], prepend=-np.inf) > 1e-9)
        first = first if len(first) else np.zeros(1, np.int64)
        excess = (ordered[-tail:] - ordered[first[-1]]).mean()
        return cls(ordered[first] + 1e-10, first / max(len(values), 1), max(float(excess), 0.1))

    def thinned(self, most: int) -> "EmpiricalTail":
        """With fewer knots, most of which lie in the upper tail, where thresholds are set."""
        above = np.geomspace(1, 1 - self.below[-1], most)
        kept = np.unique(np.searchsorted(self.below[:-1], 1 - above - 1e-12))
        return EmpiricalTail(self.knots[kept], self.below[kept], self.excess)

    def above(self, values: Floats) -> Floats:
        """The share of reference values that are at least as large."""
        # The tail falls as a power, so that gross outliers keep their order and don't all reach 0.
        beyond = np.maximum(values - self.knots[-1], 0) / (2 * self.excess)
        return np.asarray((1 - np.interp(values, self.knots, self.below)) * (1 + beyond) ** -2)


@dataclass(frozen=True, eq=False)
class AnomalyScale(Part):
    """How odd the training rows were to models that were fitted without them.

    `scales[i]` is of their rarity with the share `empty[i]` of their cells empty. The share
    `breaking` of them broke a rule that the others kept, and `breaks` has that share by cell.
    """

    empty: Floats
    scales: tuple[EmpiricalTail, ...]
    breaks: Floats
    breaking: float

    def check(self, widths: Ints, n_classes: int) -> None:
        require_shape("the shares of empty cells", self.empty, max(len(self.scales), 1))
        require_shape("the shares of broken rules", self.breaks, len(widths))

    def above(self, rarity: Floats, empty: Floats) -> Floats:
        """The share of rarer rows, between the scales on either side of each row's `empty`."""
        shares = np.ones(len(rarity))
        for scale, unit in zip(self.scales, np.eye(len(self.scales)), strict=True):
            shares *= scale.above(rarity) ** np.interp(empty, self.empty, unit)
        return shares


def surprise(joint: Joint, latent: Floats) -> Floats:
    """-log p(observed cells)."""
    logs = log_total(joint.class_log_prob(latent), safe_log(joint.priors))
    # Values so large that their squares overflow give NaN.
    return np.where(np.isnan(logs), np.inf, -logs)


def counted_cells(model: Model) -> Bools:
    """The cells that surprise is taken of. It is conditional on the flags of empty cells."""
    counted = model.survey.low < model.survey.high
    counted[len(model.schema.columns) :] = False
    return np.asarray(counted)


@dataclass(frozen=True, eq=False)
class Expectation:
    """The surprise to expect of the rows of `joint`, whose components have these `log_weights`.

    Each component stands for the share `shares` of all rows.
    """

    joint: Joint
    log_weights: Floats
    shares: Floats

    @classmethod
    def of(cls, joint: Joint) -> "Expectation":
        return cls(joint, joint.log_weights, np.exp(joint.log_weights))

    @classmethod
    def sampled(cls, joint: Joint) -> "Expectation":
        """From a systematic sample of the components, which must share no parameter."""
        places = (np.arange(_TYPICAL_COMPONENTS) + 0.5) / _TYPICAL_COMPONENTS
        picked = np.searchsorted(np.cumsum(np.exp(joint.log_weights)), places)
        kept, counts = np.unique(picked, return_counts=True)
        shares, factors = counts / counts.sum(), [own.stacked([], kept) for own in joint.factors]
        few = Joint(np.ones(1), np.zeros_like(kept), shares, tuple(factors))
        return cls(few, joint.log_weights[kept], shares)

    @cached_property
    def _parts(self) -> tuple[Joint, Floats]:
        """The normal factors moved to zero, and what each cell adds to the surprise there."""
        joint, rng = self.joint, np.random.default_rng(1)
        centred, moments = [], np.empty((2, joint.k, joint.width))
        for factor in joint.cell_factors:
            at_zero, moments[:, :, factor.columns] = factor.usual_surprise(rng)
            centred.append(at_zero)
        return dataclasses.replace(joint, factors=tuple(filter(None, centred))), moments

    def moments(self, empty: Bools) -> tuple[Floats, Floats]:
        """The mean and variance (k, n) of surprise within each component, for these patterns."""
        centred, moments = self._parts
        peaks = centred.log_prob(np.where(empty, np.nan, 0.0), everywhere(len(empty), centred.k))
        mean, variance = np.einsum("mkd,nd->mkn", moments, 1.0 - empty)
        return mean - peaks, variance

    def rarity(self, empty: Bools, surprises: Floats) -> Floats:
        """The log-odds of less surprise against more, if the components did not overlap.

        It allows for which cells are empty, and leaves a scale little to correct.
        """
        from scipy.special import log_ndtr

        mean, variance = self.moments(empty)
        mean -= np.where(np.isfinite(self.log_weights), self.log_weights, 0.0)[:, None]
        # Within a component surprise is about gamma, whose cube root is about normal.
        shape = np.maximum((~empty).sum(axis=1), 1) / 2
        gamma = 1 + (surprises - mean) / np.sqrt(np.maximum(variance, 1e-6) * shape)
        z = (np.cbrt(gamma) - 1 + 1 / (9 * shape)) * 3 * np.sqrt(shape)
        less, more = (log_total(log_ndtr(side), safe_log(self.shares)) for side in (z, -z))
        return np.where(np.isnan(more), np.inf, less - more)
