"""Choosing, weighing and fitting the voters of a blend, and the density that goes with it."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core import Floats, Ints, progress
from genlearn.core.arrays import safe_log
from genlearn.core.folds import deal
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.factors.statistics import Summary
from genlearn.learning.auto.calibration import calibrate
from genlearn.learning.auto.candidates import (
    CANDIDATES,
    DENSITY,
    Candidate,
    Fitted,
    Plain,
    ViewedRows,
)
from genlearn.learning.auto.views import views_of
from genlearn.learning.classes import first_pass
from genlearn.learning.recipes import Naive
from genlearn.models.blend import Blend, View, Voter, observed_share, opinion
from genlearn.models.joint import Joint
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.sources.base import Block, Source, part_of
from genlearn.sources.subsample import class_sizes, pick_at_most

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
    density: Member


@dataclass(frozen=True, eq=False)
class _Selection:
    """Makes the choice on a sample of rows."""

    widths: Ints
    n_classes: int
    seed: int
    n_threads: int | None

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

    def weigh(
        self, candidates: list[Candidate], views: dict[str, View], rows: Block
    ) -> tuple[Floats, Floats]:
        """Each candidate's weight, and the offsets, by stratified cross-validation."""
        assert rows.labels is not None
        labels = rows.labels
        folds = deal(labels, np.ones_like(labels), FOLDS, np.random.default_rng(self.seed)) > 0
        opinions = np.zeros((len(candidates), self.n_classes, len(labels)))

        def hold_out(fold: int) -> None:
            held = folds[fold]
            if held.any():
                viewed = self.viewed(views, part_of(rows, ~held))
                seen = {name: view.forward(rows.cells[held]) for name, view in views.items()}
                for own, candidate in zip(opinions, candidates, strict=True):
                    joints = tuple(run.joint for run in self.member(candidate, viewed, fold).runs)
                    own[:, held] = opinion(joints, seen[candidate.view])

        with progress.task("Cross-validating the candidates", FOLDS) as advance:
            for _ in ordered_map(hold_out, range(FOLDS), self.threads(rows)):
                advance()
        weights = np.ones(len(labels)) if rows.weights is None else rows.weights
        held = folds.any(axis=0)
        mass = np.bincount(labels[labels >= 0], weights[labels >= 0], self.n_classes)
        rest = observed_share(rows.cells[held]), labels[held], weights[held], safe_log(mass)
        found, offsets = calibrate(opinions[:, :, held], *rest)
        kept = found >= _LEAST_SHARE * found.sum()
        if not kept.all():
            found[~kept] = 0.0
            found[kept], offsets = calibrate(opinions[kept][:, :, held], *rest)
        return found, offsets

    def threads(self, rows: Block) -> int | None:
        return self.n_threads if rows.cells.size > _THREADED_CELLS else 1

    def __call__(self, rows: Block) -> Choice:
        with serial_blas():
            return self._choose(rows)

    def _choose(self, rows: Block) -> Choice:
        sizes = class_sizes(rows, self.n_classes)
        views = views_of(rows, self.widths, self.n_classes)
        viewed = self.viewed(views, rows)
        candidates = [own for own in CANDIDATES if own.suits(viewed[own.view])]
        if sizes[-1]:
            # Unlabelled rows mislead a model that is wrong enough, so each one is tried both ways.
            candidates += [
                dataclasses.replace(own, name=f"{own.name} with unlabelled rows", unlabeled=True)
                for own in candidates
                if isinstance(own, Plain) or own.steps
            ]
        fewer = pick_at_most(sizes, SELECTION_ROWS, 20, self.seed + 1, SELECTION_ROWS)(rows)
        voting = {name: view for name, view in views.items() if name != DENSITY.view}
        weights, offsets = self.weigh(candidates, voting, fewer)
        density = dataclasses.replace(
            DENSITY, full=viewed[DENSITY.view].allows_full, unlabeled=bool(sizes[-1])
        )
        chosen = [own for own, weight in zip(candidates, weights, strict=True) if weight > 0]
        fit = functools.partial(self.member, viewed=viewed, stream=FOLDS)
        *voters, last = ordered_map(fit, [*chosen, density], self.threads(rows))
        pairs = zip(voters, weights[weights > 0].tolist(), strict=True)
        used = {own.view: views[own.view] for own in (*chosen, density)}
        return Choice(used, [own._replace(weight=weight) for own, weight in pairs], offsets, last)


@dataclass(frozen=True, eq=False)
class _Summaries:
    """The summaries of all runs of all members, so that they share one pass over the rows."""

    parts: list[Summary]

    def __add__(self, other: "_Summaries") -> "_Summaries":
        return _Summaries([a + b for a, b in zip(self.parts, other.parts, strict=True)])


def _summarize(choice: Choice, block: Block) -> _Summaries:
    seen = {name: view.forward(block.cells) for name, view in choice.views.items()}
    parts = []
    for candidate, runs, _ in (*choice.voters, choice.density):
        rows = block._replace(cells=seen[candidate.view])
        if not candidate.unlabeled and block.labels is not None and block.labels.min() < 0:
            rows = part_of(rows, block.labels >= 0)
        parts += [plan.summarize(rows, joint) for plan, joint in runs]
    return _Summaries(parts)


def _on_all_rows(source: Source, choice: Choice) -> Choice:
    """One step of EM for every member."""
    parts = iter(source.fold(functools.partial(_summarize, choice)).parts)

    def stepped(member: Member) -> Member:
        runs = [Fitted(plan, plan.estimate(next(parts), joint)) for plan, joint in member.runs]
        return member._replace(runs=tuple(runs))

    voters = [stepped(member) for member in choice.voters]
    return choice._replace(voters=voters, density=stepped(choice.density))


def averaged(joints: list[Joint], priors: Floats) -> Joint:
    """One Joint with the components of all. Their factors must be alike, and none shared."""
    owners = np.concatenate([joint.owners for joint in joints])
    order = np.argsort(owners, kind="stable")

    alike = zip(*(joint.factors for joint in joints), strict=True)
    factors = tuple(first.stacked(others, order) for first, *others in alike)
    weights = np.concatenate([joint.weights for joint in joints])[order] / len(joints)
    return Joint(priors, owners[order], weights, factors)


def fit_blend(source: Source, seed: int) -> Model:
    schema, n_classes = source.schema, source.n_classes
    with serial_blas():
        first = first_pass(source, Naive().plan(schema, n_classes))
        sizes = source.fold(functools.partial(class_sizes, n_classes=n_classes))
        pick = pick_at_most(sizes, SHAPING_ROWS, 100, seed, SHAPING_ROWS)
        choice = source.on_sample(
            _Selection(schema.widths, n_classes, seed, source.n_threads), pick
        )
        sampled = (pick.chances[sizes > 0] < 1).any()
        choice = _on_all_rows(source, choice) if sampled else choice
    voters = tuple(
        Voter(candidate.name, candidate.view, tuple(run.joint for run in runs), weight)
        for candidate, runs, weight in choice.voters
    )
    blend = Blend({own.view: choice.views[own.view] for own in voters}, voters, choice.offsets)
    mass, warp = first.summary.mass, choice.views[DENSITY.view].warp
    joint = averaged([run.joint for run in choice.density.runs], mass / mass.sum())
    return Model(schema, source.target, first.survey, Training(mass), (blend, Mixture(joint, warp)))
