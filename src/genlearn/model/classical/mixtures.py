"""Fitting several components a class: a search on a sample, then the best start on all rows."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import warn
from genlearn.core.options import setting
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.io.sources.base import Block, Blocks, Pick, Source, class_sizes, part_of, pick_at_most
from genlearn.mixture.clusters import MixtureOptions, MixtureRecipe
from genlearn.mixture.em import Plan, Run, climb, resettle
from genlearn.mixture.factors.forms import Form
from genlearn.mixture.factors.shrinkage import RULE
from genlearn.mixture.factors.statistics import Counts
from genlearn.mixture.joint import Joint
from genlearn.mixture.recipes import Naive
from genlearn.mixture.search import BicTable, Cell, Entry, Search, Track
from genlearn.mixture.starts import start_from
from genlearn.model.classical.classes import FirstPass, first_pass
from genlearn.model.density import Mixture
from genlearn.model.model import Model, Training

__all__ = ["MixtureOptions", "fit_mixture"]

# Starts are tried on the first number of rows, and sizes and forms compared on the second: as
# many as have so many cells, within these bounds.
SAMPLE_ROWS, _COMPARED_ROWS, _COMPARED_CELLS = 4000, (25_000, 100_000), 500_000
# How many of the best starts are tried on all rows, where one after another proves unsound.
_MOST_ATTEMPTS = 3
_STEPS_TOGETHER = 12


class _Start(NamedTuple):
    """A mixture for every class. The size of its `cell` is that of the largest."""

    cell: Cell
    plan: Plan
    joint: Joint
    bic: float
    sound: bool


class _Found(NamedTuple):
    """The best `starts`, the best with one component a class, and each sound cell's BIC."""

    starts: list[_Start]
    single: _Start | None
    bics: dict[Cell, float]
    n_rows: int


def _is_sound(recipe: MixtureRecipe, form: Form, run: Run, mass: Floats) -> bool:
    """`mass` is by class."""
    joint = run.joint
    least = np.array([recipe.least_rows(form, weight) for weight in mass])[joint.owners]
    small = (joint.weights * mass[joint.owners] < least) & (joint.weights < 1)
    return not (small | recipe.collapsed(run.plan, joint, form)).any()


def _pick(sizes: Ints, total: int, options: MixtureOptions, seed: int) -> Pick:
    each = max(SAMPLE_ROWS // 4, 0 if options.n_components == "auto" else 50 * options.n_components)
    return pick_at_most(sizes, total, each, seed)


@dataclass(frozen=True, eq=False)
class _Chooser:
    """Chooses the starts of one fit from a sample of its rows."""

    recipe: MixtureRecipe
    n_classes: int
    seed: int
    n_threads: int | None

    def _searched(self, rows: Block, fewer: Block, g: int, advance: Callable[[], None]) -> Search:
        search = Search(Track(self.recipe, fewer), [self.seed, g], self.n_threads, advance)
        search.search()
        if len(fewer.cells) < len(rows.cells):
            entries = search.ranked()
            search = Search(Track(self.recipe, rows), [self.seed, g, 1], self.n_threads, advance)
            search.resume(entries)
        return search

    def _alone(self, entry: Entry) -> _Start:
        forms, (form, k) = self.recipe.forms, entry.cell
        form = forms[0] if len(forms) == 1 else form
        plan = self.recipe.plan(entry.joint.owners, form)
        return _Start(Cell(form, k), plan, entry.joint, entry.bic, entry.sound)

    def _teams(self, ranked: Sequence[list[Entry]]) -> Iterator[tuple[Form, list[Entry | None]]]:
        """For each form and size, each class's best run that is no larger; None for no split."""
        sizes, fixed = sorted({e.cell.k for runs in ranked for e in runs}), not self._chooses_size
        for form in self.recipe.forms:
            rivals = [
                [e for e in runs if e.cell in ((form, e.cell.k), (form.alone, 1))]
                for runs in ranked
            ]
            if fixed and all(rivals):
                yield form, [runs[0] for runs in rivals]
            for k in [] if fixed else sorted({1, *sizes}):
                team = [
                    next((e for e in runs if e.cell.k <= k and e.sound), None) for runs in rivals
                ]
                if k == max(entry.cell.k if entry else 1 for entry in team):
                    yield form, team

    @property
    def _chooses_size(self) -> bool:
        return bool(self.recipe.options.n_components == "auto")

    def _together(self, sample: Block, form: Form, team: Sequence[Entry | None]) -> _Start:
        """A form spans the classes, so only their joint fit shows how good it is."""
        assert sample.labels is not None
        recipe, sizes = self.recipe, [entry.cell.k if entry else 1 for entry in team]
        plan = recipe.plan(np.arange(self.n_classes).repeat(sizes), form)
        parts = np.zeros(len(sample.cells), np.int64)
        for g, entry in enumerate(team):
            parts[sample.labels == g] = entry.parts if entry else 0
        cell, joint = Cell(form, max(sizes)), start_from(plan, sample, parts)
        if not recipe.chooses:
            return _Start(cell, plan, joint, np.nan, True)
        source, tol = Blocks.of(sample, recipe.schema, None), recipe.options.tolerance(len(parts))
        run = climb(source, *resettle(source, plan, joint), max_iter=_STEPS_TOGETHER, tol=tol)
        mass = np.bincount(sample.labels, sample.weights).astype(np.float64)
        bic = run.joint.bic(run.log_likelihood, max(mass.sum(), 2))
        return _Start(cell, plan, run.joint, bic, _is_sound(recipe, form, run, mass))

    def _starts(self, sample: Block, advance: Callable[[], None]) -> list[_Start]:
        sizes, fewer = class_sizes(sample, self.n_classes), sample
        if self.recipe.chooses:
            fewer = _pick(sizes, SAMPLE_ROWS, self.recipe.options, self.seed + 1)(sample)
        if sample.labels is None:
            return [
                self._alone(entry) for entry in self._searched(sample, fewer, 0, advance).ranked()
            ]

        def of_class(rows: Block, g: int) -> Block:
            return part_of(rows, rows.labels == g)._replace(labels=None)

        ranked = [
            self._searched(of_class(sample, g), of_class(fewer, g), g, advance).ranked()
            for g in range(self.n_classes)
        ]
        teams, starts = list(self._teams(ranked)), []
        for start in ordered_map(lambda job: self._together(sample, *job), teams, self.n_threads):
            starts.append(start)
            advance()
        return sorted(starts, key=lambda start: (not start.sound, round(start.bic, 6)))

    def __call__(self, sample: Block) -> _Found:
        chooser = dataclasses.replace(self, recipe=self.recipe.resolved(sample))
        with serial_blas(), progress.task("Searching for clusters") as advance:
            starts = chooser._starts(sample, advance)
        bics = {start.cell: start.bic for start in starts if start.sound}
        if sample.labels is None:
            singles = {form: Cell(form.alone, 1) for form in self.recipe.forms}
            bics |= {Cell(form, 1): bics[same] for form, same in singles.items() if same in bics}
        single = next((start for start in starts if start.cell.k == 1), None)
        best = [starts[0], *(start for start in starts[1:_MOST_ATTEMPTS] if start.sound)]
        return _Found(best, single if self._chooses_size else None, bics, len(sample.cells))


def _recipe(source: Source, options: MixtureOptions, first: FirstPass) -> MixtureRecipe:
    schema, counts = source.schema, first.summary.statistics.get("categorical")
    level_shares = np.empty(0)
    if isinstance(counts, Counts):
        level_shares = counts.counts.sum(axis=0) / first.summary.mass.sum()
    d = int((first.survey.low < first.survey.high)[schema.cells_of("number")].sum())
    recipe = MixtureRecipe(options, schema, source.target is not None, level_shares, d)
    if not recipe.chooses:
        # Building the plan checks the limits, which should come before any long work.
        recipe.plan(np.arange(source.n_classes).repeat(options.n_components), recipe.forms[0])
    return recipe


def _on_all_rows(
    source: Source, recipe: MixtureRecipe, found: _Found, mass: Floats
) -> tuple[Run, Cell, BicTable]:
    """The best start that stays sound, unless one component a class proves better."""
    options, bics = recipe.options, dict(found.bics)

    def finished(start: _Start) -> tuple[bool, float, Run, Cell]:
        tol = options.tolerance(source.n_rows)
        settled = resettle(source, start.plan, start.joint)
        run = climb(source, *settled, max_iter=options.max_iter, tol=tol)
        sound = _is_sound(recipe, start.cell.form, run, mass)
        bic = run.joint.bic(run.log_likelihood, max(mass.sum(), 2))
        if not sound:
            bics.pop(start.cell, None)
        elif found.n_rows == source.n_rows or not recipe.chooses:
            bics[start.cell] = bic
        return not sound, round(bic, 6), run, start.cell

    results = []
    for start in found.starts:
        results.append(finished(start))
        if not results[-1][0]:
            break
    if found.single is not None and all(cell.k > 1 for *_, cell in results):
        results.append(finished(found.single))
    *_, run, cell = min(results, key=lambda result: result[:2])
    sizes = sorted({cell.k, *(other.k for other in bics)})
    table = np.array([[bics.get(Cell(form, k), np.nan) for form in recipe.forms] for k in sizes])
    n_rows = found.n_rows if recipe.chooses else source.n_rows
    return run, cell, BicTable(tuple(f.code for f in recipe.forms), np.array(sizes), table, n_rows)


def fit_mixture(source: Source, options: MixtureOptions, seed: int) -> Model:
    schema, wanted = source.schema, options.n_components
    if wanted != "auto" and wanted > source.n_rows:
        raise ValueError(
            f"{setting('n_components', wanted)} needs at least as many rows, but "
            f"n_samples={source.n_rows}."
        )
    with serial_blas():
        first = first_pass(source, Naive().plan(schema, source.n_classes))
        recipe, mass = _recipe(source, options, first), first.summary.mass
        sizes = source.class_sizes()
        total = int(np.clip(_COMPARED_CELLS // len(schema.widths), *_COMPARED_ROWS))
        pick = _pick(sizes, total if recipe.chooses else SAMPLE_ROWS, options, seed)
        found = source.on_sample(_Chooser(recipe, source.n_classes, seed, source.n_threads), pick)
        run, cell, choice = _on_all_rows(source, recipe, found, mass)
    if recipe.collapsed(run.plan, run.joint, cell.form).any():
        remedy = setting("covariance", "full") if options.coded else setting("shrinkage", "auto")
        warn(
            "A component collapsed on to too few distinct rows from every start, so the likelihood "
            f"has no maximum and a floor stands in for it. Use fewer components or {remedy}."
        )
    outcome = run.n_iter, run.converged, run.log_likelihood
    training = Training(mass, *outcome, source.has_unlabeled, RULE, choice)
    return Model(schema, source.target, first.survey, training, (Mixture(run.joint),))
