"""The 14 covariance forms of Celeux and Govaert (1995), with their M steps and variance floors.

A matrix is a volume, times a shape of determinant 1, along some axes. Where these have no joint
closed form they are maximised in turn, starting from the last estimate, so that EM still climbs.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.records import record
from genlearn.distributions.normal_densities import symmetric, whiten
from genlearn.mixture.kernels.search import turn_axes


def reaches(covariance: Floats, least: Floats) -> Bools:
    """Whether some direction's variance is at or below the floor, which has zeros for constants."""
    excess = covariance - np.diag(least)
    at_floor = (np.diagonal(excess, axis1=1, axis2=2) <= 0) & (least > 0)
    return np.asarray(np.isnan(whiten(excess)[1]) | at_floor.any(axis=1))


def floored(covariance: Floats, least: Floats) -> Floats:
    """Raise the eigenvalues that are below the floor, which is the constrained maximum."""
    if not least.all():
        covariance = covariance * np.outer(least > 0, least > 0)
    if (low := reaches(covariance, least)).any():
        unit = np.outer(np.sqrt(least), np.sqrt(least))
        values, vectors = np.linalg.eigh(ratio(covariance[low], unit))
        raised = (vectors * np.maximum(values, 1.0)[:, None]) @ vectors.mT
        covariance[low] = symmetric(raised) * unit
    return covariance


# Turns of the partial maxima. From the last estimate one will do, since EM repeats it.
_WARM_TURNS, _COLD_TURNS = 1, 4
# A component's own spread is kept this far below the floor, only so that it has a logarithm.
_BELOW = 1e-3
_LEAST_WEIGHT = 1e-12


def _size(spread: Floats) -> Floats:
    """The geometric mean of each matrix's eigenvalues, or of each line of variances."""
    if spread.ndim == 2:
        return np.asarray(np.exp(np.log(spread).mean(axis=1)))
    return np.asarray(np.exp(2 * whiten(spread)[1] / spread.shape[1]))


def _each(values: Floats, like: Floats) -> Floats:
    return values.reshape(-1, *[1] * (like.ndim - 1))


@dataclass(frozen=True, eq=False)
class Maximiser:
    """For one or more mixtures, of which mixture `m` has the components from `bounds[m]`."""

    code: str
    bounds: Ints

    @cached_property
    def _mixture(self) -> Ints:
        return np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))

    def _sums(self, array: Floats) -> Floats:
        return np.asarray(np.add.reduceat(array, self.bounds[:-1]))

    def total(self, array: Floats) -> Floats:
        """For each component, the sum over its mixture."""
        return self._sums(array)[self._mixture]

    def _weights(self, count: Floats) -> Floats:
        """An empty component keeps a trace of weight, which changes no other's estimate."""
        return np.maximum(count, _LEAST_WEIGHT * float(count.max()))

    def _scaled(self, count: Floats, unconstrained: Floats, volumes: Floats, turns: int) -> Floats:
        """The variances along given axes, or the matrices, nearest to the `unconstrained` ones."""
        weights, code = _each(count, unconstrained), self.code[:2]
        if code[1] == "I":
            # Spheres of equal volume come pooled.
            return np.asarray(
                unconstrained.mean(axis=1, keepdims=True).repeat(unconstrained.shape[1], axis=1)
            )
        if code == "EE":
            return self.total(weights * unconstrained) / self.total(weights)
        if code == "EV":
            sizes = _each(_size(unconstrained), unconstrained)
            return unconstrained * (self.total(weights * sizes) / self.total(weights) / sizes)
        if code == "VV":
            return unconstrained
        for _ in range(2 * turns):
            shape = self._sums(unconstrained * _each(count / volumes, unconstrained))
            inverse = 1 / shape if unconstrained.ndim == 2 else np.linalg.inv(shape)
            volumes = (
                (unconstrained * inverse[self._mixture]).reshape(len(unconstrained), -1).sum(axis=1)
            )
            volumes /= unconstrained.shape[1]
        return shape[self._mixture] * _each(volumes, unconstrained)

    def _rescaled(self, count: Floats, unconstrained: Floats, near: Floats | None) -> Floats:
        volumes = (
            np.ones(len(unconstrained)) if near is None or self.code[:2] != "VE" else _size(near)
        )
        return self._scaled(
            count, unconstrained, volumes, _COLD_TURNS if near is None else _WARM_TURNS
        )

    def variances(
        self, count: Floats, scatter: Floats, least: Floats, near: Floats | None
    ) -> Floats:
        """`count` (k, d) has the weight of the observed cells."""
        rows = self._weights(count.max(axis=1))[:, None]
        usual = ratio(self.total(scatter), self.total(count))
        # Missing cells add what the last estimate expects of them, which is EM once more.
        expected = ratio(scatter, count, usual) if near is None else near
        unconstrained = np.maximum((scatter + (rows - count) * expected) / rows, _BELOW * least)
        return self._rescaled(rows[:, 0], unconstrained, near)

    def covariances(
        self, count: Floats, scatter: Floats, least: Floats, near: Floats | None
    ) -> Floats:
        rows = self._weights(count)
        unconstrained = scatter / rows[:, None, None]
        if (empty := count < rows).any():
            pooled = self.total(scatter) / self.total(rows)[:, None, None]
            unconstrained[empty] = pooled[empty]
        unconstrained = floored(unconstrained, _BELOW * least)
        if self.code in ("VEE", "EVV"):
            # These two keep their form under any units, and are exact only in comparable ones.
            unit = np.outer(np.sqrt(least), np.sqrt(least))
            near = None if near is None else near / unit
            return np.asarray(self._rescaled(rows, unconstrained / unit, near) * unit)
        tiny = _BELOW * least.min()
        if self.code[2] == "V":
            values, axes = np.linalg.eigh(unconstrained)
            variances = self._rescaled(rows, np.maximum(values, tiny), near)
        else:
            variances, axes = self._along_common_axes(rows, unconstrained, tiny, near)
        return symmetric((axes * variances[:, None]) @ axes.mT)

    def common_axes(self, covariance: Floats) -> Floats:
        """Those of each mixture's matrices. Unequal weights keep mirror images from cancelling."""
        place = np.arange(len(covariance)) - self.bounds[self._mixture]
        return np.asarray(
            np.linalg.eigh(self._sums(covariance / _each(place + np.e, covariance)))[1]
        )

    def _along_common_axes(
        self, count: Floats, unconstrained: Floats, tiny: float, near: Floats | None
    ) -> tuple[Floats, Floats]:
        axes = self.common_axes(unconstrained * count[:, None, None] if near is None else near)
        turned = axes[self._mixture].mT @ unconstrained @ axes[self._mixture]

        def variances() -> Floats:
            along = np.maximum(np.diagonal(turned, axis1=1, axis2=2), tiny)
            return self._rescaled(count, along, None)

        for _ in range(_COLD_TURNS if near is None else _WARM_TURNS):
            turn_axes(self.bounds, count[:, None] / variances(), turned, axes)
        return variances(), axes[self._mixture]


CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
_WORDS = {"E": "equal", "V": "varying"}


@record("form")
@dataclass(frozen=True)
class Form:
    """One of the forms of Celeux and Govaert (1995), under mclust's `code`.

    Its letters say whether volume, shape and orientation are Equal, Variable or the Identity.
    """

    code: str

    def __post_init__(self) -> None:
        if self.code not in CODES:
            raise ValueError(f"There is no covariance form {self.code!r}.")

    @property
    def shared(self) -> bool:
        """Whether one matrix serves all components."""
        return "V" not in self.code

    @property
    def diagonal(self) -> bool:
        return self.code[2] == "I"

    @property
    def plain(self) -> bool:
        """Whether the entries of its matrices are free parameters."""
        return self.code in ("VVV", "EEE", "VVI", "EEI")

    @property
    def alone(self) -> "Form":
        """The simplest form that is the same for one component."""
        return Form(self.code.replace("V", "E"))

    @property
    def meaning(self) -> str:
        """
        >>> Form("VEI").meaning
        'varying volume, equal shape, along the axes'
        """
        volume, shape, turn = (_WORDS.get(letter) for letter in self.code)
        if shape is None:
            return f"spheres of {volume} volume"
        last = f"{turn} orientation" if turn else "along the axes"
        return f"{volume} volume, {shape} shape, {last}"

    def n_matrices(self, k: int) -> int:
        return 1 if self.shared else k

    def n_parameters(self, k: int, d: int) -> int:
        copies, sizes = {"I": 0, "E": 1, "V": k}, (1, d - 1, d * (d - 1) // 2)
        return sum(
            copies[letter] * size for letter, size in zip(self.code, sizes, strict=True) if d
        )

    def total(self, array: Floats) -> Floats:
        """What is behind each matrix, from what each component has."""
        return array.sum(axis=0, keepdims=True) if self.shared else array

    def pooled(self, count: Floats, scatter: Floats) -> tuple[Floats, Floats]:
        return self.total(count), self.total(scatter)

    def _maximiser(self, k: int) -> Maximiser:
        return Maximiser(self.code, np.array([0, k]))

    def estimate(
        self, count: Floats, scatter: Floats, least: Floats, near: Floats | None
    ) -> Floats:
        """The M step, from what `pooled` gives and any pseudo-rows, for matrices or variances.

        A plain form gives 0 where there is no weight. The others leave out the columns whose
        `least` variance is 0, and do no worse than `near`, the last estimate.
        """
        if self.plain:
            return ratio(scatter, count.reshape(count.shape + (1,) * (scatter.ndim - count.ndim)))
        maximiser = self._maximiser(len(count))
        solve = maximiser.variances if self.diagonal else maximiser.covariances
        near = None if near is None else near[: len(count)]
        if least.all():
            return solve(count, scatter, least, near)
        out, kept = np.zeros_like(scatter), np.flatnonzero(least)
        if len(kept):
            block = np.ix_(np.arange(len(count)), *[kept] * (scatter.ndim - 1))
            count = count[block] if self.diagonal else count
            out[block] = solve(
                count, scatter[block], least[kept], None if near is None else near[block]
            )
        return out


@dataclass(frozen=True)
class SideBySide(Form):
    """Separate mixtures of one form, of which mixture `m` has the components from `bounds[m]`.

    Every component has a matrix of its own, even if it equals its neighbour's.
    """

    bounds: Ints = field(compare=False)

    def n_matrices(self, k: int) -> int:
        return k

    @cached_property
    def _of_all(self) -> Maximiser:
        return Maximiser(self.code, self.bounds)

    def total(self, array: Floats) -> Floats:
        return self._of_all.total(array) if self.shared else array

    def _maximiser(self, k: int) -> Maximiser:
        return self._of_all


VVV, EEE, VVI, EEI = map(Form, ("VVV", "EEE", "VVI", "EEI"))


def plain_form(shared: bool, diagonal: bool = False) -> Form:
    return (EEI if shared else VVI) if diagonal else (EEE if shared else VVV)
