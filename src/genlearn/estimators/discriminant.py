"""Linear and quadratic discriminant analysis."""

from typing import Any

from genlearn.estimators.incremental import IncrementalClassifier
from genlearn.learning.cuts import plug_in_threshold
from genlearn.learning.recipes import Discriminant


class GaussianDiscriminant(IncrementalClassifier):
    """Numbers are jointly normal within a class; categories ride along as independent columns.

    Parameters
    ----------
    shared : bool
        One covariance for all classes (LDA), or one for each (QDA).
    shrinkage : "auto" or a number from 0 to 1
        The share by which correlations shrink toward zero; 0 is pure maximum likelihood. "auto"
        estimates it, and pulls each class's covariance toward the pooled one by three rows.

    Examples
    --------
    >>> model = GaussianDiscriminant().fit([[0.0], [1.0], [4.0], [5.0]], [-1, -1, 1, 1])
    >>> model.predict_proba([[2.5], [float("nan")]]).tolist()
    [[0.5, 0.5], [0.5, 0.5]]
    """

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
