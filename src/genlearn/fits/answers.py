"""Quantiles, survival and the mean of a fitted distribution, with their confidence limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core import Floats, Seed
from genlearn.core.messages import show, warn
from genlearn.core.options import require_choice
from genlearn.distributions import PROBABILITY, Domain, Univariate
from genlearn.fits.goodness import quantile_within
from genlearn.likelihood.contour import central_level, normal_point
from genlearn.likelihood.profile import Function
from genlearn.likelihood.sample import log_between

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
        ends = np.array([[own.low for own in domains], [own.high for own in domains]])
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
        limits = asked.within(limits, [own.domain for own in quantities])
        if np.isnan(limits).any():
            warn(f"There is no {asked.method} interval for {what}. {' '.join(self.notes)}")
        return limits.reshape(2, *pairs.shape)
