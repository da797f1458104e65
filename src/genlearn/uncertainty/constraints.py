"""How the matrices of a constrained covariance form can move.

Write a matrix as A exp(W) diag(values * exp(s)) exp(-W) A', with its axes A, a stretch s for each
axis, and a skew-symmetric W with a turn for each pair of axes. In these coordinates every form is
a linear subspace: components share a volume, a shape or their turns, or have their own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.factors.normal.base import NormalFactor
from genlearn.factors.normal.maxima import Maximiser


@dataclass(frozen=True, eq=False)
class Constraint:
    """For the entries `[first, second]` of each of the factor's matrices, one after another."""

    factor: NormalFactor
    first: Ints
    second: Ints

    @cached_property
    def _entries(self) -> tuple[Bools, Ints, Ints]:
        """Which entries are of columns that vary, and their places among those columns."""
        varying = self.factor.varying
        used, places = varying[self.first] & varying[self.second], np.cumsum(varying) - 1
        return used, places[self.first[used]], places[self.second[used]]

    @cached_property
    def _spectra(self) -> tuple[Floats, Floats]:
        matrices = self.factor.matrices(np.flatnonzero(self.factor.varying))
        code, axes = self.factor.form.code, np.eye(matrices.shape[1])
        if code[2] == "V":
            axes = np.linalg.eigh(matrices)[1]
        elif code[2] == "E":
            axes = Maximiser(code, np.array([0, len(matrices)])).common_axes(matrices)
        axes = np.broadcast_to(axes, matrices.shape)
        return np.diagonal(axes.mT @ matrices @ axes, axis1=1, axis2=2), axes

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(0 if self.factor.form.diagonal else self._spectra[0].shape[1], 1)

    def _subspace(self, c: int) -> Floats:
        """Matrix `c`'s stretches and turns, from the form's free parameters."""
        k, d = self._spectra[0].shape
        own = np.eye(d + len(self._pairs[0]))
        parts = own[:, :d].sum(axis=1, keepdims=True), own[:, 1:d] - own[:, :1], own[:, d:]
        copies = {"I": np.ones(0), "E": np.ones(1), "V": np.eye(k)[c]}
        letters = self.factor.form.code
        return np.hstack([np.kron(copies[a], part) for a, part in zip(letters, parts, strict=True)])

    def basis(self) -> Floats:
        """(entries, free parameters): the first derivatives."""
        (used, i, j), (a, b), blocks = self._entries, self._pairs, []
        for c, (values, axes) in enumerate(zip(*self._spectra, strict=True)):
            left, right = axes[i], axes[j]
            turns = (values[b] - values[a]) * (left[:, a] * right[:, b] + left[:, b] * right[:, a])
            moves = np.hstack([left * right * values, turns]) @ self._subspace(c)
            blocks.append(np.zeros((len(used), moves.shape[1])))
            blocks[-1][used] = moves
        return np.vstack(blocks)

    def curvature(self, gradient: Floats) -> Floats:
        """The entries' second derivatives, weighted by the log likelihood's slope in each.

        At a constrained maximum those slopes are not zero, so this is part of the information.
        """
        (used, i, j), (a, b), total = self._entries, self._pairs, []
        lines = gradient.reshape(-1, len(used))[:, used]
        for c, (values, axes) in enumerate(zip(*self._spectra, strict=True)):
            half, each = np.zeros(axes.shape), np.eye(len(values))
            half[i, j] = lines[c] / 2
            slope = axes.T @ (half + half.T) @ axes
            skew = each[a, :, None] * each[b, None] - each[b, :, None] * each[a, None]
            turns = (slope @ skew - skew @ slope)[:, a, b] * (values[b] - values[a])
            cross = 2 * slope[a, b, None] * (each[b] - each[a]) * values
            stretches = np.diag(np.diagonal(slope) * values)
            own = np.block([[stretches, cross.T], [cross, turns + turns.T]])
            subspace = self._subspace(c)
            total.append(subspace.T @ own @ subspace)
        return np.asarray(np.sum(total, axis=0))
