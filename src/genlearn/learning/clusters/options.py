"""The options of a mixture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.options import require_choice, require_count, require_number, setting
from genlearn.factors.normal.forms import CODES, Form, plain_form

_NAMED = ("full", "diagonal")
COVARIANCES = (*_NAMED, "auto", *CODES)


def shrinkage_in_effect(covariance: Any, shrinkage: Any) -> Any:
    """The codes and "auto" are pure maximum likelihood unless they are given a number."""
    return 0 if covariance not in _NAMED and isinstance(shrinkage, str) else shrinkage


@dataclass(frozen=True)
class MixtureOptions:
    """`n_components` is for each class."""

    n_components: Any = "auto"
    covariance: str = "full"
    shared: bool = False
    shrinkage: Any = "auto"
    n_init: Any = "auto"
    max_iter: int = 1000
    tol: Any = "auto"

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components, 1, auto=True)
        require_choice("covariance", self.covariance, COVARIANCES)
        require_choice("shared", self.shared, (True, False))
        require_number("shrinkage", self.shrinkage, 0, 1, auto=True)
        require_count("n_init", self.n_init, 1, auto=True)
        require_count("max_iter", self.max_iter, 1)
        require_number("tol", self.tol, 0, auto=True)
        if self.shared and self.coded:
            raise ValueError(
                f"{setting('shared', True)} does not go with "
                f"{setting('covariance', self.covariance)}, which says by itself what components "
                f"share. Leave it out. For one covariance, use {setting('covariance', 'EEE')}."
            )

    @property
    def coded(self) -> bool:
        return self.covariance not in _NAMED

    @property
    def shrinks(self) -> Any:
        return shrinkage_in_effect(self.covariance, self.shrinkage)

    def forms(self, d: int) -> tuple[Form, ...]:
        """Those to choose among for `d` columns of numbers. One has only a volume."""
        if self.covariance == "auto":
            return tuple(map(Form, CODES[: d + 1 if d < 2 else None]))
        if self.coded:
            return (Form(self.covariance),)
        return (plain_form(self.shared, diagonal=self.covariance == "diagonal"),)

    def tolerance(self, n_rows: int) -> float:
        """By default small tables are fitted to the last digits, since that costs little."""
        return float(np.clip(1e-12 * n_rows**2, 1e-9, 1e-4) if self.tol == "auto" else self.tol)
