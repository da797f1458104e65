"""A model's answers for a batch of rows, as the columns that commands write."""

from collections.abc import Sequence

import polars as pl

from genlearn.core import Floats
from genlearn.core.levels import Level
from genlearn.queries import decisions
from genlearn.queries.rows import Rows


def _probabilities(labels: Sequence[Level], probabilities: Floats) -> dict[str, Floats]:
    return {f"p_{label}": probabilities[:, g] for g, label in enumerate(labels)}


def decided(rows: Rows) -> pl.DataFrame:
    """The action of least expected loss, that loss, and each class's posterior."""
    loss, probabilities = decisions.loss_of(rows.model), decisions.posterior(rows)
    risks = decisions.expected_loss(probabilities, loss)
    # A column has one type, so classes that are numbers become text beside a "refer".
    numeric = {type(action) for action in loss.actions} in ({int}, {float})
    actions = pl.Series(loss.actions if numeric else [str(action) for action in loss.actions])
    best = {"decision": actions.gather(risks.argmin(axis=1)), "expected_loss": risks.min(axis=1)}
    return pl.DataFrame(best | _probabilities(loss.classes, probabilities))
