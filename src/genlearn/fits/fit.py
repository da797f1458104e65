"""`fit`: one family, by maximum likelihood."""

from collections.abc import Mapping
from typing import Any

from genlearn.core.messages import warn
from genlearn.distributions import Univariate
from genlearn.distributions.families import MultivariateNormal, find_family
from genlearn.fits.censoring import Censored
from genlearn.fits.observations import Observations
from genlearn.fits.result import Fit
from genlearn.fits.univariate_fit import fit_column


def fit(
    x: Any,
    family: Any,
    *,
    weights: Any = None,
    fixed: Mapping[str, Any] | None = None,
    truncation: tuple[Any, Any] | None = None,
) -> Fit:
    """Fit `family`, a name or a class, to `x` by pure maximum likelihood.

    Raises ValueError, with the cause, where no estimate exists.

    Parameters
    ----------
    x : column or Censored
        For the multinomial and the multivariate normal, a table.
    family : name or class
    weights : array, optional
        Frequencies.
    fixed : mapping, optional
        Holds parameters at given values.
    truncation : (low, high), optional
        The range, ends included, outside which a value would never have been recorded. Each end
        is None, a number, or one number a row.

    Examples
    --------
    >>> result = fit([2, 3, 1, 4, 0], "poisson")
    >>> result.params, round(result.stderr["rate"], 3)
    ({'rate': 2.0}, 0.632)
    """
    chosen = find_family(family)
    result: Fit
    if issubclass(chosen, Univariate):
        result = fit_column(Observations.read(x, weights, truncation), chosen, fixed)
    elif truncation is not None or isinstance(x, Censored):
        raise ValueError(f"The {chosen.name} family takes neither truncation nor censoring.")
    elif issubclass(chosen, MultivariateNormal):
        from genlearn.fits.normal_fit import fit_normal

        result = fit_normal(x, weights, fixed)
    else:
        from genlearn.fits.shares_fit import fit_shares

        result = fit_shares(x, chosen, weights, fixed)
    if not result.converged:
        warn(f"The {result.family} fit did not converge. {' '.join(result.notes)}")
    return result
