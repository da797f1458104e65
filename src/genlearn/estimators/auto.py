"""The classifier that chooses and calibrates its own generative models."""

from typing import Any, Self

from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.learning.auto.selection import fit_blend
from genlearn.models.model import Model
from genlearn.sources.base import Source
from genlearn.sources.subsample import seed_of


class AutoClassifier(GenerativeClassifier):
    """A calibrated blend of generative models, weighed by cross-validation.

    The candidates are naive Bayes, LDA, QDA and several mixtures, on a table's own values, on
    their normal scores and on bins. The posteriors are tempered: each model's log-odds are damped
    and weighted so that held-out rows get honest probabilities. So they are not those of any one
    density. `score_samples`, `sample`, `impute` and `anomaly_scores` use a single mixture of
    normal scores for each class.

    What it chooses may change between releases. The options are those of every
    `GenerativeClassifier`.

    Attributes
    ----------
    weights_ : dict
        The weight of each chosen model, by name, largest first.
    """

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
        if model.blend is None:
            raise ValueError("The model file is damaged: an AutoClassifier has no blend.")
        self.weights_ = model.blend.weights()
        return super()._adopt(model)
