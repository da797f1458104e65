"""Naive Bayes."""

from typing import Any

from genlearn.estimators.counts import CountingClassifier
from genlearn.learning.recipes import Naive


class NaiveBayes(CountingClassifier):
    """Columns are independent within a class.

    Parameters
    ----------
    families : None, a family's name, or a mapping from column to name
        By default numbers are "normal" and all else is "categorical". A "bernoulli" column of
        numbers is present where it is above 0. The "multinomial" columns are counts that share
        one total, such as a text's words. Either name alone also takes a sparse matrix.
    smoothing : float
        Added to the count of each level of a categorical or Bernoulli column, and to the total of
        each multinomial column.

    The other options are those of every `GenerativeClassifier`.

    Examples
    --------
    >>> table = {"colour": ["red", "red", "blue", None], "size": [1.0, 1.2, 3.1, 2.9]}
    >>> model = NaiveBayes().fit(table, ["cherry", "cherry", "plum", "plum"])
    >>> model.predict({"colour": [None], "size": [3.0]}).tolist()
    ['plum']
    """

    def __init__(
        self,
        *,
        families: Any = None,
        smoothing: float = 1.0,
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.families, self.smoothing = families, smoothing
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.random_state, self.n_threads = random_state, n_threads

    def _recipe(self) -> Naive:
        return Naive(self.families, self.smoothing)
