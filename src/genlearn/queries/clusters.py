"""Which component a row belongs to, and how a mixture was chosen."""

import functools

import numpy as np

from genlearn.core import Floats
from genlearn.core.reach import everywhere
from genlearn.models.bic_table import BicTable
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.queries.decisions import log_normalised, normalised
from genlearn.queries.description import form_of
from genlearn.queries.rows import Rows


def _scores(mixture: Mixture, cells: Floats) -> Floats:
    joint = mixture.joint
    return joint.log_prob(mixture.latent(cells), everywhere(len(cells), joint.k), relative=True)


def membership(rows: Rows) -> Floats:
    """p(component | observed cells), of shape (n, k)."""
    mixture = rows.model.mixture
    return normalised(rows, functools.partial(_scores, mixture), mixture.joint.log_weights)


def log_membership(rows: Rows) -> Floats:
    """The logarithm of `membership`, which stays exact where that rounds to zero."""
    mixture = rows.model.mixture
    return log_normalised(rows, functools.partial(_scores, mixture), mixture.joint.log_weights)


def bic_table_of(model: Model) -> BicTable:
    """A model that kept no record of its search knows at most its own BIC."""
    training, joint = model.training, model.mixture.joint
    if training.bic_table is not None:
        return training.bic_table
    total = np.nan if training.log_likelihood is None else training.log_likelihood
    bic, size = joint.bic(total, training.mass.sum()), np.diff(joint.bounds).max()
    return BicTable(
        (form_of(model) or "VVV",), np.array([size]), np.array([[bic]]), model.survey.n_rows
    )
