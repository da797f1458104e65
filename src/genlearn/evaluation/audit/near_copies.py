"""Near copies of a few people, by nearest-neighbour distance ratios and a sequential test.

A row is a near copy if it lies far nearer to a person than anybody else does. New people do that
too, as often as the real and held-out ones do to each other. That is Good and Turing's argument,
and makes every person a control, and not just the holdout.
"""

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.evaluation.audit.neighbours import Metric
from genlearn.evaluation.audit.recurrence import TOLERATED

# At greater ratios one row may count for several people.
_NEAR = 2 / 3
_PEOPLE_A_PIECE, _MOST_PIECES = 20, 50
# The shares of the closest pairs that might be copies, if any are.
_ALTERNATIVES = np.array([[0.97], [0.7]])


def _evidence(found: Floats, controls: Floats, odds: float) -> tuple[float, float]:
    """The greatest likelihood ratio against a close pair having these `odds` of being `found`.

    Also the ratio of distances up to which it counts. By Ville's inequality, its reciprocal is a
    p-value wherever one stops. Each control counts `TOLERATED` times.
    """
    cuts, usual = np.unique(np.append(found, 0)), odds / (1 + odds)
    hits, misses = (np.sort(ratios).searchsorted(cuts, "right") for ratios in (found, controls))
    shares = usual + (1 - usual) * _ALTERNATIVES
    logs = hits * np.log(shares / usual) + TOLERATED * misses * np.log((1 - shares) / (1 - usual))
    ratios = np.exp(np.clip(logs, -500, 500)).mean(axis=0)
    return float(ratios.max()), float(cuts[ratios.argmax()])


def near_copies(
    people: Floats, n_real: int, other: Floats, widths: Ints
) -> tuple[float, float, float]:
    """The share of real people with a near copy, that share by chance, and a p-value.

    Each table has one row a person. The first `n_real` of `people` are real, and the rest held out.
    """
    # Exact ranks would space the people evenly, so that only other rows could come close to them.
    metric = Metric(people, widths, int(np.clip(len(people) // _PEOPLE_A_PIECE, 1, _MOST_PIECES)))
    numbers = np.arange(len(people))
    peer, next_peer = metric.two_nearest(people, people, (numbers, numbers)).T
    to_other = ratio(metric.nearest(people, other), peer, np.inf)
    # Two people who are near each other are one event, which each of them sees.
    to_peers = np.sort(ratio(peer, next_peer, np.inf))[::2]
    found, controls = to_other[:n_real], np.append(to_other[n_real:], to_peers)
    # Equal rows have a test of their own, and those that chance gives would drown the near ones.
    found, controls = (each[(each > 0) & (each < _NEAR)] for each in (found, controls))
    n_pairs = len(people) * (len(people) - 1) / 2 + (len(people) - n_real) * len(other)
    odds = n_real * len(other) / n_pairs
    evidence, cut = _evidence(found, controls, odds)
    chance = (controls <= cut).sum() * odds
    return float((found <= cut).sum() / n_real), float(chance / n_real), min(1 / evidence, 1.0)
