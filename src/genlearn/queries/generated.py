"""New rows from an adversarial generator, which can be told their class and nothing else."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Floats, Ints
from genlearn.core.messages import show
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.models.generator import Generator
from genlearn.queries.given import Given, read_given
from genlearn.queries.sampling import frames_of, require_count
from genlearn.sources.subsample import seed_of
from genlearn.tables.decoding import decode
from genlearn.tables.possible import make_possible

# A hidden layer of so many rows stays in cache.
_BLOCK_ROWS = 2048


def _read(generator: Generator, given: Any, bounds: Any) -> Given:
    """`read_given`, which must leave no condition on a cell."""
    remedy = "Filter the rows that it draws, or use a model with a likelihood."
    name = generator.schema.cell_name
    if cut := read_given(generator.outline, None, bounds).conditions:
        raise ValueError(
            f"bounds: a GAN cannot keep {show(name(min(cut)))} within less than "
            f"its training range. {remedy}"
        )
    asked = read_given(generator.outline, given, bounds)
    if asked.conditions:
        raise ValueError(
            f"given: a GAN can be given only the class, {show(generator.target.name)}, and not "
            f"{show(name(min(asked.conditions)))}. {remedy}"
        )
    if not asked.components.any():
        raise ValueError(f"given: no class of {show(generator.target.name)} lies in that range.")
    return asked


def _blocks(
    generator: Generator, n: int, given: Any, bounds: Any, rng: Any, n_threads: int | None
) -> Iterator[tuple[Floats, Ints]]:
    require_count("The number of rows", n, 0)
    asked, seed = _read(generator, given, bounds), seed_of(rng, "rng")
    mass = generator.training.mass * asked.components

    def block(start: int) -> tuple[Floats, Ints]:
        stream = np.random.default_rng([seed, start])
        labels = stream.choice(len(mass), min(_BLOCK_ROWS, n - start), p=mass / mass.sum())
        with serial_blas():
            cells = generator.draw(labels, stream)
        make_possible(cells, asked.limits)
        return cells, labels

    return ordered_map(block, range(0, max(n, 1), _BLOCK_ROWS), n_threads)


def sample(
    generator: Generator,
    n: int,
    *,
    given: Any,
    bounds: Any,
    rng: Any,
    backend: str,
    n_threads: int | None,
) -> tuple[Any, NDArray[Any]]:
    """A table of `n` new rows, and their classes."""
    blocks = _blocks(generator, n, given, bounds, rng, n_threads)
    cells, labels = map(np.concatenate, zip(*blocks, strict=True))
    return decode(generator.schema, cells, backend), generator.outline.labels[labels]


def sample_frames(
    generator: Generator, n: int, *, given: Any, bounds: Any, rng: Any, n_threads: int | None
) -> Iterator[Any]:
    """The rows that `sample` gives, a few at a time, as Polars frames with their classes last."""
    return frames_of(generator.outline, _blocks(generator, n, given, bounds, rng, n_threads))
