"""Columns that a distribution's parameters depend on, and the terms that they give."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.records import record
from genlearn.distributions import Distribution
from genlearn.fits.censoring import require_length
from genlearn.io.tables import open_table
from genlearn.table.design import MOST_TERMS, Basis
from genlearn.table.formulas import Formula
from genlearn.table.frames import as_column, is_loaded
from genlearn.table.raw import TIME_UNITS, Labels, Raw, as_labels, from_array
from genlearn.table.row_order import unordered
from genlearn.table.schema import locate

# The parameter that covariates act on by default is the first of these that a family has.
_USUAL = ("location", "loc", "mean", "log_mean", "scale", "rate", "mu", "p")
# A term is collinear if earlier ones explain all but this share of its variance.
_UNEXPLAINED = 1e-11


def stem(parameter: str) -> str:
    """A parameter's name as its own family has it, outside a mixture or zero inflation."""
    name, _, number = parameter.rpartition("_")
    return (name if number.isdigit() else parameter).removeprefix("component_")


def usual_parameters(family: type[Distribution], fixed: Collection[str]) -> list[str]:
    """The location or mean, or else the scale or rate: in a mixture, that of each component."""
    free = [name for name in family.estimable() if name not in fixed]
    # SciPy's `loc` is a threshold where the support has an end.
    usual = [name for name in _USUAL if name != "loc" or getattr(family, "regular", True)]
    for wanted in usual:
        if found := [name for name in free if stem(name) == wanted]:
            return found
    return [name for name in free if name != "zero"][:1] or free


def _is_table(values: Any) -> bool:
    records = isinstance(values, list) and values and isinstance(values[0], Mapping | list | tuple)
    named = isinstance(values, Mapping | str) or (
        isinstance(values, np.ndarray) and values.dtype.names
    )
    return bool(
        records or named or len(getattr(values, "shape", ())) == 2 or hasattr(values, "collect")
    )


def _raw_columns(values: Any) -> dict[str, Raw]:
    if not _is_table(values):
        raw, name = as_column(values, "covariates")
        return {name or "x0": raw}
    table = open_table(values)
    if not table.ordered:
        raise unordered("the values", "Collect it first.")
    return {table.name(j): table.column(j) for j in range(table.width)}


def _in_days(raw: Raw) -> Floats:
    """Numbers as they are, and all kinds of time in days."""
    assert not isinstance(raw, Labels)
    return raw.floats() / 86400 if TIME_UNITS.get(raw.dtype) == "s" else raw.floats()


@record("covariate", values="n nan")
@dataclass(frozen=True, eq=False)
class Covariate:
    """`values` are numbers, or else positions in `levels`. They are NaN for an empty cell."""

    name: str
    values: Floats
    levels: tuple[Level, ...] | None = None
    timed: bool = False

    def __post_init__(self) -> None:
        if (
            self.levels is not None
            and ((self.values < 0) | (self.values >= len(self.levels))).any()
        ):
            raise ValueError("A covariate holds a level that it lacks.")

    @classmethod
    def of(cls, name: str, raw: Raw) -> Self:
        if isinstance(raw, Labels):
            levels = in_order(raw.used()[0])
            codes = positions([*raw.levels, None], levels)[raw.codes]
            return cls(name, np.where(codes < 0, np.nan, codes), levels)
        values = np.array(_in_days(raw))
        if (rows := np.flatnonzero(np.isinf(values))).size:
            raise ValueError(
                f"The covariate {show(name)} holds {values[rows[0]]} in row {rows[0]}, counting "
                "from 0. Correct or empty such cells."
            )
        return cls(name, values, timed=raw.dtype in TIME_UNITS)

    def within(self, rows: Bools) -> Self:
        """The same with only the levels that occur in `rows`; the others become empty."""
        if self.levels is None:
            return self
        used = np.unique(self.values[rows]).astype(int)
        places = np.full(len(self.levels) + 1, np.nan)
        places[used] = np.arange(len(used))
        values = places[np.nan_to_num(self.values, nan=-1).astype(int)]
        return dataclasses.replace(self, values=values, levels=tuple(self.levels[j] for j in used))

    def shown(self, value: float) -> str:
        return f"{value:g}" if self.levels is None else str(self.levels[int(value)])

    def read(self, raw: Raw) -> Floats:
        """New values, in the form of `values`."""
        subject = f"The covariate {show(self.name)}"
        if self.levels is None and not isinstance(raw, Labels):
            values = _in_days(raw)
        else:
            labels = as_labels(raw)
            cells = [*labels.levels, None]
            codes, places = np.unique(labels.codes, return_inverse=True)
            values = np.array([self._one(cells[code], subject) for code in codes])[places]
        if not np.isfinite(values).all():
            raise ValueError(f"{subject} is empty or infinite. Give it a value in every row.")
        return values

    def _one(self, cell: Any, subject: str) -> float:
        if cell is None or cell != cell:
            return np.nan
        if self.levels is not None:
            if (place := positions([cell], self.levels)[0]) < 0:
                raise ValueError(
                    f"{subject} has no level {show(cell)}. {suggest(cell, self.levels)}"
                )
            return float(place)
        try:
            if self.timed and "-" in str(cell)[1:]:
                return float(_in_days(from_array(np.array([cell], "datetime64[us]"), subject))[0])
            return float(cell)
        except (TypeError, ValueError):
            wanted = "a date, such as 2024-12-31" if self.timed else "a number"
            raise ValueError(f"{subject} must be {wanted}, not {show(cell)}.") from None


def read_covariates(
    given: Any, n: int, parameters: Collection[str]
) -> dict[str | None, tuple[Covariate, ...]]:
    """The columns for each parameter, or under None for the usual one.

    A mapping goes by parameter if it holds tables, or if its keys are all among `parameters`.
    """
    if given is None:
        return {}
    if isinstance(given, list | tuple) and 0 < len(given) != n and isinstance(given[0], str):
        raise ValueError(
            f"covariates takes the columns themselves, as in table[{show(list(given))}], "
            "and not their names, unless the table is given as data."
        )
    by_parameter = isinstance(given, Mapping) and (
        set(given) <= set(parameters) or any(map(_is_table, given.values()))
    )
    groups, known = {}, dict[str, Covariate]()
    for key, values in given.items() if by_parameter else [(None, given)]:
        columns = []
        for name, raw in _raw_columns(values).items():
            require_length(f"The covariate {show(name)}", raw, n)
            column = Covariate.of(name, raw)
            if not np.array_equal(known.get(name, column).values, column.values, equal_nan=True):
                column = dataclasses.replace(column, name=f"{name}_{key}")
            columns.append(known.setdefault(column.name, column))
        if columns:
            groups[key] = tuple(columns)
    return groups


def read_settings(given: Any, columns: Sequence[Covariate]) -> dict[str, Floats]:
    """The values of `columns` in new rows: a mapping or a table, or the only column by itself."""
    names = [column.name for column in columns]
    if is_loaded("pandas", "Series", given) and set(names) <= set(given.index):
        given = given[names].to_dict()
    if isinstance(given, str) or not _is_table(given):
        given = dict.fromkeys(names[:1], given)
    raws = {} if isinstance(given, Mapping) and not given else _raw_columns(given)
    if list(raws) == [f"x{j}" for j in range(len(names))] and not set(names) & set(raws):
        raws = dict(zip(names, raws.values(), strict=True))
    places = locate(names, list(raws))
    if lacking := [name for name, place in zip(names, places, strict=True) if place is None]:
        raise ValueError(
            f"No value is given for {show_all(lacking)}. The fit needs {show_all(names)}."
        )
    found = list(raws.values())
    return {
        column.name: column.read(found[j or 0]) for column, j in zip(columns, places, strict=True)
    }


@dataclass(frozen=True, eq=False)
class Design:
    """One parameter's terms, which less their `centre` and times `whitening` are uncorrelated.

    The search works on those, so no unit or offset of a column makes a difference to it.
    """

    columns: tuple[Covariate, ...]
    centre: Floats
    whitening: Floats
    # Without one, each column is a term.
    formula: Formula | None = None
    # Those that the basis learns from.
    rows: Bools | None = None

    @cached_property
    def basis(self) -> Basis:
        formula = self.formula or Formula.of_columns([column.name for column in self.columns])
        n = len(self.columns[0].values) if self.rows is None else int(self.rows.sum())
        levels = {column.name: column.levels for column in self.columns}
        return Basis.of(formula, self.cells(self.rows), levels, min(n - 1, MOST_TERMS))

    def cells(self, rows: Bools | None = None) -> dict[str, Floats]:
        return {c.name: c.values if rows is None else c.values[rows] for c in self.columns}

    @classmethod
    def of(
        cls, columns: Sequence[Covariate], formula: Formula | None, rows: Bools
    ) -> tuple[Self, Floats]:
        """With the `lines` of `rows`."""
        empty, counted = np.empty(0), None if rows.all() else rows
        draft = cls(tuple(columns), empty, empty, formula, counted)
        basis, raw = draft.basis, draft.basis.lines(draft.cells(counted))
        constant = [column.name for column in columns if column.levels and len(column.levels) < 2]
        level = np.ptp(raw, axis=1) <= (1e-14 * abs(raw[:, 0]) if draft.intercept else -1)
        constant += [basis.labels[j] for j in np.flatnonzero(level | ~raw.any(axis=1))]
        if constant:
            raise ValueError(
                f"The term {show(constant[0])} is constant, so its effect cannot be told from the "
                "intercept. Leave it out, or merge levels that never occur together."
            )
        if not draft.terms:
            raise ValueError("The formula has no terms. To hold a parameter at a value, fix it.")
        centre = raw.mean(axis=1) * draft.intercept
        raw -= centre[:, None]
        whitening = _whitening(raw @ raw.T / raw.shape[1], basis.labels)
        design = dataclasses.replace(draft, centre=centre, whitening=whitening)
        vars(design)["basis"] = basis
        return design, design._whitened(raw)

    @property
    def intercept(self) -> bool:
        return self.basis.formula.intercept

    @property
    def terms(self) -> list[str]:
        return ["intercept"] * self.intercept + self.basis.labels

    def _whitened(self, centred: Floats) -> Floats:
        lines = np.ones((len(self.terms), centred.shape[1]))
        np.matmul(self.whitening, centred, out=lines[self.intercept :])
        return lines

    def lines(self, cells: Mapping[str, Floats]) -> Floats:
        """(terms, n) as the search sees them, from each column's values."""
        return self._whitened(self.basis.lines(cells) - self.centre[:, None])

    @property
    def to_coefficients(self) -> Floats:
        """The matrix that turns coefficients of `lines` into those of `terms`."""
        matrix = np.eye(len(self.centre) + 1)
        matrix[0, 1:], matrix[1:, 1:] = -self.whitening @ self.centre, self.whitening.T
        return matrix if self.intercept else matrix[1:, 1:]


def _whitening(covariance: Floats, terms: Sequence[str]) -> Floats:
    if not terms:
        return covariance
    spread = np.sqrt(np.diagonal(covariance))
    correlation = covariance / np.outer(spread, spread)
    root, failed = scipy.linalg.lapack.dpotrf(correlation, lower=True)
    done = failed - 1 if failed else len(terms)
    j = next((j for j in range(done) if root[j, j] ** 2 < _UNEXPLAINED), done)
    if j < len(terms):
        shares = np.linalg.solve(correlation[:j, :j], correlation[:j, j])
        others = [term for term, share in zip(terms, shares, strict=False) if abs(share) > 1e-5]
        raise ValueError(
            f"The covariates are collinear: {show(terms[j])} follows from {show_all(others)}, so "
            "their effects cannot be told apart. Leave one of them out."
        )
    return np.asarray(np.linalg.inv(root) / spread)
