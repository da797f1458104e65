"""What the components' covariance matrices have in common."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.factors.normal.maxima import Maximiser

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
_WORDS = {"E": "equal", "V": "varying"}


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
        return sum(copies[own] * size for own, size in zip(self.code, sizes, strict=True) if d)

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
            own = np.ix_(np.arange(len(count)), *[kept] * (scatter.ndim - 1))
            count = count[own] if self.diagonal else count
            out[own] = solve(count, scatter[own], least[kept], None if near is None else near[own])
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
