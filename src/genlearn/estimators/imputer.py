"""A mixture as the imputing step of a pipeline."""

from typing import Any, Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from genlearn.estimators.mixture import MixtureModel
from genlearn.queries.imputation import impute
from genlearn.queries.rows import Rows
from genlearn.storage import legacy
from genlearn.tables.schema import WidthError


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills empty cells with their conditional means, or modes, under a `MixtureModel`.

    Parameters
    ----------
    model : MixtureModel, optional
        An unfitted model, of which a copy is fitted. By default, ``MixtureModel()``.
    random_state : int, optional
        Unless None, it replaces the model's own.

    Attributes
    ----------
    model_ : MixtureModel

    Examples
    --------
    >>> rows = [[1.0, 2.1], [2.0, 3.9], [3.0, 6.1], [4.0, 7.9]]
    >>> Imputer(MixtureModel(n_components=1)).fit(rows).transform([[2.5, None]]).tolist()
    [[2.5, 5.0]]
    """

    def __init__(self, model: MixtureModel | None = None, *, random_state: Any = None) -> None:
        self.model, self.random_state = model, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.estimator_state(type(self), state))

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: it is unknown for later rows, and would leak into these."""
        model = MixtureModel() if self.model is None else clone(self.model)
        if self.random_state is not None:
            model.set_params(random_state=self.random_state)
        self.model_ = model.fit(X)
        return self

    @property
    def n_features_in_(self) -> int:
        return self.model_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.model_.feature_names_in_

    def transform(self, X: Any) -> Any:
        """The columns that were fitted, in their order, with their empty cells filled."""
        check_is_fitted(self)
        try:
            rows = Rows(self.model_._fitted, X, self.model_.n_threads)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
        table = impute(rows)
        if rows.table.names is None or not rows.model.schema.named:
            return table
        names = list(self.feature_names_in_)
        return (
            table.iloc[:, list(rows.encoder.places)]
            if rows.table.backend == "pandas"
            else table.select(names)
        )
