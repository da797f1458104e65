"""The classifier that chooses and calibrates its own generative models."""

from typing import Any, Self

from genlearn.core.options import seed_of
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.learning.auto.selection import fit_blend
from genlearn.models.blend import Blend
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.sources.base import Source


class AutoClassifier(GenerativeClassifier):
    """A calibrated blend of generative models, weighed by cross-validation.

    The candidates are naive Bayes, LDA, QDA and several mixtures, on a table's own values, on
    their normal scores and on bins. The posteriors are tempered: each model's log-odds are damped
    and weighted so that held-out rows get honest probabilities. So they are not those of any one
    density. `score_samples`, `sample`, `impute` and `anomaly_scores` use a single mixture of
    normal scores for each class.

    What it chooses may change between releases.

    Attributes
    ----------
    weights_ : dict
        The weight of each chosen model, by name, largest first.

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
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.random_state, self.n_threads = random_state, n_threads

    def _learn(self, source: Source) -> Model:
        return fit_blend(source, seed_of(self.random_state))

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.weights_ = model.part(Blend).weights()
        return self
