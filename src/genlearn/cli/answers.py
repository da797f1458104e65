"""A model's answers for a batch of rows, as commands write them."""

from collections.abc import Sequence

import polars as pl

from genlearn.cli.outputs import after_kept
from genlearn.core import Floats, Ints
from genlearn.core.levels import Level
from genlearn.evaluation.quality import Quality, assess
from genlearn.models.model import Model
from genlearn.queries import decisions
from genlearn.queries.clusters import membership
from genlearn.queries.explanations import explain
from genlearn.queries.rows import Rows
from genlearn.tables.schema import find_column


def _probabilities(labels: Sequence[Level], probabilities: Floats) -> dict[str, Floats]:
    return {f"p_{label}": probabilities[:, g] for g, label in enumerate(labels)}


def _picked(levels: Sequence[Level], positions: Ints) -> pl.Series:
    # A column has one type, so classes that are numbers become text beside a "refer".
    numeric = {type(level) for level in levels} in ({int}, {float})
    return pl.Series(levels if numeric else [str(level) for level in levels]).gather(positions)


def decided(rows: Rows) -> pl.DataFrame:
    """The action of least expected loss, that loss, and each class's posterior."""
    loss, probabilities = decisions.loss_of(rows.model), decisions.posterior(rows)
    risks = decisions.expected_loss(probabilities, loss)
    best = {"decision": _picked(loss.actions, risks.argmin(axis=1)), "expected_loss": risks.min(1)}
    return pl.DataFrame(best | _probabilities(loss.classes, probabilities))


def explained(rows: Rows, seed: int) -> pl.DataFrame:
    """Two classes, and what the priors and each column add to the log-odds between them."""
    found, model = explain(rows, seed), rows.model
    rivals = {
        "chosen": _picked(model.classes, found.chosen),
        "runner_up": _picked(model.classes, found.runner_up),
        "prior_log_odds": found.prior,
    }
    shares = {f"why_{own.name}": found.shares[:, j] for j, own in enumerate(model.schema.columns)}
    return pl.DataFrame(rivals | shares)


def clustered(rows: Rows) -> pl.DataFrame:
    """The likeliest component, counted from 0, and each one's posterior."""
    shares = membership(rows)
    best = {"cluster": shares.argmax(axis=1)}
    return pl.DataFrame(best | _probabilities(range(shares.shape[1]), shares))


def predictions(
    frame: pl.DataFrame,
    *,
    model: Model,
    keep: list[str] | None,
    threads: int | None,
    why: bool = False,
    seed: int = 0,
) -> pl.DataFrame:
    """What `genlearn predict` writes for a batch."""
    rows = Rows(model, frame, threads)
    answers = clustered(rows) if model.target is None else decided(rows)
    return after_kept(answers.hstack(explained(rows, seed)) if why else answers, frame, keep)


def scores(
    frame: pl.DataFrame, *, model: Model, y: str, weights: str | None, threads: int | None
) -> Quality:
    """What `genlearn evaluate` adds up for a batch."""
    sides = [frame.to_series(find_column(name, frame.columns)) for name in (y, weights) if name]
    # A model that was fitted on an array takes all other columns, by position.
    features = frame if model.schema.named else frame.drop(side.name for side in sides)
    return assess(Rows(model, features, threads), *sides)
