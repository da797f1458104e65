"""Completing rows a column at a time, so that they keep their links.

Draws and fills are both this. A model proposes a column's values; those that the links rule out
are moved to where they are possible; and whatever then follows from them is worked out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.rules.base import Limits, Link


def _roughness(link: Link) -> tuple[bool, float]:
    """The most exact rule speaks first. One that follows from others adds up their rounding."""
    return not link.text, link.roughness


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
                waiting += [other for other in self.touching[j] if other not in (link, *waiting)]

    def of_kind(self, j: int, kind: Any) -> list[Any]:
        return [link for link in self.touching.get(j, ()) if isinstance(link, kind)]

    def commit(self, j: int, proposed: Floats) -> None:
        """Settle the open cells of column `j` on `proposed`, or on the like that is possible."""
        at = np.flatnonzero(np.isnan(self.rows[:, j]))
        if not len(at):
            return
        x, links = proposed[at], self.touching.get(j, ())
        repairs = dict.fromkeys(repair for link in links for repair in link.repairs)
        for repair in sorted(repairs, key=lambda repair: repair.stage):
            x = repair.apply(self, j, at, x)
        self.rows[at, j] = x
        self._deduce(list(links))
