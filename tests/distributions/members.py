"""An ordinary member of each registered family, and families as users write them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from genlearn.distributions.families.normal_mixture import NormalMixture2

import genlearn as gl
from genlearn.core.arrays import Floats
from genlearn.distributions.families import find_family

MEMBERS = {
    member.name: member
    for member in (
        gl.Bernoulli(p=0.3),
        gl.Binomial(trials=12, p=0.3),
        gl.Poisson(rate=3.5),
        gl.Geometric(p=0.2),
        gl.NegativeBinomial(mean=6, size=2),
        gl.ZeroInflatedPoisson(zero=0.3, rate=4),
        gl.Normal(mean=1, variance=2),
        gl.Laplace(location=1, scale=2),
        gl.StudentT(df=5, location=1, scale=2),
        gl.Exponential(rate=2),
        gl.Gamma(shape=2.5, rate=3),
        gl.Weibull(shape=1.7, scale=3),
        gl.LogNormal(log_mean=1, log_variance=0.5),
        gl.LogLogistic(shape=5, scale=2),
        gl.Gumbel(location=1, scale=2),
        gl.GeneralizedPareto(shape=0.2, scale=2),
        gl.Beta(a=2, b=5),
        gl.Uniform(low=1, high=3),
        gl.GeneralizedExtreme(location=1, scale=2, shape=0.15),
        gl.Pareto(shape=3.5, scale=2),
        gl.Burr(shape=2, power=3, scale=2),
        gl.Gompertz(shape=0.5, rate=0.1),
        gl.ShiftedWeibull(shape=3.2, scale=2, shift=5),
        gl.InverseGaussian(mean=2, shape=7),
        gl.GeneralizedGamma(scale=3, sigma=0.4, shape=0.6),
        find_family("zero_inflated_negative_binomial")(zero=0.3, component_mean=8, size=3),
        NormalMixture2.of([0.4, 0.6], [0, 6], [1, 2]),
        find_family("gamma_mixture_2").of([0.4, 0.6], [3, 20], [2, 3]),
        find_family("poisson_mixture_3").of([0.3, 0.3, 0.4], [2, 12, 30]),
    )
}


def known(member):
    return {name: member.params[name] for name in member.known()}


def scipy_log_prob(member, x):
    frozen = member.to_scipy()
    return frozen.logpmf(x) if member.support.whole else frozen.logpdf(x)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rayleigh(gl.Univariate):
    name = "rayleigh"
    support = gl.POSITIVE

    scale: float = gl.parameter(gl.POSITIVE)

    def _log_prob(self, x):
        return np.log(x / self.scale**2) - (x / self.scale) ** 2 / 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Logistic(gl.Univariate):
    centre: float = gl.parameter(gl.REAL)
    width: float = gl.parameter(gl.POSITIVE)

    def _log_prob(self, x):
        z = (x - self.centre) / self.width
        return -z - 2 * np.logaddexp(0, -z) - np.log(self.width)


@dataclass(frozen=True, kw_only=True, eq=False)
class Failures(gl.Univariate):
    support = gl.COUNTS

    p: float = gl.parameter(gl.UNIT_INTERVAL)

    def _log_prob(self, x):
        return np.log(self.p) + x * np.log1p(-self.p)


@dataclass(frozen=True, kw_only=True, eq=False)
class Waiting(gl.Univariate):
    support = gl.NONNEGATIVE

    rate: Floats = gl.parameter(gl.POSITIVE)

    def _log_prob(self, x: Floats) -> Floats:
        return np.log(self.rate) - self.rate * x

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(-self.rate * x)

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_means(cls, mean: Floats) -> Self:
        return cls(rate=1 / mean)
