"""Anomaly scores: a row's surprise, ranked among those of held-out training rows."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_shape, safe_log
from genlearn.core.folds import folds_of
from genlearn.core.membership import everywhere
from genlearn.core.records import Part, record
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.io.sources.base import Block, Surveyor, part_of
from genlearn.mixture.joint import Joint, log_total
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.rules.finding import find_links
from genlearn.table.survey import impossible_cells, limits_of

_TAIL_ROWS = 16
# So many components say well enough how much surprise to expect of a pattern of missing cells.
_TYPICAL_COMPONENTS = 32


@record("empirical_tail", knots="n inf", below="n >=0 <=1", excess="inf >0")
@dataclass(frozen=True, eq=False)
class EmpiricalTail:
    """The share of reference values below each of `knots`, and their mean excess over the last."""

    knots: Floats
    below: Floats
    excess: float

    @classmethod
    def of(cls, values: Floats) -> "EmpiricalTail":
        # A value with nothing to compare it to would otherwise lie in the far tail.
        ordered = np.sort(values[np.isfinite(values)] if np.isfinite(values).any() else [0.0])
        tail = min(_TAIL_ROWS, len(ordered) // 8 + 1)
        # Rows of categories tie, and must do so whatever the order in which terms were added.
        first = np.flatnonzero(np.diff(ordered[: -tail or None], prepend=-np.inf) > 1e-9)
        first = first if len(first) else np.zeros(1, np.int64)
        excess = (ordered[-tail:] - ordered[first[-1]]).mean()
        return cls(ordered[first] + 1e-10, first / max(len(values), 1), max(float(excess), 0.1))

    def thinned(self, most: int) -> "EmpiricalTail":
        """With fewer knots, most of which lie in the upper tail, where thresholds are set."""
        above = np.geomspace(1, 1 - self.below[-1], most)
        kept = np.unique(np.searchsorted(self.below[:-1], 1 - above - 1e-12))
        return EmpiricalTail(self.knots[kept], self.below[kept], self.excess)

    def above(self, values: Floats) -> Floats:
        """The share of reference values that are at least as large."""
        # The tail falls as a power, so that gross outliers keep their order and don't all reach 0.
        beyond = np.maximum(values - self.knots[-1], 0) / (2 * self.excess)
        return np.asarray((1 - np.interp(values, self.knots, self.below)) * (1 + beyond) ** -2)


@record("anomaly_scale", empty="n >=0 <=1", scales="n", breaks="d >=0", breaking=">=0")
@dataclass(frozen=True, eq=False)
class AnomalyScale(Part):
    """How odd the training rows were to models that were fitted without them.

    `scales[i]` is of their rarity with the share `empty[i]` of their cells empty. The share
    `breaking` of them broke a rule that the others kept, and `breaks` has that share by cell.
    """

    empty: Floats
    scales: tuple[EmpiricalTail, ...]
    breaks: Floats
    breaking: float

    def check(self, widths: Ints, n_classes: int) -> None:
        if not self.scales or not all(len(scale.knots) for scale in self.scales):
            raise ValueError("An anomaly scale has no knots.")
        require_shape("the shares of broken rules", self.breaks, len(widths))

    def above(self, rarity: Floats, empty: Floats) -> Floats:
        """The share of rarer rows, between the scales on either side of each row's `empty`."""
        shares = np.ones(len(rarity))
        for scale, unit in zip(self.scales, np.eye(len(self.scales)), strict=True):
            shares *= scale.above(rarity) ** np.interp(empty, self.empty, unit)
        return shares


def surprise(joint: Joint, latent: Floats) -> Floats:
    """-log p(observed cells)."""
    logs = log_total(joint.class_log_prob(latent), safe_log(joint.priors))
    # Values so large that their squares overflow give NaN.
    return np.where(np.isnan(logs), np.inf, -logs)


def counted_cells(model: Model) -> Bools:
    """The cells that surprise is taken of. It is conditional on the flags of missing cells."""
    counted = model.survey.low < model.survey.high
    counted[len(model.schema.columns) :] = False
    return np.asarray(counted)


@dataclass(frozen=True, eq=False)
class Expectation:
    """The surprise to expect of the rows of `joint`, whose components have these `log_weights`.

    Each component stands for the share `shares` of all rows.
    """

    joint: Joint
    log_weights: Floats
    shares: Floats

    @classmethod
    def of(cls, joint: Joint) -> "Expectation":
        return cls(joint, joint.log_weights, np.exp(joint.log_weights))

    @classmethod
    def sampled(cls, joint: Joint) -> "Expectation":
        """From a systematic sample of the components, which must share no parameter."""
        places = (np.arange(_TYPICAL_COMPONENTS) + 0.5) / _TYPICAL_COMPONENTS
        picked = np.searchsorted(np.cumsum(np.exp(joint.log_weights)), places)
        kept, counts = np.unique(picked, return_counts=True)
        shares = counts / counts.sum()
        factors = [factor.stacked([], kept) for factor in joint.factors]
        few = Joint(np.ones(1), np.zeros_like(kept), shares, tuple(factors))
        return cls(few, joint.log_weights[kept], shares)

    @cached_property
    def _parts(self) -> tuple[Joint, Floats]:
        """The normal factors moved to zero, and what each cell adds to the surprise there."""
        joint, rng = self.joint, np.random.default_rng(1)
        centred, moments = [], np.empty((2, joint.k, joint.width))
        for factor in joint.cell_factors:
            at_zero, moments[:, :, factor.columns] = factor.usual_surprise(rng)
            centred.append(at_zero)
        return dataclasses.replace(joint, factors=tuple(filter(None, centred))), moments

    def moments(self, empty: Bools) -> tuple[Floats, Floats]:
        """The mean and variance (k, n) of surprise within each component, for these patterns."""
        centred, moments = self._parts
        peaks = centred.log_prob(np.where(empty, np.nan, 0.0), everywhere(len(empty), centred.k))
        mean, variance = np.einsum("mkd,nd->mkn", moments, 1.0 - empty)
        return mean - peaks, variance

    def rarity(self, empty: Bools, surprises: Floats) -> Floats:
        """The log-odds of less surprise against more, if the components did not overlap.

        It allows for which cells are empty, and leaves a scale little to correct.
        """
        from scipy.special import log_ndtr

        mean, variance = self.moments(empty)
        mean -= np.where(np.isfinite(self.log_weights), self.log_weights, 0.0)[:, None]
        # Within a component surprise is about gamma, whose cube root is about normal.
        shape = np.maximum((~empty).sum(axis=1), 1) / 2
        gamma = 1 + (surprises - mean) / np.sqrt(np.maximum(variance, 1e-6) * shape)
        z = (np.cbrt(gamma) - 1 + 1 / (9 * shape)) * 3 * np.sqrt(shape)
        less, more = (log_total(log_ndtr(side), safe_log(self.shares)) for side in (z, -z))
        return np.where(np.isnan(more), np.inf, less - more)


# Fits a model's mixture anew, to some of its training rows.
Refit = Callable[[Block, np.random.Generator], Mixture]

_FOLDS, _KNOTS = 5, 128
# So many held-out rows place the 1% threshold to within 0.2%.
_HELD_ROWS = 3000
# Beyond so many rows the fit takes longer, so more can be spent on this too, up to twice the rows.
_LONG = 4500
# With so many rows, a fifth more hardly changes what a model makes of new ones.
# A large mixture goes without that correction too, which would double the work.
_PLENTY = 5000
# The shares of a row's cells that are hidden, and on what share of the rows each is tried.
_HIDDEN = ((0.0, 1.0), (0.3, 1.0), (0.5, 0.35), (0.75, 0.2))
# An incomplete row costs about components x numbers^2, and all at one share may cost this much.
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
    total = np.cumsum(rows.row_weights[order])
    return np.asarray(order[np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])])


@dataclass(frozen=True, eq=False)
class Calibration:
    """Makes a model's scale from a sample of its rows, unless no row can be held out.

    `absent` are the cells that no scored row will have, such as a regressor's target.
    """

    model: Model
    refit: Refit
    seed: int
    n_threads: int | None
    absent: tuple[int, ...] = ()

    @cached_property
    def typical(self) -> Expectation:
        return Expectation.sampled(self.model.mixture.joint)

    @property
    def n_numbers(self) -> int:
        return max(int((self.model.schema.widths == 0).sum()), 1)

    @property
    def affordable(self) -> int:
        """How many rows can be scored with missing cells."""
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
            factors = tuple(factor.stacked([], some) for factor in joint.factors)
            few = Joint(np.ones(1), np.zeros_like(some), weights[some], factors)
            total = np.logaddexp(total, -surprise(few, latent))
        return -total

    def held_out(self, rows: Block, folds: list[Bools], fold: int) -> list[Floats]:
        """At each share of missing cells, a line of rarities and one of shares of missing cells."""
        held, n_folds = folds[fold], len(folds)
        rng, counted = np.random.default_rng([self.seed, fold]), counted_cells(self.model)
        mixture, scored = self.refit(part_of(rows, ~held), rng), part_of(rows, held)
        # A weighted row stands for several, and any row may be tried with several patterns.
        several, most = 3 * len(scored.cells), self.affordable // n_folds
        whole = min(len(scored.cells) if rows.weights is None else several, 2 * most, _HELD_ROWS)
        incomplete = min(several, most)
        levels = []
        # Held-out surprise falls as 1 / rows, and that of fitted rows rises alike to meet it.
        # Between the two lies that of new rows under the model of all rows.
        fitted, n = int((~held).sum()), self.model.survey.n_rows
        enough = 0 if self.affordable < _HELD_ROWS else _PLENTY
        trust = 1.0 if fitted > max(enough, 0.7 * n) else 2 * fitted / (fitted + n)
        for share, part in _HIDDEN:
            size = math.ceil(part * incomplete) if share else whole
            cells = scored.cells[_spread_over(scored, size, rng)]
            cells[:, list(self.absent)] = np.nan
            cells = _hidden(np.where(counted, cells, np.nan), share, rng)
            surprises, missing = self.surprise(mixture, cells), np.isnan(cells)
            if trust < 1:
                surprises *= trust
                surprises += (1 - trust) * self.surprise(self.model.mixture, cells)
            shares = ratio(missing[:, counted].sum(axis=1), counted.sum(), 1.0)
            levels.append(
                np.array([self.typical.rarity(missing, surprises), shares])[:, shares < 1]
            )
        return levels

    def broken(self, fitted: Block, held: Floats) -> Bools:
        """The cells of `held` that break a rule which the `fitted` rows keep."""
        schema = self.model.schema
        limits = limits_of(schema, Surveyor(schema)(fitted))
        found = impossible_cells(schema, limits, held, fractions=True)
        for j in np.flatnonzero(schema.widths):
            found[:, j] = ~np.isin(held[:, j], fitted.cells[:, j]) & ~np.isnan(held[:, j])
        if linked := list(self.model.links.order):
            found[:, linked] |= find_links(fitted, schema).blamed(held)[:, linked]
        return found

    def breaks(self, rows: Block) -> tuple[Floats, float]:
        """How often a new row breaks a rule, by cell and in all.

        Each half of the rows is tried on the other's rules. A rule that so many rows keep is
        broken at a rate in inverse proportion to their number.
        """
        order = np.random.default_rng(self.seed).permutation(len(rows.cells))
        rows = part_of(rows, order[: 2 * _HELD_ROWS])
        halves = folds_of(rows._replace(labels=None), 2, np.random.default_rng(self.seed))
        broken = np.zeros(rows.cells.shape, bool)
        for held in (halves == 0, halves == 1):
            broken[held] = self.broken(part_of(rows, ~held), rows.cells[held])
        scale = len(halves) / 2 / self.model.survey.n_rows
        by_cell = np.average(broken, 0, rows.weights) * scale
        return by_cell, float(np.average(broken.any(axis=1), 0, rows.weights) * scale)

    def __call__(self, rows: Block) -> AnomalyScale | None:
        n, rng = len(rows.cells), np.random.default_rng(self.seed)
        masks = folds_of(rows, _FOLDS, rng) == np.arange(_FOLDS)[:, None]
        n_folds = min(math.ceil(0.9 * self.affordable / max(masks[0].sum(), 1)), _FOLDS)
        # One refitted mixture may have a far heavier tail than the next, whatever its rows.
        folds = [held for held in masks[: max(n_folds, 3 * (n > _LONG))] if held.any()]
        score = functools.partial(self.held_out, rows, folds)
        with serial_blas():
            levels = ordered_map(score, range(len(folds)), self.n_threads)
            found = progress.collected("Calibrating anomaly scores", levels, len(folds))
        pooled = [np.concatenate(levels_of, axis=1) for levels_of in zip(*found, strict=True)]
        if not pooled or not all(level.size for level in pooled):
            return None
        # Rows of a few cells come out alike at several shares.
        missing, first = np.unique([shares.mean() for _, shares in pooled], return_index=True)
        scales = tuple(EmpiricalTail.of(pooled[at][0]).thinned(_KNOTS) for at in first)
        return AnomalyScale(missing, scales, *self.breaks(rows))
