"""What every estimator with a density can do."""

from typing import Any

from genlearn.core import Floats
from genlearn.estimators.lazy import rowwise
from genlearn.estimators.summarizing import Summarizing
from genlearn.queries import decisions


class DensityEstimator(Summarizing):
    """The methods that need a density and no classes."""

    @rowwise
    def score_samples(self, X: Any) -> Floats:
        """log p(x) of each row's observed cells."""
        return decisions.log_density(self._rows(X))
