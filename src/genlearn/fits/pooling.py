"""Rubin's rules, which pool one analysis over several completed tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy

from genlearn.core.arrays import Floats, ratio
from genlearn.core.messages import show, show_all
from genlearn.core.options import require_level, require_number
from genlearn.table.decoding import Values, table_of
from genlearn.table.frames import as_table, backend_of, is_loaded


def _by_name(row: Any) -> Any:
    """A pandas series, or a frame of one row such as Polars' means, as a mapping."""
    if hasattr(row, "columns") and len(row) == 1:
        return dict(zip(row.columns, row.to_numpy()[0], strict=True))
    return row.to_dict() if is_loaded("pandas", "Series", row) else row


def _library(estimates: Any) -> str:
    first = estimates[0] if isinstance(estimates, list | tuple) else estimates
    if any(is_loaded("pandas", kind, first) for kind in ("Series", "DataFrame")):
        return "pandas"
    library = backend_of(estimates).library
    return "polars" if library == "numpy" else library


def _numbers(values: Any, option: str) -> tuple[Floats, list[Any] | None]:
    """The values as an array with a line for each draw, and the terms' names if they have any."""
    if isinstance(values, list | tuple):
        values = [_by_name(row) for row in values]
        if values and isinstance(values[0], dict):
            values = {name: [row.get(name) for row in values] for name in values[0]}
    if isinstance(values, dict):
        values = as_table(values).native
    names = list(values.columns) if hasattr(values, "columns") else None
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"{option} must be numbers, with a row for each draw and equally many in each."
        ) from None
    if not np.isfinite(array).all():
        draw = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0][0]
        raise ValueError(
            f"{option} has an empty or infinite value in draw {draw}, counting from 0. Every "
            "draw must give every term."
        )
    return (array[:, None] if array.ndim == 1 else array), names


def _read(estimates: Any, variances: Any) -> tuple[Floats, Floats, list[Any] | None]:
    means, names = _numbers(estimates, "estimates")
    within, theirs = _numbers(variances, "variances")
    if means.ndim != 2 or len(means) < 2:
        raise ValueError(
            f"estimates has the shape {means.shape}, but pooling needs a row for each of at "
            "least 2 draws, and a column for each term."
        )
    if within.shape == (*means.shape, means.shape[1]):
        within = np.diagonal(within, axis1=1, axis2=2)
    if within.shape != means.shape:
        raise ValueError(
            f"variances has the shape {within.shape}, and estimates {means.shape}. Give a "
            "variance for each estimate."
        )
    if names and theirs:
        if set(names) != set(theirs):
            raise ValueError(
                f"estimates has the terms {show_all(names)}, but variances {show_all(theirs)}. "
                "Name them alike."
            )
        within = within[:, [theirs.index(name) for name in names]]
    if (within < 0).any():
        raise ValueError(f"variances holds {show(within.min())}. Give squared standard errors.")
    return means, within, names


def pool(
    estimates: Any, variances: Any = None, level: float = 0.95, df: float | None = None
) -> Any:
    """Pool the results of one analysis of several completed tables, by Rubin's rules.

    Parameters
    ----------
    estimates : list of fits; or array or table, draws x terms
        The results of `gl.fit` or of statsmodels, one for each completed table. Otherwise a row of
        estimates for each, or a plain list for one term.
    variances : array or table, draws x terms, optional
        The squared standard errors, unless fits are given. Covariance matrices serve too.
    level : float
        The confidence of the intervals.
    df : float, optional
        The analysis's degrees of freedom had the table no gaps, such as rows less terms for a
        regression. It brings in Barnard and Rubin's correction for small samples. Fits know theirs.

    Returns
    -------
    table
        A row for each term: estimate, stderr, df, low, high and missing_information, which is the
        share of information that the gaps cost. Named terms come first, in a column term. It is
        of Polars, unless `estimates` or its rows are of another library. Fits also get a p_value,
        and those of `gl.fit` the parameter and term of their `summary`.

    Examples
    --------
    >>> pooled = pool([1.9, 2.1, 2.3], [0.04, 0.05, 0.03], df=40)
    >>> [round(pooled[name][0], 2) for name in ("estimate", "stderr", "df")]
    [2.1, 0.31, 4.46]
    """
    require_level(level)
    if df is not None and df != np.inf:
        require_number("df", df, 0)
        if df == 0:
            raise ValueError("df must be above 0: an analysis with none has no standard errors.")
    if variances is not None:
        means, within, names = _read(estimates, variances)
        return _table(names, _rubin(means, within, level, df), _library(estimates))
    fits = list(estimates) if isinstance(estimates, Iterable) else []
    if fits and all(is_loaded("genlearn.fits.result", "Fit", fit) for fit in fits):
        return _pool_fits(fits, level, df)
    if not (fits and all(hasattr(fit, "params") and hasattr(fit, "bse") for fit in fits)):
        raise ValueError("pool takes a list of fits, or else estimates and their variances.")
    _require_alike([list(getattr(fit.params, "index", range(len(fit.params)))) for fit in fits])
    means, within, names = _read([fit.params for fit in fits], [fit.bse**2 for fit in fits])
    figures = _rubin(means, within, level, df or getattr(fits[0], "df_resid", None))
    return _table(names, figures | {"p_value": _p_values(figures)}, _library([fits[0].params]))


def _require_alike(terms: list[list[Any]]) -> None:
    for draw, theirs in enumerate(terms):
        if odd := set(theirs) ^ set(terms[0]):
            raise ValueError(
                f"Only one of the fits 0 and {draw} has {show_all(sorted(map(str, odd)))}. Fit the "
                "same model to every draw, and merge levels that some draws lack."
            )


def _pool_fits(fits: list[Any], level: float, df: float | None) -> Any:
    """On the unconstrained scales, where estimates are nearest to normal."""
    import polars as pl

    first = fits[0]
    _require_alike([[fit.family, *fit._labels()] for fit in fits])
    linked = [(fit._labels(), *fit._linked()) for fit in fits]
    means, within, _ = _read(
        [dict(zip(labels, estimates, strict=True)) for labels, estimates, _ in linked],
        [dict(zip(labels, errors**2, strict=True)) for labels, _, errors in linked],
    )
    figures = _rubin(means, within, level, df or first._complete_df)
    terms = first._summary_terms()
    p_values = np.where([term is None for _, term in terms], np.nan, _p_values(figures))
    for j, domain in enumerate(first._domains()):
        for name in ("estimate", "low", "high"):
            figures[name][j] = domain.constrained(figures[name][j])
        figures["stderr"][j] *= domain.slope(figures["estimate"][j])
    names = pl.DataFrame(terms, {"parameter": pl.String, "term": pl.String}, orient="row")
    return names.hstack(pl.DataFrame(figures | {"p_value": p_values}, nan_to_null=True))


def _p_values(figures: dict[str, Floats]) -> Floats:
    size = abs(ratio(figures["estimate"], figures["stderr"], np.inf))
    return np.asarray(2 * scipy.special.stdtr(figures["df"], -size))


def _rubin(means: Floats, within: Floats, level: float, df: float | None) -> dict[str, Floats]:
    m, estimate = len(means), means.mean(axis=0)
    added = (1 + 1 / m) * (means - means[0]).var(axis=0, ddof=1)
    total = within.mean(axis=0) + added
    owed = ratio(added, total)
    # Degrees of freedom add as reciprocals, which also serves where either is infinite.
    inverse = owed**2 / (m - 1)
    if df is not None and df != np.inf:
        inverse += ratio(df + 3, (df + 1) * df * (1 - owed), np.inf)
    freedom, stderr = ratio(1.0, inverse, np.inf), np.sqrt(total)
    extent = np.where(freedom > 0, scipy.special.stdtrit(freedom, (1 + level) / 2), np.inf) * stderr
    return {
        "estimate": estimate,
        "stderr": stderr,
        "df": freedom,
        "low": estimate - extent,
        "high": estimate + extent,
        "missing_information": owed + (1 - owed) * 2 / (freedom + 3),
    }


def _table(names: list[Any] | None, figures: dict[str, Floats], library: str) -> Any:
    terms = {"term": Values(np.arange(len(names)), tuple(map(str, names)))} if names else {}
    columns = terms | {name: Values(values) for name, values in figures.items()}
    return table_of(columns, library)
