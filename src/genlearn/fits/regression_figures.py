"""The numbers behind the `plot` of a fit with covariates. Each `fit` is a `RegressionFit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core import Floats
from genlearn.distributions import Univariate
from genlearn.fits.answers import Answers
from genlearn.fits.covariates import Covariate
from genlearn.fits.figures import MOST_POINTS, FitPanels, band_of, chosen_panels, on_log_scale
from genlearn.fits.residuals import STANDARD, residuals
from genlearn.plain import printable
from genlearn.plots import fits, lifetimes
from genlearn.plots.style import panels

_SHARES = (0.1, 0.5, 0.9)
_MOST_COVARIATES = 12


class _RegressionPanels:
    """Some of the rows, each as its residual."""

    def __init__(self, fit: Any) -> None:
        self.fit, scores = fit, residuals(fit._top)
        n = len(scores.x)
        self.rows = np.sort(np.random.default_rng(0).choice(n, min(n, MOST_POINTS), replace=False))
        shown = scores.rows(self.rows)
        self.scores = shown.representatives()[:, 0]
        upper = shown.x if shown.upper is None else shown.upper
        self.sides = (1.0 * np.isposinf(upper) - np.isneginf(shown.x))[:, 0]
        exposure = fit._top.objective.rows.exposure
        self.exposure = None if exposure is None else np.median(exposure, keepdims=True)

    def _typical(self, column: Covariate) -> Floats:
        values = column.values[self.fit._counted]
        middle = (
            np.median(values) if column.levels is None else np.bincount(values.astype(int)).argmax()
        )
        return np.full(1, float(middle))

    def quantiles(self, axes: Axes, column: Covariate) -> None:
        """The other covariates are held at typical values, and each row is moved there too."""
        fit, values = self.fit, column.values[self.fit._counted]
        typical = {own.name: self._typical(own) for own in fit._covariates}

        def along(x: Floats) -> Answers:
            at: Answers = fit._at(typical | {column.name: x}, self.exposure)
            return at

        grid = np.unique(values) if column.levels else np.linspace(values.min(), values.max(), 25)
        curve, x = along(grid), values[self.rows]
        quantiles = {p: np.array([curve.quantile(p), *band_of(curve, p)]) for p in _SHARES}
        shares = np.clip(scipy.special.ndtr(self.scores), 1e-12, 1 - 1e-12)
        moved = along(x).quantile(shares, truncated=True)
        if column.levels:
            x = x + np.random.default_rng(0).uniform(-0.1, 0.1, len(x))
        subject = printable(fit.column or "x")
        subject += ", all else typical" if len(typical) > 1 or self.exposure is not None else ""
        names = printable(column.name) + (", in days" if column.timed else ""), subject
        levels = None if column.levels is None else list(map(printable, column.levels))
        lifetimes.draw_quantiles(
            axes,
            (x, moved),
            self.sides,
            grid,
            quantiles,
            names,
            levels,
            logarithmic=on_log_scale(fit.distribution),
        )

    def residuals(self, axes: Axes) -> None:
        top = self.fit._top
        members: Univariate = top.objective.members(
            top.point[None], top.objective.rows.take(self.rows)
        )
        points = members.quantile(0.5)[:, 0], self.scores
        lifetimes.draw_residuals(axes, points, self.sides, logarithmic=on_log_scale(members))


def draw_residual_qq(axes: Axes, rivals: Sequence[Any]) -> None:
    points: dict[str, fits.Curve] = {}
    for fit in rivals:
        points |= FitPanels(residuals(fit._top), {fit.family: STANDARD}, None).qq_points()
    fits.draw_qq(axes, points, "residual", against="normal quantile")


def plot_rival_regressions(rivals: Sequence[Any]) -> Figure:
    figure, (axes,) = panels()
    draw_residual_qq(axes, rivals)
    return figure


def plot_regression(fit: Any, panel: str | None) -> Figure:
    """The panel "quantiles" is one for each covariate."""
    names, drawn = chosen_panels(panel, fit.panels), _RegressionPanels(fit)
    columns = fit._covariates[:_MOST_COVARIATES] if "quantiles" in names else []
    count = len(columns) + len(set(names) - {"quantiles"})
    figure, axes = panels(count, 2 if count == 4 else 3)
    remaining = iter(axes)
    for column in columns:
        drawn.quantiles(next(remaining), column)
    if "residuals" in names:
        drawn.residuals(next(remaining))
    if "qq" in names:
        draw_residual_qq(next(remaining), [fit])
    return figure
