"""Judging a table's cells by Bayes' rule, under a contamination model.

A cell is either drawn from its conditional or spoilt by one of a few kinds of error. Suspects are
hidden and all is learnt again, with the rates of error that the first pass found.
"""

import functools
import re
from collections import Counter
from typing import Self

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.threads import ordered_map
from genlearn.io.sources.base import Block, Surveyor
from genlearn.model.cleaning.conditionals import (
    CellForecast,
    HeldOutConditionals,
    NumberForecast,
)
from genlearn.model.cleaning.digits import Digits
from genlearn.model.cleaning.margins import Axis, mirrored, on_grid
from genlearn.model.cleaning.slips import CODE, SLIPS, UNEXPLAINED, ErrorModel
from genlearn.model.cleaning.sparing import (
    dismiss_coincidences,
    spare_extremes,
    spare_kinds_of_row,
    spare_top_codes,
    spare_unusual_rows,
)
from genlearn.model.cleaning.spelling import misspellings
from genlearn.model.cleaning.swaps import swap_odds, swapped_levels
from genlearn.model.cleaning.verdicts import LISTED, SURE, SUSPECT, Verdicts
from genlearn.rules.base import Link
from genlearn.rules.date_part import DatePart
from genlearn.rules.exceptions import (
    SHARP,
    are_systematic,
    exceptions,
    have_more_in_common,
    is_formula,
    links_with_exceptions,
    sharpness,
)
from genlearn.rules.links import Links, with_labels
from genlearn.rules.lookup import Lookup
from genlearn.rules.order import Order
from genlearn.table.meanings.codes import tags_of
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Schema
from genlearn.table.survey import limits_of

FEWEST_VALUES = 30
_DISTRUSTED, _CERTAIN = 0.1, 0.999
_ROUNDS, _BLOCK_ROWS, _LIFT_A_ROW = 3, 4096, 10
_WRONG_LEVEL_PRIOR, _SWAP_PRIOR = 2e-4, 1.5e-4
# A code in more of a column's cells is a state, such as "never", that no guess should replace.
_COMMON_CODE = 0.25
# Numbers that people choose for codes, such as -1, 888, 5000, 998 and 99.9.
_CODE_DIGITS = re.compile(r"-?(\d)\1*(0*|\.\1+)|-?9+\d")
# Where a formula is broken, its result is so many times likelier to be wrong than an input.
_DERIVED_ODDS = 20.0
# The share of numbers that the priors expect to be found wrong.
_USUAL_SHARE = 4e-4
# A cell with this share of the worst one's odds is a rival for the blame.
_RIVAL = 0.01
_MOST_ORDER_ODDS = 50.0
# The probability of an error where a formula is broken, two times are reversed, or another rule is.
_FORMULA, _REVERSED, _LOOSE_RULE = 0.995, 0.95, 0.8


class Judge:
    """Judges the cells of `rows`, which are a whole table."""

    def __init__(self, rows: Block, schema: Schema, seed: int, n_threads: int | None) -> None:
        self.rows, self.schema, self.seed, self.n_threads = rows, schema, seed, n_threads
        self.cells, self.columns = rows.cells, schema.columns
        filled = {j: column[~np.isnan(column)] for j, column in enumerate(self.cells.T)}
        self.axes = {
            j: Axis.of(filled[j], TIME_UNITS.get(column.dtype))
            for j, column in enumerate(self.columns)
            if column.kind != "category" and len(filled[j]) >= FEWEST_VALUES and np.ptp(filled[j])
        }
        self.misspelt = {
            j: misspellings(column, self.cells[:, j])
            for j, column in enumerate(self.columns)
            if column.kind == "category"
        }
        self.swapped = list(swapped_levels(self.columns, self.cells))
        self.verdicts, self.links = Verdicts.none(self.cells.shape), Links()
        self.row_scores = np.zeros(len(self.cells))
        self.breaches = np.zeros(self.cells.shape, bool)

    @property
    def listed(self) -> Bools:
        """The cells that are worth a look."""
        return np.asarray((self.verdicts.scores >= LISTED) | self.breaches)

    def run(self) -> Self:
        self._learn(self._screened(), trees=False)
        # The first pass only has to find the suspects among the rows that are learnt from.
        self._judge(self.conditionals.sampled)
        self._learn(self.verdicts.scores >= SUSPECT, trees=True)
        self._judge(np.arange(len(self.cells)))
        spare_unusual_rows(self.verdicts, self.cells, self.schema.widths)
        spare_kinds_of_row(self.verdicts, self.cells, self.schema.widths, self.axes)
        dismiss_coincidences(self.verdicts, self.cells, self.axes)
        self._judge_codes()
        spare_top_codes(self.verdicts, self.cells, self.schema)
        spare_extremes(self.verdicts, self.cells, self.axes)
        self._judge_links()
        self._complete_repairs()
        self.row_scores = np.maximum(self.row_scores, self.verdicts.scores.max(axis=1))
        return self

    def _judge(self, rows: Ints) -> None:
        self.verdicts = Verdicts.none(self.cells.shape)
        self._judge_spellings()
        for pair, swapped, repairs in self.swapped:
            self._set_swapped(swapped, np.array(pair)[:, None], _CERTAIN, repairs)

        def judge(block: Ints) -> None:
            self._judge_rows(block)
            self._judge_swaps(*self._swap_candidates(block))

        blocks = np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
        judged = ordered_map(judge, blocks, self.n_threads)
        progress.collected("Judging each cell", judged, len(blocks))

    def _screened(self) -> Bools:
        """First suspects: misspellings, and far values whose rows have nothing else in common."""
        suspects = np.zeros(self.cells.shape, bool)
        for j, axis in self.axes.items():
            suspects[:, j] = axis.detached(self.cells[:, j]) | mirrored(self.cells[:, j])
        for j, found in self.misspelt.items():
            suspects[:, j] = np.isin(self.cells[:, j], [each.level for each in found])
        for pair, rows, _ in self.swapped:
            suspects[rows[:, None], pair] = True
        rest = np.where(suspects, np.nan, self.cells)
        for j, axis in self.axes.items():
            rows = np.flatnonzero(suspects[:, j])
            rows = rows[np.argsort(self.cells[rows, j])]
            gaps = np.flatnonzero(np.diff(axis.scores(self.cells[rows, j])) > 2 + len(rows) / 20)
            for cluster in np.split(rows, gaps + 1):
                if have_more_in_common(rest, self.schema.widths, cluster, [j]):
                    suspects[cluster, j] = False
        return suspects

    def _learn(self, suspects: Bools, trees: bool) -> None:
        rows = self.rows._replace(cells=np.where(suspects, np.nan, self.cells))
        self.conditionals = HeldOutConditionals(
            rows, self.schema.widths, self.axes, self.seed, self.n_threads, trees
        )
        sampled = self.conditionals.sampled
        sure, reasons = self.verdicts.scores[sampled] >= SURE, self.verdicts.reasons[sampled]
        found = {j: Counter(reasons[sure[:, j], j]) for j in self.axes}
        filled = np.maximum((~np.isnan(self.cells[sampled])).sum(axis=0), 1)
        # One fault that runs through a column says little of the other columns.
        faults = sum(min(count, 3) for counts in found.values() for count in counts.values())
        expected = _USUAL_SHARE * filled[list(self.axes)].sum()
        self.prevalence, self.errors = max((faults + 1) / (expected + 2), 1.0), {}
        for j in self.axes:
            # A cell is no evidence for its own kind of error.
            rates = {reason: (count - 1) / filled[j] for reason, count in found[j].items()}
            is_time, trusted = self.columns[j].dtype in TIME_UNITS, rows.cells[sampled, j]
            digits = Digits.of(trusted[~np.isnan(trusted)], 0.0 if is_time else self.axes[j].step)
            self.errors[j] = ErrorModel(digits, is_time, rates, self.prevalence)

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
                right, wrong, reasons, repairs = self.errors[j].explain(forecast, x)
                odds, found.reasons[:, j], found.repairs[:, j] = wrong / right, reasons, repairs
            else:
                # A few rows can't show that their level never comes with some others.
                share = self._share(j, x)
                most = _LIFT_A_ROW * share * len(self.cells)
                odds = _WRONG_LEVEL_PRIOR * np.minimum(share / forecast.density(x), most)
            found.scores[:, j] = np.minimum(np.nan_to_num(odds), 1e200)
        return found

    def _settle_rivals(self, found: Verdicts, cells: Floats, rows: Ints) -> None:
        """Share a row's odds anew, by judging each of two rival cells without the other.

        A conditional is least reliable where one of its inputs is wrong.
        """
        odds = found.scores
        worst, most = odds.argmax(axis=1), odds.max(axis=1, keepdims=True)
        rivals = (odds > _RIVAL * most) & (most > _RIVAL)
        rivals[np.arange(len(rows)), worst] = False
        at, rival = np.nonzero(rivals)
        if not len(at):
            return
        twice, judged = np.tile(at, 2), np.append(rival, worst[at])
        seen, each = cells[twice], np.arange(len(twice))
        seen[each, np.append(worst[at], rival)] = np.nan
        alone = self._odds(seen, rows[twice]).scores[each, judged].reshape(2, -1) + 1e-100
        total = odds.sum(axis=1)
        odds[at, rival] = most[at, 0] * np.minimum(alone[0] / alone[1], 1e50)
        odds[at] *= (total[at] / odds[at].sum(axis=1))[:, None]

    def _judge_rows(self, block: Ints) -> None:
        """One wrong cell makes its neighbours look wrong, so the worst is hidden, and so on."""
        verdicts, rounds, left = self.verdicts, [], np.arange(len(block))
        hidden = verdicts.scores[block] >= SUSPECT
        for _ in range(_ROUNDS):
            seen = np.where(hidden[left], np.nan, self.cells[block[left]])
            self._settle_rivals(found := self._odds(seen, block[left]), seen, block[left])
            rounds.append((left, found))
            worst, odd = found.scores.argmax(axis=1), found.scores.max(axis=1) > 1
            hidden[left[odd], worst[odd]] = True
            if not len(left := left[odd]):
                break
        self.row_scores[block] = 1 - 1 / (1 + rounds[0][1].scores.sum(axis=1))
        for left, found in rounds:
            # A cell that is wrong in its own right is no rival explanation of the worst one.
            worst = np.arange(len(self.columns)) == found.scores.argmax(axis=1)[:, None]
            rivals, rows = np.where(hidden[left] & ~worst, 0.0, found.scores), block[left]
            scores = rivals / (1 + rivals.sum(axis=1, keepdims=True))
            at, j = np.nonzero(scores > verdicts.scores[rows])
            verdicts.set((rows[at], j), scores[at, j], found.reasons[at, j], found.repairs[at, j])

    def _without(self, rows: Ints, *cells: Ints | int) -> dict[int, CellForecast]:
        """The forecasts of those rows, given neither these cells nor the sure errors."""
        seen = np.where(self.verdicts.scores[rows] >= SURE, np.nan, self.cells[rows])
        for j in cells:
            seen[np.arange(len(rows)), j] = np.nan
        return self.conditionals.forecasts(seen, rows)

    def _exchangeable(self, rows: Ints, j: int, k: int) -> Bools:
        """In which of these rows each of two numbers would suit the other's column."""
        types = {self.columns[j].dtype, self.columns[k].dtype}
        if len(types) > 1 and types & set(TIME_UNITS):
            return np.zeros(len(rows), bool)
        x, y, axis, other = self.cells[rows, j], self.cells[rows, k], self.axes[j], self.axes[k]
        fits = ~axis.outlying(y) & ~other.outlying(x) & (abs(x - y) > 0)
        return np.asarray(fits & on_grid(y, axis.step) & on_grid(x, other.step))

    def _swap_candidates(self, block: Ints) -> tuple[Ints, Ints]:
        """Rows, and in each a pair of a suspect number and another that it could have been."""
        found = [np.empty((3, 0), np.int64)]
        for j in self.axes:
            if len(rows := block[self.verdicts.scores[block, j] >= _RIVAL]):
                for k in self.axes:
                    some = rows[self._exchangeable(rows, j, k)]
                    found.append(np.array(np.broadcast_arrays(some, j, k)))
        lines = np.hstack(found)
        return lines[0], lines[1:]

    def _set_swapped(self, rows: Ints, pair: Ints, scores: object, repairs: Floats) -> None:
        """`pair` and `repairs` are (2, rows)."""
        reasons = np.array([f"swapped with {column.name}" for column in self.columns], object)
        self.verdicts.set((rows, pair), scores, reasons[pair[::-1]], repairs)

    def _judge_swaps(self, rows: Ints, pair: Ints, lift: Floats | float = 1.0) -> None:
        """`lift` multiplies the odds of all errors in these pairs of numbers."""
        if not len(rows):
            return
        # A third cell that is wrong must not speak for a swap.
        seen = np.where(self.verdicts.scores[rows] >= _DISTRUSTED, np.nan, self.cells[rows])
        seen[np.arange(len(rows)), pair] = values = self.cells[rows, pair]
        forecasts = functools.partial(self.conditionals.forecasts, rows=rows)
        swapped, wrong = swap_odds(seen, pair, forecasts, self.errors)
        prior = self.prevalence * _SWAP_PRIOR / (len(self.axes) - 1)
        swapped *= [
            prior + self.errors[j].rates.get(f"swapped with {self.columns[k].name}", 0.0)
            for j, k in pair.T.tolist()
        ]
        total = 1 / lift + swapped + wrong
        best = np.argsort(-swapped / total)[: np.count_nonzero(swapped / total > SUSPECT)]
        best = best[np.unique(rows[best], return_index=True)[1]]
        scores = ((swapped + wrong) / total)[best]
        self._set_swapped(rows[best], pair[:, best], scores, values[::-1, best])

    def _judge_codes(self) -> None:
        for j in np.flatnonzero(self.schema.widths == 0):
            coded = tags_of(self.cells[:, j]) > 0
            if coded.mean() <= _COMMON_CODE:
                self.verdicts.set((coded, j), _CERTAIN, CODE)
            odd = (self.verdicts.reasons[:, j] == UNEXPLAINED) & (self.verdicts.scores[:, j] > SURE)
            values, counts = np.unique(self.cells[odd, j], return_counts=True)
            codes = values[counts > 2].tolist()
            if self.columns[j].dtype not in TIME_UNITS:
                codes = [code for code in codes if _CODE_DIGITS.fullmatch(f"{code:.15g}")]
            self.verdicts.reasons[odd & np.isin(self.cells[:, j], codes), j] = CODE

    def _deduced(self, links: Links, cells: Floats) -> Floats:
        return links.deduce(cells, self.limits) if len(cells) else cells

    def _judge_links(self) -> None:
        verdicts = self.verdicts
        trusted = self.rows._replace(cells=np.where(verdicts.scores >= SURE, np.nan, self.cells))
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
            sure = verdicts.scores >= SURE
            broken = exceptions(link, np.where(sure, np.nan, self.cells))
            if not len(rows := np.flatnonzero(broken & ~sure[:, link.cells].any(axis=1))):
                continue
            is_real = are_systematic(link, trusted.cells, self.schema.widths, rows)
            if np.isin(np.nan_to_num(self.cells[:, link.cells]), (0, 1)).all():
                # Flags may well agree in nearly all rows with no rule behind them.
                self._judge_breaches(link, rows, SUSPECT if is_real else _LOOSE_RULE)
            elif isinstance(link, Order) and set(link.cells) <= self.axes.keys():
                if not is_real:
                    self._judge_order(link, rows)
            elif is_formula(link):
                self._judge_breaches(link, rows, SUSPECT if is_real else _FORMULA)
            elif isinstance(link, Lookup | DatePart):
                belief = 1 - 4 * len(rows) / len(self.cells)
                self._judge_breaches(link, rows, SUSPECT if is_real else belief)
            elif not is_real:
                self._judge_breaches(link, rows, _LOOSE_RULE)

    def _judge_order(self, order: Order, rows: Ints) -> None:
        """A breach raises the odds of an error by as much as the order's edge is sharp."""
        verdicts, cells = self.verdicts, np.array(order.cells)
        lift = np.clip(sharpness(order, self.cells, rows), 1, _MOST_ORDER_ODDS)
        fits = self._exchangeable(rows, *order.cells)
        pair = np.repeat(cells[:, None], len(rows), axis=1)
        if any(self.columns[j].dtype in TIME_UNITS for j in cells):
            self._judge_breaches(order, rows, _LOOSE_RULE)
            if len(order.gaps):
                # Two times that are as far apart as usual, but the wrong way round.
                depth = -order.residual(with_labels(self.cells[rows], None))
                fits &= (lift >= SHARP) & (depth <= order.gaps[-1])
                rows, pair = rows[fits], pair[:, fits]
                self._set_swapped(rows, pair, _REVERSED, self.cells[rows, pair[::-1]])
            return
        scores = verdicts.scores[rows, pair]
        lifted = lift * scores / (1 + (lift - 1) * scores.sum(axis=0))
        verdicts.scores[rows, pair] = np.maximum(lifted, scores)
        self._judge_swaps(rows[fits], pair[:, fits], lift[fits])
        blamed = cells[scores.argmax(axis=0)]
        score = verdicts.scores[rows, blamed]
        vague = (verdicts.reasons[rows, blamed] == UNEXPLAINED) | (score < LISTED)
        verdicts.set((rows[vague], blamed[vague]), score[vague], f"breaks {order.text}")
        self.breaches[rows, blamed] |= lift >= SHARP
        self.row_scores[rows] = np.maximum(self.row_scores[rows], lifted.sum(axis=0).clip(0, 1))

    def _judge_breaches(self, link: Link, rows: Ints, belief: float) -> None:
        """Share `belief` in an error among the cells, by how likely the row is with each right."""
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
        for j, score, repair in zip(link.cells, weights / weights.sum(0), repairs, strict=True):
            more = belief * score > self.verdicts.scores[rows, j]
            reason = f"breaks {link.text}"
            self.verdicts.set((rows[more], j), belief * score[more], reason, repair[more])
        self.row_scores[rows] = np.maximum(self.row_scores[rows], belief)

    def _complete_repairs(self) -> None:
        """What a link gives comes first, then an explanation's value, then the best guess."""
        verdicts = self.verdicts
        rows = np.flatnonzero(self.listed.any(axis=1))
        if not len(rows):
            return
        scores = verdicts.scores[rows]
        wrong = (scores >= SUSPECT) | (scores == scores.max(axis=1, keepdims=True))
        seen, repairs = np.where(wrong, np.nan, self.cells[rows]), verdicts.repairs[rows]
        deduced = self._deduced(self.links, seen)
        # A link with rounding in it would blur the digits that a slip has kept.
        exact = wrong & ~np.isnan(deduced) & ~np.isclose(deduced, repairs, rtol=0.01, atol=0)
        repairs[exact] = deduced[exact]
        seen = np.where(scores > SUSPECT, np.nan, self.cells[rows])
        for j, forecast in self.conditionals.forecasts(seen, rows).items():
            repairs[:, j] = np.where(np.isnan(repairs[:, j]), forecast.guess(), repairs[:, j])
        verdicts.repairs[rows] = repairs
