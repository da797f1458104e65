"""One probability family a file."""

from typing import Any

from genlearn.core.messages import show, suggest
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.families.bernoulli import Bernoulli
from genlearn.distributions.families.beta import Beta
from genlearn.distributions.families.binomial import Binomial
from genlearn.distributions.families.categorical import Categorical
from genlearn.distributions.families.exponential import Exponential
from genlearn.distributions.families.gamma import Gamma
from genlearn.distributions.families.generalized_pareto import GeneralizedPareto
from genlearn.distributions.families.geometric import Geometric
from genlearn.distributions.families.gumbel import Gumbel
from genlearn.distributions.families.laplace import Laplace
from genlearn.distributions.families.log_logistic import LogLogistic
from genlearn.distributions.families.lognormal import LogNormal
from genlearn.distributions.families.multinomial import Multinomial
from genlearn.distributions.families.multivariate_normal import MultivariateNormal
from genlearn.distributions.families.negative_binomial import NegativeBinomial
from genlearn.distributions.families.normal import Normal
from genlearn.distributions.families.poisson import Poisson
from genlearn.distributions.families.scipy_adapter import from_scipy
from genlearn.distributions.families.student_t import StudentT
from genlearn.distributions.families.uniform import Uniform
from genlearn.distributions.families.weibull import Weibull
from genlearn.distributions.families.zero_inflated_poisson import ZeroInflatedPoisson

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
