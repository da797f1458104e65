"""The estimator of a numeric target's whole distribution."""

import functools
import operator
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from genlearn.core import Floats
from genlearn.core.options import seed_of
from genlearn.estimators.base import FittedModel
from genlearn.estimators.classifier import require_target
from genlearn.estimators.on_dask import rowwise, sent
from genlearn.evaluation.regression import SumsOfSquares, TrueValues
from genlearn.files.tables import open_table
from genlearn.learning.trees.boosting import lightgbm
from genlearn.learning.trees.regression import fit_regression
from genlearn.models.regression import NumericLoss, Regression
from genlearn.models.trees.forecast import Forecast
from genlearn.queries import regression
from genlearn.sources.memory import NumericReading
from genlearn.sources.partitions import aligned
from genlearn.tables.libraries import is_dask


class AutoRegressor(RegressorMixin, FittedModel):
    """The whole distribution of a number given a row, by maximum likelihood with boosted trees.

    The mean, quantiles, intervals, probabilities and decisions all come from that one
    distribution, so they agree. It follows skewed, zero-heavy and whole-number targets. Tables
    may have categories and empty cells, in training and later. It learns from a sample of at most
    60,000 rows, and what it chooses may change between releases.

    Parameters
    ----------
    loss : "squared", "absolute" or mapping, optional
        What `decide` minimises. ``{"under": 4, "over": 1}`` prices each unit by which a choice is
        below or above the truth. By default the squared error, for which the mean is best.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> area = rng.uniform(30, 150, 500)
    >>> houses = {"area": area, "price": 3 * area + rng.normal(0, 10, 500)}
    >>> model = AutoRegressor(random_state=0).fit(houses, "price")
    >>> model.predict({"area": [100]}).round(-1).tolist()
    [300.0]
    >>> low, high = model.predict_interval({"area": [100]}, level=0.9)[0]
    >>> bool(275 < low < 290 and 310 < high < 325)
    True
    """

    _parts = (Regression,)

    def __init__(
        self, *, loss: Any = None, random_state: Any = None, n_threads: int | None = None
    ) -> None:
        self.loss, self.random_state, self.n_threads = loss, random_state, n_threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit p(y | x) to a raw table. Rows whose target is empty are left out, with a warning.

        `y` and `sample_weight` are values or names of columns of `X`. Weights are frequencies.
        """
        require_target(y, self)
        loss, seed = NumericLoss.of(self.loss), seed_of(self.random_state)
        # Without LightGBM there is no fit, which should be said before a large table is read.
        lightgbm()
        with self._source(X, y, sample_weight, NumericReading()) as source:
            model = fit_regression(source, loss, seed)
        return self._adopt(model)

    @rowwise
    def predict(self, X: Any) -> Floats:
        """Each row's mean."""
        return regression.answers(self._rows(X), Forecast.mean)

    @rowwise
    def predict_quantiles(self, X: Any, levels: Any = (0.05, 0.5, 0.95)) -> Floats:
        """An array of rows by `levels`. Quantiles never cross, and are rounded as the target is."""
        shares = regression.as_levels(levels, "levels")
        return regression.answers(self._rows(X), lambda own: own.quantiles(shares), len(shares))

    @rowwise
    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """The two ends, for each row, that hold the share `level` with equal tails outside."""
        return self.predict_quantiles(X, regression.interval_levels(level))

    def predict_cdf(self, X: Any, values: Any) -> Floats:
        """The probability that the target is at most a value.

        `values` is one number, one for each row, or the name of a column of `X`.
        """
        if is_dask(X) and np.ndim(values):
            raise ValueError("For a Dask table, values is one number or the name of a column.")
        return self._cdf(X, values)

    @rowwise
    def _cdf(self, X: Any, values: Any) -> Floats:
        return regression.cdf(self._rows(X), values)

    @rowwise
    def decide(self, X: Any, loss: Any = None) -> Floats:
        """The number of least expected loss, by default under the model's own loss."""
        rows = self._rows(X)
        return regression.answers(rows, regression.loss_of(rows, loss).best)

    def explain(self, X: Any, *, rng: Any = 0) -> Any:
        """Each column's share of `predict`'s mean, in the target's units.

        The table has a column for each input and then "baseline", the mean of a row of which
        nothing is known; each row adds up to its mean. Shares are Shapley values, which `rng`
        samples for more than five columns.
        """
        return regression.explanation_table(self._rows(X), rng)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict` over the rows whose target has a value."""
        if not is_dask(X):
            return _sums_of_squares(self, open_table(X), y, sample_weight).r2
        import dask

        task = dask.delayed(functools.partial(_sums_of_squares, sent(self)))
        parts = dask.compute(*[task(*own) for own in aligned(X, y=y, sample_weight=sample_weight)])
        return float(functools.reduce(operator.add, parts).r2)


def _sums_of_squares(model: AutoRegressor, X: Any, y: Any, weights: Any) -> SumsOfSquares:
    table = open_table(X)
    means = model.predict(table) if table.n_rows else np.empty(0)
    return SumsOfSquares.of(TrueValues.beside(table, y, weights), means)
