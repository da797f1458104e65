"""The quantiles, shares and mean that `genlearn fit` is asked for."""

from typing import Any, NamedTuple

import numpy as np

from genlearn.core.messages import Display, number
from genlearn.fits.result import Answers


class EstimateTable(NamedTuple):
    """`key` is their name in JSON."""

    key: str
    title: str
    rows: list[dict[str, float]]

    def display(self) -> Display:
        cells = [list(map(number, row.values())) for row in self.rows]
        return Display(self.title, list(self.rows[0]), cells, left=())


def _rows(**columns: Any) -> list[dict[str, float]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def estimates_of(
    fit: Answers, shares: list[float], ages: list[float], mean: bool, how: dict[str, Any]
) -> list[EstimateTable]:
    """A truncated fit answers for all values, and again for those that could be recorded."""
    window, found = fit._window, []
    scopes = {"": " of all values, before truncation" if window else ""}
    if window:
        scopes["truncated_"] = " of the values within the truncation, which could be recorded"
    questions = (
        ("quantiles", "p", shares, fit.quantile, fit.quantile_interval),
        ("survival", "x", ages, fit.survival, fit.survival_interval),
    )
    for key, name, asked, estimate, interval in questions:
        for prefix, scope in scopes.items():
            rows = []
            if asked:
                lows, highs = interval(asked, truncated=bool(prefix), **how)
                values = estimate(asked, truncated=bool(prefix))
                rows = _rows(**{name: asked}, estimate=values, low=lows, high=highs)
            found.append(EstimateTable(prefix + key, key.capitalize() + scope, rows))
    rows = []
    if mean:
        low, high = fit.mean_interval(**how)
        with np.errstate(divide="ignore"):
            rows = [{"estimate": float(fit._member().mean), "low": low, "high": high}]
    return [*found, EstimateTable("mean", "Mean" + scopes[""], rows)]
