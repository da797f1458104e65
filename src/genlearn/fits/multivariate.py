"""Fits of the families of vectors: the multivariate normal, the categorical and the multinomial."""

import contextlib
import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats, Ints, Seed, ratio
from genlearn.core.levels import in_order, positions
from genlearn.core.messages import count_of, show, show_all
from genlearn.core.plain import json_ready, printable
from genlearn.core.threads import serial_blas
from genlearn.distributions import COUNTS, POSITIVE, REAL, Distribution, Domain
from genlearn.distributions.families import (
    Categorical,
    Gamma,
    Multinomial,
    MultivariateNormal,
    Normal,
)
from genlearn.distributions.likelihood.ascent import Objective, newton_ascent
from genlearn.distributions.likelihood.maximum import fixed_values
from genlearn.distributions.likelihood.normal_information import (
    expansion,
    observed_information,
    packed,
    score_scatter,
    standard_errors,
    unpacked,
)
from genlearn.distributions.likelihood.profile import greatest_on_contour, normal_point
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.newton import Expansion, inverse_information
from genlearn.fits.exact import share_limit
from genlearn.fits.goodness import (
    EDF_TESTS,
    Goodness,
    compare,
    default_repeats,
    edf_statistics,
    percentiles,
    replicate,
    resampled,
    rows_like,
)
from genlearn.fits.observations import SAMPLED, read_rows, read_weights
from genlearn.fits.result import Fit, Request
from genlearn.io.sources.memory import from_memory
from genlearn.mixture.em import Plan, complete
from genlearn.mixture.factors.normal_learners import GaussianLearner
from genlearn.table.frames import as_column
from genlearn.table.raw import as_labels
from genlearn.table.schema import Reading

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class NormalRows(Objective):
    """Rows (n, d) with NaN for empty cells. Parameters are `packed`, and `held` marks the fixed.

    No step takes the log likelihood to `floor` or below.
    """

    rows: Floats
    weights: Floats
    names: tuple[str, ...]
    held: Bools
    floor: float = -np.inf

    def _require_spread(self) -> None:
        seen = ~np.isnan(self.rows)
        for name, column, seen_rows in zip(self.names, self.rows.T, seen.T, strict=True):
            if not seen_rows.any() or np.ptp(column[seen_rows]) == 0:
                raise ValueError(
                    f"Column {show(name)} is {'constant' if seen_rows.any() else 'empty'}, so the "
                    "likelihood has no finite maximum. Leave it out."
                )
        apart = np.argwhere(~(seen.T @ seen))
        if len(apart) and not self.held[-1]:
            raise ValueError(
                f"No row has both of the columns {show_all(self.names[j] for j in apart[0])}, so "
                "nothing determines their covariance. Leave one out."
            )

    def _by_em(self) -> tuple[Floats, Floats, bool]:
        source = from_memory(self.rows, None, self.weights, Reading(default="number"), None)
        learner = GaussianLearner(np.arange(len(self.names)), floor=1e-13)
        plan = Plan(np.zeros(1, np.int64), (learner,))
        with serial_blas():
            summary = source.reduce(plan.summarize)
            if plan.is_final(summary):
                joint, converged = plan.settled(summary).estimate(summary), True
            else:
                run = complete(source, plan, summary)
                joint, converged = run.joint, run.converged
        factor: Any = joint.factors[0]
        return factor.mean[0], factor.covariance[0], converged

    def _require_rank(self, covariance: Floats) -> None:
        spread = np.sqrt(np.diagonal(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
        if values[0] < 1e-11:
            involved = [
                n for n, part in zip(self.names, vectors[:, 0], strict=True) if abs(part) > 1e-3
            ]
            raise ValueError(
                f"The covariance is singular: the columns {show_all(involved)} follow from one "
                "another here, so the likelihood has no finite maximum. Leave one out, or add rows."
            )

    def maximum(self, fixed: dict[str, Floats]) -> tuple[Floats, bool]:
        """The estimate, and whether it has converged."""
        if self.held.all():
            return packed(fixed["mean"], fixed["covariance"]), True
        self._require_spread()
        mean, covariance, converged = self._by_em()
        gap = mean - fixed.get("mean", mean)
        covariance = fixed.get("covariance", covariance + np.outer(gap, gap))
        self._require_rank(covariance)
        at = packed(fixed.get("mean", mean), covariance)
        settled = converged and not (fixed and np.isnan(self.rows).any())
        if settled:
            return at, True
        points, _, found = newton_ascent(self, at[None])
        return points[0], bool(found[0])

    @property
    def unitless(self) -> Bools:
        return np.zeros_like(self.held)

    @property
    def size(self) -> tuple[int, float]:
        return len(self.rows), float(self.weights.sum())

    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        local = expansion(self.rows, self.weights, *unpacked(points[0], len(self.names)))
        return Expansion(local.value[None], local.score[None], local.hessian[None]).without(
            self.held
        )

    def moved(self, points: Floats, steps: Floats) -> Floats:
        """A step is halved until the covariance is positive definite and likely enough."""
        for halvings in range(30):
            trial = points + np.where(self.held, 0.0, steps) / 2**halvings
            mean, covariance = unpacked(trial[0], len(self.names))
            with contextlib.suppress(ValueError):
                member = MultivariateNormal(mean=mean, covariance=covariance)
                if self.weights @ member.log_prob(self.rows) > self.floor:
                    return np.asarray(trial)
        return points

    def limits(self, at: Floats, drop: float) -> Floats:
        """The lower and the upper profile limits of the free parameters, as two rows."""
        top = self.expand(at[None])
        peak = top.value, inverse_information(-top.hessian)
        near = dataclasses.replace(self, floor=float(top.value[0]) - 2 * drop)

        # One at a time, since each search holds a Hessian of all the parameters.
        def limit(j: int, side: int) -> float:
            rise = side * np.eye(1, len(at), j)
            points, found = greatest_on_contour(near, *peak, drop, lambda *_: rise, at[None], 60)
            return float(points[0, j]) if found[0] else np.nan

        free = np.flatnonzero(~self.held).tolist()
        return np.array([[limit(j, side) for j in free] for side in (-1, 1)])


def _chi_square(df: Any) -> Gamma:
    return Gamma(shape=df / 2, rate=np.array(0.5))


def _distances(member: MultivariateNormal, rows: Floats) -> tuple[Floats, Floats]:
    """Each row's squared Mahalanobis distance, and the number of cells that it is taken over."""
    missing = np.isnan(rows)
    peak = member.log_prob(np.where(missing, np.nan, member.mean))
    return np.maximum(2 * (peak - member.log_prob(rows)), 0.0), (~missing).sum(axis=1)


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
        self._require_likelihood("A test of fit", "Judge the fit by its plot.")
        data, generator = self._data, np.random.default_rng(rng)
        missing = np.isnan(data.rows[rows_like(data.weights)])
        ones = np.ones(len(missing))

        def one() -> Floats:
            rows = np.where(missing, np.nan, self.distribution.sample(len(missing), rng=generator))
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
        from genlearn.core.plotting import panels
        from genlearn.fits.figures import FitPanels, chosen_panels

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
        return [POSITIVE if variance else REAL for variance in variances]

    @property
    def _printed_method(self) -> str:
        return "auto" if self.n_parameters <= 20 and self.n <= 5000 else "wald_link"

    @property
    def _is_plain(self) -> bool:
        return not (self._robust or self._data.held.any() or np.isnan(self._data.rows).any())

    def _errors(self) -> Floats:
        if not self._is_plain:
            return super()._errors()
        return packed(*standard_errors(*self._arrays))

    def _covariance(self, sandwich: bool) -> Floats:
        free = np.ix_(~self._data.held, ~self._data.held)
        inverse = inverse_information(observed_information(*self._arrays)[free])
        if not (sandwich or self._robust):
            return inverse
        rows, weights, *params = self._arrays
        weights = weights if self._squares is None else self._squares
        return np.asarray(inverse @ score_scatter(rows, weights, *params)[free] @ inverse)

    def _limits(self, asked: Request) -> Floats:
        limits, n, d = super()._limits(asked), self.n, len(self.columns)
        if asked.method != "auto" or not self._is_plain:
            return limits
        # In complete rows each mean and variance has the exact limits of its own column.
        variances, diagonal = self.distribution.variance, packed(np.zeros(d), np.eye(d)) > 0
        limits[:, :d] = asked.around(self.distribution.mean, np.sqrt(variances / (n - 1)), n - 1)
        limits[:, diagonal] = n * variances / scipy.special.chdtri(n - 1, asked.tails[:, None])
        return limits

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
            return np.array([one(weights) for weights in resampled(self._data.weights, count, rng)])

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


def _fit_normal(x: Any, weights: Any, fixed: Any) -> NormalFit:
    rows, frequencies, names = read_rows(x, weights)
    fixed, d = fixed_values(MultivariateNormal, fixed), len(names)
    standard: dict[str, Any] = {"mean": np.zeros(d), "covariance": np.eye(d)}
    if any(value.shape != standard[name].shape for name, value in fixed.items()):
        raise ValueError(f"A fixed mean or covariance must be for {d} columns, not {show(fixed)}.")
    MultivariateNormal(**standard | fixed)
    held = packed(np.full(d, "mean" in fixed), np.full((d, d), "covariance" in fixed)).astype(bool)
    missing = np.isnan(rows)
    counted = ~missing.all(axis=1)
    data = NormalRows(rows[counted], frequencies[counted], names, held)
    at, converged = data.maximum(fixed)
    mean, covariance = unpacked(at, d)
    member = MultivariateNormal(mean=mean, covariance=covariance)
    remark = f"The fit integrates out {count_of(int(missing.sum()), 'empty cell')}."
    return NormalFit(
        distribution=member,
        log_likelihood=float(data.weights @ member.log_prob(data.rows)),
        n=float(data.weights.sum()),
        free=tuple(name for name in member.params if name not in fixed),
        converged=converged,
        _remarks=(remark,) if missing.any() else (),
        _inputs=(dict(zip(names, data.rows.T, strict=True)), data.weights),
        _data=data,
        _squares=data.weights**2,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SharesFit(Fit):
    """The probabilities are those of `levels`, in order."""

    levels: tuple[Any, ...]
    # Each row's counts; None stands for one row a level, with a single count of it.
    _rows: Floats | None
    _weights: Floats

    def _totals(self, weights: Floats) -> Floats:
        return weights if self._rows is None else weights @ self._rows

    @property
    def n_parameters(self) -> int:
        return (len(self.levels) - 1) * len(self.free)

    @property
    def notes(self) -> tuple[str, ...]:
        edge = [self.levels[j] for j in np.flatnonzero(np.isnan(self._errors()))]
        remark = (
            f"The probability of {show_all(edge)} is at its limit of 0 or 1. On this boundary "
            "it has no standard error or Wald interval, but has the default one."
        )
        return (*self._remarks, remark) if edge else self._remarks

    def goodness_of_fit(self, *, repeats: int | None = None, rng: Seed = None) -> Goodness:
        """Pearson's test of whether all rows have these probabilities."""
        self._require_likelihood("A test of fit", "Judge the fit by its plot.")
        if self._rows is None and self.free:
            raise ValueError(
                "A categorical fit matches every level's share, so there is nothing to test. To "
                'test given shares, pass fixed={"probabilities": ...}.'
            )
        generator, shares = np.random.default_rng(rng), self.distribution.probabilities
        rows = self._weights[None] if self._rows is None else self._rows[rows_like(self._weights)]

        def statistic(counts: Floats) -> Floats:
            totals = counts.sum(axis=1, keepdims=True)
            estimates = totals / totals.sum(axis=2, keepdims=True) if self.free else shares
            expected = counts.sum(axis=2, keepdims=True) * estimates
            return np.asarray(ratio((counts - expected) ** 2, expected).sum(axis=(1, 2))[:, None])

        def draw(count: int) -> Floats:
            member = Multinomial(trials=rows.sum(axis=1).round(), probabilities=shares)
            return statistic(member.sample(count, rng=generator))

        repeats = default_repeats(rows.size) if repeats is None else repeats
        return compare(
            ["chi_square"], statistic(rows[None])[0], replicate(draw, repeats, rows.size)
        )

    @property
    def panels(self) -> tuple[str, ...]:
        return ("shares",)

    def plot(self, *, panel: str | None = None) -> "Figure":
        """The probabilities of the 30 commonest levels."""
        from genlearn.core.plotting import panels
        from genlearn.fits.figures import chosen_panels, draw_shares

        figure, (axes,) = panels(len(chosen_panels(panel, self.panels)))
        shares = self.distribution.probabilities
        shown = np.sort(np.argsort(-shares, kind="stable")[:30])
        names = [printable(self.levels[j])[:40] for j in shown]
        limits = self._limits(Request())[:, shown]
        draw_shares(axes, names, shares[shown], limits, printable(self.column or ""))
        return figure

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"levels": json_ready(self.levels)}

    def _flat(self, named: dict[str, Any]) -> Floats:
        return np.ravel([named[name] for name in self.free])

    def _named(self, flat: Floats) -> dict[str, Any]:
        return dict.fromkeys(self.free, flat)

    def _labels(self) -> list[str]:
        return [f"{name}[{level}]" for name in self.free for level in self.levels]

    def _errors(self) -> Floats:
        p = self._estimates
        return np.sqrt(np.where((p > 0) & (p < 1), p * (1 - p), np.nan) / self._sizes)

    @cached_property
    @np.errstate(all="ignore")
    def _sizes(self) -> Floats | float:
        """The trials; under sampling weights, Korn and Graubard's effective number of them."""
        total, p = float(self._totals(self._weights).sum()), self._estimates
        if self._squares is None or not self.free:
            return total
        spread = (
            self._squares * (1 - 2 * p) + p**2 * self._squares.sum()
            if self._rows is None
            else self._squares @ self._residuals**2
        )
        return np.where(
            spread > 0, p * (1 - p) * total**2 / spread, self.n**2 / self._squares.sum()
        )

    @property
    def _residuals(self) -> Floats:
        rows = np.eye(len(self.levels)) if self._rows is None else self._rows
        return np.asarray(rows - np.outer(rows.sum(axis=1), self._estimates))

    def _covariance(self, sandwich: bool) -> Floats:
        p, total = self._estimates, self._totals(self._weights).sum()
        covariance = (np.diag(p) - np.outer(p, p)) / total
        if self._robust or (sandwich and self._rows is not None):
            weights = self._weights if self._squares is None else self._squares
            covariance = self._residuals.T * weights @ self._residuals / total**2
        errors = self._errors()
        return np.where(np.isnan(np.outer(errors, errors)), np.nan, covariance)

    def _limits(self, asked: Request) -> Floats:
        if asked.method != "auto":
            return super()._limits(asked)
        return share_limit(self._estimates * self._sizes, self._sizes, asked.tails[:, None])

    def _profile(self, level: float) -> Floats:
        """One level against all others is binomial, and bisection finds every limit at once."""
        counts, drop = self._totals(self._weights), normal_point(level) ** 2 / 2
        p, divergence = counts / counts.sum(), scipy.special.kl_div
        inner, outer = np.array([p, p]), np.array([0 * p, 0 * p + 1])
        for _ in range(70):
            middle = (inner + outer) / 2
            likely = counts.sum() * (divergence(p, middle) + divergence(1 - p, 1 - middle)) < drop
            inner, outer = np.where(likely, middle, inner), np.where(likely, outer, middle)
        return inner

    def _bootstrap(self, level: float, repeats: int, rng: np.random.Generator) -> Floats:
        def draw(count: int) -> Floats:
            totals = self._totals(resampled(self._weights, count, rng))
            return ratio(totals, totals.sum(axis=1, keepdims=True), np.nan)

        return percentiles(replicate(draw, repeats, len(self._weights)), level)


def _shares(counts: Floats, levels: tuple[Any, ...], fixed: dict[str, Any]) -> Floats:
    if not counts.sum():
        raise ValueError("There are no values to fit.")
    shares = fixed.get("probabilities", counts / counts.sum())
    if np.shape(shares) != counts.shape or (counts[shares == 0] > 0).any():
        raise ValueError(
            f"Fixed probabilities must be one for each of {show_all(levels)}, and above 0 for "
            "those that occur."
        )
    return np.asarray(shares)


def _fit_categorical(x: Any, weights: Any, fixed: Any) -> SharesFit:
    raw, name = as_column(x, "x")
    labels, frequencies = as_labels(raw), read_weights(weights, len(raw))
    levels = in_order(labels.used(None if frequencies is None else np.flatnonzero(frequencies))[0])
    if isinstance(fixed, dict) and isinstance(given := fixed.get("probabilities"), dict):
        levels = in_order([*levels, *given])
        fixed = fixed | {"probabilities": [given.get(level, 0.0) for level in levels]}
    fixed = fixed_values(Categorical, fixed)
    codes = np.append(positions(labels.levels, levels), -1)[labels.codes]
    counts = np.bincount(codes + 1, frequencies, len(levels) + 1)[1:].astype(np.float64)
    missing = np.count_nonzero((codes < 0) * (1 if frequencies is None else frequencies))
    member = Categorical(probabilities=_shares(counts, levels, fixed), levels=levels)
    return SharesFit(
        distribution=member,
        log_likelihood=float(scipy.special.xlogy(counts, member.probabilities).sum()),
        n=float(counts.sum()),
        free=("probabilities",) * (not fixed),
        column=name,
        levels=levels,
        _remarks=(f"The fit leaves out {count_of(int(missing), 'empty cell')}.",) * bool(missing),
        _inputs=(list(levels), counts),
        _rows=None,
        _weights=counts,
        _squares=counts
        if frequencies is None
        else np.bincount(codes + 1, frequencies**2, len(levels) + 1)[1:].astype(np.float64),
    )


def _fit_multinomial(x: Any, weights: Any, fixed: Any) -> SharesFit:
    rows, frequencies, names = read_rows(x, weights)
    counted = ~np.isnan(rows).all(axis=1) & rows.any(axis=1)
    rows, frequencies = rows[counted], frequencies[counted]
    wrong = np.argwhere(~COUNTS.contains(rows))
    if len(wrong):
        raise ValueError(
            f"Column {show(names[wrong[0, 1]])} holds {show(rows[tuple(wrong[0])])}, but a row of "
            f"the multinomial family must be all {COUNTS.description}, or all empty. Correct it."
        )
    sums = rows.sum(axis=1)
    fixed = fixed_values(Multinomial, {"trials": sums} | dict(fixed or {}))
    if fixed["trials"].size not in (1, len(sums)) or (sums != fixed["trials"]).any():
        raise ValueError("Some rows do not add up to the fixed trials. Leave trials to the rows.")
    shares = _shares(frequencies @ rows, names, fixed)
    member = Multinomial(trials=sums if np.ptp(sums) else sums[0], probabilities=shares)
    remark = f"The fit leaves out {count_of(int((~counted).sum()), 'row')} without counts."
    return SharesFit(
        distribution=member,
        log_likelihood=float(frequencies @ member.log_prob(rows)),
        n=float(frequencies.sum()),
        free=("probabilities",) * ("probabilities" not in fixed),
        levels=names,
        _remarks=(remark,) * (not counted.all()),
        _inputs=(dict(zip(names, rows.T, strict=True)), frequencies),
        _rows=rows,
        _weights=frequencies,
        _squares=frequencies**2,
    )


def fit_vectors(x: Any, family: type[Distribution], weights: Any, fixed: Any, sampled: bool) -> Fit:
    """`sampled` says that the weights are sampling weights."""
    result: Fit
    if issubclass(family, MultivariateNormal):
        result = _fit_normal(x, weights, fixed)
    else:
        fitter = _fit_categorical if issubclass(family, Categorical) else _fit_multinomial
        result = fitter(x, weights, fixed)
    if sampled:
        return dataclasses.replace(result, _remarks=(*result._remarks, SAMPLED))
    return dataclasses.replace(result, _squares=None)
