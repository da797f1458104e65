"""The imputing step of a pipeline."""

import dataclasses
from typing import Any, Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from genlearn.core.options import require_choice, seed_of
from genlearn.estimators.mixture import MixtureModel, mixture_options
from genlearn.learning.filling.pooling import fit_filler
from genlearn.learning.links.finding import links_of
from genlearn.learning.mixtures import fit_mixture
from genlearn.learning.trees.boosting import wants_trees
from genlearn.models.model import Model
from genlearn.queries.imputation import impute
from genlearn.queries.rows import Rows
from genlearn.storage import legacy
from genlearn.tables.schema import Reading, WidthError


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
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

    # What fills. Release 1 had only `model_`, whose means it did not bound.
    _filling: Model | None = None

    def __init__(
        self,
        model: MixtureModel | None = None,
        *,
        trees: bool | str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.model, self.trees = model, trees
        self.random_state, self.n_threads = random_state, n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.estimator_state(type(self), state))

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: it is unknown for later rows, and would leak into these."""
        require_choice("trees", self.trees, ("auto", True, False))
        trees = self.model is None and wants_trees(self.trees)
        model = MixtureModel() if self.model is None else clone(self.model)
        for name in ("random_state", "n_threads"):
            if getattr(self, name) is not None:
                model.set_params(**{name: getattr(self, name)})
        filling = model.fit(X)._fitted if self.model is not None else self._pooled(model, X, trees)
        self.model_, self._filling = model, filling
        return self

    def _pooled(self, mixture: MixtureModel, X: Any, trees: bool) -> Model:
        """Fits `mixture`, and returns its model with the links and any pooled filler before it."""
        with mixture._source(X, None, None, Reading()) as source:
            filler = fit_filler(source, seed_of(self.random_state), True) if trees else None
            if filler is not None:
                # A full search would take longer than all that fills.
                mixture.set_params(n_init=1, max_iter=4, tol=0)
            model = fit_mixture(source, mixture_options(mixture), seed_of(self.random_state))
            parts = filler, links_of(source, model.survey, "auto"), *model.parts
        mixture._adopt_fit(model, X)
        return dataclasses.replace(model, parts=tuple(own for own in parts if own is not None))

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
            rows = Rows(self._filling or self.model_._fitted, X, self.model_.n_threads)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
        table = impute(rows, every=self._filling is not None)
        if rows.table.names is None or not rows.model.schema.named:
            return table
        names = list(self.feature_names_in_)
        return (
            table.iloc[:, list(rows.encoder.places)]
            if rows.table.backend == "pandas"
            else table.select(names)
        )
