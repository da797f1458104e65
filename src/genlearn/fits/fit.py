"""`fit`: one family, by maximum likelihood."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.messages import warn
from genlearn.core.records import fields_of, record
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.base import checked, unchecked
from genlearn.distributions.families import find_family
from genlearn.fits.arguments import Arguments
from genlearn.fits.censoring import Censored
from genlearn.fits.observations import (
    Observations,
    are_fractional,
    read_weights,
)
from genlearn.fits.regression import RegressionFit, fit_with_covariates
from genlearn.fits.result import Fit
from genlearn.fits.rounding import as_rounded
from genlearn.fits.univariate import UnivariateFit, fit_column, fit_without_failures, single_values


def fit_observed(
    observations: Observations, family: type[Univariate], fixed: Any = None, *, brief: bool = False
) -> Fit:
    """The fit of one family, with the observations' covariates and exposure if they have any."""
    if not observations.conditional:
        running = fit_without_failures(observations, family, fixed)
        return running or fit_column(observations, family, fixed, brief=brief)
    return fit_with_covariates(observations, family, single_values(family, fixed))


def _fit_whole_rows(given: Arguments, family: type[Distribution]) -> Fit:
    from genlearn.fits.multivariate import fit_vectors

    if given.named_covariates or not (given.covariates is given.exposure is given.cluster is None):
        raise ValueError(
            f"The {family.name} family takes neither covariates, exposure nor clusters."
        )
    if given.truncation is not None or isinstance(given.x, Censored):
        raise ValueError(f"The {family.name} family takes neither truncation nor censoring.")
    weights = None if given.weights is None else read_weights(given.weights, len(given.weights))
    sampled = weights is not None and (given.sampled or are_fractional(weights))
    return fit_vectors(given.x, family, weights, given.fixed, sampled)


def fit(
    x: Any,
    family: Any,
    *,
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
) -> Fit:
    """Fit `family`, a name or a class, to `x` by pure maximum likelihood.

    Raises ValueError, with the cause, where no estimate exists.

    Parameters
    ----------
    x : column, Censored or formula
        A formula such as "time ~ age * sex" takes its columns from `data`. SciPy's censored data
        serve too. For the multinomial and the multivariate normal, a table.
    family : name or class
    data : table, optional
        With it, any argument that is a column may be a column's name.
    observed : column, optional
        True or 1 where a value is exact, and false or 0 where it is right-censored.
    event : value, optional
        The code in `observed` that marks an exact value. Without `observed`, the value of `x` that
        counts as 1, where all others count as 0.
    weights : column, optional
        Frequencies. Weights that are not whole are taken for sampling weights.
    sampling_weights : column, optional
        Inverse probabilities of being sampled, in any unit. Errors are then robust.
    cluster : column, optional
        Groups within which rows may depend on each other. Errors are then robust to that.
    fixed : mapping, optional
        Holds parameters at given values. A binomial's trials may be a column.
    truncation : (low, high), optional
        The range, ends included, outside which a value would never have been recorded. Each end
        is None, a number, or one number a row.
    covariates : table, or mapping from parameters to tables, optional
        Columns of numbers or categories, in which a parameter is linear on its unconstrained
        scale. A table alone acts on the location or mean, and otherwise on the scale or rate.
        With `data`, names or a formula such as "~ sex" may stand for a table.
    exposure : column, optional
        For counts: the time or size that each row's rate or mean is proportional to.

    Notes
    -----
    Rows with an empty value or covariate are left out, and the result's `notes` counts them.
    Columns are matched by position. Among covariates, dates count in days, and a category's first
    level in sorted order is its base. A fixed parameter has no error, and does not count toward
    AIC.

    A mixture's parameters are `weight_1`, `shape_1` and so on. Its `distribution` has `weights` and
    `components`, which ascend by median. It is the best of several local maxima whose components
    each rest on more than about four values. A zero-inflated family adds the parameter `zero`, and
    calls its own mean and variance `component_mean` and `component_variance`.

    A shifted Weibull of shape 2 or less has only profile limits, and a generalised Pareto or
    extreme value of shape -0.5 or less has none. Where the likelihood levels off, as under heavy
    truncation, a profile limit is the end of the domain. Singular information gives a warning and
    no errors.

    The result's `goodness_of_fit` has the tests "anderson_darling" and "kolmogorov_smirnov", for
    counts "chi_square", and under right-censoring "kaplan_meier". Give values that are rounded to
    significant digits as `Censored` intervals. Its `anova` tests by F for least squares, for robust
    fits and in small samples of location and scale, and otherwise by the likelihood ratio.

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
    if issubclass(chosen, Univariate):
        given.spread_trials()
        result = fit_observed(Observations.read(given, chosen.domains()), chosen, given.fixed)
    else:
        result = _fit_whole_rows(given, chosen)
    if not result.converged:
        warn(f"The {result.family} fit did not converge. {' '.join(result.notes)}")
    return result


@record("rival_fit", rounding=">0")
@dataclass(frozen=True, eq=False)
class SavedRival:
    """The fields in which a rival's `SavedFit` differs from that of the fit that beat it."""

    family: Any
    fixed: dict[str, Any]
    estimates: dict[str, Any] | None
    rounding: float | None

    @classmethod
    def of(cls, fit: Fit) -> "SavedRival":
        saved = SavedFit.of(fit)
        return cls(saved.family, saved.fixed, saved.estimates, saved.rounding)


@record("fit", rounding=">0", squares="n >=0")
@dataclass(frozen=True, eq=False)
class SavedFit:
    """A fit as what it was made from. Its intervals need the values, and all else follows.

    `family` is a class, or the name of a family of vectors, whose `inputs` are rows and weights.
    `estimates` start the search again, so that it ends at the same maximum. `rounding` is the step
    by which a ranking scored it, and `squares` are those of the rows' sampling weights.
    """

    family: Any
    fixed: dict[str, Any]
    inputs: Observations | tuple[Any, Floats]
    estimates: dict[str, Any] | None
    column: str | None
    remarks: tuple[str, ...]
    rounding: float | None = None
    squares: Floats | None = None
    rivals: tuple[SavedRival, ...] = ()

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
            return cls(
                family.name, fixed, fit._inputs, None, fit.column, fit._remarks, None, fit._squares
            )
        if isinstance(fit, RegressionFit):
            fixed = fit._top.objective.fixed
        estimates = params if isinstance(fit, UnivariateFit) and fit.converged else None
        saved = cls(family, fixed, fit._inputs, estimates, fit.column, fit._remarks, fit._rounding)
        return dataclasses.replace(saved, rivals=tuple(map(SavedRival.of, fit._rivals)))

    def restored(self) -> Fit:
        given, family, fixed = self.inputs, self.family, self.fixed
        result: Fit
        if not isinstance(given, Observations):
            from genlearn.fits.multivariate import fit_vectors

            if self.rivals:
                raise ValueError("In a fit, only a family of one number can have rivals.")
            result = fit_vectors(given[0], find_family(family), given[1], fixed, sampled=False)
            if self.squares is not None and self.squares.shape != np.shape(given[1]):
                raise ValueError("In a fit, squares must have an entry for each weight.")
            result = dataclasses.replace(result, _squares=self.squares)
        elif not (isinstance(family, type) and issubclass(family, Univariate)):
            raise ValueError("In a fit to one number, the family must be one of a number.")
        elif self.estimates is None:
            result = fit_observed(given, family, fixed)
        else:
            start = {name: np.atleast_1d(value) for name, value in self.estimates.items()}
            result = fit_column(given, family, fixed, unchecked(family)(**start))
        result = as_rounded(result, self.rounding)
        rivals = tuple(
            dataclasses.replace(self, rivals=(), **fields_of(rival)).restored()
            for rival in self.rivals
        )
        return dataclasses.replace(
            result, column=self.column, _remarks=self.remarks, _rivals=rivals
        )
