"""What every fit offers, whatever its family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import Floats, Seed
from genlearn.core.display import Display, Displayed, number
from genlearn.core.messages import show, show_all, warn
from genlearn.distributions import Domain, Univariate
from genlearn.fits.answers import Answers, Request, Window
from genlearn.fits.goodness import Goodness
from genlearn.likelihood.sample import Sample
from genlearn.plain import json_ready

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Displayed, Answers, ABC):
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

    @property
    @np.errstate(all="ignore")
    def coefficients(self) -> "pl.DataFrame":
        """Each free parameter's terms on its unconstrained scale: itself, its log or its logit."""
        import polars as pl

        terms, (estimates, errors) = self._terms(), self._linked()
        names = {"parameter": [name for name, _ in terms], "term": [term for _, term in terms]}
        return pl.DataFrame(names | {"estimate": estimates, "stderr": errors})

    def at(self, covariates: Any = None, *, exposure: Any = None) -> Any:
        """The fit at given covariates: a mapping from their names to values, or a table of rows.

        It has `distribution`, `quantile` and `survival`, and their intervals and the mean's.
        """
        raise ValueError("This fit has no covariates, so ask it directly: it holds for all rows.")

    def interval(
        self,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "profile",
        repeats: int = 2000,
        rng: Seed = None,
    ) -> dict[str, tuple[Any, Any]]:
        """Confidence limits for each free parameter.

        "profile" inverts the likelihood-ratio test, and is the most accurate in small samples.
        "wald" is the estimate plus and minus so many standard errors, and "wald_link" the same on
        the unconstrained scale, such as the logarithm. "sandwich" is "wald" with errors that hold
        even if the family is wrong. "bootstrap" takes percentiles of `repeats` fits to resampled
        rows. A limit that does not apply is NaN, with a warning.

        With `side` "lower" or "upper" that limit alone has the confidence `level`, and the other
        is the end of the parameter's domain.
        """
        limits = self._named_limits(Request(level, side, method, repeats, rng))
        if lacking := [name for name, pair in limits.items() if np.isnan(pair).any()]:
            warn(f"There is no {method} interval for {show_all(lacking)}. {' '.join(self.notes)}")
        return limits

    @np.errstate(all="ignore")
    def _named_limits(self, asked: Request) -> dict[str, tuple[Any, Any]]:
        if not self.free:
            return {}
        low, high = map(self._named, asked.within(self._limits(asked), self._domains()))
        return {name: (low[name], high[name]) for name in self.free}

    def _limits(self, asked: Request) -> Floats:
        if asked.method == "profile":
            return self._profile(asked.central)
        if asked.method == "bootstrap":
            return self._bootstrap(asked.central, asked.repeats, np.random.default_rng(asked.rng))
        if asked.method == "wald_link":
            pairs = zip(self._domains(), asked.around(*self._linked()).T, strict=True)
            return np.array([domain.constrained(limits) for domain, limits in pairs]).T
        sandwich = asked.method == "sandwich"
        errors = np.diagonal(self._covariance(True)) ** 0.5 if sandwich else self._errors()
        return asked.around(self._estimates, errors)

    def _linked(self) -> Floats:
        """The estimates and their errors on the unconstrained scales, as two rows."""
        entries = zip(self._domains(), self._estimates, self._errors(), strict=True)
        linked = [(own.unconstrained(x), error / own.slope(x)) for own, x, error in entries]
        return np.reshape(linked, (-1, 2)).T

    def _member(self) -> Univariate:
        if self._sample is None:
            raise ValueError(f"A {self.family} fit has no quantiles. Fit one column of numbers.")
        return self.distribution  # type: ignore[no-any-return]

    @property
    def _regular(self) -> bool:
        """Whether the estimates are asymptotically normal, so that AIC and Wald's limits apply."""
        return True

    @property
    def _sample(self) -> Sample | None:
        """The values, if they are one column of numbers."""
        return None

    @property
    def _window(self) -> Window | None:
        return None if self._sample is None else self._sample.window

    @abstractmethod
    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        """Test the family by parametric bootstrap: samples are drawn from the fit, and refitted."""

    @property
    @abstractmethod
    def panels(self) -> tuple[str, ...]:
        """The names of the panels of `plot`."""

    @abstractmethod
    def plot(self, *, panel: str | None = None) -> "Figure":
        """A figure of the fit against the data, or one of its `panels` alone.

        "probability" and "tail" are drawn only when named.
        """

    def to_dict(self) -> dict[str, Any]:
        """The fit as plain values, ready for strict JSON."""
        names = "family column n params stderr log_likelihood aic bic converged notes"
        return dict(json_ready({name: getattr(self, name) for name in names.split()}))

    @property
    def _printed_method(self) -> str:
        """Printing must be quick. Where the profile is not, Wald's limits are usually near it."""
        return "profile"

    @cached_property
    def _printed_limits(self) -> dict[float, dict[str, Any]]:
        return {}

    def display(self, level: float = 0.95, limits: dict[str, Any] | None = None) -> Display:
        """The printed table, with limits at this level: its own, or those from `interval`."""
        remarks = list(self.notes)
        if limits is None:
            if level not in self._printed_limits:
                asked = Request(level, method=self._printed_method)
                self._printed_limits[level] = self._named_limits(asked)
            limits = self._printed_limits[level]
            if all(np.isnan(pair).all() for pair in limits.values()):
                limits = {}
            elif self._printed_method != "profile":
                remarks.insert(0, "The limits are Wald's, on the unconstrained scale.")
        if self._window:
            remarks.append("The parameters describe all values, those lost to truncation too.")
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
        return Display(title, header, rows, [scores, *remarks])

    # The free parameters as one vector, which is all that the methods above work on.

    def _flat(self, named: dict[str, Any]) -> Floats:
        return np.array([named[name] for name in self.free], dtype=np.float64)

    def _named(self, flat: Floats) -> dict[str, Any]:
        return dict(zip(self.free, flat.tolist(), strict=True))

    def _labels(self) -> list[str]:
        return list(self.free)

    def _terms(self) -> list[tuple[str, str]]:
        return [(label, "intercept") for label in self._labels()]

    def _domains(self) -> list[Domain]:
        domains = self.distribution.domains()
        owners = {name: np.full(np.shape(v), j) for j, (name, v) in enumerate(self.params.items())}
        return [domains[list(owners)[int(j)]] for j in self._flat(owners)]

    @property
    def _estimates(self) -> Floats:
        return self._flat(self.params)

    def _errors(self) -> Floats:
        return np.sqrt(np.diagonal(self.parameter_covariance))

    @abstractmethod
    def _covariance(self, sandwich: bool) -> Floats: ...

    def _profile(self, level: float) -> Floats:
        """The lower and the upper limits, as two rows."""
        return np.full((2, self.n_parameters), np.nan)

    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats:
        return np.full((2, self.n_parameters), np.nan)
