"""A variogram: how far a level moves over a distance along an input, beyond the rows' own noise."""

import numpy as np

from genlearn.core.arrays import Floats

_SHORTEST_RUN, _MOST_RUNS = 4, 200
# The fit at the end of an input rests on about so many rows, and lags by half of them.
_LAST_ROWS = 40
# Longer distances have too few independent pairs, so the level is taken to go on as a random walk.
_LONGEST = 0.3


def wandering(x: Floats, y: Floats, distances: Floats) -> Floats:
    """The deviation of the level of `y`, so far past the ascending `x`, from its fit at their end.

    `x` spans 1. Levels are the means of runs of neighbouring rows.
    """
    length = max(len(x) // _MOST_RUNS, _SHORTEST_RUN)
    if (count := len(x) // length) < 8:
        return np.zeros(len(distances))
    places, runs = (line[-count * length :].reshape(count, length) for line in (x, y))
    places, levels = places.mean(axis=1), runs.mean(axis=1)
    noise = np.mean(np.diff(runs) ** 2) / length

    def variance(distance: float) -> float:
        later = places.searchsorted(places + min(distance, _LONGEST))
        first = np.flatnonzero(later < count)
        if not len(first):
            return 0.0
        moves, apart = (line[later[first]] - line[first] for line in (levels, places))
        excess = np.mean(moves**2) - noise * (1 + 2 * np.sqrt(3 / len(first)))
        return float(max(excess, 0) * distance / apart.mean())

    lag = min(_LAST_ROWS / 2 / len(x), _LONGEST)
    variances = [variance(distance + lag) if distance else 0.0 for distance in distances]
    return np.sqrt(np.maximum.accumulate(variances))
