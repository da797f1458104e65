"""Values that were rounded to a grid: finding it, and the likelihood of its cells."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions import Domain
from genlearn.distributions.likelihood.sample import Sample

if TYPE_CHECKING:
    from genlearn.fits.result import Fit


class Grid(NamedTuple):
    """The values `origin + k * step`, for whole k."""

    origin: float
    step: float

    @classmethod
    def of(cls, values: Floats) -> Self | None:
        """The coarsest that holds all values, if the nearest two are at most ten steps apart."""
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) < 3:
            return None
        gaps = np.diff(distinct)
        # Floats such as 0.1 + 0.2 and 0.3 are one value.
        gaps = gaps[gaps > 1e-13 * abs(distinct).max()]
        for parts in range(1, 11 if gaps.size else 0):
            steps = gaps / gaps.min() * parts
            # Single precision leaves an error that grows with the gap.
            slack = np.minimum(1e-3 * steps, 0.05) if len(gaps) > 8 else 1e-6
            if (abs(steps - steps.round()) < slack)[steps < 1000].all() and np.median(steps) < 1000:
                short = steps < 1000
                return cls(
                    float(distinct[0]), float(gaps[short].sum() / steps[short].round().sum())
                )
        return None

    def nearest(self, x: Floats, support: Domain) -> Floats:
        """Rounded values, of which those that would leave the support go the other way."""
        rounded = self.origin + self.step * np.round((x - self.origin) / self.step)
        rounded = np.where(abs(rounded) < self.step / 1000, 0.0, rounded)
        inward = rounded + self.step * np.sign(x - rounded)
        return np.where(support.contains(rounded), rounded, inward)


def grid_of_ties(sample: Sample, support: Domain) -> Grid | None:
    """That of a sample's exact values, if rounding has made some of them equal."""
    exact = sample.exact
    values = sample.x[exact]
    tied = len(np.unique(values)) < sample.frequencies[exact].sum()
    return Grid.of(values) if tied and not support.whole else None


def cells_of(sample: Sample, step: float) -> Sample:
    """Each exact value as the interval that rounds to it."""
    half = np.where(sample.exact, step / 2, 0.0)
    lower, upper = sample.x - half, sample.upper_bounds + half
    if sample.floor is not None and sample.ceiling is not None:
        lower, upper = np.maximum(lower, sample.floor), np.minimum(upper, sample.ceiling)
    return dataclasses.replace(sample, x=lower, upper=upper)


def as_rounded(fit: "Fit", step: float | None) -> "Fit":
    """The fit of a density, with the log probability that values round as they did.

    Unlike a density, that can be compared with a mass function, or with a point mass at zero.
    """
    if step is None or fit.distribution.support.whole:
        return fit
    column: Any = fit
    sample, members = column._sample, column._members(column._region.top.point[None])
    cells = cells_of(sample if fit._inputs.conditional else sample.tallied(), step)
    total = np.fmax((cells.frequencies * cells.terms(members)).sum(), -np.inf)
    remark = f"The log likelihood is that of the values as rounded to steps of {step:g}."
    remarks = (*fit._remarks, remark)
    return dataclasses.replace(fit, log_likelihood=float(total), _rounding=step, _remarks=remarks)
