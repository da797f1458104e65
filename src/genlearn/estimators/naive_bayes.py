"""Naive Bayes."""

from typing import Any

from genlearn.estimators.counts import CountingClassifier
from genlearn.learning.classes import fit_model
from genlearn.learning.family_recipe import NOT_ADDITIVE, NaiveFamilies, family_names
from genlearn.learning.recipes import Naive
from genlearn.models.model import Model
from genlearn.sources.base import Source


class _UnavailableError(AttributeError, ValueError):
    """To scikit-learn's `hasattr` the method is absent, and to its caller the options are wrong."""


class _IfAdditive:
    """`partial_fit`, for the families that allow it."""

    def __get__(self, estimator: "NaiveBayes | None", owner: type) -> Any:
        try:
            recipe = None if estimator is None else estimator._recipe()
        except ValueError:
            # The call will name the mistake.
            recipe = None
        if isinstance(recipe, NaiveFamilies) and not recipe.adds_up:
            raise _UnavailableError(NOT_ADDITIVE)
        return CountingClassifier.partial_fit.__get__(estimator, owner)


class NaiveBayes(CountingClassifier):
    """Columns are independent within a class.

    Parameters
    ----------
    families : None, "auto", a family, or a mapping from column to any of these
        By default numbers are "normal" and all else is "categorical". A family is a name, a class,
        or a pair of one and its fixed parameters: ``("binomial", {"trials": 10})``. "auto" chooses
        by BIC, and its choice may change between releases. A "bernoulli" column of numbers is
        present where it is above 0. The "multinomial" columns are counts that share one total,
        such as a text's words. Either of those two names alone also takes a sparse matrix.
    smoothing : float
        Added to the count of each level of a categorical or Bernoulli column, and to the total of
        each multinomial column. Unless it is 0, a class whose counts are all 0 allows others too.

    The other options are those of every `GenerativeClassifier`.

    Attributes
    ----------
    families_ : dict
        The name of each column's family.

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

    partial_fit = _IfAdditive()

    @property
    def families_(self) -> dict[Any, str]:
        return family_names(self._fitted)

    def _recipe(self) -> Naive | NaiveFamilies:
        recipe = NaiveFamilies.of(self.families, self.smoothing)
        return recipe.plain if recipe.is_plain else recipe

    def _learn(self, source: Source) -> Model:
        recipe = self._recipe()
        if isinstance(recipe, NaiveFamilies) and recipe.is_auto:
            return fit_model(source, recipe.choosing(source))
        return super()._learn(source)
