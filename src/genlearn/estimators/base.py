"""The fitted state of an estimator, how tables reach it, and the help on shared options."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import genlearn
from genlearn.core import limits, migration
from genlearn.core.messages import warn
from genlearn.core.options import document
from genlearn.core.records import Part
from genlearn.core.threads import thread_count
from genlearn.io.sources.base import Source
from genlearn.io.sources.opening import open_source
from genlearn.io.sources.sparse import ONLY_COUNTS
from genlearn.model.density import Mixture
from genlearn.model.file import register_records
from genlearn.model.model import Model, WholeTable
from genlearn.model.protection.protector import counted
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.sampling import require_shareable, sample
from genlearn.model.synthesis.identifiers import identifiers_of
from genlearn.table.frames import POLARS, Backend, backend_of, is_sparse, refuse_dask
from genlearn.table.schema import Reading, WidthError
from genlearn.table.screening import SCREENED_ROWS

OPTIONS = {
    "n_components": """"auto" or int
For each class, if there are any. "auto" chooses up to 20 by BIC.""",
    "covariance": """"full", "diagonal", "auto" or a code of mclust
"auto" chooses by BIC among the 14 codes: EII, VII, EEI, VEI, EVI, VVI, EEE, VEE, EVE, VVE,
EEV, VEV, EVV and VVV. Their letters say whether the components' volume, shape and
orientation are Equal, Variable or those of the Identity.""",
    "shared": 'bool\nWhether all components have one covariance; for "full" and "diagonal".',
    "shrinkage": """"auto" or a number from 0 to 1
The share by which correlations shrink toward zero. Unless it is 0, which is pure maximum
likelihood, no component gets narrower than the steps in which a column's values come.
With a code or covariance="auto", "auto" means 0.""",
    "n_init": """"auto" or int
The starts for each form and size. Each gets a short run, and only the best are continued.
"auto" takes up to 36 for the best fits, and fewer where steps are costly.""",
    "max_iter": "int\nThe most EM steps on all rows.",
    "tol": """"auto" or float
EM stops when a step gains less log likelihood a row; at 0 it runs `max_iter` steps.
"auto" goes from 1e-9 for the smallest tables to 1e-4 from 10,000 rows on.""",
    "priors": """sequence or mapping, optional
The class shares to decide by. By default, those of the training rows.""",
    "loss": """square array or nested mapping, optional
``loss[true class][action]``. By default every mistake costs 1.""",
    "missing": """"ignore" or "evidence"
Empty cells are always integrated out. "evidence" also learns how often each class leaves
each column empty.""",
    "unlabeled": """"error" or "use"
What to do with training rows whose label is None or NaN.""",
    "group": """"auto", None or a column
The key of the person, customer or machine that a row belongs to. It is no input, and whole
groups are held out, so that answers are right for new ones. "auto" looks for a key, for copies
and for columns that mark a person's rows, and warns of what it finds.""",
    "time": """"auto", None or a column
The dates or numbers that put a group's rows in order. It stays an input.""",
    "kinds": """mapping, optional
By column, "number", "category", "date" or "ignored", in place of what it is taken for. A
"number" is never taken for a flag, a code or a date.""",
    "monotone": """mapping, optional
By numeric column, 1 if the prediction may never fall as it rises, and -1 if it may never
rise. That is the probability of the last of two classes, or a number's mean and quantiles.
It holds for every row, with any empty cells, and beyond the training data.""",
    "personal": """"auto", None, a list of columns, or a mapping from column to kind
Names, e-mails, phones, addresses and keys are left out, and new rows get invented ones. A list or
a mapping such as ``{"tel": "phone"}`` adds to those found. None looks for none.""",
    "min_count": """int
New rows have no level that fewer people hold. Unless the model is a classical one, it also keeps
no such level, number or extreme. People are groups, or else rows. 1 turns that off.""",
    "effort": """float
From 0.1 to 10: about how many times as long the boosted trees may take. More gains a little
accuracy. It also scales the memory budget, which at 1 holds 7.5 million rows of 10 columns.""",
    "random_state": "int, optional\nThe seed for anything random in fitting.",
    "n_threads": """int, optional
By default all cores, capped by ``OMP_NUM_THREADS``. It never changes a result.""",
}

ATTRIBUTES = {
    "n_features_in_": "int\nThe number of input columns.",
    "feature_names_in_": "array\nTheir names, if they had any.",
    "personal_": "dict\nThe kind of each column that was left out as a personal detail.",
}

NORMAL_ATTRIBUTES = {
    "means_": """array, (components, numeric columns)
In the columns' own order and units. Components go class by class.""",
    "covariances_": """array, (components, numeric columns, numeric columns)
A whole matrix for each component, whatever they share.""",
}

MIXTURE_ATTRIBUTES = {
    **NORMAL_ATTRIBUTES,
    "covariance_form_": "str or None\nThe covariances' code, if there are numeric columns.",
    "bic_table_": """table
A row for each number of components and a column for each form that was tried. Lower is
better, and a cell is empty if no fit was sound. ``plot(panel="bic")`` draws it.""",
}

CLASSIFIER_ATTRIBUTES = {
    "classes_": "array\nThe sorted labels.",
    "priors_": "array\nTheir shares, as used in deciding.",
    "actions_": "array\nThe actions of the loss, in the order of `expected_loss`'s columns.",
    **ATTRIBUTES,
}


_Estimator = TypeVar("_Estimator", bound="FittedModel")


def _require_within_limits(source: Source) -> None:
    widest = int(source.schema.widths.argmax())
    limits.require_few_levels(source.schema.cell_name(widest), source.schema.widths[widest])
    if source.target is not None:
        limits.require_few_classes(source.target.name, source.n_classes)


class FittedModel(BaseEstimator):
    """Holds options and, once fitted, one `Model`, from which every answer comes."""

    n_threads: int | None
    _model: Model
    # The options as they were at the fit, which `set_params` does not reach.
    _options: dict[str, Any]
    # The library of the training table, in which new rows are given back.
    _backend = POLARS
    # The parts without which a model is not of this estimator.
    _parts: ClassVar[tuple[type[Part], ...]] = (Mixture,)
    _attributes: ClassVar[dict[str, str]] = ATTRIBUTES
    # Whether its parameters are what it is fitted for, so that it keeps rare levels.
    _classical: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            names = [name for name in inspect.signature(cls).parameters if name in OPTIONS]
            document(cls, "Parameters", {name: OPTIONS[name] for name in names})
            document(cls, "Attributes", cls._attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __reduce__(self) -> tuple[Any, ...]:
        from genlearn.estimators.saving import pickled

        if hasattr(self, "_model"):
            require_shareable(self._model, "cannot be pickled")
        return genlearn._unpickle, pickled(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy stays in memory, so it needs no more people than the model did."""
        from genlearn.estimators.saving import pickled, unpickled

        twin: Self = unpickled(*copy.deepcopy(pickled(self), memo))
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only pickles of releases 1 and 2 come this way."""
        register_records()
        self._restore(migration.estimator_state(state))

    def _restore(self, state: dict[str, Any]) -> Self:
        """From a pickle, which may be older than some options and fitted attributes."""
        options = inspect.signature(type(self)).parameters.values()
        self.__dict__.update(
            {o.name: o.default for o in options if o.default is not o.empty}, **state
        )
        if "_backend" in state:
            self._backend = Backend(*state["_backend"])
        if "_model" in state:
            self._adopt(self._model)
            self._options |= state.get("_options", {})
            self.__dict__.update({name: item for name, item in state.items() if name[0] != "_"})
        return self

    @property
    def _fitted(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first."
            ) from None

    def _adopt(self, model: Model) -> Self:
        """Take `model` as the fitted state. Nothing else sets any, so a failed fit changes none."""
        for part in self._parts:
            if not model.has(part):
                raise ValueError(
                    f"The model file is damaged: its {type(self).__name__} has no {part.__name__}."
                )
        self._model, self._options = model, copy.deepcopy(self.get_params(deep=False))
        self.n_features_in_, self.personal_ = len(model.schema.inputs), dict(model.schema.details)
        self.n_iter_, self.converged_ = model.training.n_iter, model.training.converged
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array([c.name for c in model.schema.inputs], dtype=object)
        return self

    def _adopt_fit(self, model: Model, X: Any, identifiers: bool | None = None) -> Self:
        """With what only the table `X` can tell: its types, and how to invent its identifiers.

        Those take a pass over it, which by default a long table and standard input are spared.
        """
        schema, n_rows = model.schema, model.survey.n_rows
        if identifiers is None:
            is_piped = isinstance(X, str) and X == "-"
            identifiers = bool(schema.details) and n_rows <= SCREENED_ROWS and not is_piped
        if identifiers:
            part, whole = identifiers_of(X, schema, n_rows), model.find(WholeTable)
            model = (
                model.adding(part) if whole is None else model.with_whole(whole.model.adding(part))
            )
        self._adopt(model)
        hiding = [column for column in schema.inputs if column.rare or column.kind == "ignored"]
        self._backend = backend_of(X).showing(
            {column.name: set(column.levels) for column in hiding}
        )
        return self

    def _warn_unless_converged(self, remedy: str) -> None:
        if not self.converged_:
            warn(
                f"{type(self).__name__} had not converged after {self.n_iter_:,} steps, so its "
                f"estimate is not the maximum. {remedy}",
                ConvergenceWarning,
            )

    @contextlib.contextmanager
    def _source(self, X: Any, y: Any, weights: Any, reading: Reading) -> Iterator[Source]:
        n_threads = thread_count(self.n_threads)
        if is_sparse(X) and not self.__sklearn_tags__().input_tags.sparse:
            raise ValueError(ONLY_COUNTS)
        personal, min_count = getattr(self, "personal", None), getattr(self, "min_count", 1)
        keyed = not hasattr(self, "group")
        reading = dataclasses.replace(reading, personal=personal, keyed_by_details=keyed)
        try:
            source = open_source(X, y, weights, reading, n_threads)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
        with contextlib.closing(source):
            _require_within_limits(source)
            yield counted(source, min_count) if self._classical else source

    def _drawn(self, n: int, **options: Any) -> tuple[Any, NDArray[Any]]:
        """New rows in the training table's library, and their labels."""
        return sample(self._fitted, n, **options, backend=self._backend, n_threads=self.n_threads)

    def _match(self, X: Any) -> Rows:
        if is_sparse(X):
            raise ValueError(
                f"This query of {type(self).__name__} does not take sparse input. Make the rows "
                "that you need dense with X.toarray()."
            )
        refuse_dask(X, "This query", "X")
        return Rows(self._fitted, X, self.n_threads)

    def _rows(self, X: Any) -> Rows:
        try:
            return self._match(X)
        except WidthError as error:
            raise error.of(type(self).__name__) from None


def model_of(estimator: FittedModel) -> Model:
    """What a fitted estimator has learnt."""
    return estimator._fitted


def rows_of(estimator: FittedModel, X: Any) -> Rows:
    """A table, matched to a fitted estimator's columns."""
    return estimator._rows(X)


def as_fitted(estimator: _Estimator) -> _Estimator:
    """A copy whose options are those that gave its model, whatever has been set since."""
    _, twin = estimator._fitted, copy.copy(estimator)
    twin.__dict__.update(estimator._options, n_threads=estimator.n_threads)
    return twin
