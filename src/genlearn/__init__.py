"""Generative learning on tables: fit p(x, y), then decide, sample, impute and explain."""

import importlib
from typing import TYPE_CHECKING, Any

from genlearn.files import forks as _forks  # noqa: F401 - It must see any fork from now on.
from genlearn.storage import legacy as _legacy

__version__ = "0.1.0"

_legacy.find_moved_modules()

# Names load at first use, because scikit-learn, SciPy and Numba take seconds to import.
_MODULES = {
    "distributions": [
        "BINARY",
        "COUNTS",
        "Domain",
        "NONNEGATIVE",
        "POSITIVE",
        "POSITIVE_COUNTS",
        "PROBABILITY",
        "REAL",
        "UNIT_INTERVAL",
        "Univariate",
        "parameter",
    ],
    "estimators.auto": ["AutoClassifier"],
    "estimators.auto_density": ["AutoDensity"],
    "estimators.discriminant": ["GaussianDiscriminant"],
    "estimators.gan": ["TabularGAN"],
    "estimators.imputer": ["Imputer"],
    "estimators.merging": ["merge"],
    "estimators.mixture": ["MixtureModel"],
    "estimators.mixture_discriminant": ["MixtureDiscriminant"],
    "estimators.naive_bayes": ["NaiveBayes"],
    "estimators.rule": ["bayes_rule"],
    "estimators.regressor": ["AutoRegressor"],
    "estimators.saving": ["load", "save"],
    "estimators.threshold": ["ThresholdClassifier"],
    "distributions.families": [
        "Bernoulli",
        "Beta",
        "Binomial",
        "Burr",
        "Categorical",
        "Exponential",
        "Gamma",
        "GeneralizedExtreme",
        "GeneralizedPareto",
        "Geometric",
        "Gompertz",
        "Gumbel",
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
        "from_scipy",
    ],
    "evaluation.audit.auditing": ["audit"],
    "fits.censoring": ["Censored"],
    "fits.fit": ["fit"],
    "fits.nested": ["likelihood_ratio"],
    "fits.survival_curve": ["kaplan_meier"],
    "fits.ranking": ["rank"],
    "queries.completion": ["impute"],
    "reports.pages": ["report"],
    "studies.comparison": ["compare"],
    "studies.estimation": ["study"],
    "studies.planning": ["sample_size"],
    "uncertainty.pooling": ["pool"],
    "files.reading": ["read_table"],
    "files.scanning": ["scan_table"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from genlearn.distributions import (
        BINARY as BINARY,
        COUNTS as COUNTS,
        NONNEGATIVE as NONNEGATIVE,
        POSITIVE as POSITIVE,
        POSITIVE_COUNTS as POSITIVE_COUNTS,
        PROBABILITY as PROBABILITY,
        REAL as REAL,
        UNIT_INTERVAL as UNIT_INTERVAL,
        Domain as Domain,
        Univariate as Univariate,
        parameter as parameter,
    )
    from genlearn.distributions.families import (
        Bernoulli as Bernoulli,
        Beta as Beta,
        Binomial as Binomial,
        Burr as Burr,
        Categorical as Categorical,
        Exponential as Exponential,
        Gamma as Gamma,
        GeneralizedExtreme as GeneralizedExtreme,
        GeneralizedPareto as GeneralizedPareto,
        Geometric as Geometric,
        Gompertz as Gompertz,
        Gumbel as Gumbel,
        Laplace as Laplace,
        LogLogistic as LogLogistic,
        LogNormal as LogNormal,
        Multinomial as Multinomial,
        MultivariateNormal as MultivariateNormal,
        NegativeBinomial as NegativeBinomial,
        Normal as Normal,
        Pareto as Pareto,
        Poisson as Poisson,
        ShiftedWeibull as ShiftedWeibull,
        StudentT as StudentT,
        Uniform as Uniform,
        Weibull as Weibull,
        ZeroInflatedPoisson as ZeroInflatedPoisson,
        from_scipy as from_scipy,
    )
    from genlearn.estimators.auto import AutoClassifier as AutoClassifier
    from genlearn.estimators.auto_density import AutoDensity as AutoDensity
    from genlearn.estimators.discriminant import GaussianDiscriminant as GaussianDiscriminant
    from genlearn.estimators.gan import TabularGAN as TabularGAN
    from genlearn.estimators.imputer import Imputer as Imputer
    from genlearn.estimators.merging import merge as merge
    from genlearn.estimators.mixture import MixtureModel as MixtureModel
    from genlearn.estimators.mixture_discriminant import MixtureDiscriminant as MixtureDiscriminant
    from genlearn.estimators.naive_bayes import NaiveBayes as NaiveBayes
    from genlearn.estimators.regressor import AutoRegressor as AutoRegressor
    from genlearn.estimators.rule import bayes_rule as bayes_rule
    from genlearn.estimators.saving import load as load, save as save
    from genlearn.estimators.threshold import ThresholdClassifier as ThresholdClassifier
    from genlearn.evaluation.audit.auditing import audit as audit
    from genlearn.files.reading import read_table as read_table
    from genlearn.files.scanning import scan_table as scan_table
    from genlearn.fits.censoring import Censored as Censored
    from genlearn.fits.fit import fit as fit
    from genlearn.fits.nested import likelihood_ratio as likelihood_ratio
    from genlearn.fits.ranking import rank as rank
    from genlearn.fits.survival_curve import kaplan_meier as kaplan_meier
    from genlearn.queries.completion import impute as impute
    from genlearn.reports.pages import report as report
    from genlearn.studies.comparison import compare as compare
    from genlearn.studies.estimation import study as study
    from genlearn.studies.planning import sample_size as sample_size
    from genlearn.uncertainty.pooling import pool as pool


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'genlearn' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"genlearn.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
