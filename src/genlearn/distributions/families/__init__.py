"""One probability family a file."""

from collections.abc import Iterator
from typing import Any

from genlearn.core.messages import show, suggest
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.families.bernoulli import Bernoulli
from genlearn.distributions.families.beta import Beta
from genlearn.distributions.families.binomial import Binomial
from genlearn.distributions.families.burr import Burr
from genlearn.distributions.families.categorical import Categorical
from genlearn.distributions.families.exponential import Exponential
from genlearn.distributions.families.from_scipy_stats import adapted, from_scipy
from genlearn.distributions.families.gamma import Gamma
from genlearn.distributions.families.generalized_extreme import GeneralizedExtreme
from genlearn.distributions.families.generalized_gamma import GeneralizedGamma
from genlearn.distributions.families.generalized_pareto import GeneralizedPareto
from genlearn.distributions.families.geometric import Geometric
from genlearn.distributions.families.gompertz import Gompertz
from genlearn.distributions.families.gumbel import Gumbel
from genlearn.distributions.families.inverse_gaussian import InverseGaussian
from genlearn.distributions.families.laplace import Laplace
from genlearn.distributions.families.log_logistic import LogLogistic
from genlearn.distributions.families.lognormal import LogNormal
from genlearn.distributions.families.mixed import mixture_named, mixture_of
from genlearn.distributions.families.multinomial import Multinomial
from genlearn.distributions.families.multivariate_normal import MultivariateNormal
from genlearn.distributions.families.negative_binomial import NegativeBinomial
from genlearn.distributions.families.normal import Normal
from genlearn.distributions.families.pareto import Pareto
from genlearn.distributions.families.poisson import Poisson
from genlearn.distributions.families.shifted_weibull import ShiftedWeibull
from genlearn.distributions.families.student_t import StudentT
from genlearn.distributions.families.uniform import Uniform
from genlearn.distributions.families.weibull import Weibull
from genlearn.distributions.families.zero_inflated import PREFIX, zero_inflated
from genlearn.distributions.families.zero_inflated_poisson import ZeroInflatedPoisson

__all__ = [
    "FAMILIES",
    "VECTOR_FAMILIES",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Burr",
    "Categorical",
    "Exponential",
    "Gamma",
    "GeneralizedExtreme",
    "GeneralizedGamma",
    "GeneralizedPareto",
    "Geometric",
    "Gompertz",
    "Gumbel",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "ShiftedWeibull",
    "StudentT",
    "Uniform",
    "Weibull",
    "ZeroInflatedPoisson",
    "find_family",
    "from_scipy",
]

_UNIVARIATE: tuple[type[Univariate], ...] = (
    *(Bernoulli, Binomial, Poisson, Geometric, NegativeBinomial, ZeroInflatedPoisson),
    *(Normal, Laplace, StudentT, Exponential, Gamma, Weibull, LogNormal, LogLogistic),
    *(Gumbel, GeneralizedPareto, Beta, Uniform),
    *(GeneralizedExtreme, Pareto, Burr, Gompertz, ShiftedWeibull),
    *(InverseGaussian, GeneralizedGamma),
)
FAMILIES: dict[str, type[Univariate]] = {family.name: family for family in _UNIVARIATE}
# The parameters of these are vectors and matrices, and do not broadcast.
VECTOR_FAMILIES: dict[str, type[Distribution]] = {
    family.name: family for family in (Categorical, Multinomial, MultivariateNormal)
}


class Catalogue(dict[str, type[Univariate]]):
    """Families of one number by name, with the mixtures of each and its zero-inflated form."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or super().__contains__(_innermost(str(name)))

    def __missing__(self, name: str) -> type[Univariate]:
        if parts := mixture_named(name):
            return mixture_of(self[parts[0]], parts[1])
        if name.startswith(PREFIX):
            return zero_inflated(self[name.removeprefix(PREFIX)])
        raise KeyError(name)


def _innermost(name: str) -> str:
    """The name of the family that this one is made from, or else its own."""
    parts = mixture_named(name)
    return (parts[0] if parts else name).removeprefix(PREFIX)


def _defined(base: type[Univariate] = Univariate) -> Iterator[type[Univariate]]:
    for family in base.__subclasses__():
        yield family
        yield from _defined(family)


def _derived(name: str) -> type[Univariate]:
    """A component may also be a user's own family, or one of SciPy's that has been adapted."""
    # A twin that checks nothing inherits all its fields, and so is left out.
    declared = [f for f in _defined() if "__dataclass_fields__" in vars(f) and f.domains()]
    named = Catalogue({f.name: f for f in declared if _innermost(f.name) == f.name} | FAMILIES)
    if name not in named:
        raise ValueError(
            f"There is no family of one column called {show(_innermost(name))} to make "
            f"{show(name)} of. {suggest(_innermost(name), FAMILIES)}"
        )
    return named[name]


def __getattr__(name: str) -> type[Univariate]:
    """A mixture or a zero-inflated family, which is how pickle finds it in another process."""
    if _innermost(name) == name or name in FAMILIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    adapted(_innermost(name))
    return _derived(name)


def find_family(family: Any) -> type[Distribution]:
    """The family that a user means by a name or a class."""
    if isinstance(family, str):
        named = FAMILIES | VECTOR_FAMILIES
        name = family.strip().lower().replace("-", "_").replace(" ", "_")
        if _innermost(name) != name:
            return _derived(name)
        if name not in named:
            mixtures = [f"{family}_mixture_2" for family in FAMILIES if "mix" in name]
            raise ValueError(
                f"There is no family {show(family)}. {suggest(name, mixtures or named)}"
            )
        return named[name]
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise ValueError(
            'A family is a name such as "gamma", a class such as gl.Gamma, or the result of '
            f"gl.from_scipy, not {show(family)}."
        )
    if not family.domains():
        raise ValueError(
            f"{family.__name__} has no parameters. Declare them with gl.parameter, and decorate "
            "the class with @dataclass(frozen=True, kw_only=True, eq=False)."
        )
    return family
