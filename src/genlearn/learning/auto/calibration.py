"""The weights and offsets of a blend, from its voters' opinions of rows that they never saw."""

from typing import NamedTuple

import numpy as np

from genlearn.core import Bools, Floats, Ints

# A normal prior on each weight and offset keeps small tables from overfitting them.
_WEIGHT_MEAN, _WEIGHT_PRECISION, _OFFSET_PRECISION = 0.02, 16.0, 2.0


def calibrate(
    opinions: Floats, observed: Floats, labels: Ints, weights: Floats, log_priors: Floats
) -> tuple[Floats, Floats]:
    """Minimise the log-loss over voters' weights, none negative, and classes' offsets.

    `opinions` is (voters, classes, n), and `observed` is each row's share of observed cells. The
    problem is convex, so the answer does not depend on the start.
    """
    from scipy.optimize import minimize

    m, n_classes, n = opinions.shape
    flat, truth = opinions.reshape(m, n_classes * n), (labels, np.arange(n))
    centre = np.concatenate([np.full(m, _WEIGHT_MEAN), np.zeros(n_classes)])
    precision = np.repeat([_WEIGHT_PRECISION, _OFFSET_PRECISION], [m, n_classes])

    def cost(point: Floats) -> tuple[float, Floats]:
        scores = (point[:m] @ flat).reshape(n_classes, n) + log_priors[:, None]
        scores += point[m:, None] * observed
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        residual = odds * (weights / total)
        residual[truth] -= weights
        gradient = np.concatenate([flat @ residual.ravel(), residual @ observed])
        pull = precision * (point - centre)
        loss = weights @ (np.log(total) - scores[truth]) + pull @ (point - centre) / 2
        return float(loss), gradient + pull

    start = np.concatenate([np.full(m, 1 / m), np.zeros(n_classes)])
    bounds = [(0.0, None)] * m + [(None, None)] * n_classes
    options = {"maxiter": 100, "ftol": 1e-7}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return best[:m], best[m:]


class HeldOutOpinions(NamedTuple):
    """The arguments of `calibrate` for some rows, with the numbers of those `rows`."""

    opinions: Floats
    observed: Floats
    labels: Ints
    weights: Floats
    log_priors: Floats
    rows: Ints

    def part(self, chosen: Bools) -> "HeldOutOpinions":
        by_row = self.observed[chosen], self.labels[chosen], self.weights[chosen]
        return HeldOutOpinions(
            self.opinions[:, :, chosen], *by_row, self.log_priors, self.rows[chosen]
        )

    def calibrated(self) -> tuple[Floats, Floats]:
        return calibrate(*self[:5])

    def loss(self, weights: Floats, offsets: Floats) -> float:
        """The mean log-loss of that blend."""
        scores = np.tensordot(weights, self.opinions, 1) + self.log_priors[:, None]
        scores += offsets[:, None] * self.observed
        losses = np.logaddexp.reduce(scores) - scores[self.labels, np.arange(len(self.labels))]
        return float(np.average(losses, weights=self.weights))
