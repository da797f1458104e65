"""A mixture for each class."""

from typing import Any, Self

import numpy as np

from genlearn.core.options import seed_of
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.mixture import NOT_CONVERGED, mixture_options
from genlearn.estimators.normal import ChosenMixture
from genlearn.estimators.options import CLASSIFIER_ATTRIBUTES, MIXTURE_ATTRIBUTES
from genlearn.learning.mixtures import fit_mixture
from genlearn.models.model import Model
from genlearn.sources.base import Source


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
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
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
