"""New rows from a model."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Floats, Ints
from genlearn.core.messages import show
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.models.model import Model
from genlearn.queries.conditionals import Conditional, conditional
from genlearn.queries.given import Given, curves_of, impossible, label_column, read_given
from genlearn.sources.base import block_rows
from genlearn.sources.subsample import seed_of
from genlearn.tables.decoding import decode, free_name, to_polars, values_of
from genlearn.tables.libraries import by_position
from genlearn.tables.possible import make_possible

_MOST_ROUNDS = 1000


def require_count(option: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{option} must be a whole number from {least}, not {show(value)}.")


class Sampler:
    """A model under conditions. Its cells are Fortran-ordered, and have no flags."""

    def __init__(self, model: Model, given: Given) -> None:
        self.model, self.limits = model, given.limits
        joint, conditions = model.joint, given.conditions
        own = [
            {at: conditions[j] for at, j in enumerate(factor.columns.tolist()) if j in conditions}
            for factor in joint.factors
        ]
        self.parts: dict[int, list[Conditional]] = {}
        scores = np.full(joint.k, -np.inf)
        with serial_blas():
            for c in np.flatnonzero(given.components).tolist():
                pairs = zip(joint.factors, own, strict=True)
                self.parts[c] = [conditional(factor, c, theirs) for factor, theirs in pairs]
                scores[c] = joint.log_weights[c] + sum(part.log_mass for part in self.parts[c])
        if not np.isfinite(scores.max()):
            raise impossible("this combination", "Drop a condition or widen a range.")
        shares = np.exp(scores - scores.max())
        self.shares = shares / shares.sum()

    def propose(self, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """`counts[c]` rows from each component in turn, on the Joint's scale, as (cells, n).

        Also returns the log chance with which to accept each.
        """
        model, stops = self.model, np.cumsum(counts)
        lines = np.full((len(model.schema.widths), stops[-1]), np.nan)
        log_chance = np.zeros(stops[-1])
        for c in np.flatnonzero(counts).tolist():
            rows = slice(stops[c] - counts[c], stops[c])
            for factor, part in zip(model.joint.factors, self.parts[c], strict=True):
                lines[factor.columns, rows], chance = part.draw(int(counts[c]), rng)
                log_chance[rows] += chance
        return lines[: len(model.schema.columns)], log_chance

    def finish(self, cells: Floats) -> None:
        """Take drawn cells from the Joint's scale to possible values, in place."""
        for j, curve in curves_of(self.model).items():
            cells[:, j] = curve.inverse(cells[:, j])
        make_possible(cells, self.limits)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """`n` rows and their components.

        A rejected row gives up its component too, which turns `shares` into the exact posterior.
        """
        lines, components = np.empty((len(self.model.schema.columns), n)), np.empty(n, np.int64)
        done = 0
        for attempt in range(_MOST_ROUNDS):
            counts = rng.multinomial(max(n, 4096) if attempt else n, self.shares)
            proposed, log_chance = self.propose(counts, rng)
            kept = rng.permutation(len(log_chance))
            if log_chance.any():
                kept = kept[log_chance[kept] >= -rng.standard_exponential(len(kept))][: n - done]
            rows, done = slice(done, done + len(kept)), done + len(kept)
            for line, source in zip(lines, proposed, strict=True):
                source.take(kept, out=line[rows], mode="clip")
            components[rows] = np.arange(len(counts)).repeat(counts)[kept]
            if done == n:
                self.finish(lines.T)
                return lines.T, components
        raise impossible("as far as can be computed, this combination", "Widen a range.")


def _blocks(
    model: Model, n: int, given: Any, bounds: Any, rng: Any, n_threads: int | None
) -> Iterator[tuple[Floats, NDArray[Any]]]:
    """Cells, and the positions of their labels. Each block has a random stream of its own."""
    require_count("The number of rows", n, 0)
    sampler, seed = Sampler(model, read_given(model, given, bounds)), seed_of(rng, "rng")
    size = block_rows(len(model.schema.widths))

    def block(start: int) -> tuple[Floats, Ints]:
        with serial_blas():
            cells, own = sampler.draw(min(size, n - start), np.random.default_rng([seed, start]))
        return cells, own if model.target is None else model.joint.owners[own]

    return ordered_map(block, range(0, max(n, 1), size), n_threads)


def sample(
    model: Model,
    n: int,
    *,
    given: Any = None,
    bounds: Any = None,
    rng: Any = None,
    backend: str = "polars",
    n_threads: int | None = None,
) -> tuple[Any, NDArray[Any]]:
    """A table of `n` new rows, and their classes or, if there is no target, their components."""
    given, bounds = by_position(given, backend), by_position(bounds, backend)
    blocks = _blocks(model, n, given, bounds, rng, n_threads)
    schema, start = model.schema, 0
    as_is = backend == "numpy" and all(
        (column.kind, column.dtype) == ("number", "float64") for column in schema.inputs
    )
    cells = np.empty((n, len(schema.columns)), order="C" if as_is else "F")
    labels = np.empty(n, np.int64)
    for part, own in blocks:
        rows, start = slice(start, start + len(own)), start + len(own)
        cells[rows], labels[rows] = part, own
    table = cells if as_is else decode(schema, cells, backend)
    return table, labels if model.target is None else model.labels[labels]


def sample_frames(
    model: Model, n: int, *, given: Any, bounds: Any, rng: Any, n_threads: int | None
) -> Iterator[Any]:
    """The rows that `sample` gives, a few at a time, as Polars frames with their labels last."""
    return frames_of(model, _blocks(model, n, given, bounds, rng, n_threads))


def frames_of(model: Model, blocks: Iterator[tuple[Floats, NDArray[Any]]]) -> Iterator[Any]:
    label = label_column(model)
    for cells, labels in blocks:
        frame = decode(model.schema, cells, "polars")
        last = to_polars(values_of(label, labels.astype(np.float64)))
        yield frame.with_columns(last.alias(free_name(label.name, frame.columns)))
