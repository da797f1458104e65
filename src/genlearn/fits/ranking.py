"""`rank`: every family that suits a column, and mixtures where it has several modes, best first."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats
from genlearn.core.messages import Display, Displayed, number, show, show_all
from genlearn.core.options import require_choice
from genlearn.core.plain import json_ready
from genlearn.distributions import COUNTS, Univariate
from genlearn.distributions.families import (
    FAMILIES,
    Burr,
    GeneralizedExtreme,
    GeneralizedGamma,
    GeneralizedPareto,
    LogNormal,
    NegativeBinomial,
    Normal,
    Pareto,
    Poisson,
    ShiftedWeibull,
    Uniform,
    Weibull,
    find_family,
)
from genlearn.distributions.families.mixed import Mixed, mixture_of
from genlearn.distributions.families.zero_inflated import PREFIX, zero_inflated
from genlearn.distributions.likelihood.maximum import NoEstimateError
from genlearn.distributions.likelihood.sample import Sample
from genlearn.fits.arguments import Arguments
from genlearn.fits.fit import fit_observed
from genlearn.fits.observations import Observations, effective_scale
from genlearn.fits.result import Fit
from genlearn.fits.rounding import Grid, as_rounded
from genlearn.fits.univariate import UnivariateFit, fit_column

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


# A mode has at least this share of the rows, and rises this many times above its valley.
_LEAST_SHARE, _RISE = 0.05, 1.25
_LEAST_ROWS, _MOST_COMPONENTS = 30, 6
# The gain in BIC that Kass and Raftery call strong.
_STRONG_EVIDENCE = 6.0


def _valleys(density: Floats) -> Floats:
    """How many times higher than each point the lower of the peaks on its two sides is."""
    left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    return np.asarray(np.minimum(left, right) / np.maximum(density, 1e-12 * density.max()))


def _may_have_modes(sample: Sample, logarithmic: bool) -> bool:
    """Whether a smoothed histogram has any dip, which spares most columns the search."""
    x, weights = sample.representatives(), sample.frequencies
    if sample.upper is not None:
        # Values that are bounded on one side pile up at their bounds, which would pass for modes.
        closed = np.isfinite(sample.x) & np.isfinite(sample.upper)
        x, weights = x[closed], weights[closed]
    if weights.sum() < _LEAST_ROWS or len(np.unique(x)) < 10:
        return False
    width = 20 * min(weights.sum(), 5000) ** -0.2
    kernel = np.exp(-0.5 * (np.subtract.outer(np.arange(100), np.arange(100)) / width) ** 2)
    for values in (x, np.log(x)) if logarithmic else (x,):
        low, high = np.quantile(values, [0.02, 0.98], weights=weights, method="inverted_cdf")
        counts = np.histogram(values, 100, (low, high), weights=weights)[0]
        # A sparse tail has many dips, but too few rows beyond them for a mode.
        between = abs(counts.cumsum() / counts.sum() - 0.5) < 0.5 - _LEAST_SHARE / 2
        if _valleys(kernel @ counts)[between].max(initial=0) > 1.05:
            return True
    return False


def _is_wide(sample: Sample) -> bool:
    """Whether counts spread too far for a few Poissons, whose roots each span about three units."""
    bins = np.unique(np.sqrt(sample.representatives().clip(0)).round(), return_inverse=True)[1]
    counts = np.sort(np.bincount(bins.ravel(), sample.frequencies.ravel()))
    return bool(counts[-3 * _MOST_COMPONENTS :].sum() < 0.9 * counts.sum())


def _has_modes(member: Mixed, logarithmic: bool) -> bool:
    low, high = member.quantile([_LEAST_SHARE / 4, 1 - _LEAST_SHARE / 4])
    x = np.geomspace(low, high, 2000) if logarithmic else np.linspace(low, high, 2000)
    x = np.round(x) if member.support.whole else x
    density, between = member.prob(x), abs(member.cdf(x) - 0.5) < 0.5 - _LEAST_SHARE
    scales = (density, density * x) if logarithmic else (density,)
    return any(_valleys(scale)[between].max(initial=0) > _RISE for scale in scales)


def mixtures_of(
    component: type[Univariate], observations: Observations, rival_bic: float
) -> Iterator[UnivariateFit]:
    """Those that have several modes and beat `rival_bic`, while a component more pays."""
    if observations.outside(component.support).any():
        return
    logarithmic, last_bic = not component.support.contains(np.zeros(1))[0], np.inf
    sample = observations.sample_for(component, {})
    if not _may_have_modes(sample, logarithmic) or (component is Poisson and _is_wide(sample)):
        return
    for k in range(2, _MOST_COMPONENTS + 1):
        try:
            fit = fit_column(observations, mixture_of(component, k))
        except ValueError:
            return
        if not (fit.converged and fit.bic < last_bic - _STRONG_EVIDENCE):
            return
        # Where a skewed mixture does not pay at once, normal ones serve for more modes.
        if logarithmic and k == 2 and not _has_modes(fit.distribution, logarithmic):
            return
        # Components that only trace a skew gain ever less, and never catch up.
        if fit.bic - rival_bic > last_bic - fit.bic:
            return
        last_bic = fit.bic
        if fit.bic < rival_bic and _has_modes(fit.distribution, logarithmic):
            yield fit


def mixture_fits(observations: Observations, rival_bic: float, whole: bool) -> list[UnivariateFit]:
    """Poisson mixtures; or normal ones, and skewed ones that are strongly better than those."""
    fits = list(mixtures_of(Poisson if whole else Normal, observations, rival_bic))
    best = min([rival_bic, *(fit.bic for fit in fits)])
    for component in () if whole else (Weibull, LogNormal):
        fits += mixtures_of(component, observations, best - _STRONG_EVIDENCE)
    return fits


# By default these are listed only where they are regular. Where they are not, they merely put an
# end of their support against the values.
_ONLY_REGULAR = {family.name for family in (GeneralizedExtreme, ShiftedWeibull)}
_BUILT_IN = {
    whole: [family for family in FAMILIES.values() if family.support.whole == whole]
    for whole in (True, False)
}
# These often have no maximum, or one that cannot win, so by default their search is brief.
_SELDOM_FOUND: list[type[Univariate]] = [
    Burr,
    GeneralizedGamma,
    GeneralizedExtreme,
    GeneralizedPareto,
    ShiftedWeibull,
    Uniform,
]
_BRIEF = {*_SELDOM_FOUND, *map(zero_inflated, _SELDOM_FOUND)}
_MOST_SHOWN = 7
# A family with so great an excess of AIC is ruled out at any level up to 99.99%.
_RULED_OUT = 15.2
_Fits = list[Fit]


def _failures(failed: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in failed.items():
        by_reason.setdefault(reason, []).append(name)
    return [f"No fit of {', '.join(names)}: {reason}" for reason, names in by_reason.items()]


def _parameters(fit: Fit) -> str:
    words = [f"{name}={number(value, digits=4)}" for name, value in fit.params.items()]
    rest = len(words) - _MOST_SHOWN
    return ", ".join(words if rest < 2 else [*words[:_MOST_SHOWN], f"and {rest} more"])


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Displayed, Sequence[Fit]):
    """Fits to one column, best AIC first. `failed` has the reason for each family without one."""

    fits: tuple[Fit, ...]
    failed: dict[str, str]
    notes: tuple[str, ...]
    _conditional: bool = False

    def __len__(self) -> int:
        return len(self.fits)

    def __getitem__(self, index: Any) -> Any:
        return self.fits[index]

    @property
    def weights(self) -> Floats:
        """Akaike weights: each family's share of the evidence among these."""
        odds = np.exp([(self.fits[0].aic - fit.aic) / 2 for fit in self.fits])
        return np.asarray(odds / odds.sum())

    @property
    def table(self) -> "pl.DataFrame":
        import polars as pl

        names = "family", "n_parameters", "log_likelihood", "aic", "bic"
        columns = {name: [getattr(fit, name) for fit in self.fits] for name in names}
        return pl.DataFrame(columns | {"weight": self.weights})

    @property
    def panels(self) -> tuple[str, ...]:
        return tuple(name for name in self.fits[0].panels if name != "profile")

    def plot(self, *, panel: str | None = None) -> "Figure":
        """The best three fits against the data; with covariates, their residuals.

        Of the `panels`, "probability", "quantiles" and "residuals" show the best fit alone.
        """
        from genlearn.fits.figures import chosen_panels, plot_rival_regressions, plot_rivals

        best: Any = self.fits[:3]
        names = chosen_panels(panel, self.panels)
        if panel in ("probability", "quantiles", "residuals"):
            return self.fits[0].plot(panel=panel)
        if self._conditional:
            return plot_rival_regressions(best)
        return plot_rivals(best, best[0]._sample, names)

    def to_dict(self) -> dict[str, Any]:
        """The ranking as plain values, ready for strict JSON."""
        pairs = zip(self.fits, self.weights, strict=True)
        fits = [fit.to_dict() | {"weight": weight} for fit, weight in pairs]
        return dict(json_ready({"fits": fits, "failed": self.failed, "notes": self.notes}))

    def display(self) -> Display:
        best = self.fits[0]
        rows = [
            [
                fit.family,
                *(f"{score:.2f}" for score in (fit.log_likelihood, fit.aic, fit.bic)),
                f"{weight:.3f}",
                _parameters(fit),
            ]
            for fit, weight in zip(self.fits, self.weights, strict=True)
        ]
        subject = f" for {show(best.column)}" if best.column else ""
        return Display(
            f"Families{subject}, best AIC first, n = {best.n:,.10g}",
            ["family", "log likelihood", "AIC", "BIC", "Akaike weight", "parameters"],
            rows,
            [*self.notes, *_failures(self.failed)],
            left=(0, 5),
        )


def _named_families(families: Any) -> list[type[Univariate]]:
    listed = [families] if isinstance(families, str | type) else families
    found = list(dict.fromkeys(map(find_family, listed)))
    chosen = [family for family in found if issubclass(family, Univariate)]
    if not found or len(chosen) < len(found):
        raise ValueError("families must list one or more families of a single number.")
    return chosen


def _fit_each(
    observations: Observations,
    families: Sequence[type[Univariate]],
    fixed: Mapping[str, Any],
    failed: dict[str, str],
    brief: Collection[type[Univariate]] = (),
) -> _Fits:
    """The reason for each family without a fit is added to `failed`."""
    fits = []
    with progress.task("Fitting families", len(families)) as advance:
        for family in families:
            applicable = {name: value for name, value in fixed.items() if name in family.domains()}
            try:
                if observations.outside(family.support).any():
                    raise ValueError(f"values must be {family.support.description}.")
                fit = fit_observed(observations, family, applicable, brief=family in brief)
                if not fit.converged:
                    raise ValueError(fit.notes[-1])
                fits.append(fit)
            except ValueError as error:
                reason = isinstance(error, NoEstimateError) and error.reason
                failed[family.name] = reason or str(error)
            advance()
    return fits


def _are_counts(observations: Observations) -> bool:
    """Whole days to a censored event are still a duration, and not a count."""
    return observations.upper is None and not observations.outside(COUNTS).any()


def _without_irregular(fits: _Fits, failed: dict[str, str]) -> _Fits:
    """The fits less the irregular ones that would win, whose reasons are added to `failed`.

    AIC charges a regular parameter's optimism, and an end of the support can gain far more.
    """
    least = min((fit.aic for fit in fits if fit._regular), default=-np.inf)
    kept = []
    for fit in fits:
        if fit._regular or (
            fit.aic > least and fit.family.removeprefix(PREFIX) not in _ONLY_REGULAR
        ):
            kept.append(fit)
        else:
            failed[fit.family] = (
                f"its estimate is not regular, so its AIC of {fit.aic:.2f} is no fair rival of "
                "these. To rank it all the same, name it among the families."
            )
    return kept


def _least(score: str, fits: _Fits) -> float:
    return min((getattr(fit, score) for fit in fits), default=np.inf)


@dataclass
class _Contest:
    """The search among the built-in families, which gathers `failed` and `notes` on its way."""

    observations: Observations
    fixed: Mapping[str, Any]
    failed: dict[str, str]
    notes: list[str]

    @cached_property
    def _values(self) -> Floats:
        return self.observations.x[self.observations.counted]

    @cached_property
    def _has_zeros(self) -> bool:
        """Whether exact zeros may be a point mass. Among values of both signs a few are chance."""
        given = self.observations
        zeros = (given.x == 0) & (True if given.upper is None else given.upper == 0)
        share = np.average(
            zeros[given.counted],
            weights=given.sample_for(Normal, {}, tally=False).frequencies[:, 0],
        )
        ordinary = given.upper is not None or self._values.min() < 0
        return bool(_LEAST_SHARE * ordinary < share < 1) and not (ordinary and zeros.sum() < 2)

    def _fits(self, families: Sequence[type[Univariate]], step: float | None = None) -> _Fits:
        # Under truncation a true maximum often lies far along a ridge.
        brief = () if self.observations.truncated else _BRIEF
        fits = _fit_each(self.observations, families, self.fixed, self.failed, brief)
        return [as_rounded(fit, step) for fit in fits]

    def _inflated(
        self, families: Sequence[type[Univariate]], plain: _Fits, step: float | None
    ) -> _Fits:
        """Those that have no plain fit, or are strongly better than it."""
        scores = {PREFIX + fit.family: fit.aic - _STRONG_EVIDENCE for fit in plain}
        fits = self._fits([zero_inflated(family) for family in families], step)
        return [fit for fit in fits if fit.aic < scores.get(fit.family, np.inf)]

    def _mixtures(self, rivals: _Fits, step: float | None) -> _Fits:
        if self.fixed or self.observations.conditional or not rivals:
            return []
        # They are searched by their densities, which differ from probabilities by the step.
        bic = _least("bic", rivals) + 2 * rivals[0].n * np.log(step or 1.0)
        found = mixture_fits(self.observations, bic, rivals[0].distribution.support.whole)
        return [as_rounded(fit, step) for fit in found]

    def discrete(self) -> _Fits:
        fits = self._fits(_BUILT_IN[True])
        if self._has_zeros:
            fits += self._inflated([NegativeBinomial], fits, None)
        return fits + self._mixtures(fits, None)

    def continuous(self, step: float | None = None) -> _Fits:
        """With a `step`, they are scored by the probabilities of values that are rounded to it."""
        families, fits = _BUILT_IN[False], list[Fit]()
        if "scale" not in self.fixed:
            families = [family for family in families if family is not Pareto]
            self.failed[Pareto.name] = (
                "it is not regular unless its scale is fixed. Fix it, or name the family."
            )
        if self._has_zeros and step is None:
            step = (grid := Grid.of(self._values)) and grid.step
        if step or not self._has_zeros:
            fits = self._fits(families, step)
        else:
            reason = "a density gives no probability to the exact zeros."
            self.failed |= {family.name: reason for family in families}
        if self._has_zeros:
            fits += self._inflated(families, fits, step)
        fits = _without_irregular(fits, self.failed)
        inflated = self._has_zeros and all(fit.distribution.has_atom for fit in fits)
        return fits if inflated else fits + self._mixtures(fits, step)

    def of_whole_numbers(self) -> _Fits:
        """Counts and rounded measurements compete, unless the values are few and small."""
        counts, values = self.discrete(), self._values
        few = values.max() <= 20 and len(np.unique(values)) < 10
        if few or self.observations.exposure is not None:
            return counts
        failed, measured = dict(self.failed), self.continuous(step=1.0)
        # Near 0 whole numbers are usually counts, and one of many densities may win by chance.
        margin = _STRONG_EVIDENCE if values.min() < 10 else -np.inf
        if _least("aic", measured) > _least("aic", counts) - margin:
            self.failed.clear()
            self.failed |= failed
            self.notes.append("These are ranked as counts: no rounded density is clearly better.")
            return counts
        return counts + measured


def _of_named(
    observations: Observations,
    families: Sequence[type[Univariate]],
    fixed: Mapping[str, Any],
    failed: dict[str, str],
) -> _Fits:
    """Masses and densities compare only as the probabilities of rounded values."""
    fits = _fit_each(observations, families, fixed, failed)
    kinds = {(fit.distribution.support.whole, fit.distribution.has_atom) for fit in fits}
    values = observations.x[observations.counted]
    if len(kinds) < 2 or (not any(whole for whole, _ in kinds) and values.all()):
        return fits
    grid = Grid(0.0, 1.0) if any(whole for whole, _ in kinds) else Grid.of(values)
    if grid is None:
        raise ValueError(
            "A density cannot be ranked against a point mass at zero, since these values are not "
            f"rounded. Rank the zero-inflated among {show_all(f.name for f in families)} apart."
        )
    return [as_rounded(fit, grid.step) for fit in fits]


def rank(
    x: Any,
    *,
    families: Iterable[Any] | None = None,
    kind: str = "auto",
    data: Any = None,
    observed: Any = None,
    event: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    fixed: Mapping[str, Any] | None = None,
    truncation: tuple[Any, Any] | None = None,
    covariates: Any = None,
    exposure: Any = None,
) -> Ranking:
    """Fit every family whose support holds `x`, and order the fits by AIC.

    Parameters
    ----------
    x, data, observed, event, weights, sampling_weights, cluster, truncation, exposure
        As for `fit`.
    covariates : table, or mapping from parameters to tables, optional
        As for `fit`. A family that lacks a parameter which the mapping names is left out.
    families : names or classes, optional
        The candidates, which may include your own. By default a column with several modes also
        gets mixtures, and one with zeros a point mass there. A fit that is not regular cannot win.
    kind : "auto", "discrete" or "continuous"
        Under "auto", whole numbers from 0 get both kinds, and a density competes by the probability
        that it rounds to each value.
    fixed : mapping, optional
        It holds for each family that has such a parameter.

    Examples
    --------
    >>> rank([0, 0, 1, 0, 9, 2, 0, 24, 1, 5, 0, 3])[0].family
    'negative_binomial'
    """
    require_choice("kind", kind, ("auto", "discrete", "continuous"))
    named = None if families is None else _named_families(families)
    given = Arguments.of(
        x,
        data=data,
        observed=observed,
        event=event,
        weights=weights,
        sampling_weights=sampling_weights,
        cluster=cluster,
        fixed=fixed,
        truncation=truncation,
        covariates=covariates,
        exposure=exposure,
    )
    given.spread_trials()
    parameters = {name for family in named or FAMILIES.values() for name in family.domains()}
    observations, fixed = Observations.read(given, parameters), given.fixed or {}
    if observations.sampled and (weights := observations.weights) is not None:
        # AIC weighs the likelihood against the parameters, so the weights' unit would decide it.
        weights = weights * effective_scale(weights[observations.counted])
        observations = dataclasses.replace(observations, weights=weights)
    if unknown := [name for name in fixed if name not in parameters]:
        raise ValueError(f"None of the families has the fixed parameter {show_all(unknown)}.")
    failed, notes = dict[str, str](), observations.notes()
    contest = _Contest(observations, fixed, failed, notes)
    if named is not None:
        fits = _of_named(observations, named, fixed, failed)
    elif kind == "auto" and _are_counts(observations):
        fits = contest.of_whole_numbers()
    else:
        fits = contest.discrete() if kind == "discrete" else contest.continuous()
    if step := next((fit._rounding for fit in fits if fit._rounding), None):
        notes.append(
            f"Densities are scored by the probabilities of values rounded to steps of {step:g}."
        )
    if not fits:
        reasons = " ".join(_failures(failed))
        raise ValueError(f"{observations.subject} fits no family. {reasons}")
    fits.sort(key=lambda fit: fit.aic)
    if not fits[0]._regular:
        notes.append(f"The {fits[0].family} fit is not regular, so its AIC is only a rough guide.")
    rivals = tuple(fit for fit in fits[1:] if fits[0]._deficit(fit) < _RULED_OUT)
    fits[0] = dataclasses.replace(fits[0], _rivals=rivals)
    return Ranking(tuple(fits), failed, tuple(notes), observations.conditional)
