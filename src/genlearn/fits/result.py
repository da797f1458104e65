"""What every fit offers: estimates, quantiles, survival and the mean, with confidence limits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, Seed
from genlearn.core.messages import Display, Displayed, number, show, show_all, warn
from genlearn.core.options import require_choice
from genlearn.core.plain import json_ready
from genlearn.distributions import PROBABILITY, Domain, Univariate
from genlearn.distributions.likelihood.member_profile import Function
from genlearn.distributions.likelihood.profile import central_level, normal_point
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.fits.goodness import Goodness, quantile_within

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


METHODS = ("profile", "wald", "wald_link", "sandwich", "bootstrap")

# The floor and the ceiling between which values were recorded.
Window = tuple[Floats, Floats]


@dataclass(frozen=True)
class Request:
    """Which limits a user asks for."""

    level: float = 0.95
    side: str = "both"
    method: str = "profile"
    repeats: int = 2000
    rng: Seed = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("side", self.side, ("both", "lower", "upper"))
        normal_point(self.level)

    @property
    def one_sided(self) -> bool:
        return self.side != "both"

    @property
    def central(self) -> float:
        return central_level(self.level, self.one_sided)

    def around(self, estimates: Floats | float, errors: Floats | float) -> Floats:
        return np.asarray(
            estimates + np.multiply.outer([-1, 1], errors) * normal_point(self.central)
        )

    def within(self, limits: Floats, domains: Sequence[Domain]) -> Floats:
        """`limits` (2, k) cut at the ends of their domains, which stand in for an open side."""
        ends = np.array([[domain.low for domain in domains], [domain.high for domain in domains]])
        is_open = np.array([[self.side == "upper"], [self.side == "lower"]])
        return np.where(is_open, ends, np.clip(limits, *ends))


@dataclass(frozen=True)
class Quantity:
    """A function of the distribution of one `row`, with values in `domain`.

    `exact_link` is the same on the unconstrained scale, where rounding would spoil the plain way.
    """

    value: Function
    domain: Domain
    row: int = 0
    exact_link: Function | None = None

    def linked(self, member: Univariate) -> Floats:
        if self.exact_link:
            return self.exact_link(member)
        return self.domain.unconstrained(self.value(member))

    def wald(self, asked: Request, at: Univariate, error: Callable[[Function], float]) -> Floats:
        """Limits by the delta method, given the standard `error` of any function."""
        if asked.method != "wald_link":
            return asked.around(self.value(at).item(), error(self.value))
        return self.domain.constrained(asked.around(self.linked(at).item(), error(self.linked)))


def _smooth_quantile(member: Univariate, p: Any, window: Window | None) -> Floats:
    """The quantile; for counts, a continuous stand-in whose ceiling it is."""
    if not member.support.whole:
        return quantile_within(member, *window, p) if window else member.quantile(p)
    if window:
        low, high = map(member.cdf, window)
        p = low + p * (high - low)
    quantile = member.quantile(p)
    past = (member.cdf(quantile) - p) / np.exp(member.log_prob(quantile))
    return np.asarray(quantile - np.clip(np.nan_to_num(past), 0, 1 - 1e-6))


def _log_tails(member: Univariate, x: Any, window: Window | None) -> tuple[Floats, Floats]:
    """The log probability of `x` or less, and that of more."""
    if not window:
        return np.log(member.cdf(x)), member.log_survival(x)
    inner, whole = np.clip(x, *window), log_between(member, *window)
    return log_between(member, window[0], inner) - whole, log_between(
        member, inner, window[1]
    ) - whole


def _numbers(given: Any, rule: str, allowed: Callable[[Floats], Any]) -> Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not np.all(allowed(values)):
        raise ValueError(f"{rule}, not {show(given)}.")
    return values.astype(np.float64)


def _shares(p: Any) -> Floats:
    return _numbers(p, "p must lie between 0 and 1, as 0.995 does", lambda p: (p > 0) & (p < 1))


def _plain(values: Floats) -> Any:
    return values + 0.0 if np.ndim(values) else float(values) + 0.0


class Answers:
    """What is asked of a fitted distribution of one number.

    Arguments may be arrays, and then each limit is one too. `level`, `side`, `method`, `repeats`
    and `rng` are those of a fit's `interval`. Answers are about all values, recorded or not, unless
    `truncated` confines them to the range that the fit's truncation lets through.
    """

    @property
    def notes(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _member(self) -> Univariate:
        """The distribution that the answers are about, with one member a row or one in all."""
        raise NotImplementedError

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        """(2, k), with NaN where the method does not apply."""
        raise NotImplementedError

    @property
    def _window(self) -> Window | None:
        return None

    @np.errstate(all="ignore")
    def quantile(self, p: ArrayLike, *, truncated: bool = False) -> Any:
        """The value that the share `p` does not exceed, such as the age by which it has failed."""
        member = self._member()
        values = _smooth_quantile(member, _shares(p), self._window if truncated else None)
        return _plain(np.ceil(values) if member.support.whole else values)

    @np.errstate(all="ignore")
    def survival(self, x: ArrayLike, *, truncated: bool = False) -> Any:
        """The share of values above `x`, such as that of units which outlive an age."""
        x = _numbers(x, "x must be a finite number", np.isfinite)
        return _plain(np.exp(_log_tails(self._member(), x, self._window if truncated else None)[1]))

    def quantile_interval(
        self,
        p: ArrayLike,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "profile",
        truncated: bool = False,
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[Any, Any]:
        """Confidence limits for `quantile(p)`."""
        support, window = self._member().support, self._window if truncated else None
        domain = Domain("", low=support.low - 1) if support.whole else support

        def quantity(p: float, row: int) -> Quantity:
            return Quantity(lambda member: _smooth_quantile(member, p, window), domain, row)

        asked = Request(level, side, method, repeats, rng)
        limits = self._interval("a quantile", quantity, _shares(p), asked)
        low, high = np.clip(np.ceil(limits) if support.whole else limits, support.low, support.high)
        return _plain(low), _plain(high)

    def survival_interval(
        self,
        x: ArrayLike,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "profile",
        truncated: bool = False,
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[Any, Any]:
        """Confidence limits for `survival(x)`."""
        window = self._window if truncated else None

        def quantity(x: float, row: int) -> Quantity:
            def logit(member: Univariate) -> Floats:
                below, above = _log_tails(member, x, window)
                return np.clip(above - below, -745, 745)

            return Quantity(
                lambda at: np.exp(_log_tails(at, x, window)[1]), PROBABILITY, row, logit
            )

        asked = Request(level, side, method, repeats, rng)
        x = _numbers(x, "x must be a finite number", np.isfinite)
        low, high = self._interval("survival", quantity, x, asked)
        return _plain(low), _plain(high)

    def mean_interval(
        self,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "profile",
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[Any, Any]:
        """Confidence limits for `distribution.mean`: infinite if a likely member has no mean."""
        support = self._member().support

        def quantity(_: float, row: int) -> Quantity:
            return Quantity(lambda member: np.asarray(member.mean), support, row)

        asked = Request(level, side, method, repeats, rng)
        low, high = self._interval("the mean", quantity, np.zeros(()), asked)
        return _plain(low), _plain(high)

    @np.errstate(all="ignore")
    def _interval(
        self,
        what: str,
        quantity: Callable[[float, int], Quantity],
        arguments: Floats,
        asked: Request,
    ) -> Floats:
        shape = self._member().shape_of_parameters
        pairs = np.broadcast(arguments, np.arange(np.prod(shape, dtype=int)).reshape(shape))
        quantities = [quantity(argument, row) for argument, row in pairs]
        limits = self._ranges(quantities, asked) if quantities else np.empty((2, 0))
        limits = asked.within(limits, [quantity.domain for quantity in quantities])
        if np.isnan(limits).any():
            warn(f"There is no {asked.method} interval for {what}. {' '.join(self.notes)}")
        return limits.reshape(2, *pairs.shape)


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
    # The `Observations`, or for a family of vectors the rows and their weights.
    _inputs: Any = None

    def _saved(self) -> Any:
        from genlearn.fits.fit import SavedFit

        return SavedFit.of(self)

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
        linked = [(label.unconstrained(x), error / label.slope(x)) for label, x, error in entries]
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
