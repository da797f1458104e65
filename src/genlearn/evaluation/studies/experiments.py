"""What a study repeats, and what theory expects of the estimates, even under a wrong family.

A fit approaches the member with the greatest expected log likelihood under the truth, which is the
nearest in Kullback-Leibler divergence. That is a weighted fit to the nodes of a quadrature rule.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Floats
from genlearn.core.messages import show, suggest
from genlearn.distributions import Distribution, Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families import (
    Categorical,
    Multinomial,
    MultivariateNormal,
    find_family,
)
from genlearn.distributions.likelihood.maximum import Maximum, estimate_columns, fixed_values
from genlearn.distributions.likelihood.members import irregularity
from genlearn.distributions.newton import inverse_information
from genlearn.distributions.quadrature import nodes

# A limit that moves by `_DRIFT` when tails of this probability are cut off does not exist.
_TAIL, _DRIFT = 1e-11, 0.03


def _population(truth: Univariate, family: type[Univariate]) -> tuple[Floats, Floats]:
    """Ascending values, and their probabilities."""
    if family.smooth or truth.support.whole:
        x, weights = nodes(truth)
    else:
        # A kink in the likelihood is placed no more exactly than the nodes are spaced.
        z = np.linspace(-8, 8, 2**15 + 1)
        x, weights = truth.quantile(scipy.special.ndtr(z)), np.exp(-(z**2) / 2)
    order = np.argsort(x)
    order = order[weights[order] > 0]
    return x[order], weights[order] / weights.sum()


def _nearest(x: Floats, weights: Floats, family: type[Univariate], fixed: Any) -> Maximum:
    shares = weights / weights.sum()
    return estimate_columns(x[:, None], family, weights=shares[:, None], fixed=fixed)


@np.errstate(all="ignore")
def limit_of(
    truth: Univariate, family: type[Univariate], fixed: Any
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """The estimates' limits, their sandwich variances for one value, and what to say of them."""
    x, weights = _population(truth, family)
    inside = family.support.contains(x)
    if not inside.any() or family.support.whole > truth.support.whole:
        raise ValueError(
            f"The {family.name} family cannot be fitted to draws from {truth}: its values must be "
            f"{family.support.description}."
        )
    notes = [
        f"This {family.name} fit cannot reach the truth, so the Cramér-Rao bound does not apply."
    ]
    if (outside := weights[~inside].sum()) > 1e-9:
        notes.append(
            f"About {100 * outside:.2g}% of the values are not {family.support.description}, and "
            "a sample that holds one fails."
        )
    x, weights = x[inside], weights[inside]
    body = (weights.cumsum() > _TAIL) & (weights[::-1].cumsum()[::-1] > _TAIL)
    tops = _nearest(x, weights, family, fixed), _nearest(x[body], weights[body], family, fixed)
    limits, cut = (np.concatenate(list(top.params.values())) for top in tops)
    errors, cut_errors = (np.concatenate(list(top.stderr(sandwich=True).values())) for top in tops)
    # A location has no size of its own, and is judged by the spread of the values.
    spread = np.where(tops[0].coordinates.unitless, 0.0, np.ptp(truth.quantile([0.25, 0.75])))
    # Quadrature leaves such dust where symmetry says 0.
    limits[abs(limits) < 1e-8 * spread] = 0.0
    settled = (limits == cut) | (abs(limits - cut) <= _DRIFT * (abs(cut) + spread))
    normal = settled & (abs(errors - cut_errors) <= _DRIFT * cut_errors)
    # At a kink the curvature is the truth's density, which a sandwich of scores cannot see.
    normal &= family.smooth and tops[0].distribution._irregularity() is None
    for name, limit, found, usual in zip(tops[0].params, limits, settled, normal, strict=True):
        if found:
            shape = "" if usual else " Neither Fisher nor sandwich intervals apply to it."
            notes.append(
                f"The estimate of {name} converges to {limit:.6g}, which stands for its truth."
                + shape
            )
        else:
            notes.append(f"The estimate of {name} has no limit, so it has no bias or miss rate.")
    return np.where(settled, limits, np.nan), np.where(normal, errors**2, np.nan), tuple(notes)


class Estimates(NamedTuple):
    """Each is (q, replicates), with NaN where there is none. Errors are standard errors."""

    values: Floats
    errors: Floats | None = None
    sandwich: Floats | None = None


class Experiment(ABC):
    """Samples from `truth`, and q numbers to estimate from each, called `names`.

    The estimates should approach `targets`, and their variances `variances / size`. That is the
    Cramér-Rao bound if the fitted family is `correct`. NaN says that theory gives no figure, and
    `notes` say why. The parameters `held` are not estimated. One draw takes `width` cells.
    """

    truth: Any
    family: str
    names: tuple[str, ...]
    targets: Floats
    variances: Floats
    correct = True
    held: tuple[str, ...] = ()
    width = 1
    notes: tuple[str, ...] = ()

    def draw(self, size: int, count: int, rng: np.random.Generator) -> Any:
        """`count` samples, along the second axis."""
        return self.truth.sample((size, count), rng=rng)

    @abstractmethod
    def maximize(self, samples: Any) -> Estimates:
        """The maximum likelihood estimate from each sample."""

    def entries(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        """Parameters as the family has them, under `names`."""
        return params

    def by_name(self, option: str, given: Any) -> Floats:
        """A positive number for each of `names`; NaN for those that a mapping leaves out."""
        named = given if isinstance(given, Mapping) else dict.fromkeys(self.names, given)
        for name, value in named.items():
            if name not in self.names:
                raise ValueError(
                    f"{option} names {show(name)}, which is not estimated. "
                    f"{suggest(name, self.names)}"
                )
            if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
                raise ValueError(f"{option} must be a number above 0, not {show(value)}.")
        return np.array([named.get(name, np.nan) for name in self.names], dtype=np.float64)


def _boundary_note(name: str, value: float) -> str:
    return (
        f"{name} = {value:g} lies on a boundary, where the Cramér-Rao bound and Wald intervals "
        "do not apply."
    )


def _both_errors(top: Maximum) -> tuple[Floats, Floats]:
    """What `top.stderr` gives without and with the sandwich, from one pass instead of four."""
    at, coordinates, x = top.distribution, top.coordinates, top.sample.x
    held, q = coordinates.on_boundary(at), len(coordinates.names)
    score, hessian = coordinates.derivatives(at, x)
    information, scatter = np.empty((2, x.shape[1], q, q))
    for a, b in zip(*np.tril_indices(q), strict=True):
        curvature, *pair = np.broadcast_arrays(hessian[a][b], score[a], score[b], x)[:3]
        free = ~(held[:, a] | held[:, b])
        information[:, a, b] = information[:, b, a] = np.where(free, -curvature.sum(axis=0), a == b)
        scatter[:, a, b] = scatter[:, b, a] = np.where(free, np.einsum("nm,nm->m", *pair), 0)
    jacobian = np.where(held[:, :, None] | held[:, None, :], 0.0, coordinates.jacobian(at))
    half = jacobian @ inverse_information(information)
    fisher, sandwich = (
        np.einsum("mab,mab->am", half, matrix) for matrix in (jacobian, half @ scatter)
    )
    return np.where(held.T, np.nan, fisher**0.5), np.where(held.T, np.nan, sandwich**0.5)


class _OneNumber(Experiment):
    def __init__(self, truth: Univariate, family: type[Univariate], fixed: Any) -> None:
        inherited = {name: truth.params[name] for name in family.known() if name in truth.params}
        usable = isinstance(fixed, Mapping | None)
        self.fixed = fixed_values(family, inherited | dict(fixed or {}) if usable else fixed)
        self.truth, self.fitted, self.family = truth, family, family.name
        self.names, self.held = Coordinates(family, self.fixed).names, tuple(self.fixed)
        if truth.shape_of_parameters or any(map(np.ndim, self.fixed.values())):
            raise ValueError("Each parameter must be one number. Study one distribution at a time.")
        if not self.names:
            raise ValueError("Every parameter is fixed, which leaves nothing to estimate.")
        self.correct = family.name == truth.name and all(
            truth.params[name] == value for name, value in self.fixed.items()
        )
        if self.correct:
            self.targets = np.array([truth.params[name] for name in self.names])
            self.variances, self.notes = self._bound()
        else:
            self.targets, self.variances, self.notes = limit_of(truth, family, self.fixed)

    def _bound(self) -> tuple[Floats, tuple[str, ...]]:
        truth, none = self.truth, np.full(len(self.names), np.nan)
        if (reason := irregularity(truth, Coordinates(self.fitted, self.fixed))) is not None:
            return none, ("The family is not regular, so the bound does not apply.", reason)
        held = Coordinates(self.fitted, self.fixed).on_boundary(truth)
        if held.any():
            return none, (_boundary_note(self.names[held.argmax()], self.targets[held.argmax()]),)
        free = [truth.estimable().index(name) for name in self.names]
        # With its end fixed, an irregular family has information about the other parameters.
        with np.errstate(all="ignore"):
            information = np.array(truth._information(), dtype=np.float64)
        bound = np.diagonal(inverse_information(information[np.ix_(free, free)]))
        if np.isnan(bound).any():
            return none, ("The information matrix is singular, so the bound does not apply.",)
        return bound, ()

    def maximize(self, samples: Floats) -> Estimates:
        top = estimate_columns(samples, self.fitted, fixed=self.fixed)
        values = np.array(list(top.params.values()))
        if np.isnan(self.variances).all():
            return Estimates(values)
        return Estimates(values, *_both_errors(top))


def _averages(terms: Floats) -> tuple[Floats, Floats]:
    """The means of `terms` (size, replicates, q), and their sandwich errors."""
    return terms.mean(axis=0).T, np.sqrt(terms.var(axis=0).T / len(terms))


class _Shares(Experiment):
    held = ("trials",)

    def __init__(self, truth: Categorical | Multinomial) -> None:
        if np.ndim(trials := truth.params.get("trials", 1.0)):
            raise ValueError("trials must be one number. Study one distribution at a time.")
        self.truth, self.family, self.trials = truth, truth.name, float(trials)
        self.targets, self.width = truth.probabilities, len(truth.probabilities)
        self.levels = getattr(truth, "levels", range(self.width))
        self.names = tuple(f"probabilities[{level}]" for level in self.levels)
        inside = (self.targets > 0) & (self.targets < 1)
        self.variances = np.where(inside, self.targets * (1 - self.targets) / self.trials, np.nan)
        self.notes = tuple(
            _boundary_note(self.names[a], self.targets[a]) for a in np.flatnonzero(~inside)
        )

    def maximize(self, samples: Any) -> Estimates:
        if isinstance(self.truth, Categorical):
            samples = np.stack([samples == level for level in self.levels], axis=-1)
        shares, sandwich = _averages(samples / self.trials)
        variances = shares * (1 - shares) / (len(samples) * self.trials)
        return Estimates(shares, np.sqrt(variances), sandwich)

    def entries(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        if "probabilities" not in params:
            return params
        return dict(zip(self.names, params["probabilities"], strict=True))


class _JointlyNormal(Experiment):
    def __init__(self, truth: MultivariateNormal) -> None:
        self.truth, self.family, self.pairs = truth, truth.name, np.triu_indices(len(truth.mean))
        named = self.entries(truth.params)
        self.names, self.targets = tuple(named), np.array(list(named.values()))
        self.variances, self.width = self._unit_variances(truth.covariance), len(named)

    def _unit_variances(self, covariance: Floats) -> Floats:
        (i, j), variances = self.pairs, np.diagonal(covariance, axis1=-2, axis2=-1)
        return np.concatenate(
            [variances, variances[..., i] * variances[..., j] + covariance[..., i, j] ** 2], -1
        )

    def maximize(self, samples: Floats) -> Estimates:
        (i, j), (size, _, d) = self.pairs, samples.shape
        centred = samples - samples.mean(axis=0)
        products = centred[..., i] * centred[..., j]
        values, sandwich = _averages(np.concatenate([samples, products], axis=-1))
        covariance = np.einsum("nra,nrb->rab", centred, centred) / size
        errors = np.sqrt(self._unit_variances(covariance).T / size)
        # So few rows lie in a plane, where the likelihood has no maximum.
        return Estimates(values if size > d else values * np.nan, errors, sandwich)

    def entries(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        named = dict(params)
        for a, value in enumerate(named.pop("mean", ())):
            named[f"mean[{a}]"] = value
        if "covariance" in named:
            values = np.asarray(named.pop("covariance"))
            named |= {f"covariance[{a}, {b}]": values[a, b] for a, b in np.transpose(self.pairs)}
        return named


def experiment_on(truth: Any, family: Any = None, fixed: Any = None) -> Experiment:
    """Fitting `family`, by default its own, to samples from `truth`."""
    if not isinstance(truth, Distribution):
        raise ValueError(
            "The truth must be a distribution with its parameters, such as "
            f"gl.Gamma(shape=2, rate=1), not {show(truth)}."
        )
    fitted = type(truth) if family is None else find_family(family)
    if isinstance(truth, Univariate) and issubclass(fitted, Univariate):
        return _OneNumber(truth, fitted, fixed)
    if fitted is not type(truth) or fixed:
        raise ValueError(
            "Another family, or fixed parameters, can be studied only among families of one "
            f"number. This is {fitted.name} fitted to {truth.name}."
        )
    if isinstance(truth, MultivariateNormal):
        return _JointlyNormal(truth)
    assert isinstance(truth, Categorical | Multinomial)
    return _Shares(truth)
