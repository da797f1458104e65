"""Calibrating anomaly scores on the training rows, each scored by a model that left it out."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genlearn.core import Bools, Floats, Ints, progress
from genlearn.core.arrays import ratio
from genlearn.core.folds import deal
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.learning.links.finding import find_links
from genlearn.models.joint import Joint
from genlearn.models.links.links import links_in
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.models.surprise import (
    AnomalyScale,
    EmpiricalTail,
    Expectation,
    counted_cells,
    surprise,
)
from genlearn.sources.base import Block, Source, part_of
from genlearn.sources.subsample import pick_evenly
from genlearn.sources.surveyor import Surveyor
from genlearn.tables.possible import impossible_cells, limits_of

# Fits a model's mixture anew, to some of its training rows.
Refit = Callable[[Block, np.random.Generator], Mixture]

_FOLDS, _KNOTS = 5, 128
# So many held-out rows place the 1% threshold to within 0.2%.
_HELD_ROWS, _MOST_ROWS = 3000, 40_000
# Beyond so many rows the fit takes longer, so more can be spent on this too, up to twice the rows.
_LONG = 4500
# With so many rows, a fifth more hardly changes what a model makes of new ones.
# A large mixture goes without that correction too, which would double the work.
_PLENTY = 5000
# The shares of a row's cells that are hidden, and on what share of the rows each is tried.
_HIDDEN = ((0.0, 1.0), (0.3, 1.0), (0.5, 0.35), (0.75, 0.2))
# A row with holes costs about components x numbers^2, and all at one share may cost this much.
_MOST_WORK, _FEWEST_ROWS = 2e8, 1200
_CACHED_NUMBERS = 40_000


def _hidden(cells: Floats, share: float, rng: np.random.Generator) -> Floats:
    """With that share of each row's observed cells emptied, but never all."""
    seen = ~np.isnan(cells)
    ranks = np.where(seen, rng.random(cells.shape), 2.0).argsort(axis=1).argsort(axis=1)
    kept = np.maximum(np.rint((1 - share) * seen.sum(axis=1)), 1)
    return np.where(ranks < kept[:, None], cells, np.nan)


def _spread_over(rows: Block, size: int, rng: np.random.Generator) -> Ints:
    """The places of `size` rows, which come as often as their weights say."""
    order = rng.permutation(len(rows.cells))
    total = np.cumsum(np.ones(len(order)) if rows.weights is None else rows.weights[order])
    return np.asarray(order[np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])])


@dataclass(frozen=True, eq=False)
class _Calibration:
    model: Model
    typical: Expectation
    refit: Refit
    seed: int
    n_threads: int | None

    @property
    def n_numbers(self) -> int:
        return max(int((self.model.schema.widths == 0).sum()), 1)

    @property
    def affordable(self) -> int:
        """How many rows can be scored with holes."""
        work, n = self.model.mixture.size * self.n_numbers**2, self.model.survey.n_rows
        most = np.clip(2 * n / _FOLDS, _HELD_ROWS, 2 * _HELD_ROWS)
        # The fit's own work grows with the rows, and with their root through the components.
        return int(np.clip(_MOST_WORK * max(n / _LONG, 1) ** 1.5 / work, _FEWEST_ROWS, most))

    def surprise(self, mixture: Mixture, cells: Floats) -> Floats:
        """Worked out for a few components at a time, whose matrices then stay in cache."""
        joint = dataclasses.replace(mixture.joint, priors=self.model.mixture.priors)
        latent, weights = mixture.latent(cells), np.exp(joint.log_weights)
        total = np.full(len(cells), -np.inf)
        size = 8 * max(_CACHED_NUMBERS // (8 * self.n_numbers**2), 2)
        for some in np.split(np.arange(joint.k), range(size, joint.k - 1, size)):
            factors = tuple(own.stacked([], some) for own in joint.factors)
            few = Joint(np.ones(1), np.zeros_like(some), weights[some], factors)
            total = np.logaddexp(total, -surprise(few, latent))
        return -total

    def held_out(self, rows: Block, folds: list[Bools], fold: int) -> list[Floats]:
        """At each share of holes, a line of rarities and one of shares of empty cells."""
        held, n_folds = folds[fold], len(folds)
        rng, counted = np.random.default_rng([self.seed, fold]), counted_cells(self.model)
        mixture, scored = self.refit(part_of(rows, ~held), rng), part_of(rows, held)
        # A weighted row stands for several, and any row may be tried with several patterns.
        several, most = 3 * len(scored.cells), self.affordable // n_folds
        whole = min(len(scored.cells) if rows.weights is None else several, 2 * most, _HELD_ROWS)
        holed = min(several, most)
        levels = []
        # Held-out surprise falls as 1 / rows, and that of fitted rows rises alike to meet it.
        # Between the two lies that of new rows under the model of all rows.
        fitted, n = int((~held).sum()), self.model.survey.n_rows
        enough = 0 if self.affordable < _HELD_ROWS else _PLENTY
        trust = 1.0 if fitted > max(enough, 0.7 * n) else 2 * fitted / (fitted + n)
        for share, part in _HIDDEN:
            size = math.ceil(part * holed) if share else whole
            cells = scored.cells[_spread_over(scored, size, rng)]
            cells = _hidden(np.where(counted, cells, np.nan), share, rng)
            surprises, empty = self.surprise(mixture, cells), np.isnan(cells)
            if trust < 1:
                surprises *= trust
                surprises += (1 - trust) * self.surprise(self.model.mixture, cells)
            shares = ratio(empty[:, counted].sum(axis=1), counted.sum(), 1.0)
            levels.append(np.array([self.typical.rarity(empty, surprises), shares])[:, shares < 1])
        return levels

    def broken(self, fitted: Block, held: Floats) -> Bools:
        """The cells of `held` that break a rule which the `fitted` rows keep."""
        schema = self.model.schema
        limits = limits_of(schema, Surveyor(schema)(fitted))
        found = impossible_cells(schema, limits, held, fractions=True)
        if linked := list(links_in(self.model).order):
            found[:, linked] |= find_links(fitted, schema).blamed(held)[:, linked]
        return found

    def breaks(self, rows: Block) -> tuple[Floats, float]:
        """How often a new row breaks a rule, by cell and in all.

        Each half of the rows is tried on the other's rules. A rule that so many rows keep is
        broken at a rate in inverse proportion to their number.
        """
        order = np.random.default_rng(self.seed).permutation(len(rows.cells))
        rows = part_of(rows, order[: 2 * _HELD_ROWS])
        halves = np.arange(len(rows.cells)) % 2
        broken = np.zeros(rows.cells.shape, bool)
        for held in (halves == 0, halves == 1):
            broken[held] = self.broken(part_of(rows, ~held), rows.cells[held])
        scale = len(halves) / 2 / self.model.survey.n_rows
        by_cell = np.average(broken, 0, rows.weights) * scale
        return by_cell, float(np.average(broken.any(axis=1), 0, rows.weights) * scale)

    def __call__(self, rows: Block) -> AnomalyScale | None:
        n, rng = len(rows.cells), np.random.default_rng(self.seed)
        labels = np.zeros(n, np.int64) if rows.labels is None else rows.labels
        dealt = deal(labels, np.ones_like(labels), _FOLDS, rng) > 0
        n_folds = min(math.ceil(0.9 * self.affordable / max(dealt[0].sum(), 1)), _FOLDS)
        # One refitted mixture may have a far heavier tail than the next, whatever its rows.
        folds = [own for own in dealt[: max(n_folds, 3 * (n > _LONG))] if own.any()]
        score = functools.partial(self.held_out, rows, folds)
        with serial_blas():
            levels = ordered_map(score, range(len(folds)), self.n_threads)
            found = progress.collected("Calibrating anomaly scores", levels, len(folds))
        pooled = [np.concatenate(own, axis=1) for own in zip(*found, strict=True)]
        if not pooled or not all(own.size for own in pooled):
            return None
        # Rows of a few cells come out alike at several shares.
        empty, first = np.unique([shares.mean() for _, shares in pooled], return_index=True)
        scales = tuple(EmpiricalTail.of(pooled[at][0]).thinned(_KNOTS) for at in first)
        return AnomalyScale(empty, scales, *self.breaks(rows))


def with_anomaly_scale(model: Model, source: Source, refit: Refit, seed: int) -> Model:
    """`model` with a scale for its anomaly scores, unless no row can be held out."""
    pick = pick_evenly(source, _MOST_ROWS, seed + 2)
    typical = Expectation.sampled(model.mixture.joint)
    scale = source.on_sample(_Calibration(model, typical, refit, seed, source.n_threads), pick)
    return model if scale is None else dataclasses.replace(model, parts=(*model.parts, scale))
