"""A fit whose parameters depend on covariates or exposure."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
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
from genlearn.distributions.likelihood.maximum import (
    KINKED,
    UNBOUNDED,
    NoEstimateError,
    at_limit,
    degeneracy,
)
from genlearn.distributions.likelihood.members import has_threshold, irregularity
from genlearn.distributions.likelihood.profile import Linear, Region, likely_drop
from genlearn.distributions.likelihood.regression import Coefficients, RowTerms, maximize_regression
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.likelihood.starts import first_guess
from genlearn.fits.covariates import Covariate, Design, read_settings, stem, usual_parameters
from genlearn.fits.goodness import (
    Goodness,
)
from genlearn.fits.inference import (
    LOCATION_AND_SCALE,
    MANY,
    MOST_PROFILED,
    ColumnFit,
    Members,
    Target,
    constrained,
)
from genlearn.fits.observations import Observations
from genlearn.fits.residuals import check_regression
from genlearn.fits.result import Answers, Quantity, Request, Window
from genlearn.fits.term_tests import anova, p_values
from genlearn.table.formulas import Formula

if TYPE_CHECKING:
    import polars as pl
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
class RegressionFit(ColumnFit):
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
        fixed = ((name, self.distribution.params[name]) for name in self._top.objective.fixed)
        return self._named(values) | {n: v.copy() if np.ndim(v) else float(v) for n, v in fixed}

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
        return self._own_rows._ranges(quantities, asked)

    def _predictions(self, shares: Floats) -> Floats:
        return self._own_rows._predictions(shares)

    @property
    def _own_rows(self) -> "FitAt":
        """`distribution` with its uncertainty, if that depends on no covariate."""
        trials = np.ndim(self.distribution.params.get("trials"))
        return self._at({}, self._inputs.exposure if trials else None)

    def anova(self) -> "pl.DataFrame":
        if not any(design.basis.labels for design in self._designs.values()):
            return super().anova()
        return anova(self)

    def _p_values(self, asked: Request) -> Floats:
        return p_values(self, asked.method)

    def _summary_terms(self) -> list[tuple[str, str | None]]:
        return [(name, term if name in self._designs else None) for name, term in self._terms()]

    def goodness_of_fit(
        self, *, statistic: str | None = None, repeats: int | None = None, rng: Seed = None
    ) -> Goodness:
        """Test the residuals by parametric bootstrap, with each row's covariates as they are."""
        self._require_likelihood("A test of fit", "Judge the fit by its plot.")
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

    @cached_property
    def _region(self) -> Region:
        return Region(self._top)

    @cached_property
    def _parameters(self) -> list[Target]:
        def coefficient(gradient: Floats) -> Linear:
            # Other parameters' coordinates may be infinite.
            used = np.flatnonzero(gradient)
            return Linear(lambda points: points[:, used] @ gradient[used], gradient)

        entries = zip(self.free, map(coefficient, self._matrix), self._domains(), strict=True)
        return list(itertools.starmap(Target.of_parameter, entries))

    def _members(self, points: Floats) -> Univariate:
        return self._top.objective.members(points, self._top.objective.rows)

    @np.errstate(all="ignore")
    def _points_at(self, values: Floats) -> Floats:
        return np.asarray(self._domains()[0].unconstrained(values)[:, None] / self._matrix[0])

    @property
    def _exposure(self) -> Floats | None:
        return None if self._designs else self._top.objective.rows.exposure

    @property
    def _unit_member(self) -> Univariate:
        return self._member()._with(**self._top.objective.fixed)

    @property
    def _wald_df(self) -> float:
        return self._residual_df or np.inf

    @property
    def _f_df(self) -> float | None:
        """In a small sample, other families of location and scale borrow least squares' F."""
        names, count = self._top.objective.coordinates.names, self.n_parameters - 1
        usual = usual_parameters(type(self.distribution), ())
        alike = isinstance(self.distribution, LOCATION_AND_SCALE) and list(self._designs) == usual
        small = alike and len(names) == 2 and count < self.n < 10 * count
        return self._residual_df or (self.n - count if small else None)

    @property
    def _is_slow(self) -> bool:
        return len(self._sample.x) * self.n_parameters > 1e5

    @property
    def _printed_method(self) -> str:
        easy = self.distribution.smooth and np.isfinite(self._top.point).all()
        settled = self._robust or self._residual_df is not None or not self._regular
        quick = self.n_parameters == 1
        if easy and not (settled or quick):
            quick = int((~self._quadratic_parameters).sum()) <= (4 if self._is_slow else 30)
        return "auto" if quick or settled else "wald_link"

    @cached_property
    def _quadratic_parameters(self) -> Bools:
        return self._is_quadratic(list(self._parameters))

    @np.errstate(all="ignore")
    def _is_quadratic(self, targets: Sequence[Target]) -> Bools:
        if targets is self._parameters:
            return self._quadratic_parameters
        if self.n_parameters > MOST_PROFILED:
            return np.ones(len(targets), dtype=bool)
        top, weights = self._top, self._sample.frequencies[:, 0]
        constants = [
            j.start for name, j in top.objective.places.items() if name not in self._designs
        ]
        # A shape that is barely known bends the profiles of all else.
        if not self._is_slow or (np.diagonal(top.covariance())[constants] > 1 / MANY).any():
            return np.zeros(len(targets), dtype=bool)
        pulls = self._gradients([t.linked for t in targets]) @ top.covariance()
        scores = top.row_scores()
        sums = np.zeros((2, len(targets)))
        size = max(2**16 // len(targets), 64)
        for start in range(0, len(weights), size):
            squares = np.square(pulls @ scores[:, start : start + size])
            sums[0] += squares @ weights[start : start + size]
            sums[1] += np.square(squares, out=squares) @ weights[start : start + size]
        # The effective number of rows behind each estimate: of a rare level, its few events.
        return np.asarray(sums[0] ** 2 >= MANY * sums[1])

    def _profile_of(self, targets: Sequence[Target], asked: Request) -> Floats:
        if not self._profiled:
            return np.full((2, len(targets)), np.nan)
        wanted = [(target.linked, side) for side in (-1, 1) for target in targets]
        found = self._region.extremes(wanted, likely_drop(asked.central))
        return constrained(targets, found.reshape(2, -1))

    def _refitted(self, weights: Floats) -> tuple[Floats, Bools]:
        sample = dataclasses.replace(self._sample, weights=weights)
        again = dataclasses.replace(self._top.objective, sample=sample)
        return self._top.refitted(again, weights.shape[1])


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
        rows = _row_terms(self._fit._designs, values)
        return dataclasses.replace(
            rows, exposure=exposure, exposed=self._fit._top.objective.rows.exposed
        )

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

    @property
    def _alternatives(self) -> Sequence[tuple[float, Answers]]:
        rivals = self._fit._alternatives
        return [(deficit, fit._at(self._settings, self._exposure)) for deficit, fit in rivals]

    def _member(self) -> Univariate:
        return self.distribution

    def _ranges(self, quantities: Sequence[Quantity], asked: Request) -> Floats:
        def members(row: int) -> Members:
            return functools.partial(self._fit._top.objective.members, rows=self._rows.take([row]))

        targets = [Target.of_quantity(quantity, members(quantity.row)) for quantity in quantities]
        return self._fit._limits_of(targets, asked)

    def _predictions(self, shares: Floats) -> Floats:
        members = functools.partial(self._fit._top.objective.members, rows=self._rows)
        return self._fit._predicted(members, shares)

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


def _row_terms(designs: Mapping[str, Design], cells: Mapping[str, Floats]) -> RowTerms:
    terms = {name: design.lines(cells) for name, design in designs.items()}
    return RowTerms(terms, offsets=_offsets(designs, cells))


def _offsets(designs: Mapping[str, Design], cells: Mapping[str, Floats]) -> dict[str, Floats]:
    offsets = ((name, design.basis.offset(cells)) for name, design in designs.items())
    return {name: values for name, values in offsets if values is not None}


def _by_parameter(
    observations: Observations, family: type[Univariate], fixed: dict[str, Any]
) -> dict[str, tuple[list[Covariate], Formula | None]]:
    free, found = Coordinates(family, fixed).names, dict[str, Any]()
    if not free:
        raise ValueError("Every parameter is fixed, which leaves none for covariates or exposure.")
    for key, given in observations.covariates.items():
        if key in fixed:
            raise ValueError(f"{key} is fixed, so it cannot depend on covariates.")
        names = [name for name in free if key in (name, stem(name))]
        if key is not None and not names:
            raise ValueError(f"{family.name} has no parameter {show(key)}. {suggest(key, free)}")
        columns = [c.within(observations.counted) for c in given]
        text = observations.formulas.get(key)
        formula = None if text is None else Formula.parse(text, [c.name for c in columns])
        for name in names or usual_parameters(family, fixed):
            earlier, other = found.get(name, ([], None))
            if earlier and (formula or other):
                raise ValueError(
                    f"{name} has a formula and other covariates. Put all in the formula."
                )
            found[name] = earlier + columns, formula
    return found


def _exposed(observations: Observations, family: type[Univariate]) -> tuple[str, ...]:
    """The parameters that the exposure multiplies."""
    if (exposure := observations.exposure) is None:
        return ()
    if "trials" in family.known():
        observations.refuse(
            exposure != exposure.round(), "trials must be whole numbers", "Correct them."
        )
        return ("trials",)
    names = tuple(name for name in family.domains() if stem(name) in ("rate", "mean", "mu"))
    if not (names and family.support.whole):
        raise ValueError(
            f"exposure multiplies the rate or the mean of counts, and {family.name} has neither. "
            'Choose "poisson", "negative_binomial" or "zero_inflated_poisson".'
        )
    return names


def _one_sided_rows(sample: Sample, member: Univariate) -> Iterator[tuple[Any, str]]:
    """Rows that ever more extreme parameters fit ever better, with what a group of them has."""
    x, upper = sample.x[:, 0], sample.upper_bounds[:, 0]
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
            effects = abs(design.whitening.T @ moved[design.intercept :]) * spreads
            drifts |= {f"{name}[{t}]": e for t, e in zip(design.basis.labels, effects, strict=True)}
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
    exposure = None if observations.exposure is None else observations.exposure[counted]
    row_terms = RowTerms({}, exposure, exposed := _exposed(observations, family))
    if "trials" in exposed:
        trials = fixed["trials"] * observations.exposure
        observations.refuse(
            observations.x > trials, "counts must not exceed trials", "Correct them."
        )
    widest = row_terms.widest(fixed)
    sample = observations.sample_for(family, widest, tally=False)
    guess = first_guess(family, sample.rows(slice(None, None, 1 + len(sample.x) // 1000)), widest)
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
    for name, (covariates, formula) in columns.items():
        designs[name], terms[name] = Design.of(covariates, formula, counted)
        basis = designs[name].basis.formula
        alone = [basis.factors[term[0]] for term in basis.terms if len(term) == 1]
        for column in covariates:
            is_term = any(factor.value == column.name for factor in alone)
            if is_term and (reason := _empty_level(sample, guess, column, column.values[rows])):
                raise failure(reason)
    labels = labelled_terms(coordinates.names, designs)
    cells = {name: values for d in designs.values() for name, values in d.cells().items()}
    offsets = _offsets(designs, {name: values[rows] for name, values in cells.items()})
    row_terms = dataclasses.replace(row_terms, terms=terms, offsets=offsets)
    with progress.task("Fitting coefficients"):
        top = maximize_regression(sample, row_terms, family, fixed)
    if not top.converged:
        cause = degeneracy(sample)
        raise failure(f"{cause}. Add data." if cause else _runaway(top, designs))
    every = (
        RowTerms(terms, offsets=offsets) if counted.all() else _every_row(designs, cells, counted)
    )
    params = top.objective.members(top.point[None], every).params
    params |= {"trials": trials} if "trials" in exposed else {}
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


def _every_row(designs: dict[str, Design], cells: dict[str, Floats], counted: Bools) -> RowTerms:
    """Rows that were left out have a distribution too, if their terms can be worked out."""
    try:
        return _row_terms(designs, cells)
    except ValueError:
        return _row_terms(designs, {n: np.where(counted, x, np.nan) for n, x in cells.items()})


def _reading(
    family: type[Univariate], designs: dict[str, Design], exposed: tuple[str, ...]
) -> Iterator[str]:
    """How to read the coefficients."""
    for name, design in designs.items():
        domain = family.domains()[name]
        link = "log" if np.isinf(domain.high - domain.low) else "logit"
        bases = [f"{column}={level}" for column, level in design.basis.bases.items()]
        against = f", with {', '.join(bases)} as the base" if bases else ""
        if domain.bounded or bases:
            yield f"Terms add up to {f'{link}({name})' if domain.bounded else name}{against}."
    yield from (f"{name} is per unit of exposure." for name in exposed if name != "trials")
