"""Choosing, weighing and fitting the voters of a blend, by cross-validation."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.conditional.boosting import FOLDS
from genlearn.conditional.recipe import Advised
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, safe_log
from genlearn.core.folds import folds_of, surplus_rows, thinned
from genlearn.core.limits import tree_rows
from genlearn.core.options import is_auto
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.io.sources.base import (
    Block,
    Mapped,
    Pick,
    Source,
    class_sizes,
    joined,
    part_of,
    pick_at_most,
)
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
    TreeVoter,
    Voter,
    observed_share,
    opinion,
    sparse_count,
)
from genlearn.model.automatic.monotone import Signs, blinded, free_parts
from genlearn.model.automatic.voting_trees import TreeTrial, held_folds
from genlearn.table.derived import DerivedInputs

# Candidates are tried on at most the first number of rows, and voters shaped on at most the second.
SELECTION_ROWS, SHAPING_ROWS = 6000, 32_000
# Up to the first number of rows, candidates are cross-validated in four folds, and up to the second
# in two. Beyond that, one fit can be judged on enough other rows.
_FEW_ROWS, _SOME_ROWS = 2500, 7500
# Half of the rows also say too little of a fit to all where classes have fewer than this.
_FEW_OF_A_CLASS = 500
# The most rows on which voters are weighed.
_WEIGHING_ROWS = 30_000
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
    # The mean log-loss of held-out rows, without the trees.
    loss: float
    # Each class's weight in the sample, if surplus rows were left out of it.
    mass: Floats | None = None

    def blend(self) -> Blend:
        voters = tuple(
            Voter(candidate.name, candidate.view, tuple(run.joint for run in runs), weight)
            for candidate, runs, weight in self.voters
        )
        return Blend(self.views, voters, self.offsets, self.trees)


def _class_mass(rows: Block, n_classes: int) -> Floats:
    assert rows.labels is not None
    return np.bincount(rows.labels + 1, rows.weights, n_classes + 1)[1:].astype(np.float64)


@dataclass(frozen=True, eq=False)
class _Selection:
    """Makes the choice on a sample of rows, of which the mixtures take those of `shaping`.

    `boosted` is True for trees that vote whether or not they help, "auto", or False for none.
    For `new_groups`, only the trees see the `surplus` rows of large groups, and none is held out.
    """

    widths: Ints
    n_classes: int
    seed: int
    n_threads: int | None
    shaping: Pick
    learner: Advised
    boosted: bool | str
    signs: Signs = ()
    new_groups: bool = False
    surplus: Block | None = None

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

    def opinions(self, members: list[Member], views: dict[str, View], cells: Floats) -> Floats:
        """(members, classes, n)"""
        seen = {name: view.forward(cells) for name, view in views.items()}

        def of_member(member: Member) -> Floats:
            return opinion(tuple(run.joint for run in member.runs), seen[member.candidate.view])

        found = list(ordered_map(of_member, members, self.threads(cells)))
        return np.reshape(found, (len(members), self.n_classes, len(cells)))

    def fitted(
        self, candidates: list[Candidate], viewed: dict[str, ViewedRows], stream: int
    ) -> list[Member]:
        fit = functools.partial(self.member, viewed=viewed, stream=stream)
        threads = self.threads(next(iter(viewed.values())).rows.cells)
        fits = ordered_map(fit, candidates, threads)
        return progress.collected("Fitting generative models", fits, len(candidates))

    def threads(self, cells: Floats) -> int | None:
        return self.n_threads if cells.size > _THREADED_CELLS else 1

    def at_most(self, rows: Block, count: float) -> Block:
        sizes = class_sizes(rows, self.n_classes)
        return pick_at_most(sizes, int(count), 20, self.seed + 1, int(count))(rows)

    def judged(self, opinions: Floats, rows: Block, among: Block) -> HeldOutOpinions:
        """The `opinions` of labelled `rows`, whose priors are those of the rows `among`."""
        assert rows.labels is not None
        weights = rows.row_weights
        mass = _class_mass(among, self.n_classes)
        rest = observed_share(rows.cells), rows.labels, weights, safe_log(mass)
        return HeldOutOpinions(opinions, *rest, np.asarray(rows.rows))

    def cross_validated(
        self, candidates: list[Candidate], views: dict[str, View], rows: Block
    ) -> HeldOutOpinions:
        """Each candidate's opinion of rows that it never saw, in stratified folds."""
        few = max(_FEW_ROWS, _FEW_OF_A_CLASS * self.n_classes) * self.learner.effort
        count = 4 if len(rows.cells) < few else 2
        folds = folds_of(rows, count, np.random.default_rng(self.seed))
        opinions = np.zeros((len(candidates), self.n_classes, len(folds)))
        for fold in range(count):
            if (held := folds == fold).any():
                members = self.fitted(candidates, self.viewed(views, part_of(rows, ~held)), fold)
                opinions[:, :, held] = self.opinions(members, views, rows.cells[held])
        return self.judged(opinions[:, :, folds >= 0], part_of(rows, folds >= 0), rows)

    def validated(
        self, members: list[Member], views: dict[str, View], held: Block, most: float
    ) -> HeldOutOpinions:
        rows = self.at_most(held, most)
        return self.judged(self.opinions(members, views, rows.cells), rows, rows)

    def __call__(self, rows: Block) -> Choice:
        selection, mass, rng = self, None, np.random.default_rng(self.seed)
        groups = rows.groups if self.new_groups else None
        if groups is not None and (is_surplus := surplus_rows(groups, rng, rows.labels)).any():
            rows, surplus = part_of(rows, ~is_surplus), part_of(rows, is_surplus)
            sizes = class_sizes(rows, self.n_classes)
            shaping = pick_at_most(sizes, SHAPING_ROWS, 100, self.seed + 2, SHAPING_ROWS)
            selection = dataclasses.replace(self, shaping=shaping, surplus=surplus)
            mass = _class_mass(rows, self.n_classes)
        with serial_blas():
            return selection._choose(rows)._replace(mass=mass)

    def _folds(self, sample: Block) -> tuple[Ints, Bools]:
        """The trees' folds, and the rows of those held out that can judge the mixtures too."""
        assert sample.labels is not None
        rng, n = np.random.default_rng(self.seed), int(np.count_nonzero(sample.labels >= 0))
        folds, count = folds_of(sample, FOLDS, rng), held_folds(n)
        folds = thinned(folds, FOLDS, rng, sample.groups) if count == 1 else folds
        held = (folds >= 0) & (folds < min(count, 2)) & (n >= _SOME_ROWS)
        # A class must be left some rows to be learnt from.
        left = np.bincount(sample.labels[~held] + 1, minlength=self.n_classes + 1) > 0
        return folds, held & left[sample.labels + 1]

    def _candidates(self, viewed: dict[str, ViewedRows], unlabeled: bool) -> list[Candidate]:
        candidates = [each for each in CANDIDATES if each.suits(viewed[each.view])]
        # Unlabelled rows mislead a model that is wrong enough, so each one is tried both ways.
        return candidates + [
            dataclasses.replace(each, name=f"{each.name} with unlabelled rows", unlabeled=True)
            for each in candidates
            if unlabeled and (isinstance(each, Plain) or each.steps)
        ]

    def _choose(self, sample: Block) -> Choice:
        (folds, is_held), blind = self._folds(sample), _blinded(self.signs, sample)
        held, rest = part_of(blind, is_held), self.shaping(part_of(blind, ~is_held))
        # Where rows can be spared, the voters themselves are weighed, and not smaller fits.
        spared = is_held.any() and len(folds) > 2 * SHAPING_ROWS
        rows = rest if spared else self.shaping(blind)
        views = views_of(rows, self.widths, self.n_classes)
        viewed = self.viewed(views, rows)
        candidates = self._candidates(viewed, bool(class_sizes(rows, self.n_classes)[-1]))
        views = {candidate.view: views[candidate.view] for candidate in candidates}
        members, held_out = self._tried(candidates, views, rest if is_held.any() else rows, held)
        weights, offsets = held_out.calibrated()
        kept = (weights > 0) & (weights >= _LEAST_SHARE * weights.sum())
        voters = list(itertools.compress(members, kept))
        views = {voter.candidate.view: views[voter.candidate.view] for voter in voters}
        held_out = held_out._replace(opinions=held_out.opinions[kept])
        if spared:
            voters = self.fitted([voter.candidate for voter in voters], viewed, FOLDS)
            held_out = self.validated(voters, views, held, _WEIGHING_ROWS)
        weights, offsets = held_out.calibrated() if voters else (weights[kept], offsets)
        trees = self._trees(sample, folds, held_out)
        # A voter that only steps in for rows with many empty cells can stay as it was tried.
        minor = np.full(len(voters), spared)
        if trees is not None and is_held.any():
            minor |= trees.weights[:-1] < _LEAST_SHARE * trees.weights.sum()
        major = [voter.candidate for voter in itertools.compress(voters, ~minor)]
        refitted = iter(self.fitted(major, viewed, FOLDS))
        voters = [
            (voter if stays else next(refitted))._replace(weight=weight)
            for voter, stays, weight in zip(voters, minor, weights.tolist(), strict=True)
        ]
        return Choice(views, voters, offsets, trees, held_out.loss(weights, offsets))

    def _tried(
        self, candidates: list[Candidate], views: dict[str, View], rows: Block, held: Block
    ) -> tuple[list[Member], HeldOutOpinions]:
        """Fitted to some `rows` and judged on those `held`; or with none, only cross-validated."""
        if not len(held.cells):
            unfitted = [Member(candidate, ()) for candidate in candidates]
            return unfitted, self.cross_validated(candidates, views, self.at_most(rows, _SOME_ROWS))
        most = SELECTION_ROWS * max(self.learner.effort, 0.5)
        members = self.fitted(candidates, self.viewed(views, self.at_most(rows, 0.75 * most)), 0)
        return members, self.validated(members, views, held, most)

    def _trees(self, sample: Block, folds: Ints, held_out: HeldOutOpinions) -> TreeVoter | None:
        if not self.boosted:
            return None
        options = self.learner, self.seed, self.n_threads, self.signs
        forced = bool(self.signs) or not is_auto(self.boosted)
        if self.surplus is not None:
            sample = joined([sample, self.surplus])
            folds = np.append(folds, np.full(len(self.surplus.cells), -1))
        return TreeTrial(held_out, self.widths, *options).voter(sample, folds, forced)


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
    source: Source, sizes: Ints, learner: Advised, seed: int, boosted: bool | str, signs: Signs = ()
) -> tuple[Blend, Floats | None]:
    """With `boosted` True, trees vote too; with "auto", where they help.

    Also gives the classes' priors in new groups, where a few large groups distort the table's.
    """
    derived = free_parts(source.schema, signs)
    # The density that sparse rows fall back on keeps no constraint.
    sparse = 0 if signs else sparse_count(len(source.schema.widths))
    n_classes, widths = source.n_classes, derived.widths(source.schema.widths)
    source = Mapped(source, functools.partial(_widened, derived))
    shaping = pick_at_most(sizes, SHAPING_ROWS, 100, seed, SHAPING_ROWS)
    boosting = pick_at_most(sizes, tree_rows(len(widths), learner.effort), 100, seed)
    # Under one seed, the smaller of the two samples is a part of the larger.
    both = Pick(np.maximum(shaping.chances, boosting.chances), seed) if boosted else shaping
    with serial_blas():
        options = seed, source.n_threads, shaping, learner, boosted, signs
        selection = _Selection(widths, n_classes, *options, source.schema.expects_new_groups)
        choice = source.on_sample(selection, both)
        # Where the trees outweigh them, the mixtures' error is not for want of rows.
        weights = np.zeros(1) if choice.trees is None else choice.trees.weights
        sampled = (shaping.chances[sizes > 0] < 1).any() and choice.mass is None
        if sampled and weights[-1] <= weights[:-1].sum():
            choice = _on_all_rows(Mapped(source, functools.partial(_blinded, signs)), choice)
    blend = dataclasses.replace(choice.blend(), sparse=sparse, derived=derived, monotone=signs)
    mass = None if choice.mass is None else choice.mass / both.chances[:-1]
    return blend, None if mass is None else mass / mass.sum()


def generative_blend(
    rows: Block, widths: Ints, n_classes: int, learner: Advised, seed: int
) -> tuple[Blend, float]:
    """A blend without trees, of rows in hand, and its held-out log-loss."""
    shaping = pick_at_most(class_sizes(rows, n_classes), SHAPING_ROWS, 100, seed)
    choice = _Selection(widths, n_classes, seed, 1, shaping, learner, False)(shaping(rows))
    return choice.blend(), choice.loss
