"""Generative learning on tables: fit p(x, y), then decide, sample, impute and explain."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load at first use, because scikit-learn, SciPy and Numba take seconds to import.
_EXPORTS = {
    "GaussianDiscriminant": "estimators.discriminant",
    "NaiveBayes": "estimators.naive_bayes",
    "load": "estimators.saving",
    "read_table": "tables.files",
    "save": "estimators.saving",
}
__all__ = sorted(_EXPORTS)

if TYPE_CHECKING:
    from genlearn.estimators.discriminant import GaussianDiscriminant as GaussianDiscriminant
    from genlearn.estimators.naive_bayes import NaiveBayes as NaiveBayes
    from genlearn.estimators.saving import load as load
    from genlearn.estimators.saving import save as save
    from genlearn.tables.files import read_table as read_table


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'genlearn' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"genlearn.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
