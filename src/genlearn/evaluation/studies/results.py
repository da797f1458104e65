"""The results of `study` and `compare`, and the checks of the options that both take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Floats
from genlearn.core.levels import Level
from genlearn.core.messages import Display, Displayed, show_all
from genlearn.core.options import require_count
from genlearn.core.plain import json_ready
from genlearn.distributions import Distribution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_count(option: str, value: Any, least: int) -> int:
    """Sizes run to millions, and so may be written as 1e6."""
    whole = isinstance(value, float | np.floating) and value % 1 == 0
    count = int(value) if whole else value
    require_count(option, count, least)
    return int(count)


def as_sizes(sizes: Any, least: int) -> list[int]:
    """One size or several, ascending and each once."""
    several = isinstance(sizes, Iterable) and not isinstance(sizes, str)
    listed = {as_count("Each of sizes", size, least) for size in (sizes if several else [sizes])}
    if not listed:
        raise ValueError("sizes is empty. Give one or more, such as [10, 100].")
    return sorted(listed)


def measured(row: dict[str, Any], name: str) -> str:
    """A figure to the second digit of its Monte Carlo error, with that error in brackets.

    >>> measured({"bias": -0.10042, "bias_stderr": 0.0043}, "bias")
    '-0.1004(43)'
    """
    value, error = row[name], row.get(f"{name}_stderr")
    if value is None:
        return "n/a"
    if not (error and 1e-9 * abs(value) < error < np.inf):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    places = 1 - int(f"{error:.1e}".partition("e")[2])
    digits = round(error * 10.0**places)
    if 0 <= places <= 7:
        return f"{value:.{places}f}({digits})"
    power = int(np.log10(max(abs(value), error)) // 1)
    return f"{value / 10.0**power:.{places + power}f}({digits})e{power:+03d}"


def _cells(table: pl.DataFrame, words: list[str], figures: list[str]) -> list[list[str]]:
    return [
        [*(row[name] for name in words), *(measured(row, name) for name in figures)]
        for row in table.iter_rows(named=True)
    ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Displayed):
    """How estimates of `family` fall in `repeats` samples of each size from `distribution`.

    `table` has a row for each estimator, parameter and size, and is null where a figure does not
    apply. `sample_sizes` are those at which theory puts each parameter within its `epsilon` with
    probability `level`.
    """

    table: pl.DataFrame
    distribution: Distribution
    family: str
    repeats: int
    epsilon: dict[str, float]
    level: float
    sample_sizes: dict[str, int]
    notes: tuple[str, ...]
    _estimates: dict[tuple[str, str, int], Floats]

    def _has(self, column: str) -> bool:
        return self.table[column].null_count() < self.table.height

    @property
    def panels(self) -> tuple[str, ...]:
        optional = [name for name in ("miss_rate", "coverage") if self._has(name)]
        return "histogram", *["bias"] * self._has("bias"), "variance", *optional

    def plot(
        self, *, panel: str | None = None, parameter: str | None = None, size: int | None = None
    ) -> "Figure":
        """All `panels` or one, for the first three parameters or one.

        The histogram is of the estimates at `size`, by default the largest.
        """
        from genlearn.evaluation.studies.figures import plot_study

        return plot_study(self, panel, parameter, size)

    def to_dict(self) -> dict[str, Any]:
        """The study as plain values, ready for strict JSON."""
        truth = {"family": self.distribution.name, "params": self.distribution.params}
        names = "family", "repeats", "epsilon", "level", "sample_sizes", "notes"
        rest = {name: getattr(self, name) for name in names}
        return dict(json_ready({"distribution": truth, **rest, "table": self.table}))

    def display(self) -> Display:
        # Without a bound, the question is rather which kind of interval still holds.
        theory = ["cramer_rao", "efficiency"] if self._has("cramer_rao") else []
        coverage = ["coverage"] if theory else ["coverage", "sandwich_coverage"]
        shown = ["size", "bias", "variance", "mse", *theory, "miss_rate", *coverage, "failed"]
        words, figures = ["estimator", "parameter"], list(filter(self._has, shown))
        remarks = ["In brackets: the Monte Carlo error of the last digits.", *self.notes]
        remarks += [
            f"In theory {size:,} values put the {name} estimate within {self.epsilon[name]:g} "
            f"with probability {self.level:g}."
            for name, size in self.sample_sizes.items()
        ]
        fitted = "" if self.family == self.distribution.name else f", fitted as {self.family}"
        title = f"{self.distribution}{fitted}: {self.repeats:,} samples of each size"
        cells = _cells(self.table, words, figures)
        return Display(title, [*words, *figures], cells, remarks, left=(0, 1))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RuleStudy(Displayed):
    """How far rules learnt from `repeats` samples of each size fall short of the `bayes_risk`.

    `table` has a row for each estimator and size.
    """

    table: pl.DataFrame
    classes: tuple[Level, ...]
    bayes_risk: float
    bayes_risk_error: float
    repeats: int
    notes: tuple[str, ...]

    @property
    def panels(self) -> tuple[str, ...]:
        return "excess_risk", "risk"

    def plot(self, *, panel: str | None = None) -> "Figure":
        """Both `panels` or one."""
        from genlearn.evaluation.studies.figures import plot_rule_study

        return plot_rule_study(self, panel)

    def to_dict(self) -> dict[str, Any]:
        """The study as plain values, ready for strict JSON."""
        return dict(json_ready(vars(self)))

    def display(self) -> Display:
        figures = ["size", "excess_risk", "risk", "failed"]
        remarks = ["In brackets: the Monte Carlo error of the last digits.", *self.notes]
        title = (
            f"The rule for {show_all(self.classes)}, of Bayes risk {self.bayes_risk:.6g}: "
            f"{self.repeats:,} samples of each size"
        )
        cells = _cells(self.table, ["estimator"], figures)
        return Display(title, ["estimator", *figures], cells, remarks)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Displayed):
    """Learning curves for the column `target`, over `repeats` splits with `test_rows` held out.

    `table` has a row for each model, size and share of test cells `emptied`. Unless the
    comparison is `priced` by a loss, the cost is the error.
    """

    table: pl.DataFrame
    target: str
    repeats: int
    test_rows: int
    priced: bool
    notes: tuple[str, ...]

    @property
    def panels(self) -> tuple[str, ...]:
        return "error", "log_loss", *["cost"] * self.priced

    def plot(self, *, panel: str | None = None) -> "Figure":
        """All `panels` or one, with whole test rows beside emptied ones."""
        from genlearn.evaluation.studies.figures import plot_comparison

        return plot_comparison(self, panel)

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values, ready for strict JSON."""
        rest = {name: getattr(self, name) for name in ("target", "repeats", "test_rows", "notes")}
        return dict(json_ready(rest | {"table": self.table}))

    def display(self) -> Display:
        whole, *emptied = self.table.partition_by("emptied")
        words, scores = ["model", "kind"], list(self.panels)
        header, rows = [*words, "size", *scores], _cells(whole, words, ["size", *scores])
        remarks = ["In brackets: the standard error of the last digits, over the splits."]
        for part in emptied:
            header += [f"{name}*" for name in scores]
            rows = [a + b for a, b in zip(rows, _cells(part, [], scores), strict=True)]
            remarks.append(f"* With {100 * part['emptied'][0]:g}% of the test cells emptied.")
        title = (
            f"Learning curves for {self.target!r}: {self.repeats:,} splits, each with "
            f"{self.test_rows:,} test rows"
        )
        return Display(title, header, rows, [*remarks, *self.notes], left=(0, 1))
