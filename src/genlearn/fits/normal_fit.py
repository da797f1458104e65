"""The fit of a multivariate normal to a table that may have empty cells."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from genlearn.core import Floats, Seed
from genlearn.core.messages import show
from genlearn.core.newton import inverse_information
from genlearn.distributions import POSITIVE, REAL, Domain
from genlearn.distributions.families import Gamma, MultivariateNormal, Normal
from genlearn.fits.bootstrap import percentiles, replicate, resampled
from genlearn.fits.goodness import EDF_TESTS, Goodness, compare, edf_statistics, rows_like
from genlearn.fits.normal_estimate import NormalRows
from genlearn.fits.observations import count_of, read_rows
from genlearn.fits.result import Fit
from genlearn.likelihood.contour import normal_point
from genlearn.likelihood.maximum import fixed_values
from genlearn.likelihood.normal_information import (
    observed_information,
    packed,
    score_scatter,
    standard_errors,
    unpacked,
)
from genlearn.likelihood.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _chi_square(df: Any) -> Gamma:
    return Gamma(shape=df / 2, rate=np.array(0.5))


def _distances(member: MultivariateNormal, rows: Floats) -> tuple[Floats, Floats]:
    """Each row's squared Mahalanobis distance, and the number of cells that it is taken over."""
    empty = np.isnan(rows)
    peak = member.log_prob(np.where(empty, np.nan, member.mean))
    return np.maximum(2 * (peak - member.log_prob(rows)), 0.0), (~empty).sum(axis=1)


def _edf(member: MultivariateNormal, rows: Floats, weights: Floats) -> Floats:
    squares, cells = (array[:, None] for array in _distances(member, rows))
    chi_square = _chi_square(cells)
    with np.errstate(divide="ignore"):
        tails = np.log(chi_square.cdf(squares)), chi_square.log_survival(squares)
    return np.asarray(edf_statistics(*tails, weights[:, None])[0])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NormalFit(Fit):
    """`parameter_covariance` is over the means, then the covariance's upper triangle by rows."""

    _data: NormalRows

    @property
    def columns(self) -> tuple[str, ...]:
        return self._data.names

    @property
    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        member = self.distribution
        return self._data.rows, self._data.weights, member.mean, member.covariance

    @cached_property
    def notes(self) -> tuple[str, ...]:
        singular = "The information matrix is singular, so there are no standard errors."
        return (*self._remarks, *([singular] if np.isnan(self._errors()).any() else []))

    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        """Test whether the rows' Mahalanobis distances are those of normal rows."""
        data, generator = self._data, np.random.default_rng(rng)
        empty = np.isnan(data.rows[rows_like(data.weights)])
        ones = np.ones(len(empty))

        def one() -> Floats:
            rows = np.where(empty, np.nan, self.distribution.sample(len(empty), rng=generator))
            member = self._refit(rows, ones)
            return np.full(2, np.nan) if member is None else _edf(member, rows, ones)

        repeats = 199 if repeats is None else repeats
        simulated = replicate(lambda count: np.array([one() for _ in range(count)]), repeats, 2**15)
        return compare(EDF_TESTS, _edf(self.distribution, data.rows, data.weights), simulated)

    @property
    def panels(self) -> tuple[str, ...]:
        return "density", "qq"

    def plot(self, *, panel: str | None = None) -> "Figure":
        """The density of each of the first columns, and a Q-Q plot of the rows' distances."""
        from genlearn.fits.figures import FitPanels, chosen_panels
        from genlearn.plots.style import panels

        names, (rows, weights, mean, covariance) = chosen_panels(panel, self.panels), self._arrays
        shown = min(len(mean), 11) * ("density" in names)
        figure, axes = panels(shown + ("qq" in names), 3)
        for j in range(shown):
            sample = Sample(rows[:, [j]], weights[:, None]).rows(~np.isnan(rows[:, j]))
            marginal = Normal(mean=mean[j], variance=covariance[j, j])
            FitPanels(sample, {"normal": marginal}, self.columns[j]).density(axes[j])
        if "qq" in names:
            squares, cells = _distances(self.distribution, rows)
            # A row with empty cells gets the distance that is as rare in a full row.
            full = scipy.special.chdtri(len(mean), scipy.special.chdtrc(cells, squares))
            squares = np.where((cells < len(mean)) & np.isfinite(full), full, squares)
            members = {"chi-square": _chi_square(len(mean))}
            sample = Sample(squares[:, None], weights[:, None])
            FitPanels(sample, members, "squared Mahalanobis distance").qq(axes[-1])
        return figure

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"columns": list(self.columns)}

    def _flat(self, named: dict[str, Any]) -> Floats:
        whole = self.params | named
        return packed(whole["mean"], whole["covariance"])[~self._data.held]

    def _named(self, flat: Floats) -> dict[str, Any]:
        whole = np.zeros(len(self._data.held))
        whole[~self._data.held] = flat
        named = dict(zip(self.params, unpacked(whole, len(self.columns)), strict=True))
        return {name: named[name] for name in self.free}

    def _labels(self) -> list[str]:
        names = self.columns
        pairs = [f"covariance[{a}, {b}]" for i, a in enumerate(names) for b in names[i:]]
        return list(np.array([*(f"mean[{name}]" for name in names), *pairs])[~self._data.held])

    def _domains(self) -> list[Domain]:
        d = len(self.columns)
        variances = packed(np.zeros(d), np.eye(d))[~self._data.held]
        return [POSITIVE if own else REAL for own in variances]

    @property
    def _printed_method(self) -> str:
        return "profile" if self.n_parameters <= 20 and self.n <= 5000 else "wald_link"

    def _errors(self) -> Floats:
        if self._data.held.any() or np.isnan(self._data.rows).any():
            return super()._errors()
        return packed(*standard_errors(*self._arrays))

    def _covariance(self, sandwich: bool) -> Floats:
        free = np.ix_(~self._data.held, ~self._data.held)
        inverse = inverse_information(observed_information(*self._arrays)[free])
        return inverse @ score_scatter(*self._arrays)[free] @ inverse if sandwich else inverse

    def _profile(self, level: float) -> Floats:
        if np.isnan(self.parameter_covariance).any():
            return np.full((2, self.n_parameters), np.nan)
        return self._data.limits(packed(**self.params), normal_point(level) ** 2 / 2)

    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats:
        def one(weights: Floats) -> Floats:
            member = self._refit(self._data.rows[weights > 0], weights[weights > 0])
            return (
                np.full(self.n_parameters, np.nan) if member is None else self._flat(member.params)
            )

        def draw(count: int) -> Floats:
            return np.array([one(own) for own in resampled(self._data.weights, count, rng)])

        return percentiles(replicate(draw, repeats, max(len(self._data.rows), 2**15)), level)

    def _refit(self, rows: Floats, weights: Floats) -> MultivariateNormal | None:
        fixed = {name: value for name, value in self.params.items() if name not in self.free}
        try:
            at, converged = dataclasses.replace(self._data, rows=rows, weights=weights).maximum(
                fixed
            )
        except ValueError:
            return None
        mean, covariance = unpacked(at, len(self.columns))
        return MultivariateNormal(mean=mean, covariance=covariance) if converged else None


def fit_normal(x: Any, weights: Any, fixed: Any) -> NormalFit:
    rows, frequencies, names = read_rows(x, weights)
    fixed, d = fixed_values(MultivariateNormal, fixed), len(names)
    standard: dict[str, Any] = {"mean": np.zeros(d), "covariance": np.eye(d)}
    if any(value.shape != standard[name].shape for name, value in fixed.items()):
        raise ValueError(f"A fixed mean or covariance must be for {d} columns, not {show(fixed)}.")
    MultivariateNormal(**standard | fixed)
    held = packed(np.full(d, "mean" in fixed), np.full((d, d), "covariance" in fixed)).astype(bool)
    empty = np.isnan(rows)
    counted = ~empty.all(axis=1)
    data = NormalRows(rows[counted], frequencies[counted], names, held)
    at, converged = data.maximum(fixed)
    mean, covariance = unpacked(at, d)
    member = MultivariateNormal(mean=mean, covariance=covariance)
    remark = f"The fit integrates out {count_of(int(empty.sum()), 'empty cell')}."
    return NormalFit(
        distribution=member,
        log_likelihood=float(data.weights @ member.log_prob(data.rows)),
        n=float(data.weights.sum()),
        free=tuple(name for name in member.params if name not in fixed),
        converged=converged,
        _remarks=(remark,) if empty.any() else (),
        _data=data,
    )
