"""Estimates that assume no family: the empirical cdf, Kaplan-Meier's curve and Turnbull's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, ratio
from genlearn.core.messages import Display, Displayed, number, show
from genlearn.core.plain import json_ready, printable
from genlearn.distributions.families import Normal
from genlearn.distributions.likelihood.profile import normal_point
from genlearn.distributions.likelihood.sample import Sample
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


@np.errstate(all="ignore")
def _life_table(sample: Sample, z: float) -> dict[str, Floats]:
    x, weights = sample.x[:, 0], sample.frequencies[:, 0]
    ended = np.ones(len(x), dtype=bool) if sample.upper is None else x == sample.upper[:, 0]
    times, places = np.unique(x, return_inverse=True)
    events, censored = (np.bincount(places, weights * rows) for rows in (ended, ~ended))
    at_risk = (events + censored)[::-1].cumsum()[::-1]
    if sample.floor is not None:
        # A row is at risk after its entry, and in any case at its own time.
        firsts = np.minimum(np.searchsorted(times, sample.floor[:, 0], side="right"), places)
        entered = np.bincount(firsts, weights, len(times))
        at_risk = at_risk - np.append(entered[:0:-1].cumsum()[::-1], 0)
    survival = np.cumprod(1 - np.minimum(ratio(events, at_risk), 1))
    # Greenwood's error of log(survival), carried to log(-log(survival)).
    error = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events))))
    low, high = survival ** np.exp(np.multiply.outer([-z, z], error / np.log(survival)))
    counts = {"time": times, "at_risk": at_risk, "events": events, "censored": censored}
    return counts | {"survival": survival, "stderr": survival * error, "low": low, "high": high}


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurve(Displayed):
    """`table` has a row for each distinct time, within each group if there are any."""

    table: "pl.DataFrame"
    level: float
    column: str | None
    notes: tuple[str, ...]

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
        return dict(json_ready(vars(self)))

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
    groups: Any = None,
    weights: Any = None,
    truncation: tuple[Any, Any] | None = None,
    level: float = 0.95,
) -> SurvivalCurve:
    """The share that survives beyond each time, with no family assumed.

    The result has `plot()`, and a `table` of time, at_risk, events, censored, survival, stderr
    (Greenwood's), low and high. The limits are Wald's on the scale of `log(-log(survival))`.

    Parameters
    ----------
    x : column or Censored
        Exact or right-censored values.
    groups : column, optional
        Each distinct value gets a curve of its own.
    weights : array, optional
        Frequencies.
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

    z, given = normal_point(level), Observations.read(x, weights, truncation, groups)
    sample = given.sample_for(Normal, {}, tally=False)
    if np.isfinite(given.high).any() or not sample.right_censored:
        raise ValueError(
            "kaplan_meier takes exact or right-censored values, truncated only below. For other "
            "censoring, the panel \"cdf\" of a fit's plot shows Turnbull's estimate."
        )
    if groups is None:
        table = pl.DataFrame(_life_table(sample, z))
    else:
        columns = [column for covariate in given.covariates.values() for column in covariate]
        if len(columns) != 1:
            raise ValueError(f"groups must be one column, not {len(columns)}.")
        values, levels = columns[0].values[given.counted], columns[0].levels
        table = pl.concat(
            pl.DataFrame(_life_table(sample.rows(values == value), z)).select(
                pl.lit(levels[int(value)] if levels else value).alias("group"), pl.all()
            )
            for value in np.unique(values).tolist()
        )
    return SurvivalCurve(table, level, given.name, tuple(given.notes()))
