"""k-means, from which mixtures start. Rows are padded with zeros to whole vectors."""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.vectors import LANES, lane_sum, load, splat, store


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
