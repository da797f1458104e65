"""One probability family a file."""

from typing import Any

from genlearn.core import Distribution, Univariate
from genlearn.core.messages import show, suggest
from genlearn.families.bernoulli import Bernoulli
from genlearn.families.beta import Beta
from genlearn.families.binomial import Binomial
from genlearn.families.categorical import Categorical
from genlearn.families.exponential import Exponential
from genlearn.families.gamma import Gamma
from genlearn.families.generalized_pareto import GeneralizedPareto
from genlearn.families.geometric import Geometric
from genlearn.families.gumbel import Gumbel
from genlearn.families.laplace import Laplace
from genlearn.families.log_logistic import LogLogistic
from genlearn.families.lognormal import LogNormal
from genlearn.families.multinomial import Multinomial
from genlearn.families.multivariate_normal import MultivariateNormal
from genlearn.families.negative_binomial import NegativeBinomial
from genlearn.families.normal import Normal
from genlearn.families.poisson import Poisson
from genlearn.families.scipy_adapter import from_scipy
from genlearn.families.student_t import StudentT
from genlearn.families.uniform import Uniform
from genlearn.families.weibull import Weibull
from genlearn.families.zero_inflated_poisson import ZeroInflatedPoisson

__all__ = [
    "FAMILIES",
    "VECTOR_FAMILIES",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Exponential",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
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
)
FAMILIES: dict[str, type[Univariate]] = {family.name: family for family in _UNIVARIATE}
# The parameters of these are vectors and matrices, and do not broadcast.
VECTOR_FAMILIES: dict[str, type[Distribution]] = {
    family.name: family for family in (Categorical, Multinomial, MultivariateNormal)
}


def find_family(family: Any) -> type[Distribution]:
    """The family that a user means by a name or a class."""
    if isinstance(family, str):
        named = FAMILIES | VECTOR_FAMILIES
        name = family.strip().lower().replace("-", "_").replace(" ", "_")
        if name not in named:
            raise ValueError(f"There is no family {show(family)}. {suggest(name, named)}")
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
