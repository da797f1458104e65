"""The part that draws rows which keep their links and have a table's missing cells."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import show_all
from genlearn.core.records import record
from genlearn.mixture.joint import Condition, Given
from genlearn.model.abilities import Draw, RowDrawer, learnt_from
from genlearn.model.density import Mixture
from genlearn.model.synthesis.calibration import SURPLUS, Calibration
from genlearn.model.synthesis.chain import ChainStep, Drawing, WideLayout
from genlearn.rules.base import LABEL, Limits, rounded
from genlearn.rules.completion import Completion
from genlearn.rules.links import with_labels

# From a count and a random stream to rows as links see them, of which some may be unfit.
_Propose = Callable[[int, np.random.Generator], Floats]

# The chain meets conditions by filtering, if this share passes. Larger trials settle close calls.
_COMMON, _TRIAL_ROWS = 0.002, (1000, 4000, 32_000)
_MOST_ROUNDS, _LEAST_ROUND, _LARGEST_ROUND = 500, 256, 32_768


@record("synthesizer", n_rows=">=0")
@dataclass(frozen=True, eq=False)
class Synthesizer(RowDrawer):
    """Draws from the `chain` if there is one, and else from `mixture`, a density of wide rows.

    The mixture has exact conditionals, so it also meets conditions too rare for the chain.
    The `calibration` chooses among the chain's rows. The chain learnt from `n_rows`, if known.
    """

    layout: WideLayout
    mixture: Mixture
    chain: tuple[ChainStep, ...] = ()
    calibration: Calibration | None = None
    n_rows: int = 0

    def check(self, widths: Ints, n_classes: int) -> None:
        self.layout.check(widths, n_classes)
        wide = self.layout.widths(widths)
        self.mixture.check(wide, n_classes)
        for step in self.chain:
            step.check(self.layout, np.append(wide, n_classes))
        if self.calibration is not None:
            self.calibration.check(len(wide) + 1)

    def with_priors(self, priors: Floats) -> Self:
        return dataclasses.replace(self, mixture=self.mixture.with_priors(priors))

    def facts(self) -> dict[str, Any]:
        facts = {"generator": self.generator} | learnt_from(self.n_rows)
        return facts if len(self.mixture.priors) == 1 else {}

    @property
    def generator(self) -> str:
        return "chain" if self.chain else "mixture"

    def families(self, width: int) -> dict[int, str]:
        return {step.cell: "boosted trees" if step.value else "link" for step in self.chain}

    def block_rows(self, width: int) -> int:
        return min(super().block_rows(self.layout.size), 16_384)

    def _fit(self, given: Given, rows: Floats) -> Bools:
        """Which rows keep the links and meet the conditions, with possible values."""
        fit, rules = np.ones(len(rows), bool), self.layout.links.rules
        for rule in rules:
            if given.empty or rule not in self.layout.links.blanks:
                fit &= ~rule.broken(rows)
        for j in set(self.layout.links.order) & set(given.limits):
            limit, x = given.limits[j], rows[:, j]
            fit &= ~((x < limit.low) | (x > limit.high) | (abs(rounded(x, limit) - x) > 0))
        # A link may move a time to an hour at which nothing happens, but so may a condition.
        for j in set(self.layout.links.order) & set(self.layout.derived.cells):
            if not given.conditions.keys() & {j, *self.layout.links.linked_to(j)}:
                fit &= np.isnan(rows[:, j]) | ~self.layout.derived.unusual(j, rows[:, j])
        for j, condition in given.conditions.items():
            x, allowed = rows[:, j], condition.allowed
            if isinstance(allowed, tuple):
                met = (x >= allowed[0]) & (x <= allowed[1])
            else:
                met = np.isin(x, np.flatnonzero(allowed))
            fit &= met | (np.isnan(x) & (condition.option == "bounds"))
        return fit

    def _through_chain(
        self, limits: Limits, empty: bool, labels: Floats, rng: np.random.Generator
    ) -> Floats:
        if self.calibration is None:
            return Drawing(self.layout, limits, empty, labels, rng).through(self.chain)
        # Choosing one row of two would not give each its chance, so a few are the first of more.
        wanted = np.resize(labels, max(len(labels), _LEAST_ROUND))
        candidates = np.resize(wanted, int(SURPLUS * len(wanted)))
        drawing = Drawing(self.layout, limits, empty, candidates, rng)
        rows = drawing.through(self.chain)
        return rows[self.calibration.chosen(drawing.seen, wanted, rng)[: len(labels)]]

    def _from_chain(self, given: Given) -> _Propose | None:
        # The filter sees to the conditions. Reflecting values into them would bias the rows.
        limits = {
            j: limit._replace(low=-np.inf, high=np.inf) if j in given.conditions else limit
            for j, limit in given.limits.items()
        }
        shares = self.mixture.priors * (given.labels if given.by_class else 1)

        def propose(n: int, rng: np.random.Generator) -> Floats:
            labels = np.full(n, np.nan)
            if given.by_class:
                labels[:] = rng.choice(len(shares), n, p=shares / shares.sum())
            return self._through_chain(limits, given.empty, labels, rng)

        if not self.chain or not shares.any():
            return None
        return propose if not given.conditions or self._is_common(given, propose) else None

    def _is_common(self, given: Given, propose: _Propose) -> bool:
        for n in _TRIAL_ROWS:
            share = self._fit(given, propose(n, np.random.default_rng(0))).mean()
            if abs(share - _COMMON) > 2.5 * np.sqrt(_COMMON / n):
                break
        return bool(share >= _COMMON)

    def _proposer(self, given: Given) -> _Propose:
        return self._from_chain(given) or self._from_mixture(given)

    def _from_mixture(self, given: Given) -> _Propose:
        needed = [j for j, condition in given.conditions.items() if condition.option != "bounds"]
        # Where a link says when a cell is empty, its key sees to that.
        settled = {blank.cells[1] for blank in self.layout.links.blanks if blank.exact}
        filled = {
            self.layout.flags[j]: Condition(np.array([True, False]), *given.conditions[j][1:])
            for j in needed
            if j in self.layout.flags and j not in settled
        }
        labels = given.labels if given.by_class else np.ones(self.mixture.n_groups, bool)
        draw = self.mixture.sampler(
            given._replace(labels=labels, conditions=given.conditions | filled)
        )
        return lambda n, rng: self._completed(given, needed, *draw(n, rng), rng)

    def _completed(
        self, given: Given, needed: list[int], wide: Floats, labels: Ints, rng: np.random.Generator
    ) -> Floats:
        layout, links = self.layout, self.layout.links
        for j, limit in given.limits.items():
            limit.apply(wide[:, j])
            wide[:, j] = layout.placed(j, wide[:, j], wide, limit.low, limit.high)
        rows = with_labels(wide[:, : layout.width], labels if given.by_class else None)
        hidden = self._hidden(rows.copy(), wide, given.empty)
        rows[:, list(links.order)] = np.nan
        for spike, place in layout.spikes.items():
            if spike.rule is None and not given.conditions.keys() & links.linked_to(spike.cell):
                rows[wide[:, place] == 1, spike.cell] = spike.value
        completion = Completion(links.solvable, rows, given.limits, rng)
        completion.given[:], completion.hidden = False, hidden
        completion.given[:, needed] = given.empty
        order = self._order(given, wide)
        for at, j in enumerate(order):
            for spike, place in layout.spikes.items():
                rule = None if spike.rule is None else layout.equalities[spike.rule]
                if rule and j in rule.cells and j not in given.conditions:
                    equal = rule.counterpart(rows, j)
                    completion.commit(j, np.where(wide[:, place] == 1, equal, np.nan))
            slack = links.slack_to(j, order[:at] + links.following(order[:at]))
            if slack is None:
                completion.commit(j, wide[:, j])
            else:
                drawn = np.maximum(wide[:, layout.slacks[slack]], 0)
                completion.commit(j, layout.at_slack(slack, rows, j, drawn, wide))
        self._hidden(rows, wide, given.empty)
        for j in layout.parts.keys() - needed if given.empty else ():
            codes = layout.codes(j, wide)
            rows[:, j] = np.where(np.isnan(codes) & ~np.isnan(rows[:, j]), codes, rows[:, j])
        return rows

    def _order(self, given: Given, wide: Floats) -> list[int]:
        """The cells that are asked for come first, so that the others make way for them.

        That falls to the one with most values. A fee of a few fixed amounts keeps those.
        """
        links = self.layout.links
        derived = {rule.derived for rule in links.rules}
        solved = given.conditions.keys() & derived
        free = {j for cell in solved for j in links.linked_to(cell)} - derived
        variety = {j: len(np.unique(wide[:, j])) for j in free}
        return sorted(
            links.order, key=lambda j: (j not in given.conditions, j in derived, variety.get(j, 0))
        )

    def _hidden(self, rows: Floats, wide: Floats, empty: bool) -> Bools:
        """Empty the cells that flags and links say are empty, in place, and mark them."""
        hidden = np.zeros(rows.shape, bool, order="F")
        if empty:
            blanks, values = self.layout.links.blanks, rows.copy()
            for j, place in self.layout.flags.items():
                hidden[:, j] = wide[:, place] == 1
            rows[hidden] = np.nan
            for blank in blanks:
                j = blank.cells[1]
                hidden[:, j] = blank.empties(rows, hidden[:, j])
                rows[:, j] = np.where(hidden[:, j], np.nan, values[:, j])
        return hidden

    def _filtered(
        self, given: Given, propose: _Propose, n: int, rng: np.random.Generator
    ) -> Floats:
        parts, tried, found = [], 0, 0
        for _ in range(_MOST_ROUNDS):
            wanted = (n - found) * 1.2 * (tried + 1) / (found + 1)
            size = int(np.clip(wanted, _LEAST_ROUND, _LARGEST_ROUND)) if tried else max(n, 1)
            rows = propose(size, rng)
            parts.append(rows[self._fit(given, rows)])
            tried, found = tried + size, found + len(parts[-1])
            if found >= n:
                return np.concatenate(parts)[:n]
            if not found and tried > _LARGEST_ROUND:
                break
        asked = set(given.conditions)
        rules = [rule for rule in self.layout.links.listed if asked & set(rule.cells) or not asked]
        raise ValueError(
            f"{'given: no' if asked else 'No'} rows that keep the links could be drawn: "
            f"{show_all(rule.text for rule in rules or self.layout.links.listed)}. Widen the "
            "conditions and bounds, or fit with links=None."
        )

    def _in_classes(self, given: Given, n: int, rng: np.random.Generator) -> Floats:
        """An unfit row is replaced by one of its class, so that the classes keep their shares."""
        rows = self._proposer(given)(n, rng)
        unfit = np.flatnonzero(~self._fit(given, rows))
        labels = rows[unfit, LABEL]
        for label in np.unique(labels):
            of_class = given._replace(labels=np.arange(len(given.labels)) == label)
            at = unfit[labels == label]
            rows[at] = self._filtered(of_class, self._proposer(of_class), len(at), rng)
        return rows

    def sampler(self, given: Given) -> Draw:
        """Its rows are already possible."""
        given = given._replace(limits=dict(self.layout.capped(given.limits)))
        if given.by_class and not given.conditions:
            fit_rows: _Propose = functools.partial(self._in_classes, given)
        else:
            fit_rows = functools.partial(self._filtered, given, self._proposer(given))

        def draw(n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
            rows = fit_rows(n, rng)
            return np.asfortranarray(rows[:, :LABEL]), np.nan_to_num(rows[:, LABEL]).astype(
                np.int64
            )

        return draw
