"""Odd cells that are likelier real than wrong, because errors strike at random and seldom meet.

Each function lowers their scores, so that they are listed and not changed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from genlearn.core.arrays import Floats, Ints
from genlearn.model.cleaning.margins import Axis, mirrored, on_grid
from genlearn.model.cleaning.slips import CODE, SLIPS, UNEXPLAINED
from genlearn.model.cleaning.verdicts import SURE, SUSPECT, Verdicts
from genlearn.rules.exceptions import have_more_in_common
from genlearn.table.meanings.codes import Codes, tags_of
from genlearn.table.schema import Schema

UNUSUAL_ROW = "one of several unusual cells in its row"
ALIKE_ROWS = "unusual, but so it is in other rows like this one"
TOP_CODE = "a code in rows that are alike, perhaps for the largest values"
SHARED_VALUE = "unusual, but another row has the same value"
_RARE_ZEROS, _COMMON_VALUE = 0.01, 0.05
# In spreads of the column. No tail is taken to reach further.
_LONGEST_TAIL = 100.0
# A guess in place of a top code loses much, so less evidence spares it.
_TOP_CODE_CHANCE = 0.02


def spare_unusual_rows(verdicts: Verdicts, cells: Floats, widths: Ints) -> None:
    """A row with several odd numbers is a rare one, as is no call that lasted no minutes."""
    odd = (verdicts.scores >= SUSPECT) & (widths == 0)
    zero = (cells == 0) & (widths == 0)
    trusted_zero = (zero & ~odd & (zero.mean(axis=0) < _RARE_ZEROS)).any(axis=1)
    odd[odd] = [not reason.startswith("swapped") for reason in verdicts.reasons[odd]]
    expected = len(odd) * stats.poisson.sf(odd.sum(axis=1) - 1, odd.sum() / len(odd))
    several = (odd.sum(axis=1) > 1) & (expected < 0.1)
    verdicts.set(odd & (several[:, None] | (zero & trusted_zero[:, None])), SUSPECT, UNUSUAL_ROW)


def spare_kinds_of_row(
    verdicts: Verdicts, cells: Floats, widths: Ints, axes: Mapping[int, Axis]
) -> None:
    """Odd values within a column's range are real if their rows have more in common."""
    rest = np.where(verdicts.scores >= SUSPECT, np.nan, cells)
    for j, axis in axes.items():
        x = cells[:, j]
        odd = (verdicts.scores[:, j] >= SUSPECT) & ~axis.detached(x) & ~mirrored(x)
        for side in axis.scores(x) < 0, axis.scores(x) > 0:
            if have_more_in_common(rest, widths, rows := np.flatnonzero(odd & side), [j]):
                verdicts.set((rows, j), SUSPECT, ALIKE_ROWS)


def dismiss_coincidences(verdicts: Verdicts, cells: Floats, axes: Mapping[int, Axis]) -> None:
    """A slip explains nothing if all its cells in a column hold one number, with usual digits.

    Slips would strike different values, unless the true one is common.
    """
    for j, axis in axes.items():
        x, odd = cells[:, j], verdicts.scores[:, j] > SUSPECT
        for slip in SLIPS:
            rows = np.flatnonzero(odd)[verdicts.reasons[odd, j] == slip.reason]
            if slip.factor < 0 or len(rows) < 2 or np.ptp(x[rows]):
                continue
            is_common = np.mean(x == verdicts.repairs[rows[0], j]) >= _COMMON_VALUE
            if not is_common and on_grid(x[rows], axis.step).all():
                verdicts.set((rows, j), verdicts.scores[rows, j], UNEXPLAINED)


def spare_extremes(verdicts: Verdicts, cells: Floats, axes: Mapping[int, Axis]) -> None:
    """No table shows how far its tails reach, so distance alone is weak evidence of an error.

    The odds of a number that no slip explains are at most one more than the count of rows with
    explained errors. If another row has the same number, it is no random error.
    """
    unexplained = verdicts.reasons == UNEXPLAINED
    odds = 1 + ((verdicts.scores >= SURE) & ~unexplained).any(axis=1).sum()
    for j, axis in axes.items():
        x = cells[:, j]
        odd = unexplained[:, j] & (verdicts.scores[:, j] > SUSPECT)
        odd &= abs(axis.scores(x)) < _LONGEST_TAIL
        verdicts.scores[odd, j] = np.minimum(verdicts.scores[odd, j], odds / (1 + odds))
        values, counts = np.unique(x[odd], return_counts=True)
        shared = odd & np.isin(x, values[counts > 1]) & axis.outlying(x)
        verdicts.set((shared, j), SUSPECT, SHARED_VALUE)


def spare_top_codes(verdicts: Verdicts, cells: Floats, schema: Schema) -> None:
    """A high code in rows that are alike may mean "this or more"."""
    coded = (verdicts.reasons == CODE) & (verdicts.scores > SUSPECT)
    for j in np.flatnonzero(coded.any(axis=0)).tolist():
        x, tags = cells[:, j].copy(), tags_of(cells[:, j])
        for meaning in schema.columns[j].meanings:
            for tag, code in enumerate(meaning.codes if isinstance(meaning, Codes) else (), 1):
                x[tags == tag] = code
        for code in np.unique(x[coded[:, j] & (x > 0)]):
            rows = np.flatnonzero(x == code)
            if have_more_in_common(cells, schema.widths, rows, [j], _TOP_CODE_CHANCE):
                verdicts.set((rows, j), SUSPECT, TOP_CODE)
