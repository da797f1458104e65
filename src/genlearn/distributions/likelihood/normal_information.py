"""The score and the observed information of a multivariate normal, from rows with missing cells.

Parameters are in one order throughout: the d means, then the covariance's upper triangle row by
row. `rows` is (n, d) with NaN for missing cells, and `weights` is (n,) or None.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions.families.multivariate_normal import paired_products
from genlearn.distributions.families.special import LOG_2PI
from genlearn.distributions.newton import Expansion, inverse_information

_CHUNK_CELLS = 2**21


class _Chunk(NamedTuple):
    """Rows in order of their pattern of missing cells, whose runs begin at `starts`.

    Each pattern's `precision` is that of its observed cells, with zeros elsewhere, and a row's
    `pull` is that matrix times the row's deviation from the mean.
    """

    weights: Floats
    starts: np.typing.NDArray[np.intp]
    precision: Floats
    pull: Floats
    log_likelihood: float
    places: np.typing.NDArray[np.intp]

    def scores(self) -> Floats:
        (i, j), pull = np.triu_indices(self.pull.shape[1]), self.pull
        expected = self.precision[:, i, j].repeat(np.diff(self.starts, append=len(pull)), axis=0)
        return np.hstack([pull, np.where(i == j, 0.5, 1.0) * (pull[:, i] * pull[:, j] - expected)])


def _chunks(
    rows: Floats, weights: Floats | None, mean: Floats, covariance: Floats
) -> Iterator[_Chunk]:
    n, d = rows.shape
    weights = np.ones(n) if weights is None else weights
    order, size = np.lexsort(np.packbits(np.isnan(rows), axis=1).T), max(_CHUNK_CELLS // d**2, 1)
    spread = np.sqrt(np.diagonal(covariance))
    unit = np.outer(spread, spread)
    for start in range(0, n, size):
        part = order[start : start + size]
        seen = ~np.isnan(rows[part])
        is_first = np.append(True, (seen[1:] != seen[:-1]).any(axis=1))
        pattern, both = is_first.cumsum() - 1, seen[is_first, :, None] & seen[is_first, None, :]
        correlation = np.where(both, covariance / unit, np.eye(d))
        precision = np.linalg.inv(correlation) * both / unit
        centred = np.where(seen, rows[part] - mean, 0.0)
        pull = np.einsum("nab,nb->na", precision[pattern], centred)
        constant = np.linalg.slogdet(correlation)[1][pattern] + seen @ (
            LOG_2PI + 2 * np.log(spread)
        )
        total = -weights[part] @ (constant + (pull * centred).sum(axis=1)) / 2
        yield _Chunk(weights[part], np.flatnonzero(is_first), precision, pull, float(total), part)


def expansion(rows: Floats, weights: Floats | None, mean: Floats, covariance: Floats) -> Expansion:
    """The log likelihood of the observed cells, with its score and Hessian."""
    d = len(mean)
    i, j = np.triu_indices(d)
    share = np.where(i == j, 0.5, 1.0)
    value, score, information = 0.0, np.zeros(d + len(i)), np.zeros((d + len(i),) * 2)
    for members, starts, precision, pull, log_likelihood, _ in _chunks(
        rows, weights, mean, covariance
    ):
        weighted = members[:, None] * pull
        total = np.add.reduceat(weighted, starts)
        squares = np.add.reduceat(weighted[:, :, None] * pull[:, None, :], starts)
        expected = np.add.reduceat(members, starts)[:, None, None] * precision
        cross = np.tensordot(precision, total, (0, 0))
        value += log_likelihood
        score += np.r_[total.sum(axis=0), share * (squares - expected).sum(axis=0)[i, j]]
        information[:d, :d] += expected.sum(axis=0)
        information[:d, d:] += share * (cross[:, i, j] + cross[:, j, i])
        information[d:, d:] += paired_products(precision, squares - expected / 2)
    information[d:, :d] = information[:d, d:].T
    return Expansion(np.array(value), score, -information)


def observed_information(
    rows: Floats, weights: Floats | None, mean: Floats, covariance: Floats
) -> Floats:
    return -expansion(rows, weights, mean, covariance).hessian


def standard_errors(
    rows: Floats, weights: Floats | None, mean: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    """Of the maximum likelihood `mean` (d,) and `covariance` (d, d); NaN if singular."""
    d, variance = len(mean), np.diagonal(covariance)
    if not np.isnan(rows).any():
        n = len(rows) if weights is None else weights.sum()
        return np.sqrt(variance / n), np.sqrt((np.outer(variance, variance) + covariance**2) / n)
    inverse = inverse_information(observed_information(rows, weights, mean, covariance))
    return unpacked(np.sqrt(np.diagonal(inverse)), d)


def row_scores(rows: Floats, mean: Floats, covariance: Floats) -> Floats:
    """Each row's score, (n, parameters)."""
    scores = np.empty((len(rows), len(packed(mean, covariance))))
    for chunk in _chunks(rows, None, mean, covariance):
        scores[chunk.places] = chunk.scores()
    return scores


def score_scatter(rows: Floats, weights: Floats | None, mean: Floats, covariance: Floats) -> Floats:
    """The weighted sum of each row's score times itself."""
    scatter = np.zeros((len(packed(mean, covariance)),) * 2)
    for chunk in _chunks(rows, weights, mean, covariance):
        score = chunk.scores()
        scatter += score.T @ (chunk.weights[:, None] * score)
    return scatter


def packed(mean: Floats, covariance: Floats) -> Floats:
    return np.concatenate([mean, covariance[np.triu_indices(len(mean))]])


def unpacked(flat: Floats, d: int) -> tuple[Floats, Floats]:
    i, j = np.triu_indices(d)
    matrix = np.empty((d, d))
    matrix[i, j] = matrix[j, i] = flat[d:]
    return flat[:d].copy(), matrix
