"""The cells of a row that hold what the training rows say they cannot."""

from collections.abc import Mapping

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.models.links.links import Links
from genlearn.models.model import Model
from genlearn.tables.possible import Limit
from genlearn.tables.raw import TIME_UNITS
from genlearn.tables.schema import Schema


def links_in(model: Model) -> Links:
    return model.part(Links) if model.has(Links) else Links()


def impossible_cells(
    schema: Schema, limits: Mapping[int, Limit], cells: Floats, fractions: bool
) -> Bools:
    """Values outside their `limits`, and with `fractions` those too in a column of whole numbers.

    More decimal places than usual are no fault.
    """
    found = np.zeros(cells.shape, bool)
    for j, limit in limits.items():
        x, (low, high) = cells[:, j], limit.edges
        # A limit that was met in single precision may be just missed in double.
        found[:, j] = (x < low - 1e-6 * abs(low)) | (x > high + 1e-6 * abs(high))
        if fractions and limit.unit == 1 and schema.columns[j].dtype not in TIME_UNITS:
            found[:, j] |= abs(x - np.rint(x)) > 1e-6
    return found
