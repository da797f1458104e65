"""`fit`: one family, by maximum likelihood."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.messages import warn
from genlearn.core.records import record
from genlearn.distributions import Univariate
from genlearn.distributions.base import checked, unchecked
from genlearn.distributions.families import MultivariateNormal, find_family
from genlearn.fits.censoring import Censored
from genlearn.fits.observations import Observations
from genlearn.fits.regression import fit_with_covariates
from genlearn.fits.result import Fit
from genlearn.fits.univariate import UnivariateFit, fit_column, fit_without_failures, single_values


def fit_observed(observations: Observations, family: type[Univariate], fixed: Any = None) -> Fit:
    """The fit of one family, with the observations' covariates and exposure if they have any."""
    if not observations.conditional:
        return fit_column(observations, family, fixed)
    return fit_with_covariates(observations, family, single_values(family, fixed))


def fit(
    x: Any,
    family: Any,
    *,
    weights: Any = None,
    fixed: Mapping[str, Any] | None = None,
    truncation: tuple[Any, Any] | None = None,
    covariates: Any = None,
    exposure: Any = None,
) -> Fit:
    """Fit `family`, a name or a class, to `x` by pure maximum likelihood.

    Raises ValueError, with the cause, where no estimate exists.

    Parameters
    ----------
    x : column or Censored
        SciPy's censored data serve too. For the multinomial and the multivariate normal, a table.
    family : name or class
    weights : array, optional
        Frequencies.
    fixed : mapping, optional
        Holds parameters at given values.
    truncation : (low, high), optional
        The range, ends included, outside which a value would never have been recorded. Each end
        is None, a number, or one number a row.
    covariates : table, or mapping from parameters to tables, optional
        Columns of numbers or categories, in which a parameter is linear on its unconstrained
        scale. A table alone acts on the location or mean, and otherwise on the scale or rate.
    exposure : column, optional
        For counts: the time or size that each row's rate or mean is proportional to.

    Examples
    --------
    >>> result = fit([2, 3, 1, 4, 0], "poisson")
    >>> result.params, round(result.stderr["rate"], 3)
    ({'rate': 2.0}, 0.632)
    >>> result = fit([2, 4, 5, 7], "poisson", covariates={"site": ["a", "a", "b", "b"]})
    >>> print(result.at({"site": "b"}).distribution.rate.round(6))
    6.0
    """
    chosen = find_family(family)
    result: Fit
    if issubclass(chosen, Univariate):
        given = Observations.read(x, weights, truncation, covariates, exposure, chosen.domains())
        result = fit_without_failures(given, chosen, fixed) or fit_observed(given, chosen, fixed)
    elif covariates is not None or exposure is not None:
        raise ValueError(f"The {chosen.name} family takes neither covariates nor exposure.")
    elif truncation is not None or isinstance(x, Censored):
        raise ValueError(f"The {chosen.name} family takes neither truncation nor censoring.")
    elif issubclass(chosen, MultivariateNormal):
        from genlearn.fits.multivariate import fit_normal

        result = fit_normal(x, weights, fixed)
    else:
        from genlearn.fits.multivariate import fit_shares

        result = fit_shares(x, chosen, weights, fixed)
    if not result.converged:
        warn(f"The {result.family} fit did not converge. {' '.join(result.notes)}")
    return result


@record("fit")
@dataclass(frozen=True, eq=False)
class SavedFit:
    """A fit as what it was made from. Its intervals need the values, and all else follows.

    `family` is a class, or the name of a family of vectors, whose `inputs` are rows and weights.
    `estimates` start the search again, so that it ends at the same maximum.
    """

    family: Any
    fixed: dict[str, Any]
    inputs: Any
    estimates: dict[str, Any] | None
    column: str | None
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, fit: Fit) -> "SavedFit":
        if fit._inputs is None:
            raise ValueError("This fit was pickled without its values. Fit it again to save it.")
        family, params = checked(type(fit.distribution)), fit.distribution.params
        free = {label.partition("[")[0] for label in fit.free}
        fixed = {name: value for name, value in params.items() if name not in free}
        if not issubclass(family, Univariate):
            if isinstance(levels := fit._inputs[0], list) and fixed:
                fixed = {"probabilities": dict(zip(levels, params["probabilities"], strict=True))}
            return cls(family.name, fixed, fit._inputs, None, fit.column, fit._remarks)
        resumes = isinstance(fit, UnivariateFit) and fit.converged
        return cls(
            family, fixed, fit._inputs, params if resumes else None, fit.column, fit._remarks
        )

    def restored(self) -> Fit:
        given, family, fixed = self.inputs, self.family, self.fixed
        result: Fit
        if not isinstance(given, Observations):
            result = fit(given[0], family, weights=given[1], fixed=fixed)
        elif self.estimates is None:
            result = fit_without_failures(given, family, fixed) or fit_observed(
                given, family, fixed
            )
        else:
            start = {name: np.atleast_1d(value) for name, value in self.estimates.items()}
            result = fit_column(given, family, fixed, unchecked(family)(**start))
        return dataclasses.replace(result, column=self.column, _remarks=self.remarks)
