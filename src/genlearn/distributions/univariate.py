"""The base of all families of one number."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, Seed, mean_and_variance
from genlearn.core.messages import show
from genlearn.distributions.base import REAL, Domain, Member
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.newton import Derivatives
from genlearn.distributions.quadrature import Integral, hazard, invert, nodes, tail_mean

# Unlike a property, a cached one gives way to a parameter of the same name.
if TYPE_CHECKING:
    from builtins import property as moment

    from matplotlib.figure import Figure
else:
    moment = cached_property


def as_shares(p: ArrayLike) -> Floats:
    shares = np.asarray(p, dtype=np.float64)
    outside = shares[(shares < 0) | (shares > 1)]
    if outside.size:
        raise ValueError(f"A quantile needs a share from 0 to 1, not {show(outside[0])}.")
    return shares


@dataclass(frozen=True, kw_only=True, eq=False)
class Univariate(Member):
    """A distribution of one number. Parameters may be arrays, which broadcast.

    A family is a frozen, keyword-only dataclass with a `name`, a `support`, fields declared with
    `parameter`, and `_log_prob`. Every other hook has a numerical default, which a formula makes
    faster and more exact. Hooks are bare NumPy formulas: this class checks the arguments,
    silences floating-point warnings and overrules whatever they return outside the support.

    A family that is not `smooth` has a kink or a jump in its log likelihood, and is fitted
    without derivatives. One that is not `regular` has a parameter that is an end of the support,
    so that it has no Fisher information.

    Parameters
    ----------
    Those that the family declares, by keyword.

    Attributes
    ----------
    params : dict
        The parameters by name.
    mean, variance : numbers or arrays

    Notes
    -----
    The domains are `REAL`, `POSITIVE`, `NONNEGATIVE`, `UNIT_INTERVAL` (open), `PROBABILITY`
    (closed), `BINARY`, `COUNTS`, `POSITIVE_COUNTS`, or a `Domain` of your own. A support of whole
    numbers makes `_log_prob` a mass function. The optional hooks are:

    - `_cdf(x)`, `_log_survival(x)`, `_quantile(p)` and `_sample(size, rng)`.
    - The properties `mean` and `variance`. Integration cannot tell that one is infinite.
    - `_information()`: the Fisher information, as nested lists.
    - `_bounds()`, if parameters move the support's ends; and the class method
      `_support_given(fixed)`, the domain of the values once these parameters are fixed.
    - `_irregularity()`: why standard errors do not hold at these parameters, or None.
    - The static `_sufficient(x)`, with the class method `_from_means(*means)`: statistics, and the
      estimate from their means. Or the class method `_estimate(x, weights, **fixed)`: the exact
      estimate for each column of `x`, or None.
    - The class methods `_match(mean, variance)`, a start from the moments of `_transform(x)`, or
      `_start(x, weights)`, one from the values.
    - `_derivatives(x)` and `_survival_derivatives(x)`: each value's score, and the rows of its
      Hessian's lower triangle. They are by a real parameter itself, by the logarithm of a positive
      one, and by the logit of a probability.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import genlearn as gl
    >>> @dataclass(frozen=True, kw_only=True, eq=False)
    ... class Rayleigh(gl.Univariate):
    ...     name, support = "rayleigh", gl.POSITIVE
    ...     scale: float = gl.parameter(gl.POSITIVE)
    ...
    ...     def _log_prob(self, x):
    ...         return np.log(x / self.scale**2) - (x / self.scale) ** 2 / 2
    >>> round(gl.fit([1.0, 7.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0], Rayleigh).params["scale"], 4)
    2.1506
    """

    support: ClassVar[Domain] = REAL
    smooth: ClassVar[bool] = True
    regular: ClassVar[bool] = True
    # Whether the value 0 has a probability of its own, though the others have a density.
    has_atom: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not hasattr(cls, "name"):
            cls.name = cls.__name__.lower()

    @moment
    def mean(self) -> Floats:
        return self._expect(lambda x: x)

    @moment
    def variance(self) -> Floats:
        mean = self.mean
        return self._expect(lambda x: (x - mean) ** 2)

    @np.errstate(all="ignore")
    def log_prob(self, x: ArrayLike) -> Floats:
        """The log density or log mass: -inf outside the support, and 0 for a missing cell."""
        values = np.asarray(x, dtype=np.float64)
        inside = np.where(self.support.contains(values), self._log_prob(values), -np.inf)
        return np.where(np.isnan(values), 0.0, inside)[()]

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability of `x` or less."""
        return self._cumulative(self._cdf, x, 0.0, 1.0)

    def log_survival(self, x: ArrayLike) -> Floats:
        """The log probability of more than `x`, accurate far into the tail."""
        return self._cumulative(self._log_survival, x, 0.0, -np.inf)

    @np.errstate(all="ignore")
    def quantile(self, p: ArrayLike) -> Floats:
        """The least value at which the cdf reaches `p`."""
        shares = as_shares(p)
        low, high = self._bounds()
        inner = np.clip(
            self._quantile(np.where((shares > 0) & (shares < 1), shares, 0.5)), low, high
        )
        return np.select([shares == 0, shares == 1, shares > 0], [low, high, inner], np.nan)[()]

    def hazard(self, x: ArrayLike) -> Floats:
        """The density at `x` among those that reach it; for counts, P(X = x | X >= x).

        It is NaN for a missing cell, and beyond the end of the support, which none reach.
        """
        return hazard(self, np.asarray(x, dtype=np.float64))[()]

    def tail_mean(self, p: ArrayLike) -> Floats:
        """The mean of the values above `quantile(p)`: for losses, the expected shortfall.

        It is infinite where the tail has no mean, and the quantile itself where none lie above.
        """
        return tail_mean(self, as_shares(p), self.mean)[()]

    @np.errstate(all="ignore")
    def sample(self, size: int | tuple[int, ...] = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `size` followed by the shape of the parameters."""
        shape = (*np.atleast_1d(size).astype(int).tolist(), *self.shape_of_parameters)
        draws = np.asarray(self._sample(shape, np.random.default_rng(rng)), dtype=np.float64)
        return self.support.nearest(draws)

    @np.errstate(all="ignore")
    def score(self, x: ArrayLike) -> Floats:
        """The slope of `log_prob(x)` in each estimable parameter, on the last axis.

        Its mean is 0, and its variance is `fisher_information`. It is 0 for a missing cell, and NaN
        outside the support.
        """
        values, coordinates = np.asarray(x, dtype=np.float64), Coordinates(type(self))
        shape = np.broadcast_shapes(values.shape, self.shape_of_parameters)
        inner = shape[len(shape) - len(self.shape_of_parameters) :]
        rows = np.broadcast_to(values, shape).reshape(-1, *inner)
        slopes = np.broadcast_arrays(rows, *coordinates.derivatives(self, rows)[0])[1:]
        named = np.einsum("an...,...ab->n...b", slopes, coordinates.inverse_jacobian(self))
        named = np.where(np.isfinite(self.log_prob(rows))[..., None], named, np.nan)
        return np.where(np.isnan(rows)[..., None], 0.0, named).reshape(*shape, named.shape[-1])

    @np.errstate(all="ignore")
    def fisher_information(self) -> Floats:
        """The information in one value about the estimable parameters, on the last two axes."""
        if not self.regular:
            raise ValueError(f"There is no Fisher information. {self._irregularity()}")
        shape = self.shape_of_parameters
        rows = [[np.broadcast_to(entry, shape) for entry in row] for row in self._information()]
        return np.moveaxis(np.array(rows, dtype=np.float64), (0, 1), (-2, -1))

    def to_scipy(self) -> Any:
        """The same distribution as a frozen one of `scipy.stats`."""
        from scipy import stats

        return self._to_scipy(stats)

    def plot(self, *, panel: str | None = None) -> "Figure":
        """A figure of the panels "density", "cdf" and "hazard", or of one.

        Parameters that are arrays give a curve for each entry.
        """
        from genlearn.distributions.figures import plot_member

        return plot_member(self, panel)

    # Hooks that describe the distribution, besides `_log_prob`.

    def _cdf(self, x: Floats) -> Floats:
        return self._integral.below(x)

    def _log_survival(self, x: Floats) -> Floats:
        if type(self)._cdf is Univariate._cdf:
            return np.log(self._integral.above(x))
        return np.log1p(-self._cdf(x))

    def _quantile(self, p: Floats) -> Floats:
        if type(self)._cdf is Univariate._cdf:
            return self._integral.quantile(p)
        return invert(self.cdf, p + np.zeros(self.shape_of_parameters), self.support)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return self._quantile(rng.random(size))

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        """The least and the greatest value, where the parameters narrow the support."""
        return self.support.low, self.support.high

    def _information(self) -> list[list[Any]]:
        """The Fisher information in the parameters as named: the variance of the score."""
        x, weights = nodes(self)
        named = np.where(weights[..., None] > 0, self.score(x), 0.0)
        return [list(row) for row in np.einsum("n...,n...a,n...b->ab...", weights, named, named)]

    def _irregularity(self) -> str | None:
        """Why, at these parameters, estimates are not asymptotically normal; None if they are."""
        if self.regular:
            return None
        return (
            f"The support of the {self.name} family depends on its parameters, so standard "
            "errors, Wald intervals and the Cramér-Rao bound do not apply."
        )

    def _to_scipy(self, stats: Any) -> Any:
        hooks = {
            "_logpmf" if self.support.whole else "_logpdf": lambda _, x: self.log_prob(x),
            "_pmf" if self.support.whole else "_pdf": lambda _, x: np.exp(self.log_prob(x)),
            "_cdf": lambda _, x: self.cdf(x),
            "_ppf": lambda _, p: self.quantile(p),
            "_stats": lambda _: (self.mean, self.variance, None, None),
        }
        base = stats.rv_discrete if self.support.whole else stats.rv_continuous
        low, high = self._bounds()
        return type(type(self).__name__, (base,), hooks)(a=low, b=high, name=self.name)()

    # Hooks that estimate it. Each column of `x` (n, m) is a sample of its own.

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        """The values that can occur once these parameters are fixed."""
        return cls.support

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        """The statistics whose means give the estimate through `_from_means`, if there are any."""
        return ()

    @classmethod
    def _from_means(cls, *means: Any, **known: Any) -> Self:
        """The estimate in closed form, given the known parameters by name."""
        raise NotImplementedError

    @classmethod
    def _from_moments(cls, *moments: Any, **known: Any) -> Self:
        """The same from each statistic's mean and variance, for forms that need a centred one."""
        return cls._from_means(*(mean for mean, _ in moments), **known)

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        """The exact maximum given the fixed parameters, or None to have it found by iteration."""
        statistics = cls._sufficient(x)
        if not statistics or fixed.keys() != cls.known().keys():
            return None
        return cls._from_moments(*(mean_and_variance(t, weights) for t in statistics), **fixed)

    @staticmethod
    def _transform(x: Floats) -> Floats:
        """The scale on which `_match` takes its moments."""
        return x

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self | None:
        """A member with about these moments, or None to have a start found by trial."""
        return None

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self | None:
        """Where iteration starts, for families that need more of the rows than two moments."""
        return cls._match(*mean_and_variance(cls._transform(x), weights))

    def _derivatives(self, x: Floats) -> Derivatives | None:
        """Each value's score, and the lower triangle of its Hessian; None for finite differences.

        They are taken in unconstrained coordinates: a real parameter itself, the logarithm of a
        positive one, the logit of a probability. A family whose estimates can be almost perfectly
        correlated lists better `_directions` in that space, and differentiates along those.
        """
        return None

    def _survival_derivatives(self, x: Floats) -> Derivatives | None:
        """The same for `_log_survival`, which speeds up right-censoring and late entry."""
        return None

    @cached_property
    def _integral(self) -> Integral:
        return Integral(self)

    @np.errstate(all="ignore")
    def _expect(self, function: Callable[[Floats], Floats]) -> Floats:
        x, weights = nodes(self)
        return np.asarray(np.where(weights > 0, weights * function(x), 0.0).sum(axis=0))[()]

    @np.errstate(all="ignore")
    def _cumulative(
        self, hook: Callable[[Floats], Floats], x: ArrayLike, first: float, last: float
    ) -> Floats:
        values = np.asarray(x, dtype=np.float64)
        low, high = self._bounds()
        if self.support.whole:
            values, low = np.floor(values), np.subtract(low, 1)
        elif self.has_atom:
            low = np.nextafter(low, -np.inf)
        inner = np.where(np.greater_equal(values, high), last, hook(values))
        return np.where(
            np.less_equal(values, low), first, np.where(np.isnan(values), np.nan, inner)
        )[()]
