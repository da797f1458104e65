"""A synthesizer of a file's rows, with the real rows that it is audited against."""

import contextlib
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from genlearn.conditional.boosting import wants_trees
from genlearn.core.arrays import Bools, Ints
from genlearn.core.messages import show, show_all
from genlearn.core.options import seed_of
from genlearn.core.threads import thread_count
from genlearn.io.reading import Scan
from genlearn.io.sources.base import Block, Source, part_of, uniform
from genlearn.io.sources.opening import open_source
from genlearn.model.automatic.table import TableLearner, sample_size
from genlearn.model.model import Model
from genlearn.model.queries.sampling import sample_frames
from genlearn.model.synthesis.fitting import SynthesizerFitter
from genlearn.model.synthesis.identifiers import identifiers_of
from genlearn.table.schema import Reading

_HELD_SHARE, _MOST_HELD = 0.2, 5000
# A shorter table has too few rows to spare any.
_LEAST_ROWS = 50
_FEWEST_AUDITED, _MOST_AUDITED = 500, 20_000
# A level of fewer rows can point to the people that it belongs to.
_RARE = 5


def _level_counts(widths: Ints, block: Block) -> Ints:
    """Those of all categories, one after another."""
    codes = block.cells[:, widths > 0] + (np.cumsum(widths) - widths)[widths > 0]
    return np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=widths.sum())


def _rare_levels(source: Source) -> list[str]:
    """A sentence for each column that has any."""
    widths, found = source.schema.widths, []
    counts = np.split(
        source.reduce(functools.partial(_level_counts, widths)), np.cumsum(widths)[:-1]
    )
    for column, count in zip(source.schema.columns, counts, strict=True):
        if rare := [column.levels[at] for at in np.flatnonzero(count < _RARE)]:
            found.append(
                f"In column {show(column.name)}, fewer than {_RARE} real rows have "
                f"{'the level' if len(rare) == 1 else 'each of the levels'} {show_all(rare, 4)}. "
                "New rows can give such a level away: group it with others, or ignore the column."
            )
    return found


class RowSplit(NamedTuple):
    """The share of rows that is `learnt` from, after the share `spared` is set aside."""

    spared: float
    learnt: float
    seed: int

    def masks(self, numbers: range | Ints) -> tuple[Bools, Bools]:
        """Which of the rows with these numbers are learnt from, and which are spared."""
        place = uniform(np.asarray(numbers), self.seed) - self.spared
        return (place >= 0) & (place < self.learnt), place < 0

    def pick(self, block: Block) -> Block:
        return part_of(block, self.masks(block.rows)[0])


@dataclass(frozen=True, eq=False)
class StandIn:
    """`model` saw the rows `learnt`. Of those `held`, it knows only links, levels and limits."""

    model: Model
    learnt: pl.DataFrame
    held: pl.DataFrame | None
    warnings: list[str]

    @classmethod
    def of(
        cls, table: Scan, links: Any, trees: bool | str, seed: int | None, n_threads: int | None
    ) -> "StandIn":
        source = open_source(table, None, None, Reading(), thread_count(n_threads))
        with contextlib.closing(source):
            n, warnings = source.n_rows, _rare_levels(source)
            spared = min(_HELD_SHARE, _MOST_HELD / n) if n >= _LEAST_ROWS else 0.0
            learner = TableLearner(seed_of(seed), wants_trees(trees) and trees, links)
            split = RowSplit(spared, sample_size(len(source.schema.widths)) / n, learner.seed)
            model = learner.surveyed(source)
            fit = SynthesizerFitter(model, learner.learner, learner.trees, split.seed, n_threads)
            synthesizer = source.on_sample(fit, split.pick)
        parts = synthesizer, *model.parts, identifiers_of(table, model.schema, n)
        start, pairs = 0, []
        for frame in table.frames():
            pairs.append([*map(frame.filter, split.masks(range(start, start + len(frame))))])
            start += len(frame)
        learnt, held = (pl.concat(frames) for frames in zip(*pairs, strict=True))
        if not len(held):
            warnings.append(
                f"With under {_LEAST_ROWS} rows none are held out, so nearness to the real rows is "
                "not measured. New rows may tell much about so few."
            )
        return cls(
            dataclasses.replace(model, parts=parts), learnt, held if len(held) else None, warnings
        )

    def audited(self, n: int, seed: int | None, n_threads: int | None) -> pl.DataFrame:
        """About `n` new rows, under no condition, but enough to judge by and not too many."""
        n = min(max(n, _FEWEST_AUDITED), _MOST_AUDITED)
        frames: list[pl.DataFrame] = [*sample_frames(self.model, n, rng=seed, n_threads=n_threads)]
        return pl.concat(frames)
