"""The posterior probability that each cell is wrong, under a contamination model.

A cell is either drawn from its conditional or spoilt by one of a few kinds of error. Suspects are
hidden and all is learnt again, with the rates of error that the first pass found.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.io.sources.base import Block, Surveyor
from genlearn.model.cleaning.conditionals import (
    CellForecast,
    HeldOutConditionals,
    NumberForecast,
)
from genlearn.model.cleaning.margins import Axis, mirrored, on_grid
from genlearn.model.cleaning.slips import CODE, SLIPS, UNEXPLAINED, ErrorModel
from genlearn.model.cleaning.spelling import misspellings
from genlearn.rules.base import Link
from genlearn.rules.date_part import DatePart
from genlearn.rules.exceptions import exceptions, is_formula, links_with_exceptions
from genlearn.rules.links import Links, with_labels
from genlearn.rules.lookup import Lookup
from genlearn.table.meanings.codes import Codes, tags_of
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Schema
from genlearn.table.survey import limits_of

UNUSUAL_ROW = "one of several unusual cells in its row"
TOP_CODE = "a code in rows that are alike, perhaps for the largest values"
FEWEST_VALUES = 30
# Cells with this probability of being wrong are worth a look.
LISTED = 0.3
_SUSPECT, _SURE = 0.5, 0.9
_ROUNDS, _BLOCK_ROWS, _LIFT_A_ROW = 3, 4096, 10
_WRONG_LEVEL_PRIOR, _SWAP_PRIOR = 2e-4, 2e-5
# A code in more of a column's cells is a state, such as "never", that no guess should replace.
_COMMON_CODE = 0.25
# Where a formula is broken, its result is so many times likelier to be wrong than an input.
_DERIVED_ODDS = 20.0
_CHANCE = 1e-4


@dataclass(eq=False)
class Verdicts:
    """For each cell: the probability that it is wrong, why, and what it should be or NaN."""

    scores: Floats
    reasons: np.ndarray
    repairs: Floats

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape), np.full(shape, UNEXPLAINED, object), np.full(shape, np.nan))

    def set(self, at: object, score: object, reason: object, repair: object = np.nan) -> None:
        for array, value in (self.scores, score), (self.reasons, reason), (self.repairs, repair):
            array[at] = value  # type: ignore[call-overload]


def _have_more_in_common(cells: Floats, widths: Ints, rows: Ints, j: int) -> bool:
    """Whether another column tells these rows from the rest. Errors strike rows at random."""
    for k in np.delete(np.arange(len(widths)), j):
        column = cells[:, k]
        every, some = np.sort(column[~np.isnan(column)]), column[rows][~np.isnan(column[rows])]
        if len(some) < 3:
            continue
        # The chance that so many of the rows fall on the level, or in the range, that they share.
        if widths[k]:
            low = high = np.bincount(some.astype(np.int64)).argmax()
        else:
            low, high = np.quantile(some, [0.1, 0.9], method="nearest")
        share = ((every >= low) & (every <= high)).mean()
        inside = ((some >= low) & (some <= high)).sum() - (1 if widths[k] else 2)
        if stats.binom.sf(inside - 1, len(some), share) < _CHANCE / len(widths):
            return True
    return False


class Judge:
    """Judges the cells of `rows`, which are a whole table."""

    def __init__(self, rows: Block, schema: Schema, seed: int, n_threads: int | None) -> None:
        self.rows, self.schema, self.seed, self.n_threads = rows, schema, seed, n_threads
        self.cells, self.columns = rows.cells, schema.columns
        filled = {j: column[~np.isnan(column)] for j, column in enumerate(self.cells.T)}
        self.values = {
            j: filled[j]
            for j, column in enumerate(self.columns)
            if column.kind != "category" and len(filled[j]) >= FEWEST_VALUES and np.ptp(filled[j])
        }
        self.axes = {
            j: Axis.of(values, TIME_UNITS.get(self.columns[j].dtype))
            for j, values in self.values.items()
        }
        self.misspelt = {
            j: misspellings(column, self.cells[:, j])
            for j, column in enumerate(self.columns)
            if column.kind == "category"
        }
        self.verdicts, self.links = Verdicts.none(self.cells.shape), Links()
        self.row_scores = np.zeros(len(self.cells))

    def run(self) -> Self:
        suspects = self._screened()
        for _ in range(2):
            self._learn(suspects)
            self.verdicts = Verdicts.none(self.cells.shape)
            self._judge_spellings()
            for start in range(0, len(self.cells), _BLOCK_ROWS):
                self._judge_rows(np.arange(start, min(start + _BLOCK_ROWS, len(self.cells))))
            self._judge_swaps()
            suspects = self.verdicts.scores >= _SUSPECT
        self._spare_unusual_rows()
        self._judge_codes()
        self._judge_links()
        self._complete_repairs()
        self.row_scores = np.maximum(self.row_scores, self.verdicts.scores.max(axis=1))
        return self

    def _screened(self) -> Bools:
        """First suspects: misspellings, and far values whose rows have nothing else in common."""
        suspects = np.zeros(self.cells.shape, bool)
        for j, axis in self.axes.items():
            suspects[:, j] = axis.detached(self.cells[:, j]) | mirrored(self.cells[:, j])
        for j, found in self.misspelt.items():
            suspects[:, j] = np.isin(self.cells[:, j], [each.level for each in found])
        rest = np.where(suspects, np.nan, self.cells)
        for j, axis in self.axes.items():
            rows = np.flatnonzero(suspects[:, j])
            rows = rows[np.argsort(self.cells[rows, j])]
            gaps = np.flatnonzero(np.diff(axis.scores(self.cells[rows, j])) > 2 + len(rows) / 20)
            for cluster in np.split(rows, gaps + 1):
                if _have_more_in_common(rest, self.schema.widths, cluster, j):
                    suspects[cluster, j] = False
        return suspects

    def _learn(self, suspects: Bools) -> None:
        rows = self.rows._replace(cells=np.where(suspects, np.nan, self.cells))
        self.conditionals = HeldOutConditionals(
            rows, self.schema.widths, self.axes, self.seed, self.n_threads
        )
        self.errors = {}
        for j, values in self.values.items():
            found = Counter(self.verdicts.reasons[self.verdicts.scores[:, j] >= _SURE, j])
            # A cell is no evidence for its own kind of error.
            rates = {reason: (count - 1) / len(values) for reason, count in found.items()}
            self.errors[j] = ErrorModel(values[:5000], self.columns[j].dtype in TIME_UNITS, rates)

    def _share(self, j: int, codes: Floats) -> Floats:
        column = self.cells[:, j]
        counts = np.bincount(column[~np.isnan(column)].astype(np.int64), minlength=1)
        return np.asarray(counts[np.nan_to_num(codes).astype(np.int64)] / max(counts.sum(), 1))

    def _judge_spellings(self) -> None:
        """A level's rows must also look like those of the level that it is taken for."""
        for j, found in self.misspelt.items():
            wrong = np.flatnonzero(np.isin(self.cells[:, j], [each.level for each in found]))
            if not len(wrong):
                continue
            forecast = self.conditionals.forecasts(self.cells[wrong], wrong)[j]
            for level, meant, odds in found:
                has, codes = self.cells[wrong, j] == level, np.full(len(wrong), float(meant))
                right = np.flatnonzero(self.cells[:, j] == meant)[:100]
                usual = self.conditionals.forecasts(self.cells[right], right)[j]
                ratio = forecast.density(codes)[has].mean()
                ratio /= np.median(usual.density(self.cells[right, j]))
                odds *= np.clip(ratio**2, 0.1, 1)
                self.verdicts.set((wrong[has], j), odds / (1 + odds), "misspelt", meant)

    def _odds(self, cells: Floats, rows: Ints) -> Verdicts:
        """With odds for scores: each cell's, if the rest of its row is right."""
        found = Verdicts.none(cells.shape)
        for j, forecast in self.conditionals.forecasts(cells, rows).items():
            x = cells[:, j]
            if isinstance(forecast, NumberForecast):
                likelihood, found.reasons[:, j], found.repairs[:, j] = self.errors[j].explain(
                    forecast, x
                )
                odds = likelihood / forecast.density(x) * (not forecast.axis.sparse)
            else:
                # A few rows can't show that their level never comes with some others.
                share = self._share(j, x)
                most = _LIFT_A_ROW * share * len(self.cells)
                odds = _WRONG_LEVEL_PRIOR * np.minimum(share / forecast.density(x), most)
            found.scores[:, j] = np.minimum(np.nan_to_num(odds), 1e200)
        return found

    def _judge_rows(self, rows: Ints) -> None:
        """One wrong cell makes its neighbours look wrong, so the worst is hidden, and so on."""
        verdicts, rounds = self.verdicts, []
        hidden = verdicts.scores >= _SUSPECT
        for _ in range(_ROUNDS):
            found = self._odds(np.where(hidden[rows], np.nan, self.cells[rows]), rows)
            rounds.append((rows, found))
            worst, odd = found.scores.argmax(axis=1), found.scores.max(axis=1) > 1
            hidden[rows[odd], worst[odd]] = True
            if not len(rows := rows[odd]):
                break
        self.row_scores[rounds[0][0]] = 1 - 1 / (1 + rounds[0][1].scores.sum(axis=1))
        for rows, found in rounds:
            # A cell that is wrong in its own right is no rival explanation of the worst one.
            worst = np.arange(len(self.columns)) == found.scores.argmax(axis=1)[:, None]
            rivals = np.where(hidden[rows] & ~worst, 0.0, found.scores)
            scores = rivals / (1 + rivals.sum(axis=1, keepdims=True))
            at, j = np.nonzero(scores > verdicts.scores[rows])
            verdicts.set((rows[at], j), scores[at, j], found.reasons[at, j], found.repairs[at, j])

    def _without(self, rows: Ints, *cells: Ints | int) -> dict[int, CellForecast]:
        """The forecasts of those rows, given neither these cells nor the sure errors."""
        seen = np.where(self.verdicts.scores[rows] >= _SURE, np.nan, self.cells[rows])
        for j in cells:
            seen[np.arange(len(rows)), j] = np.nan
        return self.conditionals.forecasts(seen, rows)

    def _swap_candidates(self) -> Ints:
        """Lines of a row, a suspect number, and another whose value would suit it and back."""
        found = [np.empty((0, 3), np.int64)]
        for j, axis in self.axes.items():
            rows = np.flatnonzero(self.verdicts.scores[:, j] >= 0.05)
            for k, other in self.axes.items():
                types = {self.columns[j].dtype, self.columns[k].dtype}
                if len(rows) and k != j and (len(types) == 1 or not types & set(TIME_UNITS)):
                    x, y = self.cells[rows, j], self.cells[rows, k]
                    fits = ~axis.outlying(y) & ~other.outlying(x) & (abs(x - y) > 0)
                    fits &= on_grid(y, axis.step) & on_grid(x, other.step)
                    found.append(np.column_stack(np.broadcast_arrays(rows[fits], j, k)))
        return np.concatenate(found)

    def _judge_swaps(self) -> None:
        rows, first, second = self._swap_candidates().T
        if not len(rows):
            return
        forecasts, pair = self._without(rows, first, second), np.array([first, second])
        values = self.cells[rows, pair]
        swapped, right, wrong = np.ones((3, *pair.shape))
        for j in np.unique(pair).tolist():
            forecast, has = forecasts[j], (pair == j)
            assert isinstance(forecast, NumberForecast)
            held, other = np.where(has[0], values, values[::-1])
            for out, found in (
                (swapped, forecast.density(other)),
                (right, forecast.density(held)),
                (wrong, self.errors[j].explain(forecast, held).likelihood),
            ):
                np.copyto(out, found, where=has)
        swap = _SWAP_PRIOR * swapped.prod(axis=0)
        shares = swap / (swap + (right + wrong).prod(axis=0) + 1e-300)
        scores = 1 - right.prod(axis=0) / (swap + (right + wrong).prod(axis=0) + 1e-300)
        best = np.argsort(-shares)[: np.count_nonzero(shares > _SUSPECT)]
        for at in best[np.unique(rows[best], return_index=True)[1]]:
            reasons = [f"swapped with {self.columns[j].name}" for j in pair[::-1, at]]
            self.verdicts.set((rows[at], pair[:, at]), scores[at], reasons, values[::-1, at])

    def _spare_unusual_rows(self) -> None:
        """Errors seldom meet, so a row with several odd numbers is likelier a rare one."""
        verdicts = self.verdicts
        odd = (verdicts.scores >= _SUSPECT) & (self.schema.widths == 0)
        odd[odd] = [not reason.startswith("swapped") for reason in verdicts.reasons[odd]]
        expected = len(odd) * stats.poisson.sf(odd.sum(axis=1) - 1, odd.sum() / len(odd))
        spared = odd & ((odd.sum(axis=1) > 1) & (expected < 0.1))[:, None]
        verdicts.set(spared, _SUSPECT, UNUSUAL_ROW)

    def _judge_codes(self) -> None:
        for j in np.flatnonzero(self.schema.widths == 0):
            coded = tags_of(self.cells[:, j]) > 0
            if coded.mean() <= _COMMON_CODE:
                self.verdicts.set((coded, j), 1 - 1e-3, CODE)
                self._spare_top_codes(int(j))
            odd = (self.verdicts.reasons[:, j] == UNEXPLAINED) & (
                self.verdicts.scores[:, j] > _SURE
            )
            values, counts = np.unique(self.cells[odd, j], return_counts=True)
            self.verdicts.reasons[odd & np.isin(self.cells[:, j], values[counts > 2]), j] = CODE

    def _spare_top_codes(self, j: int) -> None:
        """A high code in rows that are alike may mean "this or more", which a guess would lose."""
        tags = tags_of(self.cells[:, j])
        for meaning in (m for m in self.columns[j].meanings if isinstance(m, Codes)):
            for tag, code in enumerate(meaning.codes, 1):
                rows = np.flatnonzero(tags == tag)
                if code > 0 and _have_more_in_common(self.cells, self.schema.widths, rows, j):
                    self.verdicts.set((rows, j), _SUSPECT, TOP_CODE)

    def _deduced(self, links: Links, cells: Floats) -> Floats:
        return links.deduce(cells, self.limits) if len(cells) else cells

    def _judge_links(self) -> None:
        verdicts = self.verdicts
        trusted = self.rows._replace(cells=np.where(verdicts.scores >= _SURE, np.nan, self.cells))
        self.limits = limits_of(self.schema, Surveyor(self.schema)(trusted))
        self.links = links_with_exceptions(trusted, self.schema, np.random.default_rng(self.seed))
        for link in self.links.listed:
            if is_formula(link):
                # A value that a formula bears out is no slip, however rare it is.
                whole = ~np.isnan(self.cells[:, link.cells]).any(axis=1)
                kept = whole & ~link.broken(with_labels(self.cells, None))
                kept &= (self.cells[:, link.cells] != 0).all(axis=1)
                verdicts.scores[np.ix_(np.flatnonzero(kept), np.array(link.cells))] *= 0.01
        for link in self.links.listed:
            sure = verdicts.scores >= _SURE
            broken = exceptions(link, np.where(sure, np.nan, self.cells))
            if len(rows := np.flatnonzero(broken & ~sure[:, link.cells].any(axis=1))):
                self._judge_breaches(link, rows)

    def _judge_breaches(self, link: Link, rows: Ints) -> None:
        """Share the blame among a link's cells, by how likely the row is with each put right."""
        forecasts, cells = self._without(rows, *link.cells), self.cells[rows]
        weights, repairs = np.ones((2, len(link.cells), len(rows)))
        for at, j in enumerate(link.cells):
            x, repaired = cells[:, j], cells.copy()
            repaired[:, j] = np.nan
            repaired = self._deduced(Links((link,)), repaired)
            repairs[at] = true = repaired[:, j]
            weights[at] = _DERIVED_ODDS if j == link.derived else 1.0
            weights[at] *= 0.01 ** self.links.broken(repaired).sum(axis=0)
            if j in self.axes:
                ratio = forecasts[j].density(true) / forecasts[j].density(x)
                axis = self.axes[j]
                slipped = [np.isclose(x, true * s.factor) for s in SLIPS if s.keeps_digits]
                ratio *= np.where(np.any(slipped, axis=0), 1000, 1)
                ratio *= np.where(on_grid(true, axis.step) | (j == link.derived), 1, 0.01)
                weights[at] *= np.nan_to_num(ratio, nan=1.0)
        # A formula has no true exceptions, a lookup may have a few, and an order may be a habit.
        belief = 0.995 if is_formula(link) else 0.8
        if isinstance(link, Lookup | DatePart):
            belief = 1 - 4 * len(rows) / len(self.cells)
        for j, score, repair in zip(link.cells, weights / weights.sum(0), repairs, strict=True):
            more = belief * score > self.verdicts.scores[rows, j]
            reason = f"breaks {link.text}"
            self.verdicts.set((rows[more], j), belief * score[more], reason, repair[more])
        self.row_scores[rows] = np.maximum(self.row_scores[rows], belief)

    def _complete_repairs(self) -> None:
        """What a link gives comes first, then an explanation's value, then the best guess."""
        verdicts = self.verdicts
        rows = np.flatnonzero((verdicts.scores >= LISTED).any(axis=1))
        if not len(rows):
            return
        scores = verdicts.scores[rows]
        wrong = (scores >= _SUSPECT) | (scores == scores.max(axis=1, keepdims=True))
        seen, repairs = np.where(wrong, np.nan, self.cells[rows]), verdicts.repairs[rows]
        deduced = self._deduced(self.links, seen)
        # A link with rounding in it would blur the digits that a slip has kept.
        exact = wrong & ~np.isnan(deduced) & ~np.isclose(deduced, repairs, rtol=0.01, atol=0)
        repairs[exact] = deduced[exact]
        seen = np.where(scores > _SUSPECT, np.nan, self.cells[rows])
        for j, forecast in self.conditionals.forecasts(seen, rows).items():
            repairs[:, j] = np.where(np.isnan(repairs[:, j]), forecast.guess(), repairs[:, j])
        verdicts.repairs[rows] = repairs
