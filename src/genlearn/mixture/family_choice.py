"""Choosing each column's family by BIC."""

import functools

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.threads import serial_blas
from genlearn.distributions import Univariate
from genlearn.distributions.families import FAMILIES
from genlearn.distributions.likelihood.maximum import maximize
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.io.sources.base import Block, Source, Surveyor
from genlearn.mixture.factors.family_learners import Pairs, bounded_sample
from genlearn.table.raw import TIME_UNITS
from genlearn.table.survey import Survey

# The first of equals wins. Families whose support moves with their parameters are absent: BIC
# does not hold for them, and one value just beyond a class's range would rule the class out.
CANDIDATES = (
    *("normal", "bernoulli", "poisson", "geometric", "negative_binomial", "zero_inflated_poisson"),
    *("exponential", "gamma", "lognormal", "weibull", "log_logistic", "beta", "gumbel"),
    *("laplace", "student_t"),
)
# From this variance on, a normal density adds up to 1 over the whole numbers, within 2%.
_LEAST_ROUNDED = 0.25


def _are_counts(survey: Survey) -> Bools:
    return np.asarray(survey.whole & (survey.low >= 0))


def _suits(family: type[Univariate], survey: Survey) -> Bools:
    """Counts take mass functions, among them the rounded normal, and other columns densities."""
    kind = (_are_counts(survey) == family.support.whole) | (family.name == "normal")
    return np.asarray(
        kind & family.support.contains(survey.low) & family.support.contains(survey.high)
    )


def _log_likelihood(family: type[Univariate], sample: Sample, counts: Bools) -> Floats:
    top = maximize(sample, family, {})
    total, member = np.where(top.converged, top.log_likelihood, -np.inf), top.distribution
    if family.support.whole or not counts.any():
        return total
    # In the far tail the interval's probability underflows, and the density stands in for it.
    masses = log_between(member, sample.x - 0.5, sample.x + 0.5)
    masses = np.where(np.isfinite(masses), masses, member.log_prob(sample.x))
    rounded = (sample.frequencies * masses).sum(axis=0)
    return np.where(counts, np.where(member.variance >= _LEAST_ROUNDED, rounded, -np.inf), total)


@np.errstate(all="ignore")
def _best(cells: Ints, n_classes: int, survey: Survey, block: Block) -> list[str]:
    component, place = np.divmod(np.arange(n_classes * len(cells)), len(cells))
    pairs = Pairs(component, cells[place], np.ones(len(place)), np.zeros(len(place)))
    families, counts = [FAMILIES[name] for name in CANDIDATES], _are_counts(survey)[cells]
    suited = np.array([_suits(family, survey)[cells] for family in families])
    total, (n, classes) = np.where(suited, 0.0, -np.inf), np.zeros((2, len(cells)))
    with serial_blas():
        for which, sample in pairs.samples(block):
            # A class with one value has no maximum under most families, and so has no say.
            j, varies = place[which], np.ptp(sample.x, axis=0) > 0
            n[j] += sample.total * varies
            classes[j] += varies
            for line, family in zip(total, families, strict=True):
                if (tried := np.flatnonzero(varies & (line[j] > -np.inf))).size:
                    of_column = j[tried]
                    line[of_column] += _log_likelihood(
                        family, sample.columns(tried), counts[of_column]
                    )
    sizes = np.array([len(family.estimable()) for family in families])
    bic = np.outer(sizes, classes * np.log(np.maximum(n, 1))) - 2 * total
    return [CANDIDATES[best] for best in np.round(bic, 6).argmin(axis=0)]


def choose_families(source: Source, cells: Ints) -> dict[int, str]:
    """For each of the cells, the best among the families that allow all of its values."""
    # A date's zero is arbitrary, so only a family that ignores it makes sense.
    columns = source.schema.columns
    cells = cells[[columns[j].dtype not in TIME_UNITS.keys() - {"duration"} for j in cells]]
    if not cells.size:
        return {}
    survey = source.reduce(Surveyor(source.schema))
    choose = functools.partial(_best, cells, source.n_classes, survey)
    return dict(zip(cells.tolist(), source.on_sample(choose, bounded_sample(source)), strict=True))
