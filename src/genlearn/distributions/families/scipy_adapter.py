"""Any family of scipy.stats as one of ours."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core import Floats
from genlearn.core.messages import show
from genlearn.distributions import POSITIVE, REAL, Domain, Univariate, parameter

# SciPy does not say whose likelihood has kinks, or whose shapes are ends of the support.
_KINKED = {"laplace", "laplace_asymmetric", "loglaplace", "triang", "trapezoid"}
_CUT = {"truncexpon", "truncnorm", "truncpareto", "truncweibull_min", "loguniform", "reciprocal"}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Adapter(Univariate):
    """Passes each hook on to `source`, whose arguments are the parameters."""

    source: ClassVar[Any]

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

    def _to_scipy(self, stats: Any) -> Any:
        known, params = self.known(), self.params.items()
        whole = {name for name, domain in self.domains().items() if domain.whole and name in known}
        return self.source(**{n: v.astype(np.int64) if n in whole else v for n, v in params})


def _shapes(source: Any) -> dict[str, Any]:
    """SciPy's own families state their shapes' domains. Those of others are taken as positive."""
    if not hasattr(source, "_shape_info"):
        names = (source.shapes or "").replace(",", " ").split()
        return {name: parameter(POSITIVE) for name in names}
    fields = {}
    for shape in source._shape_info():
        (low, high), whole = map(float, shape.endpoints), bool(shape.integrality)
        kind = "whole numbers " if whole else ""
        domain = Domain(f"{kind}between {low:g} and {high:g}", low, high, whole, whole, whole)
        fields[shape.name] = parameter(domain, known=whole)
    return fields


@functools.cache
def _adapted(source: Any, shifted: bool) -> type[Univariate]:
    whole, fields = hasattr(source, "pmf"), _shapes(source)
    has_end = bool(np.isfinite([source.a, source.b]).any())
    fields["loc"] = parameter(REAL, known=whole or (has_end and not shifted), default=0.0)
    stretched = shifted or not np.isfinite([source.a, source.b]).all()
    if not whole:
        fields["scale"] = parameter(POSITIVE, known=not stretched, default=1.0)
    low = 0.0 if source.a >= 0 and not shifted else -np.inf
    description = ("whole numbers" if whole else "numbers") + (" from 0" if low == 0 else "")
    ends = [end for end in (source.a, source.b) if np.isfinite(end)]
    regular = whole or not ((shifted and ends) or (stretched and any(ends)) or source.name in _CUT)
    namespace = {
        "__module__": __name__,
        "name": f"scipy_{source.name}{'_shifted' * shifted}",
        "source": source,
        "support": Domain(description, low=low, has_low=low == 0, whole=whole),
        "regular": regular,
        "smooth": regular and source.name not in _KINKED,
    }
    return dataclasses.make_dataclass(
        namespace["name"],
        [(name, Floats, field) for name, field in fields.items()],
        bases=(_Adapter,),
        namespace=namespace,
        frozen=True,
        kw_only=True,
        eq=False,
    )


def from_scipy(family: Any, *, shifted: bool = False) -> type[Univariate]:
    """A family of `scipy.stats`, such as `scipy.stats.burr`, with SciPy's names for parameters.

    Where the support has an end, `loc` is held at 0, and between two ends `scale` is held at 1:
    an estimate of an end is not regular and often does not exist. `shifted=True` estimates them
    all the same. Shapes that are whole numbers must be given to a fit through `fixed=`.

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
    adapted = _adapted(family, shifted)
    adapted.__module__ = __name__
    return adapted


def __getattr__(name: str) -> type[Univariate]:
    """An adapted family by its name, which is how pickle finds it in another process."""
    if not name.startswith("scipy_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scipy import stats

    source = getattr(stats, name.removeprefix("scipy_").removesuffix("_shifted"))
    return from_scipy(source, shifted=name.endswith("_shifted"))
