"""The search for one class's best mixture, over forms, sizes and starts.

Every cell of the table of BICs gets a short run. The work then goes to the cells that might win:
more starts, partitions that did well in other cells, and more steps.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from genlearn.core import Ints
from genlearn.core.threads import ordered_map
from genlearn.factors.normal.forms import EEE
from genlearn.learning.clusters.partitions import Partitions
from genlearn.learning.clusters.races import Cell, Entry, Track
from genlearn.models.joint import Joint

# The numbers of components that "auto" tries, until two in a row do not improve the BIC.
LADDER = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20)
# A choice among forms always fills the table as far as mclust does.
_FIRST_RUNGS = 9
_GLANCE, _LEG, _MOST_LEGS, _MOST_HOPEFUL = 6, 12, 5, 12
# A run goes on if, at its pace, it would come within this margin of the best BIC in so many steps.
_MARGIN, _HORIZON = 10.0, 40
# In microseconds a step: the work of one race, and that of a round of starts.
_RACE, _ROUND = 4000, 16_000
# For each round among several forms: how many cells take part, and their most starts.
_ROUNDS = ((14, 3), (5, 8), (2, 12))
_SPREAD_FORMS = 7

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
        self._round = _ROUND if len(self.forms) > 1 else _RACE
        self._rng = np.random.default_rng(seed)

    def ranked(self) -> list[Entry]:
        """The best run of each cell, by BIC and with the unsound ones last."""
        best = (own[0] for own in self.runs.values())
        return sorted(best, key=lambda entry: (not entry.sound, entry.bic))

    def _races(self, starts: Iterable[Start]) -> list[list[Start]]:
        races: list[list[Start]] = []
        for _, own in itertools.groupby(
            sorted(starts, key=lambda start: start[0].form.code), lambda start: start[0].form
        ):
            work = np.inf
            for start in own:
                if (work := work + self.track.work(start[0])) > _RACE:
                    races.append([])
                    work = self.track.work(start[0])
                races[-1].append(start)
        return races

    def _run(self, starts: Sequence[Start], steps: int) -> None:
        steps, races = min(steps, self.options.max_iter), self._races(starts)
        # Lighter steps are mostly the interpreter's work, and gain nothing from threads.
        heavy = sum(self.track.work(cell) for cell, _ in starts) > len(races) * _RACE / 4
        threads = self.n_threads if heavy else 1
        for entries in ordered_map(lambda race: self.track.race(race, steps), races, threads):
            self.advance()
            for entry in entries:
                self._keep(entry)

    def _keep(self, entry: Entry) -> None:
        own = sorted([*self.runs.get(entry.cell, []), entry], key=_rank)
        # Runs that have come to the same maximum need not both go on.
        rest = [b for a, b in itertools.pairwise(own) if abs(b.merit - a.merit) > 1e-3]
        # A young run that is still climbing may pass an old one.
        rest.sort(key=lambda run: (not run.sound, run.merit - _LEG * run.pace))
        self.runs[entry.cell] = [own[0], *rest[: max(2, self._tried[entry.cell] // 8)]]

    def _fresh(self, cell: Cell, count: int) -> list[Start]:
        numbers = range(
            self._tried[cell], self._tried[cell] + (count if cell.k > 1 else min(count, 1))
        )
        self._tried[cell] += len(numbers)
        least = self.track.recipe.least_rows(cell.form, self.track.mass)
        return [(cell, self.partitions.fresh(cell.k, own, least, self._rng)) for own in numbers]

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
            return 4 if cell.form == EEE and work < _RACE / 2 else 1
        return int(np.clip(_RACE / work, 1, 3))

    def _explore(self) -> None:
        while cells := self._untried():
            starts = [own for cell in cells for own in self._fresh(cell, self._first_starts(cell))]
            if len(self.forms) == 1 and self.options.n_init == "auto":
                starts += [own for cell in cells for own in self._nearby(cell, 1)]
            self._run(starts, _GLANCE if len(self.forms) > 1 else _LEG)

    def _nearby(self, cell: Cell, count: int) -> list[Start]:
        """Starts from itself, and from the best cells of its size or one component apart."""
        if cell.k == 1 or not self.runs:
            return []
        ranked, make = self.ranked(), self.partitions
        others = [own for own in ranked if own.cell != cell]
        same, fewer, more = (
            [own.parts for own in others if own.cell.k == cell.k + gap] for gap in (0, -1, 1)
        )
        itself = [own.parts for own in ranked if own.cell == cell]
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
        self._run(starts, _GLANCE + 2)

    def _descend(self) -> None:
        """Join the best run's parts, down to two. Many components may only be tiling a few."""
        (form, size), parts = (best := self.ranked()[0]).cell, best.parts
        starts: list[Start] = []
        for k in range(size - 1, 1, -1):
            parts = self.partitions.joined(parts, k, self._rng)
            if (cell := Cell(form, k)) in self.runs and self.track.work(cell) < _RACE:
                starts.append((cell, parts))
        self._run(starts, _GLANCE)

    def _follow(self) -> None:
        """Look beside the best cell for as long as that changes its size."""
        while self.options.n_init == "auto" and self.ranked()[0].cell.k not in self._followed:
            self._improve(2, 4, fresh=False)
            self._polish(1)
            self._spread(1)
            self._explore()

    def _spread(self, n_sizes: int) -> None:
        """Try the best partition of each of the best sizes under the best forms, if it is new."""
        forms = list(dict.fromkeys(own.cell.form for own in self.ranked() if own.cell.k > 1))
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
        self._run(starts, _GLANCE)

    def _polish(self, legs: int) -> None:
        """Go on with the runs that might yet be the best, or with all if there is one cell."""
        budget = legs * _RACE
        for _ in range(min(legs, self.options.max_iter // _LEG)):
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
            hopeful.sort(key=lambda entry: entry.bic - _LEG * entry.pace)
            work = np.cumsum([self.track.work(entry.cell) for entry in hopeful])
            hopeful = hopeful[: np.clip(np.searchsorted(work, _ROUND / 2), 2, _MOST_HOPEFUL)]
            for entry in hopeful:
                self.runs[entry.cell] = [own for own in self.runs[entry.cell] if own is not entry]
            self._run([(entry.cell, entry.joint) for entry in hopeful], _LEG)
            if (budget := budget - work[len(hopeful) - 1]) < 0:
                return

    def _finish(self) -> None:
        self._polish(_MOST_LEGS)
        while self._untried():
            self._explore()
            self._polish(_MOST_LEGS)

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
