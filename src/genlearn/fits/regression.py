"""A fit whose parameters depend on covariates or exposure, with its quantile residuals."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Seed
from genlearn.core.messages import Display, Displayed, number, show, show_all, suggest
from genlearn.core.options import option_name
from genlearn.core.plain import json_ready
from genlearn.distributions import REAL, Domain, Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families import Normal
from genlearn.distributions.likelihood.maximum import (
    KINKED,
    UNBOUNDED,
    NoEstimateError,
    at_limit,
    degeneracy,
)
from genlearn.distributions.likelihood.member_profile import Function
from genlearn.distributions.likelihood.members import has_threshold, irregularity
from genlearn.distributions.likelihood.profile import PointFunction, Region, likely_drop
from genlearn.distributions.likelihood.regression import Coefficients, RowTerms, maximize_regression
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.distributions.likelihood.starts import first_guess
from genlearn.fits.covariates import Covariate, Design, read_settings, stem, usual_parameters
from genlearn.fits.goodness import (
    Goodness,
    censoring_times,
    compare,
    default_repeats,
    distances_for,
    percentiles,
    quantile_within,
    replicate,
    resampled,
    rows_like,
    windows,
)
from genlearn.fits.observations import Observations
from genlearn.fits.result import Answers, Fit, Quantity, Request, Window

if TYPE_CHECKING:
    from matplotlib.figure import Figure


STANDARD = Normal(mean=np.zeros(()), variance=np.ones(()))


@np.errstate(all="ignore")
def normal_scores(sample: Sample, members: Univariate, rng: np.random.Generator) -> Sample:
    """Each value's place in its own row's distribution, censored as the value is.

    A count has a range of places, and takes one of them at random.
    """
    floor, ceiling = windows(sample)
    whole = log_between(members, floor, ceiling)

    def above(x: Floats) -> Floats:
        return np.fmax(log_between(members, x, ceiling), -np.inf)

    def score(logs: Floats) -> Floats:
        return np.asarray(np.clip(-scipy.special.ndtri_exp(np.minimum(logs - whole, 0)), -38, 38))

    logs, upper = above(sample.x), sample.x if sample.upper is None else sample.upper
    exact = sample.x == upper
    if members.support.whole:
        part = members.log_prob(sample.x) + np.log(rng.random(logs.shape))
        logs = np.where(exact, np.logaddexp(logs, part), logs)
    if sample.upper is None:
        return Sample(score(logs), sample.weights)
    lower = np.where(np.isneginf(sample.x), -np.inf, score(logs))
    upper = np.select([exact, upper >= ceiling], [lower, np.inf], score(above(upper)))
    return Sample(lower, sample.weights, upper)


def residuals(top: Coefficients, rng: np.random.Generator | None = None) -> Sample:
    return normal_scores(top.objective.sample, top.members, rng or np.random.default_rng(0))


@np.errstate(all="ignore")
def check_regression(
    top: Coefficients, main: str | None, repeats: int | None, rng: np.random.Generator
) -> Goodness:
    sample, observed = top.objective.sample, residuals(top, rng)
    names, measure = distances_for(observed)
    rows = rows_like(sample.frequencies[:, 0])
    like, region = top.objective.take(rows), Region(top)
    members = like.members(top.point[None], like.rows)

    def draw(count: int) -> Floats:
        x = quantile_within(members, *windows(like.sample), rng.random((len(rows), count)))
        upper = None
        if sample.upper is not None:
            ends = censoring_times(sample, rows, rng.random(x.shape))
            x, upper = np.minimum(x, ends), np.where(x <= ends, x, np.inf)
        drawn = dataclasses.replace(like.sample, x=x, weights=None, upper=upper)
        points, found = region.refitted(dataclasses.replace(like, sample=drawn), count)
        scores = normal_scores(drawn, like.members(points, like.rows), rng)
        return np.where(found[:, None], measure(scores, STANDARD), np.nan)

    repeats = default_repeats(10 * len(rows), 499) if repeats is None else repeats
    return compare(
        names, measure(observed, STANDARD)[0], replicate(draw, repeats, like.cells), main
    )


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
        return list(
            {c.name: c for design in self._designs.values() for c in design.columns}.values()
        )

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
                f"The distribution depends on {show_all(c.name for c in self._covariates)}. "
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
        from genlearn.fits.figures import plot_regression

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
                [
                    q.domain.constrained(limits)
                    for q, limits in zip(quantities, found.T, strict=True)
                ]
            ).T
        if asked.method == "bootstrap":
            values = [self._of_points(quantity.value, quantity.row) for quantity in quantities]
            how = asked.central, asked.repeats, asked.rng
            return fit._percentiles(lambda points: np.array([f(points) for f in values]).T, *how)

        def error(row: int, function: Function) -> float:
            of_points = self._of_points(function, row)
            return (
                fit._region.error(of_points, sandwich=asked.method == "sandwich")
                if fit._regular
                else np.nan
            )

        def wald(quantity: Quantity) -> Floats:
            member = top.objective.members(top.point[None], self._rows.take([quantity.row]))
            return quantity.wald(asked, member, functools.partial(error, quantity.row))

        return np.array([wald(quantity) for quantity in quantities]).T

    def display(self) -> Display:
        columns = {
            covariate.name: list(map(covariate.shown, self._settings[covariate.name]))
            for covariate in self._fit._covariates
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


def _by_parameter(
    observations: Observations, family: type[Univariate], fixed: dict[str, Any]
) -> dict[str, list[Covariate]]:
    free, found = Coordinates(family, fixed).names, dict[str, list[Covariate]]()
    if not free:
        raise ValueError("Every parameter is fixed, which leaves none for covariates or exposure.")
    for key, columns in observations.covariates.items():
        if key in fixed:
            raise ValueError(f"{key} is fixed, so it cannot depend on covariates.")
        names = [name for name in free if key in (name, stem(name))]
        if key is not None and not names:
            raise ValueError(f"{family.name} has no parameter {show(key)}. {suggest(key, free)}")
        for name in names or usual_parameters(family, fixed):
            found.setdefault(name, []).extend(
                column.within(observations.counted) for column in columns
            )
    return found


def _exposed(family: type[Univariate]) -> tuple[str, ...]:
    names = tuple(name for name in family.domains() if stem(name) in ("rate", "mean", "mu"))
    if not (names and family.support.whole):
        raise ValueError(
            f"exposure multiplies the rate or the mean of counts, and {family.name} has neither. "
            'Choose "poisson", "negative_binomial" or "zero_inflated_poisson".'
        )
    return names


def _one_sided_rows(sample: Sample, member: Univariate) -> Iterator[tuple[Any, str]]:
    """Rows that ever more extreme parameters fit ever better, with what a group of them has."""
    x, upper = sample.x[:, 0], (sample.x if sample.upper is None else sample.upper)[:, 0]
    yield np.isposinf(upper), "no failures: all its values are censored"
    yield np.isneginf(x), "only values below their limits"
    if member.support.whole:
        least, most = (np.ravel(end)[0] for end in member._bounds())
        yield upper <= least, f"only the value {least:g}"
        yield x >= most, f"only the value {most:g}"


def _empty_level(
    sample: Sample, member: Univariate, column: Covariate, values: Floats
) -> str | None:
    """A level, or one of a column's two numbers, whose coefficient would be infinite."""
    if column.levels is None:
        # The first few values settle it for most columns.
        if any(len(np.unique(part)) > 2 for part in (values[:50], values)):
            return None
        distinct, codes = np.unique(values, return_inverse=True)
    else:
        distinct, codes = np.arange(len(column.levels), dtype=float), values.astype(np.intp)
    for rows, words in _one_sided_rows(sample, member):
        if not rows.all() and (lost := distinct[np.bincount(codes, ~rows) == 0]).size:
            levels = show_all(column.levels[int(j)] if column.levels else j for j in lost.tolist())
            return (
                f"{'the level' if lost.size == 1 else 'each of the levels'} {levels} of "
                f"{show(column.name)} has {words}, so its effect has no finite estimate. Merge it "
                "with another level, or leave its rows out."
            )
    return None


def _runaway(top: Coefficients, designs: dict[str, Design]) -> str:
    """Why the search found no maximum, naming the terms that went farthest."""
    if not top.log_likelihood > -np.inf:
        return "some values are impossible under all the parameters that were tried."
    if top.collapsed:
        return "one component is left with only a few rows. Choose fewer components."
    if top.at_pole:
        return UNBOUNDED
    drifts: dict[str, float] = {}
    for name, place in top.objective.places.items():
        moved = (top.point - top.start)[place]
        if name in designs:
            design = designs[name]
            spreads = np.linalg.norm(np.linalg.inv(design.whitening), axis=1)
            effects = abs(design.whitening.T @ moved[1:]) * spreads
            drifts |= {f"{name}[{t}]": e for t, e in zip(design.terms[1:], effects, strict=True)}
        else:
            drifts[name] = abs(moved[0])
    far = [label for label, drift in drifts.items() if not drift < max(drifts.values()) / 2]
    return (
        f"the likelihood has no finite maximum in reach; the search ran off in {show_all(far)}. "
        "That happens where covariates fit the values exactly, or separate failures from survivors "
        "or zeros from other counts, and where the family does not suit. Leave out a covariate, "
        "fix a parameter, or choose another family."
    )


@np.errstate(all="ignore")
def fit_with_covariates(
    observations: Observations, family: type[Univariate], fixed: dict[str, Any]
) -> RegressionFit:
    """`fixed` is complete and checked."""
    counted, coordinates = observations.counted, Coordinates(family, fixed)
    columns = _by_parameter(observations, family, fixed)
    exposed = () if observations.exposure is None else _exposed(family)
    sample = observations.sample_for(family, fixed, tally=False)
    guess = first_guess(family, sample.rows(slice(None, None, 1 + len(sample.x) // 1000)), fixed)
    if not family.smooth and not family.regular and irregularity(guess, coordinates):
        raise ValueError(
            f"The {family.name} family takes covariates only once the ends of its support are "
            f"known. Give the parameters that set them in {option_name('fixed')}, or choose "
            "another family."
        )

    def failure(reason: str) -> NoEstimateError:
        return NoEstimateError.of(observations.subject, family.name, reason)

    designs, terms = {}, {}
    rows: Any = slice(None) if counted.all() else counted
    for name, covariates in columns.items():
        designs[name], terms[name] = Design.of(covariates, counted)
        for column in covariates:
            if reason := _empty_level(sample, guess, column, column.values[rows]):
                raise failure(reason)
    labels = labelled_terms(coordinates.names, designs)
    exposure = None if observations.exposure is None else observations.exposure[counted]
    with progress.task("Fitting coefficients"):
        top = maximize_regression(sample, RowTerms(terms, exposure, exposed), family, fixed)
    if not top.converged:
        cause = degeneracy(sample)
        raise failure(f"{cause}. Add data." if cause else _runaway(top, designs))
    if not counted.all():
        terms = {
            name: design.lines({c.name: c.values for c in design.columns})
            for name, design in designs.items()
        }
    params = top.objective.members(top.point[None], RowTerms(terms)).params
    member = unchecked(family)(**{name: np.squeeze(value) for name, value in params.items()})
    fitted = member._with(**{n: v[counted] for n, v in member.params.items() if np.ndim(v)})
    irregular, remarks = irregularity(fitted, coordinates), observations.notes()
    remarks += [
        at_limit(member, n) for n, j in top.objective.places.items() if np.isinf(top.point[j]).any()
    ]
    remarks += (
        [irregular] if irregular else [KINKED] if family.regular and not family.smooth else []
    )
    remarks += _reading(family, designs, exposed)
    return RegressionFit(
        distribution=member,
        log_likelihood=top.log_likelihood,
        n=float(sample.total[0]),
        free=tuple(labels),
        column=observations.name,
        _remarks=tuple(remarks),
        _inputs=observations,
        _top=top,
        _designs=designs,
        _counted=counted,
        _irregularity=irregular,
        _profiled=not irregular or has_threshold(fitted, coordinates.names),
    )


def _reading(
    family: type[Univariate], designs: dict[str, Design], exposed: tuple[str, ...]
) -> Iterator[str]:
    """How to read the coefficients."""
    for name, design in designs.items():
        domain = family.domains()[name]
        link = "log" if np.isinf(domain.high - domain.low) else "logit"
        bases = [f"{column.name}={column.levels[0]}" for column in design.columns if column.levels]
        against = f", with {', '.join(bases)} as the base" if bases else ""
        if domain.bounded or bases:
            yield f"Terms add up to {f'{link}({name})' if domain.bounded else name}{against}."
    yield from (f"{name} is per unit of exposure." for name in exposed)
