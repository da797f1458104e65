"""Tests that a regression's terms are zero: of each coefficient, and of each term as a whole."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from genlearn.core.arrays import Floats
from genlearn.fits.exact import f_ratio

if TYPE_CHECKING:
    import polars as pl

    from genlearn.fits.regression import RegressionFit


def _root(fit: "RegressionFit", j: int, modified: bool) -> float:
    """The size of the likelihood root for the hypothesis that coefficient `j` is 0."""
    point, height = fit._region.restricted(fit._matrix[[j]])
    root = float(np.sqrt(2 * np.maximum(fit._top.log_likelihood - height, 0)))
    # At the estimate itself the modification is 0 / 0.
    if not (modified and root > 1e-3):
        return root
    better = fit._region.modified_root(fit._parameters[j].linked, point)
    better = root if np.isnan(better) else abs(better)
    return better if fit._sample.plain else min(better, root)


@np.errstate(all="ignore")
def p_values(fit: "RegressionFit", method: str) -> Floats:
    """For each coefficient, by the test that the limits of this method invert."""
    targets, is_term = fit._parameters, np.array([name in fit._designs for name, _ in fit._terms()])
    sandwich = method in ("sandwich", "bootstrap")
    estimates, errors, df = fit._delta_method([target.linked for target in targets], sandwich)
    found = 2 * scipy.special.stdtr(df, -abs(estimates / errors))
    automatic = method == "auto" and not fit._robust and fit._residual_df is None
    if fit._profiled and (automatic or method == "profile"):
        by_root = is_term & ~fit._is_quadratic(targets) if automatic else is_term
        for j in np.flatnonzero(by_root).tolist():
            root = _root(fit, j, automatic and fit._is_small)
            found[j] = found[j] if np.isnan(root) else 2 * scipy.special.ndtr(-root)
    return np.where(is_term, found, np.nan)


def _fall(fit: "RegressionFit", zeros: tuple[int, ...]) -> float:
    """What the log likelihood loses without these coefficients; or half of Wald's statistic."""
    if not zeros:
        return 0.0
    constraints = fit._matrix[list(zeros)]
    if not fit._robust and fit._residual_df is None:
        return fit._top.log_likelihood - fit._region.restricted(constraints)[1]
    estimates = fit._estimates[list(zeros)]
    covariance = fit.parameter_covariance[np.ix_(zeros, zeros)]
    units = np.sqrt(np.diagonal(covariance))
    correlation = covariance / np.outer(units, units)
    if not np.isfinite(correlation).all() or np.linalg.eigvalsh(correlation)[0] < 1e-12:
        return np.nan
    return float(estimates / units @ np.linalg.solve(correlation, estimates / units) / 2)


def _test(
    fit: "RegressionFit", tested: list[int], rest: float, gain: float
) -> tuple[str, float, Any]:
    """Its name, statistic and p-value. `rest` is the fall from the terms that contain this one."""
    df = len(tested)
    if fit._robust:
        # Hotelling's scaling, since the covariance is itself estimated on so many degrees.
        degrees = np.min(fit._delta_method([fit._parameters[j].linked for j in tested], True)[2])
        residual_df = max(float(degrees), df) - df + 1
        statistic = 2 * gain / df * residual_df / (residual_df + df - 1)
    elif fit._residual_df is not None:
        residual_df, statistic = fit._residual_df, 2 * gain / df
    elif fit._f_df is not None:
        residual_df, statistic = fit._f_df, f_ratio(gain, df, fit.n, fit._f_df, rest)
    else:
        return "chi_square", 2 * gain, scipy.special.chdtrc(df, 2 * gain)
    return "F", statistic, scipy.special.fdtrc(df, residual_df, statistic)


@np.errstate(all="ignore")
def anova(fit: "RegressionFit") -> "pl.DataFrame":
    import polars as pl

    rows = []
    for name, design in fit._designs.items():
        terms, first = design.basis.formula.terms, fit._top.objective.places[name].start
        owners = list(enumerate(design.basis.owners, first + design.intercept))
        for number, term in enumerate(terms):
            if tested := [j for j, owner in owners if owner == number]:
                higher = tuple(j for j, owner in owners if set(term) < set(terms[owner]))
                rest = _fall(fit, higher)
                gain = float(np.maximum(_fall(fit, (*higher, *tested)) - rest, 0))
                rows.append((name, ":".join(term), len(tested), *_test(fit, tested, rest, gain)))
    names = ["parameter", "term", "df", "test", "statistic", "p_value"]
    return pl.DataFrame(rows, names, orient="row")
