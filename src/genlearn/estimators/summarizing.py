"""The parameters of a fitted model, as a table."""

from genlearn.estimators.base import FittedModel


class Summarizing(FittedModel):
    """The methods that report a model's parameters."""
