"""The public names. `__init__.py` reads this list too, and loads each at first use."""

from .distributions import (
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
from .distributions.families import (
    Bernoulli as Bernoulli,
    Beta as Beta,
    Binomial as Binomial,
    Burr as Burr,
    Categorical as Categorical,
    Exponential as Exponential,
    Gamma as Gamma,
    GeneralizedExtreme as GeneralizedExtreme,
    GeneralizedGamma as GeneralizedGamma,
    GeneralizedPareto as GeneralizedPareto,
    Geometric as Geometric,
    Gompertz as Gompertz,
    Gumbel as Gumbel,
    InverseGaussian as InverseGaussian,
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
from .estimators.automatic import (
    AutoClassifier as AutoClassifier,
    AutoDensity as AutoDensity,
    AutoRegressor as AutoRegressor,
    Imputer as Imputer,
)
from .estimators.gan import TabularGAN as TabularGAN
from .estimators.incremental import (
    GaussianDiscriminant as GaussianDiscriminant,
    NaiveBayes as NaiveBayes,
    merge as merge,
)
from .estimators.mixture import (
    MixtureDiscriminant as MixtureDiscriminant,
    MixtureModel as MixtureModel,
)
from .estimators.private import PrivateDensity as PrivateDensity
from .estimators.related import RelatedDensity as RelatedDensity
from .estimators.rule import bayes_rule as bayes_rule
from .estimators.saving import load as load, save as save
from .estimators.threshold import ThresholdClassifier as ThresholdClassifier
from .evaluation.audit.auditing import audit as audit
from .evaluation.cleaning import clean as clean
from .evaluation.drift.drifting import drift as drift
from .evaluation.reports.pages import report as report
from .evaluation.studies.comparison import compare as compare
from .evaluation.studies.estimation import sample_size as sample_size, study as study
from .fits.censoring import Censored as Censored
from .fits.fit import fit as fit
from .fits.nested import likelihood_ratio as likelihood_ratio
from .fits.nonparametric import kaplan_meier as kaplan_meier
from .fits.pooling import pool as pool
from .fits.ranking import rank as rank
from .io.reading import read_table as read_table, scan_table as scan_table
from .model.queries.imputation import impute as impute

__version__: str

def _unpickle(*stored: object) -> object: ...
