"""What a batch is held against: a table's own rows, or a model's survey, links and draws."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import held_warnings
from genlearn.evaluation.audit.disclosure import Line
from genlearn.evaluation.audit.tables import AuditedTables, links_in
from genlearn.evaluation.drift import events
from genlearn.evaluation.drift.events import Event, Outcome
from genlearn.model.automatic.anomaly import AnomalyScale
from genlearn.model.file import read_model
from genlearn.model.model import Model
from genlearn.model.queries.anomalies import scorer_of
from genlearn.model.queries.sampling import sample_frames
from genlearn.rules.base import LABEL
from genlearn.rules.links import Links, with_labels
from genlearn.table.frames import is_loaded
from genlearn.table.schema import Schema

_DRAWN = 20_000
# A model keeps no extreme that fewer people reach, so about as many lie beyond its range.
_BEYOND = 5
_ODD = 0.99


def model_in(reference: Any) -> Model | None:
    """Of a fitted estimator, or of the path of a model file."""
    if is_loaded("genlearn.estimators.base", "FittedModel", reference):
        return reference._fitted  # type: ignore[no-any-return]
    if isinstance(reference, str | os.PathLike) and is_model_file(reference):
        return read_model(reference).model
    return None


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """No table that can be read starts as a JSON object does."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(64).lstrip().startswith(b"{")


def drawn_from(model: Model, rng: np.random.Generator) -> pl.DataFrame:
    with held_warnings():
        frames: list[pl.DataFrame] = [*sample_frames(model, _DRAWN, rng=rng, n_threads=None)]
    return pl.concat(frames).select(column.name for column in model.schema.inputs)


def _broken(links: Links, rows: Floats, places: Ints, whole: bool) -> Iterator[Event]:
    """`places` has the compared cell for each of the links' cells, or -1."""
    for rule in links.listed:
        cells = tuple(int(places[j]) for j in rule.cells if j != LABEL and places[j] >= 0)
        if cells:
            broken = rule.broken(rows) if whole else rule.contradicted(rows)
            yield Event("link", cells, f"break the link {rule.text}", broken)


@dataclass(frozen=True, eq=False)
class TableReference:
    """Its methods take the `cells` of some rows of the reference, the first `n`, and of a batch.

    A change is slight unless a share moves by `gap`, or by a `factor`.
    """

    schema: Schema
    links: Links

    gap, factor = 0.05, 2.0

    @classmethod
    def of(cls, tables: AuditedTables, rng: np.random.Generator) -> "TableReference":
        return cls(tables.schema, links_in(tables, rng))

    def n_rows(self, tables: AuditedTables) -> int:
        return len(tables.real)

    def evidence(self, n: int) -> int:
        """How many real rows so many of the reference's stand for."""
        return n

    def emptiness(self, j: int, line: Floats) -> Event:
        return Event("empty", (j,), "are empty", np.isnan(line), one_sided=False)

    def of_values(self, j: int, line: Floats, n: int, people: Ints) -> Iterator[Event]:
        column, real = self.schema.columns[j], Line.of(line[:n], people[:n])
        if not len(real.values):
            return
        yield from events.common_values(j, column, line)
        if column.kind == "category":
            # By Good and Turing, new levels are as common as those that one person alone has.
            holders = real.holders(len(column.levels))
            usual = float((holders[real.values.astype(np.int64)] == 1).mean())
            yield events.new_levels(j, column, line, holders > 0, usual)
            return
        yield from events.impossible(j, column, line, real.values.min(), real.values.max())
        yield from events.ranges(j, column, line, n)
        if not (real.values % 1).any():
            yield Event("fraction", (j,), "are no whole numbers", line % 1 > 0)

    def of_links(self, cells: Floats) -> Iterator[Event]:
        return _broken(self.links, with_labels(cells, None), np.arange(cells.shape[1]), True)

    def of_rows(self, cells: Floats, n: int, steady: list[int]) -> Iterator[Event]:
        """How the cells `steady`, of which none has moved by itself, go together."""
        return events.misfits(cells, [j for j in steady if not self.schema.widths[j]])

    def is_slight(self, outcome: Outcome) -> bool:
        low, high = sorted((outcome.reference, outcome.batch))
        low, high = (low, high) if low + high <= 1 else (1 - high, 1 - low)
        return high - low < self.gap and high < self.factor * low


@dataclass(frozen=True, eq=False)
class ModelReference(TableReference):
    """Draws stand in for the rows. They are not exact, so more is taken as slight."""

    model: Model

    gap, factor = 0.1, 3.0

    @property
    def places(self) -> Ints:
        """The compared cell for each of the model's, or -1."""
        names = {column.name: j for j, column in enumerate(self.schema.columns)}
        return np.array([names.get(column.name, -1) for column in self.model.schema.columns])

    def _cell(self, j: int) -> int:
        return int(np.argmax(self.places == j))

    def _as_fitted(self, cells: Floats) -> Floats:
        """The model's own cells, in which a new level is a rare one, or else empty."""
        rows = np.where(self.places >= 0, cells[:, self.places], np.nan)
        for line, column in zip(rows.T, self.model.schema.columns, strict=True):
            if column.kind == "category":
                line[line >= column.n_named] = column.n_named if column.rare else np.nan
        return rows

    def n_rows(self, tables: AuditedTables) -> int:
        return self.model.survey.n_rows

    def evidence(self, n: int) -> int:
        return max(min(n, round(self.model.survey.n_rows * n / _DRAWN)), 1)

    def emptiness(self, j: int, line: Floats) -> Event:
        survey = self.model.survey
        usual = float(survey.empty[self._cell(j)] / survey.n_rows)
        return super().emptiness(j, line)._replace(usual=usual)

    def of_values(self, j: int, line: Floats, n: int, people: Ints) -> Iterator[Event]:
        survey, cell, column = self.model.survey, self._cell(j), self.schema.columns[j]
        low, high, filled = survey.low[cell], survey.high[cell], ~np.isnan(line)
        if not (count := survey.n_rows - survey.empty[cell]) or not filled[:n].any():
            return
        if column.kind == "category":
            fitted = self.model.schema.columns[cell]
            usual = max(min(_BEYOND / count, 1), fitted.rare.share if fitted.rare else 0)
            known = np.arange(len(column.levels)) < fitted.n_named
            yield events.new_levels(j, column, line, known, usual)
            named = np.where(line < fitted.n_named, line, np.nan)
            yield from events.common_values(j, column, named)
            return
        yield from events.impossible(j, column, line, low, high)
        for rows, side, end in ((line < low, "below", low), (line > high, "above", high)):
            text = f"are {side} {events.shown(column, end)}"
            yield Event("tail", (j,), text, rows, filled, min(_BEYOND / count, 1))
        if survey.whole[cell]:
            yield Event("fraction", (j,), "are no whole numbers", line % 1 > 0, usual=0.0)
        # A family that the user chose need not have the column's shape.
        if self.model.automatic:
            yield from (
                event for event in events.ranges(j, column, line, n) if event.kind == "shift"
            )

    def of_links(self, cells: Floats) -> Iterator[Event]:
        return _broken(self.links, with_labels(self._as_fitted(cells), None), self.places, False)

    def of_rows(self, cells: Floats, n: int, steady: list[int]) -> Iterator[Event]:
        """Anomaly scores, which are uniform on held-out training rows."""
        if len(steady) < 2 or not self.model.find(AnomalyScale):
            return
        rows = self._as_fitted(cells[n:])
        rows[:, ~np.isin(self.places, steady)] = np.nan
        scorer, unseen = scorer_of(self.model), np.zeros(rows.shape, bool)
        odd = scorer.scores(rows := np.ascontiguousarray(rows), unseen) > _ODD
        if odd.any():
            blame = scorer.blame(rows[odd], unseen[odd]).argmax(axis=1)
            j = int(self.places[np.bincount(blame).argmax()])
            flagged = np.concatenate([np.zeros(n, bool), odd])
            yield Event("relation", (j,), "don't fit their row", flagged, usual=1 - _ODD)
