"""The automatic model of a table with no target, and the links of one with a target."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import warn
from genlearn.core.threads import serial_blas
from genlearn.learning.anomaly_scale import with_anomaly_scale
from genlearn.learning.classes import first_pass
from genlearn.learning.links.finding import links_of
from genlearn.learning.recipes import Naive
from genlearn.learning.synthesis.chain import Chain, fit_chain
from genlearn.learning.synthesis.mixture import drawing_mixture, held_out_log_prob, scoring_mixture
from genlearn.learning.trees.boosting import FOLDS
from genlearn.models.links.rules import Identity, Limits
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.models.synthesis.layout import Layout, Spike
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.sources.base import Block, Source, part_of
from genlearn.sources.subsample import Pick, class_sizes, pick_at_most
from genlearn.tables.possible import limits_of

# The chain learns from at most so many rows and cells, and the mixtures from so many rows.
MOST_ROWS, _MOST_CELLS, _MIXTURE_ROWS = 100_000, 3_000_000, 32_000
# The chain's time grows with the square of the columns.
MOST_COLUMNS = 200
# The chain and the mixture are compared on about so many held-out rows.
_JUDGING_ROWS = 1500


def _units(rows: Floats, layout: Layout, limits: Limits) -> Floats:
    """The step of each wide number. Without one, a value stands for a small part of its range."""
    units = np.zeros(layout.size)
    units[list(limits)] = [own.unit for own in limits.values()]
    for order, place in layout.gaps.items():
        units[place] = abs(units[list(order.cells)] * order.weights).min()
    span = np.fmax.reduce(rows, axis=0) - np.fmin.reduce(rows, axis=0)
    return np.where(units > 0, units, np.where(span > 0, 1e-5 * span, 1.0))


def _with_spikes(layout: Layout, cells: Floats) -> Layout:
    """With the spike, if there is one, of each cell that may be worked out by arithmetic."""
    links, spikes = layout.links, []
    worked_out = {rule.derived for rule in links.rules if isinstance(rule, Identity)}
    for j in sorted(worked_out.union(*(rule.cells for rule in links.gapped))):
        values, counts = np.unique(cells[~np.isnan(cells[:, j]), j], return_counts=True)
        if len(values) > 20:
            top = int(counts.argmax())
            around = counts[max(top - 4, 0) : top + 5].sum() - counts[top]
            if counts[top] >= max(5 + around, 0.02 * counts.sum()):
                spikes.append(Spike(j, float(values[top]), (top == len(values) - 1) - (top == 0)))
    return dataclasses.replace(layout, spiked=tuple(spikes))


def _thinned(rows: Block, seed: int) -> Block:
    return Pick(np.array([_MIXTURE_ROWS / len(rows.cells)]), seed)(rows)


@dataclass(frozen=True, eq=False)
class _Fit:
    """Fits the synthesizer and the density on a sample of rows."""

    layout: Layout
    widths: Ints
    limits: Limits
    trees: Any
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

    def __call__(self, rows: Block) -> tuple[Synthesizer, Mixture]:
        layout, rng = _with_spikes(self.layout, rows.cells), np.random.default_rng(self.seed)
        wide, widths = rows._replace(cells=layout.widened(rows.cells)), layout.widths(self.widths)
        with serial_blas():
            fewer = _thinned(wide, self.seed + 1)
            synthesizer = Synthesizer(layout, drawing_mixture(fewer, widths, 1, rng))
            if self.trees:
                units = _units(wide.cells, layout, self.limits)
                chain = fit_chain(layout, wide, widths, units, self.seed, self.n_threads)
                if self.trees is True or not self.mixture_is_better(chain, fewer, widths, units):
                    synthesizer = dataclasses.replace(synthesizer, chain=chain.steps)
            return synthesizer, scoring_mixture(self.widths, _thinned(rows, self.seed + 1), rng)


def fit_density(source: Source, links: Any, trees: Any, seed: int) -> Model:
    """`links` is the option. `trees` is False, True, or "auto" to let held-out rows choose."""
    schema, d = source.schema, len(source.schema.widths)
    with serial_blas():
        first = first_pass(source, Naive().plan(schema, 1))
    survey = first.survey
    if trees and d > MOST_COLUMNS:
        warn(
            f"The table has {d:,} columns, and a chain of trees takes up to {MOST_COLUMNS}. New "
            "rows come from a mixture, which follows spikes and interactions less closely."
        )
        trees = False
    found = links_of(source, survey, links)
    gappy = np.flatnonzero((survey.empty > 0) & (survey.empty < survey.n_rows))
    layout = Layout(d, found, tuple(gappy.tolist()))
    fit = _Fit(layout, schema.widths, limits_of(schema, survey), trees, seed, source.n_threads)
    most = min(MOST_ROWS, max(_MOST_CELLS // d, 10_000))
    synthesizer, mixture = source.on_sample(fit, Pick(np.array([most / source.n_rows]), seed))
    model = Model(schema, None, survey, Training(first.summary.mass), (synthesizer, mixture, found))
    refit = functools.partial(scoring_mixture, schema.widths)
    return with_anomaly_scale(model, source, refit, seed)


def _class_synthesizer(
    layout: Layout, widths: Ints, n_classes: int, seed: int, rows: Block
) -> Synthesizer:
    layout = _with_spikes(layout, rows.cells)
    wide, rng = rows._replace(cells=layout.widened(rows.cells)), np.random.default_rng(seed)
    with serial_blas():
        return Synthesizer(layout, drawing_mixture(wide, layout.widths(widths), n_classes, rng))


def with_links(model: Model, source: Source, option: Any, seed: int) -> Model:
    """A classifier's model, with the links that the option `links` asks for.

    Its own mixture draws its rows, unless there are gaps, which need a mixture that has seen them.
    """
    links, widths = links_of(source, model.survey, option), source.schema.widths
    parts = (*model.parts, links)
    if links.gapped:
        layout = Layout(len(widths), links)
        fit = functools.partial(_class_synthesizer, layout, widths, source.n_classes, seed)
        sizes = source.fold(functools.partial(class_sizes, n_classes=source.n_classes))
        synthesizer = source.on_sample(fit, pick_at_most(sizes, _MIXTURE_ROWS, 100, seed))
        parts = (synthesizer.with_priors(model.priors), *parts)
    return dataclasses.replace(model, parts=parts)
