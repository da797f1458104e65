"""The generative models that AutoClassifier chooses among, and how each is fitted quickly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.io.sources.base import Block, OneBlock, part_of
from genlearn.mixture import em
from genlearn.mixture.em import Plan
from genlearn.mixture.factors import Tabulated
from genlearn.mixture.factors.base import Learner
from genlearn.mixture.factors.categorical import CategoricalLearner
from genlearn.mixture.factors.forms import EEE, VVV
from genlearn.mixture.factors.normal_learners import (
    DiagonalLearner,
    GaussianLearner,
    diagonal_matrices,
)
from genlearn.mixture.joint import Joint
from genlearn.mixture.recipes import assemble
from genlearn.mixture.starts import coordinates, quick_means, start_from, tree_leaves

# One run stays below these, which bounds time, memory and the model file.
_MOST_PARAMETERS, _MOST_COMPONENTS = 200_000, 800
# Wider than this, full covariances are mostly noise, and missing cells make them slow.
_MOST_CORRELATED = 400
_STEPS_FOR_MISSING, _STEPS_FOR_UNLABELED = 3, 12


# Oracle-approximating shrinkage needs no eigenvalues, and a blend reweighs what it blurs.
_RULE = "oas"


class Fitted(NamedTuple):
    plan: Plan
    joint: Joint


class Partition(NamedTuple):
    """Each row's part within its class, and the class of each part."""

    parts: Ints
    owners: Ints


class ViewedRows:
    """Training rows under one view, with the groundwork that its candidates share."""

    def __init__(self, rows: Block, widths: Ints, n_classes: int) -> None:
        assert rows.labels is not None
        self.all_rows, self.widths, self.n_classes = rows, widths, n_classes
        self.rows = rows if rows.labels.min() >= 0 else part_of(rows, rows.labels >= 0)
        self.labels = rows.labels[rows.labels >= 0]
        self.weights = self.rows.row_weights
        self.numbers, self.categories = np.flatnonzero(widths == 0), np.flatnonzero(widths)
        self.has_missing = bool(np.isnan(self.rows.cells[:, self.numbers]).any())

    @cached_property
    def points(self) -> Floats:
        return coordinates(self.rows, self.widths)

    @property
    def allows_full(self) -> bool:
        d = len(self.numbers)
        return d <= _MOST_CORRELATED and self.n_classes * d * d <= 10 * _MOST_PARAMETERS

    def categorical(self, smoothing: Any) -> CategoricalLearner:
        return CategoricalLearner(self.categories, self.widths[self.categories], smoothing)

    def fit(self, plan: Plan, parts: Ints, steps: int, unlabeled: bool = False) -> Fitted:
        """A few steps of EM from a partition. Stopping early is part of the regularisation."""
        joint = start_from(plan, self.rows, parts)
        if self.has_missing and any(learner.fills_missing for learner in plan.learners):
            steps = max(steps, _STEPS_FOR_MISSING)
        source = OneBlock(self.all_rows if unlabeled else self.rows)
        path = em.steps(source, plan, joint, settling=_STEPS_FOR_MISSING)
        for _ in range(_STEPS_FOR_UNLABELED if unlabeled else steps):
            joint = next(path).following
        return Fitted(plan, joint)

    def plain(self, normal: Learner[Any, Any], unlabeled: bool = False) -> Fitted:
        """One component a class."""
        plan = assemble(np.arange(self.n_classes), normal, self.categorical(0.5))
        return self.fit(plan, np.zeros_like(self.labels), 0, unlabeled)

    @cached_property
    def naive(self) -> Joint:
        return self.plain(DiagonalLearner(self.numbers, floor=1e-2)).joint

    @cached_property
    def quadratic(self) -> Joint:
        pull = len(self.numbers) + 2
        return self.plain(GaussianLearner(self.numbers, VVV, "auto", 1e-6, pull, rule=_RULE)).joint

    def _by_class(self, split: Callable[[Ints], Ints]) -> Partition:
        """Split each class's rows, and number the parts that get any from 0."""
        parts, sizes = np.zeros_like(self.labels), np.ones(self.n_classes, np.int64)
        for g, members in enumerate(self._members):
            if len(members):
                part_of_row = split(members)
                used = np.bincount(part_of_row) > 0
                parts[members], sizes[g] = (np.cumsum(used) - 1)[part_of_row], used.sum()
        return Partition(parts, np.arange(self.n_classes).repeat(sizes))

    def clusters(self, most: int, rows_each: int, rng: np.random.Generator) -> Partition:
        def split(members: Ints) -> Ints:
            k = min(max(len(members) // rows_each, 1), most)
            return quick_means(self.points[members], self.weights[members], k, rng)

        return self._by_class(split)

    def leaves(self, most: int, rows_each: int, rng: np.random.Generator) -> Partition:
        leaves = tree_leaves(self.points, self.labels, most * self.n_classes, rows_each, rng)
        return self._by_class(leaves.take)

    @cached_property
    def _members(self) -> list[Ints]:
        return [np.flatnonzero(self.labels == g) for g in range(self.n_classes)]


@dataclass(frozen=True)
class Plain:
    """A candidate with one component a class, and the normal learner for some columns."""

    name: str
    view: str
    normal: Callable[[Ints], Learner[Any, Any]]
    full: bool = True
    unlabeled: bool = False

    def suits(self, viewed: ViewedRows) -> bool:
        return not self.full or (len(viewed.numbers) > 0 and viewed.allows_full)

    def fit(self, viewed: ViewedRows, rng: np.random.Generator) -> tuple[Fitted, ...]:
        return (viewed.plain(self.normal(viewed.numbers), self.unlabeled),)


@dataclass(frozen=True)
class Local:
    """A candidate with up to `most` components a class, of about `rows_each` rows or more.

    Each component is pulled toward its class: numbers by `pull` rows, and `pull_a_column` more
    for each column, with `width` times the class's covariance, of which the share `rounding` is
    replaced by the pooled variances; categories by `smoothing` rows. There is one run for each of
    `splits`, and the runs are averaged.
    """

    name: str
    view: str
    most: int
    rows_each: int
    steps: int = 0
    full: bool = False
    pull: float = 2.0
    pull_a_column: float = 0.0
    width: float = 0.5
    rounding: float = 0.0
    smoothing: float = 2.0
    splits: tuple[Callable[..., Partition], ...] = (ViewedRows.clusters,) * 3
    unlabeled: bool = False

    def suits(self, viewed: ViewedRows) -> bool:
        return not self.full or viewed.allows_full

    def _normal(self, viewed: ViewedRows, owners: Ints) -> Learner[Any, Any]:
        pull = self.pull + self.pull_a_column * len(viewed.numbers)
        factor: Any = (viewed.quadratic if self.full else viewed.naive).factors[0]
        pooled = factor.variance.mean(axis=0)
        if self.full:
            spread, pooled = factor.covariance, diagonal_matrices(pooled)
        else:
            spread = factor.variance
        target = (self.width * ((1 - self.rounding) * spread + self.rounding * pooled))[owners]
        if self.full:
            return GaussianLearner(viewed.numbers, floor=1e-6, pull=pull, target=target)
        return DiagonalLearner(viewed.numbers, floor=1e-3, pull=pull, target=target)

    def _run(self, viewed: ViewedRows, parts: Ints, owners: Ints) -> Fitted:
        learners = [self._normal(viewed, owners)] if len(viewed.numbers) else []
        if len(viewed.categories):
            shares = cast(Tabulated, viewed.naive.factors[-1])
            # A level that these rows lack may still come in the rest of the table.
            smoothing = self.smoothing * np.maximum(shares.probabilities, 0.1 / len(parts))
            learners.append(viewed.categorical(smoothing[owners]))
        return viewed.fit(assemble(owners, *learners), parts, self.steps, self.unlabeled)

    def fit(self, viewed: ViewedRows, rng: np.random.Generator) -> tuple[Fitted, ...]:
        d, n = len(viewed.numbers), len(viewed.labels)
        size = (d * d if self.full else 2 * d) + int(viewed.widths.sum())
        # More rows can afford finer components.
        wanted = self.most * max(1, np.sqrt(n / 4000))
        affordable = min(_MOST_PARAMETERS / size, _MOST_COMPONENTS) / viewed.n_classes
        most = max(int(min(wanted, affordable)), 1)
        return tuple(
            self._run(viewed, *split(viewed, most, self.rows_each, rng)) for split in self.splits
        )


def _linear(columns: Ints) -> GaussianLearner:
    return GaussianLearner(columns, EEE, "auto", 1e-6, rule=_RULE)


def _quadratic(columns: Ints) -> GaussianLearner:
    return GaussianLearner(columns, VVV, 1e-4, 1e-6, 3)


def _smooth_quadratic(columns: Ints) -> GaussianLearner:
    return GaussianLearner(columns, VVV, "auto", 1e-6, len(columns) + 2, rule=_RULE)


Candidate = Plain | Local

CANDIDATES: tuple[Candidate, ...] = (
    Plain("naive Bayes", "bins", DiagonalLearner, full=False),
    Plain("LDA", "values", _linear),
    Plain("LDA", "scores", _linear),
    Plain("QDA", "values", _quadratic),
    Plain("QDA", "scores", _smooth_quadratic),
    Local(
        "full mixture",
        "values",
        most=8,
        rows_each=10,
        steps=2,
        full=True,
        pull_a_column=1,
        rounding=0.05,
    ),
    Local(
        "fine full mixture",
        "scores",
        most=24,
        rows_each=8,
        full=True,
        pull_a_column=1,
        width=0.4,
        rounding=0.3,
    ),
    Local("diagonal mixture", "scores", most=8, rows_each=10, steps=4, pull=5),
    Local(
        "fine diagonal mixture",
        "values",
        most=200,
        rows_each=4,
        pull=4,
        width=0.15,
        rounding=0.5,
        smoothing=3,
    ),
    Local("latent classes", "bins", most=8, rows_each=15, steps=5, smoothing=8),
    Local(
        "tree-seeded mixture",
        "scores",
        most=48,
        rows_each=4,
        pull=4,
        width=0.4,
        splits=(ViewedRows.leaves,) * 5,
    ),
)
