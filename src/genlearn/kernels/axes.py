"""Axes that several covariance matrices have in common."""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel


@kernel
def turn_axes(bounds: Ints, weights: Floats, matrices: Floats, axes: Floats) -> None:
    """Lower the sum of `weights[c, i] * matrices[c, i, i]` by a sweep of Jacobi rotations.

    The matrices from `bounds[m]` are given along the columns of `axes[m]`, and turn with them.
    Each pair of axes turns by its best angle, so that badly scaled columns slow nothing down.
    """
    d = matrices.shape[1]
    for m in range(len(axes)):
        for i in range(d):
            for j in range(i):
                # At the angle t, the sum is a constant less along * cos(2t) + across * sin(2t).
                along = across = 0.0
                for c in range(bounds[m], bounds[m + 1]):
                    gap = weights[c, j] - weights[c, i]
                    along += gap * (matrices[c, i, i] - matrices[c, j, j]) / 2
                    across += gap * matrices[c, i, j]
                if across == 0:
                    continue
                angle = np.arctan2(across, along) / 2
                cos, sin = np.cos(angle), np.sin(angle)
                for a in range(d):
                    u, v = axes[m, a, i], axes[m, a, j]
                    axes[m, a, i], axes[m, a, j] = cos * u + sin * v, cos * v - sin * u
                for c in range(bounds[m], bounds[m + 1]):
                    for a in range(d):
                        u, v = matrices[c, a, i], matrices[c, a, j]
                        matrices[c, a, i], matrices[c, a, j] = cos * u + sin * v, cos * v - sin * u
                    for a in range(d):
                        u, v = matrices[c, i, a], matrices[c, j, a]
                        matrices[c, i, a], matrices[c, j, a] = cos * u + sin * v, cos * v - sin * u
