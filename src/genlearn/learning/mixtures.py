"""Fitting several components a class: many short runs on a sample, then the best on all rows."""

import functools
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core import Floats, Ints, progress
from genlearn.core.arrays import ratio
from genlearn.core.messages import warn
from genlearn.core.options import require_choice, require_count, require_number, setting
from genlearn.core.reach import Shares, everywhere
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.factors.normal.diagonal_learner import DiagonalLearner
from genlearn.factors.normal.forms import plain_form
from genlearn.factors.normal.full_learner import GaussianLearner
from genlearn.factors.statistics import Counts
from genlearn.learning.classes import first_pass
from genlearn.learning.driver import Run, climb, resettle
from genlearn.learning.plan import Plan, reach_of
from genlearn.learning.recipes import POOLED_ROWS, Naive, assemble, categorical
from genlearn.learning.starts import PARTITIONS, coordinates, start_from
from genlearn.models.joint import Joint
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.sources.base import Block, Blocks, Source, part_of
from genlearn.sources.subsample import class_sizes, pick_at_most
from genlearn.tables.schema import Schema

SAMPLE_ROWS = 4000
# The numbers of components that "auto" tries, until two in a row do not improve the BIC.
LADDER = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20)
_SHORT_RUN, _LONG_RUN = 12, 60
# Lighter steps, in microseconds, are mostly the interpreter's work, and gain nothing from threads.
_HEAVY_STEP = 2000


@dataclass(frozen=True)
class MixtureOptions:
    """The options of a mixture; `n_components` is for each class."""

    n_components: Any = "auto"
    covariance: str = "full"
    shared: bool = False
    shrinkage: Any = "auto"
    n_init: Any = "auto"
    max_iter: int = 1000
    tol: Any = "auto"

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components, 1, auto=True)
        require_choice("covariance", self.covariance, ("full", "diagonal"))
        require_choice("shared", self.shared, (True, False))
        require_number("shrinkage", self.shrinkage, 0, 1, auto=True)
        require_count("n_init", self.n_init, 1, auto=True)
        require_count("max_iter", self.max_iter, 1)
        require_number("tol", self.tol, 0, auto=True)

    def tolerance(self, n_rows: int) -> float:
        """By default small tables are fitted to the last digits, since that costs little."""
        return float(np.clip(1e-12 * n_rows**2, 1e-9, 1e-4) if self.tol == "auto" else self.tol)


def resolution_floor(numbers: Floats) -> Floats:
    """The least variance of a component, as a share of each column's.

    Values that come in steps, such as counts, would let a component collapse on to one of them.
    At this variance the density over one step is at most 1, as a probability must be.
    """
    ordered = np.sort(numbers, axis=0)
    gaps = np.diff(ordered, axis=0)
    step = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
    seen = ~np.isnan(numbers)
    centred = numbers - ratio(np.nansum(numbers, axis=0), seen.sum(axis=0))
    variance = ratio(np.nansum(centred**2, axis=0), seen.sum(axis=0))
    share = ratio(np.where(np.isfinite(step), step, 0.0) ** 2 / (2 * np.pi), variance)
    return np.clip(share, 1e-6, 0.25)


@dataclass(frozen=True, eq=False)
class _Search:
    """Chooses the start of one fit from a sample of its rows."""

    options: MixtureOptions
    schema: Schema
    n_classes: int
    has_target: bool
    level_shares: Floats
    seed: int
    n_threads: int | None

    def plan(self, owners: Ints, floor: Floats) -> Plan:
        options, columns = self.options, self.schema.cells_of("number")
        floors: dict[str, Any] = {"floor": floor} if options.shrinkage else {}
        pull = POOLED_ROWS * (self.has_target and options.shrinkage == "auto")
        form = plain_form(options.shared, diagonal=options.covariance == "diagonal")
        normal = (
            GaussianLearner(columns, form, options.shrinkage, pull=pull, **floors)
            if options.covariance == "full"
            else DiagonalLearner(columns, form, **floors)
        )
        # Even pure maximum likelihood needs a trace of it: EM can never leave a probability of 0.
        smoothing = self.level_shares * (1.0 if options.shrinkage else 1e-9)
        return assemble(
            owners, normal, categorical(self.schema, 1.0 if self.has_target else smoothing)
        )

    def merit(self, run: Run, mass: float) -> tuple[bool, float]:
        """Whether no component collapsed, and the likelihood less what small ones owe to chance."""
        options, d = self.options, len(self.schema.cells_of("number"))
        rows = run.joint.weights * mass
        if options.shrinkage or options.shared or not d:
            return bool(rows.min() >= 1.5 - 0.6 * options.shared), run.log_likelihood
        # The corrected AIC of Hurvich and Tsai, less the part that all runs have in common.
        size, copies = (d, 1) if options.covariance == "full" else (1, d)
        spare = rows - size - 2
        optimism = copies * size * (size + 3) * (size + 2) / np.maximum(spare, 0.5)
        sound = spare.min() > 0 and not run.plan.collapsed(run.joint).any()
        return bool(sound), run.log_likelihood - optimism.sum()

    def _work(self, rows: Block, k: int) -> float:
        """Roughly the microseconds of one EM step. Time itself would not be reproducible."""
        n, d = rows.cells.shape
        each = d * d / 12_000 if self.options.covariance == "full" else d / 2000
        return float(300 + n * k * (0.02 + each) * (4 if np.isnan(rows.cells).any() else 1))

    def _threads(self, work: float) -> int | None:
        return self.n_threads if work > _HEAVY_STEP else 1

    def best_run(self, rows: Block, points: Floats, floor: Floats, k: int, group: int) -> Run:
        options, source = self.options, Blocks.of(rows, self.schema, None)
        plan, (_, weights) = self.plan(np.zeros(k, np.int64), floor), reach_of(rows, np.arange(2))
        work, is_auto = self._work(rows, k), options.n_components == "auto"
        starts = options.n_init
        if starts == "auto":
            starts = int(np.clip((4000 if is_auto else 16_000) / work, 1 if is_auto else 3, 36))
        starts = 1 if k == 1 else starts
        tol = max(options.tolerance(len(points)), 1e-6) * (10 if is_auto else 1)

        def further(joint: Joint, steps: int) -> Run:
            limit = min(steps, options.max_iter)
            return climb(source, *resettle(source, plan, joint), max_iter=limit, tol=tol)

        def begin(number: int) -> Run:
            rng = np.random.default_rng([self.seed, group, k, number])
            parts = PARTITIONS[number % len(PARTITIONS)](points, weights, k, rng)
            joint = start_from(plan, rows, parts)
            if starts == 1 and not is_auto:
                return Run(plan, joint, 0.0, 0.0, 0, False)
            return further(joint, _SHORT_RUN)

        runs = list(ordered_map(begin, range(starts), 1 if is_auto else self._threads(work)))
        # With no start to choose among, a costly run need only go far enough for its BIC.
        if starts == 1 and (work >= _HEAVY_STEP or not is_auto):
            return runs[0]
        merit = functools.partial(self.merit, mass=weights.sum())
        finalists = sorted(runs, key=merit, reverse=True)[: 1 + starts // 8]
        steps = _LONG_RUN if work < _HEAVY_STEP else _SHORT_RUN
        return max(
            (run if run.converged else further(run.joint, steps) for run in finalists), key=merit
        )

    def best_joint(self, rows: Block, floor: Floats, group: int) -> Joint:
        """The mixture of one class's rows."""
        points, wanted = coordinates(rows, self.schema.widths), self.options.n_components
        if wanted != "auto":
            return self.best_run(rows, points, floor, min(wanted, len(points)), group).joint
        mass = len(points) if rows.weights is None else rows.weights.sum()
        found: list[tuple[float, Joint]] = []
        runs = ordered_map(
            lambda k: self.best_run(rows, points, floor, k, group),
            LADDER[: np.searchsorted(LADDER, len(points), side="right")],
            self._threads(self._work(rows, 6)),
        )
        with progress.task("Choosing the number of components") as advance, closing(runs):
            for run in runs:
                sound = run.joint.k == 1 or self.merit(run, mass)[0]
                score = run.joint.bic(run.log_likelihood, max(mass, 2)) if sound else np.inf
                found.append((score, run.joint))
                advance()
                if np.argmin([score for score, _ in found]) < len(found) - 2:
                    break
        return min(found, key=lambda pair: pair[0])[1]

    def __call__(self, sample: Block) -> tuple[Plan, Joint]:
        floor = resolution_floor(sample.cells[:, self.schema.cells_of("number")])
        labels = np.zeros(len(sample.cells), np.int64) if sample.labels is None else sample.labels
        groups = [part_of(sample, labels == g)._replace(labels=None) for g in range(self.n_classes)]
        with serial_blas():
            joints = [self.best_joint(rows, floor, g) for g, rows in enumerate(groups)]
            plan = self.plan(np.repeat(np.arange(self.n_classes), [j.k for j in joints]), floor)
            if len(joints) == 1:
                return plan, joints[0]
            reach, weights = reach_of(sample, plan.bounds)
            shares = np.zeros(reach.shape)
            for rows, joint, (start, stop, _, _) in zip(groups, joints, reach.spans, strict=False):
                own = joint.assign(
                    rows.cells, everywhere(stop - start, joint.k), weights[start:stop]
                )
                shares[: joint.k, start:stop] = own[0].weights
            return plan, plan.estimate(plan.summarize_shares(sample.cells, Shares(reach, shares)))


def fit_mixture(source: Source, options: MixtureOptions, seed: int) -> Model:
    schema, wanted = source.schema, options.n_components
    if wanted != "auto" and wanted > source.n_rows:
        raise ValueError(
            f"{setting('n_components', wanted)} needs at least as many rows, but "
            f"n_samples={source.n_rows}."
        )
    with serial_blas():
        first = first_pass(source, Naive().plan(schema, source.n_classes))
        counts = first.summary.statistics.get("categorical")
        level_shares = np.empty(0)
        if isinstance(counts, Counts):
            level_shares = counts.counts.sum(axis=0) / first.summary.mass.sum()
        has_target = source.target is not None
        search = _Search(
            options, schema, source.n_classes, has_target, level_shares, seed, source.n_threads
        )
        if wanted != "auto":
            # Building the plan checks the limits, which should come before any long work.
            search.plan(np.arange(source.n_classes).repeat(wanted), np.ones(1))
        sizes = source.fold(functools.partial(class_sizes, n_classes=source.n_classes))
        each = max(SAMPLE_ROWS // 4, 0 if wanted == "auto" else 50 * wanted)
        plan, joint = source.on_sample(search, pick_at_most(sizes, SAMPLE_ROWS, each, seed))
        plan, joint = resettle(source, plan, joint)
        run = climb(
            source, plan, joint, max_iter=options.max_iter, tol=options.tolerance(source.n_rows)
        )
    if not options.shrinkage and run.plan.collapsed(run.joint).any():
        warn(
            "A component collapsed on to too few distinct rows from every start, so the likelihood "
            "has no maximum and a floor stands in for it. Use fewer components or "
            f"{setting('shrinkage', 'auto')}."
        )
    training = Training(first.summary.mass, run.n_iter, run.converged, run.log_likelihood)
    return Model(schema, source.target, first.survey, training, (Mixture(run.joint),))
