"""Choosing, weighing and fitting the voters of a blend, by cross-validation."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, safe_log
from genlearn.core.folds import folds_of
from genlearn.core.options import is_auto
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.io.sources.base import Block, Mapped, Pick, Source, class_sizes, part_of, pick_at_most
from genlearn.mixture.candidates import (
    CANDIDATES,
    Candidate,
    Fitted,
    Plain,
    ViewedRows,
)
from genlearn.mixture.factors.statistics import Summary
from genlearn.mixture.transforms import View, views_of
from genlearn.model.automatic.blend import (
    Blend,
    HeldOutOpinions,
    TreeTrial,
    TreeVoter,
    Voter,
    most_rows,
    observed_share,
    opinion,
    sparse_count,
)
from genlearn.model.automatic.monotone import Signs, blinded, free_parts
from genlearn.table.derived import DerivedInputs

FOLDS = 4
# Voters are weighed on at most the first number of rows, and shaped on at most the second.
SELECTION_ROWS, SHAPING_ROWS = 6000, 32_000
# A voter with less than this share of the weight is not worth its time and space.
_LEAST_SHARE = 0.03
# Below this many cells, threads only queue for the interpreter.
_THREADED_CELLS = 30_000


class Member(NamedTuple):
    """A fitted candidate."""

    candidate: Candidate
    runs: tuple[Fitted, ...]
    weight: float = 0.0


class Choice(NamedTuple):
    views: dict[str, View]
    voters: list[Member]
    offsets: Floats
    trees: TreeVoter | None


@dataclass(frozen=True, eq=False)
class _Selection:
    """Makes the choice on a sample of rows, of which mixtures and trees each pick their own.

    `boosting` is None for no trees, and with `forced` they vote whether or not they help.
    """

    widths: Ints
    n_classes: int
    seed: int
    n_threads: int | None
    shaping: Pick
    boosting: Pick | None
    forced: bool
    signs: Signs = ()

    def viewed(self, views: dict[str, View], rows: Block) -> dict[str, ViewedRows]:
        return {
            name: ViewedRows(
                rows._replace(cells=view.forward(rows.cells)),
                view.bins.widths(self.widths),
                self.n_classes,
            )
            for name, view in views.items()
        }

    def member(self, candidate: Candidate, viewed: dict[str, ViewedRows], stream: int) -> Member:
        rng = np.random.default_rng([self.seed, stream, *candidate.name.encode()])
        return Member(candidate, candidate.fit(viewed[candidate.view], rng))

    def held_out(
        self, candidates: list[Candidate], views: dict[str, View], rows: Block
    ) -> HeldOutOpinions:
        """Each candidate's opinion of rows that it never saw, by stratified cross-validation."""
        assert rows.labels is not None
        labels = rows.labels
        folds = folds_of(rows, FOLDS, np.random.default_rng(self.seed))
        opinions = np.zeros((len(candidates), self.n_classes, len(labels)))

        def hold_out(fold: int) -> None:
            held = folds == fold
            if held.any():
                viewed = self.viewed(views, part_of(rows, ~held))
                seen = {name: view.forward(rows.cells[held]) for name, view in views.items()}
                for line, candidate in zip(opinions, candidates, strict=True):
                    joints = tuple(run.joint for run in self.member(candidate, viewed, fold).runs)
                    line[:, held] = opinion(joints, seen[candidate.view])

        with progress.task("Cross-validating the candidates", FOLDS) as advance:
            for _ in ordered_map(hold_out, range(FOLDS), self.threads(rows)):
                advance()
        weights = np.ones(len(labels)) if rows.weights is None else rows.weights
        held = folds >= 0
        mass = np.bincount(labels[labels >= 0], weights[labels >= 0], self.n_classes)
        rest = observed_share(rows.cells), labels, weights, safe_log(mass), np.asarray(rows.rows)
        return HeldOutOpinions(opinions, *rest).part(held)

    def threads(self, rows: Block) -> int | None:
        return self.n_threads if rows.cells.size > _THREADED_CELLS else 1

    def __call__(self, rows: Block) -> Choice:
        with serial_blas():
            return self._choose(rows)

    def _trees(self, sample: Block, held_out: HeldOutOpinions) -> TreeVoter | None:
        if self.boosting is None:
            return None
        trial = TreeTrial(held_out, self.widths, self.seed, self.n_threads, self.signs)
        return trial.voter(self.boosting(sample), self.forced)

    def _choose(self, sample: Block) -> Choice:
        rows = _blinded(self.signs, self.shaping(sample))
        sizes = class_sizes(rows, self.n_classes)
        views = views_of(rows, self.widths, self.n_classes)
        viewed = self.viewed(views, rows)
        candidates = [
            candidate for candidate in CANDIDATES if candidate.suits(viewed[candidate.view])
        ]
        if sizes[-1]:
            # Unlabelled rows mislead a model that is wrong enough, so each one is tried both ways.
            candidates += [
                dataclasses.replace(
                    candidate, name=f"{candidate.name} with unlabelled rows", unlabeled=True
                )
                for candidate in candidates
                if isinstance(candidate, Plain) or candidate.steps
            ]
        fewer = pick_at_most(sizes, SELECTION_ROWS, 20, self.seed + 1, SELECTION_ROWS)(rows)
        voting = {candidate.view: views[candidate.view] for candidate in candidates}
        held_out = self.held_out(candidates, voting, fewer)
        weights, offsets = held_out.calibrated()
        kept = (weights > 0) & (weights >= _LEAST_SHARE * weights.sum())
        held_out = held_out._replace(opinions=held_out.opinions[kept])
        if not kept.all():
            weights, offsets = held_out.calibrated() if kept.any() else (weights[kept], offsets)
        chosen = list(itertools.compress(candidates, kept))
        fit = functools.partial(self.member, viewed=viewed, stream=FOLDS)
        pairs = zip(ordered_map(fit, chosen, self.threads(rows)), weights.tolist(), strict=True)
        used = {candidate.view: views[candidate.view] for candidate in chosen}
        voters = [voter._replace(weight=weight) for voter, weight in pairs]
        return Choice(used, voters, offsets, self._trees(sample, held_out))


@dataclass(frozen=True, eq=False)
class _Summaries:
    """The summaries of all runs of all members, so that they share one pass over the rows."""

    parts: list[Summary]

    def __add__(self, other: "_Summaries") -> "_Summaries":
        return _Summaries([a + b for a, b in zip(self.parts, other.parts, strict=True)])


def _summarize(choice: Choice, block: Block) -> _Summaries:
    seen = {name: view.forward(block.cells) for name, view in choice.views.items()}
    parts = []
    for candidate, runs, _ in choice.voters:
        rows = block._replace(cells=seen[candidate.view])
        if not candidate.unlabeled and block.labels is not None and block.labels.min() < 0:
            rows = part_of(rows, block.labels >= 0)
        parts += [plan.summarize(rows, joint) for plan, joint in runs]
    return _Summaries(parts)


def _on_all_rows(source: Source, choice: Choice) -> Choice:
    """One step of EM for every member."""
    parts = iter(source.reduce(functools.partial(_summarize, choice)).parts)

    def stepped(member: Member) -> Member:
        runs = [Fitted(plan, plan.estimate(next(parts), joint)) for plan, joint in member.runs]
        return member._replace(runs=tuple(runs))

    return choice._replace(voters=[stepped(member) for member in choice.voters])


def _widened(derived: DerivedInputs, block: Block) -> Block:
    return block._replace(cells=derived.widened(block.cells))


def _blinded(signs: Signs, block: Block) -> Block:
    return block._replace(cells=blinded(block.cells, signs))


def fit_blend(
    source: Source, sizes: Ints, seed: int, boosted: bool | str, signs: Signs = ()
) -> Blend:
    """With `boosted` True, trees vote too; with "auto", where they help."""
    derived = free_parts(source.schema, signs)
    # The density that sparse rows fall back on keeps no constraint.
    sparse = 0 if signs else sparse_count(len(source.schema.widths))
    n_classes, widths = source.n_classes, derived.widths(source.schema.widths)
    source = Mapped(source, functools.partial(_widened, derived))
    shaping = pick_at_most(sizes, SHAPING_ROWS, 100, seed, SHAPING_ROWS)
    boosting = pick_at_most(sizes, most_rows(len(widths), n_classes), 100, seed)
    # Under one seed, the smaller of the two samples is a part of the larger.
    both = Pick(np.maximum(shaping.chances, boosting.chances), seed) if boosted else shaping
    samples = shaping, boosting if boosted else None, bool(signs) or not is_auto(boosted)
    with serial_blas():
        selection = _Selection(widths, n_classes, seed, source.n_threads, *samples, signs)
        choice = source.on_sample(selection, both)
        if (shaping.chances[sizes > 0] < 1).any():
            choice = _on_all_rows(Mapped(source, functools.partial(_blinded, signs)), choice)
    voters = tuple(
        Voter(candidate.name, candidate.view, tuple(run.joint for run in runs), weight)
        for candidate, runs, weight in choice.voters
    )
    return Blend(
        choice.views, voters, choice.offsets, choice.trees, sparse, derived, monotone=signs
    )
