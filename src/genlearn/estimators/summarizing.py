"""The parameters of a fitted model, as a table."""

from typing import Any

from genlearn.core.messages import warn
from genlearn.estimators.base import FittedModel
from genlearn.sources.sparse import is_sparse
from genlearn.tables.libraries import backend_of
from genlearn.tables.schema import Reading
from genlearn.uncertainty.parameter_table import Parameters
from genlearn.uncertainty.parameters import parameters


class Summarizing(FittedModel):
    """The methods that report a model's parameters."""

    def _parameters(self, X: Any = None, y: Any = None, weights: Any = None) -> Parameters:
        model, options = self._fitted, self.get_params()
        found = parameters(model, options)
        if X is None or is_sparse(X) or not found.omissions:
            return found
        if model.target is not None and y is None:
            raise ValueError("The rows need their labels: give y, or the name of its column.")
        reading = Reading(flags=model.schema.flags, like=model.schema)
        with self._source(X, y if model.target else None, weights, reading) as source:
            return parameters(model, options, source)

    def summary(self, X: Any = None, y: Any = None, *, sample_weight: Any = None) -> Any:
        """A table of every parameter, with its standard error from the observed information.

        Its columns are class, component (for a mixture), column, parameter, estimate, stderr and
        note, which says why an error is absent or approximate. `AutoClassifier` lists its priors
        and what it chose.

        A model holds no rows. The errors of mixtures, of fits with unlabelled rows, and of full
        covariances with empty cells need them: pass what was passed to `fit`, or else those
        errors stay empty, with a warning.
        """
        found = self._parameters(X, y, sample_weight)
        if omissions := found.omissions:
            warn(" ".join(omissions) + " Pass them, as in summary(X, y)." * (X is None))
        return found.table(self._backend if X is None else backend_of(X))
