"""Inner loops of the search for a mixture: k-means, and common principal axes."""

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel, step
from genlearn.core.kernels.vectors import LANES, lane_sum, load, splat, store


@step
def _distance(a: Floats, i: int, b: Floats, c: int) -> float:
    squares = splat(0.0, LANES)
    for j in range(0, a.shape[1], LANES):
        gap = load(a, (i, j), LANES) - load(b, (c, j), LANES)
        squares += gap * gap
    total: float = lane_sum(squares)
    return total


@kernel
def seed_centres(z: Floats, weights: Floats, draws: Floats, spread: bool, centres: Floats) -> None:
    """Choose rows as centres, each the best of a line of uniform `draws` (k, trials).

    With `spread` this is greedy k-means++. Without, all rows that are no centre yet are alike.
    """
    n = len(z)
    nearest, chances = np.empty(n), np.empty(n)
    for i in range(n):
        nearest[i] = np.inf
    for c in range(len(centres)):
        total = 0.0
        for i in range(n):
            total += weights[i] * (nearest[i] if spread and c else 1.0 * (nearest[i] > 0))
            chances[i] = total
        best, least = 0, np.inf
        for trial in range(draws.shape[1] if spread and c else 1):
            row, cost = 0, 0.0
            while row < n - 1 and chances[row] <= draws[c, trial] * total:
                row += 1
            for i in range(n if draws.shape[1] > 1 else 0):
                cost += weights[i] * min(nearest[i], _distance(z, i, z, row))
            if cost < least:
                best, least = row, cost
        for j in range(z.shape[1]):
            centres[c, j] = z[best, j]
        for i in range(n):
            nearest[i] = min(nearest[i], _distance(z, i, centres, c))


@kernel
def lloyd(z: Floats, weights: Floats, centres: Floats, rounds: int, nearest: Ints) -> None:
    """Move the centres `rounds` times to the mean of their rows, and give each row its nearest."""
    k, d = centres.shape
    for done in range(rounds + 1):
        sums, mass, changed = np.zeros((k, d)), np.zeros(k), False
        for i in range(len(z)):
            best, least = 0, np.inf
            for c in range(k):
                distance = _distance(z, i, centres, c)
                if distance < least:
                    best, least = c, distance
            changed |= done == 0 or nearest[i] != best
            nearest[i] = best
            mass[best] += weights[i]
            for j in range(0, d, LANES):
                line = load(sums, (best, j), LANES) + weights[i] * load(z, (i, j), LANES)
                store(sums, (best, j), line)
        if not changed:
            return
        for c in range(k):
            for j in range(d if mass[c] > 0 else 0):
                centres[c, j] = sums[c, j] / mass[c]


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
