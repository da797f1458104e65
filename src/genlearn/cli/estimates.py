"""The tables of terms, quantiles, shares and limits that `genlearn fit` is asked for."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from genlearn.core.messages import Display, number
from genlearn.fits.result import Answers, Fit


class Questions(NamedTuple):
    shares: list[float]
    ages: list[float]
    mean: bool
    predict: bool
    given: float | None


def table_display(title: str, table: pl.DataFrame) -> Display:
    def cell(name: str, value: Any) -> str:
        return (
            value if isinstance(value, str) else number(value, digits=3 if name == "p_value" else 6)
        )

    rows = [[cell(*pair) for pair in row.items()] for row in table.iter_rows(named=True)]
    return Display(title, table.columns, rows, left=(0, 1))


def summary_display(fit: Fit, summary: pl.DataFrame, level: float, ratios: bool) -> Display:
    """The fit's printed table, with the summary's figures in place of its own."""
    printed, count = fit.display(level, {}), len(summary)
    rows = [
        [
            label,
            number(estimate, error),
            number(error, digits=4),
            number(low, error),
            number(high, error),
            "" if p_value is None else number(p_value, digits=3),
        ]
        for (label, *_), (estimate, error, low, high), p_value in zip(
            printed.rows,
            summary["estimate", "stderr", "low", "high"].to_numpy(),
            summary["p_value"],
            strict=False,
        )
    ]
    rows += [[*fixed, "", "", ""] for fixed in printed.rows[count:]]
    header = [*printed.header, f"{100 * level:g}% low", f"{100 * level:g}% high", "p-value"]
    remarks = [
        *printed.remarks,
        *["Terms of a log or a logit are shown as ratios, by exp()."] * ratios,
    ]
    return dataclasses.replace(printed, header=header, rows=rows, remarks=remarks)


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


def estimates_of(fit: Answers, wanted: Questions, how: dict[str, Any]) -> list[EstimateTable]:
    """A truncated fit answers for all values, and again for those that could be recorded."""
    window, found = fit._window, []
    scopes = {"": " of all values, before truncation" if window else ""}
    if window:
        scopes["truncated_"] = " of the values within the truncation, which could be recorded"
    age = "" if wanted.given is None else f", given more than {wanted.given:g}"
    questions = (
        ("quantiles", "p", wanted.shares, fit.quantile, fit.quantile_interval),
        ("survival", "x", wanted.ages, fit.survival, fit.survival_interval),
    )
    for key, name, asked, estimate, interval in questions:
        for prefix, scope in scopes.items():
            rows = []
            if asked:
                lows, highs = interval(asked, truncated=bool(prefix), given=wanted.given, **how)
                values = estimate(asked, truncated=bool(prefix), given=wanted.given)
                rows = _rows(**{name: asked}, estimate=values, low=lows, high=highs)
            found.append(EstimateTable(prefix + key, key.capitalize() + scope + age, rows))
    rows = []
    if wanted.mean:
        low, high = fit.mean_interval(**how)
        with np.errstate(divide="ignore"):
            rows = [{"estimate": float(fit._member().mean), "low": low, "high": high}]
    found.append(EstimateTable("mean", "Mean" + scopes[""], rows))
    if wanted.predict:
        low, high = fit.prediction_interval(how["level"], side=how["side"])
        found.append(EstimateTable("prediction", "A new value", [{"low": low, "high": high}]))
    return found
