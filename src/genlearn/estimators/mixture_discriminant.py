"""A mixture for each class."""

from typing import Any, Self

import numpy as np

from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.mixture import NOT_CONVERGED, mixture_options
from genlearn.learning.mixtures import fit_mixture
from genlearn.models.model import Model
from genlearn.sources.base import Source
from genlearn.sources.subsample import seed_of


class MixtureDiscriminant(GenerativeClassifier):
    """Each class is a mixture, so its shape need not be an ellipsoid.

    `n_components` is for each class; "auto" chooses each one's own by BIC. With `shared`, all
    components of all classes have one covariance. The other options are those of `MixtureModel`
    and of every `GenerativeClassifier`.

    Attributes
    ----------
    n_components_ : array
        The number of components of each class.
    """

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
        self.n_components_ = np.diff(model.joint.bounds)
        return super()._adopt(model)

    def _warn_unless_converged(self, remedy: str) -> None:
        if self.tol != 0:
            super()._warn_unless_converged(NOT_CONVERGED)
