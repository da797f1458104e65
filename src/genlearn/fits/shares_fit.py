"""The fit of probabilities that add up to 1: the categorical and the multinomial."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from genlearn.core import Floats, Seed
from genlearn.core.arrays import ratio
from genlearn.core.levels import in_order, positions
from genlearn.core.messages import show, show_all
from genlearn.distributions import COUNTS, Distribution
from genlearn.distributions.families import Categorical, Multinomial
from genlearn.fits.bootstrap import percentiles, replicate, resampled
from genlearn.fits.goodness import Goodness, compare, default_repeats, rows_like
from genlearn.fits.observations import count_of, read_rows, read_weights
from genlearn.fits.result import Fit
from genlearn.likelihood.contour import normal_point
from genlearn.likelihood.maximum import fixed_values
from genlearn.plain import json_ready, printable
from genlearn.tables.frames import as_column
from genlearn.tables.raw import as_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SharesFit(Fit):
    """The probabilities are those of `levels`, in order."""

    levels: tuple[Any, ...]
    # Each row's counts; None stands for one row a level, with a single count of it.
    _rows: Floats | None
    _weights: Floats

    def _totals(self, weights: Floats) -> Floats:
        return weights if self._rows is None else weights @ self._rows

    @property
    def n_parameters(self) -> int:
        return (len(self.levels) - 1) * len(self.free)

    @property
    def notes(self) -> tuple[str, ...]:
        edge = [self.levels[j] for j in np.flatnonzero(np.isnan(self._errors()))]
        remark = (
            f"The probability of {show_all(edge)} is at its limit of 0 or 1. On this boundary "
            "it has no standard error or Wald interval; use the profile."
        )
        return (*self._remarks, remark) if edge else self._remarks

    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        """Pearson's test of whether all rows have these probabilities."""
        if self._rows is None and self.free:
            raise ValueError(
                "A categorical fit matches every level's share, so there is nothing to test. To "
                'test given shares, pass fixed={"probabilities": ...}.'
            )
        generator, shares = np.random.default_rng(rng), self.distribution.probabilities
        rows = self._weights[None] if self._rows is None else self._rows[rows_like(self._weights)]

        def statistic(counts: Floats) -> Floats:
            totals = counts.sum(axis=1, keepdims=True)
            own = totals / totals.sum(axis=2, keepdims=True) if self.free else shares
            expected = counts.sum(axis=2, keepdims=True) * own
            return np.asarray(ratio((counts - expected) ** 2, expected).sum(axis=(1, 2))[:, None])

        def draw(count: int) -> Floats:
            member = Multinomial(trials=rows.sum(axis=1).round(), probabilities=shares)
            return statistic(member.sample(count, rng=generator))

        repeats = default_repeats(rows.size) if repeats is None else repeats
        return compare(
            ["chi_square"], statistic(rows[None])[0], replicate(draw, repeats, rows.size)
        )

    @property
    def panels(self) -> tuple[str, ...]:
        return ("shares",)

    def plot(self, *, panel: str | None = None) -> "Figure":
        """The probabilities of the 30 commonest levels."""
        from genlearn.fits.figures import chosen_panels
        from genlearn.plots.fits import draw_shares
        from genlearn.plots.style import panels

        figure, (axes,) = panels(len(chosen_panels(panel, self.panels)))
        shares = self.distribution.probabilities
        shown = np.sort(np.argsort(-shares, kind="stable")[:30])
        names = [printable(self.levels[j])[:40] for j in shown]
        limits = self._profile(0.95)[:, shown]
        draw_shares(axes, names, shares[shown], limits, printable(self.column or ""))
        return figure

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"levels": json_ready(self.levels)}

    def _flat(self, named: dict[str, Any]) -> Floats:
        return np.ravel([named[name] for name in self.free])

    def _named(self, flat: Floats) -> dict[str, Any]:
        return dict.fromkeys(self.free, flat)

    def _labels(self) -> list[str]:
        return [f"{name}[{level}]" for name in self.free for level in self.levels]

    def _errors(self) -> Floats:
        p = self._estimates
        variance = np.where((p > 0) & (p < 1), p * (1 - p), np.nan)
        return np.asarray(np.sqrt(variance / self._totals(self._weights).sum()))

    def _covariance(self, sandwich: bool) -> Floats:
        p, total = self._estimates, self._totals(self._weights).sum()
        covariance = (np.diag(p) - np.outer(p, p)) / total
        if sandwich and self._rows is not None:
            residuals = self._rows - np.outer(self._rows.sum(axis=1), p)
            covariance = residuals.T @ (self._weights[:, None] * residuals) / total**2
        errors = self._errors()
        return np.where(np.isnan(np.outer(errors, errors)), np.nan, covariance)

    def _profile(self, level: float) -> Floats:
        """One level against all others is binomial, and bisection finds every limit at once."""
        counts, drop = self._totals(self._weights), normal_point(level) ** 2 / 2
        p, divergence = counts / counts.sum(), scipy.special.kl_div
        inner, outer = np.array([p, p]), np.array([0 * p, 0 * p + 1])
        for _ in range(70):
            middle = (inner + outer) / 2
            likely = counts.sum() * (divergence(p, middle) + divergence(1 - p, 1 - middle)) < drop
            inner, outer = np.where(likely, middle, inner), np.where(likely, outer, middle)
        return inner

    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats:
        def draw(count: int) -> Floats:
            totals = self._totals(resampled(self._weights, count, rng))
            return ratio(totals, totals.sum(axis=1, keepdims=True), np.nan)

        return percentiles(replicate(draw, repeats, len(self._weights)), level)


def _shares(counts: Floats, levels: tuple[Any, ...], fixed: dict[str, Any]) -> Floats:
    if not counts.sum():
        raise ValueError("There are no values to fit.")
    shares = fixed.get("probabilities", counts / counts.sum())
    if np.shape(shares) != counts.shape or (counts[shares == 0] > 0).any():
        raise ValueError(
            f"Fixed probabilities must be one for each of {show_all(levels)}, and above 0 for "
            "those that occur."
        )
    return np.asarray(shares)


def _fit_categorical(x: Any, weights: Any, fixed: Any) -> SharesFit:
    raw, name = as_column(x, "x")
    labels, frequencies = as_labels(raw), read_weights(weights, len(raw))
    levels = in_order(labels.used(None if frequencies is None else np.flatnonzero(frequencies))[0])
    if isinstance(fixed, dict) and isinstance(given := fixed.get("probabilities"), dict):
        levels = in_order([*levels, *given])
        fixed = fixed | {"probabilities": [given.get(level, 0.0) for level in levels]}
    fixed = fixed_values(Categorical, fixed)
    codes = np.append(positions(labels.levels, levels), -1)[labels.codes]
    counts = np.bincount(codes + 1, frequencies, len(levels) + 1)[1:].astype(np.float64)
    empty = np.count_nonzero((codes < 0) * (1 if frequencies is None else frequencies))
    member = Categorical(probabilities=_shares(counts, levels, fixed), levels=levels)
    return SharesFit(
        distribution=member,
        log_likelihood=float(scipy.special.xlogy(counts, member.probabilities).sum()),
        n=float(counts.sum()),
        free=("probabilities",) * (not fixed),
        column=name,
        levels=levels,
        _remarks=(f"The fit leaves out {count_of(int(empty), 'empty cell')}.",) * bool(empty),
        _rows=None,
        _weights=counts,
    )


def _fit_multinomial(x: Any, weights: Any, fixed: Any) -> SharesFit:
    rows, frequencies, names = read_rows(x, weights)
    counted = ~np.isnan(rows).all(axis=1) & rows.any(axis=1)
    rows, frequencies = rows[counted], frequencies[counted]
    wrong = np.argwhere(~COUNTS.contains(rows))
    if len(wrong):
        raise ValueError(
            f"Column {show(names[wrong[0, 1]])} holds {show(rows[tuple(wrong[0])])}, but a row of "
            f"the multinomial family must be all {COUNTS.description}, or all empty. Correct it."
        )
    sums = rows.sum(axis=1)
    fixed = fixed_values(Multinomial, {"trials": sums} | dict(fixed or {}))
    if fixed["trials"].size not in (1, len(sums)) or (sums != fixed["trials"]).any():
        raise ValueError("Some rows do not add up to the fixed trials. Leave trials to the rows.")
    shares = _shares(frequencies @ rows, names, fixed)
    member = Multinomial(trials=sums if np.ptp(sums) else sums[0], probabilities=shares)
    remark = f"The fit leaves out {count_of(int((~counted).sum()), 'row')} without counts."
    return SharesFit(
        distribution=member,
        log_likelihood=float(frequencies @ member.log_prob(rows)),
        n=float(frequencies.sum()),
        free=("probabilities",) * ("probabilities" not in fixed),
        levels=names,
        _remarks=(remark,) * (not counted.all()),
        _rows=rows,
        _weights=frequencies,
    )


def fit_shares(x: Any, family: type[Distribution], weights: Any, fixed: Any) -> SharesFit:
    fitter = _fit_categorical if issubclass(family, Categorical) else _fit_multinomial
    return fitter(x, weights, fixed)
