"""Estimates that assume no family: the empirical cdf, Kaplan-Meier's curve and Turnbull's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.messages import Display, Displayed, number, show
from genlearn.core.plain import json_ready, printable
from genlearn.distributions.families import Normal
from genlearn.distributions.likelihood.profile import normal_point
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.univariate import as_shares
from genlearn.fits.arguments import Arguments
from genlearn.fits.observations import Observations

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


def in_order_of(order: Any, *arrays: Any) -> list[Floats]:
    """Each array, broadcast, with each column's rows in that column's `order`."""
    return [np.take_along_axis(np.broadcast_to(array, order.shape), order, 0) for array in arrays]


def product_limit(
    times: Floats, events: Bools, weights: Floats, entries: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each column's times in order, and the share that survives beyond each.

    A row is at risk only from its entry, if `entries` (n,) are given. Among equal times, events
    come first, and only the last of them has the share that survives them all.
    """
    order = np.lexsort((~events, times), axis=0)
    ordered, ended, counts = in_order_of(order, times, events, weights)
    at_risk = counts[::-1].cumsum(axis=0)[::-1]
    if entries is not None:
        by_entry = np.argsort(entries)
        to_come = np.append(weights[by_entry, 0][::-1].cumsum()[::-1], 0.0)
        at_risk = at_risk - to_come[np.searchsorted(entries[by_entry], ordered, side="right")]
    return ordered, np.cumprod(1 - np.minimum(ratio(counts * ended, at_risk), 1), axis=0)


def turnbull(lower: Floats, upper: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct upper bounds, and the likeliest cdf at each, for values in `(lower, upper]`."""
    points = np.unique(upper)
    stop = np.searchsorted(points, upper) + 1
    start = np.minimum(np.searchsorted(points, lower, side="right"), stop - 1)
    masses, size = np.full(len(points), 1 / len(points)), len(points) + 1
    # Self-consistency: each value shares its weight among the points that it could be.
    for _ in range(2000):
        cdf = np.append(0.0, masses.cumsum())
        pull = ratio(weights / weights.sum(), cdf[stop] - cdf[start])
        growth = (np.bincount(start, pull, size) - np.bincount(stop, pull, size)).cumsum()[:-1]
        masses = masses * growth
        if growth.max() < 1 + 1e-5:
            break
    return points, masses.cumsum()


_MOST_PRINTED, _MOST_MARKS = 20, 300


def _sums_by_time(sample: Sample, times: Floats, weights: Floats) -> Floats:
    """Of `weights` at each of the `times`: for events, censored rows, and rows at risk."""
    x, size = sample.x[:, 0], len(times)
    ended = sample.exact[:, 0]
    places = np.searchsorted(times, x)
    events, censored = (np.bincount(places, weights * rows, size) for rows in (ended, ~ended))
    entered = np.bincount(_entries(sample, times), weights, size)
    to_come = np.append(entered[:0:-1].cumsum()[::-1], 0)
    return np.array([events, censored, (events + censored)[::-1].cumsum()[::-1] - to_come])


def _entries(sample: Sample, times: Floats) -> Ints:
    """The first of the `times` at which each row is at risk: after its entry, or else its own."""
    floor = -np.inf if sample.floor is None else sample.floor[:, 0]
    firsts = np.searchsorted(times, floor, side="right")
    return np.asarray(np.minimum(firsts, np.searchsorted(times, sample.x[:, 0])))


def _jackknife_variance(sample: Sample, times: Floats, terms: Floats, left: Floats) -> Floats:
    """Of log(survival) under sampling weights: the sum of each row's squared influence.

    That is its share of Greenwood's `terms` while it is at risk, less 1 / `left` at its event.
    """
    squares, through = sample.frequencies[:, 0] ** 2, terms.cumsum()
    before = (through - terms)[_entries(sample, times)]
    events, censored, at_risk = np.stack(
        [_sums_by_time(sample, times, squares * before**power) for power in range(3)], axis=1
    )

    def squared(sums: Floats, value: Floats) -> Floats:
        return np.asarray(sums[0] * value**2 - 2 * sums[1] * value + sums[2])

    gone = squared(events, through - ratio(1.0, left)) + squared(censored, through)
    return np.asarray(gone.cumsum() + squared(at_risk - events - censored, through)).clip(0)


@np.errstate(all="ignore")
def _life_table(sample: Sample, z: float, sampled: bool) -> dict[str, Floats]:
    times = np.unique(sample.x)
    events, censored, at_risk = _sums_by_time(sample, times, sample.frequencies[:, 0])
    survival = np.cumprod(1 - np.minimum(ratio(events, at_risk), 1))
    # Greenwood's error of log(survival), carried to log(-log(survival)).
    terms = events / (at_risk * (at_risk - events))
    variance = terms.cumsum()
    if sampled:
        terms = np.where(np.isfinite(terms), terms, 0.0)
        variance = _jackknife_variance(sample, times, terms, at_risk - events)
    error = np.sqrt(np.where(survival > 0, variance, np.nan))
    low, high = survival ** np.exp(np.multiply.outer([-z, z], error / np.log(survival)))
    counts = {"time": times, "at_risk": at_risk, "events": events, "censored": censored}
    return counts | {"survival": survival, "stderr": survival * error, "low": low, "high": high}


def _groups(given: Observations) -> dict[Any, Sample]:
    sample = given.sample_for(Normal, {}, tally=False)
    columns = [column for covariate in given.covariates.values() for column in covariate]
    if len(columns) != 1:
        raise ValueError(f"groups must be one column, not {len(columns)}.")
    values, levels = columns[0].values[given.counted], columns[0].levels
    return {
        levels[int(value)] if levels else value: sample.rows(values == value)
        for value in np.unique(values).tolist()
    }


def _first_below(times: Floats, curve: Floats, share: float) -> float:
    """Where a curve reaches `share`; the middle of a step that lies just on it, as in R."""
    reached, passed = (times[curve < share + slack] for slack in (1e-9, -1e-9))
    if not reached.size:
        return np.nan
    return float(reached[0] + (passed[0] if passed.size else times[-1])) / 2


@dataclass(frozen=True, eq=False, repr=False)
class LogRank(Displayed):
    """`table` has each group's observed and expected events. `statistic` is chi-square on `df`."""

    statistic: float
    df: int
    p_value: float
    table: "pl.DataFrame"

    def to_dict(self) -> dict[str, Any]:
        """The test as plain values, ready for strict JSON."""
        return dict(json_ready(vars(self)))

    def display(self) -> Display:
        rows = [[str(group), *map(number, counts)] for group, *counts in self.table.iter_rows()]
        result = f"chi-square {self.statistic:.4g}, df {self.df}, p-value {self.p_value:.3g}"
        return Display("Log-rank test", self.table.columns, rows, [result])


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurve(Displayed):
    """`table` has a row for each distinct time, within each group if there are any."""

    table: "pl.DataFrame"
    level: float
    column: str | None
    notes: tuple[str, ...]
    _inputs: Observations | None = None

    def quantile(self, p: ArrayLike = 0.5) -> "pl.DataFrame":
        """A table of p, estimate, low and high: the time by which that share has had the event.

        The limits are where the band crosses that share. What is never reached is empty.
        """
        import polars as pl

        shares, grouped, rows = np.ravel(as_shares(p)).tolist(), "group" in self.table.columns, []
        for part in self.table.partition_by("group") if grouped else [self.table]:
            times, *curves = part.select("time", "survival", "low", "high").to_numpy().T
            for share in shares:
                found = (_first_below(times, curve, 1 - share) for curve in curves)
                rows.append([*([part["group"][0]] if grouped else []), share, *found])
        names = ["group"] * grouped + ["p", "estimate", "low", "high"]
        return pl.DataFrame(rows, names, orient="row").fill_nan(None)

    def log_rank(self) -> LogRank:
        """Mantel and Haenszel's test of whether the groups have one survival curve."""
        import polars as pl

        given = self._inputs
        if given is None or not given.covariates or len(groups := _groups(given)) < 2:
            raise ValueError("The log-rank test compares two or more groups. Give them as groups.")
        if given.sampled:
            raise ValueError(
                "The log-rank test needs frequencies, and these are sampling weights. Test the "
                "groups as a term of gl.fit."
            )
        times = np.unique(given.x[given.counted])
        sums = [_sums_by_time(part, times, part.frequencies[:, 0]) for part in groups.values()]
        events, _, at_risk = np.stack(sums, axis=1)
        ended, total = events.sum(axis=0), at_risk.sum(axis=0)
        shares, spread = ratio(at_risk, total), ratio(ended * (total - ended), total - 1)
        observed, expected = events.sum(axis=1), shares @ ended
        covariance = np.diag(shares @ spread) - shares * spread @ shares.T
        inverse, df = scipy.linalg.pinvh(covariance, rtol=1e-10, return_rank=True)
        statistic = float((observed - expected) @ inverse @ (observed - expected))
        table = pl.DataFrame({"group": list(groups), "observed": observed, "expected": expected})
        p_value = float(scipy.special.chdtrc(df, statistic)) if df else 1.0
        return LogRank(statistic, int(df), p_value, table)

    @property
    def panels(self) -> tuple[str, ...]:
        return ("survival",)

    def plot(self, *, panel: str | None = None) -> "Figure":
        """The curves with their bands, and a mark where a value was censored."""
        from genlearn.core.plotting import panels
        from genlearn.fits.figures import chosen_panels, draw_survival, thinned

        figure, (axes,) = panels(len(chosen_panels(panel, self.panels)))
        grouped, curves = "group" in self.table.columns, {}
        for part in self.table.partition_by("group") if grouped else [self.table]:
            shown = part[thinned(len(part))]
            marks = (shown["censored"].to_numpy() > 0) & (len(part) <= _MOST_MARKS)
            shares = shown.select("survival", "low", "high").to_numpy().T
            name = printable(part["group"][0]) if grouped else ""
            curves[name] = shown["time"].to_numpy(), shares, marks
        draw_survival(axes, curves, printable(self.column or "time"))
        return figure

    def to_dict(self) -> dict[str, Any]:
        """The curve as plain values, ready for strict JSON."""
        names = "table", "level", "column", "notes"
        return dict(json_ready({name: getattr(self, name) for name in names}))

    def display(self) -> Display:
        steps, remarks = self.table.filter(self.table["events"] > 0), list(self.notes)
        steps = steps if len(steps) else self.table
        if len(steps) > _MOST_PRINTED:
            remarks.append(f"These are {_MOST_PRINTED} of {len(steps):,} steps; table has all.")
            steps = steps[np.linspace(0, len(steps) - 1, _MOST_PRINTED, dtype=int)]
        grouped = "group" in steps.columns
        rows = [
            [str(v) if name == "group" else number(v) for name, v in row.items()]
            for row in steps.iter_rows(named=True)
        ]
        subject = f" of {show(self.column)}" if self.column else ""
        title = f"Kaplan-Meier estimate{subject}, with {100 * self.level:g}% limits"
        return Display(title, steps.columns, rows, remarks, left=(0,) if grouped else ())


def kaplan_meier(
    x: Any,
    *,
    data: Any = None,
    observed: Any = None,
    event: Any = None,
    groups: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    truncation: tuple[Any, Any] | None = None,
    level: float = 0.95,
) -> SurvivalCurve:
    """The share that survives beyond each time, with no family assumed.

    The result has `quantile()`, `log_rank()`, `plot()`, and a `table` of time, at_risk, events,
    censored, survival, stderr (Greenwood's), low and high. The limits are Wald's on the scale of
    `log(-log(survival))`.

    Parameters
    ----------
    x : column or Censored
        Exact or right-censored values.
    groups : column, optional
        Each distinct value gets a curve of its own.
    data, observed, event, weights, sampling_weights
        As for `fit`.
    truncation : (entry, None), optional
        A row is at risk only after its entry: a number, or one number a row.
    level : float

    Examples
    --------
    >>> from genlearn import Censored
    >>> curve = kaplan_meier(Censored.right([3, 5, 6, 9], observed=[1, 0, 1, 0]))
    >>> curve.table["survival"].to_list()
    [0.75, 0.75, 0.375, 0.375]
    """
    import polars as pl

    arguments = Arguments.of(
        x,
        data=data,
        observed=observed,
        event=event,
        weights=weights,
        sampling_weights=sampling_weights,
        truncation=truncation,
        covariates=groups,
    )
    z, given = normal_point(level), Observations.read(arguments)
    sample = given.sample_for(Normal, {}, tally=False)
    if np.isfinite(given.high).any() or not sample.right_censored:
        raise ValueError(
            "kaplan_meier takes exact or right-censored values, truncated only below. For other "
            "censoring, the panel \"cdf\" of a fit's plot shows Turnbull's estimate."
        )
    if not given.covariates:
        table = pl.DataFrame(_life_table(sample, z, given.sampled))
    else:
        table = pl.concat(
            pl.DataFrame(_life_table(part, z, given.sampled)).select(
                pl.lit(group).alias("group"), pl.all()
            )
            for group, part in _groups(given).items()
        )
    return SurvivalCurve(table, level, given.name, tuple(given.notes()), given)
