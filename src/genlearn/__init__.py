"""Generative learning on tables: fit p(x, y), then decide, sample, impute and explain."""

from typing import Any

import lazy_loader

from genlearn.core import forks as _forks  # noqa: F401 - It must see any fork from now on.
from genlearn.core.migration import find_former_modules as _find_former_modules

__version__ = "0.3.0"

# The names in __init__.pyi load at first use: scikit-learn, SciPy and Numba take seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_find_former_modules()


def _unpickle(*stored: Any) -> Any:
    """The only thing of genlearn's that an estimator's pickle names, so it must stay here."""
    from genlearn.estimators.saving import unpickled

    return unpickled(*stored)
