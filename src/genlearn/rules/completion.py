"""Completing rows a column at a time, so that they keep their links.

Draws and fills are both this. A model proposes a column's values; those that the links rule out
are moved to where they are possible; and whatever then follows from them is worked out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.rules.base import (
    Blank,
    Identity,
    Keyed,
    Limits,
    LinearLink,
    Link,
    Lookup,
    Order,
    rounded,
)


def _roughness(link: Link) -> tuple[bool, float]:
    """The most exact rule speaks first. One that follows from others adds up their rounding."""
    return not link.text, link.tolerance if isinstance(link, Identity) else 0.0


class Completion:
    """`rows`, changed in place, have NaN for what is still open, and their class last.

    With `rng` the values are draws, and else best guesses. `given` marks the cells that cannot be
    empty. `hidden` marks those that will be: they get a value, but no order holds for it.
    """

    def __init__(
        self, links: Sequence[Link], rows: Floats, limits: Limits, rng: np.random.Generator | None
    ) -> None:
        self.rows, self.limits, self.rng = rows, limits, rng
        self.given, self.hidden = ~np.isnan(rows), np.zeros(rows.shape, bool, order="F")
        self.touching: dict[int, list[Link]] = {}
        for link in links:
            for j in link.cells:
                self.touching.setdefault(j, []).append(link)
        self._deduce(list(links))

    def _deduce(self, waiting: list[Link]) -> None:
        while waiting:
            waiting.remove(link := min(waiting, key=_roughness))
            for j in link.deduce(self.rows, self.limits):
                waiting += [own for own in self.touching[j] if own not in (link, *waiting)]

    def _of_kind(self, j: int, kind: Any) -> list[Any]:
        return [link for link in self.touching.get(j, ()) if isinstance(link, kind)]

    def reach(self, j: int, used: set[Link] | None = None) -> tuple[Floats, Floats]:
        """In each row, the ends between which number `j` leaves the linear links a solution."""
        used, limit, n = set() if used is None else used, self.limits[j], len(self.rows)
        low, high = np.full(n, limit.low), np.full(n, limit.high)
        # No path comes back through a link of this cell.
        links = [link for link in self._of_kind(j, LinearLink) if link not in used]
        used.update(links)
        for link in links:
            least, most = (np.full(n, end - link.constant) for end in link.span)
            for other, weight in zip(link.cells, link.weights, strict=True):
                if other != j:
                    ends = self._known_or_reach(other, used)[:: 1 if weight > 0 else -1]
                    least, most = least - weight * ends[1], most - weight * ends[0]
            weight = link.weights[link.cells.index(j)]
            if isinstance(link, Order) and link.strict:
                least = least + max(abs(weight) * limit.unit / 2, 1e-9)
            first, last = (least / weight, most / weight)[:: 1 if weight > 0 else -1]
            binds = True if isinstance(link, Identity) else ~self.hidden[:, link.cells].any(axis=1)
            np.fmax(low, first, out=low, where=binds)
            np.fmin(high, last, out=high, where=binds)
        if limit.step:
            low = np.ceil(low / limit.unit - 1e-4) * limit.step / limit.scale
            high = np.floor(high / limit.unit + 1e-4) * limit.step / limit.scale
        return low, high

    def _known_or_reach(self, j: int, used: set[Link]) -> tuple[Floats, Floats]:
        known = self.rows[:, j]
        if not (unknown := np.isnan(known)).any():
            return known, known
        low, high = self.reach(j, used)
        return np.where(unknown, low, known), np.where(unknown, high, known)

    def _within_reach(self, j: int, at: Ints, x: Floats) -> Floats:
        limit, (low, high) = self.limits[j], (end[at] for end in self.reach(j))
        if self.rng is not None:
            # As at a column's limits, reflection keeps values from piling up on the end.
            x = np.where(x < low, 2 * low - limit.unit - x, x)
            x = np.where(x > high, 2 * high + limit.unit - x, x)
        if self.rng is not None or self._of_kind(j, Identity):
            x = rounded(x, limit)
        return np.where(low <= high, np.clip(x, low, high) + 0.0, x)

    def _among_keys(self, j: int, at: Ints, x: Floats) -> Floats:
        """Keys that the table had, and that agree with what their rows already hold."""
        links = [link for link in self._of_kind(j, Keyed) if link.cells[0] == j]
        if not links:
            return x
        fullest = max(links, key=lambda link: len(link.keys))
        known = ~np.isnan(fullest.keys)
        keys, counts = fullest.keys[known], fullest.counts[known]
        if j in self.limits and any(isinstance(link, Lookup) for link in links):
            x = np.where(np.isnan(x), x, keys[_nearest(keys, x)])
        held = np.column_stack([self._held(link, at) for link in links])
        said = np.column_stack([link.value_of(x) for link in links])
        wrong = np.flatnonzero((abs(said - held) > 0).any(axis=1) & ~np.isnan(x))
        table, x = np.column_stack([link.value_of(keys) for link in links]), x.copy()
        cases, case_of = np.unique(np.nan_to_num(held[wrong], nan=np.inf), False, True, axis=0)
        for number, case in enumerate(np.where(np.isinf(cases), np.nan, cases)):
            some, fits = wrong[case_of.ravel() == number], ~(abs(table - case) > 0).any(axis=1)
            if fits.any():
                x[some] = self._chosen(keys[fits], counts[fits], len(some))
        return x

    def _held(self, link: Keyed, at: Ints) -> Floats:
        """What these rows hold of the link's value; NaN where that is open."""
        cell = link.cells[1]
        if isinstance(link, Blank):
            return np.where(self.given[at, cell], 0.0, np.nan)
        return np.asarray(self.rows[at, cell])

    def _chosen(self, keys: Floats, counts: Floats, n: int) -> Floats:
        if self.rng is None:
            return np.full(n, keys[counts.argmax()])
        return self.rng.choice(keys, n, p=counts / counts.sum())

    def commit(self, j: int, proposed: Floats) -> None:
        """Settle the open cells of column `j` on `proposed`, or on the like that is possible."""
        at = np.flatnonzero(np.isnan(self.rows[:, j]))
        if not len(at):
            return
        x = proposed[at]
        for link in self._of_kind(j, Lookup):
            if link.cells[1] == j and np.isnan(x).any():
                # A key that never came with a value takes its neighbour's.
                told = ~np.isnan(link.values)
                near = link.values[told][_nearest(link.keys[told], self.rows[at, link.cells[0]])]
                x = np.where(np.isnan(x), near, x)
        if self._of_kind(j, LinearLink):
            x = self._within_reach(j, at, x)
        self.rows[at, j] = self._among_keys(j, at, x)
        self._deduce(list(self.touching.get(j, ())))


class Misfits:
    """Says which values of a cell the links rule out, for a model that can draw them again."""

    def __init__(self, completion: Completion, j: int) -> None:
        links = completion.touching.get(j, ())
        self.rows = completion.rows
        self.ends = completion.reach(j) if j in completion.limits else None
        self.lookups = [own for own in links if isinstance(own, Lookup) and own.cells[0] == j]

    def __call__(self, at: Ints, x: Floats) -> Bools:
        wrong = np.zeros(len(at), bool)
        if self.ends is not None:
            wrong |= (x < self.ends[0][at]) | (x > self.ends[1][at])
        for link in self.lookups:
            wrong |= abs(link.value_of(x) - self.rows[at, link.cells[1]]) > 0
        return wrong


def _nearest(ascending: Floats, x: Floats) -> Ints:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, x)
