"""How odd a row is, and which of its cells make it so.

A row's surprise is -log p(observed cells). Its score is the share of ordinary rows that are less
surprising when they have the same cells empty, so scores are uniform on such rows. Ordinary rows
are held-out training rows where the model has their scale, and else its own draws.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.threads import serial_blas
from genlearn.model.automatic.anomaly import (
    AnomalyScale,
    EmpiricalTail,
    Expectation,
    counted_cells,
    surprise,
)
from genlearn.model.model import Model, WholeTable
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.sampling import read_given
from genlearn.table.decoding import numbers_by_column, table_like
from genlearn.table.survey import impossible_cells, make_possible

# So many drawn rows place the 1% threshold to within about 0.08%.
_REFERENCE_ROWS = 2**14
_MOST_PATTERNS = 64
_MOST_COUNTS = 24


def _distinct_patterns(missing: Bools) -> tuple[Bools, Ints]:
    """The patterns of missing cells, and which of them each row has."""
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return missing[first], which


class _Scorer:
    """Surprise is taken after any warp, where no column's units or point masses weigh on it."""

    def __init__(self, model: Model) -> None:
        self.model, self.mixture, self.counted = model, model.mixture, counted_cells(model)
        self.joint, self.given = self.mixture.joint, read_given(model)
        # By the rule of succession, the chance that a row is the first to break a rule.
        self.first = 1 / (model.survey.n_rows + 2)

    @functools.cached_property
    def expectation(self) -> Expectation:
        return Expectation.of(self.joint)

    def prepared(self, cells: Floats) -> Floats:
        return np.where(self.counted, self.mixture.latent(self.joint.supported(cells)), np.nan)

    def rarer(self, latent: Floats) -> Floats:
        """The share of ordinary rows that are at least as surprising."""
        raise NotImplementedError

    def broken(self, cells: Floats, unseen: Bools) -> Bools:
        """The cells that break a rule which the training rows all kept, as `unseen` levels do."""
        # A family that the user chose for whole numbers may well be one with fractions.
        found = impossible_cells(self.model.schema, self.given.limits, cells, self.model.automatic)
        # An impossible value is alone to blame for any link that it breaks.
        return unseen | found | self.model.links.blamed(np.where(found, np.nan, cells))

    def with_breaks(self, rarer: Floats, broken: Bools) -> Floats:
        """The share of odder rows, once a broken rule counts as well."""
        return np.where(broken.any(axis=1), self.first * rarer, rarer)

    def scores(self, cells: Floats, unseen: Bools) -> Floats:
        latent = self.prepared(cells)
        rarer = np.where(np.isnan(latent).all(axis=1), 1.0, self.rarer(latent))
        return 1 - self.with_breaks(rarer, self.broken(cells, unseen))

    def blame(self, cells: Floats, unseen: Bools) -> Floats:
        """How much more surprising each cell is, given the rest of its row, than is usual."""
        latent, d = self.prepared(cells), len(self.model.schema.columns)
        shares = self.joint.responsibilities(latent, self.joint.log_weights[:, None]).T.copy()

        def excess(rows: Any, x: Floats) -> Floats:
            patterns, which = _distinct_patterns(np.isnan(x))
            means = np.ascontiguousarray(self.expectation.moments(patterns)[0].T)
            usual = np.einsum("nk,nk->n", shares[rows], means[which])
            return np.asarray(surprise(self.joint, x) - usual)

        whole, out = excess(slice(None), latent), np.zeros((len(cells), d))
        for j in np.flatnonzero(~np.isnan(latent).all(axis=0)):
            rows = np.flatnonzero(~np.isnan(latent[:, j]))
            rest = latent[rows]
            rest[:, j] = np.nan
            without = excess(rows, rest)
            # Where the row is impossible without the cell too, the cell is not the cause.
            out[rows, j] = np.where(np.isinf(without), 0, whole[rows] - np.nan_to_num(without))
        # The cells of a broken rule come before all others, and in their own order.
        broken = self.broken(cells, unseen)[:, :d]
        lead = np.max(out, axis=1, keepdims=True, where=~broken, initial=0) - np.log(self.first)
        return np.where(broken, np.logaddexp(out, 0) + lead, out)


class _ByDraws(_Scorer):
    """Scores rows against one fixed sample of the model."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.of_pattern = functools.lru_cache(maxsize=512)(self._of_pattern)
        self.of_count = functools.cache(self._of_count)

    @functools.cached_property
    def reference(self) -> Floats:
        # Another part may be the model's drawer, with other groups than the components.
        given = self.given._replace(by_class=False, labels=np.ones(self.joint.k, bool))
        with serial_blas():
            drawn = self.mixture.sampler(given)(_REFERENCE_ROWS, np.random.default_rng(0))[0]
        make_possible(drawn, self.given.limits)
        return self.prepared(np.ascontiguousarray(drawn))

    def _of_pattern(self, pattern: bytes) -> EmpiricalTail:
        missing = np.frombuffer(pattern, bool)
        incomplete = np.where(missing, np.nan, self.reference)
        return EmpiricalTail.of(surprise(self.joint.without(missing), incomplete))

    def _of_count(self, count: int) -> tuple[EmpiricalTail, Floats]:
        """Also what each missing cell adds to the overlap of the components, which rarity lacks."""
        hidden, d = np.ones(self.reference.shape, bool), self.counted.sum()
        patterns = np.tile(np.arange(d) < count, (len(hidden), 1))
        hidden[:, self.counted] = np.random.default_rng(count).permuted(patterns, axis=1)
        incomplete = np.where(hidden, np.nan, self.reference)
        # Overlap lowers the mean surprise by the entropy of a row's component.
        shares = self.joint.responsibilities(incomplete, self.joint.log_weights[:, None])
        entropy, missing = -(shares * np.log(shares + 1e-300)).sum(axis=0), np.isnan(incomplete)
        centred = missing - missing.mean(axis=0)
        with serial_blas():
            slopes = np.linalg.solve(
                centred.T @ centred + np.eye(len(missing.T)), entropy @ centred
            )
        slopes[~self.counted] = 0
        return EmpiricalTail.of(
            self._rarity(missing, surprise(self.joint, incomplete), slopes)
        ), slopes

    def _rarity(self, empty: Bools, surprises: Floats, slopes: Floats) -> Floats:
        return self.expectation.rarity(empty, surprises + (empty * slopes).sum(axis=1))

    def rarer(self, latent: Floats) -> Floats:
        missing, d, out = np.isnan(latent), int(self.counted.sum()), np.ones(len(latent))
        counts, surprises = missing[:, self.counted].sum(axis=1), surprise(self.joint, latent)
        # A scale costs a pass over the reference rows, so a pattern has its own only where those
        # of its size are few. That must not depend on which other rows are in the batch.
        by_count = np.array([math.comb(d, count) <= _MOST_PATTERNS for count in range(d + 1)])
        enumerable = by_count[counts]
        places = np.flatnonzero(enumerable & (counts < d))
        patterns, which = _distinct_patterns(missing[places])
        for at, pattern in enumerate(patterns):
            rows = places[which == at]
            out[rows] = self.of_pattern(pattern.tobytes()).above(surprises[rows])
        # In a wide table one missing cell more or less hardly changes the scale.
        step = max(1, -(-d // _MOST_COUNTS))
        counts = np.where(d - counts < 2 * step, counts, counts - counts % step)
        for count in np.unique(counts[~enumerable]).tolist():
            rows = np.flatnonzero(~enumerable & (counts == count))
            scale, slopes = self.of_count(count)
            out[rows] = scale.above(self._rarity(missing[rows], surprises[rows], slopes))
        return out


class _ByHeldOutRows(_Scorer):
    """Scores rows against the training rows, and so by their class shares whatever the priors."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        mass, self.scale = model.training.mass, model.part(AnomalyScale)
        self.joint = dataclasses.replace(self.joint, priors=mass / mass.sum())
        self.typical = Expectation.sampled(self.joint)

    def rarer(self, latent: Floats) -> Floats:
        missing = np.isnan(latent)
        rarity = self.typical.rarity(missing, surprise(self.joint, latent))
        return self.scale.above(rarity, ratio(missing[:, self.counted].sum(1), self.counted.sum()))

    def with_breaks(self, rarer: Floats, broken: Bools) -> Floats:
        """A row's oddness is `rarer`, times the chance of the firmest rule that it breaks.

        This returns the share of ordinary rows that are odder still, breakers among them.
        """
        breaks, breaking = self.scale.breaks, self.scale.breaking
        oddness = rarer * np.where(broken, np.maximum(breaks, self.first), 1.0).min(axis=1)
        breakers = ratio(np.minimum(oddness[:, None], breaks).sum(axis=1), breaks.sum())
        return np.asarray((1 - breaking) * oddness + breaking * breakers)


def _scorer(model: Model) -> _Scorer:
    return (_ByHeldOutRows if model.find(AnomalyScale) else _ByDraws)(model)


# A stream of small tables should not pay for the reference rows each time.
scorer_of: Callable[[Model], _Scorer] = functools.lru_cache(maxsize=2)(_scorer)


class _Asked:
    """Scores a table's `rows`, whose cells are followed by flags that tell unseen from empty."""

    def __init__(self, rows: Rows) -> None:
        model = rows.model
        self.scorer, self.table = scorer_of(model.whole), model.find(WholeTable)
        self.width, self.d = len(model.schema.widths), len(model.schema.columns)
        self.rows = rows.with_flags() if model.schema.widths.any() else rows

    def _split(self, flagged: Floats) -> tuple[Floats, Bools]:
        cells, d = np.ascontiguousarray(flagged[:, : self.width]), self.d
        unseen = np.zeros(cells.shape)
        if len(flagged.T) > d:
            unseen[:, :d] = np.isnan(cells[:, :d]) & (flagged[:, d:] == 0)
        if self.table is not None:
            cells, unseen = self.table.widened(cells), self.table.widened(unseen, 0)
        return cells, unseen > 0

    def scores(self, flagged: Floats) -> Floats:
        return self.scorer.scores(*self._split(flagged))

    def blame(self, flagged: Floats) -> Floats:
        blame = self.scorer.blame(*self._split(flagged))
        return blame if self.table is None else self.table.narrowed(blame)


def anomaly_scores(rows: Rows) -> Floats:
    asked = _Asked(rows)
    out: Floats = asked.rows.collect(asked.scores)
    return out


def blame_table(rows: Rows) -> Any:
    schema, asked = rows.model.schema, _Asked(rows)
    blame = asked.rows.collect(asked.blame, len(schema.columns))
    return table_like(rows.table, numbers_by_column(schema, blame, rows.table))


def worst_cells(rows: Rows, count: int, threshold: float) -> tuple[Floats, Ints]:
    """Scores, and for rows that reach `threshold` up to `count` columns by falling blame.

    Where fewer cells are odder than usual, the remaining places hold -1.
    """
    scorer, count = _Asked(rows), min(count, len(rows.model.schema.columns))
    scores, worst = np.empty(rows.n), np.full((rows.n, count), -1)

    def visit(cells: Floats, at: slice) -> None:
        scores[at] = scorer.scores(cells)
        flagged = np.flatnonzero(scores[at] >= threshold)
        if count and len(flagged):
            blame = scorer.blame(cells[flagged])
            order = np.argsort(-blame, axis=1, kind="stable")[:, :count]
            odd = np.take_along_axis(blame, order, axis=1) > 1e-6
            worst[at.start + flagged] = np.where(odd, order, -1)

    scorer.rows.each_block(visit)
    return scores, worst
