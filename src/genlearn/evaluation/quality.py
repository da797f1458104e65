"""How well posteriors and decisions fare on rows whose classes are known."""

import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.loss import Loss
from genlearn.core.messages import show_all, warn
from genlearn.evaluation.tallies import Reliability, Separation, claim_totals, separations
from genlearn.models.model import Model
from genlearn.queries import decisions
from genlearn.queries.costs import priced
from genlearn.queries.rows import Rows
from genlearn.sources.memory import as_weights, side_column
from genlearn.tables.frames import Table
from genlearn.tables.raw import as_labels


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
        areas = [own.roc_auc for own in self.separations if own.hits.any()]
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
        return float(np.nanmean([own.average_precision for own in self.separations]))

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
        codes[[level is None for level in [*raw.levels, None]]] = -1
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
    by_row = weights[:, None] * loss.own_costs(true)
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


def assess(rows: Rows, y: Any, weights: Any = None) -> Quality:
    """The quality on one batch of rows. Add batches up, and then call `checked`."""
    truth = Truth.beside(rows.table, y, weights)
    loss = priced(decisions.loss_of(rows.model), rows.table, rows.model.schema)
    return quality_of(rows.model, decisions.log_posterior(rows), truth, loss)
