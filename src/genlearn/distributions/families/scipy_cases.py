"""The families of scipy.stats that need more than their hooks passed on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from genlearn.core import Floats
from genlearn.core.averages import average, extremes
from genlearn.core.options import setting
from genlearn.distributions import REAL
from genlearn.distributions.families.scipy_member import Adapter
from genlearn.distributions.families.special import special
from genlearn.distributions.quadrature import invert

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
        found = [cls._fitted(own[w > 0], w[w > 0]) for own, w in zip(x.T, counts.T, strict=True)]
        return cls(**{name: np.array([own[name] for own in found]) for name in cls.domains()})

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
            own: dict[str, Any] = dict(plain)
            for name, step in zip(free, steps, strict=True):
                own[name] = domains[name].moved(own[name], step * (x.std() if name == "loc" else 1))
            own["scale"] = low - own["loc"] if "scale" in cuts else own["scale"]
            ends = zip(cuts[::-1], (high, low), strict=False)
            return own | {n: (end - own["loc"]) / own["scale"] for n, end in ends if n != "scale"}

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
