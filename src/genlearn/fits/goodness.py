"""Tests of fit by parametric bootstrap, whose replicates are drawn in batches.

A fit is closer to its own data than the truth is, so tables of critical values do not apply.
Each replicate is drawn from the fit, recorded as the data were, and fitted again.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, extremes, ratio
from genlearn.core.messages import Display, Displayed, number, warn
from genlearn.core.options import require_choice, require_count
from genlearn.core.plain import json_ready
from genlearn.distributions import Univariate
from genlearn.distributions.base import Domain
from genlearn.distributions.likelihood.maximum import maximize
from genlearn.distributions.likelihood.member_profile import Profile
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.distributions.quadrature import invert
from genlearn.fits.nonparametric import in_order_of, product_limit
from genlearn.fits.rounding import Grid, cells_of, grid_of_ties

# Replicates are fitted in batches of about this many cells, so that memory stays bounded.
_BATCH_CELLS = 2**19


def replicate(draw: Callable[[int], Floats], repeats: int, cells: int) -> Floats:
    """`repeats` rows from `draw`, which makes as many as it is asked for, with NaN for a failure.

    Failed rows are left out, with a warning if they are many.
    """
    require_count("repeats", repeats, 19)
    starts = range(0, repeats, max(_BATCH_CELLS // cells, 1))
    batches = (draw(min(starts.step, repeats - start)) for start in starts)
    rows = np.concatenate(progress.collected("Refitting", batches, len(starts)))
    failed = np.isnan(rows).any(axis=1)
    if failed.all():
        raise ValueError("No replicate of the bootstrap has an estimate: there are too few values.")
    if failed.mean() > 0.02:
        warn(f"{failed.sum():,} of {repeats:,} replicates have no estimate, and are left out.")
    return np.asarray(rows[~failed])


def resampled(weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(count, n): how often each row occurs in samples drawn with replacement."""
    total = weights.sum()
    if total < 1.5:
        raise ValueError(
            f"Weights are frequencies, and a total of {total:g} is too few to resample."
        )
    return rng.multinomial(round(total), weights / total, count).astype(np.float64)


def percentiles(rows: Floats, level: float) -> Floats:
    # Interpolating would turn an infinite estimate into NaN.
    shares = (1 - level) / 2, (1 + level) / 2
    return np.asarray(np.quantile(rows, shares, axis=0, method="inverted_cdf"))


EDF_TESTS = ("anderson_darling", "kolmogorov_smirnov")
_MOST_VALUES = 10**7


@dataclass(frozen=True, repr=False)
class Goodness(Displayed):
    """`tests` has the statistic and the p-value of each test that applies; `test` is the main one.

    A small p-value says that the family does not fit. `repeats` counts the replicates used.
    """

    test: str
    tests: dict[str, tuple[float, float]]
    repeats: int

    @property
    def statistic(self) -> float:
        return self.tests[self.test][0]

    @property
    def p_value(self) -> float:
        return self.tests[self.test][1]

    def to_dict(self) -> dict[str, Any]:
        tests = {name: {"statistic": s, "p_value": p} for name, (s, p) in self.tests.items()}
        head = {"test": self.test, **tests[self.test], "repeats": self.repeats, "tests": tests}
        return dict(json_ready(head))

    def display(self) -> Display:
        rows = [[name, number(s), number(p, digits=3)] for name, (s, p) in self.tests.items()]
        title = f"Goodness of fit, from {self.repeats:,} simulated and refitted samples"
        return Display(title, ["test", "statistic", "p-value"], rows)


def compare(
    names: Sequence[str], observed: Floats, simulated: Floats, main: str | None = None
) -> Goodness:
    """The share of `simulated` rows that reach `observed`, which counts as one of them."""
    p_values = ((simulated >= observed * (1 - 1e-9) - 1e-12).sum(axis=0) + 1) / (len(simulated) + 1)
    # A value on an end of the fitted support makes the Anderson-Darling statistic infinite.
    usable = np.isfinite(observed) | np.isinf(observed).all()
    tests = {
        names[j]: (float(observed[j]), float(p_values[j])) for j in np.flatnonzero(usable).tolist()
    }
    if main is not None:
        require_choice("For these data, statistic", main, tests)
    return Goodness(main or next(iter(tests)), tests, len(simulated))


@np.errstate(all="ignore")
def edf_statistics(log_below: Floats, log_above: Floats, weights: Floats) -> Floats:
    """Anderson-Darling and Kolmogorov-Smirnov for each column, from each value's two log tails."""
    order = np.argsort(log_below - log_above, axis=0)
    log_below, log_above, weights = in_order_of(order, log_below, log_above, weights)
    total = weights.sum(axis=0)
    share = weights / total
    middle = share.cumsum(axis=0) - share / 2
    area = (2 * share * (middle * log_below + (1 - middle) * log_above)).sum(axis=0)
    distance = ((abs(np.exp(log_below) - middle) + share / 2) * (share > 0)).max(axis=0)
    return np.array([-total * (1 + area), distance]).T


def windows(sample: Sample) -> tuple[Floats, Floats]:
    if sample.floor is None or sample.ceiling is None:
        return np.full((1, 1), -np.inf), np.full((1, 1), np.inf)
    return sample.floor, sample.ceiling


def _edf(sample: Sample, at: Univariate) -> Floats:
    if sample.floor is None:
        below, above = np.log(at.cdf(sample.x)), at.log_survival(sample.x)
    else:
        floor, ceiling = windows(sample)
        whole = log_between(at, floor, ceiling)
        below = log_between(at, floor, sample.x) - whole
        above = log_between(at, sample.x, ceiling) - whole
    if not at.has_atom:
        return edf_statistics(below, above, sample.frequencies)
    # The share of zeros is fitted exactly, so only the other values can tell against the family.
    zero, others = at.prob(0.0), sample.x != 0
    below = np.log((np.exp(below) - zero * (sample.x > 0)).clip(0) / (1 - zero))
    above = np.log((np.exp(above) - zero * (sample.x < 0)).clip(0) / (1 - zero))
    below, above = np.where(others, [below, above], np.log(0.5))
    return edf_statistics(below, above, sample.frequencies * others)


def _kaplan_meier_distance(sample: Sample, at: Univariate) -> Floats:
    floor, events = windows(sample)[0], sample.exact
    x, events, weights = np.broadcast_arrays(sample.x, events, sample.frequencies)
    times, survival = product_limit(x, events, weights, sample.entries)
    before = np.vstack([np.ones_like(survival[:1]), survival[:-1]])

    def fitted(x: Floats) -> Floats:
        return np.exp(at.log_survival(x) - at.log_survival(floor.min()))

    if not at.support.whole:
        return np.asarray(abs([survival, before] - fitted(times)).max(axis=(0, 1))[:, None])
    # For counts the fit steps too, so heights compare only after a step and before the next.
    last = np.vstack([times[1:] > times[:-1], np.ones_like(times[:1], dtype=bool)])
    gaps = (
        abs(survival - fitted(times)) * last,
        abs(before - fitted(times - 1)) * np.roll(last, 1, 0),
    )
    # Tallied samples share their rows, so some lie beyond a column's own values.
    return np.asarray((np.maximum(*gaps) * (times <= extremes(x, weights)[1])).max(axis=0)[:, None])


def _chi_square(sample: Sample, member: Univariate) -> Callable[[Sample, Univariate], Floats]:
    """Pearson's statistic, over up to 30 classes that each expect five values if they can."""
    n, (floor, ceiling) = sample.total[0], windows(sample)
    window = np.array([floor.min()]), np.array([ceiling.max()])
    shares = np.r_[5 / n, np.arange(1, 30) / 30, 1 - 5 / n].clip(1e-9, 1 - 1e-9)
    cuts, edges = np.unique(quantile_within(member, *window, shares)), [window[0][0]]
    least = np.log(min(5 / n, 0.2)) + log_between(member, *window)[0]
    for cut in np.r_[cuts[0] - 1, cuts]:
        if log_between(member, np.r_[edges[-1], cut], np.r_[cut, window[1]]).min() >= least:
            edges.append(cut)
    bounds = list(zip(edges, [*edges[1:], window[1][0]], strict=True))

    def statistic(drawn: Sample, at: Univariate) -> Floats:
        (floor, ceiling), weights, total = windows(drawn), drawn.frequencies, np.zeros(1)
        recordable, rows = log_between(at, floor, ceiling), len(floor) > 1 or len(ceiling) > 1
        for low, high in bounds:
            part = log_between(at, np.clip(low, floor, ceiling), np.clip(high, floor, ceiling))
            expected = (np.exp(part - recordable) * (weights if rows else drawn.total)).sum(axis=0)
            found = (weights * ((low < drawn.x) & (drawn.x <= high))).sum(axis=0)
            total = total + ratio((found - expected) ** 2, expected)
        return np.asarray(total[:, None])

    return statistic


def quantile_within(member: Univariate, floor: Floats, ceiling: Floats, shares: Floats) -> Floats:
    """Quantiles of `member` given that it lies in `(floor, ceiling]`."""
    low, high = member.cdf(floor), member.cdf(ceiling)
    if np.max(low) < 1 - 1e-6:
        values = member.quantile(np.minimum(low + shares * (high - low), np.nextafter(1, 0)))
    else:
        # So far out the cdf rounds to 1, and only the survival function tells values apart.
        beyond = member.log_survival(floor)
        inside = -np.expm1(member.log_survival(ceiling) - beyond)
        target = -beyond - np.log1p(-shares * inside)
        values = invert(lambda x: -member.log_survival(x), target, member.support)
    return member.support.nearest(np.clip(values, floor + member.support.whole, ceiling))


def _censoring_times(sample: Sample, rows: Any, shares: Floats) -> Floats:
    """When each row's observation would have ended: as it did, or else after its event."""
    censored = ~sample.exact
    times, remaining = (
        a[:, 0] for a in product_limit(sample.x, censored, sample.frequencies, sample.entries)
    )
    at_risk = np.append(1.0, remaining)[np.searchsorted(times, sample.x[rows])]
    later = np.append(times, np.inf)[np.searchsorted(-remaining, -at_risk * shares, side="right")]
    return np.asarray(np.where(censored[rows], sample.x[rows], later))


def rows_like(weights: Floats) -> Ints:
    """Each row as often as its weight says: the layout of a simulated sample."""
    running = weights.cumsum()
    n = round(running[-1])
    if not 2 <= n <= _MOST_VALUES:
        raise ValueError(
            "A test of fit simulates samples of the same size, which must be from 2 to "
            f"{_MOST_VALUES:,}, not {n:,}. Weights count as frequencies."
        )
    return np.asarray(np.searchsorted(running, (np.arange(n) + 0.5) * running[-1] / n))


def as_recorded(
    x: Floats,
    sample: Sample,
    rows: Ints,
    grid: Grid | None,
    support: Domain,
    rng: np.random.Generator,
) -> tuple[Floats, Floats | None]:
    """Draws for the `rows` of `sample`, rounded and censored as it is, and their upper bounds."""
    x = x if grid is None else grid.nearest(x, support)
    if sample.upper is None:
        return x, None
    ends = _censoring_times(sample, rows, rng.random(x.shape))
    return np.minimum(x, ends), np.where(x <= ends, x, np.inf)


def _simulate(
    sample: Sample, member: Univariate, grid: Grid | None, count: int, rng: np.random.Generator
) -> Sample:
    """`count` samples from `member`, truncated, rounded and censored as `sample` is."""
    rows = rows_like(sample.frequencies[:, 0])
    n, like = len(rows), sample.rows(rows)
    if sample.floor is None:
        x = member.sample((n, count), rng=rng)
    else:
        x = quantile_within(member, *windows(like), rng.random((n, count)))
    x, upper = as_recorded(x, sample, rows, grid, member.support, rng)
    if upper is not None and sample.floor is None:
        # Then most rows are exact in every column, and are spared the survival function.
        x, upper = in_order_of(np.argsort(x == upper, axis=0, kind="stable"), x, upper)
    drawn = dataclasses.replace(like, x=x, weights=None, upper=upper)
    return drawn.tallied() if member.support.whole else drawn


def distances_for(sample: Sample) -> tuple[Sequence[str], Callable[[Sample, Univariate], Floats]]:
    """The tests that apply to values censored as these are, and what measures their statistics."""
    if sample.upper is None:
        return EDF_TESTS, _edf
    if sample.right_censored:
        return ["kaplan_meier"], _kaplan_meier_distance
    raise ValueError(
        "A test of fit needs exact or right-censored values: to simulate others, one would "
        "have to know when each was inspected. Compare families by rank, and see the plot."
    )


def default_repeats(cells: float, most: int = 1999) -> int:
    """As many replicates as take a few seconds, within what a p-value needs."""
    return int(np.clip(5e6 / cells, 199, most))


@np.errstate(all="ignore")
def check_sample(
    likelihood: Profile, main: str | None, repeats: int | None, rng: np.random.Generator
) -> Goodness:
    sample, at = likelihood.top.sample, likelihood.top.distribution
    member = at._with(**{name: value[0] for name, value in at.params.items()})
    n, grid = len(rows_like(sample.frequencies[:, 0])), grid_of_ties(sample, at.support)
    if grid is not None and likelihood.top.coordinates.names and at.regular:
        # A density that is fitted to rounded values is too wide, by the rounding's own variance.
        cells = maximize(
            cells_of(sample, grid.step).tallied(), likelihood.family, likelihood.fixed, at
        )
        if cells.converged[0]:
            member = at._with(
                **{name: value[0] for name, value in cells.distribution.params.items()}
            )
    names, measure = distances_for(sample)
    if sample.upper is None and at.support.whole:
        names, measure = ["chi_square"], _chi_square(sample, member)

    def draw(count: int) -> Floats:
        drawn = _simulate(sample, member, grid, count, rng)
        top = maximize(drawn, likelihood.family, likelihood.fixed, at)
        return np.where(top.converged[:, None], measure(drawn, top.distribution), np.nan)

    if repeats is None:
        dear = 199 if type(at)._cdf is Univariate._cdf else 499
        repeats = default_repeats(n, 1999 if sample.plain and at.smooth else dear)
    return compare(names, measure(sample, at)[0], replicate(draw, repeats, n), main)
