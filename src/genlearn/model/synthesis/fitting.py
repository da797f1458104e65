"""Fitting what draws whole rows: a chain of conditionals, or a mixture over normal scores."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from genlearn.conditional.boosting import FOLDS
from genlearn.conditional.derived import DerivingLearner
from genlearn.conditional.recipe import Advised
from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, point_masses
from genlearn.core.folds import folds_of
from genlearn.core.limits import BUDGETS
from genlearn.core.options import is_auto
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import (
    Block,
    part_of,
)
from genlearn.mixture.joint import Sampler
from genlearn.mixture.transforms import Curve, Warp
from genlearn.model.automatic.density import at_most, fit_density, given_class, spread_scores
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.protection.masking import Mask
from genlearn.model.synthesis.calibration import fit_calibration
from genlearn.model.synthesis.chain import (
    Chain,
    ChainStep,
    Drawing,
    Spike,
    WideLayout,
    fit_chain,
    matched,
)
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.rules.base import LABEL, Limits
from genlearn.rules.links import with_labels
from genlearn.table.derived import DerivedInputs
from genlearn.table.meanings.codes import is_empty
from genlearn.table.survey import limits_of

_MATCHED_ROWS = 20_000


def _matched(mixture: Mixture, rng: np.random.Generator) -> Mixture:
    """With the curves under which the mixture's own scores have each column's distribution."""
    from scipy.special import ndtr

    joint, size = mixture.joint, min(_MATCHED_ROWS, 2**21 // mixture.joint.width)
    drawn = Sampler(joint, np.ones(joint.k, bool), {}).draw(size, rng)[0]

    def moved(scores: Floats, j: int) -> Floats:
        # The small slope keeps scores apart that lie beyond every draw.
        matched = np.quantile(drawn[:, j], ndtr(scores)) + 1e-3 * scores
        return np.where(np.isinf(scores), scores, matched)

    curves = tuple(
        Curve(curve.values, moved(curve.lower, j), moved(curve.upper, j), curve.tail)
        for j, curve in mixture.curves.items()
    )
    return Mixture(joint, Warp(np.array(list(mixture.curves), np.int64), curves))


def held_out_log_prob(
    mixture: Mixture, rows: Block, units: Floats, rng: np.random.Generator
) -> Floats:
    """The log probability of each row given its class, when rounded to `units`.

    Over the scores drawn for common values, its mean is a lower bound.
    """
    assert mixture.warp is not None
    warp, held = mixture.warp, rows.cells
    scores, slopes = spread_scores(warp, held, rng)
    total = given_class(mixture.joint, rows._replace(cells=scores)) + slopes.sum(axis=1)
    for j, curve in zip(warp.columns, warp.curves, strict=True):
        spread = ~np.isin(held[:, j], curve.values[curve.upper > curve.lower])
        total += (spread & ~np.isnan(held[:, j])) * np.log(units[j])
    return np.asarray(total)


def with_spikes(layout: WideLayout, cells: Floats) -> WideLayout:
    """With the spike, if there is one, of each cell that may be worked out or copied."""
    links = layout.links
    spikes = [Spike(rule.dependent, 0.0, 0, at) for at, rule in layout.equalities.items()]
    worked_out = {rule.cells[0] for rule in links.rules if rule.calculated}
    for j in sorted(worked_out.union(*(rule.cells for rule in links.tight))):
        values, counts = np.unique(cells[~np.isnan(cells[:, j]), j], return_counts=True)
        if len(values) > 20:
            top = int(counts.argmax())
            if point_masses(counts)[top] and counts[top] >= 0.02 * counts.sum():
                spikes.append(Spike(j, float(values[top]), (top == len(values) - 1) - (top == 0)))
    return dataclasses.replace(layout, spiked=tuple(spikes))


# The fewest and the most drawn rows on which the chain is matched to the real ones.
_CHAIN_ROWS = 8000, 16_000


def _with_margins(
    chain: Chain, layout: WideLayout, rows: Block, limits: Limits, rng: np.random.Generator
) -> tuple[tuple[ChainStep, ...], Floats]:
    """The steps, each matched on rows that those before it have drawn; and those wide rows."""
    n = len(rows.cells)
    weights = np.ones(n) if rows.weights is None else rows.weights
    size = int(np.clip(1.5 * n, *_CHAIN_ROWS))
    labels = rng.choice(rows.cells[:, LABEL], size, p=weights / weights.sum())
    drawing = Drawing(layout, layout.capped(limits), True, labels, rng)
    real = {task.cell: task.of(rows.cells) for task in chain.tasks if task.field == "value"}
    steps = []
    with progress.task("Matching each column's distribution", len(chain.steps)) as advance:
        for step in chain.steps:
            steps.append(matched(step, drawing, real.get(step.cell), weights))
            advance()
    return tuple(steps), drawing.seen


# The chain and the mixture are compared on about so many held-out rows, for which the mixture
# learns from so many others. Where it is the better, a few thousand show that.
_JUDGING_ROWS, _JUDGED_MIXTURE_ROWS = 1500, 3000


def _units(rows: Floats, layout: WideLayout, limits: Limits) -> Floats:
    """The step of each wide number. Without one, a value stands for a small part of its range."""
    units = np.zeros(layout.size)
    units[list(limits)] = [limit.unit for limit in limits.values()]
    for order, place in layout.slacks.items():
        units[place] = abs(units[list(order.cells)] * order.weights).min()
    span = np.fmax.reduce(rows, axis=0) - np.fmin.reduce(rows, axis=0)
    return np.where(units > 0, units, np.where(span > 0, 1e-5 * span, 1.0))


def _control_variate(chain: Chain, rows: Block, units: Floats) -> Floats:
    """How far each row's log probability is from the mean, only by which of its numbers it has.

    A number of many digits costs some ten nats, and an empty cell or a common value next to none.
    The chain's mean is of other rows, so a few more such numbers would decide between the two.
    """
    costs = np.zeros(len(rows.cells))
    for x, bins, unit in zip(rows.cells.T, chain.bins, units, strict=True):
        at = np.flatnonzero(~np.isnan(x))
        if len(at := at[~bins.points[bins.locate(x[at])]]):
            # That is the entropy of a normal in these units.
            costs[at] += np.log(max(np.sqrt(2 * np.pi * np.e) * x[at].std() / unit, 1))
    return np.asarray(np.average(costs, weights=rows.weights) - costs)


@dataclass(frozen=True, eq=False)
class SynthesizerFitter:
    """Fits a `model`'s synthesizer to a sample of its rows.

    `trees` is False, True, or "auto" to let held-out rows choose.
    """

    model: Model
    learner: Advised
    trees: bool | str
    seed: int
    n_threads: int | None
    mask: Mask = dataclasses.field(default_factory=Mask)

    def mixture_is_better(self, chain: Chain, rows: Block, widths: Ints, units: Floats) -> bool:
        """By the likelihood of held-out rows, in the cells that the chain draws."""
        rng, n = np.random.default_rng(self.seed), len(rows.cells)
        drawn = [task.column for task in chain.tasks]
        if n < 4 * FOLDS or not drawn:
            return True
        rows = rows._replace(cells=np.column_stack([task.of(rows.cells) for task in chain.tasks]))
        folds, gain = folds_of(rows, FOLDS, rng), 0.0
        expected = chain.log_prob + _control_variate(chain, rows, units[drawn])
        for fold in range(min(-(-_JUDGING_ROWS * FOLDS // n), FOLDS)):
            if len((held := part_of(rows, folds == fold)).cells):
                rest = at_most(part_of(rows, folds != fold), _JUDGED_MIXTURE_ROWS, self.seed + 4)
                mixture = fit_density(widths[drawn], self.model.priors, rest, rng)
                gains = (
                    held_out_log_prob(mixture, held, units[drawn], rng) - expected[folds == fold]
                )
                gain += float(gains.sum() if held.weights is None else gains @ held.weights)
        return bool(gain > 0)

    def __call__(self, rows: Block) -> Synthesizer:
        model, rng = self.model, np.random.default_rng(self.seed)
        survey, limits = model.survey, limits_of(model.schema, model.survey)
        rows = rows if rows.labels is None else part_of(rows, rows.labels >= 0)
        # A classifier's rows are whole, but for what its links leave empty.
        sometimes = (survey.empty > 0) & (survey.empty < survey.n_rows) & (model.target is None)
        for j in model.schema.recoded:
            sometimes[j] &= is_empty(rows.cells[:, j]).any()
        flagged = np.flatnonzero(sometimes).tolist()
        derived = DerivedInputs.of(model.schema.columns)
        layout = WideLayout(len(survey.low), model.links, tuple(flagged), derived=derived)
        mask = self.mask.of_others(range(len(survey.low)))
        layout = with_spikes(layout, mask(rows, model.schema.widths).cells)
        widths = layout.widths(model.schema.widths)
        # Slacks and flags come from the exact values, and are masked as any number is.
        wide = mask(rows._replace(cells=layout.widened(rows.cells)), widths)
        fewer = at_most(wide, BUDGETS.density_rows, self.seed + 1)
        with serial_blas(), progress.task("Learning to draw rows"):
            mixture = fit_density(widths, model.priors, fewer, rng, model.links)
            synthesizer = Synthesizer(layout, _matched(mixture, rng))
            if not self.trees:
                return synthesizer
            units = _units(wide.cells, layout, limits)
            wide = wide._replace(cells=np.ascontiguousarray(with_labels(wide.cells, wide.labels)))
            widths = np.append(widths, len(model.priors))
            learner = DerivingLearner(self.learner, derived)
            chain = fit_chain(learner, layout, wide, widths, units, self.seed, self.n_threads)
            if is_auto(self.trees) and self.mixture_is_better(chain, fewer, widths, units):
                return synthesizer
            steps, drawn = _with_margins(chain, layout, wide, limits, rng)
            some = at_most(wide, BUDGETS.kept_rows, self.seed + 1)
            calibration = fit_calibration(some, drawn, widths, layout.width, self.mask.min_count)
        return dataclasses.replace(
            synthesizer, chain=steps, calibration=calibration, n_rows=len(wide.cells)
        )
