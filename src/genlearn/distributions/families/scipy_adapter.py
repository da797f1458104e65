"""Any family of scipy.stats as one of ours."""

import dataclasses
import functools
from typing import Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.messages import show
from genlearn.distributions import POSITIVE, REAL, Domain, Univariate, parameter
from genlearn.distributions.families.scipy_cases import CUTS, Truncated, VonMises
from genlearn.distributions.families.scipy_member import Adapter, Support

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
    return dataclasses.make_dataclass(
        namespace["name"],
        [(name, Floats, field) for name, field in fields.items()],
        bases=(VonMises if angular else Truncated if source.name in CUTS else Adapter,),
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
