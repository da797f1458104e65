"""What every generative classifier has in common."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import Level
from genlearn.core.limits import REGRESSION
from genlearn.core.loss import Loss, as_loss, as_priors
from genlearn.core.messages import show, warn
from genlearn.core.options import file_setting, require_choice, setting
from genlearn.estimators.base import CLASSIFIER_ATTRIBUTES
from genlearn.estimators.density import DensityEstimator
from genlearn.estimators.on_dask import averaged, rowwise
from genlearn.io.sources.base import Source, first_unlabeled
from genlearn.io.tables import open_table
from genlearn.model.model import Model
from genlearn.model.protection.protector import counts_of
from genlearn.model.queries import decisions
from genlearn.model.queries.costs import Allocation, allocate, as_budget, opened_once, priced
from genlearn.model.queries.decisions import estimate_priors
from genlearn.model.queries.explanations import explanation_table
from genlearn.model.queries.information import information_table
from genlearn.model.queries.quality import Truth
from genlearn.model.queries.reasons import reasons_table
from genlearn.table.frames import is_dask
from genlearn.table.schema import Column, Reading
from genlearn.table.targets import may_be_classes


def require_target(y: Any, estimator: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. Give "
            "the labels, or the name of their column."
        )
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)


def require_classes(target: Column, n_rows: int, least: int = 2) -> None:
    """Refuse a target that holds measurements, or fewer than `least` classes."""
    name, classes = show(target.name), target.levels
    if not classes:
        raise ValueError(f"The target {name} is empty (None or NaN) in every row.")
    fractions = [label for label in classes if isinstance(label, float) and not label.is_integer()]
    if np.isinf(fractions).any():
        raise ValueError(f"The target {name} holds an infinite value. Give those rows a class.")
    if fractions and len(classes) > max(2, n_rows / 2):
        raise ValueError(
            f"Unknown label type: the target {name} is continuous, with {len(classes):,} values "
            f"such as {fractions[0]} in {n_rows:,} rows. Use {REGRESSION}. Or group them into "
            "classes."
        )
    if len(classes) < least:
        raise ValueError(
            f"The target {name} has only one class, {show(classes[0])}. A classifier needs rows "
            "of two or more."
        )


def refuse_quantity(target: Column, n_rows: int) -> None:
    """Many numbers are classes only if they look like codes, or have a categorical type."""
    values = np.array(target.levels)
    is_numeric = values.dtype.kind in "iuf" and target.dtype != "category"
    if is_numeric and not may_be_classes(target.name, values.astype(float), n_rows):
        raise ValueError(
            f"The target {show(target.name)} is a quantity, with {len(values):,} different numbers "
            f"from {show(values.min())} to {show(values.max())}. Use {REGRESSION}. If they are "
            "classes, write them as text, or read them with "
            f"{file_setting('kinds', {target.name: 'category'})}."
        )


class GenerativeClassifier(ClassifierMixin, DensityEstimator):
    """A model of p(x, y) that decides by the plug-in Bayes rule."""

    _attributes = CLASSIFIER_ATTRIBUTES

    priors: Any
    loss: Any
    missing: str
    unlabeled: str

    def _reading(self) -> Reading:
        return Reading()

    def _learn(self, source: Source) -> Model:
        raise NotImplementedError

    def _full_reading(self) -> Reading:
        require_choice("missing", self.missing, ("ignore", "evidence"))
        require_choice("unlabeled", self.unlabeled, ("error", "use"))
        return dataclasses.replace(self._reading(), flags=self.missing == "evidence")

    def _check_labels(self, source: Source, least: int) -> None:
        assert source.target is not None
        require_classes(source.target, source.n_rows, least)
        if source.has_unlabeled and self.unlabeled == "error":
            raise ValueError(
                f"The target {show(source.target.name)} is empty (None or NaN) in some rows. Label "
                f"or drop them, or let them help the fit with {setting('unlabeled', 'use')}. "
                + first_unlabeled(source)
            )

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.classes_, self.priors_ = model.labels, model.priors
        self.actions_ = decisions.actions_of(model, decisions.loss_of(model))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit p(x, y) to a raw table.

        `y` and `sample_weight` are values or names of columns of `X`. Weights are frequencies.
        """
        require_target(y, self)
        with self._source(X, y, sample_weight, self._full_reading()) as source:
            self._check_labels(source, least=2)
            assert source.target is not None
            refuse_quantity(source.target, source.n_rows)
            # A wrong loss or priors should be refused before a long fit, and not after it.
            as_loss(self.loss, source.target.levels, by_row=True)
            if self.priors is not None:
                as_priors(self.priors, source.target.levels)
            model = self._learn(source).adding(*counts_of(source))
        self._adopt_fit(model.deciding_by(self.priors, self.loss), X)
        self._warn_unless_converged("Some column may have too few observed cells in a class.")
        return self

    @rowwise
    def predict_proba(self, X: Any, priors: Any = None) -> Floats:
        """The posterior of each class, in the order of `classes_`."""
        return decisions.posterior(self._rows(X), priors)

    @rowwise
    def predict_log_proba(self, X: Any, priors: Any = None) -> Floats:
        return decisions.log_posterior(self._rows(X), priors)

    def _priced(self, X: Any, loss: Loss) -> tuple[Any, Loss]:
        """The rows, and the loss with their own costs."""
        if not loss.by_row or is_dask(X):
            return X, loss
        X = opened_once(X)
        return X, priced(loss, X, self._fitted.schema)

    def _best_class(self, X: Any) -> Ints:
        if loss := decisions.class_loss(self._fitted):
            X, loss = self._priced(X, loss)
        return decisions.best_class(self.predict_proba(X), loss)

    def _risks(self, X: Any, loss: Loss, priors: Any) -> Floats:
        X, loss = self._priced(X, loss)
        return decisions.expected_loss(self.predict_proba(X, priors), loss)

    def _allocate(self, X: Any, loss: Loss, priors: Any, budget: Any) -> Allocation:
        if is_dask(X):
            raise ValueError(
                "A budget weighs all rows against each other, and would gather them from the "
                "cluster. Take budget_prices of a sample, and add those to the loss."
            )
        shares = as_budget(budget, loss.actions)
        return allocate(self._risks(X, loss, priors), loss.actions, shares)

    @rowwise
    def predict(self, X: Any) -> NDArray[Any]:
        """The class of least expected loss; the likeliest if some class is not an action."""
        best = self._best_class(X)
        return self.classes_[best]

    @rowwise
    def expected_loss(self, X: Any, loss: Any = None, priors: Any = None) -> Floats:
        """Each action's expected loss. Columns follow the loss's own order of actions."""
        return self._risks(X, decisions.loss_of(self._fitted, loss), priors)

    @rowwise
    def _cheapest(self, X: Any, loss: Loss, priors: Any) -> NDArray[Any]:
        best = self._risks(X, loss, priors).argmin(axis=1)
        return np.asarray(decisions.actions_of(self._fitted, loss)[best])

    def decide(
        self, X: Any, loss: Any = None, priors: Any = None, *, budget: Any = None
    ) -> NDArray[Any]:
        """The action of least expected loss, which need not be a class. Ties go to the first.

        Parameters
        ----------
        loss, priors : optional
            In place of the model's own. A cell of a loss is a number, an array with a cost for
            each row, or a formula of the columns of `X`, such as ``"0.08 * amount"``.
        budget : mapping, optional
            The largest share of these rows that may get an action, as in ``{"refer": 0.05}``.
            It goes to those for which it saves most, and among equals to the first.

        Examples
        --------
        >>> from genlearn import NaiveBayes
        >>> model = NaiveBayes().fit({"debt": [1, 2, 3, 3, 4, 5]}, ["good"] * 3 + ["bad"] * 3)
        >>> loss = {"bad": {"lend": "amount", "deny": 0}, "good": {"lend": 0, "deny": 50}}
        >>> loans = {"debt": [2, 2, 1], "amount": [100, 9000, 100]}
        >>> model.decide(loans, loss).tolist()
        ['lend', 'deny', 'lend']
        >>> model.decide(loans, loss, budget={"lend": 0.4}).tolist()
        ['deny', 'deny', 'lend']
        """
        table = decisions.loss_of(self._fitted, loss)
        if budget is None:
            return self._cheapest(X, table, priors)
        chosen = self._allocate(X, table, priors, budget).chosen
        return np.asarray(decisions.actions_of(self._fitted, table)[chosen])

    def budget_prices(
        self, X: Any, budget: Any, loss: Any = None, priors: Any = None
    ) -> dict[Level, float]:
        """The cut-offs of a budget: what each limited action must save for a row to get it.

        Add them to the actions' losses, and `decide` treats later rows, one at a time, as the
        budget treats these. A price is 0 where the budget has room to spare. Otherwise it lies
        between the last row that gets the action and the first that does not.
        """
        return self._allocate(X, decisions.loss_of(self._fitted, loss), priors, budget).prices

    def value_of_information(self, X: Any, loss: Any = None, priors: Any = None) -> Any:
        """A table like `X`: how far the expected loss would fall if each empty cell were measured.

        It is in the units of the loss, so a cell is worth measuring if that costs less. It is
        never negative, and 0 for an observed cell. Each cell is valued as the only one measured.
        """
        X, table = self._priced(X, decisions.loss_of(self._fitted, loss))
        rows = self._rows(X)
        rows.model = rows.model.deciding_by(priors)
        return information_table(rows, table)

    def explain(self, X: Any, *, toward: Any = None, classes: bool = False, rng: Any = 0) -> Any:
        """Each column's share of the log-odds of one class against another, or against the rest.

        The table has a column for each input and then "prior"; each row adds up to its log-odds.

        Parameters
        ----------
        toward : class, optional
            A positive share then speaks for this class against all others, in every row. By
            default it speaks for the class that `predict` gives against the likeliest other.
        classes : bool
            Whether to add those two classes, as the columns "chosen" and "runner_up".
        rng : int or numpy.random.Generator
            Shares are Shapley values. For more than ten columns they are sampled. Between two
            classes, those of naive Bayes never are, nor those of LDA or QDA with up to ten numbers.
        """
        if loss := decisions.class_loss(self._fitted) if toward is None else None:
            X, loss = self._priced(X, loss)
        return explanation_table(self._rows(X), loss, toward, classes=classes, rng=rng)

    def reasons(self, X: Any, *, toward: Any = None, n: int = 4) -> Any:
        """The `n` leading reasons for what `decide` does with each row, such as "debt is 900".

        The table has "toward", the class that they speak for, and then "reason_1", "share_1" and
        so on. Shares are of the log-odds. They depend on the row alone, and are empty where fewer
        columns speak for that class.

        Parameters
        ----------
        toward : class, optional
            By default, the class that makes the action taken better than the next best.
        """
        loss = None
        if toward is None:
            X, loss = self._priced(X, decisions.loss_of(self._fitted))
        return reasons_table(self._rows(X), loss, toward, n)

    def estimate_priors(self, X: Any) -> Floats:
        """The class shares of unlabelled rows, assuming that only the shares have changed."""
        return estimate_priors(self._rows(X))

    @averaged
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict` over the rows that have a label."""
        table, model = open_table(X), self._fitted
        truth = Truth.beside(table, y, sample_weight)
        return truth.accuracy(self._best_class(table), model.classes)
