"""The ways in which a number goes wrong, and the likelihood of a value under each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.model.cleaning.conditionals import NumberForecast
from genlearn.model.cleaning.digits import Digits


class Slip(NamedTuple):
    """With the chance `prior`, a cell holds `factor` times its true value, plus `shift`."""

    reason: str
    prior: float
    factor: float
    shift: float = 0.0
    keeps_digits: bool = False


CODE = "a code for no value"
UNEXPLAINED = "far from what the rest of the row suggests"
# The chance that a cell holds any value at all, and their Cauchy scale in column spreads.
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
_UNIT_PRIOR = 3e-6
# Beyond a column's ends, these values are so many times likelier as errors than their neighbours.
_CODES, _CODE_ODDS = [0, *(10**digits - 1 for digits in range(2, 10))], 100.0
# The chance of a code anywhere in the range, and the share of right values near one that hit it.
_CODE_PRIOR, _CHOSEN = 2e-5, 1e-3
# The share of unexplained errors that have more decimals than their column.
_OFF_GRID = 0.3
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
    """For some cells: their density if right, that of all errors times their priors, and the
    likeliest error."""

    right: Floats
    wrong: Floats
    reasons: np.ndarray
    repairs: Floats


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Of one column. `rates` are the shares of errors found in it so far, by reason.

    The whole table has `prevalence` times as many errors as the priors expect.
    """

    digits: Digits
    is_time: bool
    rates: Mapping[str, float]
    prevalence: float

    def _rate(self, reason: str, prior: float) -> float:
        return self.prevalence * prior + self.rates.get(reason, 0.0)

    def _coded(self, forecast: NumberForecast, x: Floats, right: Floats, other: Floats) -> Floats:
        """The likelihood of a code. `right` and `other` are those of no error and of any value."""
        axis, values = forecast.axis, self.digits.values
        is_code = np.isin(abs(x), _CODES) & (not self.is_time)
        if not is_code.any():
            return np.zeros(len(x))
        if axis.sparse:
            amounts = values[~np.isin(abs(values), _CODES[1:])]
            beyond = (x > 3 * amounts.max(initial=0)) | (x < 3 * amounts.min(initial=0))
            return np.asarray(right * _CODE_ODDS * (is_code & beyond & (abs(x) > 99)))
        beyond = forecast.tails.damping(axis.scores(x), forecast.linear) < 1
        # Within the range, zero may be a state of its own, and nines a habit, as in prices.
        nines = (values[~np.isin(abs(values), _CODES)] % 100 == 99).sum() / max(len(values), 1)
        width = np.maximum(axis.step, _CHOSEN * abs(x)) * max(1, 100 * nines)
        state = np.maximum(self.digits.count(x) - 1, 0.2) / max(len(values), 1) * (x == 0)
        within = self.prevalence * _CODE_PRIOR * right / (right * width + state + 1e-300)
        return np.asarray(is_code * np.maximum(other * _CODE_ODDS * beyond, within))

    def explain(self, forecast: NumberForecast, x: Floats) -> Explanations:
        axis, places = forecast.axis, self.digits.fineness(x)
        right = np.maximum(forecast.density(x) * self.digits.chance(x), 1e-300)
        scores = np.clip(axis.scores(x) / _UNEXPLAINED_SCALE, -1e30, 1e30)
        other = axis.slope(x) / (np.pi * _UNEXPLAINED_SCALE * (1 + scores**2))
        other *= self._rate(UNEXPLAINED, _UNEXPLAINED_PRIOR) * (not axis.sparse)
        other *= np.where(places < 1, _OFF_GRID * places, 1)
        terms = [other, self._coded(forecast, x, right, other)]
        repairs = [np.full(len(x), np.nan)] * 2
        slips = () if self.is_time or axis.sparse else SLIPS
        for slip in slips:
            true = (x - slip.shift) / slip.factor
            density = forecast.of_repair(true) / abs(slip.factor)
            density *= self.digits.evidence(x, places, slip.factor, slip.shift) * (x != 0)
            terms.append(self._rate(slip.reason, slip.prior) * density)
            repairs.append(true)
        best = np.argmax(terms, axis=0)
        reasons = np.array([UNEXPLAINED, CODE, *(slip.reason for slip in slips)], object)[best]
        repair = axis.rounded(np.array(repairs)[best, np.arange(len(x))])
        return Explanations(right, np.sum(terms, axis=0), reasons, repair)
