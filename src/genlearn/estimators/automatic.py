"""The estimators that choose for themselves: of a class, a number, whole rows or missing cells."""

import contextlib
import copy
import dataclasses
import functools
import operator
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import (
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
    clone,
)

from genlearn.conditional.boosting import lightgbm, wants_trees
from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats
from genlearn.core.options import is_auto, require_choice, seed_of
from genlearn.estimators.base import ATTRIBUTES, CLASSIFIER_ATTRIBUTES, FittedModel
from genlearn.estimators.classifier import GenerativeClassifier, require_target
from genlearn.estimators.density import DensityEstimator, MeanScore, _as_keys
from genlearn.estimators.mixture import MixtureModel
from genlearn.estimators.on_dask import by_partition, rowwise
from genlearn.io.reading import scan_table
from genlearn.io.sources.base import Source
from genlearn.io.sources.meanings import stating, with_meanings
from genlearn.io.sources.memory import NumericReading
from genlearn.io.sources.weights import with_mean_weight_one
from genlearn.io.tables import open_table
from genlearn.model.abilities import ClassScorer
from genlearn.model.automatic.importance import Importances, importance_record
from genlearn.model.automatic.pools import Pools
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.automatic.table import TableLearner, TableModel
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.queries import histories, regression, sampling
from genlearn.model.queries.imputation import (
    BRIEF_SEARCH,
    fill_rows,
    fit_imputer,
    require_few_columns,
)
from genlearn.model.queries.quality import SumsOfSquares, TrueValues
from genlearn.model.queries.reasons import reasons_table
from genlearn.model.questions import asking
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.rules.finding import stated_rules
from genlearn.rules.links import Links
from genlearn.table.frames import Backend, is_dask
from genlearn.table.schema import Reading, locate

_GROUP_ATTRIBUTES = {
    "group_": """str, tuple of str or None
The key of the groups; or without one, the columns in which a group's rows are equal.""",
    "time_": "str or None\nThe column that puts a group's rows in order.",
}


class _Grouped(FittedModel):
    """What the estimators have in common that take `group`, `time` and `kinds`."""

    group: Any
    time: Any
    kinds: Any
    min_count: int
    effort: float
    _attributes = ATTRIBUTES | _GROUP_ATTRIBUTES
    _classical = False

    @contextlib.contextmanager
    def _source(self, X: Any, y: Any, weights: Any, reading: Reading) -> Iterator[Source]:
        reading = dataclasses.replace(reading, group=self.group, time=self.time)
        with super()._source(X, y, weights, stating(reading, self.kinds, y)) as source:
            yield with_meanings(source, self.kinds, reading.like)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        grouping = model.schema.grouping
        self.group_, self.time_ = (grouping.shown, grouping.time) if grouping else (None, None)
        return self


class _TableView(_Grouped, DensityEstimator):
    """What the estimators have in common that show a `TableModel`."""

    random_state: Any
    _learner = staticmethod(fit_conditional)

    def _table_learner(self, trees: bool | str = "auto", links: Any = "auto") -> TableLearner:
        stated_rules(links)
        seed = seed_of(self.random_state)
        return TableLearner(
            seed, wants_trees(trees) and trees, links, self._learner, effort=self.effort
        )

    @contextlib.contextmanager
    def _source(self, X: Any, y: Any, weights: Any, reading: Reading) -> Iterator[Source]:
        with super()._source(X, y, weights, reading) as source:
            yield source if weights is None else with_mean_weight_one(source)

    @property
    def links_(self) -> list[str]:
        return self._fitted.whole.links.texts

    def _of_table(self, conditions: Any) -> Any:
        return sampling.of_whole(self._fitted, self._backend.by_position(conditions))

    @functools.wraps(DensityEstimator.probability)
    def probability(self, event: Any, given: Any = None) -> Any:
        event, given = map(self._of_table, (event, given))
        return asking.probability(self._fitted.whole, event, given, self.n_threads)

    @functools.wraps(DensityEstimator.distribution)
    def distribution(self, column: Any, given: Any = None) -> Any:
        (key,), given = map(self._of_table, (_as_keys([column]), given))
        return asking.distribution(self._fitted.whole, key, given, self.n_threads)

    def _dependence(self, columns: Any) -> Any:
        table = copy.copy(self)
        table._model = self._fitted.whole
        return DensityEstimator._dependence(table, columns)


class _Predictor(_TableView):
    """A view of a table with a target."""

    def _importances(self) -> Importances:
        if (found := self._fitted.find(Importances)) is None:
            raise AttributeError(
                "This model has no importances: it comes from `conditional` or from an earlier "
                "release. Fit it to the table."
            )
        return found

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of how far predictions move when one column is shuffled."""
        shares, schema = self._importances().shares, self._fitted.schema
        return np.bincount(
            schema.positions, shares[: len(schema.columns)], len(schema.inputs)
        ).astype(np.float64)

    @property
    def leaks_(self) -> list[str]:
        """The columns that alone nearly give the target away."""
        self._importances()
        return list(importance_record(self._fitted)["likely_leaks"])


class AutoClassifier(_Predictor, GenerativeClassifier):
    """A calibrated blend of generative models and boosted trees, weighed by cross-validation.

    The generative candidates are naive Bayes, LDA, QDA and several mixtures, on a table's own
    values, on their normal scores and on bins. The posteriors are tempered: each model's log-odds
    are damped and weighted so that held-out rows get honest probabilities. So they are not those
    of any one density. A row with few observed cells falls back on the density, which also scores
    and fills rows. `sample` draws as `AutoDensity` does, given the class. All but the blend is
    learnt at first use, or on saving, from a bounded sample of rows that is kept until then.

    What it chooses may change between releases.

    Parameters
    ----------
    trees : "auto" or bool
        Whether boosted trees vote too. They are discriminative: they model the class given the
        row. "auto" keeps them where held-out rows show that they help. False leaves only
        generative voters.
    links : "auto", None or list of str
        "auto" finds the rules that all rows keep, for draws and fills to keep too, and None keeps
        none. A list adds to those found, as in ``["start <= end", "total = a + b"]``.

    Attributes
    ----------
    links_ : list of str
        The rules that every draw and fill keeps.
    weights_ : dict
        The weight of each chosen model for a complete row, by name, largest first.

    Examples
    --------
    >>> table = {"size": [1.0, 1.2, 0.9, None, 3.1, 2.9, 3.3, 3.0] * 5}
    >>> model = AutoClassifier(random_state=0).fit(table, (["cherry"] * 4 + ["plum"] * 4) * 5)
    >>> model.predict({"size": [1.1, 3.2]}).tolist()
    ['cherry', 'plum']
    """

    _parts = (ClassScorer, Mixture)
    _attributes = CLASSIFIER_ATTRIBUTES | _GROUP_ATTRIBUTES

    def __init__(
        self,
        *,
        trees: bool | str = "auto",
        links: Any = "auto",
        monotone: Any = None,
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        group: Any = "auto",
        time: Any = "auto",
        kinds: Any = None,
        personal: Any = "auto",
        min_count: int = 5,
        effort: float = 1.0,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count, self.effort = personal, min_count, effort
        self.monotone = monotone
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.trees, self.links, self.group, self.time = trees, links, group, time
        self.kinds, self.random_state, self.n_threads = kinds, random_state, n_threads

    def _learn(self, source: Source) -> Model:
        learner = self._table_learner(self.trees, self.links)
        return learner.protecting(source, self.min_count).classifier(source, self.monotone)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.weights_ = model.part(ClassScorer).facts()["blend"]
        return self


class AutoDensity(MeanScore, _TableView):
    """A model of a whole table, for new rows that pass for real. They are not private.

    It draws from a chain of boosted conditionals, one for each column given those before it, or
    from a mixture over normal scores if that is likelier on held-out rows. New rows have the
    table's types, spikes, caps, rounding and empty cells, and keep its links. `score_samples` and
    the anomaly scores come from a mixture. `conditional` predicts any column, and `impute` fills
    with those predictions. Each part is learnt at first use, from rows that are kept in memory
    until then. Saving or pickling learns the rest, and stores no rows.

    What it chooses may change between releases.

    Parameters
    ----------
    links : "auto", None or list of str
        "auto" finds the rules that all rows keep, and None keeps none. A list adds to those
        found, as in ``["start <= end", "total = a + b", "town -> county"]``.
    trees : "auto" or bool
        True always draws from the chain, and False from the mixture, which is quicker to fit.

    Attributes
    ----------
    links_ : list of str
        The rules that every draw and fill keeps.
    generator_ : "chain" or "mixture"
        What new rows are drawn from.

    Examples
    --------
    >>> parts, labour = [i * 37 % 101 for i in range(60)], [i * 11 % 43 for i in range(60)]
    >>> table = {"parts": parts, "labour": labour, "total": [*map(sum, zip(parts, labour))]}
    >>> density = AutoDensity(random_state=0).fit(table)
    >>> density.links_
    ['total = parts + labour']
    >>> new = density.sample(100, rng=0)
    >>> (new["total"] == new["parts"] + new["labour"]).all()
    True
    """

    _parts = (Synthesizer, Mixture, Links)

    def __init__(
        self,
        *,
        links: Any = "auto",
        trees: bool | str = "auto",
        group: Any = "auto",
        time: Any = "auto",
        kinds: Any = None,
        personal: Any = "auto",
        min_count: int = 5,
        effort: float = 1.0,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count, self.effort = personal, min_count, effort
        self.links, self.trees, self.group, self.time = links, trees, group, time
        self.kinds, self.random_state, self.n_threads = kinds, random_state, n_threads

    @property
    def generator_(self) -> str:
        return self._fitted.part(Synthesizer).generator

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit p(x) to a raw table. `y` is ignored. Weights are frequencies."""
        learner = self._table_learner(self.trees, self.links)
        # Identifiers are read apart from the cells, which only a scan allows of standard input.
        X = scan_table(X) if isinstance(X, str) and X == "-" else X
        with self._source(X, None, sample_weight, Reading()) as source:
            model = learner.protecting(source, self.min_count).density(source)
        return self._adopt_fit(model, X, identifiers=True)

    def conditional(self, column: str | int) -> "AutoClassifier | AutoRegressor":
        """A fitted classifier of a category, or regressor of a number, given all other columns."""
        table, (key,) = self._fitted, self._backend.by_position({column: None})
        assert isinstance(table, TableModel)
        options = {"random_state": self.random_state, "n_threads": self.n_threads}
        return predictor_of(table.conditional(key), self._backend, **options)

    def sample(
        self,
        n: int | None = None,
        given: Any = None,
        bounds: Any = None,
        empty: bool = True,
        rng: Any = None,
        *,
        groups: int | None = None,
    ) -> Any:
        """A table of `n` new rows, by default one. They carry no guarantee of privacy.

        Identifiers and personal details are invented, and free text is left empty. Where the
        table had a group's key, the rows form whole histories.

        Parameters
        ----------
        given : mapping, optional
            Conditions by column: a value, a range ``(low, high)`` or a list of levels. Ranges
            include their ends, and None leaves one open.
        bounds : mapping, optional
            ``(low, high)`` by column, in place of the limits that the training rows suggest.
        empty : bool
            Whether cells are empty as in the table. False fills even those that a link empties.
        rng : int or numpy.random.Generator, optional
        groups : int, optional
            So many histories, in place of `n` rows. `given` may name their constant columns.
        """
        require_choice("empty", empty, (True, False))
        n = 1 if n is None and groups is None else n
        options = {"given": given, "bounds": bounds, "empty": bool(empty), "rng": rng}
        if n is None or histories.draws_histories(self._fitted, groups):
            options |= {
                name: self._backend.by_position(options[name]) for name in ("given", "bounds")
            }
            new = histories.NewHistories.of(
                self._fitted, n, groups, **options, n_threads=self.n_threads
            )
            return new.table(self._backend)
        return self._drawn(n, **options)[0]


class AutoRegressor(RegressorMixin, _Predictor):
    """The whole distribution of a number given a row, by maximum likelihood with boosted trees.

    The mean, quantiles, intervals, probabilities and decisions all come from that one
    distribution, so they agree. It follows skewed, zero-heavy and whole-number targets. Tables
    may have categories and empty cells, in training and later. What it chooses may change
    between releases.

    It also draws, fills and scores rows, by a model of the whole table. That is learnt at first
    use, or on saving, from a bounded sample of rows that is kept until then.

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
        self,
        *,
        loss: Any = None,
        monotone: Any = None,
        group: Any = "auto",
        time: Any = "auto",
        kinds: Any = None,
        personal: Any = "auto",
        min_count: int = 5,
        effort: float = 1.0,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count, self.effort = personal, min_count, effort
        self.loss, self.monotone, self.group, self.time = loss, monotone, group, time
        self.kinds, self.random_state, self.n_threads = kinds, random_state, n_threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit p(y | x) to a raw table. Rows whose target is empty are left out, with a warning.

        `y` and `sample_weight` are values or names of columns of `X`. Weights are frequencies.
        """
        require_target(y, self)
        # Without LightGBM there is no fit, which should be said before a large table is read.
        lightgbm()
        loss, learner = NumericLoss.of(self.loss), self._table_learner()
        with self._source(X, y, sample_weight, NumericReading()) as source:
            model = learner.protecting(source, self.min_count).regressor(
                source, loss, self.monotone
            )
        return self._adopt_fit(model, X)

    @rowwise
    def _log_density(self, X: Any) -> Floats:
        return regression.log_joint(self._rows(X), None)

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """log p(x) of each row's observed cells, or with its target log p(x, y)."""
        return self._log_density(X) if y is None else regression.log_joint(self._rows(X), y)

    def plot(self, X: Any = None, y: Any = None, **options: Any) -> Any:
        """A plot of the whole table's density, as `AutoDensity.plot`. `X` needs the target too."""
        return AutoDensity()._adopt(self._fitted.whole).plot(X, **options)

    @rowwise
    def predict(self, X: Any) -> Floats:
        """Each row's mean."""
        return regression.answers(self._rows(X), Forecast.mean)

    @rowwise
    def predict_quantiles(self, X: Any, levels: Any = (0.05, 0.5, 0.95)) -> Floats:
        """An array of rows by `levels`. Quantiles never cross, and are rounded as the target is."""
        shares = regression.as_levels(levels, "levels")
        return regression.answers(
            self._rows(X), lambda forecast: forecast.quantiles(shares), len(shares)
        )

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
        samples for more than eight columns.
        """
        return regression.explanation_table(self._rows(X), rng)

    def reasons(self, X: Any, *, toward: str | None = None, n: int = 4) -> Any:
        """The `n` leading reasons for each row's mean, such as "area is 120".

        The table has "toward", and then "reason_1", "share_1" and so on, in the target's units.
        `toward` is "higher" or "lower": by default, the side of the baseline that the mean is on.
        """
        return reasons_table(self._rows(X), None, toward, n)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict` over the rows whose target has a value."""
        if not is_dask(X):
            return _sums_of_squares(self, open_table(X), y, sample_weight).r2
        parts = by_partition(_sums_of_squares, self, X, y, sample_weight)
        return float(functools.reduce(operator.add, parts).r2)


def predictor_of(model: Model, backend: Backend, **options: Any) -> AutoClassifier | AutoRegressor:
    """The estimator of a column given the others, which answers in the table's library."""
    predictor = (AutoClassifier if model.classes else AutoRegressor)(**options)._adopt(model)
    predictor._backend = Backend(backend.library)
    return predictor


def _sums_of_squares(model: AutoRegressor, X: Any, y: Any, weights: Any) -> SumsOfSquares:
    table = open_table(X)
    means = model.predict(table) if table.n_rows else np.empty(0)
    return SumsOfSquares.of(TrueValues.beside(table, y, weights, model._fitted.target), means)


class Imputer(OneToOneFeatureMixin, TransformerMixin, _Grouped):
    """Fills empty cells with best guesses: conditional means, or for categories modes.

    By default it pools mixtures with boosted trees for each column that has gaps, and keeps the
    rules that link columns, such as a total and its parts. Guesses stay within what a column can
    hold, and observed cells never change.

    Parameters
    ----------
    model : MixtureModel, optional
        An unfitted model, of which a copy is fitted and fills alone, with no trees and no links.
    trees : "auto", True or False
        False leaves the filling to ``MixtureModel()`` and the links. "auto"
        does so too, with a warning, where LightGBM cannot be loaded.
    random_state : int, optional
        Unless None, it replaces the model's own.
    n_threads : int, optional
        Likewise. By default there is one for each core; no result depends on it.

    Attributes
    ----------
    model_ : MixtureModel
        Where pooled mixtures and trees do the filling, it gets only a few steps of EM.

    Examples
    --------
    >>> rows = [[1.0, 2.1], [2.0, 3.9], [3.0, 6.1], [4.0, 7.9]]
    >>> Imputer(MixtureModel(n_components=1)).fit(rows).transform([[2.5, None]]).tolist()
    [[2.5, 5.0]]
    """

    def __init__(
        self,
        model: MixtureModel | None = None,
        *,
        trees: bool | str = "auto",
        group: Any = "auto",
        time: Any = "auto",
        kinds: Any = None,
        personal: Any = "auto",
        min_count: int = 5,
        effort: float = 1.0,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count, self.effort = personal, min_count, effort
        self.model, self.trees, self.group, self.time = model, trees, group, time
        self.kinds, self.random_state, self.n_threads = kinds, random_state, n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _mixture(self, brief: bool = False) -> MixtureModel:
        mixture: MixtureModel = MixtureModel() if self.model is None else clone(self.model)
        given = {"random_state": self.random_state, "n_threads": self.n_threads}
        mixture.set_params(**{name: value for name, value in given.items() if value is not None})
        return mixture.set_params(**BRIEF_SEARCH) if brief else mixture

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: it is unknown for later rows, and would leak into these."""
        require_choice("trees", self.trees, ("auto", True, False))
        if self.model is not None:
            if not all(option is None or is_auto(option) for option in (self.group, self.time)):
                raise ValueError("A model fills each row alone. Leave it out, or group and time.")
            mixture = self._mixture()
            mixture.kinds, mixture._flags_are_categories = self.kinds or mixture.kinds, False
            model = mixture.fit(X)._fitted
        else:
            require_few_columns(X)
            with self._source(X, None, None, Reading()) as source:
                options = seed_of(self.random_state), wants_trees(self.trees)
                learner = TableLearner(*options, effort=self.effort)
                model = fit_imputer(source, learner, min_count=self.min_count)
        return self._adopt_fit(model, X, identifiers=False)

    @property
    def model_(self) -> MixtureModel:
        model, mixture = self._fitted, self._mixture(brief=self._fitted.has(Pools))
        plain = Model(
            model.schema, None, model.survey, model.training, (model.mixture,), model.summary
        )
        mixture._adopt(plain)._backend = self._backend
        return mixture

    def transform(self, X: Any) -> Any:
        """The columns that were fitted, in their order, with their empty cells filled."""
        rows = self._rows(X)
        table = fill_rows(rows, every=True)
        if rows.table.names is None or not rows.model.schema.named:
            return table
        places = locate(self.feature_names_in_.tolist(), rows.table.names)
        present = [
            (j, name)
            for j, name in zip(places, self.feature_names_in_, strict=True)
            if j is not None
        ]
        if rows.table.backend == "pandas":
            kept = [j for j, name in present if j in rows.encoder.places or name == self.group_]
            return table.iloc[:, kept]
        return table.select([rows.table.names[j] for j, _ in present])
