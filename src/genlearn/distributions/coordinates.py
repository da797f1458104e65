"""Unconstrained coordinates for a family's free parameters, and derivatives in them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.distributions.base import Member
from genlearn.distributions.newton import Derivatives, Expansion, differentiate

_Member = TypeVar("_Member", bound=Member)


class Coordinates:
    """The q ways to move a member of `family` that leave the `fixed` parameters alone.

    Steps are (..., q), where the leading axes are those of the parameters. They are always
    taken from the current member, so no digits are lost to large units.
    """

    def __init__(self, family: type[Member], fixed: Iterable[str] = ()) -> None:
        estimable, domains, held = family.estimable(), family.domains(), set(fixed)
        self.names = tuple(name for name in estimable if name not in held)
        self.domains = [domains[name] for name in self.names]
        self.unitless = np.array([domain.bounded for domain in self.domains], dtype=bool)
        directions = np.array(family._directions or np.eye(len(estimable)), dtype=np.float64)
        # Row a of `_basis` is what coordinate a does to the free parameters, and row a of
        # `_mixture` is the same move in terms of the family's own directions.
        if len(self.names) == len(estimable):
            self._basis, self._mixture = directions, None
        else:
            self._basis = np.eye(len(self.names))
            self._mixture = np.linalg.inv(directions)[[estimable.index(n) for n in self.names]]

    def values(self, at: Member) -> Floats:
        """The free parameters, (..., q)."""
        values = np.empty((*at.shape_of_parameters, len(self.names)))
        for a, name in enumerate(self.names):
            values[..., a] = getattr(at, name)
        return values

    def on_boundary(self, at: Member) -> Bools:
        """Which free parameters lie on an end of their domain, where no step moves them."""
        values = self.values(at)
        lows, highs = [d.low for d in self.domains], [d.high for d in self.domains]
        return np.asarray((values == lows) | (values == highs))

    @np.errstate(all="ignore")
    def drift(self, start: Member, at: Member) -> Floats:
        """How far each free parameter has moved on a logarithmic scale; 0 for a real one."""
        drift = np.zeros_like(self.values(at))
        for a in np.flatnonzero(self.unitless):
            name, scale = self.names[a], self.domains[a].unconstrained
            drift[..., a] = scale(getattr(at, name)) - scale(getattr(start, name))
        return drift

    def shifts(self, step: Floats) -> Floats:
        """What `step` adds to each free parameter on its own unconstrained scale."""
        return step @ self._basis

    @np.errstate(all="ignore")
    def moved(self, at: _Member, step: Floats) -> _Member:
        """The member one step away. Its parameters are not checked."""
        shifts = np.moveaxis(self.shifts(step), -1, 0)
        moves = zip(self.names, self.domains, shifts, strict=True)
        return at._with(**{name: d.moved(getattr(at, name), shift) for name, d, shift in moves})

    def _slopes(self, at: Member) -> Floats:
        slopes = self.values(at)
        for a, domain in enumerate(self.domains):
            slopes[..., a] = domain.slope(slopes[..., a])
        return slopes

    def jacobian(self, at: Member) -> Floats:
        """(..., q, q): the derivative of each free parameter (row) by each coordinate."""
        return np.where(self._basis.T == 0, 0.0, self._slopes(at)[..., None]) * self._basis.T

    def inverse_jacobian(self, at: Member) -> Floats:
        return np.asarray(np.linalg.inv(self._basis.T) / self._slopes(at)[..., None, :])

    @np.errstate(all="ignore")
    def differentiate(self, at: _Member, terms: Callable[[_Member], Floats]) -> Derivatives:
        """Finite differences of any log probabilities (n, ...) that depend on the member."""
        values = abs(self.values(at))
        guess = 3e-3 * np.where(self.unitless | (values == 0), 1.0, values)
        return differentiate(lambda step: terms(self.moved(at, step)), guess, self.unitless)

    @np.errstate(all="ignore")
    def derivatives(self, at: Member, x: Floats) -> Derivatives:
        """The score and Hessian of each value of `x` (n, ...), by formula where there is one."""
        exact = at._derivatives(x)
        if exact is None:
            return self.differentiate(at, lambda member: member._log_prob(x))
        return self.converted(exact)

    def converted(self, exact: Derivatives) -> Derivatives:
        """Derivatives along the family's own directions, as derivatives in these coordinates."""
        if self._mixture is None:
            return exact
        score, hessian = exact
        parts = [[(i, share) for i, share in enumerate(row) if share] for row in self._mixture]

        def second(a: int, b: int) -> Any:
            pairs = ((i, j, u * v) for i, u in parts[a] for j, v in parts[b])
            return sum(share * hessian[max(i, j)][min(i, j)] for i, j, share in pairs)

        first = [sum(share * score[i] for i, share in part) for part in parts]
        return first, [[second(a, b) for b in range(a + 1)] for a in range(len(parts))]

    @np.errstate(all="ignore")
    def expand(self, at: Member, x: Floats, weights: Floats | None = None) -> Expansion:
        """The log likelihood of each column of `x`, to second order.

        Cells that are empty or outside the family's support must have the weight 0.
        """
        return Expansion.of(at._log_prob(x), self.derivatives(at, x), weights)
