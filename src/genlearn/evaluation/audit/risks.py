"""What a table gives away about real people: four risks, and a verdict by Bonferroni's rule."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from genlearn.core import progress
from genlearn.core.messages import Display, show_all
from genlearn.evaluation.audit.exposure import Exposure, by_distance, combinations, odds_p_value
from genlearn.evaluation.audit.measures import compare_lines
from genlearn.evaluation.audit.recurrence import Recurrence, recurrences
from genlearn.evaluation.audit.tables import AuditedTables

# A harmless table fails at most so often, and each of the four risks has an equal part of that.
_FALSE_ALARMS = 0.01
_LEVEL = _FALSE_ALARMS / 4
_SCHEMA: dict[str, Any] = {
    "risk": pl.String,
    "columns": pl.List(pl.String),
    "found": pl.Float64,
    "chance": pl.Float64,
    "p_value": pl.Float64,
    "safe": pl.Boolean,
}


class Risks(NamedTuple):
    """A line of `table` for each risk that was measured, and why the verdict is against, if so."""

    table: pl.DataFrame
    reasons: list[str]
    remarks: list[str]


def _failing(tests: Sequence[Recurrence] | Sequence[Exposure]) -> list[int]:
    """The strongest first."""
    failing = (at for at in range(len(tests)) if tests[at].p_value * len(tests) < _LEVEL)
    return sorted(failing, key=lambda at: tests[at].p_value)


def _line(risk: str, tests: Sequence[Recurrence] | Sequence[Exposure]) -> tuple[object, ...]:
    """The figures of the strongest test."""
    if not tests:
        return risk, [], 0.0, 0.0, 1.0, True
    worst = tests[int(np.lexsort(([-t.found for t in tests], [t.p_value for t in tests]))[0])]
    p_value = min(worst.p_value * len(tests), 1.0)
    return risk, list(worst.columns), worst.found, worst.chance, p_value, p_value >= _LEVEL


def _on_recurrence(tests: list[Recurrence]) -> list[str]:
    failing, reasons = [tests[at] for at in _failing(tests)], []
    for what in ("values", "rows", "histories"):
        if same := [test for test in failing if test.what == what]:
            worst = max(same, key=lambda test: test.found - test.chance)
            names = dict.fromkeys(name for test in (worst, *same) for name in test.columns)
            of = f" of {show_all(worst.columns)}" if names else ""
            reasons.append(
                f"Real {what} recur{f' in {show_all(names)}' if names else ''}: "
                f"{worst.n_values:,} of the other table's {what}{of} ({worst.found:.1%}) belong to "
                f"one real person alone, where chance gives {worst.chance:.1%}. That exposes "
                f"{worst.n_people:,} {'person' if worst.n_people == 1 else 'people'}."
            )
    return reasons


def _on_exposure(risk: str, tests: list[Exposure]) -> list[str]:
    if not (failing := [tests[at] for at in _failing(tests)]):
        return []
    worst = failing[0]
    shares = f"{worst.found:.1%} of real people, and {worst.chance:.1%} of held-out ones"
    if risk == "membership":
        return [f"The other rows show who was in the real table: they lie very near {shares}."]
    if risk == "inference":
        names = show_all(test.columns[0] for test in failing)
        return [
            f"A real person's {names} can be guessed from their other columns. The guess of "
            f"{show_all(worst.columns)} is right for {shares}."
        ]
    of = f" of {show_all(worst.columns, 5)}" if worst.columns else ""
    return [f"Rare combinations{of} recur for {shares}."]


def _on_holdout(tables: AuditedTables, failed: bool) -> list[str]:
    """What limits the comparison with the holdout."""
    real, held = (np.unique(tables.people[name], True)[1] for name in ("real", "holdout"))
    remarks = []
    if shared := len(np.unique(tables.people["holdout"][tables.known_in_holdout()])):
        remarks.append(
            f"{shared:,} of the holdout's {len(held):,} people are in the real table too, which "
            "can hide a leak. Hold out whole people."
        )
    if odds_p_value(len(real) // 2, len(real), 0, len(held)) > _LEVEL / 10:
        remarks.append(
            "With so few people, the holdout may not show even that half of them were copied."
        )
    if failed:
        first, second, names = tables.real[real], tables.cells["holdout"][held], []
        for j, column in enumerate(tables.schema.columns):
            if compare_lines(column, first[:, j], second[:, j])[1] * len(first.T) < _LEVEL:
                names.append(column.name)
        if names:
            remarks.append(
                f"The holdout is unlike the real table in {show_all(names)}, which alone can "
                "cause this verdict. Hold out people at random."
            )
    return remarks


def measure_risks(
    tables: AuditedTables, derived: set[int | None], rng: np.random.Generator
) -> Risks:
    """Links fix the cells `derived`."""
    with progress.task("Measuring the risks", 3) as advance:
        values, attacks = recurrences(tables, derived), {}
        advance()
        if tables.holdout is not None:
            attacks["combinations"] = combinations(tables, rng)
            advance()
            attacks["membership"], attacks["inference"] = by_distance(tables, rng)
    lines = [_line("values", values), *(_line(*attack) for attack in attacks.items())]
    reasons = [reason for attack in attacks.items() for reason in _on_exposure(*attack)]
    remarks = _on_holdout(tables, bool(reasons)) if attacks else []
    table = pl.DataFrame(lines, _SCHEMA, orient="row")
    return Risks(table, _on_recurrence(values) + reasons, remarks)


def risk_table(risks: pl.DataFrame) -> Display:
    """An audit's `risks`, as they are printed."""
    header = ["risk", "verdict", "found", "by chance", "p-value", "strongest in"]
    lines = [
        [
            risk,
            "passes" if safe else "fails",
            *(f"{found:.1%}", f"{chance:.1%}", f"{p_value:.2g}"),
            show_all(columns, 3) or "all columns",
        ]
        for risk, columns, found, chance, p_value, safe in risks.iter_rows()
    ]
    return Display("", header, lines, left=(0, 1, 5))
