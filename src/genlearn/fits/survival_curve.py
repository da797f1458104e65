"""`kaplan_meier`: the share that survives, with no family assumed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.arrays import ratio
from genlearn.core.display import Display, Displayed, number
from genlearn.core.messages import show
from genlearn.distributions.families import Normal
from genlearn.fits.observations import Observations
from genlearn.likelihood.contour import normal_point
from genlearn.likelihood.sample import Sample
from genlearn.plain import json_ready, printable

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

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
        from genlearn.fits.figures import chosen_panels, thinned
        from genlearn.plots.lifetimes import draw_survival
        from genlearn.plots.style import panels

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
        columns = [column for own in given.covariates.values() for column in own]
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
