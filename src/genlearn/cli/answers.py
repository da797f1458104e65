"""A model's answers for a batch of rows, as commands write them."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from genlearn.cli.options import number
from genlearn.cli.outputs import after_kept
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import Level
from genlearn.core.loss import Loss
from genlearn.core.messages import show, warn
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.model import Model
from genlearn.model.queries import decisions, regression
from genlearn.model.queries.clusters import membership
from genlearn.model.queries.costs import allocate, priced
from genlearn.model.queries.explanations import explain
from genlearn.model.queries.information import value_of_information
from genlearn.model.queries.quality import beside_truth, forecasts, truth_beside
from genlearn.model.queries.reasons import reasons
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.segments import Segmenter, Segments
from genlearn.table.decoding import named_table
from genlearn.table.frames import as_table
from genlearn.table.grouping import Grouping
from genlearn.table.schema import find_column


def _probabilities(labels: Sequence[Level], probabilities: Floats) -> dict[str, Floats]:
    return {f"p_{label}": probabilities[:, g] for g, label in enumerate(labels)}


def _picked(levels: Sequence[Level], positions: Ints) -> pl.Series:
    # A column has one type, so classes that are numbers become text beside a "refer".
    numeric = {type(level) for level in levels} in ({int}, {float})
    return pl.Series(levels if numeric else [str(level) for level in levels]).gather(positions)


def _risks(rows: Rows, loss: Loss) -> tuple[Floats, Floats]:
    probabilities = decisions.posterior(rows)
    return probabilities, decisions.expected_loss(probabilities, loss)


def _priced_loss(rows: Rows) -> Loss:
    return priced(decisions.loss_of(rows.model), rows.table, rows.model.schema)


def _choices(actions: Sequence[Level], risks: Floats, chosen: Ints) -> pl.DataFrame:
    least_risk = risks[np.arange(len(chosen)), chosen]
    return pl.DataFrame({"decision": _picked(actions, chosen), "expected_loss": least_risk})


def decided(rows: Rows) -> pl.DataFrame:
    """The action of least expected loss, that loss, and each class's posterior."""
    probabilities, risks = _risks(rows, loss := _priced_loss(rows))
    posteriors = pl.DataFrame(_probabilities(loss.classes, probabilities))
    return _choices(loss.actions, risks, risks.argmin(axis=1)).hstack(posteriors)


def expected_losses(frame: pl.DataFrame, *, model: Model, threads: int | None) -> Floats:
    rows = Rows(model, frame, threads)
    return _risks(rows, _priced_loss(rows))[1]


def within_budget(
    answers: Iterable[pl.DataFrame],
    risks: Iterable[Floats],
    actions: tuple[Level, ...],
    shares: dict[int, float],
) -> Iterator[pl.DataFrame]:
    """`answers` with the decisions of a budget, which needs the `risks` of all rows first."""
    whole, start = np.concatenate(list(risks)), 0
    chosen, prices = allocate(whole, actions, shares)
    for a, (action, price) in zip(shares, prices.items(), strict=True):
        cut = f"The cut-off is {price:.10g}: add that to its loss, to decide later rows alike."
        warn(
            f"{np.count_nonzero(chosen == a):,} of {len(chosen):,} rows get {show(action)}. "
            f"{cut if price else 'No more would gain by it, so the cut-off is 0.'}"
        )
    for frame in answers:
        at, start = slice(start, start + frame.height), start + frame.height
        yield frame.with_columns(_choices(actions, whole[at], chosen[at]))


def asked(rows: Rows) -> pl.DataFrame:
    """The empty column that is most worth measuring, if any is worth anything, and its value."""
    values = value_of_information(rows, _priced_loss(rows))
    names = pl.Series([column.name for column in rows.model.schema.columns])
    best = names.gather(values.argmax(axis=1)).scatter(np.flatnonzero(~values.any(axis=1)), None)
    return pl.DataFrame({"ask": best, "ask_value": values.max(axis=1)})


def direction_of_shares(model: Model, toward: int | None) -> str:
    if toward is not None:
        rival = show(model.classes[1 - toward]) if len(model.classes) == 2 else "all other classes"
        return f"A positive why_ share speaks for {show(model.classes[toward])}, against {rival}."
    return (
        "A positive why_ share speaks for the class in the column chosen, against runner_up. That "
        "class changes from row to row, and need not be the reason for the decision: --toward "
        "CLASS points all shares one way."
    )


def explained(rows: Rows, toward: Level | None, seed: int) -> pl.DataFrame:
    """Which way the shares point, and what the priors and each column add to the log-odds."""
    model = rows.model
    found = explain(rows, model.loss and _priced_loss(rows), toward, seed)
    sides = {"toward": found.chosen}
    if toward is None:
        sides = {"chosen": found.chosen, "runner_up": found.runner_up}
    labels = {name: _picked(model.classes, codes) for name, codes in sides.items()}
    shares = {
        f"why_{column.name}": found.shares[:, j] for j, column in enumerate(model.schema.columns)
    }
    return pl.DataFrame(labels | {"prior_log_odds": found.prior} | shares)


def with_reasons(answers: pl.DataFrame, rows: Rows, toward: Level | None, n: int) -> pl.DataFrame:
    """With the `n` leading reasons for each row's answer."""
    if not n:
        return answers
    loss = _priced_loss(rows) if rows.model.classes else None
    found = named_table(reasons(rows, loss, toward, n), "polars")
    return answers.with_columns(found.fill_nan(None))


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
    toward: Level | None = None,
    ask: bool = False,
    n_reasons: int = 0,
    seed: int = 0,
) -> pl.DataFrame:
    """What `genlearn predict` writes for a batch."""
    rows = Rows(model, frame, threads)
    if model.target is None:
        return after_kept(clustered(rows), frame, keep)
    answers = decided(rows)
    if ask:
        answers = answers.hstack(asked(rows))
    if why:
        answers = answers.hstack(explained(rows, toward, seed))
    return after_kept(with_reasons(answers, rows, toward, n_reasons), frame, keep)


def scores(
    frame: pl.DataFrame,
    *,
    model: Model,
    y: str,
    weights: str | None,
    threads: int | None,
    by: Segmenter | None = None,
    grouping: Grouping | None = None,
) -> tuple[Any, ...]:
    """What `genlearn evaluate` adds up for a batch: its quality, and that of any segments."""
    sides = [frame.to_series(find_column(name, frame.columns)) for name in (y, weights) if name]
    # A model that was fitted on an array takes all other columns, by position.
    features = frame if model.schema.named else frame.drop(side.name for side in sides)
    rows = Rows(model, features, threads)
    truth = truth_beside(model, rows.table, *sides)
    groups = grouping.codes(as_table(frame)) if grouping else None
    found = beside_truth(model, forecasts(rows), truth, rows.table, slice(None), groups)
    return found.quality, *([Segments.of(model, by, found, as_table(frame))] if by else [])


def _number_predictions(
    frame: pl.DataFrame,
    *,
    model: Model,
    levels: dict[str, float],
    loss: NumericLoss | None,
    why: int | None,
    toward: str | None,
    n_reasons: int,
    keep: list[str] | None,
    threads: int | None,
) -> pl.DataFrame:
    """What `predict` writes for a batch. `why` is the seed of an explanation, if one is wanted."""

    def ask(forecast: Forecast) -> Floats:
        chosen = [loss.best(forecast)] if loss else []
        return np.column_stack([*chosen, forecast.mean(), forecast.quantiles([*levels.values()])])

    rows, names = Rows(model, frame, threads), [*(["decision"] if loss else []), "mean", *levels]
    found = dict(zip(names, regression.answers(rows, ask, len(names)).T, strict=True))
    if why is not None:
        baseline, shares = regression.explain(rows, why)
        found["baseline"] = np.full(rows.n, baseline)
        found |= {
            f"why_{column.name}": shares[:, j] for j, column in enumerate(model.schema.columns)
        }
    return after_kept(with_reasons(pl.DataFrame(found), rows, toward, n_reasons), frame, keep)


def number_question(
    model: Model, decides: bool, level: float | None, quantiles: list[str] | None, **rest: Any
) -> Any:
    """The function from a batch of rows to what `predict` writes of them."""
    levels = dict(
        zip(
            ("low", "high"),
            regression.interval_levels(0.9 if level is None else level),
            strict=True,
        )
    )
    if quantiles:
        shares = [number(word, "--quantiles") for word in ",".join(quantiles).split(",")]
        levels |= {
            f"q_{share}": share for share in regression.as_levels(shares, "quantiles").tolist()
        }
    numeric = model.part(Regression).loss
    deciding = None if numeric.squared and not decides else numeric
    return functools.partial(_number_predictions, model=model, levels=levels, loss=deciding, **rest)
