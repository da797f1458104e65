"""`likelihood_ratio`: whether a larger fit is better than chance would make it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from genlearn.core.arrays import Floats
from genlearn.core.messages import Display, Displayed, number, show
from genlearn.core.plain import json_ready
from genlearn.distributions.families import FAMILIES
from genlearn.fits.covariates import stem, usual_parameters
from genlearn.fits.exact import f_ratio
from genlearn.fits.inference import ColumnFit
from genlearn.fits.regression import RegressionFit
from genlearn.fits.result import Fit

# The families that each is a special case of, with whether it lies on a boundary of theirs.
_WITHIN = {
    "exponential": {
        **dict.fromkeys(("weibull", "gamma", "generalized_pareto", "shifted_weibull"), False),
        "generalized_gamma": False,
        "gompertz": True,
    },
    "weibull": {"shifted_weibull": False, "burr": True, "generalized_gamma": False},
    "gamma": {"generalized_gamma": False},
    "lognormal": {"generalized_gamma": False},
    "log_logistic": {"burr": False},
    "gumbel": {"generalized_extreme": False},
    "normal": {"student_t": True},
    "poisson": {"negative_binomial": True, "zero_inflated_poisson": True},
    "negative_binomial": {"zero_inflated_negative_binomial": True},
    "bernoulli": {"binomial": False},
}


@dataclass(frozen=True, repr=False)
class LikelihoodRatio(Displayed):
    """`statistic` is twice the gain in log likelihood, and `df` the number of parameters added."""

    statistic: float
    df: int
    p_value: float
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The test as plain values, ready for strict JSON."""
        return dict(json_ready(vars(self)))

    def display(self) -> Display:
        row = [number(self.statistic), str(self.df), number(self.p_value, digits=3)]
        return Display(
            "Likelihood-ratio test", ["statistic", "df", "p-value"], [row], self.notes, ()
        )


def _totals(fit: Fit) -> Floats:
    """Sums that are the same for the same rows, in any order and however they are grouped."""
    if (sample := fit._sample) is None:
        return np.array([fit.n, 0, 0, 0])
    ends = (sample.x, sample.upper_bounds, np.zeros(1) if sample.floor is None else sample.floor)
    sums = [(sample.frequencies * np.nan_to_num(abs(end), posinf=0)).sum() for end in ends]
    return np.array([fit.n, *sums])


def _lines(fit: Fit, name: str | None, n: int) -> Floats:
    """What the parameter `name`, or else any, is linear in: (p, n)."""
    terms = fit._top.objective.rows.terms if isinstance(fit, RegressionFit) else {}
    lines = [values for key, values in terms.items() if name in (key, None)]
    return np.vstack(lines or [np.ones(n)])


def _offset(fit: Fit, n: int) -> Floats:
    if not isinstance(fit, RegressionFit):
        return np.zeros(n)
    rows = fit._top.objective.rows
    return sum(
        (rows.offsets or {}).values(),
        np.log(np.ones(n) if rows.exposure is None else rows.exposure),
    )


def _spanned(smaller: Fit, larger: Fit) -> bool:
    """Whether the larger fit's covariates can do all that the smaller one's can."""
    sizes = {len(fit._sample.x) for fit in (smaller, larger) if isinstance(fit, RegressionFit)}
    if len(sizes) != 1:
        return not sizes
    (n,) = sizes
    names = smaller.distribution.domains() if smaller.family == larger.family else [None]
    pairs = [(_lines(smaller, name, n), _lines(larger, name, n)) for name in names]
    pairs.append(((_offset(smaller, n) - _offset(larger, n))[None], _lines(larger, None, n)))
    return all(
        np.allclose(basis.T @ np.linalg.lstsq(basis.T, terms_of.T)[0], terms_of.T, atol=1e-6)
        for terms_of, basis in pairs
    )


def _held(fit: Fit) -> dict[str, Any]:
    estimated = {name for name, _ in fit._terms()} | set(fit.free)
    return {name: value for name, value in fit.distribution.params.items() if name not in estimated}


def _on_boundary(smaller: Fit, larger: Fit) -> bool | None:
    """Whether the smaller fit lies on a boundary of the larger; None for families unknown here."""
    names = smaller.family, larger.family
    if names[0] == names[1]:
        held, domains = _held(smaller), smaller.distribution.domains()
        for name, value in _held(larger).items():
            if name not in held or np.any(held.pop(name) != value):
                raise ValueError(
                    f"The fits are not nested: only the larger holds {name} at {show(value)}."
                )
        return any(np.isin(value, domains[name].ends).any() for name, value in held.items())
    if stem(names[1]).endswith("_mixture"):
        raise ValueError(
            "Between numbers of components, the likelihood ratio does not follow the chi-square. "
            "Compare the fits by their bic."
        )
    if names[1] in _WITHIN.get(names[0], {}):
        return _WITHIN[names[0]][names[1]]
    if set(names) <= set(FAMILIES) and not _held(smaller):
        raise ValueError(
            f"The fits are not nested: {names[0]} is no special case of {names[1]}. Compare them "
            "by their aic, as gl.rank does."
        )
    return None


def _maximum(fit: Fit) -> float:
    """The log likelihood that was maximised, which a ranking may have replaced."""
    return fit._region.top.log_likelihood if isinstance(fit, ColumnFit) else fit.log_likelihood


def _f_df(smaller: Fit, larger: Fit) -> float | None:
    """The residual degrees of freedom, if only the location has more terms and F applies."""
    if not isinstance(larger, ColumnFit) or smaller.family != larger.family:
        return None
    spreads = set(larger.distribution.estimable()) - set(
        usual_parameters(type(larger.distribution), ())
    )
    return larger._f_df if spreads <= set(smaller.free) else None


def likelihood_ratio(smaller: Fit, larger: Fit | Sequence[Fit]) -> LikelihoodRatio:
    """Test a fit against one that has it as a special case, on the same rows.

    The result has `statistic`, `df` and `p_value`. A small p-value says that the added parameters
    matter. To compare groups, add them as a covariate, or give a fit to each.

    Parameters
    ----------
    smaller : a fit
        With fewer covariates, more fixed parameters, or a simpler family.
    larger : a fit, or a list of fits to groups of the rows

    Examples
    --------
    >>> from genlearn import fit
    >>> faults, site = [2, 4, 3, 9, 7, 11], list("aaabbb")
    >>> by_site = fit(faults, "poisson", covariates={"site": site})
    >>> round(likelihood_ratio(fit(faults, "poisson"), by_site).p_value, 4)
    0.0021
    """
    parts = list(larger) if isinstance(larger, Sequence) else [larger]
    if not parts or not all(isinstance(fit, Fit) for fit in (smaller, *parts)):
        raise ValueError("likelihood_ratio takes two results of gl.fit, the smaller first.")
    if not all(fit.converged for fit in (smaller, *parts)):
        raise ValueError("A fit that did not converge has no maximum to compare.")
    for fit in (smaller, *parts):
        fit._require_likelihood("A likelihood-ratio test", "Use the larger fit's anova().")
    totals = _totals(smaller), np.sum([_totals(part) for part in parts], axis=0)
    if not np.allclose(*totals, rtol=1e-9, atol=0):
        raise ValueError(
            f"The fits are not to the same values (n = {totals[0][0]:,.10g} and "
            f"{totals[1][0]:,.10g}). Fit both to the same rows, less any with an empty covariate."
        )
    df = sum(part.n_parameters for part in parts) - smaller.n_parameters
    if df < 1:
        raise ValueError(
            f"The second fit must have more parameters than the first, which has "
            f"{smaller.n_parameters}, but it has {smaller.n_parameters + df}. Give the smaller "
            "first, or compare fits that are not nested by their aic."
        )
    boundary, notes = _on_boundary(smaller, parts[0]), []
    gain = sum(map(_maximum, parts)) - _maximum(smaller)
    if gain < -1e-4 or (len(parts) == 1 and not _spanned(smaller, parts[0])):
        raise ValueError(
            "The fits are not nested: the larger cannot do all that the smaller does. Give it the "
            "same covariates and exposure, and more, or compare them by their aic."
        )
    statistic = 2 * gain if gain > 1e-9 else 0.0
    p_value = float(scipy.special.chdtrc(df, statistic))
    if len(parts) == 1 and (residual_df := _f_df(smaller, parts[0])):
        ratio = f_ratio(statistic / 2, df, smaller.n, residual_df)
        p_value = float(scipy.special.fdtrc(df, residual_df, ratio))
        notes.append(f"The p-value is that of F = {ratio:.5g} on {df} and {residual_df:g} degrees.")
    if boundary and len(parts) == 1 and statistic:
        # Half of the time the larger fit stays on the boundary, and has a parameter less.
        p_value = (p_value + (float(scipy.special.chdtrc(df - 1, statistic)) if df > 1 else 0)) / 2
        notes.append(
            "The smaller fit lies on a boundary of the larger, which the p-value allows for."
        )
    if boundary is None:
        notes.append(f"This holds only if the {smaller.family} fit is a special case of the other.")
    if irregular := next((part for part in parts if not part._regular), None):
        notes.append(f"The {irregular.family} fit is not regular, so the p-value is a rough guide.")
    return LikelihoodRatio(statistic, df, p_value, tuple(notes))
