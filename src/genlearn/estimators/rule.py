"""The classifier that is best when each class's distribution is known."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import plain, positions
from genlearn.core.loss import as_loss, as_priors
from genlearn.core.messages import held_warnings, show, show_all
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.model.classical.stated import (
    NO_RISK,
    Risk,
    StatedMixture,
    bayes_risk,
    prices,
    risk_of,
    stated_model,
    thresholds,
)
from genlearn.model.model import Model, Training
from genlearn.model.questions.estimate import Estimate
from genlearn.table.decoding import decode
from genlearn.table.frames import POLARS


class BayesRule(GenerativeClassifier):
    """What `bayes_rule` returns: a classifier that is fitted from the start.

    Attributes
    ----------
    bayes_risk_ : float
        The mean loss of its decisions, which no rule can beat. With no loss, the error rate.
    bayes_risk_error_ : float
        0 where that is exact, and otherwise the standard error of its numerical integral.
    thresholds_ : array
        For one column of numbers, the ascending points at which the decision changes.
    threshold_ : float
        That point, if there is just one.
    """

    _parts = (StatedMixture,)
    missing, unlabeled = "ignore", "error"

    def __init__(
        self, *, priors: Any = None, loss: Any = None, n_threads: int | None = None
    ) -> None:
        self.priors, self.loss, self.n_threads = priors, loss, n_threads

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def _adopt(self, model: Model) -> Self:
        self.__dict__.pop("_risk", None)
        # With no training rows, the priors stand for the classes' weights.
        return super()._adopt(dataclasses.replace(model, training=Training(model.priors)))

    def fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn nothing from the rows, so that the rule can stand among rivals that do."""
        model = dataclasses.replace(self._fitted, loss=None)
        equal = [1 / len(model.classes)] * len(model.classes)
        return self._adopt(
            model.deciding_by(equal if self.priors is None else self.priors, self.loss)
        )

    @cached_property
    def _risk(self) -> Risk:
        if math.isnan((risk := bayes_risk(self._fitted)).value):
            raise ValueError(NO_RISK)
        return risk

    @property
    def bayes_risk_(self) -> float:
        return self._risk.value

    @property
    def bayes_risk_error_(self) -> float:
        return self._risk.error

    @property
    def thresholds_(self) -> Floats:
        model = self._fitted
        if (model.loss and model.loss.by_row) or (cuts := thresholds(model)) is None:
            raise AttributeError(
                "Only a rule on one column of numbers, with a loss that is the same for all rows, "
                "has thresholds. Use decide for this one."
            )
        return cuts

    @property
    def threshold_(self) -> float:
        if len(cuts := self.thresholds_) != 1:
            where = f"changes at {show_all(cuts.round(6))}" if len(cuts) else "never changes"
            raise AttributeError(f"This rule's decision {where}. Use thresholds_ for it.")
        return float(cuts[0])

    def risk(self, model: Any) -> Estimate:
        """The true mean loss of a fitted classifier, under this rule's classes, priors and loss.

        `model` may be of any library. It acts by `decide` if it has that, and else by `predict`.
        The float's `stderr` is 0 for one column, and for counts and categories.
        """
        act = getattr(model, "decide", None) or getattr(model, "predict", None)
        if act is None or isinstance(model, type):
            raise ValueError(f"risk takes a fitted classifier, not {show(model)}.")
        truth, schema = self._fitted, self._fitted.schema
        names = [*as_loss(truth.loss, truth.classes, by_row=True).actions, *truth.classes]
        # A class that is no action stands for the action that is best if it is certain.
        table = prices(truth)
        actions = np.append(np.arange(table.shape[1]), table.argmin(axis=1))
        by_name = dict(zip(names[::-1], actions[::-1].tolist(), strict=True))
        columns = [column.name for column in schema.inputs]
        is_named = schema.named or list(getattr(model, "feature_names_in_", ())) == columns
        as_is = schema.all_numbers and not is_named

        def decide(cells: Floats) -> Ints:
            answers = np.asarray(act(cells if as_is else decode(schema, cells, POLARS))).tolist()
            places = positions(answers, tuple(by_name))
            if places.min() < 0:
                raise ValueError(
                    f"The model answers {show(answers[places.argmin()])}, which is none of this "
                    f"rule's {show_all(by_name)}. Fit it to rows with the rule's classes."
                )
            return np.array(list(by_name.values()))[places]

        # The far tails are asked about on purpose.
        with held_warnings():
            return Estimate(*risk_of(truth, decide))


def bayes_rule(distributions: Mapping[Any, Any], priors: Any = None, loss: Any = None) -> BayesRule:
    """The classifier of least expected loss, for classes whose distributions are known.

    It decides, explains, samples, imputes and saves as a fitted classifier does. `bayes_risk_` is
    its mean loss, and `study` takes it as the truth. That risk is exact for one column, for counts
    and categories, and for two normal classes with one covariance. Otherwise it is a numerical
    integral, whose standard error is `bayes_risk_error_`.

    Parameters
    ----------
    distributions : mapping by class
        A distribution of any family; a list of them, for independent columns; or a mapping from
        the columns' names, with a tuple of names for a distribution of several. The classes may
        differ in family, but a column is continuous in all of them or in none.
    priors : sequence or mapping, optional
        By default equal. A sequence is in the order in which the classes are written.
    loss : square array or nested mapping, optional
        ``loss[true class][action]``, with an array in that order too. By default every mistake
        costs 1.

    Examples
    --------
    >>> from genlearn import Normal
    >>> rule = bayes_rule({"a": Normal(mean=0, variance=1), "b": Normal(mean=2, variance=1)})
    >>> rule.predict([[0.9], [1.1]]).tolist(), round(rule.bayes_risk_, 6)
    (['a', 'b'], 0.158655)
    """
    model = stated_model(distributions)
    written = tuple(map(plain, distributions))
    # `classes_` is sorted, so what goes by position gets its labels first.
    if priors is not None:
        priors = dict(zip(written, as_priors(priors, written).tolist(), strict=True))
    if loss is not None and not isinstance(loss, Mapping):
        lines = as_loss(loss, written).labelled()
        square = tuple(lines[written[0]]) == written
        actions = model.classes if square else lines[written[0]]
        loss = {
            label: {action: lines[label][action] for action in actions} for label in model.classes
        }
    return BayesRule(priors=priors, loss=loss)._adopt(model.deciding_by(priors, loss))
