"""The one model of a table, of which the automatic estimators are views.

A fit surveys the rows, finds their links, and learns a target's pool if there is a target. All else
is learnt at first use from a bounded sample of the rows, which `Model.settled` leaves behind.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.conditional.base import ConditionalLearner
from genlearn.conditional.derived import DerivingLearner
from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.recipe import Advised
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.folds import surplus_rows
from genlearn.core.limits import BUDGETS, kept_rows, tree_rows
from genlearn.core.messages import show
from genlearn.core.options import option_name, require_number
from genlearn.core.records import Part, record
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import (
    Block,
    Blocks,
    Mapped,
    Pick,
    Source,
    part_of,
    pick_at_most,
    pick_evenly,
)
from genlearn.mixture.prefixes import Prefixes
from genlearn.mixture.recipes import Naive
from genlearn.model.abilities import ClassScorer
from genlearn.model.automatic.anomaly import AnomalyScale, Calibration
from genlearn.model.automatic.blend import Blend, faded
from genlearn.model.automatic.density import at_most, by_level, fit_density
from genlearn.model.automatic.flags import FlagScorer, as_classes, by_flag
from genlearn.model.automatic.importance import Importances, fit_importances
from genlearn.model.automatic.monotone import free_parts, signs_of
from genlearn.model.automatic.panel import PanelPools, fit_panel_pools, has_panel
from genlearn.model.automatic.pool_learning import PoolOptions, lazy_pools
from genlearn.model.automatic.pools import Pools
from genlearn.model.automatic.regression import NumericLoss, Regression, fit_regression
from genlearn.model.automatic.selection import fit_blend
from genlearn.model.classical.classes import first_pass
from genlearn.model.density import Mixture
from genlearn.model.histories.histories import Histories, fit_histories, has_key
from genlearn.model.histories.samples import GroupSplit
from genlearn.model.model import Deferred, Model, Training, WholeTable
from genlearn.model.protection.links import protected_links
from genlearn.model.protection.protector import Protector
from genlearn.model.synthesis.fitting import SynthesizerFitter
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.rules.exceptions import usual_links
from genlearn.rules.finding import as_part, links_of
from genlearn.rules.links import Links
from genlearn.table.decoding import free_name
from genlearn.table.derived import DerivedInputs
from genlearn.table.schema import Column, find_column
from genlearn.table.survey import Survey


@dataclass(frozen=True, eq=False)
class _FallingBack(ClassScorer):
    """A blend that gives way to the `model`'s density as a row empties."""

    blend: Blend
    model: Model

    def check(self, widths: Ints, n_classes: int) -> None:
        """No file holds one."""

    def class_scores(self, cells: Floats) -> Floats:
        scores, counts = self.blend.class_scores(cells), (~np.isnan(cells)).sum(axis=1)

        def exact(at: Bools) -> Floats:
            return self.model.mixture.class_scores(self.blend.within(cells[at]))

        return faded(scores, counts, self.blend.sparse, exact)

    def prefix_scores(self, prefixes: Prefixes) -> Floats:
        counts = prefixes.observed_share() * prefixes.cells.shape[1]
        return faded(
            self.blend.prefix_scores(prefixes),
            counts,
            self.blend.sparse,
            lambda at: self.model.mixture.prefix_scores(prefixes.through(self.blend.within))[:, at],
        )


@record("table_model")
@dataclass(frozen=True, eq=False)
class TableModel(Model):
    """Links, one density, a pool for each column that is asked about, and a chain for new rows."""

    automatic = True

    @cached_property
    def scorer(self) -> ClassScorer:
        scorer = self.part(ClassScorer)
        return _FallingBack(scorer, self) if isinstance(scorer, Blend) else scorer

    def conditional(self, key: str | int) -> "TableModel":
        """The model whose target is that column, and whose inputs are all others."""
        inputs, d = self.schema.inputs, len(self.schema.columns) - 1
        position = find_column(key, [column.name for column in inputs])
        target = inputs[position]
        # The pooled level is text, whatever the others are.
        target = dataclasses.replace(target, dtype="object", rare=None) if target.rare else target
        cell = self.schema.positions.index(position) if target.kind != "ignored" else -1
        if cell < 0 or not d or not self.survey.low[cell] < self.survey.high[cell]:
            raise ValueError(
                f"There is nothing to predict {show(target.name)} from, or nothing to predict: the "
                "model ignores it, it never varied, or it is the only column. Choose another."
            )
        pools, mass = self.find(Pools), self.training.mass
        column = pools and pools.of_cell(cell, d)
        if not column or not (target.levels or column.pool.conditional):
            raise ValueError(
                f"The model has no distribution of {show(target.name)}: the column had under 8 "
                "values, or an earlier release fitted the model. Fit it again, to enough rows."
            )
        pool = column.pool
        parts: tuple[Part, ...]
        if target.levels:
            density = Deferred(Mixture, lambda: by_level(self.mixture, cell, pool.shares))
            parts, mass = (column, density), mass * pool.shares
        elif classes := as_classes(target):
            target, shares = classes, np.array([1 - pool.centre, pool.centre])
            density = Deferred(Mixture, lambda: by_flag(self.mixture, cell, shares))
            parts, mass = (FlagScorer(column, pool.centre), density), mass * shares
        else:
            ends = self.survey.low[cell], self.survey.high[cell]
            moments = np.array([ends[0], pool.centre, pool.spread, ends[1]])
            n, loss = pool.n_rows or self.survey.n_rows, NumericLoss(squared=True)
            complete, unused = dataclasses.replace(column, complete=True), np.ones(d, bool)
            unused[column.inputs] = False
            parts = (Regression(complete, column, unused, d, n, moments, loss),)
        schema = dataclasses.replace(self.schema, inputs=inputs[:position] + inputs[position + 1 :])
        survey = self.survey.reordered(np.delete(np.arange(d + 1), cell))
        whole = WholeTable(self.without(Pools), cell)
        return TableModel(schema, target, survey, Training(mass), (*parts, whole))


def _reweighted(pick: Pick, block: Block) -> Block:
    """A rare class is sampled more densely, which its weights make up for."""
    rows = pick(block)
    if rows.labels is None or np.ptp(pick.chances[:-1]) == 0:
        return rows
    weights = pick.chances[:-1].min() / pick.chances[rows.labels]
    return rows._replace(weights=weights * (1 if rows.weights is None else rows.weights))


def _extent(survey: Survey) -> Floats:
    """Each cell's range, and a quarter as much again on either side."""
    varied = survey.low < survey.high
    low, high = np.where(varied, survey.low, -np.inf), np.where(varied, survey.high, np.inf)
    return np.array([low - (high - low) / 4, high + (high - low) / 4])


def _learnt(learn: Callable[[Block], TableModel], at_once: bool, rows: Block) -> TableModel:
    return learn(rows).settled() if at_once else learn(rows)


@dataclass(frozen=True, eq=False)
class TableLearner:
    """The options of a fit. `trees` is False, True or "auto", and `links` is that option."""

    seed: int
    trees: bool | str = "auto"
    links: Any = "auto"
    learner: ConditionalLearner = fit_conditional
    protector: Protector = dataclasses.field(default_factory=Protector)
    effort: float = 1.0
    min_count: int = 5

    def __post_init__(self) -> None:
        require_number("effort", self.effort, 0.1, 10)

    def most_rows(self, width: int) -> int:
        """How many rows of so many cells the trees learn from."""
        return tree_rows(width, self.effort)

    @property
    def advised(self) -> Advised:
        return Advised(self.learner, self.effort, self.min_count)

    def protecting(self, source: Source, min_count: int) -> "TableLearner":
        """The learner of that source, which learns nothing that fewer people hold."""
        return dataclasses.replace(
            self, protector=Protector.of(source, min_count), min_count=min_count
        )

    def _links(self, source: Source, survey: Survey) -> Links:
        links = links_of(source, survey, self.links)
        if not (links.rules and self.protector.parts):
            return links
        rows = source.sample(pick_evenly(source, BUDGETS.link_search_rows, self.seed))
        return protected_links(self.protector, links, rows)

    def surveyed(self, source: Source) -> TableModel:
        """A model of nothing but the table's columns and links."""
        safe = self.protector.source(source)
        with serial_blas():
            first = first_pass(safe, Naive().plan(safe.schema, source.n_classes))
        parts = self._links(source, first.survey), *self.protector.parts
        return TableModel(
            safe.schema, safe.target, first.survey, Training(first.summary.mass), parts
        )

    def on_rows(
        self,
        source: Source,
        learn: Callable[[Block], TableModel],
        pick: Callable[[Block], Block] | None = None,
    ) -> TableModel:
        """`learn` from all rows that the budget holds, with rare levels pooled.

        Where they lie on a cluster, a worker learns every part, so that they need not travel.
        """
        pick = pick or pick_evenly(source, self.most_rows(len(source.schema.widths)), self.seed)
        pooled = Mapped(source, self.protector.pooled)
        return pooled.on_sample(functools.partial(_learnt, learn, source.is_remote), pick)

    def _kept(self, source: Source, sizes: Ints | None = None) -> Block:
        """What a predictor learns its other parts from. `sizes` are those of any classes."""
        sizes = np.array([source.n_rows, 0]) if sizes is None else sizes
        size = kept_rows(len(source.schema.widths))
        pick = pick_at_most(sizes, size, 100, self.seed, size)
        return source.sample(functools.partial(_reweighted, pick))

    def pools(
        self,
        widths: Ints,
        rows: Block,
        boosted: Bools,
        whole: bool,
        n_threads: int | None,
        columns: Sequence[Column] = (),
    ) -> Pools:
        """With `whole`, numbers get whole distributions. The first cells are those of `columns`."""
        rows = self.protector.mask(rows, widths)
        # With more columns than rows, trees would find nothing but chance.
        boosted = boosted & bool(self.trees) & (len(rows.cells) > len(boosted))
        derived = DerivedInputs.of(columns)
        options = PoolOptions(self.advised, boosted, whole, self.seed, n_threads, derived)
        return lazy_pools(rows, widths, options)

    def with_panel(self, model: TableModel, rows: Block, n_threads: int | None) -> TableModel:
        """`model`, with pools that see a group's other rows, if its table has a key."""
        if not has_panel(model.schema):
            return model
        learn = functools.partial(
            self.pools, whole=False, n_threads=n_threads, columns=model.schema.columns
        )
        fit = functools.partial(fit_panel_pools, model.schema, rows, model.survey.empty > 0, learn)
        return dataclasses.replace(model, parts=(*model.parts, Deferred(PanelPools, fit)))

    def synthesizer_fitter(self, model: Model, n_threads: int | None) -> SynthesizerFitter:
        options = self.advised, self.trees, self.seed, n_threads, self.protector.mask
        return SynthesizerFitter(model, *options)

    def _synthesizer(self, model: TableModel, rows: Block, n_threads: int | None) -> Synthesizer:
        """Its rows also keep the links that a few training rows break."""
        if self.links is not None:
            with serial_blas():
                usual = usual_links(model.links, rows, model.schema, self.seed)
            if self.protector.parts:
                # These links were found among levels that are already pooled.
                usual = protected_links(dataclasses.replace(self.protector, codes={}), usual, rows)
            links = as_part([*model.links.rules, *usual.rules]) if usual.rules else model.links
            model = dataclasses.replace(model, parts=(links, *model.without(Links).parts))
        return self.synthesizer_fitter(model, n_threads)(rows)

    def completed(
        self, model: TableModel, rows: Block, n_threads: int | None, absent: tuple[int, ...] = ()
    ) -> TableModel:
        """`model`, with deferred parts that draw rows, and score rows that lack the `absent`."""
        seed = self.seed

        def refit(some: Block, rng: np.random.Generator) -> Mixture:
            return fit_density(model.schema.widths, model.priors, some, rng, model.links)

        def deferred(kind: type[Part], learn: Callable[[Block], Any], most: int) -> Deferred:
            return Deferred(kind, lambda: learn(at_most(rows, most, seed + 2)))

        def fit(some: Block) -> Mixture:
            return refit(self.protector.masked(some), np.random.default_rng(seed))

        density = deferred(Mixture, fit, BUDGETS.density_rows)
        scored = dataclasses.replace(model, parts=(*model.parts, density))
        calibration = Calibration(scored, refit, seed, n_threads, absent)
        synthesizer = Deferred(
            Synthesizer, functools.partial(self._synthesizer, model, rows, n_threads)
        )
        scale = deferred(AnomalyScale, calibration, BUDGETS.anomaly_scale_rows)
        return dataclasses.replace(model, parts=(*model.parts, synthesizer, density, scale))

    def density(self, source: Source) -> TableModel:
        model, n_threads = self.surveyed(source), source.n_threads
        learn = functools.partial(self._density, model, n_threads)
        if not has_key(source.schema):
            return self.on_rows(source, learn)
        # Other samples would cut long groups into stretches, and a history is needed whole.
        size = self.most_rows(len(source.schema.widths))
        return self.on_rows(source, learn, GroupSplit.of(source, size, 0.0, self.seed).pick)

    def _density(self, model: TableModel, n_threads: int | None, rows: Block) -> TableModel:
        every = np.ones(len(model.schema.widths), bool)
        pools = Deferred(
            Pools,
            functools.partial(
                self.pools, model.schema.widths, rows, every, True, n_threads, model.schema.columns
            ),
        )
        model = self.completed(
            self.with_panel(with_first(pools, model), rows, n_threads), rows, n_threads
        )
        if not has_key(model.schema):
            return model
        fit = functools.partial(fit_histories, self.synthesizer_fitter(model, n_threads), rows)
        return dataclasses.replace(model, parts=(*model.parts, Deferred(Histories, fit)))

    def with_importances(self, model: TableModel, rows: Block) -> TableModel:
        learn = functools.partial(fit_importances, model, rows, self.seed)
        return model.adding(Deferred(Importances, learn))

    def classifier(self, source: Source, monotone: Any = None) -> TableModel:
        signs, option = signs_of(monotone, source.schema), option_name("monotone")
        if signs and source.n_classes != 2:
            raise ValueError(
                f"{option} needs two classes, and the target has {source.n_classes}. Merge them "
                "into two, or if they have an order, number them and fit a regression."
            )
        if signs and not self.trees:
            raise ValueError(f"Only boosted trees can keep {option}. Allow them, or leave it out.")
        model = self.surveyed(source)
        sizes = source.class_sizes()
        blend, priors = fit_blend(
            self.protector.source(source), sizes, self.advised, self.seed, self.trees, signs
        )
        extent = _extent(model.survey)
        extent[:, source.schema.widths > 0] = [[-np.inf], [np.inf]]
        model = with_first(dataclasses.replace(blend, extent=extent), model)
        rows = self.protector.pooled(self._kept(source, sizes))
        if priors is not None and rows.groups is not None:
            rng = np.random.default_rng(self.seed)
            rows = part_of(rows, ~surplus_rows(rows.groups, rng, rows.labels))
        model = self.completed(model, rows, source.n_threads).deciding_by(priors)
        return self.with_importances(model, rows)

    def regressor(self, source: Source, loss: NumericLoss, monotone: Any = None) -> TableModel:
        signs = signs_of(monotone, source.schema)
        safe, d = self.protector.source(source), len(source.schema.widths)
        assert safe.target is not None
        schema = safe.schema
        name = free_name(safe.target.name, [column.name for column in schema.inputs])
        target = dataclasses.replace(safe.target, name=name)
        wide, real = (
            dataclasses.replace(each, inputs=(*each.inputs, target))
            for each in (schema, source.schema)
        )
        learner = DerivingLearner(self.advised, free_parts(schema, signs))
        regression, survey, mass = fit_regression(
            safe, wide, loss, self.seed, learner, self.effort, signs
        )
        if self.protector.parts:
            moments = np.array([survey.low[d], *regression.moments[1:-1], survey.high[d]])
            regression = dataclasses.replace(regression, moments=moments)
        rows, training = self._kept(source), Training(np.array([mass]))
        links = Deferred(Links, lambda: self._links(Blocks.of(rows, real, None), survey))
        whole = TableModel(wide, None, survey, training, (links, *self.protector.parts))
        pooled = self.protector.pooled(rows)
        whole = self.completed(whole, pooled, source.n_threads, absent=(d,))
        parts = regression, WholeTable(whole, d)
        model = TableModel(schema, safe.target, survey.reordered(np.arange(d)), training, parts)
        return self.with_importances(model, pooled)


def with_first(part: Part, model: TableModel) -> TableModel:
    return dataclasses.replace(model, parts=(part, *model.parts))
