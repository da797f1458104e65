"""How odd a row is, and which of its cells make it so.

A row's surprise is -log p(observed cells). Its score is the share of the model's own rows that
are less surprising when they have the same cells empty, so scores are uniform on such rows.
Where a table has many rare patterns of empty cells, those of one size share a scale.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from genlearn.core import Bools, Floats, Ints
from genlearn.core.reach import everywhere
from genlearn.core.threads import serial_blas
from genlearn.models.joint import Joint, log_total
from genlearn.models.model import Model
from genlearn.queries.given import read_given
from genlearn.queries.rows import Rows
from genlearn.tables.decoding import numbers_by_column, table_like
from genlearn.tables.possible import make_possible

# So many drawn rows place the 1% threshold to within about 0.08%.
_REFERENCE_ROWS = 2**14
_TAIL_ROWS = 16
_FEW_PATTERNS = 16
_FREQUENT = 32
_MOST_PATTERNS = 64
_MOST_COUNTS = 24


class _Scale(NamedTuple):
    """The share of reference values below each of `knots`, and their mean excess over the last."""

    knots: Floats
    below: Floats
    excess: float

    @classmethod
    def of(cls, values: Floats) -> "_Scale":
        ordered = np.sort(values[np.isfinite(values)])
        # Rows of categories tie, and must do so whatever the order in which terms were added.
        first = np.flatnonzero(np.diff(ordered[:-_TAIL_ROWS], prepend=-np.inf) > 1e-9)
        excess = (ordered[-_TAIL_ROWS:] - ordered[first[-1]]).mean()
        return cls(ordered[first] + 1e-10, first / len(values), max(float(excess), 0.1))

    def __call__(self, values: Floats) -> Floats:
        # The tail falls as a power, so that gross outliers keep their order and don't all reach 1.
        beyond = np.maximum(values - self.knots[-1], 0) / (2 * self.excess)
        tail = (1 - self.below[-1]) * (1 - (1 + beyond) ** -2)
        return np.asarray(np.interp(values, self.knots, self.below) + tail)


def _negated(logs: Floats) -> Floats:
    # Values so large that their squares overflow give NaN.
    return np.where(np.isnan(logs), np.inf, -logs)


class Scorer:
    """Scores rows against one fixed sample of the model.

    Surprise is taken after any warp, where no column's units or point masses weigh on it.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.mixture, d = model, model.mixture, len(model.schema.columns)
        self.joint, given = self.mixture.joint, read_given(model)
        # Flags say which cells are empty, which scores are conditional on.
        self.counted = model.survey.low < model.survey.high
        self.counted[d:] = False
        with serial_blas():
            drawn = self.mixture.sampler(given)(_REFERENCE_ROWS, np.random.default_rng(0))[0]
        make_possible(drawn, given.limits)
        self.reference = self.prepared(np.ascontiguousarray(drawn))
        self.of_pattern = functools.lru_cache(maxsize=512)(self._of_pattern)
        self.of_count = functools.cache(self._of_count)

    def prepared(self, cells: Floats) -> Floats:
        return np.where(self.counted, self.mixture.latent(self.joint.supported(cells)), np.nan)

    def surprise(self, latent: Floats) -> Floats:
        return _negated(log_total(self.joint.class_log_prob(latent), self.model.log_priors))

    @functools.cached_property
    def _parts(self) -> tuple[Joint, Floats]:
        """The normal factors moved to zero, and what each cell adds to the surprise there."""
        joint, rng = self.joint, np.random.default_rng(1)
        centred, moments = [], np.empty((2, joint.k, len(self.counted)))
        for factor in joint.cell_factors:
            at_zero, moments[:, :, factor.columns] = factor.usual_surprise(rng)
            centred.append(at_zero)
        return dataclasses.replace(joint, factors=tuple(filter(None, centred))), moments

    def expected(self, empty: Bools) -> tuple[Floats, Floats]:
        """The mean and variance (k, n) of surprise within each component, for these patterns."""
        centred, moments = self._parts
        peaks = centred.log_prob(np.where(empty, np.nan, 0.0), everywhere(len(empty), centred.k))
        mean, variance = np.einsum("mkd,nd->mkn", moments, 1.0 - empty)
        return mean - peaks, variance

    def rarity(self, empty: Bools, surprise: Floats) -> Floats:
        """-log P(more surprise), as it would be if the components did not overlap.

        It allows for which cells are empty, and leaves the reference rows little to correct.
        """
        log_weights = self.joint.log_weights
        mean, variance = self.expected(empty)
        mean -= np.where(np.isfinite(log_weights), log_weights, 0.0)[:, None]
        # Within a component surprise is about gamma, whose cube root is about normal.
        shape = np.maximum((~empty).sum(axis=1), 1) / 2
        gamma = 1 + (surprise - mean) / np.sqrt(np.maximum(variance, 1e-6) * shape)
        z = (np.cbrt(gamma) - 1 + 1 / (9 * shape)) * 3 * np.sqrt(shape)
        return _negated(log_total(log_ndtr(-z), log_weights))

    def _of_pattern(self, pattern: bytes) -> _Scale:
        empty = np.frombuffer(pattern, bool)
        scores = self.joint.without(empty).class_log_prob(np.where(empty, np.nan, self.reference))
        return _Scale.of(_negated(log_total(scores, self.model.log_priors)))

    def _of_count(self, count: int) -> _Scale:
        hidden, d = np.ones(self.reference.shape, bool), self.counted.sum()
        patterns = np.tile(np.arange(d) < count, (len(hidden), 1))
        hidden[:, self.counted] = np.random.default_rng(count).permuted(patterns, axis=1)
        holed = np.where(hidden, np.nan, self.reference)
        return _Scale.of(self.rarity(np.isnan(holed), self.surprise(holed)))

    def scores(self, cells: Floats) -> Floats:
        latent, d = self.prepared(cells), int(self.counted.sum())
        empty, out = np.isnan(latent), np.zeros(len(latent))
        packed = np.packbits(empty, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, which, sizes = np.unique(keys, True, True, True)
        counts = empty[first][:, self.counted].sum(axis=1)
        # A pattern of its own costs a pass over the reference rows, so their number is bounded.
        few = np.array([math.comb(d, count) <= _MOST_PATTERNS for count in range(d + 1)])
        frequent = sizes >= max(_FREQUENT, len(cells) / _MOST_PATTERNS)
        own = few[counts] | frequent | (len(sizes) <= _FEW_PATTERNS)
        surprise = self.surprise(latent)
        for at in np.flatnonzero(own & (counts < d)):
            out[which == at] = self.of_pattern(empty[first[at]].tobytes())(surprise[which == at])
        # In a wide table one empty cell more or less hardly changes the scale.
        step = max(1, -(-d // _MOST_COUNTS))
        counts = np.where(d - counts < 2 * step, counts, counts - counts % step)
        for count in np.unique(counts[~own]).tolist():
            rows = (~own & (counts == count))[which]
            out[rows] = self.of_count(count)(self.rarity(empty[rows], surprise[rows]))
        return out

    def blame(self, cells: Floats) -> Floats:
        """How much more surprising each cell is, given the rest of its row, than is usual."""
        latent = self.prepared(cells)
        shares = self.joint.responsibilities(latent, self.joint.log_weights[:, None])

        def excess(rows: Any, x: Floats) -> Floats:
            usual = (shares[:, rows] * self.expected(np.isnan(x))[0]).sum(axis=0)
            return np.asarray(self.surprise(x) - usual)

        whole = excess(slice(None), latent)
        out = np.zeros((len(cells), len(self.model.schema.columns)))
        for j in np.flatnonzero(~np.isnan(latent).all(axis=0)):
            rows = np.flatnonzero(~np.isnan(latent[:, j]))
            rest = latent[rows]
            rest[:, j] = np.nan
            without = excess(rows, rest)
            # Where the row is impossible without the cell too, the cell is not the cause.
            out[rows, j] = np.where(np.isinf(without), 0, whole[rows] - np.nan_to_num(without))
        return out


# A stream of small tables should not pay for the reference rows each time.
scorer_of: Callable[[Model], Scorer] = functools.lru_cache(maxsize=2)(Scorer)


def anomaly_scores(rows: Rows) -> Floats:
    out: Floats = rows.collect(scorer_of(rows.model).scores)
    return out


def blame_table(rows: Rows) -> Any:
    schema = rows.model.schema
    blame = rows.collect(scorer_of(rows.model).blame, len(schema.columns))
    return table_like(rows.table, numbers_by_column(schema, blame, rows.table))


def worst_cells(rows: Rows, count: int, threshold: float) -> tuple[Floats, Ints]:
    """Scores, and for rows that reach `threshold` up to `count` columns by falling blame.

    Where fewer cells are odder than usual, the remaining places hold -1.
    """
    scorer, count = scorer_of(rows.model), min(count, len(rows.model.schema.columns))
    scores, worst = np.empty(rows.n), np.full((rows.n, count), -1)

    def visit(cells: Floats, at: slice) -> None:
        scores[at] = scorer.scores(cells)
        flagged = np.flatnonzero(scores[at] >= threshold)
        if count and len(flagged):
            blame = scorer.blame(cells[flagged])
            order = np.argsort(-blame, axis=1, kind="stable")[:, :count]
            odd = np.take_along_axis(blame, order, axis=1) > 1e-6
            worst[at.start + flagged] = np.where(odd, order, -1)

    rows.each_block(visit)
    return scores, worst
