"""Fitting what draws whole rows: a chain of conditionals, or a mixture over normal scores."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.base import ConditionalLearner
from genlearn.conditional.boosted import fit_conditional
from genlearn.conditional.boosting import FOLDS
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, point_masses, safe_log
from genlearn.core.folds import stratified_folds
from genlearn.core.limits import BUDGETS
from genlearn.core.messages import warn
from genlearn.core.options import is_auto
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import (
    Block,
    Pick,
    Source,
    class_sizes,
    part_of,
    pick_at_most,
    pick_evenly,
    uniform,
)
from genlearn.mixture.candidates import DENSITY, Local, ViewedRows
from genlearn.mixture.joint import Joint, Sampler, log_total
from genlearn.mixture.recipes import Naive
from genlearn.mixture.transforms import Curve, Warp, normal_scores
from genlearn.model.automatic.anomaly import with_anomaly_scale
from genlearn.model.automatic.filling import fit_filler
from genlearn.model.automatic.selection import averaged
from genlearn.model.classical.classes import first_pass
from genlearn.model.density import Mixture
from genlearn.model.model import Model, Training
from genlearn.model.synthesis.chain import Chain, Spike, WideLayout, fit_chain, with_margins
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.rules.base import Limits
from genlearn.rules.finding import links_of
from genlearn.rules.links import Links
from genlearn.table.survey import limits_of

# Components of fewer rows would draw rows too near the real ones.
_DRAWING = dataclasses.replace(DENSITY, rows_each=40, steps=3)
MIXTURE_ROWS, _MATCHED_ROWS = 32_000, 20_000


def _joint(
    rows: Block,
    scores: Floats,
    widths: Ints,
    n_classes: int,
    recipe: Local,
    rng: np.random.Generator,
) -> Joint:
    labels = np.zeros(len(scores), np.int64) if rows.labels is None else rows.labels
    viewed = ViewedRows(rows._replace(cells=scores, labels=labels), widths, n_classes)
    # A tree of one class has no leaves to start from.
    splits = recipe.splits if n_classes > 1 else (ViewedRows.clusters,) * len(recipe.splits)
    runs = dataclasses.replace(recipe, full=viewed.allows_full, splits=splits).fit(viewed, rng)
    mass = np.bincount(viewed.labels, viewed.weights, n_classes)
    return averaged([run.joint for run in runs], mass / mass.sum())


def scoring_mixture(widths: Ints, rows: Block, rng: np.random.Generator) -> Mixture:
    """The density of `AutoClassifier`, for rows with no class."""
    with serial_blas():
        warp = normal_scores(rows, widths)
        return Mixture(_joint(rows, warp.forward(rows.cells), widths, 1, DENSITY, rng), warp)


def _spread_scores(warp: Warp, cells: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Scores, with a common value's drawn from all of its range, and each cell's log Jacobian.

    For a common value that is its probability over the normal density at the drawn score.
    """
    from scipy.special import ndtr, ndtri

    scores, slopes = warp.forward(cells), np.zeros(cells.shape)
    for j, curve in zip(warp.columns, warp.curves, strict=True):
        knot = np.minimum(np.searchsorted(curve.values, cells[:, j]), len(curve.values) - 1)
        low, high = ndtr(curve.lower)[knot], ndtr(curve.upper)[knot]
        atom = (curve.values[knot] == cells[:, j]) & (high > low)
        z = ndtri(np.clip(rng.uniform(low[atom], high[atom]), 1e-12, 1 - 1e-12))
        scores[atom, j], slopes[:, j] = z, curve.log_slope(cells[:, j])
        slopes[atom, j] = np.log((high - low)[atom]) + (z * z + np.log(2 * np.pi)) / 2
    return scores, slopes


def _matched(curve: Curve, drawn: Floats) -> Curve:
    """The curve under which the mixture's own scores have the column's distribution."""
    from scipy.special import ndtr

    def moved(scores: Floats) -> Floats:
        # The small slope keeps scores apart that lie beyond every draw.
        return np.where(np.isinf(scores), scores, np.quantile(drawn, ndtr(scores)) + 1e-3 * scores)

    return Curve(curve.values, moved(curve.lower), moved(curve.upper), curve.tail)


def drawing_mixture(rows: Block, widths: Ints, n_classes: int, rng: np.random.Generator) -> Mixture:
    """A mixture whose draws have each number's distribution, with its spikes and caps."""
    warp = normal_scores(rows, widths)
    joint = _joint(rows, _spread_scores(warp, rows.cells, rng)[0], widths, n_classes, _DRAWING, rng)
    size = min(_MATCHED_ROWS, 2**21 // len(widths))
    drawn = Sampler(joint, np.ones(joint.k, bool), {}).draw(size, rng)[0]
    curves = (
        _matched(curve, drawn[:, j]) for j, curve in zip(warp.columns, warp.curves, strict=True)
    )
    return Mixture(joint, Warp(warp.columns, tuple(curves)))


def held_out_log_prob(
    fitted: Block, held: Floats, widths: Ints, units: Floats, rng: np.random.Generator
) -> Floats:
    """The log probability of each `held` row, rounded to `units`, under a mixture of `fitted`.

    Over the scores drawn for common values, its mean is a lower bound.
    """
    warp = normal_scores(fitted, widths)
    scores = _spread_scores(warp, fitted.cells, rng)[0]
    joint = _joint(fitted, scores, widths, 1, _DRAWING, rng)
    scores, slopes = _spread_scores(warp, held, rng)
    total = log_total(joint.class_log_prob(scores), safe_log(joint.priors)) + slopes.sum(axis=1)
    for j, curve in zip(warp.columns, warp.curves, strict=True):
        spread = ~np.isin(held[:, j], curve.values[curve.upper > curve.lower])
        total += (spread & ~np.isnan(held[:, j])) * np.log(units[j])
    return np.asarray(total)


def with_spikes(layout: WideLayout, cells: Floats) -> WideLayout:
    """With the spike, if there is one, of each cell that may be worked out by arithmetic."""
    links, spikes = layout.links, []
    worked_out = {rule.cells[0] for rule in links.rules if rule.calculated}
    for j in sorted(worked_out.union(*(rule.cells for rule in links.tight))):
        values, counts = np.unique(cells[~np.isnan(cells[:, j]), j], return_counts=True)
        if len(values) > 20:
            top = int(counts.argmax())
            if point_masses(counts)[top] and counts[top] >= 0.02 * counts.sum():
                spikes.append(Spike(j, float(values[top]), (top == len(values) - 1) - (top == 0)))
    return dataclasses.replace(layout, spiked=tuple(spikes))


def _class_synthesizer(
    layout: WideLayout, widths: Ints, n_classes: int, seed: int, rows: Block
) -> Synthesizer:
    layout = with_spikes(layout, rows.cells)
    wide, rng = rows._replace(cells=layout.widened(rows.cells)), np.random.default_rng(seed)
    with serial_blas():
        return Synthesizer(layout, drawing_mixture(wide, layout.widths(widths), n_classes, rng))


def with_slacks_learnt(model: Model, source: Source, seed: int) -> Model:
    """A classifier's own mixture draws its rows, unless there are slacks, which it has not seen."""
    links, widths = model.part(Links), source.schema.widths
    if not links.tight:
        return model
    layout = WideLayout(len(widths), links)
    fit = functools.partial(_class_synthesizer, layout, widths, source.n_classes, seed)
    sizes = source.reduce(functools.partial(class_sizes, n_classes=source.n_classes))
    synthesizer = source.on_sample(fit, pick_at_most(sizes, MIXTURE_ROWS, 100, seed))
    return dataclasses.replace(model, parts=(*model.parts, synthesizer.with_priors(model.priors)))


# The chain's time grows with the square of the columns.
MOST_COLUMNS = 200
# The chain and the mixture are compared on about so many held-out rows.
_JUDGING_ROWS = 1500


def _units(rows: Floats, layout: WideLayout, limits: Limits) -> Floats:
    """The step of each wide number. Without one, a value stands for a small part of its range."""
    units = np.zeros(layout.size)
    units[list(limits)] = [limit.unit for limit in limits.values()]
    for order, place in layout.slacks.items():
        units[place] = abs(units[list(order.cells)] * order.weights).min()
    span = np.fmax.reduce(rows, axis=0) - np.fmin.reduce(rows, axis=0)
    return np.where(units > 0, units, np.where(span > 0, 1e-5 * span, 1.0))


@dataclass(frozen=True, eq=False)
class _SynthesizerFitter:
    """Fits the synthesizer on a sample of rows."""

    learner: ConditionalLearner
    layout: WideLayout
    widths: Ints
    limits: Limits
    trees: bool | str
    seed: int
    n_threads: int | None

    def mixture_is_better(self, chain: Chain, rows: Block, widths: Ints, units: Floats) -> bool:
        """By the likelihood of held-out rows, in the cells that the chain draws."""
        rng, n = np.random.default_rng(self.seed), len(rows.cells)
        drawn = [task.column for task in chain.tasks]
        if n < 4 * FOLDS or not drawn:
            return True
        rows = rows._replace(cells=np.column_stack([task.of(rows.cells) for task in chain.tasks]))
        folds, widths = stratified_folds(np.zeros(n, np.int64), FOLDS, rng), widths[drawn]
        scores, weights = np.zeros(n), np.zeros(n)
        for fold in range(min(-(-_JUDGING_ROWS * FOLDS // n), FOLDS)):
            held = folds == fold
            fitted = part_of(rows, ~held)
            scores[held] = held_out_log_prob(fitted, rows.cells[held], widths, units[drawn], rng)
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
            chain = fit_chain(self.learner, layout, wide, widths, units, self.seed, self.n_threads)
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
        most = min(
            BUDGETS.chain_rows, max(BUDGETS.chain_cells // len(source.schema.widths), 10_000)
        )
        return cls(spared, most / source.n_rows, seed)

    def masks(self, numbers: range | Ints) -> tuple[Bools, Bools]:
        """Which of the rows with these numbers are learnt from, and which are spared."""
        place = uniform(np.asarray(numbers), self.seed) - self.spared
        return (place >= 0) & (place < self.learnt), place < 0

    def pick(self, block: Block) -> Block:
        return part_of(block, self.masks(block.rows)[0])


def fit_synthesizer(
    source: Source,
    links: Any,
    trees: bool | str,
    split: RowSplit,
    learner: ConditionalLearner = fit_conditional,
) -> Model:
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
    sometimes_missing = np.flatnonzero((survey.empty > 0) & (survey.empty < survey.n_rows))
    layout, limits = (
        WideLayout(d, found, tuple(sometimes_missing.tolist())),
        limits_of(schema, survey),
    )
    fit = _SynthesizerFitter(
        learner, layout, schema.widths, limits, trees, split.seed, source.n_threads
    )
    with progress.task("Learning to draw rows"):
        parts = source.on_sample(fit, split.pick), found
    return Model(schema, None, survey, Training(first.summary.mass), parts)


def fit_density(
    source: Source, links: Any, trees: bool | str, seed: int, learner: ConditionalLearner
) -> Model:
    """A synthesizer, with the parts that score rows and fill them."""
    model = fit_synthesizer(source, links, trees, RowSplit.of(source, seed), learner)
    refit = functools.partial(scoring_mixture, source.schema.widths)
    pick = pick_evenly(source, MIXTURE_ROWS, seed)
    with progress.task("Learning to score rows"):
        mixture = source.on_sample(functools.partial(refit, rng=np.random.default_rng(seed)), pick)
    filler = fit_filler(source, seed, bool(trees)) if model.survey.empty.any() else None
    parts = (*model.parts, *([] if filler is None else [filler]), mixture)
    return with_anomaly_scale(dataclasses.replace(model, parts=parts), source, refit, seed)
