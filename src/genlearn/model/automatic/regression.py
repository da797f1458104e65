"""Distributional regression of a numeric target, and the loss by which a number is chosen."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.conditional.base import Conditional, ConditionalLearner, require_target
from genlearn.conditional.boosting import MOST_LEAVES, TreeSettings
from genlearn.conditional.forecast import Forecast
from genlearn.conditional.recipe import ConditionalRecipe, mean_folds
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, require_shape, row_keys
from genlearn.core.limits import tree_rows
from genlearn.core.messages import RowError, show, warn
from genlearn.core.options import option_name
from genlearn.core.records import Part, record
from genlearn.io.sources.base import Block, Pick, Source, Surveyor, part_of
from genlearn.model.automatic.monotone import Signs
from genlearn.table.schema import Schema
from genlearn.table.survey import Survey


@record("numeric_loss")
@dataclass(frozen=True)
class NumericLoss:
    """The price of each unit by which a choice is `under` or `over` the truth; or its square."""

    under: float = 1.0
    over: float = 1.0
    squared: bool = False

    def __post_init__(self) -> None:
        for name, price in (("under", self.under), ("over", self.over)):
            if not isinstance(price, numbers.Real) or not 0 < price < np.inf:
                raise ValueError(
                    f"{option_name('loss')}: the price of a unit {name} must be a number above 0, "
                    f"not {show(price)}."
                )

    @classmethod
    def of(cls, loss: Any) -> Self:
        """From the option `loss`, as users write it."""
        if loss is None or (isinstance(loss, str) and loss in ("squared", "absolute")):
            return cls(squared=loss != "absolute")
        if isinstance(loss, Mapping) and set(loss) == {"under", "over"}:
            return cls(loss["under"], loss["over"])
        raise ValueError(
            f'{option_name("loss")} for a number must be "squared", "absolute", or the prices of '
            f'a unit too few and too many, as in {{"under": 4, "over": 1}}; not {show(loss)}.'
        )

    def labelled(self) -> str | dict[str, float]:
        return "squared" if self.squared else {"under": self.under, "over": self.over}

    def best(self, forecast: Forecast) -> Floats:
        """The number of least expected loss: the mean, or a quantile."""
        if self.squared:
            return forecast.mean()
        return forecast.quantile(self.under / (self.under + self.over))

    def __call__(self, chosen: Floats, truth: Floats) -> Floats:
        short = truth - chosen
        return short**2 if self.squared else np.maximum(self.under * short, -self.over * short)


@record("regression", moments="4")
@dataclass(frozen=True, eq=False)
class Regression(Part):
    """Two conditionals of the target: `whole` for rows like those of training, else any `holed`.

    A row is like them if it has at most `most_empty` missing cells, all in the columns `gappy`. One
    conditional for all rows would be blunter on the whole ones. `n_rows` were learnt from, and
    `moments` are their target's least value, mean, standard deviation and greatest value.
    """

    does = "predict a number"

    whole: Conditional
    holed: Conditional | None
    gappy: Bools
    most_empty: int
    n_rows: int
    moments: Floats
    loss: NumericLoss

    def check(self, widths: Ints, n_classes: int) -> None:
        require_target(self.whole, widths, 0)
        require_target(self.holed or self.whole, widths, 0)
        require_shape("the columns with gaps", self.gappy, len(widths))

    def families(self, width: int) -> dict[int, str]:
        return dict.fromkeys(range(width), "input")

    def facts(self) -> dict[str, Any]:
        spread = dict(zip(("low", "mean", "sd", "high"), self.moments.tolist(), strict=True))
        return {
            "values": spread,
            "rows_learnt_from": self.n_rows,
            "bins": len(self.whole.bins.shares),
            "trees": self.whole.n_trees + (self.holed.n_trees if self.holed else 0),
            "loss": self.loss.labelled(),
        }

    def answer(self, cells: Floats, ask: Callable[[Forecast, Bools], Floats]) -> Floats:
        """`ask(forecast, rows)` for each conditional and the rows that it serves, put together."""
        missing = np.isnan(cells)
        usual = (missing.sum(axis=1) <= self.most_empty) & ~(missing & ~self.gappy).any(axis=1)
        pairs = (self.whole, usual), (self.holed or self.whole, ~usual)
        found = [
            (rows, ask(conditional.forecast(cells[rows]), rows))
            for conditional, rows in pairs
            if rows.any()
        ]
        out = np.empty((len(cells), *found[0][1].shape[1:]))
        for rows, answers in found:
            out[rows] = answers
        return out


# The conditional for incomplete rows gets about so many copies of rows, and a row at most so many.
_MASKED_ROWS, _MOST_COPIES = 9000, 8
# A column must be empty in so many rows for their like to count as known.
_KNOWN_MISSING = 30
# With fewer rows, a fold is too small to say when boosting should stop.
_BOOSTED_ROWS, _MANY_ROWS = 100, 50_000
_DISTINCT_ROWS, _REPEATED_ROWS = 200, 60_000


@dataclass(frozen=True, eq=False)
class _FirstPass:
    """The survey of all cells, with the target last, and the weight of the rows that have one."""

    survey: Survey
    mass: float

    def __add__(self, other: Self) -> Self:
        return type(self)(self.survey + other.survey, self.mass + other.mass)

    @property
    def count(self) -> int:
        return int(self.survey.n_rows - self.survey.empty[-1])


def _first_of(surveyor: Surveyor, name: str, block: Block) -> _FirstPass:
    values = block.cells[:, -1]
    if (wrong := abs(values) > 1e140).any():
        value = values[wrong.argmax()]
        raise RowError(
            f"The target {show(name)} holds {'an infinite' if np.isinf(value) else 'too large a'} "
            f"value ({value}) in row {block.rows[wrong.argmax()]}, counting from 0. Replace it "
            "with a number, or leave the cell empty."
        )
    seen = ~np.isnan(values)
    mass = seen.sum() if block.weights is None else block.weights[seen].sum()
    return _FirstPass(surveyor(block), float(mass))


def _require_spread(first: _FirstPass, name: str) -> None:
    if not first.count:
        raise ValueError(f"The target {show(name)} is empty (None or NaN) in every row.")
    if (low := first.survey.low[-1]) == first.survey.high[-1]:
        rows = "its one row (1 sample)" if first.count == 1 else f"all {first.count:,} rows"
        raise ValueError(
            f"The target {show(name)} is constant: it is {low:.15g} in {rows}, which leaves "
            "nothing to predict. Check that it is the right column."
        )
    if left_out := first.survey.n_rows - first.count:
        warn(f"The target {show(name)} is empty in {left_out:,} row(s), which are left out.")


def _with_target(pick: Pick, block: Block) -> Block:
    rows = pick(block)
    return part_of(rows, ~np.isnan(rows.cells[:, -1]))


def _distinct(cells: Floats) -> tuple[Ints, Ints]:
    """A row of each kind, in an order that depends only on the values, and each row's kind."""
    _, first, kinds = np.unique(row_keys(cells), return_index=True, return_inverse=True)
    return first, kinds


def _canonical(rows: Block) -> tuple[Ints, Floats]:
    """Positions and weights of rows that are the same for a row of weight 3 as for three rows.

    Where inputs hardly repeat, a repeated row is one row, or held-out folds would hold rows that
    are already known. Where they do repeat, new rows will repeat them too.
    """
    members = () if rows.groups is None else (np.unique(rows.groups, return_inverse=True)[1],)
    first, kinds = _distinct(np.column_stack([rows.cells, *members]))
    cells, weights = rows.cells[first], np.bincount(kinds, rows.weights).astype(np.float64)
    varied = len(_distinct(cells[:, :-1])[0]) >= max(_DISTINCT_ROWS, 0.9 * len(cells))
    if varied:
        return first, weights
    if rows.weights is None or not (rows.weights % 1).any():
        # A table of large counts is thinned evenly, and the weights make up for it.
        copies = np.ceil(weights * min(max(_REPEATED_ROWS, len(kinds)) / weights.sum(), 1)).astype(
            np.int64
        )
    else:
        copies = np.bincount(kinds)
    return first.repeat(copies), (weights / copies).repeat(copies)


def recipes(n: int) -> tuple[ConditionalRecipe, ConditionalRecipe]:
    """For complete rows, and for incomplete ones.

    More rows afford larger trees, and gain less by averaging the boosters of many folds.
    """
    leaves = int(np.clip(n / 100, 31, 127 if n < _MANY_ROWS else MOST_LEAVES))
    copies = min(-(-_MASKED_ROWS // n), _MOST_COPIES)
    mean = TreeSettings(
        num_leaves=leaves,
        num_iterations=max(20_000 // leaves, 200 if n < _MANY_ROWS else 500),
        min_data_in_leaf=10 if n < _MANY_ROWS else 30,
        folds=mean_folds(n),
    )
    spread = TreeSettings(learning_rate=0.15, num_leaves=8, num_iterations=80, min_data_in_leaf=40)
    nodes = TreeSettings(
        learning_rate=0.15,
        num_leaves=15 if n < _MANY_ROWS else 63,
        num_iterations=200,
        min_data_in_leaf=40,
        folds=3 if n < 2500 else 1,
    )
    copied = TreeSettings(
        learning_rate=0.15,
        num_leaves=leaves,
        num_iterations=mean.num_iterations // 2,
        min_data_in_leaf=max(15 + 3 * copies, mean.min_data_in_leaf),
        max_bin=127,
        folds=max(mean.folds, 3 if n < _MANY_ROWS else 2),
    )
    quick = dataclasses.replace(nodes, learning_rate=0.2, folds=1)
    return (
        ConditionalRecipe(mean=mean if n >= _BOOSTED_ROWS else None, spread=spread, trees=nodes),
        ConditionalRecipe(copies=copies - 1, whole=False, mean=copied, spread=spread, trees=quick),
    )


def _fitted(
    learner: ConditionalLearner,
    widths: Ints,
    loss: NumericLoss,
    seed: int,
    n_threads: int | None,
    options: dict[str, Any],
    rows: Block,
) -> Regression:
    chosen, weights = _canonical(rows)
    cells, groups = rows.cells[chosen], None if rows.groups is None else rows.groups[chosen]
    fit = functools.partial(learner, cells, np.append(widths, 0), len(widths), None, weights)
    fits = (
        fit(dataclasses.replace(recipe, **options), seed, n_threads, groups=groups).conditional
        for recipe in recipes(len(cells))
    )
    whole, incomplete = progress.collected("Learning the target's distribution", fits, 2)
    missing, values = np.isnan(cells[:, :-1]), cells[:, -1]
    sometimes_missing = missing.sum(axis=0) >= _KNOWN_MISSING
    most = int(np.quantile(missing.sum(axis=1), 0.99))
    mean = np.average(values, weights=weights)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    moments = np.array([values.min(), mean, deviation, values.max()])
    return Regression(whole, incomplete, sometimes_missing, most, len(rows.cells), moments, loss)


def fit_regression(
    source: Source,
    whole: Schema,
    loss: NumericLoss,
    seed: int,
    learner: ConditionalLearner,
    effort: float,
    signs: Signs = (),
) -> tuple[Regression, Survey, float]:
    """`source` has the target as its last cell, as has `whole`. Also gives the rows' weight."""
    assert source.target is not None
    widths, name = source.schema.widths, source.target.name
    first = source.reduce(functools.partial(_first_of, Surveyor(whole), name))
    _require_spread(first, name)
    most = tree_rows(len(widths), effort)
    pick = functools.partial(_with_target, Pick(np.array([most / first.count]), seed))
    options = {"monotone": signs, "new_groups": source.schema.expects_new_groups}
    fit = functools.partial(_fitted, learner, widths, loss, seed, source.n_threads, options)
    return source.on_sample(fit, pick), first.survey, first.mass
