"""Which component a row belongs to."""

from genlearn.core import Floats
from genlearn.core.reach import everywhere
from genlearn.queries.decisions import normalised
from genlearn.queries.rows import Rows


def membership(rows: Rows) -> Floats:
    """p(component | observed cells), of shape (n, k)."""
    model, joint = rows.model, rows.model.joint

    def scores(cells: Floats) -> Floats:
        return joint.log_prob(model.latent(cells), everywhere(len(cells), joint.k), relative=True)

    return normalised(rows, scores, joint.log_weights)
