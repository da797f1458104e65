"""A member of a family of scipy.stats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core import Floats
from genlearn.distributions import Domain, Univariate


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
        others = [own._bounds() for own in nudged]
        for side, method in enumerate(("ppf", "isf")):
            end = np.asarray(ends[side])
            moves = np.isfinite(end) & np.any([abs(own[side] - end) > 0 for own in others], axis=0)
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
