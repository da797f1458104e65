"""Which component a row belongs to."""

from genlearn.core import Floats
from genlearn.core.reach import everywhere
from genlearn.queries.decisions import normalised
from genlearn.queries.rows import Rows


def membership(rows: Rows) -> Floats:
    """p(component | observed cells), of shape (n, k)."""
    mixture, joint = rows.model.mixture, rows.model.mixture.joint

    def scores(cells: Floats) -> Floats:
        return joint.log_prob(mixture.latent(cells), everywhere(len(cells), joint.k), True)

    return normalised(rows, scores, joint.log_weights)
