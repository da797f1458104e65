"""New rows from a model, under the conditions that a user gives."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.messages import show, suggest
from genlearn.core.options import require_count, seed_of
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.mixture.joint import Condition, Given, impossible
from genlearn.model.abilities import RowDrawer
from genlearn.model.model import Model, WholeTable
from genlearn.model.private.mixture import PrivateMixture
from genlearn.model.protection.levels import Protection
from genlearn.model.synthesis.chain import WideLayout
from genlearn.model.synthesis.identifiers import Identifiers
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.table.decoding import Values, decode, free_name, to_polars, values_of
from genlearn.table.frames import POLARS, Backend
from genlearn.table.schema import Column, find_column
from genlearn.table.survey import Limit, as_number, as_range, by_cell, limits_of, make_possible

_SEVERAL = (tuple, list, set, frozenset, range, np.ndarray)


def has_labels(model: Model) -> bool:
    """Whether drawn rows come with a class or a component."""
    return model.target is not None or not (model.has(Synthesizer) or model.has(PrivateMixture))


def label_column(model: Model) -> Column:
    """What a drawn row is labelled by: the target, or without one its component or other group."""
    if model.target is not None:
        return model.target
    name = free_name("component", [column.name for column in model.schema.inputs])
    return Column(name, "category", "int64", tuple(range(model.part(RowDrawer).n_groups)))


def _listed(value: Any) -> Any:
    """A series or another library's array as a list."""
    several = hasattr(value, "__len__") and not isinstance(value, (str, bytes, *_SEVERAL))
    return list(value) if several else value


def _allowed_levels(value: Any, column: Column) -> Bools:
    """A level, several levels, or a tuple for a range of levels that are numbers."""
    levels = column.levels
    if isinstance(value, tuple) and len(value) == 2 and {*map(type, levels)} <= {int, float}:
        low, high = as_range(value, column, "given")
        return np.asarray((np.array(levels) >= low) & (np.array(levels) <= high))
    wanted = list(value) if isinstance(value, _SEVERAL) else [value]
    if not wanted:
        raise ValueError(f"given: the list for {show(column.name)} is empty. Name a level.")
    found = positions(wanted, levels)
    if found.min() < 0:
        unknown = wanted[found.argmin()]
        pooled = " Levels that few people hold are not kept." * bool(column.rare)
        raise ValueError(
            f"given: {show(column.name)} has no level {show(unknown)}.{pooled} "
            + suggest(unknown, levels)
        )
    return np.isin(np.arange(len(levels)), found)


def _narrowed(value: Any, column: Column, limit: Limit) -> Limit:
    """The part of `limit` that a value or a range leaves; a value has no step."""
    what = f"{show(column.name)} = {show(value)}"
    if np.isnan(limit.low):
        raise impossible(what, "That column was empty in every training row.")
    if column.dtype == "bool" and isinstance(value, str):
        value = {"true": 1, "false": 0}.get(value.lower(), value)
    ends = value if isinstance(value, _SEVERAL) else (value, as_number(value, column, "given"))
    low, high = as_range(ends, column, "given")
    # A column of floats can hold a value with more decimals than it has had so far.
    exact = low == high and column.dtype.startswith(("float", "datetime", "duration"))
    narrowed = (limit._replace(step=0) if exact else limit).within(low, high)
    if narrowed.low == np.inf or narrowed.high == -np.inf or narrowed.low > narrowed.high:
        if limit.low == limit.high:
            raise impossible(what, "That column had another value in every training row.")
        if low > limit.high or high < limit.low:
            raise impossible(what, "It lies outside that column's bounds, which you can set.")
        raise impossible(what, f"That column's values come in steps of {limit.unit:g}.")
    return narrowed._replace(step=0) if low == high else narrowed


def read_given(model: Model, given: Any = None, bounds: Any = None) -> Given:
    schema, label, families = model.schema, label_column(model), model.part(RowDrawer).supports()
    names, labels = [column.name for column in schema.inputs], np.ones(len(label.levels), bool)
    if isinstance(given, Mapping):
        given = {key: _listed(value) for key, value in given.items()}
        known = names if label.name in names or not has_labels(model) else [*names, label.name]
        for key in list(given):
            if isinstance(key, str) and find_column(key, known) == len(names):
                labels &= _allowed_levels(given.pop(key), label)
    values = by_cell(schema, given, "given")
    limits, stated = limits_of(schema, model.survey, bounds, {*values, *families}), set(values)
    for j, support in families.items():
        # Rounding must not take a value onto an end that the support leaves out.
        unit = limits[j].unit
        low = support.low + unit * (not support.has_low)
        high = support.high - unit * (not support.has_high)
        limits[j] = limits[j].within(low, high) if limits[j].low < limits[j].high else limits[j]
    for j, ends in by_cell(schema, bounds, "bounds").items():
        # Bounds that cut into the training range select rows, and would reflect too many.
        if limits[j].low > model.survey.low[j] or limits[j].high < model.survey.high[j]:
            values.setdefault(j, ends)
    conditions: dict[int, Condition] = {}
    for j, value in values.items():
        column = schema.columns[j]
        text = f"{show(column.name)} = {show(value)}"
        said = ("given" if j in stated else "bounds"), column.name, text
        if column.kind == "category":
            if not (levels := _allowed_levels(value, column)).any():
                raise impossible(text, "No level lies there.")
            conditions[j] = Condition(levels, *said)
            continue
        limits[j] = _narrowed(value, column, limits[j])
        if model.survey.low[j] < model.survey.high[j] or j in families:
            conditions[j] = Condition(limits[j].edges, *said)
    return Given(label, model.target is not None, labels, conditions, limits)


def _drawer(model: Model) -> RowDrawer:
    if model.has(Synthesizer):
        return model.part(Synthesizer)
    if not (links := model.links).rules:
        return model.part(RowDrawer)
    return Synthesizer(WideLayout(len(model.schema.widths), links), model.mixture)


def replace_rare(
    model: Model, cells: Floats, rng: np.random.Generator | None, asked: Given | None = None
) -> None:
    """In place, so that drawn or guessed cells hold no level that few people have."""
    if (protection := model.find(Protection)) is not None:
        allowed = (
            {j: condition.allowed for j, condition in asked.conditions.items()} if asked else {}
        )
        protection.replace_rare(model.schema, cells, rng, allowed)


def require_shareable(model: Model, refused: str) -> None:
    """Raise unless the model was fitted to enough people to protect them."""
    if (protection := model.whole.find(Protection)) is not None:
        protection.require_enough_people(refused)


def _blocks(
    model: Model, n: int, asked: Given, seed: int, n_threads: int | None
) -> Iterator[tuple[Floats, NDArray[Any]]]:
    """Cells, and the positions of their labels. Each block has a random stream of its own."""
    require_count("The number of rows", n, 0)
    require_shareable(model, "draws no rows")
    if (protection := model.find(Protection)) and not protection.masked:
        protection.require_common_levels(
            model.schema, max(model.survey.n_rows, model.training.mass.sum())
        )
    drawer = _drawer(model)
    with serial_blas():
        draw, size = drawer.sampler(asked), drawer.block_rows(len(model.schema.widths))
    # Moving a synthesizer's values again could break their links, or fill empty cells.
    limits = {} if isinstance(drawer, Synthesizer | PrivateMixture) else asked.limits

    def block(start: int) -> tuple[Floats, Ints]:
        with serial_blas():
            rng = np.random.default_rng([seed, start])
            cells, labels = draw(min(size, n - start), rng)
        make_possible(cells, limits)
        replace_rare(model, cells, rng, asked)
        return cells[:, : len(model.schema.columns)], labels

    starts = range(0, max(n, 1), size)
    return progress.tracked("Drawing rows", ordered_map(block, starts, n_threads), len(starts))


def of_whole(model: Model, conditions: Any) -> Any:
    """Conditions by column, with the positions that `model.whole` knows."""
    if model.whole is model or not isinstance(conditions, Mapping):
        return conditions
    inputs, whole = model.schema.inputs, model.whole.schema.inputs
    names = [column.name for column in inputs]
    return {
        key if isinstance(key, str) else whole.index(inputs[find_column(key, names)]): value
        for key, value in conditions.items()
    }


def _with_targets(
    model: Model, blocks: Iterator[tuple[Floats, NDArray[Any]]]
) -> Iterator[tuple[Floats, NDArray[Any]]]:
    """Blocks of `model.whole`, with the target's cell taken out to be their label."""
    if (table := model.find(WholeTable)) is None:
        return blocks
    return ((table.narrowed(cells), cells[:, table.cell]) for cells, _ in blocks)


def fresh_values(model: Model, rows: range, total: int, seed: int) -> dict[int, Values]:
    identifiers = model.find(Identifiers) or model.whole.find(Identifiers)
    return {} if identifiers is None else identifiers.fresh(model.schema, rows, total, seed)


def sample(
    model: Model,
    n: int,
    *,
    given: Any = None,
    bounds: Any = None,
    empty: bool = True,
    rng: Any = None,
    backend: Backend = POLARS,
    n_threads: int | None = None,
) -> tuple[Any, NDArray[Any]]:
    """A table of `n` new rows, and their classes or, if there is no target, their components."""
    given, bounds = (of_whole(model, backend.by_position(option)) for option in (given, bounds))
    if (whole := model.find(WholeTable)) and whole.model.survey.empty[whole.cell]:
        # Each row needs a target, which some rows of the table lacked.
        target = whole.model.schema.columns[whole.cell]
        given = {target.name: list(target.levels) or (None, None)} | dict(given or {})
    asked = read_given(model.whole, given, bounds)
    seed = seed_of(rng, "rng")
    blocks = _blocks(model.whole, n, asked._replace(empty=empty), seed, n_threads)
    schema, start = model.schema, 0
    as_is = (
        backend.library == "numpy"
        and not any(c.reads_text or c.recodes for c in schema.inputs)
        and all((column.kind, column.dtype) == ("number", "float64") for column in schema.inputs)
    )
    cells = np.empty((n, len(schema.columns)), order="C" if as_is else "F")
    numeric = model.target is not None and not model.classes
    labels: NDArray[Any] = np.empty(n, np.float64 if numeric else np.int64)
    for part, labels_of in _with_targets(model, blocks):
        rows, start = slice(start, start + len(labels_of)), start + len(labels_of)
        cells[rows], labels[rows] = part, labels_of
    table = (
        cells if as_is else decode(schema, cells, backend, fresh_values(model, range(n), n, seed))
    )
    return table, model.labels[labels] if model.classes else labels


def sample_frames(
    model: Model,
    n: int,
    *,
    given: Any = None,
    bounds: Any = None,
    empty: bool = True,
    rng: Any,
    n_threads: int | None,
) -> Iterator[Any]:
    """The rows that `sample` gives, a few at a time, as Polars frames with any labels last."""
    model = model.whole
    asked, seed = read_given(model, given, bounds)._replace(empty=empty), seed_of(rng, "rng")
    return _frames(model, _blocks(model, n, asked, seed, n_threads), n, seed)


def _frames(
    model: Model, blocks: Iterator[tuple[Floats, NDArray[Any]]], total: int, seed: int
) -> Iterator[Any]:
    label, rows = label_column(model), range(0)
    for cells, labels in blocks:
        rows = range(rows.stop, rows.stop + len(cells))
        frame = decode(model.schema, cells, POLARS, fresh_values(model, rows, total, seed))
        if has_labels(model):
            last = to_polars(values_of(label, labels.astype(np.float64)))
            frame = frame.with_columns(last.alias(free_name(label.name, frame.columns)))
        yield frame
