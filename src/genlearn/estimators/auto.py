"""The classifier that chooses and calibrates its own generative models."""

from typing import Any, Self

from genlearn.core.options import seed_of
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.learning.auto.selection import fit_blend
from genlearn.learning.synthesis.linking import with_gaps_learnt
from genlearn.learning.trees.boosting import wants_trees
from genlearn.models.blend import Blend
from genlearn.models.links.links import links_in
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.sources.base import Source


class AutoClassifier(GenerativeClassifier):
    """A calibrated blend of generative models and boosted trees, weighed by cross-validation.

    The generative candidates are naive Bayes, LDA, QDA and several mixtures, on a table's own
    values, on their normal scores and on bins. The posteriors are tempered: each model's log-odds
    are damped and weighted so that held-out rows get honest probabilities. So they are not those
    of any one density. `score_samples`, `sample`, `impute` and `anomaly_scores` use a single
    mixture of normal scores for each class.

    What it chooses may change between releases.

    Parameters
    ----------
    trees : "auto" or bool
        Whether boosted trees vote too. They are discriminative: they model the class given the
        row, and learn from a sample of at most 60,000 rows. "auto" keeps them where held-out rows
        show that they help. False leaves only generative voters.
    links : "auto", None or list of str
        "auto" finds the rules that all rows keep, for draws and fills to keep too, and None keeps
        none. A list adds to those found, as in ``["start <= end", "total = a + b"]``.

    Attributes
    ----------
    links_ : list of str
        The rules that every draw and fill keeps.
    weights_ : dict
        The weight of each chosen model for a complete row, by name, largest first.

    Examples
    --------
    >>> table = {"size": [1.0, 1.2, 0.9, None, 3.1, 2.9, 3.3, 3.0] * 5}
    >>> model = AutoClassifier(random_state=0).fit(table, (["cherry"] * 4 + ["plum"] * 4) * 5)
    >>> model.predict({"size": [1.1, 3.2]}).tolist()
    ['cherry', 'plum']
    """

    _parts = (Blend, Mixture)

    def __init__(
        self,
        *,
        trees: bool | str = "auto",
        links: Any = "auto",
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.trees, self.links = trees, links
        self.random_state, self.n_threads = random_state, n_threads

    def _learn(self, source: Source) -> Model:
        boosted = wants_trees(self.trees) and self.trees
        seed = seed_of(self.random_state)
        return with_gaps_learnt(fit_blend(source, seed, boosted, self.links), source, seed)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.weights_ = model.part(Blend).weights()
        self.links_ = links_in(model).texts
        return self
