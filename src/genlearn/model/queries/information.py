"""The value of information: how far the expected loss would fall if a missing cell were measured.

For each outcome of the measurement, the best action saves something over the present one. The
value is the mean of those savings, and so is never negative.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.loss import Loss
from genlearn.io.sources.base import block_rows
from genlearn.mixture.factors import CellFactor, take_columns
from genlearn.mixture.kernels.softmax import softmax
from genlearn.model.model import Model
from genlearn.model.queries.decisions import expected_loss
from genlearn.model.queries.rows import Rows
from genlearn.table.decoding import numbers_by_column, table_like
from genlearn.table.encoding import Encoder

# Marks reach so many standard deviations, or as far in probability.
_REACH = 6.0
_MARKS, _MOST_MARKED = 96, 16


class Measurement(NamedTuple):
    """One cell in some rows. `marks` (n, m) ascend, and lie close wherever it is likely to fall.

    `cdf` takes values (n, m) to their distribution functions under each component, (k, n, m).
    """

    marks: Floats
    cdf: Callable[[Floats], Floats]


def quantile_marks(factor: CellFactor, at: int) -> Floats:
    """Quantiles of an independent column under its components, found by bisection."""
    marked = np.unique(np.linspace(0, factor.k - 1, 2 * _MOST_MARKED).astype(np.int64))
    count = max(_MARKS // len(marked), 7)
    levels = scipy.special.ndtr(np.linspace(-1, 1, count) * min(_REACH, count / 2))
    components, levels = marked.repeat(count), np.tile(levels, len(marked))
    # On this scale, 64 halvings find any value to its last digits.
    low, high = np.outer([-350.0, 350.0], np.ones(len(levels)))
    for _ in range(64):
        middle = (low + high) / 2
        with np.errstate(all="ignore"):
            short = factor.cdf(at, np.sinh(middle))[components, np.arange(len(levels))] < levels
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.unique(np.sinh(high))


def independent_measurement(factor: CellFactor, at: int, marks: Floats, n: int) -> Measurement:
    def cdf(values: Floats) -> Floats:
        distinct, places = np.unique(values, return_inverse=True)
        with np.errstate(all="ignore"):
            return np.nan_to_num(factor.cdf(at, distinct))[:, places.reshape(values.shape)]

    return Measurement(np.tile(marks, (n, 1)), cdf)


def normal_measurement(mean: Floats, variance: Floats, shares: Floats) -> Measurement:
    """All three are (k, n). Half of the marks span the whole, and half its largest components."""
    spread, centre = np.sqrt(variance), (shares * mean).sum(axis=0)
    whole = np.sqrt((shares * (variance + (mean - centre) ** 2)).sum(axis=0))
    largest = np.argsort(-shares, axis=0, kind="stable")[:_MOST_MARKED]
    count = _MARKS // 2 // len(largest)
    steps = np.linspace(-1, 1, count) * min(_REACH, count / 2)
    leading = [np.take_along_axis(part, largest, axis=0).T[..., None] for part in (mean, spread)]
    marks = [
        centre[:, None] + whole[:, None] * np.linspace(-_REACH, _REACH, _MARKS // 2),
        (leading[0] + leading[1] * steps).reshape(len(centre), -1),
    ]

    def cdf(values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            below: Floats = scipy.special.ndtr((values - mean[..., None]) / spread[..., None])
        return np.nan_to_num(below, copy=False)

    return Measurement(np.sort(np.concatenate(marks, axis=1), axis=1), cdf)


_ROUNDS, _PIECES, _MOST_BORDERS = 3, 8, 12
# The edges of slices of probability, thinner toward the tails, where decisions often turn.
_STRATA = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2
# A smaller share of the expected loss is rounding.
_SLIGHT = 1e-13


def _risks(masses: Floats, loss: Loss) -> Floats:
    """From joint probabilities of outcomes and classes, (n, m, classes), to (n, m, actions)."""
    n, m, classes = masses.shape
    repeated = loss.take(np.arange(n).repeat(m))
    return expected_loss(masses.reshape(-1, classes), repeated).reshape(n, m, -1)


def _saving(risks: Floats, present: Ints) -> Floats:
    kept = risks[np.arange(len(risks)), :, present]
    saving = (kept - risks.min(axis=2)).sum(axis=1)
    return np.where(saving > _SLIGHT * abs(kept).sum(axis=1), saving, 0.0)


def _cuts_at_borders(edges: Floats, masses: Floats, risks: Floats) -> Floats:
    """More edges, within the neighbouring bins whose best actions differ most in worth."""
    n, m, actions = risks.shape
    rows, bins, best = np.arange(n)[:, None], np.arange(m), risks.argmin(axis=2)
    filled = np.maximum.accumulate(np.where(masses.any(axis=2), bins, 0), axis=1)
    before = np.pad(filled[:, :-1], ((0, 0), (1, 0)))
    regrets = risks - risks.min(axis=2, keepdims=True)
    stakes = regrets[rows, bins, best[rows, before]] + regrets[rows, before, best]
    stakes[filled != bins] = 0
    after = np.argsort(-stakes, axis=1, kind="stable")[:, : min(2 * actions, _MOST_BORDERS)]
    cut = np.concatenate([after, before[rows, after]], axis=1)
    low, high = (edges[rows, np.clip(cut + side, 0, m - 2)][..., None] for side in (-1, 0))
    return np.asarray(low + (high - low) * np.arange(1, _PIECES) / _PIECES).reshape(n, -1)


def _exact_value(
    model: Model, j: int, measurement: Measurement, shares: Floats, loss: Loss
) -> Floats:
    """Where the mixture decides. A bin's probability under each class is then exact.

    Knowing only the bin loses nothing unless the best action changes within it, so those few
    bins are cut finer. A category's bins are its levels.
    """
    starts = model.mixture.joint.bounds[:-1]

    def by_class(cdf: Floats) -> Floats:
        return np.add.reduceat(shares[..., None] * cdf, starts).transpose(1, 2, 0)

    edges, whole = measurement.marks, by_class(np.ones(1))
    below = by_class(measurement.cdf(edges))
    for left in range(0 if model.schema.widths[j] else _ROUNDS, -1, -1):
        masses = np.maximum(np.diff(below, axis=1, prepend=0, append=whole), 0)
        risks = _risks(masses, loss)
        if left:
            cuts = _cuts_at_borders(edges, masses, risks)
            edges = np.hstack([edges, cuts])
            below = np.hstack([below, by_class(measurement.cdf(cuts))])
            order = np.arange(len(edges))[:, None], edges.argsort(axis=1)
            edges, below = edges[order], below[order]
    return _saving(risks, risks.sum(axis=1).argmin(axis=1))


def _posterior(model: Model, cells: Floats) -> Floats:
    out = np.empty((len(cells), len(model.classes)))
    softmax(model.scorer.class_scores(read_only(cells)), model.log_priors, out)
    return np.where(np.isnan(out), model.priors, out)


def _outcomes(
    model: Model, j: int, measurement: Measurement, shares: Floats
) -> tuple[Floats, Floats]:
    """Values of the cell and their probabilities, (n, m): every level, or evenly spread numbers."""
    marks = measurement.marks
    below = np.einsum("kn,knm->nm", shares, measurement.cdf(marks))
    if model.schema.widths[j]:
        return marks, np.maximum(np.diff(below, axis=1, prepend=0), 0)
    middles = (_STRATA[1:] + _STRATA[:-1]) / 2
    values = np.array([np.interp(middles, *pair) for pair in zip(below, marks, strict=True)])
    if curve := model.mixture.curves.get(j):
        values = curve.inverse(values)
    return values, np.broadcast_to(np.diff(_STRATA), values.shape)


def _scored_value(
    model: Model, j: int, outcomes: tuple[Floats, Floats], cells: Floats, loss: Loss, present: Ints
) -> Floats:
    """Where another part decides: it scores the row with each outcome in place."""
    values, chances = outcomes
    masses, size = np.empty((values.size, len(model.classes))), block_rows(cells.shape[1])
    for start in range(0, values.size, size):
        at = np.arange(start, min(start + size, values.size))
        measured = cells[at // values.shape[1]]
        measured[:, j] = values.flat[at]
        masses[at] = _posterior(model, measured) * chances.flat[at][:, None]
    return _saving(_risks(masses.reshape(*values.shape, -1), loss), present)


class _Valuer:
    """Values the missing cells of blocks of rows."""

    def __init__(self, model: Model) -> None:
        self.model, self.joint = model, model.mixture.joint
        self._marks = functools.cache(self._marks_of)

    def _marks_of(self, f: int, at: int) -> Floats:
        factor = self.joint.cell_factors[f]
        levels = self.model.schema.widths[factor.columns[at]]
        return np.arange(float(levels)) if levels else quantile_marks(factor, at)

    def _measurements(
        self, latent: Floats, wanted: Bools, shares: Floats
    ) -> Iterator[tuple[int, Ints, Measurement]]:
        """For each column with `wanted` cells: their rows, and what those cells might be."""
        for f, factor in enumerate(self.joint.cell_factors):
            asked = [(at, j) for at, j in enumerate(factor.columns.tolist()) if wanted[:, j].any()]
            if asked and not factor.independent:
                moments = factor.missing_moments(take_columns(latent, factor.columns))
            for at, j in asked:
                rows = np.flatnonzero(wanted[:, j])
                if factor.independent:
                    yield (
                        j,
                        rows,
                        independent_measurement(factor, at, self._marks(f, at), len(rows)),
                    )
                else:
                    mean, variance = (moment[:, rows, at] for moment in moments)
                    yield j, rows, normal_measurement(mean, variance, shares[:, rows])

    def __call__(self, cells: Floats, wanted: Bools, loss: Loss) -> Floats:
        model, values = self.model, np.zeros(cells.shape)
        latent = model.mixture.latent(cells)
        shares = self.joint.responsibilities(latent, self.joint.log_weights[:, None])
        present = expected_loss(_posterior(model, cells), loss).argmin(axis=1)
        for j, rows, measurement in self._measurements(latent, wanted, shares):
            weights, priced = shares[:, rows], loss.take(rows)
            if model.scorer is model.mixture:
                values[rows, j] = _exact_value(model, j, measurement, weights, priced)
            else:
                outcomes = _outcomes(model, j, measurement, weights)
                values[rows, j] = _scored_value(
                    model, j, outcomes, cells[rows], priced, present[rows]
                )
        return values


def value_of_information(rows: Rows, loss: Loss) -> Floats:
    """Of shape (n, columns), under a priced loss."""
    model, schema = rows.model, rows.model.schema
    model.require_cells()
    d, valuer = len(schema.columns), _Valuer(model)
    # An unseen category counts as empty, but measuring it again would show nothing new.
    flagged = Encoder(dataclasses.replace(schema, flags=True), rows.table)
    varied = (model.survey.low != model.survey.high)[:d] & (
        model.survey.empty[:d] < max(model.survey.n_rows, 1)
    )
    values = np.zeros((rows.n, d))

    def visit(cells: Floats, at: slice) -> None:
        wanted = np.zeros(cells.shape, bool)
        wanted[:, :d] = (flagged.cells(at)[:, d:] == 1) & varied
        if len(asked := np.flatnonzero(wanted.any(axis=1))):
            found = valuer(read_only(cells[asked]), wanted[asked], loss.take(at).take(asked))
            values[at.start + asked] = found[:, :d]

    widest = max(256, d, int(schema.widths.max()))
    size = 2**22 // (widest * max(model.mixture.size, len(loss.actions)))
    rows.each_slow_block("Valuing empty cells", visit, int(np.clip(size, 1, 2048)))
    return values


def information_table(rows: Rows, loss: Loss) -> Any:
    values = value_of_information(rows, loss)
    return table_like(rows.table, numbers_by_column(rows.model.schema, values, rows.table))
