"""What every estimator with a density can do."""

from typing import Any

from numpy.typing import NDArray

from genlearn.core import Floats
from genlearn.estimators.lazy import rowwise
from genlearn.estimators.summarizing import Summarizing
from genlearn.queries import decisions, sampling


class DensityEstimator(Summarizing):
    """The methods that need a density and no classes."""

    @rowwise
    def score_samples(self, X: Any) -> Floats:
        """log p(x) of each row's observed cells."""
        return decisions.log_density(self._rows(X))

    def sample(
        self, n: int = 1, *, given: Any = None, bounds: Any = None, rng: Any = None
    ) -> tuple[Any, NDArray[Any]]:
        """`n` new rows, and their classes or components. They carry no guarantee of privacy.

        Parameters
        ----------
        given : mapping, optional
            Conditions by column, the target included: a value, a range ``(low, high)`` or a list
            of levels. Ranges include their ends, and None leaves one open.
        bounds : mapping, optional
            ``(low, high)`` by column, in place of the limits that the training rows suggest.
        rng : int or numpy.random.Generator, optional
        """
        return sampling.sample(
            self._fitted,
            n,
            given=given,
            bounds=bounds,
            rng=rng,
            backend=getattr(self, "_backend", "polars"),
            n_threads=self.n_threads,
        )
