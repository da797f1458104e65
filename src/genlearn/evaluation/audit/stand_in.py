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
from genlearn.core.messages import held_warnings
from genlearn.core.options import seed_of
from genlearn.core.records import Part
from genlearn.core.threads import thread_count
from genlearn.evaluation.audit.auditing import Audit, audit
from genlearn.evaluation.audit.tables import FEWEST_ROWS, FEWEST_TO_HOLD_OUT, HELD_SHARE
from genlearn.io.reading import Scan
from genlearn.io.sources.base import Block, Mapped, Source, part_of, uniform
from genlearn.io.sources.meanings import with_meanings
from genlearn.io.sources.opening import open_source
from genlearn.io.tables import open_table
from genlearn.model.automatic.table import TableLearner
from genlearn.model.histories.histories import fit_histories, has_key
from genlearn.model.histories.samples import GroupSplit
from genlearn.model.model import Model
from genlearn.model.protection.levels import Protection
from genlearn.model.queries.histories import new_frames
from genlearn.model.synthesis.fitting import SynthesizerFitter
from genlearn.model.synthesis.identifiers import identifiers_of
from genlearn.table.schema import Reading

_MOST_HELD, _ROUNDING = 5000, 1e-12
_FEWEST_AUDITED, _MOST_AUDITED = 500, 20_000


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


def _first_places(seed: int, block: Block) -> list[float]:
    """The least shares that a `GroupSplit` must spare to hold each of a block's first few rows."""
    assert block.groups is not None
    return list(np.sort(1 - uniform(block.groups, seed))[:FEWEST_ROWS])


def _spared_share(source: Source, by_group: bool, seed: int) -> float:
    """Nothing, or enough for the audit, however few rows the usual share holds by chance."""
    if (n := source.n_rows) < FEWEST_TO_HOLD_OUT:
        return 0.0
    share = min(HELD_SHARE, _MOST_HELD / n)
    if by_group:
        places = source.reduce(functools.partial(_first_places, seed))
    elif n < _MOST_HELD:
        places = list(uniform(np.arange(n), seed))
    else:
        return share
    return max(share, float(np.sort(places)[FEWEST_ROWS - 1]) + _ROUNDING)


def _drawer(fit: SynthesizerFitter, rows: Block) -> Part:
    # The fit samples by the same hash of rows' numbers as the split, so it would seek those spared.
    rows = rows._replace(rows=range(len(rows.cells)))
    return (fit_histories(fit, rows) if has_key(fit.model.schema) else None) or fit(rows)


@dataclass(frozen=True, eq=False)
class StandIn:
    """`model` saw the rows `learnt`. Of those `held`, it knows only links, levels and limits.

    It draws rows even of too few people. Its original `protection` says if they are.
    """

    model: Model
    learnt: pl.DataFrame
    held: pl.DataFrame | None
    warnings: list[str]
    protection: Protection

    @classmethod
    def of(
        cls,
        table: Scan,
        links: Any,
        trees: bool | str,
        seed: int | None,
        n_threads: int | None,
        reading: Reading,
        min_count: int = 5,
        effort: float = 1.0,
    ) -> "StandIn":
        source = open_source(table, None, None, reading, thread_count(n_threads))
        with contextlib.closing(source):
            source = with_meanings(source)
            n, warnings = source.n_rows, list[str]()
            learner = TableLearner(
                seed_of(seed), wants_trees(trees) and trees, links, effort=effort
            )
            learner = learner.protecting(source, min_count)
            size, grouping = learner.most_rows(len(source.schema.widths)), source.schema.grouping
            by_group = bool(grouping and grouping.columns)
            spared = _spared_share(source, by_group, learner.seed)
            split: RowSplit | GroupSplit = RowSplit(spared, size / n, learner.seed)
            if by_group:
                split = GroupSplit.of(source, size, spared, learner.seed)
            model = learner.surveyed(source)
            fit = learner.synthesizer_fitter(model, n_threads)
            pooled = Mapped(source, learner.protector.pooled)
            synthesizer = pooled.on_sample(functools.partial(_drawer, fit), split.pick)
        protection = model.find(Protection) or Protection(1)
        model = model.without(Protection).adding(dataclasses.replace(protection, too_few=False))
        parts = synthesizer, *model.parts, identifiers_of(table, model.schema, n)
        start, pairs = 0, []
        for frame in table.frames():
            codes = grouping.codes(open_table(frame), start) if grouping else None
            units = np.arange(start, start + len(frame)) if codes is None else codes
            pairs.append([*map(frame.filter, split.masks(units))])
            start += len(frame)
        learnt, held = (pl.concat(frames) for frames in zip(*pairs, strict=True))
        if not (enough := len(held) >= FEWEST_ROWS):
            warnings.append(
                "With so few people none are held out, so the audit checks only for recurring "
                "values. New rows may tell much about so few."
            )
        model = dataclasses.replace(model, parts=parts)
        return cls(model, learnt, held if enough else None, warnings, protection)

    @property
    def grouped(self) -> dict[str, str | None]:
        """The options under which an audit takes the key and the time that the fit took."""
        grouping = self.model.schema.grouping
        if grouping is None or grouping.kind != "key":
            return {"group": "auto" if grouping else None, "time": None}
        return {"group": grouping.key, "time": grouping.time}

    def audited(self, n: int, seed: int | None, n_threads: int | None) -> pl.DataFrame:
        """About `n` new rows, under no condition, but enough to judge by and not too many."""
        n = min(max(n, _FEWEST_AUDITED), _MOST_AUDITED)
        frames: list[pl.DataFrame] = [
            *new_frames(self.model, n, None, rng=seed, n_threads=n_threads)
        ]
        return pl.concat(frames)

    def audit(self, n: int, seed: int | None, n_threads: int | None) -> Audit | None:
        """None if there are too few rows for one."""
        if len(self.learnt) < FEWEST_ROWS:
            return None
        # The fit has already said which columns it leaves out.
        with held_warnings():
            new = self.audited(n, seed, n_threads)
            result: Audit = audit(self.learnt, new, self.held, seed, **self.grouped)
        return result


def require_safe(result: Audit | None) -> None:
    """Raise unless a stand-in's audit has passed."""
    if result is None:
        raise ValueError(
            f"No rows were written, since a table of under {FEWEST_ROWS} rows cannot be audited. "
            "Give it more rows, or pass --force if they hold nothing private."
        )
    if not result.safe:
        raise ValueError(
            f"No rows were written, since they fail the audit. {' '.join(result.reasons)} Leave "
            "out the columns at fault with --ignore, or name the key of a person's rows with "
            "--group. --force writes the rows all the same."
        )
