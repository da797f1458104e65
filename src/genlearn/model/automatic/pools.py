"""Each column given the others, as an opinion pool of mixtures and boosted trees."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.conditional.base import Conditional, require_target
from genlearn.conditional.forecast import Forecast
from genlearn.conditional.forest import Forest
from genlearn.core.arrays import (
    Floats,
    Ints,
    require_indices,
    require_shape,
)
from genlearn.core.records import record
from genlearn.mixture.factors import Gaussian, Tabulated
from genlearn.model.abilities import ClassScorer, Filler, Lazy, learnt_from
from genlearn.model.automatic.blend import (
    Blend,
    TreeVoter,
    Weighing,
    faded,
    observed_share,
    tree_opinion,
)
from genlearn.model.density import Mixture, Opinions
from genlearn.table.derived import DerivedInputs

# No opinion may put a level further below its share of the column than this.
LEAST_LIFT = 0.02


def with_pooled_mean(cells: Floats, j: int, pooled: Floats) -> Floats:
    """What a number's trees see: the row, with the pooled mean in place of the cell itself."""
    return np.column_stack([cells[:, :j], pooled, cells[:, j + 1 :]])


def lifts(opinions: Sequence[Floats], shares: Floats, floor: float = LEAST_LIFT) -> Floats:
    return np.asarray(np.log(np.array(opinions) / shares + floor).transpose(0, 2, 1))


@record("number_pool")
@dataclass(frozen=True, eq=False)
class NumberPool:
    """The panels' means, about `centre` and by `weights`, and what is learnt on top of that.

    That is a `conditional` of the cell, or where only means are wanted, `spread` times `trees`,
    which also see the `derived` inputs.
    A row that has all other cells may go to a conditional of its own, `complete`. Trees that need
    not allow for missing inputs, and start from no pooled mean, follow sharp relations far better.
    The conditionals learnt from `n_rows`, which is 0 if it is not known.
    """

    centre: float
    spread: float
    weights: Floats
    trees: Forest | None
    conditional: Conditional | None = None
    derived: DerivedInputs = DerivedInputs()
    complete: Conditional | None = None
    n_rows: int = 0

    def check(self, j: int, widths: Ints, n_panels: int) -> None:
        require_shape("a pool's weights", self.weights, n_panels)
        if widths[j]:
            raise ValueError("A category is pooled as a number.")
        if self.trees is not None:
            self.trees.check(len(self.derived.widths(widths)))
        if self.conditional is not None:
            require_target(self.conditional, widths, 0)
        if self.complete is not None:
            require_target(self.complete, np.delete(widths, j), 0)

    def pooled(self, opinions: Sequence[Floats]) -> Floats:
        pairs = zip(self.weights, opinions, strict=True)
        return np.asarray(self.centre + sum(w * (opinion - self.centre) for w, opinion in pairs))

    def forecast(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Forecast:
        assert self.conditional is not None
        return self.conditional.forecast(with_pooled_mean(cells, j, self.pooled(opinions)))

    def guess(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        mean, others = self.pooled(opinions), np.delete(cells, j, axis=1)
        if self.conditional is None:
            if self.trees is None:
                return mean
            return mean + self.spread * self.trees(
                self.derived.widened(with_pooled_mean(cells, j, mean))
            )
        whole = ~np.isnan(others).any(axis=1) & (self.complete is not None)
        if self.complete is not None and whole.any():
            mean[whole] = self.complete.forecast(others[whole]).mean()
        if not whole.all():
            mean[~whole] = self.conditional.forecast(
                with_pooled_mean(cells, j, mean)[~whole]
            ).mean()
        return mean


@record("level_pool", shares="levels >0", sparse=">=0")
@dataclass(frozen=True, eq=False)
class LevelPool:
    """The panels' and the trees' lifts of the levels' `shares`, weighed as in a `Blend`.

    Or they give way to a `blend` of the other cells, whose mixtures were fitted for this one.
    """

    shares: Floats
    weights: Floats
    offsets: Floats
    trees: TreeVoter | None = None
    sparse: int = 0
    blend: Blend | None = None

    @property
    def n_rows(self) -> int:
        return self.trees.n_rows if self.trees else 0

    def check(self, j: int, widths: Ints, n_panels: int) -> None:
        if len(self.shares) != widths[j] or (self.trees and self.trees.conditional.column != j):
            raise ValueError("A pool does not match its column's levels.")
        Weighing(self.weights, self.offsets, self.trees).check(n_panels, len(self.shares))
        if self.trees is not None:
            self.trees.conditional.check(widths)
        if self.blend is not None:
            self.blend.check(np.delete(widths, j), len(self.shares))

    def scores(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        """The log-odds (levels, n), less those of `shares`. The cell itself must be missing."""
        if self.blend is not None:
            scores = self.blend.class_scores(np.ascontiguousarray(np.delete(cells, j, axis=1)))
        else:
            scores = Weighing(self.weights, self.offsets, self.trees).scores(
                observed_share(cells),
                lifts(opinions, self.shares).__getitem__,
                lambda trees: tree_opinion(trees.forecast(cells), LEAST_LIFT),
            )
        counts, exact = (~np.isnan(cells)).sum(axis=1), lifts(opinions[:1], self.shares, 1e-9)[0]
        return faded(scores, counts, self.sparse, lambda rows: exact[:, rows])

    def guess(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        return np.asarray(
            (self.scores(cells, j, opinions).T + np.log(self.shares)).argmax(1), float
        )


Pool = NumberPool | LevelPool


@record("pool_group", columns="d", pools="d")
@dataclass(frozen=True, eq=False)
class PoolGroup:
    """Pools for the cells `columns`, given one another. Those that are not needed are None.

    Each of `panels` is some mixtures of these cells, whose opinions are averaged.
    """

    columns: Ints
    panels: tuple[tuple[Mixture, ...], ...]
    pools: tuple[Pool | None, ...]

    def check(self, widths: Ints) -> None:
        require_indices("the pooled columns", self.columns, len(widths))
        if not self.panels or not all(self.panels):
            raise ValueError("The pools have no mixtures.")
        for mixture in (member for panel in self.panels for member in panel):
            mixture.check(widths[self.columns], 1)
            if {*map(type, mixture.joint.factors)} - {Gaussian, Tabulated}:
                raise ValueError("A pooled mixture has other factors than normals and levels.")
        for j, pool in enumerate(self.pools):
            if pool is not None:
                pool.check(j, widths[self.columns], len(self.panels))

    def with_pools(self, wanted: Iterable[int]) -> "PoolGroup":
        return self

    def opinions(self, cells: Floats, asked: dict[int, Ints]) -> Iterable[list[Floats]]:
        """Each panel's, for each cell and the rows that are `asked` about."""
        panels = [[Opinions(mixture, cells) for mixture in panel] for panel in self.panels]
        for j, rows in asked.items():
            yield [np.mean([member.of(j, rows) for member in panel], axis=0) for panel in panels]


class LazyGroup(ABC):
    """Stands for a `PoolGroup` of the cells `columns`, whose pools are yet to be learnt."""

    columns: Ints

    @abstractmethod
    def with_pools(self, wanted: Iterable[int]) -> PoolGroup: ...


@record("pools")
@dataclass(frozen=True, eq=False)
class Pools(Filler, Lazy):
    """A pool for each cell. A wide table's cells are in several `groups`.

    Any trees learn from `n_rows`, which is otherwise 0.
    """

    groups: tuple[PoolGroup | LazyGroup, ...]
    n_rows: int = 0

    def facts(self) -> dict[str, Any]:
        return learnt_from(self.n_rows)

    def check(self, widths: Ints, n_classes: int) -> None:
        if sorted(j for group in self.groups for j in group.columns) != list(range(len(widths))):
            raise ValueError("The pools do not match the columns.")
        for group in self.settled().groups:
            assert isinstance(group, PoolGroup)
            group.check(widths)
            if None in group.pools:
                raise ValueError("A column has no pool.")

    def settled(self) -> Self:
        groups = tuple(group.with_pools(range(len(group.columns))) for group in self.groups)
        return type(self)(groups, self.n_rows)

    def of_cell(self, cell: int, width: int) -> "PooledColumn":
        """That cell's pool alone, for rows of `width` other cells."""
        group = next(group for group in self.groups if cell in group.columns)
        at = group.columns.tolist().index(cell)
        group = group.with_pools([at])
        columns = np.where(group.columns == cell, width, group.columns - (group.columns > cell))
        pools = tuple(pool if j == at else None for j, pool in enumerate(group.pools))
        return PooledColumn(PoolGroup(columns, group.panels, pools), at)

    def guess(self, cells: Floats, classes: Ints) -> Floats:
        guess = cells.copy()
        for learner in self.groups:
            seen = cells.take(learner.columns, axis=1)
            missing = enumerate(map(np.flatnonzero, np.isnan(seen).T))
            if asked := {j: rows for j, rows in missing if len(rows)}:
                group = learner.with_pools(asked)
                for j, opinions in zip(asked, group.opinions(seen, asked), strict=True):
                    pool, rows = group.pools[j], asked[j]
                    assert pool is not None
                    guess[rows, group.columns[j]] = pool.guess(seen[rows], j, opinions)
        return guess

    def draws(
        self, cells: Floats, classes: Ints, streams: Sequence[np.random.Generator]
    ) -> list[Floats]:
        raise NotImplementedError("Pools take cells one at a time, and chained equations draw.")


@record("pooled_column")
@dataclass(frozen=True, eq=False)
class PooledColumn(ClassScorer):
    """The pool `at` of `group`, for a target that comes after a row's cells.

    That of a category scores classes, and that of a number is a `Conditional`: if `complete`, the
    one for rows that have all its inputs.
    """

    group: PoolGroup
    at: int
    complete: bool = False

    @property
    def pool(self) -> Any:
        return self.group.pools[self.at]

    column = property(lambda self: int(self.group.columns[self.at]))
    inputs = property(lambda self: np.delete(self.group.columns, self.at))
    bins = property(lambda self: self.pool.conditional.bins)
    n_trees = property(lambda self: self.pool.conditional.n_trees)

    def check(self, widths: Ints, n_classes: int | None = None) -> None:
        widths = widths if n_classes is None else np.append(widths, n_classes)
        self.group.check(widths)
        if self.column != len(widths) - 1 or not ((widths[-1] and self.pool) or self.bins):
            raise ValueError("The pool is not that of the target.")

    def weights(self) -> dict[str, float]:
        """The weights for a complete row, under readable names, largest first."""
        if self.pool.blend is not None:
            return dict(self.pool.blend.weights())
        names = "fine mixtures, on scores", "coarse mixtures, on values", "boosted trees"
        found = zip(names, (self.pool.trees or self.pool).weights.tolist(), strict=False)
        return {name: weight for name, weight in sorted(found, key=lambda f: -f[1]) if weight}

    def facts(self) -> dict[str, Any]:
        return {"blend": self.weights()} | learnt_from(self.pool.n_rows)

    def _seen(self, cells: Floats) -> tuple[Floats, list[Floats]]:
        seen = np.insert(cells.take(self.inputs, axis=1), self.at, np.nan, axis=1)
        return seen, next(iter(self.group.opinions(seen, {self.at: np.arange(len(seen))})))

    def guess(self, cells: Floats) -> Floats:
        """A number's mean, or the likeliest level."""
        seen, opinions = self._seen(cells)
        return np.asarray(self.pool.guess(seen, self.at, opinions))

    def class_scores(self, cells: Floats) -> Floats:
        seen, opinions = self._seen(cells)
        return np.ascontiguousarray(self.pool.scores(seen, self.at, opinions))

    def forecast(self, cells: Floats) -> Forecast:
        pool: NumberPool = self.pool
        if self.complete and pool.complete is not None:
            return pool.complete.forecast(cells.take(self.inputs, axis=1))
        seen, opinions = self._seen(cells)
        return pool.forecast(seen, self.at, opinions)

    def draw(self, cells: Floats, rng: np.random.Generator, *, balanced: bool = False) -> Floats:
        return self.forecast(cells).draw(rng)
