"""Any family of scipy.stats as one of ours."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, extremes
from genlearn.core.messages import show
from genlearn.core.options import setting
from genlearn.distributions import POSITIVE, REAL, Domain, Univariate, parameter
from genlearn.distributions.base import made_family
from genlearn.distributions.families.special import special
from genlearn.distributions.quadrature import invert


class Support:
    """The family's support is that at `loc` 0, and a member's follows its own `loc`."""

    def __get__(self, member: "Adapter | None", family: "type[Adapter]") -> Domain:
        return family._support_given({} if member is None else vars(member))


@dataclass(frozen=True, kw_only=True, eq=False)
class Adapter(Univariate):
    """Passes each hook on to `source`, whose arguments are the parameters."""

    source: ClassVar[Any]
    from_zero: ClassVar[bool]

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        whole = hasattr(cls.source, "pmf")
        kind = "whole numbers" if whole else "numbers"
        if cls.from_zero and np.all(np.greater_equal(fixed.get("loc", 0), 0)):
            return Domain(f"{kind} from 0", low=0.0, has_low=True, whole=whole)
        return Domain(kind, whole=whole)

    def _check(self) -> None:
        if np.isnan(self._bounds()[0]).any():
            raise ValueError(
                f"{self.name}: SciPy does not allow these parameters together: {self}. See the "
                f"help of scipy.stats.{self.source.name}."
            )

    @property
    def mean(self) -> Floats:
        return self._call("mean")

    @property
    def variance(self) -> Floats:
        return self._call("var")

    def _call(self, method: str, *arguments: Floats) -> Floats:
        return np.asarray(getattr(self.source, method)(*arguments, **self.params))[()]

    def _log_prob(self, x: Floats) -> Floats:
        return self._call("logpmf" if self.support.whole else "logpdf", x)

    def _cdf(self, x: Floats) -> Floats:
        return self._call("cdf", x)

    def _log_survival(self, x: Floats) -> Floats:
        return self._call("logsf", x)

    def _quantile(self, p: Floats) -> Floats:
        return self._call("ppf", p)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return np.asarray(self._to_scipy(None).rvs(size=size, random_state=rng))

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        low, high = self.source.support(**self.params)
        return low, high

    @np.errstate(all="ignore")
    def _irregularity(self) -> str | None:
        """An end that moves with the parameters is regular only if the density meets it flatly."""
        if not self.regular or self.support.whole:
            return super()._irregularity()
        ends = self._bounds()
        nudged = (self._with(**{n: self.params[n] * 1.001 + 1e-3}) for n in self.estimable())
        others = [member._bounds() for member in nudged]
        for side, method in enumerate(("ppf", "isf")):
            end = np.asarray(ends[side])
            moves = np.isfinite(end) & np.any(
                [abs(other[side] - end) > 0 for other in others], axis=0
            )
            if moves.any():
                far, near = (abs(self._call(method, np.array(p)) - end) for p in (1e-8, 1e-10))
                # The share within a distance of the end must fall faster than its square.
                if (moves & (far >= 9.99 * near)).any():
                    return (
                        "The support ends abruptly at a point that depends on the parameters, so "
                        "standard errors, intervals and the Cramér-Rao bound do not apply."
                    )
        return None

    def _to_scipy(self, stats: Any) -> Any:
        known, params = self.known(), self.params.items()
        whole = {name for name, domain in self.domains().items() if domain.whole and name in known}
        return self.source(**{n: v.astype(np.int64) if n in whole else v for n, v in params})


# By family, the parameters that set the lower and the upper end of its support.
CUTS = {
    "truncexpon": ("b",),
    "truncnorm": ("a", "b"),
    "truncpareto": ("scale", "c"),
    "truncweibull_min": ("a", "b"),
    "loguniform": ("a", "b"),
    "reciprocal": ("a", "b"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Truncated(Adapter):
    """A family whose shapes cut its support, in units of the scale.

    At the maximum the ends lie on the extreme values. A search cannot slide along two such cliffs
    at once, so it starts from the best member that has its ends there.
    """

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self | None:
        x, counts = np.broadcast_arrays(x, 1.0 if weights is None else weights)
        if len(x) < 2:
            return None
        found = [
            cls._fitted(column[w > 0], w[w > 0]) for column, w in zip(x.T, counts.T, strict=True)
        ]
        return cls(
            **{name: np.array([estimate[name] for estimate in found]) for name in cls.domains()}
        )

    @classmethod
    def _fitted(cls, x: Floats, weights: Floats) -> dict[str, Any]:
        cuts, domains = CUTS[cls.source.name], cls.domains()
        if not (x.size and x.min() < x.max()):
            return dict.fromkeys(domains, np.nan)
        # Rounding must not leave an extreme value outside.
        low, high = np.add([x.min(), x.max()], np.multiply([-1e-14, 1e-14], abs(x).max()))
        plain = dict.fromkeys(domains, 1.0) | {"loc": x.mean(), "scale": x.std()}
        if "loc" in cls.known():
            plain["scale"] = x.mean()
        plain |= {name: value or 0.0 for name, value in cls.known().items()}
        free = [name for name in cls.estimable() if name not in cuts]

        def member(steps: Floats) -> dict[str, Any]:
            given: dict[str, Any] = dict(plain)
            for name, step in zip(free, steps, strict=True):
                given[name] = domains[name].moved(
                    given[name], step * (x.std() if name == "loc" else 1)
                )
            given["scale"] = low - given["loc"] if "scale" in cuts else given["scale"]
            ends = zip(cuts[::-1], (high, low), strict=False)
            return given | {
                n: (end - given["loc"]) / given["scale"] for n, end in ends if n != "scale"
            }

        def loss(steps: Floats) -> float:
            return float(np.nan_to_num(-weights @ cls.source.logpdf(x, **member(steps)), nan=1e300))

        if not free:
            return member(np.zeros(0))
        corners = 0.5 * np.eye(len(free) + 1, len(free), -1)
        options = {"initial_simplex": corners, "xatol": 1e-7, "fatol": 1e-10}
        return member(
            scipy.optimize.minimize(loss, corners[0], method="Nelder-Mead", options=options).x
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class VonMises(Adapter):
    """Angles. The density repeats every turn, and all else refers to the turn centred on `loc`."""

    def _within_turn(self, x: Floats) -> Floats:
        loc, turn = self.params["loc"], 2 * np.pi * self.params["scale"]
        return np.asarray(x - turn * np.round((x - loc) / turn))

    @property
    def mean(self) -> Floats:
        return np.broadcast_to(self.params["loc"], self.shape_of_parameters).copy()[()]

    @property
    def variance(self) -> Floats:
        return self._expect(lambda x: (x - self.params["loc"]) ** 2)

    def _cdf(self, x: Floats) -> Floats:
        return super()._cdf(self._within_turn(x)).clip(0, 1)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(self._cdf(2 * self.params["loc"] - x))

    def _quantile(self, p: Floats) -> Floats:
        loc, half = self.params["loc"], np.pi * self.params["scale"]
        shares = p + np.zeros(self.shape_of_parameters)
        return invert(lambda x: self._call("cdf", x.clip(loc - half, loc + half)), shares, REAL)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        kappa, loc, scale = self.params.values()
        return np.asarray(loc + scale * rng.vonmises(0, kappa, size))

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self:
        scale, (least, greatest) = fixed["scale"], extremes(x, weights)
        # Rounding may take angles a little beyond both ends.
        if np.any(greatest - least > 2.04 * np.pi * scale):
            raise ValueError(
                "The values span more than one turn, so they are not angles in radians. For "
                f"degrees, give {setting('fixed', {'scale': round(180 / np.pi, 6)})}."
            )
        middle = (least + greatest) / 2
        sine, cosine = (average(part((x - middle) / scale), weights) for part in (np.sin, np.cos))
        loc = fixed.get("loc", middle + scale * np.arctan2(sine, cosine))
        length = average(np.cos((x - loc) / scale), weights)
        kappa = invert(lambda k: special.i1e(k) / special.i0e(k), length, REAL).clip(0)
        kappa = np.where(length < 1, kappa, np.inf)
        return cls(**{"kappa": kappa, "loc": loc} | fixed)


# SciPy does not say whose likelihood has kinks.
_KINKED = {
    "laplace",
    "laplace_asymmetric",
    "loglaplace",
    "triang",
    "trapezoid",
    "dgamma",
    "dweibull",
}
# It gives these the whole line, but their shapes do the work of `loc`, or of `scale` too.
_ENDS = {"loguniform": (0, 1), "reciprocal": (0, 1), "truncweibull_min": (0, np.inf)}
_WHOLE = Domain("whole numbers", whole=True)


def _shapes(source: Any) -> dict[str, Any]:
    """SciPy's own families state their shapes' domains. Those of others are taken as positive."""
    if not hasattr(source, "_shape_info"):
        names = (source.shapes or "").replace(",", " ").split()
        return {name: parameter(POSITIVE) for name in names}
    fields = {}
    for shape in source._shape_info():
        (low, high), (has_low, has_high) = map(float, shape.endpoints), shape.inclusive
        # SciPy lists this size as a whole number, but takes any that is positive.
        if (source.name, shape.name) == ("nbinom", "n"):
            fields["n"] = parameter(POSITIVE)
            continue
        whole = bool(shape.integrality)
        words = [
            *(["whole numbers"] if whole else []),
            *([f"{'from' if has_low else 'above'} {low:g}"] if low > -np.inf else []),
            *([f"{'up to' if has_high else 'below'} {high:g}"] if high < np.inf else []),
        ]
        domain = Domain(", ".join(words) or "finite", low, high, has_low, has_high, whole)
        fields[shape.name] = parameter(domain, known=whole)
    return fields


@functools.cache
def _adapted(source: Any, shifted: bool) -> type[Univariate]:
    whole, angular, fields = hasattr(source, "pmf"), source.name == "vonmises", _shapes(source)
    ends = [end for end in _ENDS.get(source.name, (source.a, source.b)) if np.isfinite(end)]
    held = whole or (bool(ends) and not shifted)
    fields["loc"] = parameter(_WHOLE if whole else REAL, known=held, default=0.0)
    stretched = (shifted or len(ends) < 2) and not angular
    if not whole:
        fields["scale"] = parameter(POSITIVE, known=not stretched, default=1.0)
    regular = whole or not ((shifted and ends) or (stretched and any(ends)) or source.name in CUTS)
    namespace = {
        "__module__": __name__,
        "name": f"scipy_{source.name}{'_shifted' if shifted else ''}",
        "source": source,
        "from_zero": source.a >= 0 and held,
        "support": Support(),
        "regular": regular,
        "smooth": regular and source.name not in _KINKED,
    }
    base: type[Adapter] = VonMises if angular else Truncated if source.name in CUTS else Adapter
    return made_family(namespace["name"], base, fields, namespace)


def from_scipy(family: Any, *, shifted: bool = False) -> type[Univariate]:
    """A family of `scipy.stats`, such as `scipy.stats.burr`, with SciPy's names for parameters.

    Where the support has an end, `loc` is held at 0, and between two ends `scale` is held at 1:
    an estimate of an end is not regular and often does not exist. `shifted=True` estimates them
    all the same. Shapes that are whole numbers must be given to a fit through `fixed=`.
    For the angles of `vonmises`, `scale` is the units in a radian, and is held at 1.

    Parameters
    ----------
    family : a family of scipy.stats
    shifted : bool

    Examples
    --------
    >>> import scipy.stats
    >>> print(from_scipy(scipy.stats.rayleigh)(scale=2.0).cdf(0.0))
    0.0
    """
    from scipy import stats

    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(
            "from_scipy takes a univariate family without its parameters, such as "
            f"scipy.stats.burr, not {show(family)}."
        )
    if family.name == "poisson_binom" or hasattr(family, "xk"):
        raise ValueError(
            "from_scipy takes a family whose parameters are single numbers, and this one has a "
            "list of probabilities. gl.Categorical holds any such distribution."
        )
    ours = _adapted(family, shifted)
    ours.__module__ = __name__
    return ours


def adapted(name: str) -> type[Univariate] | None:
    """The family of that name, such as "scipy_burr", if it is one of SciPy's own."""
    if not name.startswith("scipy_"):
        return None
    from scipy import stats

    source = vars(stats).get(name.removeprefix("scipy_").removesuffix("_shifted"))
    if not isinstance(source, stats.rv_continuous | stats.rv_discrete):
        return None
    return from_scipy(source, shifted=name.endswith("_shifted"))


def __getattr__(name: str) -> type[Univariate]:
    """An adapted family by its name, which is how pickle finds it in another process."""
    if (family := adapted(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return family
