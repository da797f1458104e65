"""What every fit offers: estimates, quantiles, survival and the mean, with confidence limits."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, Seed
from genlearn.core.messages import Display, Displayed, number, show, show_all, warn
from genlearn.core.options import require_choice
from genlearn.core.plain import json_ready
from genlearn.distributions import PROBABILITY, Domain, Univariate
from genlearn.distributions.families import Normal
from genlearn.distributions.likelihood.profile import central_level, normal_point
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.fits.goodness import Goodness, quantile_within

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


METHODS = ("auto", "profile", "wald", "wald_link", "sandwich", "bootstrap")
# The best of many families leads by about so much AIC through chance alone. Without this allowance,
# simulated 95% limits hold 91 to 94 times in 100.
_CHANCE_LEAD = 1.0

# The floor and the ceiling between which values were recorded.
Window = tuple[Floats, Floats]
Function = Callable[[Univariate], Floats]


@dataclass(frozen=True)
class Request:
    """Which limits a user asks for."""

    level: float = 0.95
    side: str = "both"
    method: str = "auto"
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
    def name(self) -> str:
        return "interval" if self.method == "auto" else f"{self.method} interval"

    @property
    def central(self) -> float:
        return central_level(self.level, self.one_sided)

    @property
    def tails(self) -> Floats:
        """The confidence that lies below each of the two limits."""
        beyond = (1 - self.level) / (1 if self.one_sided else 2)
        return np.array([beyond, 1 - beyond])

    def after(self, deficit: float) -> "Request | None":
        """What is left of the level for a family whose AIC is so much above the best, if any."""
        root = scipy.special.ndtri(self.tails[1])
        if self.method != "auto" or root <= 0 or root**2 <= deficit + 1e-6:
            return None
        beyond = scipy.special.ndtr(-np.sqrt(root**2 - deficit))
        return dataclasses.replace(self, level=float(1 - beyond * (1 if self.one_sided else 2)))

    def around(self, estimates: Any, errors: Any, df: Any = np.inf) -> Floats:
        """By Student's t, which without `df` is the normal."""
        extent = errors * scipy.special.stdtrit(df, (1 + self.central) / 2)
        return np.array([estimates - extent, estimates + extent])

    def within(self, limits: Floats, domains: Sequence[Domain]) -> Floats:
        """`limits` (2, k) cut at the ends of their domains, which stand in for an open side."""
        ends = np.array([[domain.low for domain in domains], [domain.high for domain in domains]])
        is_open = np.array([[self.side == "upper"], [self.side == "lower"]])
        return np.where(is_open, ends, np.clip(limits, *ends))


@dataclass(frozen=True)
class Quantity:
    """A function of the distribution of one `row`, with values in `domain`.

    `exact_link` is the same on the unconstrained scale, where rounding would spoil the plain way.
    `share` says which quantile it is, if it is one.
    """

    value: Function
    domain: Domain
    row: int = 0
    exact_link: Function | None = None
    share: float | None = None

    def linked(self, member: Univariate) -> Floats:
        if self.exact_link:
            return self.exact_link(member)
        return self.domain.unconstrained(self.value(member))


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


def _ages(x: Any, name: str = "x") -> Floats:
    return _numbers(x, f"{name} must be a finite number", np.isfinite)


def _plain(values: Floats) -> Any:
    return values + 0.0 if np.ndim(values) else float(values) + 0.0


class Answers:
    """What is asked of a fitted distribution of one number.

    Arguments may be arrays, and then each limit is one too. `level`, `side`, `method`, `repeats`
    and `rng` are those of a fit's `interval`. Answers are about all values, recorded or not, unless
    `truncated` confines them to the range that the fit's truncation lets through, or `given`
    to the values above it: the lives of units that have reached that age.

    The best fit of a ranking has its family chosen on the same values. Its "auto" limits for a
    quantile, survival or the mean therefore span the other families that these do not rule out.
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

    def _predictions(self, shares: Floats) -> Floats:
        """(shares, rows): quantiles of a new value, which allow for doubt in the parameters."""
        return np.full((len(shares), 1), np.nan)

    @property
    def _window(self) -> Window | None:
        return None

    @property
    def _alternatives(self) -> Sequence[tuple[float, "Answers"]]:
        """The same by each family that this one was preferred to, after its excess of AIC."""
        return ()

    def _confined(self, truncated: bool, given: Any) -> Window | None:
        window = self._window if truncated else None
        if given is None:
            return window
        floor, ceiling = window or (np.array(-np.inf), np.array(np.inf))
        return np.maximum(floor, _ages(given, "given")), ceiling

    @np.errstate(all="ignore")
    def quantile(self, p: ArrayLike, *, truncated: bool = False, given: Any = None) -> Any:
        """The value that the share `p` does not exceed, such as the age by which it has failed."""
        member = self._member()
        values = _smooth_quantile(member, _shares(p), self._confined(truncated, given))
        return _plain(np.ceil(values) if member.support.whole else values)

    @np.errstate(all="ignore")
    def survival(self, x: ArrayLike, *, truncated: bool = False, given: Any = None) -> Any:
        """The share of values above `x`, such as that of units which outlive an age."""
        window = self._confined(truncated, given)
        return _plain(np.exp(_log_tails(self._member(), _ages(x), window)[1]))

    def quantile_interval(
        self,
        p: ArrayLike,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "auto",
        truncated: bool = False,
        given: Any = None,
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[Any, Any]:
        """Confidence limits for `quantile(p)`."""
        asked = Request(level, side, method, repeats, rng)
        return self._envelope(
            "a quantile", asked, lambda fit, asked: fit._quantile_limits(p, truncated, given, asked)
        )

    def _quantile_limits(self, p: ArrayLike, truncated: bool, given: Any, asked: Request) -> Floats:
        support = self._member().support
        domain = Domain("", low=support.low - 1) if support.whole else support

        def quantity(row: int, p: float, age: float | None) -> Quantity:
            window = self._confined(truncated, age)
            share = None if window else p
            return Quantity(lambda at: _smooth_quantile(at, p, window), domain, row, share=share)

        limits = self._interval(quantity, asked, _shares(p), given)
        return np.clip(np.ceil(limits) if support.whole else limits, support.low, support.high)

    def survival_interval(
        self,
        x: ArrayLike,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "auto",
        truncated: bool = False,
        given: Any = None,
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[Any, Any]:
        """Confidence limits for `survival(x)`."""
        asked = Request(level, side, method, repeats, rng)
        return self._envelope(
            "survival", asked, lambda fit, asked: fit._survival_limits(x, truncated, given, asked)
        )

    def _survival_limits(self, x: ArrayLike, truncated: bool, given: Any, asked: Request) -> Floats:
        def quantity(row: int, x: float, age: float | None) -> Quantity:
            window = self._confined(truncated, age)

            def logit(member: Univariate) -> Floats:
                below, above = _log_tails(member, x, window)
                return np.clip(above - below, -745, 745)

            return Quantity(
                lambda at: np.exp(_log_tails(at, x, window)[1]), PROBABILITY, row, logit
            )

        return self._interval(quantity, asked, _ages(x), given)

    def mean_interval(
        self,
        level: float = 0.95,
        *,
        side: str = "both",
        method: str = "auto",
        repeats: int = 2000,
        rng: Seed = None,
    ) -> tuple[Any, Any]:
        """Confidence limits for `distribution.mean`: infinite if a likely member has no mean."""
        asked = Request(level, side, method, repeats, rng)
        return self._envelope("the mean", asked, Answers._mean_limits)

    def _mean_limits(self, asked: Request) -> Floats:
        support = self._member().support

        def quantity(row: int) -> Quantity:
            share = 0.5 if isinstance(self._member(), Normal) else None
            return Quantity(lambda member: np.asarray(member.mean), support, row, share=share)

        return self._interval(quantity, asked)

    @np.errstate(all="ignore")
    def prediction_interval(self, level: float = 0.95, *, side: str = "both") -> tuple[Any, Any]:
        """Limits that hold a new value with the probability `level`.

        They are wider than the fitted quantiles, since the parameters are estimates.
        """
        member, asked = self._member(), Request(level, side)
        limits = self._predictions(asked.tails)
        limits = np.broadcast_to(limits, (2, np.prod(member.shape_of_parameters, dtype=int)))
        if np.isnan(limits).any():
            warn(f"There is no interval for a new value. {' '.join(self.notes)}")
        low, high = asked.within(limits, [member.support]).reshape(2, *member.shape_of_parameters)
        return _plain(low), _plain(high)

    def _envelope(
        self, what: str, asked: Request, limits_of: Callable[["Answers", Request], Floats]
    ) -> tuple[Any, Any]:
        """Profile limits with the family as one more parameter, and AIC as the deviance.

        A rival has spent its excess of AIC before its parameters move, so its level is lower.
        """
        low, high = limits_of(self, asked)
        if np.isnan([low, high]).any():
            warn(f"There is no {asked.name} for {what}. {' '.join(self.notes)}")
        for deficit, rival in self._alternatives:
            if rest := asked.after(deficit):
                below, above = limits_of(rival, rest)
                low, high = np.where(below < low, below, low), np.where(above > high, above, high)
        return _plain(low), _plain(high)

    @np.errstate(all="ignore")
    def _interval(
        self, quantity: Callable[..., Quantity], asked: Request, *arguments: Any
    ) -> Floats:
        shape = self._member().shape_of_parameters
        pairs = np.broadcast(np.arange(np.prod(shape, dtype=int)).reshape(shape), *arguments)
        quantities = [quantity(*entries) for entries in pairs]
        limits = self._ranges(quantities, asked) if quantities else np.empty((2, 0))
        limits = asked.within(limits, [quantity.domain for quantity in quantities])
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
    # If set, `log_likelihood` is that of the values as rounded to multiples of this.
    _rounding: float | None = None
    # For a family of vectors under sampling weights: their squares, added up as the weights are.
    _squares: Floats | None = None
    # For the best fit of a ranking: the other families' fits that are near it.
    _rivals: tuple["Fit", ...] = ()

    @property
    def _alternatives(self) -> Sequence[tuple[float, Any]]:
        return [(self._deficit(rival), rival) for rival in self._rivals]

    def _deficit(self, rival: "Fit") -> float:
        """Its excess of AIC beyond chance. A cluster's rows may be alike, so they count as one."""
        clustered = self._inputs.cluster is not None
        share = min(self._inputs.n_units / self.n, 1) if clustered else 1
        return float(max((rival.aic - self.aic) * share - _CHANCE_LEAD, 0))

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
        """That of the estimates, over the free parameters in their order."""
        return self._covariance(sandwich=False)

    @property
    def stderr(self) -> dict[str, Any]:
        """Standard errors. Where one is NaN, `notes` says why."""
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

    @np.errstate(all="ignore")
    def summary(
        self,
        level: float = 0.95,
        *,
        ratios: bool = False,
        side: str = "both",
        method: str = "auto",
        repeats: int = 2000,
        rng: Seed = None,
    ) -> "pl.DataFrame":
        """A table of parameter, term, estimate, stderr, low, high and p_value.

        A parameter without covariates is shown as it is, and has no term or p-value. A term's
        p-value tests that it is 0, by the `method` of the limits. With `ratios`, terms that add up
        to a logarithm or a logit are shown as factors: ratios of times, rates or odds.
        """
        import polars as pl

        asked, terms = Request(level, side, method, repeats, rng), self._summary_terms()
        limits = asked.within(self._limits(asked), self._domains()) if terms else np.empty((2, 0))
        figures = np.array([self._estimates, self._errors(), *limits])
        if ratios:
            rows = [term is not None and self._is_logarithmic(name) for name, term in terms]
            if not any(rows):
                raise ValueError("No term of this fit multiplies, so there are no ratios.")
            figures[np.ix_([0, 2, 3], rows)] = np.exp(figures[np.ix_([0, 2, 3], rows)])
            figures[1, rows] *= figures[0, rows]
        names = pl.DataFrame(terms, {"parameter": pl.String, "term": pl.String}, orient="row")
        columns = dict(zip(("estimate", "stderr", "low", "high"), figures, strict=True))
        numbers = pl.DataFrame(columns | {"p_value": self._p_values(asked)}, nan_to_null=True)
        return names.hstack(numbers)

    def anova(self) -> "pl.DataFrame":
        """A test for each term: a table of parameter, term, df, test, statistic and p_value.

        Each is tested beside all other terms except the interactions that contain it (type II).
        """
        raise ValueError("This fit has no terms to test. Give it covariates, or a formula.")

    @property
    def _complete_df(self) -> float:
        """The degrees of freedom behind the errors, as pooling needs them."""
        return max(self.n - self.n_parameters, 1)

    def _summary_terms(self) -> list[tuple[str, str | None]]:
        return [(label, None) for label in self._labels()]

    def _is_logarithmic(self, parameter: str) -> bool:
        bounded: bool = self.distribution.domains()[parameter].bounded
        return bounded or parameter.startswith("log_")

    def _p_values(self, asked: Request) -> Floats:
        return np.full(len(self._estimates), np.nan)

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
        method: str = "auto",
        repeats: int = 2000,
        rng: Seed = None,
    ) -> dict[str, tuple[Any, Any]]:
        """Confidence limits for each free parameter.

        "auto" is exact where exact limits exist, and otherwise "profile" with a correction for
        small samples. "profile" inverts the likelihood-ratio test, as R's `confint` does.
        "wald" is the estimate plus and minus so many standard errors, and "wald_link" the same on
        the unconstrained scale, such as the logarithm. "sandwich" is "wald" with errors that hold
        even if the family is wrong. "bootstrap" takes percentiles of `repeats` fits to resampled
        rows. A limit that does not apply is NaN, with a warning.

        With `side` "lower" or "upper" that limit alone has the confidence `level`, and the other
        is the end of the parameter's domain.
        """
        limits = self._named_limits(asked := Request(level, side, method, repeats, rng))
        if lacking := [name for name, pair in limits.items() if np.isnan(pair).any()]:
            warn(f"There is no {asked.name} for {show_all(lacking)}. {' '.join(self.notes)}")
        return limits

    @np.errstate(all="ignore")
    def _named_limits(self, asked: Request) -> dict[str, tuple[Any, Any]]:
        if not self.free:
            return {}
        low, high = map(self._named, asked.within(self._limits(asked), self._domains()))
        return {name: (low[name], high[name]) for name in self.free}

    def _limits(self, asked: Request) -> Floats:
        if asked.method in ("profile", "bootstrap"):
            self._require_likelihood(f"The method {show(asked.method)}", 'Use "auto".')
        if asked.method in ("auto", "profile") and not self._robust:
            return self._profile(asked.central)
        if asked.method == "bootstrap":
            return self._bootstrap(asked.central, asked.repeats, np.random.default_rng(asked.rng))
        if asked.method in ("auto", "wald_link"):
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
    def _robust(self) -> bool:
        """Whether the rows are no independent, equally likely draws, so that errors need more."""
        return self._squares is not None

    def _require_likelihood(self, subject: str, remedy: str) -> None:
        if self._robust:
            raise ValueError(
                f"{subject} needs independent rows that were equally likely to be sampled, but "
                f"this fit has clusters, or weights that are no frequencies. {remedy}"
            )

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
        return "auto"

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
            elif self._printed_method != "auto":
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
