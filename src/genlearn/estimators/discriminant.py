"""Linear and quadratic discriminant analysis."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from genlearn.core import Floats
from genlearn.estimators.incremental import IncrementalClassifier
from genlearn.estimators.normal import NormalComponents
from genlearn.estimators.on_dask import rowwise
from genlearn.estimators.options import CLASSIFIER_ATTRIBUTES, NORMAL_ATTRIBUTES
from genlearn.learning.cuts import plug_in_threshold
from genlearn.learning.recipes import Discriminant
from genlearn.queries.description import form_of
from genlearn.queries.geometry import Groups, linear_rule


class GaussianDiscriminant(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, IncrementalClassifier, NormalComponents
):
    """Numbers are jointly normal within a class; categories ride along as independent columns.

    Parameters
    ----------
    shared : bool
        One covariance for all classes (LDA), or one for each (QDA).
    shrinkage : "auto" or a number from 0 to 1
        The share by which correlations shrink toward zero; 0 is pure maximum likelihood. "auto"
        estimates it, and pulls each class's covariance toward the pooled one by three rows.

    Attributes
    ----------
    coef_, intercept_ : arrays, (classes, numeric columns) and (classes,)
        Of LDA: the log posterior of a whole row is ``coef_ @ x + intercept_``, plus a term for
        each category, up to a constant. Two classes have one line, the second's log-odds.

    Examples
    --------
    >>> model = GaussianDiscriminant().fit([[0.0], [1.0], [4.0], [5.0]], [-1, -1, 1, 1])
    >>> model.predict_proba([[2.5], [float("nan")]]).tolist()
    [[0.5, 0.5], [0.5, 0.5]]
    >>> model.coef_.tolist(), model.intercept_.tolist(), model.transform([[4.5]]).tolist()
    ([[16.0]], [-40.0], [[9.0]])
    """

    _attributes = NORMAL_ATTRIBUTES | CLASSIFIER_ATTRIBUTES

    def __init__(
        self,
        *,
        shared: bool = True,
        shrinkage: float | str = "auto",
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.shared, self.shrinkage = shared, shrinkage
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.random_state, self.n_threads = random_state, n_threads

    def _recipe(self) -> Discriminant:
        return Discriminant(self.shared, self.shrinkage)

    def _linear_rule(self) -> tuple[Floats, Floats]:
        model = self._fitted
        if form_of(model) == "VVV":
            raise AttributeError("QDA's rule is not linear, so it has no coef_ and no intercept_.")
        return linear_rule(model)

    @property
    def coef_(self) -> Floats:
        return self._linear_rule()[0]

    @property
    def intercept_(self) -> Floats:
        return self._linear_rule()[1]

    @property
    def _n_features_out(self) -> int:
        return min(len(self._fitted.classes) - 1, len(Groups.of(self._fitted).columns))

    @rowwise
    def transform(self, X: Any) -> Floats:
        """The numeric columns along Fisher's directions, of which there is one less than classes.

        Within the classes these are uncorrelated and of variance 1, on average for QDA. An empty
        cell counts as its mean given the rest of its row.
        """
        groups = Groups.of(self._fitted)
        return groups.project(self._rows(X), groups.directions(self._n_features_out))

    @property
    def threshold_(self) -> float:
        """Where `predict` changes class, given the priors and the loss.

        Only LDA on two classes and one column of numbers has one.
        """
        model = self._fitted
        try:
            return plug_in_threshold(model)
        except ValueError as error:
            raise AttributeError(f"There is no threshold_: {error}") from None
