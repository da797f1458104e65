"""The automatic model of a table with no target."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import warn
from genlearn.core.options import is_auto
from genlearn.core.threads import serial_blas
from genlearn.learning.anomaly_scale import with_anomaly_scale
from genlearn.learning.classes import first_pass
from genlearn.learning.filling.pooling import fit_filler
from genlearn.learning.links.finding import links_of
from genlearn.learning.recipes import Naive
from genlearn.learning.synthesis.chain import Chain, fit_chain, with_margins
from genlearn.learning.synthesis.linking import with_spikes
from genlearn.learning.synthesis.mixture import (
    MIXTURE_ROWS,
    drawing_mixture,
    held_out_log_prob,
    scoring_mixture,
)
from genlearn.learning.trees.boosting import FOLDS
from genlearn.models.links.rules import Limits
from genlearn.models.model import Model, Training
from genlearn.models.synthesis.layout import WideLayout
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.sources.base import Block, Source, part_of
from genlearn.sources.subsample import Pick, pick_evenly, uniform
from genlearn.tables.possible import limits_of

# The chain learns from at most so many rows and cells.
_MOST_ROWS, _MOST_CELLS = 100_000, 3_000_000
# The chain's time grows with the square of the columns.
MOST_COLUMNS = 200
# The chain and the mixture are compared on about so many held-out rows.
_JUDGING_ROWS = 1500


def _units(rows: Floats, layout: WideLayout, limits: Limits) -> Floats:
    """The step of each wide number. Without one, a value stands for a small part of its range."""
    units = np.zeros(layout.size)
    units[list(limits)] = [own.unit for own in limits.values()]
    for order, place in layout.gaps.items():
        units[place] = abs(units[list(order.cells)] * order.weights).min()
    span = np.fmax.reduce(rows, axis=0) - np.fmin.reduce(rows, axis=0)
    return np.where(units > 0, units, np.where(span > 0, 1e-5 * span, 1.0))


@dataclass(frozen=True, eq=False)
class _SynthesizerFitter:
    """Fits the synthesizer on a sample of rows."""

    layout: WideLayout
    widths: Ints
    limits: Limits
    trees: bool | str
    seed: int
    n_threads: int | None

    def mixture_is_better(self, chain: Chain, rows: Block, widths: Ints, units: Floats) -> bool:
        """By the likelihood of held-out rows, in the cells that the chain draws."""
        rng, n = np.random.default_rng(self.seed), len(rows.cells)
        own = [task.column for task in chain.tasks]
        if n < 4 * FOLDS or not own:
            return True
        rows = rows._replace(cells=np.column_stack([task.of(rows.cells) for task in chain.tasks]))
        folds, widths = rng.permutation(n) % FOLDS, widths[own]
        scores, weights = np.zeros(n), np.zeros(n)
        for fold in range(min(-(-_JUDGING_ROWS * FOLDS // n), FOLDS)):
            held = folds == fold
            fitted = part_of(rows, ~held)
            scores[held] = held_out_log_prob(fitted, rows.cells[held], widths, units[own], rng)
            weights[held] = 1 if rows.weights is None else rows.weights[held]
        return bool(np.average(scores, weights=weights) > chain.log_prob)

    def __call__(self, rows: Block) -> Synthesizer:
        layout, rng = with_spikes(self.layout, rows.cells), np.random.default_rng(self.seed)
        wide, widths = rows._replace(cells=layout.widened(rows.cells)), layout.widths(self.widths)
        fewer = Pick(np.array([MIXTURE_ROWS / len(rows.cells)]), self.seed + 1)(wide)
        with serial_blas():
            synthesizer = Synthesizer(layout, drawing_mixture(fewer, widths, 1, rng))
            if not self.trees:
                return synthesizer
            units = _units(wide.cells, layout, self.limits)
            chain = fit_chain(layout, wide, widths, units, self.seed, self.n_threads)
            if is_auto(self.trees) and self.mixture_is_better(chain, fewer, widths, units):
                return synthesizer
            steps = with_margins(chain, layout, wide, self.limits, rng)
        return dataclasses.replace(synthesizer, chain=steps)


class RowSplit(NamedTuple):
    """Which rows a synthesizer learns from, after the share `spared` is set aside."""

    spared: float
    learnt: float
    seed: int

    @classmethod
    def of(cls, source: Source, seed: int, spared: float = 0.0) -> "RowSplit":
        most = min(_MOST_ROWS, max(_MOST_CELLS // len(source.schema.widths), 10_000))
        return cls(spared, most / source.n_rows, seed)

    def masks(self, numbers: range | Ints) -> tuple[Bools, Bools]:
        """Which of the rows with these numbers are learnt from, and which are spared."""
        place = uniform(np.asarray(numbers), self.seed) - self.spared
        return (place >= 0) & (place < self.learnt), place < 0

    def pick(self, block: Block) -> Block:
        return part_of(block, self.masks(block.rows)[0])


def fit_synthesizer(source: Source, links: Any, trees: bool | str, split: RowSplit) -> Model:
    """A model that only draws rows. Its links and limits are those of all rows, spared or not.

    `links` is the option. `trees` is False, True, or "auto" to let held-out rows choose.
    """
    schema, d = source.schema, len(source.schema.widths)
    with serial_blas():
        first = first_pass(source, Naive().plan(schema, 1))
    if trees and d > MOST_COLUMNS:
        warn(
            f"The table has {d:,} columns, and a chain of trees takes up to {MOST_COLUMNS}. New "
            "rows come from a mixture, which follows spikes and interactions less closely."
        )
        trees = False
    survey = first.survey
    found = links_of(source, survey, links)
    gappy = np.flatnonzero((survey.empty > 0) & (survey.empty < survey.n_rows))
    layout, limits = WideLayout(d, found, tuple(gappy.tolist())), limits_of(schema, survey)
    fit = _SynthesizerFitter(layout, schema.widths, limits, trees, split.seed, source.n_threads)
    with progress.task("Learning to draw rows"):
        parts = source.on_sample(fit, split.pick), found
    return Model(schema, None, survey, Training(first.summary.mass), parts)


def fit_density(source: Source, links: Any, trees: bool | str, seed: int) -> Model:
    """A synthesizer, with the parts that score rows and fill them."""
    model = fit_synthesizer(source, links, trees, RowSplit.of(source, seed))
    refit = functools.partial(scoring_mixture, source.schema.widths)
    pick = pick_evenly(source, MIXTURE_ROWS, seed)
    with progress.task("Learning to score rows"):
        mixture = source.on_sample(functools.partial(refit, rng=np.random.default_rng(seed)), pick)
    filler = fit_filler(source, seed, bool(trees)) if model.survey.empty.any() else None
    parts = (*model.parts, *([] if filler is None else [filler]), mixture)
    return with_anomaly_scale(dataclasses.replace(model, parts=parts), source, refit, seed)
