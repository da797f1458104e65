"""A fit whose parameters depend on covariates or on exposure."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from genlearn.core import Bools, Floats, Seed
from genlearn.core.display import Display, Displayed, number
from genlearn.core.messages import show_all
from genlearn.core.options import option_name
from genlearn.distributions import REAL, Domain, Univariate
from genlearn.fits.answers import Answers, Quantity, Request, Window
from genlearn.fits.bootstrap import percentiles, replicate, resampled
from genlearn.fits.covariates import Covariate, Design, read_settings
from genlearn.fits.goodness import Goodness
from genlearn.fits.residuals import check_regression
from genlearn.fits.result import Fit
from genlearn.likelihood.coefficients import Coefficients
from genlearn.likelihood.contour import likely_drop
from genlearn.likelihood.profile import Function
from genlearn.likelihood.region import PointFunction, Region
from genlearn.likelihood.regression import RowTerms
from genlearn.likelihood.sample import Sample
from genlearn.plain import json_ready

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def labelled_terms(
    names: Sequence[str], designs: Mapping[str, Design]
) -> dict[str, tuple[str, str]]:
    """The parameter and the term behind each label: "shape", or "scale[temperature]"."""
    labels = {}
    for name in names:
        for term in designs[name].terms if name in designs else ["intercept"]:
            label = f"{name}[{term}]" if name in designs else name
            if label in labels:
                raise ValueError(f"Two terms would be called {label}. Rename that covariate.")
            labels[label] = name, term
    return labels


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionFit(Fit):
    """`distribution` has a member for each row that was given, at an exposure of 1.

    In `params`, a parameter with covariates gives way to its coefficients, such as
    "scale[temperature]", which act on its unconstrained scale.
    """

    _top: Coefficients
    _designs: dict[str, Design]
    _counted: Bools
    _irregularity: str | None
    _profiled: bool

    @property
    def _regular(self) -> bool:
        return self._irregularity is None

    @property
    def _sample(self) -> Sample:
        return self._top.objective.sample

    @cached_property
    def _covariates(self) -> list[Covariate]:
        return list({c.name: c for own in self._designs.values() for c in own.columns}.values())

    @property
    def params(self) -> dict[str, Any]:
        values = self._constrained(self._linear(self._top.point))
        return self._named(values) | {n: float(v) for n, v in self._top.objective.fixed.items()}

    def at(self, covariates: Any = None, *, exposure: Any = None) -> "FitAt":
        settings = read_settings({} if covariates is None else covariates, self._covariates)
        if exposure is not None:
            if not self._top.objective.rows.exposed:
                raise ValueError("This fit has no exposure. Leave it out, or fit again with one.")
            exposure = np.atleast_1d(np.asarray(exposure, dtype=np.float64))
            if not ((exposure > 0) & (exposure < np.inf)).all():
                raise ValueError("exposure must be above 0, and finite.")
        return self._at(settings, exposure)

    def _at(self, settings: dict[str, Floats], exposure: Floats | None) -> "FitAt":
        return FitAt(self, settings, exposure)

    def _member(self) -> Univariate:
        if self._designs:
            ask = option_name("at", in_python="fit.at({...})")
            raise ValueError(
                f"The distribution depends on {show_all(own.name for own in self._covariates)}. "
                f"Give their values with {ask}."
            )
        return super()._member()

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        return self.at()._ranges(quantities, asked)

    def goodness_of_fit(
        self, *, statistic: str | None = None, repeats: int | None = None, rng: Seed = None
    ) -> Goodness:
        """Test the residuals by parametric bootstrap, with each row's covariates as they are."""
        return check_regression(self._top, statistic, repeats, np.random.default_rng(rng))

    @property
    def panels(self) -> tuple[str, ...]:
        return (*(["quantiles"] if self._designs else []), "residuals", "qq")

    def plot(self, *, panel: str | None = None) -> "Figure":
        from genlearn.fits.regression_figures import plot_regression

        return plot_regression(self, panel)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"coefficients": json_ready(self.coefficients)}

    # From the search's coordinates to the flat vector of `Fit`.

    def _terms(self) -> list[tuple[str, str]]:
        return list(labelled_terms(self._top.objective.coordinates.names, self._designs).values())

    def _domains(self) -> list[Domain]:
        domains = self.distribution.domains()
        return [REAL if name in self._designs else domains[name] for name, _ in self._terms()]

    @cached_property
    def _matrix(self) -> Floats:
        objective = self._top.objective
        blocks = (
            unit * (self._designs[name].to_coefficients if name in self._designs else 1.0)
            for name, unit in zip(objective.places, objective.units, strict=True)
        )
        return np.asarray(scipy.linalg.block_diag(*blocks))

    def _linear(self, points: Floats) -> Floats:
        """The coefficients (..., p), all on unconstrained scales."""
        held = np.isinf(points)
        return np.where(held, points, np.where(held, 0.0, points) @ self._matrix.T)

    @np.errstate(all="ignore")
    def _constrained(self, linear: Floats) -> Floats:
        pairs = zip(self._domains(), linear.T, strict=True)
        return np.array([domain.constrained(values) for domain, values in pairs]).T

    @np.errstate(all="ignore")
    def _covariance(self, sandwich: bool) -> Floats:
        pairs = zip(self._domains(), self._estimates, strict=True)
        slopes = np.array([domain.slope(value) for domain, value in pairs])
        slopes = np.where(np.isfinite(self._top.point) & self._regular, slopes, np.nan)
        linear = self._matrix @ self._top.covariance(sandwich=sandwich) @ self._matrix.T
        return np.asarray(np.outer(slopes, slopes) * linear)

    @cached_property
    def _region(self) -> Region:
        return Region(self._top)

    @property
    def _printed_method(self) -> str:
        easy = self.distribution.smooth and np.isfinite(self._top.point).all()
        quick = easy and self.n_parameters <= 30 and len(self._sample.x) * self.n_parameters <= 1e5
        return "profile" if quick or not self._regular else "wald_link"

    def _profile(self, level: float) -> Floats:
        def coefficient(j: int) -> PointFunction:
            # Other parameters' coordinates may be infinite.
            used = np.flatnonzero(self._matrix[j])
            return lambda points: points[:, used] @ self._matrix[j, used]

        return self._constrained(self._extremes([*map(coefficient, range(len(self.free)))], level))

    def _extremes(self, functions: Sequence[PointFunction], level: float) -> Floats:
        if not self._profiled:
            return np.full((2, len(functions)), np.nan)
        return self._region.ranges(functions, likely_drop(level))

    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats:
        return self._percentiles(
            lambda at: self._constrained(self._linear(at)), level, repeats, rng
        )

    def _percentiles(
        self, measure: Callable[[Floats], Floats], level: float, repeats: int, rng: Seed
    ) -> Floats:
        """Of what `measure` makes of the points (m, p) that fit resampled rows."""
        objective, generator = self._top.objective, np.random.default_rng(rng)
        if not self._regular:
            return np.full((2, measure(self._top.point[None]).shape[1]), np.nan)

        def draw(count: int) -> Floats:
            weights = resampled(self._sample.frequencies[:, 0], count, generator).T
            again = dataclasses.replace(
                objective, sample=dataclasses.replace(self._sample, weights=weights)
            )
            points, found = self._region.refitted(again, count)
            return np.where(found[:, None], measure(points), np.nan)

        return percentiles(replicate(draw, repeats, objective.cells), level)


@dataclass(frozen=True, eq=False, repr=False)
class FitAt(Displayed, Answers):
    """A fit at given covariates. With several rows of them, every answer has one entry a row."""

    _fit: RegressionFit
    _settings: dict[str, Floats]
    _exposure: Floats | None = None

    @cached_property
    def _rows(self) -> RowTerms:
        given = [*self._settings.values(), np.ones(1) if self._exposure is None else self._exposure]
        if len({len(values) for values in given} - {1}) > 1:
            raise ValueError("Give one exposure, or one for each row of covariates.")
        *columns, exposure = np.broadcast_arrays(*given)
        values = dict(zip(self._settings, columns, strict=True))
        terms = {name: design.lines(values) for name, design in self._fit._designs.items()}
        return RowTerms(terms, exposure, self._fit._top.objective.rows.exposed)

    @cached_property
    def distribution(self) -> Univariate:
        top = self._fit._top
        params = top.objective.members(top.point[None], self._rows).params
        return top.objective.family(**{name: np.squeeze(value) for name, value in params.items()})

    @property
    def notes(self) -> tuple[str, ...]:
        return self._fit.notes

    @property
    def _window(self) -> Window | None:
        return self._fit._window

    def _member(self) -> Univariate:
        return self.distribution

    def _of_points(self, function: Function, row: int) -> PointFunction:
        members, rows = self._fit._top.objective.members, self._rows.take([row])
        return lambda points: np.broadcast_to(function(members(points, rows)), (1, len(points)))[0]

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        fit, top = self._fit, self._fit._top
        if asked.method == "profile":
            found = fit._extremes(
                [self._of_points(q.linked, q.row) for q in quantities], asked.central
            )
            return np.array(
                [q.domain.constrained(own) for q, own in zip(quantities, found.T, strict=True)]
            ).T
        if asked.method == "bootstrap":
            values = [self._of_points(own.value, own.row) for own in quantities]
            how = asked.central, asked.repeats, asked.rng
            return fit._percentiles(lambda points: np.array([f(points) for f in values]).T, *how)

        def error(row: int, function: Function) -> float:
            own = self._of_points(function, row)
            return (
                fit._region.error(own, sandwich=asked.method == "sandwich")
                if fit._regular
                else np.nan
            )

        def wald(own: Quantity) -> Floats:
            member = top.objective.members(top.point[None], self._rows.take([own.row]))
            return own.wald(asked, member, functools.partial(error, own.row))

        return np.array([wald(own) for own in quantities]).T

    def display(self) -> Display:
        columns = {
            own.name: list(map(own.shown, self._settings[own.name]))
            for own in self._fit._covariates
        }
        numbers = {} if self._exposure is None else {"exposure": self._exposure}
        cells = [*columns.values()] + [
            [*map(number, np.atleast_1d(values))]
            for values in (numbers | self.distribution.params).values()
        ]
        rows = np.array(np.broadcast_arrays(*cells)).T.tolist()
        more = [f"And {len(rows) - 20:,} rows more."] if len(rows) > 20 else []
        header = [*columns, *numbers, *self.distribution.params]
        return Display(
            f"{self._fit.family} fit at given covariates", header, rows[:20], more, left=()
        )
