"""Scoring predictions against true classes or values, in totals that add up over batches."""

import functools
import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.loss import Loss
from genlearn.core.messages import RowError, held_warnings, show, show_all, warn
from genlearn.io.sources.memory import as_target, as_weights, side_column
from genlearn.io.sources.sparse import SparseTable
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.model import Model
from genlearn.model.queries import decisions
from genlearn.model.queries.costs import priced
from genlearn.model.queries.intervals import share_limits
from genlearn.model.queries.regression import answers
from genlearn.model.queries.rows import Rows
from genlearn.table.frames import Table
from genlearn.table.group_search import find_grouping
from genlearn.table.grouping import Grouping
from genlearn.table.raw import as_labels
from genlearn.table.schema import Column

_BINS = 10
# The most distinct scores that are kept for one class, and for all together.
_MOST_SCORES, _MOST_IN_ALL = 2**18, 2**21


@dataclass(frozen=True, eq=False)
class Separation:
    """The weight of one class, `hits`, and of all others, `misses`, at each ascending score.

    Past `most` scores, neighbours are tied by dropping the last `bits` of each.
    """

    scores: Floats
    hits: Floats
    misses: Floats
    most: int
    bits: int = 0

    @classmethod
    def of(cls, scores: Floats, hits: Floats, misses: Floats, most: int, bits: int = 0) -> Self:
        while True:
            rounded = (np.ascontiguousarray(scores).view(np.int64) >> bits << bits).view(np.float64)
            scores, at = np.unique(rounded, return_inverse=True)
            hits, misses = (np.bincount(at, tally).astype(np.float64) for tally in (hits, misses))
            if len(scores) <= most or bits == 52:
                return cls(scores, hits, misses, most, bits)
            bits = max(bits + 1, 32)

    def __add__(self, other: Self) -> Self:
        pairs = (self.scores, other.scores), (self.hits, other.hits), (self.misses, other.misses)
        scores, hits, misses = map(np.concatenate, pairs)
        return self.of(scores, hits, misses, self.most, max(self.bits, other.bits))

    @property
    def roc_auc(self) -> float:
        """The chance that a row of the class outscores another row; NaN without both."""
        pairs, beaten = self.hits.sum() * self.misses.sum(), self.misses.cumsum() - self.misses / 2
        return float(np.sum(self.hits * beaten) / pairs) if pairs else np.nan

    @property
    def average_precision(self) -> float:
        """Over the rows of the class, the mean precision of taking all that score as high."""
        hits, misses = self.hits[::-1], self.misses[::-1]
        if not hits.any():
            return np.nan
        return float(np.average(hits.cumsum() / (hits + misses).cumsum(), weights=hits))


def separations(logs: Floats, true: Ints, weights: Floats) -> tuple[Separation, ...]:
    """For each class against the rest, from log posteriors."""
    k = logs.shape[1]
    # Log-odds tell rows apart whose probabilities all round to 1.
    scores = logs - logs[:, ::-1] if k == 2 else logs
    most = min(_MOST_SCORES, _MOST_IN_ALL // k)

    def tally(g: int, is_class: Bools) -> Separation:
        return Separation.of(scores[:, g], weights * is_class, weights * ~is_class, most)

    return tuple(tally(g, true == g) for g in range(k))


class Reliability(NamedTuple):
    """For each tenth of the scale that holds rows: the mean claim, and how often it came true."""

    claimed: Floats
    observed: Floats
    weight: Floats

    @classmethod
    def of(cls, totals: Floats) -> Self:
        """From `claim_totals`."""
        claimed, observed, weight = totals[:, totals[2] > 0]
        return cls(claimed / weight, observed / weight, weight)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(abs(self.claimed - self.observed), weights=self.weight))


def _claims(probabilities: Floats, true: Ints) -> tuple[Floats, Bools, Ints]:
    """Each row's claim, whether it came true, and its tenth of the scale.

    A claim is the probability of the second class if there are two, and else of the likeliest.
    """
    named = np.ones_like(true) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    claims = probabilities[np.arange(len(true)), named]
    return claims, named == true, np.minimum((claims * _BINS).astype(np.int64), _BINS - 1)


def claim_totals(probabilities: Floats, true: Ints, weights: Floats) -> Floats:
    """By tenth of the scale, the weighted claims, those that came true, and the weight."""
    claims, hits, bins = _claims(probabilities, true)
    terms = claims, hits, 1.0
    return np.array([np.bincount(bins, weights * term, _BINS) for term in terms], np.float64)


@dataclass(frozen=True, eq=False)
class Quality:
    """Weighted totals, which add up over batches and folds.

    `confusion[g, h]` is the weight of class `g` that `predict` calls class `h`, and
    `decisions[g, a]` the weight for which `decide` takes the action `a` of `loss`. `surprise` is
    the total of -log p(true class | x). Of the costs that go by row, `paid` is the total under the
    decisions, and `payable` that of each action if all rows got it. The weight `foreign` is of
    rows with the `foreign_labels`, which the model does not know; these are mistakes, but have no
    probability and no price.
    """

    loss: Loss
    confusion: Floats
    decisions: Floats
    surprise: float
    paid: float
    payable: Floats
    claims: Floats
    separations: tuple[Separation, ...]
    unlabeled: float = 0.0
    foreign: float = 0.0
    foreign_labels: tuple[Level, ...] = ()

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.loss,
            self.confusion + other.confusion,
            self.decisions + other.decisions,
            self.surprise + other.surprise,
            self.paid + other.paid,
            self.payable + other.payable,
            self.claims + other.claims,
            tuple(map(operator.add, self.separations, other.separations)),
            self.unlabeled + other.unlabeled,
            self.foreign + other.foreign,
            in_order(self.foreign_labels + other.foreign_labels),
        )

    @property
    def weight(self) -> float:
        """The total weight of the rows with a label; without weights, their number."""
        return float(self.confusion.sum() + self.foreign)

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.weight)

    @property
    def log_loss(self) -> float:
        return float(self.surprise / self.confusion.sum())

    @property
    def expected_cost(self) -> float:
        """The mean loss of the decisions."""
        return float(((self.decisions * self.loss.table).sum() + self.paid) / self.decisions.sum())

    @property
    def best_single_action(self) -> tuple[Level, float]:
        """The action that costs least if all rows get it, and its mean loss: what to beat."""
        totals = self.confusion.sum(axis=1) @ self.loss.table + self.payable
        return self.loss.actions[totals.argmin()], float(totals.min() / self.decisions.sum())

    @property
    def reliability(self) -> Reliability:
        return Reliability.of(self.claims)

    @property
    def roc_auc(self) -> float:
        """The mean over the classes that have rows, each against the rest; NaN if only one has."""
        areas = [separation.roc_auc for separation in self.separations if separation.hits.any()]
        return float(np.mean(areas))

    @property
    def sought(self) -> int | None:
        """Whose average precision counts: of two classes the rarer, and of more each alike."""
        totals = self.confusion.sum(axis=1)
        return int(totals[1] <= totals[0]) if len(totals) == 2 else None

    @property
    def average_precision(self) -> float:
        if self.sought is not None:
            return self.separations[self.sought].average_precision
        return float(np.nanmean([separation.average_precision for separation in self.separations]))

    def record(self) -> dict[str, Any]:
        """The figures by name."""
        action, cost = self.best_single_action
        return {
            "rows": int(self.weight) if self.weight.is_integer() else self.weight,
            "accuracy": self.accuracy,
            "log_loss": self.log_loss,
            "expected_cost": self.expected_cost,
            "best_single_action": action,
            "best_single_action_cost": cost,
            "roc_auc": self.roc_auc,
            "average_precision": self.average_precision,
            "calibration_error": round(self.reliability.error, 10),
            "roc_auc_by_class": [tally.roc_auc for tally in self.separations],
            "average_precision_by_class": [tally.average_precision for tally in self.separations],
            "classes": list(self.loss.classes),
            "confusion": _counts(self.confusion),
            "actions": list(self.loss.actions),
            "decisions": _counts(self.decisions),
        }

    def checked(self) -> Self:
        """Raise if there was nothing to score, and warn of rows that were not fully scored."""
        classes, foreign = show_all(self.loss.classes), show_all(self.foreign_labels)
        if not self.confusion.any():
            found = f"The labels are {foreign}." if foreign else "No row has a label and a weight."
            raise ValueError(f"No row belongs to one of the model's classes, {classes}. {found}")
        if self.unlabeled:
            warn(f"{self.unlabeled:,.10g} row(s) have no label, and are not scored.")
        if self.foreign:
            warn(
                f"{self.foreign:,.10g} row(s) have labels that the model does not know ({foreign})."
                " They count as mistakes in the accuracy, and are in no other figure."
            )
        return self


@dataclass(frozen=True, eq=False)
class Truth:
    """Each row's weight, and the position of its label in `labels`, or -1 for none."""

    codes: Ints
    labels: tuple[Level, ...]
    weights: Floats

    @classmethod
    def beside(cls, table: Table, y: Any, weights: Any = None) -> Self:
        """`y` and `weights` are values, or names of columns of `table`."""
        raw = as_labels(side_column(table, y, "y")[0])
        labels = in_order(raw.used()[0])
        codes = positions([*raw.levels, None], labels)
        codes[raw.empty_codes] = -1
        if weights is None:
            return cls(codes[raw.codes], labels, np.ones(table.n_rows))
        given = side_column(table, weights, "sample_weight")[0]
        return cls(codes[raw.codes], labels, as_weights(given))

    @property
    def labelled(self) -> Floats:
        """The weights, with 0 for a row that has no label."""
        return np.asarray(self.weights * (self.codes >= 0))

    def take(self, rows: Ints) -> Self:
        return type(self)(self.codes[rows], self.labels, self.weights[rows])

    @property
    def strata(self) -> Ints:
        return self.codes

    @property
    def targets(self) -> Any:
        """As `fit` takes them."""
        return np.array([*self.labels, None], dtype=object)[self.codes]

    def among(self, classes: tuple[Level, ...]) -> Ints:
        """Where each row's label stands in `classes`, or -1."""
        return np.append(positions(self.labels, classes), -1)[self.codes]

    def accuracy(self, called: Ints, classes: tuple[Level, ...]) -> float:
        """The share of the labelled rows that are of the class `classes[called]`."""
        if not self.labelled.any():
            raise ValueError("No row has both a label and a weight, so there is nothing to score.")
        return float(np.average(called == self.among(classes), weights=self.labelled))


def _crossed(rows: Ints, columns: Ints, weights: Floats, shape: tuple[int, int]) -> Floats:
    cells = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(np.float64)


def quality_of(model: Model, log_posteriors: Floats, truth: Truth, loss: Loss) -> Quality:
    """Score posteriors over the classes of `model`, and the decisions by its priced `loss`."""
    k = len(model.classes)
    classes = truth.among(model.classes)
    scored = (classes >= 0) & (truth.weights > 0)
    foreign = (classes < 0) & (truth.codes >= 0) & (truth.weights > 0)
    true, weights, logs = classes[scored], truth.weights[scored], log_posteriors[scored]
    probabilities, loss = np.exp(logs), loss.take(scored)
    by_row = weights[:, None] * loss.row_costs(true)
    actions = decisions.expected_loss(probabilities, loss).argmin(axis=1)
    return Quality(
        decisions.loss_of(model),
        _crossed(true, decisions.best_class(probabilities, model.loss and loss), weights, (k, k)),
        _crossed(true, actions, weights, (k, len(loss.actions))),
        surprise=0.0 - float(np.sum(weights * logs[np.arange(len(true)), true])),
        paid=float(by_row[np.arange(len(true)), actions].sum()),
        payable=by_row.sum(axis=0),
        claims=claim_totals(probabilities, true, weights),
        separations=separations(logs, true, weights),
        unlabeled=float(truth.weights[truth.codes < 0].sum()),
        foreign=float(truth.weights[foreign].sum()),
        foreign_labels=tuple(truth.labels[code] for code in np.unique(truth.codes[foreign])),
    )


def referrals(loss: Loss) -> Bools:
    """The actions that only doubt can justify: they name no class, and are the best for none."""
    table = loss.table.copy()
    # Costs by row, which must be priced, count by their mean.
    for g, a, costs in loss.by_row:
        table[g, a] = costs.mean()
    hedges = (table > table.min(axis=1, keepdims=True)).all(axis=0)
    hedges[loss.class_actions[loss.class_actions >= 0]] = False
    return np.asarray(hedges)


class Referral(NamedTuple):
    """The mean cost when the most doubtful share of the rows is referred.

    If the loss prices a referral, that is the cost of all rows, and `decided` is the rate and cost
    of `decide`. If not, it is the cost of the rows that remain, and `decided` is None.
    """

    rates: Floats
    costs: Floats
    decided: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class Predictions:
    """Log posteriors over the classes of `model`, from that model or from refits of it.

    `loss` is the model's, priced for these rows. `groups` has their codes, if they have groups.
    """

    model: Model
    logs: Floats
    truth: Truth
    loss: Loss
    groups: Ints | None = None

    @cached_property
    def quality(self) -> Quality:
        return quality_of(self.model, self.logs, self.truth, self.loss)

    @cached_property
    def _scored(self) -> tuple[Floats, Ints, Floats, Loss]:
        """The posteriors, classes, weights and loss of the rows whose class the model knows."""
        true, weights = self.truth.among(self.quality.loss.classes), self.truth.weights
        kept = (true >= 0) & (weights > 0)
        return np.exp(self.logs[kept]), true[kept], weights[kept], self.loss.take(kept)

    def reliability_limits(self) -> Floats:
        """(2, tenths): those of the observed shares of `quality.reliability`."""
        true = self.truth.among(self.model.classes)
        weights = self.truth.weights * (true >= 0)
        _, hits, bins = _claims(np.exp(self.logs), true)
        tenths = (weights * (bins == tenth) for tenth in np.unique(bins[weights > 0]))
        return np.hstack([share_limits(hits[None], some, self.groups) for some in tenths])

    def accuracy_limits(self) -> Floats:
        called = decisions.best_class(np.exp(self.logs), self.model.loss and self.loss)
        hits = called == self.truth.among(self.model.classes)
        return share_limits(hits[None], self.truth.labelled, self.groups)[:, 0]

    def referral(self) -> Referral:
        probabilities, true, weights, loss = self._scored
        incurred, rows = loss.table[true] + loss.row_costs(true), np.arange(len(true))
        risks, hedges = decisions.expected_loss(probabilities, loss), referrals(self.loss)

        def best_among(actions: Bools) -> tuple[Floats, Floats]:
            """What the best of these actions is expected to cost, and what it does cost."""
            chosen = np.where(actions, risks, np.inf).argmin(axis=1)
            return risks[rows, chosen], incurred[rows, chosen]

        doubt, decided = best_among(~hedges)
        risk, referred = best_among(hedges) if hedges.any() else np.zeros((2, len(true)))
        # Rows in equal doubt go together, so that their order in the table does not matter.
        turns = np.unique(risk - doubt, return_inverse=True)[1]
        shares = weights / weights.sum()
        rates = np.r_[0.0, np.bincount(turns, shares).cumsum()]
        changes = np.r_[0.0, np.bincount(turns, shares * (referred - decided)).cumsum()]
        costs = shares @ decided + changes
        if hedges.any():
            taken = self.quality.decisions
            by_decide = float(taken[:, hedges].sum() / taken.sum()), self.quality.expected_cost
            return Referral(rates, costs, by_decide)
        # The mean of the last few rows would be mere noise.
        grid = np.linspace(0, 0.9, 181)
        return Referral(grid, np.interp(grid, rates, costs) / (1 - grid), None)


# The quantiles over which the CRPS is taken, and the central intervals whose coverage is counted.
QUANTILES = (np.arange(50) + 0.5) / 50
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_ENDS = np.concatenate([1 - LEVELS, 1 + LEVELS]) / 2


@dataclass(frozen=True, eq=False)
class TrueValues:
    """The true `values` of some rows, NaN where unknown, and their weights."""

    values: Floats
    weights: Floats

    @classmethod
    def beside(
        cls, table: Table, y: Any, weights: Any = None, target: Column | None = None
    ) -> "TrueValues":
        """`y` and `weights` are values, or names of columns of `table`. A `target` knows codes."""
        raw, name, _ = side_column(table, y, "y")
        values = as_target(raw, name or "y")
        values = values if target is None else target.encoded(values)
        if np.isinf(values).any():
            raise RowError(
                f"The target {show(name or 'y')} is infinite in row {np.isinf(values).argmax()}, "
                "counting from 0. Replace it with a number, or leave the cell empty."
            )
        if weights is None:
            return cls(values, np.ones(len(values)))
        return cls(values, as_weights(side_column(table, weights, "sample_weight")[0]))

    def take(self, rows: Ints | Bools) -> "TrueValues":
        return TrueValues(self.values[rows], self.weights[rows])

    @property
    def strata(self) -> Ints:
        """Up to ten classes of neighbouring values, so that every fold spans the range."""
        count = min(len(self.values) // 20 + 1, 10)
        codes = self.values.argsort(kind="stable").argsort() * count // len(self.values)
        return np.where(np.isnan(self.values), -1, codes)

    @property
    def targets(self) -> Any:
        return self.values

    @property
    def labelled(self) -> Floats:
        """The weights, with 0 for a row with no value."""
        return np.where(np.isnan(self.values), 0.0, self.weights)


@dataclass(frozen=True, eq=False)
class SumsOfSquares:
    """Weighted totals from which R² follows. They add up over batches."""

    weight: float
    mean: float
    scatter: float
    squares: float

    @classmethod
    def of(cls, known: TrueValues, means: Floats) -> "SumsOfSquares":
        weights, values = known.labelled, np.nan_to_num(known.values)
        mean = float(ratio(weights @ values, weights.sum()))
        squares = (float(weights @ (values - centre) ** 2) for centre in (mean, means))
        return cls(float(weights.sum()), mean, *squares)

    def __add__(self, other: Self) -> Self:
        weight, apart = self.weight + other.weight, other.mean - self.mean
        share = float(ratio(other.weight, weight))
        scatter = self.scatter + other.scatter + apart**2 * self.weight * share
        return type(self)(weight, self.mean + share * apart, scatter, self.squares + other.squares)

    @property
    def r2(self) -> float:
        """As in scikit-learn, a constant target gives 1 if it is met exactly, and else 0."""
        if not self.weight:
            raise ValueError("No row has both a value of the target and a weight to score.")
        return 1 - self.squares / self.scatter if self.scatter else float(not self.squares)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """`sums`, and the weighted `totals` of other measures. They add up over batches and folds.

    The totals are of the median's absolute error, the CRPS and the loss of the decision, and then
    for each of `LEVELS` of being inside the interval, and of its width.
    """

    sums: SumsOfSquares
    totals: Floats
    unknown: int
    loss: NumericLoss

    def __add__(self, other: Self) -> Self:
        parts = self.sums + other.sums, self.totals + other.totals
        return type(self)(*parts, self.unknown + other.unknown, self.loss)

    @property
    def weight(self) -> float:
        return self.sums.weight

    def checked(self) -> Self:
        """Raise if there was nothing to score, and warn of rows that had no value."""
        _ = self.sums.r2
        if self.unknown:
            warn(f"{self.unknown:,} row(s) have no value of the target, and are not scored.")
        return self

    def record(self) -> dict[str, Any]:
        """The figures by name."""
        r2, weight = self.sums.r2, self.weight
        (error, crps, cost), inside, widths = np.split(self.totals / weight, [3, 3 + len(LEVELS)])
        return {
            "rows": int(weight) if weight.is_integer() else weight,
            "rmse": float(np.sqrt(self.sums.squares / weight)),
            "mae": float(error),
            "r2": r2,
            "crps": float(crps),
            "expected_cost": float(cost),
            "intervals": [
                {"level": level, "coverage": share, "width": width}
                for level, share, width in np.column_stack([LEVELS, inside, widths]).tolist()
            ],
        }


@dataclass(frozen=True, eq=False)
class NumericPredictions:
    """What a model said of some rows: `lines` (n, ...) has `_line` of each, beside the truth."""

    known: TrueValues
    lines: Floats
    loss: NumericLoss
    groups: Ints | None = None

    @property
    def means(self) -> Floats:
        return self.lines[:, 0]

    @property
    def _ends(self) -> list[Floats]:
        return np.split(self.lines[:, -len(_ENDS) :], 2, axis=1)

    @property
    def inside(self) -> Bools:
        """(n, levels): whether the interval at each of `LEVELS` holds the true value."""
        (low, high), values = self._ends, self.known.values[:, None]
        return (low <= values) & (values <= high)

    def coverage_limits(self) -> Floats:
        return share_limits(self.inside.T, self.known.labelled, self.groups)

    @cached_property
    def quality(self) -> Accuracy:
        values, (means, medians, chosen) = np.nan_to_num(self.known.values), self.lines.T[:3]
        above = values[:, None] - self.lines[:, 3 : 3 + len(QUANTILES)]
        crps = 2 * np.maximum(QUANTILES * above, (QUANTILES - 1) * above).mean(axis=1)
        low, high = self._ends
        measures = abs(values - medians), crps, self.loss(chosen, values), self.inside, high - low
        totals = self.known.labelled @ np.column_stack(measures)
        return Accuracy(
            SumsOfSquares.of(self.known, means),
            totals,
            int(np.isnan(self.known.values).sum()),
            self.loss,
        )


def _line(forecast: Forecast, loss: NumericLoss) -> Floats:
    """The mean, the median, the decision, and the quantiles at `QUANTILES` and `_ENDS`."""
    means = forecast.mean()
    chosen = means if loss.squared else loss.best(forecast)
    quantiles = forecast.quantiles(np.concatenate([QUANTILES, _ENDS]))
    return np.column_stack([means, forecast.quantile(0.5), chosen, quantiles])


def _counts(weights: Floats) -> Any:
    return weights.astype(np.int64) if (weights % 1 == 0).all() else weights


def truth_beside(model: Model, table: Table, y: Any, weights: Any = None) -> Truth | TrueValues:
    """`y` and `weights` are values, or names of columns of `table`."""
    if model.has(Regression):
        return TrueValues.beside(table, y, weights, model.target)
    return Truth.beside(table, y, weights)


def grouping_of(model: Model, table: Table, columns: list[int]) -> Grouping | None:
    """A classical model seeks no groups, but its scores must allow for those in `columns`."""
    if model.automatic or isinstance(table, SparseTable):
        return model.schema.grouping
    with held_warnings():
        return find_grouping(table, skip=tuple(set(range(table.width)) - set(columns)))


def forecasts(rows: Rows) -> Floats:
    """For each row, all that scoring needs: log posteriors, or the `_line` of a number."""
    if not rows.model.has(Regression):
        return decisions.log_posterior(rows)
    line = functools.partial(_line, loss=rows.model.part(Regression).loss)
    return answers(rows, line, 3 + len(QUANTILES) + len(_ENDS))


def beside_truth(
    model: Model,
    lines: Floats,
    truth: Truth | TrueValues,
    table: Table,
    rows: Ints | slice,
    groups: Ints | None = None,
) -> Predictions | NumericPredictions:
    """`lines` are `forecasts` of those `rows` of the table, which may hold their costs.

    `groups` has a code for every row of the table.
    """
    groups = None if groups is None else groups[rows]
    if isinstance(truth, TrueValues):
        return NumericPredictions(truth, lines, model.part(Regression).loss, groups)
    loss = priced(decisions.loss_of(model), table, model.schema).take(rows)
    return Predictions(model, lines, truth, loss, groups)
