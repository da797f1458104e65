"""Odd cells that are likelier real than wrong, because errors strike at random and seldom meet.

Each function lowers their scores, so that they are listed and not changed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from genlearn.core.arrays import Floats, Ints
from genlearn.model.cleaning.margins import Axis, mirrored
from genlearn.model.cleaning.slips import CODE
from genlearn.model.cleaning.verdicts import SUSPECT, Verdicts
from genlearn.rules.exceptions import have_more_in_common
from genlearn.table.meanings.codes import Codes, tags_of
from genlearn.table.schema import Schema

UNUSUAL_ROW = "one of several unusual cells in its row"
ALIKE_ROWS = "unusual, but so it is in other rows like this one"
TOP_CODE = "a code in rows that are alike, perhaps for the largest values"
_RARE_ZEROS = 0.01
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
