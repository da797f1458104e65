"""The ways in which a number goes wrong, and the likelihood of a value under each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.model.cleaning.conditionals import NumberForecast
from genlearn.model.cleaning.margins import Axis, on_grid, student


class Slip(NamedTuple):
    """With the chance `prior`, a cell holds `factor` times its true value, plus `shift`."""

    reason: str
    prior: float
    factor: float
    shift: float = 0.0
    keeps_digits: bool = False


CODE = "a code for no value"
UNEXPLAINED = "far from what the rest of the row suggests"
# The chance that a cell holds any value at all, and how widely those spread, in column spreads.
_UNEXPLAINED_PRIOR, _UNEXPLAINED_SCALE = 2e-4, 5.0
_UNITS = {
    ("centimetres", "inches"): 2.54,
    ("pounds", "kilograms"): 2.20462,
    ("kilometres", "miles"): 1.609344,
    ("feet", "metres"): 3.28084,
    ("square feet", "square metres"): 10.7639,
    ("months", "years"): 12.0,
    ("minutes", "hours"): 60.0,
}
_UNIT_PRIOR = 1e-6
# Beyond a column's ends, these values are so many times likelier as errors than their neighbours.
_CODES, _CODE_ODDS = [0, *(10**digits - 1 for digits in range(2, 10))], 100.0
SLIPS = (
    Slip("wrong sign", 1e-4, -1.0, keeps_digits=True),
    *(
        Slip(f"{10**power:,} times too {size}", prior, 10.0 ** (sign * power), keeps_digits=True)
        for power, prior in {1: 5e-5, 2: 5e-5, 3: 5e-5, 6: 5e-6}.items()
        for size, sign in {"large": 1, "small": -1}.items()
    ),
    *(Slip(f"another unit, as {a} for {b}", _UNIT_PRIOR, f) for (a, b), f in _UNITS.items()),
    *(Slip(f"another unit, as {b} for {a}", _UNIT_PRIOR, 1 / f) for (a, b), f in _UNITS.items()),
    Slip("another unit, as Fahrenheit for Celsius", _UNIT_PRIOR, 1.8, 32.0),
    Slip("another unit, as Celsius for Fahrenheit", _UNIT_PRIOR, 1 / 1.8, -32 / 1.8),
)


class Explanations(NamedTuple):
    """For some cells: the summed prior times likelihood of all errors, and the likeliest one."""

    likelihood: Floats
    reasons: np.ndarray
    repairs: Floats


def _digits_evidence(slip: Slip, axis: Axis, x: Floats, column: Floats) -> Floats | float:
    """A slipped point leaves zeros at the end of a value, or more decimals than others have."""
    if not (slip.keeps_digits and axis.step) or slip.factor < 0:
        return 1.0
    if slip.factor > 1:
        step = axis.step * slip.factor
        return on_grid(x, step) / max(on_grid(column, step).mean(), 1 / slip.factor, 0.01) + 0.01
    finer = ~on_grid(x, axis.step) & on_grid(x / slip.factor, axis.step)
    return np.where(finer, 1 / max(1 - on_grid(column, axis.step).mean(), 0.01), 0.1)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Of a column with these `values`. `rates` are the shares of errors found so far, by reason."""

    values: Floats
    is_time: bool
    rates: Mapping[str, float]

    def unexplained(self, axis: Axis, x: Floats) -> Floats:
        """The density of a value that has nothing to do with the true one."""
        return student(axis.scores(x), 0.0, _UNEXPLAINED_SCALE, 1) * axis.slope(x)

    def explain(self, forecast: NumberForecast, x: Floats) -> Explanations:
        axis, slips = forecast.axis, () if self.is_time else SLIPS
        prior = _UNEXPLAINED_PRIOR + self.rates.get(UNEXPLAINED, 0.0)
        terms, repairs = [prior * self.unexplained(axis, x)], [np.full(len(x), np.nan)]
        beyond = forecast.tails.damping(axis.scores(x), forecast.linear) < 1
        coded = beyond & np.isin(abs(x), _CODES) & (not self.is_time)
        terms.append(terms[0] * _CODE_ODDS * coded)
        repairs.append(repairs[0])
        for slip in slips:
            true = (x - slip.shift) / slip.factor
            # The row must point to the true value: one that is merely possible explains nothing.
            density = forecast.related(axis.scores(true)) * axis.slope(true) / abs(slip.factor)
            density *= _digits_evidence(slip, axis, x, self.values) * (x != 0)
            terms.append((slip.prior + self.rates.get(slip.reason, 0.0)) * density)
            repairs.append(axis.rounded(true))
        best = np.argmax(terms, axis=0)
        reasons = np.array([UNEXPLAINED, CODE, *(slip.reason for slip in slips)], object)[best]
        return Explanations(np.sum(terms, axis=0), reasons, np.array(repairs)[best, range(len(x))])
