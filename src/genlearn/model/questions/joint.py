"""log p(x, y), as log p(x) + log p(y | x), so that it agrees with scores and predictions alike."""

from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.model.queries.decisions import log_density, log_posterior
from genlearn.model.queries.imputation import known_targets
from genlearn.model.queries.rows import Rows


def log_joint(rows: Rows, y: Any) -> Floats:
    """A row without a class has it summed out."""
    classes = np.nan_to_num(known_targets(rows, y), nan=-1).astype(np.int64)
    given_row = log_posterior(rows)[np.arange(rows.n), classes]
    return log_density(rows) + np.where(classes < 0, 0.0, given_row)
