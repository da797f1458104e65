"""Mixtures: of a table with no target, and of each class."""

from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.options import seed_of
from genlearn.estimators.base import ATTRIBUTES, CLASSIFIER_ATTRIBUTES, MIXTURE_ATTRIBUTES
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.density import ChosenMixture, MeanScore
from genlearn.estimators.on_dask import rowwise
from genlearn.io.sources.base import Source
from genlearn.io.sources.meanings import stating, with_flags_as_categories
from genlearn.model.classical.mixtures import MixtureOptions, fit_mixture
from genlearn.model.model import Model
from genlearn.model.protection.protector import counts_of
from genlearn.model.queries.clusters import log_membership, membership
from genlearn.table.schema import Reading

NOT_CONVERGED = "Raise max_iter or tol, or use fewer components."


def mixture_options(estimator: Any) -> MixtureOptions:
    return MixtureOptions(
        **{name: getattr(estimator, name) for name in MixtureOptions.__dataclass_fields__}
    )


class MixtureModel(MeanScore, ChosenMixture):
    """Clusters and a density: in each component numbers are normal and categories independent.

    Parameters
    ----------
    n_components : "auto" or int
        "auto" chooses up to 20 by BIC.

    Attributes
    ----------
    n_components_ : int
    weights_ : array
        The components' shares.
    n_iter_, converged_, log_likelihood_
        How EM ended.

    Examples
    --------
    >>> rows = [[0.1], [0.3], [0.2], [0.0], [9.0], [9.4], [9.1], [9.3]]
    >>> MixtureModel(n_components=2, random_state=0).fit(rows).weights_.tolist()
    [0.5, 0.5]
    >>> model = MixtureModel(covariance="auto", random_state=0).fit(rows)
    >>> model.covariance_form_, sorted(model.means_[:, 0].round(2).tolist())
    ('EII', [0.15, 9.2])
    """

    _attributes = MIXTURE_ATTRIBUTES | ATTRIBUTES
    # An imputer wants a flag's probability, and so keeps it a number.
    _flags_are_categories = True

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        covariance: str = "full",
        shared: bool = False,
        shrinkage: float | str = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float | str = "auto",
        kinds: Any = None,
        personal: Any = "auto",
        min_count: int = 5,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count = personal, min_count
        self.n_components, self.covariance, self.shared = n_components, covariance, shared
        self.shrinkage, self.n_init, self.max_iter, self.tol = shrinkage, n_init, max_iter, tol
        self.kinds, self.random_state, self.n_threads = kinds, random_state, n_threads

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.n_components_, self.weights_ = model.size, model.mixture.joint.weights
        self.log_likelihood_ = model.training.log_likelihood
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit p(x) to a raw table. `y` is ignored. Weights are frequencies."""
        options, seed = mixture_options(self), seed_of(self.random_state)
        with self._source(X, None, sample_weight, stating(Reading(), self.kinds)) as read:
            source = read
            if source.schema.named and self._flags_are_categories:
                source = with_flags_as_categories(source, self.kinds)
            return self._adopt_fit(fit_mixture(source, options, seed).adding(*counts_of(read)), X)

    def _adopt_fit(self, model: Model, X: Any, identifiers: bool | None = None) -> Self:
        super()._adopt_fit(model, X, identifiers)
        if self.tol != 0:
            self._warn_unless_converged(NOT_CONVERGED)
        return self

    @rowwise
    def predict_proba(self, X: Any) -> Floats:
        """The posterior of each component."""
        return membership(self._rows(X))

    @rowwise
    def predict_log_proba(self, X: Any) -> Floats:
        return log_membership(self._rows(X))

    @rowwise
    def predict(self, X: Any) -> Ints:
        """Each row's likeliest component, counted from 0."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on these rows; lower is better."""
        scores = np.asarray(self.score_samples(X))
        return self._fitted.mixture.joint.bic(scores.sum(), len(scores))


class MixtureDiscriminant(GenerativeClassifier, ChosenMixture):
    """Each class is a mixture, so its shape need not be an ellipsoid.

    Attributes
    ----------
    n_components_ : array
        The number of components of each class.

    Examples
    --------
    >>> rows = [[0.0], [0.2], [0.1], [9.0], [9.2], [9.1], [4.0], [4.4], [5.0], [5.4]]
    >>> model = MixtureDiscriminant(n_components=2, random_state=0)
    >>> model.fit(rows, ["outer"] * 6 + ["inner"] * 4).predict([[0.1], [4.5], [9.1]]).tolist()
    ['outer', 'inner', 'outer']
    """

    _attributes = MIXTURE_ATTRIBUTES | CLASSIFIER_ATTRIBUTES

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        covariance: str = "full",
        shared: bool = False,
        shrinkage: float | str = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float | str = "auto",
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        personal: Any = "auto",
        min_count: int = 5,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count = personal, min_count
        self.n_components, self.covariance, self.shared = n_components, covariance, shared
        self.shrinkage, self.n_init, self.max_iter, self.tol = shrinkage, n_init, max_iter, tol
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.random_state, self.n_threads = random_state, n_threads

    def _learn(self, source: Source) -> Model:
        return fit_mixture(source, mixture_options(self), seed_of(self.random_state))

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.n_components_ = np.diff(model.mixture.joint.bounds)
        return self

    def _warn_unless_converged(self, remedy: str) -> None:
        if self.tol != 0:
            super()._warn_unless_converged(NOT_CONVERGED)
