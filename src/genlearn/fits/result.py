"""What every fit offers, whatever its family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import Floats, Seed
from genlearn.core.display import Display, Displayed, number
from genlearn.core.messages import show, show_all, warn
from genlearn.core.options import require_choice
from genlearn.fits.goodness import Goodness
from genlearn.likelihood.contour import normal_point
from genlearn.plain import json_ready

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("profile", "wald", "sandwich", "bootstrap")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Displayed, ABC):
    """A maximum likelihood estimate, with its uncertainty.

    `n` is the rows' total weight, and `column` their name if they have one. `free` names the
    parameters that were estimated: only they have errors and intervals.
    """

    distribution: Any
    log_likelihood: float
    n: float
    free: tuple[str, ...]
    converged: bool = True
    column: str | None = None
    _remarks: tuple[str, ...] = ()

    @property
    def family(self) -> str:
        return str(self.distribution.name)

    @property
    def params(self) -> dict[str, Any]:
        values = self.distribution.params.items()
        return {name: v.copy() if np.ndim(v) else float(v) for name, v in values}

    @property
    def n_parameters(self) -> int:
        return len(self._estimates)

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(self.n_parameters * np.log(self.n) - 2 * self.log_likelihood)

    @cached_property
    def parameter_covariance(self) -> Floats:
        """The inverse observed information, over the free parameters in their order."""
        return self._covariance(sandwich=False)

    @property
    def stderr(self) -> dict[str, Any]:
        """Standard errors from the observed information. Where one is NaN, `notes` says why."""
        return self._named(self._errors())

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and where the usual theory fails."""
        return self._remarks

    def interval(
        self, level: float = 0.95, *, method: str = "profile", repeats: int = 2000, rng: Seed = None
    ) -> dict[str, tuple[Any, Any]]:
        """Confidence limits for each free parameter.

        "profile" inverts the likelihood-ratio test, and is the most accurate in small samples.
        "wald" is the estimate plus and minus so many standard errors. "sandwich" is the same with
        errors that hold even if the family is wrong. "bootstrap" takes percentiles of `repeats`
        fits to resampled rows. A limit that does not apply is NaN, with a warning.
        """
        require_choice("method", method, METHODS)
        z = normal_point(level)
        if not self.free:
            return {}
        if method == "profile":
            limits = self._profile(level)
        elif method == "bootstrap":
            limits = self._bootstrap(level, repeats, np.random.default_rng(rng))
        else:
            sandwich = method == "sandwich"
            errors = np.diagonal(self._covariance(True)) ** 0.5 if sandwich else self._errors()
            limits = self._estimates + z * np.array([-errors, errors])
        low, high = map(self._named, limits)
        lacking = [name for name in self.free if np.isnan([low[name], high[name]]).any()]
        if lacking:
            warn(f"There is no {method} interval for {show_all(lacking)}. {' '.join(self.notes)}")
        domains = self.distribution.domains()

        def within(name: str, limit: Any) -> Any:
            limit = np.clip(limit, domains[name].low, domains[name].high)
            return limit if np.ndim(limit) else float(limit)

        return {name: (within(name, low[name]), within(name, high[name])) for name in self.free}

    def quantile_interval(
        self, p: float, level: float = 0.95, **options: Any
    ) -> tuple[float, float]:
        raise ValueError(f"A {self.family} fit has no quantiles. Fit one column of numbers.")

    @abstractmethod
    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        """Test the family by parametric bootstrap: samples are drawn from the fit, and refitted."""

    @property
    @abstractmethod
    def panels(self) -> tuple[str, ...]:
        """The names of the panels of `plot`."""

    @abstractmethod
    def plot(self, *, panel: str | None = None) -> "Figure":
        """A figure of the fit against the data, or one of its `panels` alone."""

    def to_dict(self) -> dict[str, Any]:
        """The fit as plain values, ready for strict JSON."""
        names = "family column n params stderr log_likelihood aic bic converged notes"
        return dict(json_ready({name: getattr(self, name) for name in names.split()}))

    def display(self, level: float = 0.95, limits: dict[str, Any] | None = None) -> Display:
        """The printed table. `limits`, from `interval` at this level, add two columns."""
        header, errors = ["parameter", "estimate", "stderr"], self._errors()
        rows = [
            [label, number(value, error), number(error, digits=4)]
            for label, value, error in zip(self._labels(), self._estimates, errors, strict=True)
        ]
        for side, word in enumerate(("low", "high") if limits else ()):
            header.append(f"{100 * level:g}% {word}")
            ends = self._flat({name: pair[side] for name, pair in (limits or {}).items()})
            for row, end, error in zip(rows, ends, errors, strict=True):
                row.append(number(end, error))
        rows += [
            [name, ", ".join(map(number, np.unique(value)[:6])), "fixed", "", ""][: len(header)]
            for name, value in self.params.items()
            if name not in self.free
        ]
        subject = f" to {show(self.column)}" if self.column else ""
        scores = f"log likelihood {self.log_likelihood:.3f}, AIC {self.aic:.3f}, BIC {self.bic:.3f}"
        title = f"{self.family} fit{subject}, n = {self.n:,.10g}"
        title += "" if self.converged else ": NOT CONVERGED"
        return Display(title, header, rows, [scores, *self.notes])

    # The free parameters as one vector, which is all that the methods above work on.

    def _flat(self, named: dict[str, Any]) -> Floats:
        return np.array([named[name] for name in self.free], dtype=np.float64)

    def _named(self, flat: Floats) -> dict[str, Any]:
        return dict(zip(self.free, flat.tolist(), strict=True))

    def _labels(self) -> list[str]:
        return list(self.free)

    @property
    def _estimates(self) -> Floats:
        return self._flat(self.params)

    def _errors(self) -> Floats:
        return np.sqrt(np.diagonal(self.parameter_covariance))

    @abstractmethod
    def _covariance(self, sandwich: bool) -> Floats: ...

    @abstractmethod
    def _profile(self, level: float) -> Floats:
        """The lower and the upper limits, as two rows."""

    @abstractmethod
    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats: ...
