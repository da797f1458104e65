"""Choosing a mixture's form, size and start by BIC, with successive halving among runs of EM.

Every cell of the table of BICs gets a short run. The work then goes to the cells that might win:
more starts, partitions that did well in other cells, and more steps.

Runs of one form go side by side as one mixture. On a small table a step of one run is mostly the
interpreter's work, which they then share.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.core.membership import Membership, Shares
from genlearn.core.records import record
from genlearn.core.threads import ordered_map
from genlearn.io.sources.base import Block
from genlearn.mixture.clusters import MixtureRecipe
from genlearn.mixture.factors.forms import EEE, Form, SideBySide
from genlearn.mixture.joint import Joint
from genlearn.mixture.starts import coordinates, k_means, nearest, random_rows, stretched


@record("bic_table", forms="f", sizes="s", bic="s f nan inf")
@dataclass(frozen=True, eq=False)
class BicTable:
    """`bic[i, j]` is for `sizes[i]` components of the covariance form `forms[j]`.

    It is NaN where no sound fit was found. `n_rows` of the table's rows were compared on.
    """

    forms: tuple[str, ...]
    sizes: Ints
    bic: Floats
    n_rows: int


# A tree takes time and memory by the square of its rows. The others join the nearest cluster.
_TREE_ROWS = 1000
# Beyond this many rows a column, correlations are known well enough to be taken out.
_ROWS_A_COLUMN = 3
# Joining parts goes by at most so many coordinates.
_MOST_JOINED = 64
# A column with fewer values has gaps between all of them, which show no cluster.
_FEWEST_VALUES = 12
_FEWEST_APART = 4


def _sphered(points: Floats, weights: Floats, d: int, power: float) -> Floats:
    """The first `d` coordinates along their principal axes, each over its spread to that power.

    Columns that share a strong factor otherwise hide clusters that lie across it.
    """
    if d < 2 or len(points) < _ROWS_A_COLUMN * d:
        return points
    shares, sphered = weights / weights.sum(), points.copy()
    centred = points[:, :d] - shares @ points[:, :d]
    values, axes = np.linalg.eigh((shares * centred.T) @ centred)
    scale = ratio(1.0, np.where(values > 1e-9 * values[-1], values, 0.0) ** (power / 2))
    # Turning back leaves no trace of the signs and the order that LAPACK gave the axes.
    sphered[:, :d] = centred @ (axes * scale) @ axes.T
    return sphered


class Partitions:
    def __init__(self, rows: Block, weights: Floats, widths: Ints) -> None:
        self.points, self.weights = coordinates(rows, widths), weights
        self.d = int((widths == 0).sum())
        self._trees: dict[float, tuple[Floats, Floats]] = {}
        self._cuts: dict[tuple[int, int, float], Ints] = {}

    @cached_property
    def _round(self) -> Floats:
        return _sphered(self.points, self.weights, self.d, 1.0)

    def _from_tree(self, k: int, power: float) -> Ints:
        """A cut of Ward's tree. Half sphering it follows Scrucca and Raftery's start for mclust."""
        some = np.unique(np.linspace(0, len(self.points) - 1, _TREE_ROWS).astype(np.int64))
        if power not in self._trees:
            points = _sphered(self.points, self.weights, self.d, power)
            self._trees[power] = points, scipy.cluster.hierarchy.ward(points[some])
        points, tree = self._trees[power]
        parts: Ints = scipy.cluster.hierarchy.fcluster(tree, k, "maxclust").astype(np.int64) - 1
        if len(some) < len(points):
            return nearest(points, _centres(points[some], self.weights[some], parts))
        return parts

    def _cut(self, k: int, power: float, least: float, rng: np.random.Generator) -> Ints:
        """A tree sets stray rows apart. If those are too few, the most even of some k-means."""

        def smallest(parts: Ints) -> float:
            return float(np.bincount(parts, self.weights, k).min())

        if smallest(parts := self._from_tree(k, power)) >= least:
            return parts
        return max((k_means(self.points, self.weights, k, rng) for _ in range(8)), key=smallest)

    def fresh(self, k: int, number: int, least: float, rng: np.random.Generator) -> Ints:
        """The start of that number: from the trees, and then of several kinds in turn."""
        if k == 1:
            return np.zeros(len(self.points), np.int64)
        if number in (0, 2):
            if (key := (k, number, least)) not in self._cuts:
                self._cuts[key] = self._cut(k, 1.0 if number else 0.5, least, rng)
            return self._cuts[key]
        kind = (stretched, k_means, random_rows, k_means, stretched)[number % 5]
        return kind(self._round if number % 5 in (0, 3) else self.points, self.weights, k, rng)

    def kept(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        return parts

    def shaken(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        """With some rows moved at random, since a few can hold EM at a maximum beside the best."""
        moved = rng.random(len(parts)) < rng.uniform(0.05, 0.3)
        return np.where(moved, rng.permutation(parts), parts)

    def split(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        """From `k - 1` parts, by halving that of a random row."""
        rows = np.flatnonzero(parts == parts[rng.integers(len(parts))])
        points, weights = self.points[rows], self.weights[rows]
        halves = k_means(_sphered(points, weights, self.d, rng.random() ** 0.5), weights, 2, rng)
        parts = parts.astype(np.int64)
        parts[rows[halves == 1]] = k - 1
        return parts

    def split_at_gap(self, parts: Ints, k: int) -> Ints | None:
        """From `k - 1` parts, by the best cut along one column, if two normals fit better there.

        Standardising brings clusters that differ in one column closer than the noise in the
        others, and starts by distance then miss them.
        """
        best, moved = 0.0, None
        for part in range(k - 1):
            rows = np.flatnonzero(parts == part)
            if self.d and len(rows) > _FEWEST_VALUES:
                gain, above = _best_cut(self.points[rows, : self.d], self.weights[rows])
                best, moved = (gain, rows[above]) if gain > best else (best, moved)
        if moved is None:
            return None
        parts = parts.astype(np.int64)
        parts[moved] = k - 1
        return parts

    def joined(self, parts: Ints, k: int, rng: np.random.Generator | None) -> Ints:
        """From `k + 1` parts, by uniting the pair that one normal fits best, or with `rng` well."""
        points = self._round[:, :_MOST_JOINED]
        # A constant coordinate, as the padding is, would reward joining the largest parts.
        points = points[:, np.ptp(points, axis=0) > 0]
        members = (parts == np.arange(k + 1)[:, None]) * self.weights
        count, total = members.sum(axis=1), members @ points
        squares = np.array(
            [(member[member > 0] * points[member > 0].T) @ points[member > 0] for member in members]
        )
        a, b = np.triu_indices(k + 1, 1)
        each = _misfit(count, total, squares)
        loss = (
            _misfit(*(array[a] + array[b] for array in (count, total, squares))) - each[a] - each[b]
        )
        pair = np.argsort(loss, kind="stable")[min(rng.geometric(0.7) if rng else 1, len(loss)) - 1]
        return np.asarray(np.where(parts == b[pair], a[pair], parts - (parts > b[pair])))


def _best_cut(points: Floats, weights: Floats) -> tuple[float, Ints]:
    """The gain in log likelihood at Kittler and Illingworth's threshold, and the rows above it.

    Both sides share a variance, so that neither can collapse.
    """
    order, mass = np.argsort(points, axis=0, kind="stable"), weights.sum()
    values = np.take_along_axis(points - weights @ points / mass, order, axis=0)
    shares = weights[order] / mass
    below, sums = np.cumsum(shares, axis=0)[:-1], np.cumsum(shares * values, axis=0)[:-1]
    below = np.clip(below, 1e-12, 1 - 1e-12)
    explained = ratio(sums**2 / (below * (1 - below)), (shares * values**2).sum(axis=0))
    entropy = -below * np.log(below) - (1 - below) * np.log1p(-below)
    gains = -np.log(np.maximum(1 - explained, 1e-12)) / 2 - entropy
    rises = np.diff(values, axis=0) > 0
    gains = np.where(rises & (rises.sum(axis=0) >= _FEWEST_VALUES), gains, 0.0)
    # A few stray rows are no cluster.
    gains[:_FEWEST_APART] = gains[-_FEWEST_APART:] = 0.0
    at, j = np.unravel_index(gains.argmax(), gains.shape)
    return float(mass * gains[at, j]), order[at + 1 :, j]


def _misfit(count: Floats, total: Floats, squares: Floats) -> Floats:
    """Minus the log likelihood of each part as a normal component, up to a constant a row."""
    rows = count[:, None, None] + 1
    scatter = squares - total[:, :, None] * ratio(total, count[:, None])[:, None]
    # One more row, of a small spread, keeps a part of few rows from being singular.
    logs = np.linalg.slogdet((scatter + 0.1 * np.eye(total.shape[1])) / rows)[1]
    return np.asarray(count * (logs / 2 - np.log(count + 1)))


def _centres(points: Floats, weights: Floats, parts: Ints) -> Floats:
    members = (parts == np.arange(parts.max() + 1)[:, None]) * weights
    return ratio(members @ points, members.sum(axis=1, keepdims=True))


class Cell(NamedTuple):
    """A place in the table of BICs."""

    form: Form
    k: int


class Entry(NamedTuple):
    """Where a run stands. `parts` has each row's likeliest component.

    `merit` is the BIC with the recipe's `optimism`, and `pace` its fall in the last step.
    """

    cell: Cell
    joint: Joint
    parts: Ints
    bic: float
    merit: float
    sound: bool
    pace: float


def _together(joints: Sequence[Joint], owners: Ints) -> Joint:
    by_kind = zip(*(joint.factors for joint in joints), strict=True)
    factors = tuple(first.stacked(rest, np.arange(len(owners))) for first, *rest in by_kind)
    weights = np.concatenate([joint.weights for joint in joints])
    return Joint(np.full(len(joints), 1 / len(joints)), owners, weights, factors)


def _apart(joint: Joint, components: Ints) -> Joint:
    factors = tuple(factor.stacked([], components) for factor in joint.factors)
    return Joint(
        np.ones(1), np.zeros(len(components), np.int64), joint.weights[components], factors
    )


@dataclass(frozen=True, eq=False)
class Track:
    """The rows of one class, on which runs of EM are compared."""

    recipe: MixtureRecipe
    rows: Block

    @cached_property
    def weights(self) -> Floats:
        return self.rows.row_weights

    @cached_property
    def mass(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def _has_missing(self) -> bool:
        return bool(np.isnan(self.rows.cells[:, self.recipe.numbers]).any())

    @cached_property
    def _n_levels(self) -> int:
        return int(self.recipe.schema.widths.sum())

    @cached_property
    def _adapts(self) -> bool:
        """Whether the penalty or the ties depend on the estimate."""
        return bool(self.recipe.options.shrinks or self._n_levels)

    @cached_property
    def still(self) -> float:
        """The `pace` at which a run has converged, as far as choosing among runs goes."""
        tol = max(self.recipe.options.tolerance(len(self.weights)), 1e-6)
        return 2 * self.mass * (min(10 * tol, max(tol, 3e-5)) if self.recipe.chooses else tol)

    def work(self, cell: Cell) -> float:
        """Roughly the microseconds of one EM step. Time itself would not be reproducible."""
        (n, width), d = self.rows.cells.shape, len(self.recipe.numbers)
        each, fixed = 0.02 + width / 2000, 6 + self._n_levels / 20
        if not cell.form.diagonal:
            each = (each + d * d / 12_000) * (3 if self._has_missing else 1)
            fixed = fixed + d**3 / 3000
        return float(cell.k * (fixed + n * each))

    def run_batch(self, runs: Sequence[tuple[Cell, Joint | Ints]], steps: int) -> list[Entry]:
        """Up to `steps` more for runs of one form, which all start from estimates or partitions."""
        cells, starts = zip(*runs, strict=True)
        form, sizes, n = cells[0].form, [cell.k for cell in cells], len(self.weights)
        bounds, places = np.cumsum([0, *sizes]), np.arange(len(runs))
        plan = self.recipe.plan(places.repeat(sizes), SideBySide(form.code, bounds))
        spans = np.column_stack([places * n, (places + 1) * n, bounds[:-1], bounds[1:]])
        shape, weights = (max(sizes), len(runs) * n), np.tile(self.weights, len(runs))
        membership = Membership(np.tile(np.arange(n), len(runs)), spans, sum(sizes), shape)
        x = self.rows.cells
        if isinstance(starts[0], Joint):
            joint = _together(starts, plan.owners)
        else:
            shares = Shares(membership, np.zeros(shape))
            shares.weights[np.concatenate(starts), np.arange(len(weights))] = weights
            joint = plan.estimate(plan.summarize_shares(x, shares))
        totals, changes, settles = np.full(len(runs), -np.inf), np.full(len(runs), np.inf), False
        for step in range(steps + 1):
            (shares, scores), before = joint.assign(x, membership, weights), totals
            scores = np.where(np.isfinite(scores), scores, 0.0).reshape(-1, n)
            totals = scores @ self.weights - self.mass * np.log(joint.priors)
            earlier, changes = changes, 2 * abs(totals - before)
            if step == steps or (settles and step > 1 and changes.max() < self.still):
                break
            summary = plan.summarize_shares(x, shares, joint)
            # A penalty that was chosen at a poor start would hold the run there.
            settles = (steps - step) % 3 == 1
            plan = plan.settled(summary) if step == 0 or (settles and self._adapts) else plan
            joint = plan.estimate(summary, joint)
        # A new penalty may move a run back and forth for ever, which is no progress.
        paces = np.minimum(earlier, changes) if self._adapts else changes
        collapsed = np.add.reduceat(self.recipe.collapsed(plan, joint, form), bounds[:-1])
        parts, entries = shares.weights.argmax(axis=0).reshape(-1, n), []
        for r, cell in enumerate(cells):
            alone = _apart(joint, np.arange(bounds[r], bounds[r + 1]))
            bic, rows = alone.bic(totals[r], max(self.mass, 2)), alone.weights * self.mass
            merit = bic + 2 * self.recipe.optimism(form, rows)
            sound = not collapsed[r] and (cell.k == 1 or self._filled(cell, rows, parts[r]))
            entries.append(
                Entry(cell, alone, parts[r].astype(np.int16), bic, merit, sound, paces[r])
            )
        return entries

    def _filled(self, cell: Cell, rows: Floats, parts: Ints) -> bool:
        """Whether every component has enough weight, and under a code enough rows of its own."""
        if self.recipe.options.coded:
            rows = np.minimum(rows, np.bincount(parts, self.weights, cell.k))
        return bool(rows.min() >= self.recipe.least_rows(cell.form, self.mass))


# The numbers of components that "auto" tries, until two in a row do not improve the BIC.
LADDER = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20)
# A choice among forms always fills the table as far as mclust does.
_FIRST_RUNGS = 9
_SCREENING_STEPS, _RUNG_STEPS, _MOST_RUNGS, _MOST_HOPEFUL = 6, 12, 5, 12
# A run goes on if, at its pace, it would come within this margin of the best BIC in so many steps.
_MARGIN, _HORIZON = 10.0, 40
# In microseconds a step: the work of one batch, and that of a round of starts.
_BATCH_WORK, _ROUND = 4000, 16_000
# For each round among several forms: how many cells take part, and their most starts.
_ROUNDS = ((14, 3), (5, 8), (2, 12))
_SPREAD_FORMS = 7
_SLIGHT_WEIGHT = 0.02

Start = tuple[Cell, Joint | Ints]


def _rank(entry: Entry) -> tuple[bool, float]:
    return not entry.sound, entry.merit


class Search:
    """`runs` has the best few runs of each cell that was tried, the best first."""

    def __init__(
        self, track: Track, seed: Sequence[int], n_threads: int | None, advance: Callable[[], None]
    ) -> None:
        self.track, self.seed, self.n_threads, self.advance = track, seed, n_threads, advance
        self.options, self.forms = track.recipe.options, track.recipe.forms
        self.partitions = Partitions(track.rows, track.weights, track.recipe.schema.widths)
        self.runs: dict[Cell, list[Entry]] = {}
        self._tried: Counter[Cell] = Counter()
        self._spread_at: dict[int, float] = {}
        self._followed: set[int] = set()
        self._round = _ROUND if len(self.forms) > 1 else _BATCH_WORK
        self._rng = np.random.default_rng(seed)

    def ranked(self) -> list[Entry]:
        """The best run of each cell, by BIC and with the unsound ones last."""
        best = (run[0] for run in self.runs.values())
        return sorted(best, key=lambda entry: (not entry.sound, entry.bic))

    def _batches(self, starts: Iterable[Start]) -> list[list[Start]]:
        batches: list[list[Start]] = []
        for _, alike in itertools.groupby(
            sorted(starts, key=lambda start: start[0].form.code), lambda start: start[0].form
        ):
            work = np.inf
            for start in alike:
                if (work := work + self.track.work(start[0])) > _BATCH_WORK:
                    batches.append([])
                    work = self.track.work(start[0])
                batches[-1].append(start)
        return batches

    def _run(self, starts: Sequence[Start], steps: int) -> None:
        steps, batches = min(steps, self.options.max_iter), self._batches(starts)
        # Lighter steps are mostly the interpreter's work, and gain nothing from threads.
        heavy = sum(self.track.work(cell) for cell, _ in starts) > len(batches) * _BATCH_WORK / 4
        threads = self.n_threads if heavy else 1
        for entries in ordered_map(
            lambda batch: self.track.run_batch(batch, steps), batches, threads
        ):
            self.advance()
            for entry in entries:
                self._keep(entry)

    def _keep(self, entry: Entry) -> None:
        ranked = sorted([*self.runs.get(entry.cell, []), entry], key=_rank)
        # Runs that have come to the same maximum need not both go on.
        rest = [b for a, b in itertools.pairwise(ranked) if abs(b.merit - a.merit) > 1e-3]
        # A young run that is still climbing may pass an old one.
        rest.sort(key=lambda run: (not run.sound, run.merit - _RUNG_STEPS * run.pace))
        self.runs[entry.cell] = [ranked[0], *rest[: max(2, self._tried[entry.cell] // 8)]]

    def _fresh(self, cell: Cell, count: int) -> list[Start]:
        numbers = range(
            self._tried[cell], self._tried[cell] + (count if cell.k > 1 else min(count, 1))
        )
        self._tried[cell] += len(numbers)
        least = self.track.recipe.least_rows(cell.form, self.track.mass)
        return [
            (cell, self.partitions.fresh(cell.k, number, least, self._rng)) for number in numbers
        ]

    def _sizes(self) -> Sequence[int]:
        n, wanted = len(self.track.weights), self.options.n_components
        if wanted != "auto":
            return [min(wanted, n)]
        best = LADDER.index(self.ranked()[0].cell.k) if self.runs else 0
        return [k for k in LADDER[: max(best + 3, _FIRST_RUNGS * (len(self.forms) > 1))] if k <= n]

    def _untried(self) -> list[Cell]:
        """Without the cells whose components could not all have enough rows, if others can."""
        mass, least = self.track.mass, self.track.recipe.least_rows
        cells = [Cell(f if k > 1 else f.alone, k) for k in self._sizes() for f in self.forms]
        roomy = [cell for cell in cells if cell.k * least(cell.form, mass) <= mass]
        return [cell for cell in dict.fromkeys(roomy or cells[:2]) if cell not in self.runs]

    def _first_starts(self, cell: Cell) -> Any:
        if self.options.n_init != "auto":
            return self.options.n_init
        work = 300 + self.track.work(cell)
        if not self.track.recipe.chooses:
            return int(np.clip(_ROUND / work, 3, 36))
        if len(self.forms) > 1:
            # What these find is handed on to the other forms.
            return 4 if cell.form == EEE and work < _BATCH_WORK / 2 else 1
        return int(np.clip(_BATCH_WORK / work, 1, 3))

    def _explore(self) -> None:
        while cells := self._untried():
            starts = [
                start for cell in cells for start in self._fresh(cell, self._first_starts(cell))
            ]
            if len(self.forms) == 1 and self.options.n_init == "auto":
                starts += [neighbour for cell in cells for neighbour in self._nearby(cell, 1)]
            self._run(starts, _SCREENING_STEPS if len(self.forms) > 1 else _RUNG_STEPS)

    def _nearby(self, cell: Cell, count: int) -> list[Start]:
        """Starts from itself, and from the best cells of its size or one component apart."""
        if cell.k == 1 or not self.runs:
            return []
        ranked, make = self.ranked(), self.partitions
        others = [entry for entry in ranked if entry.cell != cell]
        same, fewer, more = (
            [other.parts for other in others if other.cell.k == cell.k + gap] for gap in (0, -1, 1)
        )
        itself = [entry.parts for entry in ranked if entry.cell == cell]
        kinds = [(fewer, make.split), (more, make.joined)][
            :: -1 if cell.k < ranked[0].cell.k else 1
        ]
        kinds += [(same, make.kept), (itself, make.shaken)]
        moves = (
            move(parts[turn % len(parts)], cell.k, self._rng)
            for turn in range(count)
            for parts, move in kinds
            if parts
        )
        return [(cell, parts) for parts in itertools.islice(moves, count)]

    def _improve(self, n_cells: int, most: int, fresh: bool = True) -> None:
        """More starts for the best cells, and in any case for those beside the very best."""
        cells = [entry.cell for entry in self.ranked()]
        beside = [next((c for c in cells if c.k == cells[0].k + gap), cells[0]) for gap in (1, -1)]
        starts: list[Start] = []
        for cell in dict.fromkeys(beside + cells[:n_cells]):
            count = int(min(most, self._round / n_cells / self.track.work(cell)))
            count = max(count, cell in beside) * (cell.k > 1)
            nearby = self._nearby(cell, count - count // 3 * fresh)
            starts += nearby + self._fresh(cell, count - len(nearby))
        self._followed.add(cells[0].k)
        self._run(starts, _SCREENING_STEPS + 2)

    def _descend(self) -> None:
        """Join the best run's parts, down to two. Many components may only be tiling a few."""
        (form, size), parts = (best := self.ranked()[0]).cell, best.parts
        starts: list[Start] = []
        for k in range(size - 1, 1, -1):
            parts = self.partitions.joined(parts, k, self._rng)
            if (cell := Cell(form, k)) in self.runs and self.track.work(cell) < _BATCH_WORK:
                starts.append((cell, parts))
        self._run(starts, _SCREENING_STEPS)

    def _follow(self) -> None:
        """Look beside the best cell for as long as that changes its size."""
        while self.options.n_init == "auto" and self.ranked()[0].cell.k not in self._followed:
            self._improve(2, 4, fresh=False)
            self._polish(1)
            self._spread(1)
            self._explore()

    def _split_and_join(self) -> None:
        """Cut the best run's components at gaps, and join slight ones, while the BIC falls."""
        bic = np.inf
        while self.options.n_init == "auto" and (best := self.ranked()[0]).bic < bic - _MARGIN:
            (form, k), bic = best.cell, best.bic
            starts: list[Start] = []
            if (parts := self.partitions.split_at_gap(best.parts, k + 1)) is not None:
                if k > 1:
                    starts.append((best.cell, self.partitions.joined(parts, k, None)))
                if k + 1 in self._sizes():
                    starts.append((Cell(form if k > 1 else self.forms[-1], k + 1), parts))
            if k > 2 and k - 1 in self._sizes() and best.joint.weights.min() < _SLIGHT_WEIGHT:
                starts.append((Cell(form, k - 1), self.partitions.joined(best.parts, k - 1, None)))
            if starts:
                self._run(starts, _RUNG_STEPS)
                self._polish(1)

    def _spread(self, n_sizes: int) -> None:
        """Try the best partition of each of the best sizes under the best forms, if it is new."""
        forms = list(dict.fromkeys(entry.cell.form for entry in self.ranked() if entry.cell.k > 1))
        leaders: dict[int, Entry] = {}
        for entry in self.ranked():
            leaders.setdefault(entry.cell.k, entry)
        starts: list[Start] = []
        for k, leader in list(leaders.items())[:n_sizes]:
            if leader.sound and k > 1 and leader.bic < self._spread_at.get(k, np.inf) - 1:
                # Every form gets the first of the very best size, which evens out the table.
                takers = forms[: _SPREAD_FORMS if starts or k in self._spread_at else None]
                cells = (Cell(form, k) for form in takers if form != leader.cell.form)
                starts += [(cell, leader.parts) for cell in cells if cell in self.runs]
                self._spread_at[k] = leader.bic
            if sum(self.track.work(cell) for cell, _ in starts) > _ROUND:
                break
        self._run(starts, _SCREENING_STEPS)

    def _polish(self, rungs: int) -> None:
        """Go on with the runs that might yet be the best, or with all if there is one cell."""
        budget = rungs * _BATCH_WORK
        for _ in range(min(rungs, self.options.max_iter // _RUNG_STEPS)):
            best = self.ranked()[0]
            goal = best.bic + (_MARGIN if self.track.recipe.chooses else np.inf)
            hopeful = [
                entry
                for entry in itertools.chain(*self.runs.values())
                if entry.sound >= best.sound
                and entry.pace >= self.track.still
                and entry.bic - _HORIZON * entry.pace < goal
            ]
            # The one best run gets its steps on all rows anyway.
            if all(entry is best for entry in hopeful):
                return
            # The most promising come first, and the others as far as the work allows.
            hopeful.sort(key=lambda entry: entry.bic - _RUNG_STEPS * entry.pace)
            work = np.cumsum([self.track.work(entry.cell) for entry in hopeful])
            hopeful = hopeful[: np.clip(np.searchsorted(work, _ROUND / 2), 2, _MOST_HOPEFUL)]
            for entry in hopeful:
                self.runs[entry.cell] = [run for run in self.runs[entry.cell] if run is not entry]
            self._run([(entry.cell, entry.joint) for entry in hopeful], _RUNG_STEPS)
            if (budget := budget - work[len(hopeful) - 1]) < 0:
                return

    def _finish(self) -> None:
        self._polish(_MOST_RUNGS)
        self._split_and_join()
        while self._untried():
            self._explore()
            self._polish(_MOST_RUNGS)
            self._split_and_join()

    def search(self) -> None:
        self._explore()
        if self.track.recipe.chooses and self.options.n_init == "auto":
            for n_cells, most in _ROUNDS if len(self.forms) > 1 else ((3, 8),):
                self._descend()
                self._improve(n_cells, most)
                self._polish(1)
                self._spread(1 + n_cells // 5)
                self._explore()
            self._follow()
        self._finish()

    def resume(self, entries: Sequence[Entry]) -> None:
        """Go on from a search on fewer rows, which may have been too few to show a cluster."""
        self._run([(entry.cell, entry.joint) for entry in entries], 2)
        self._polish(1)
        self._follow()
        self._finish()
