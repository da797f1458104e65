"""Penalised least squares of a latent class model's marginals on noisy counts, by Adam."""

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats
from genlearn.mixture.factors.statistics import level_offsets
from genlearn.model.private.mechanisms import Noisy

Singles = NDArray[np.float32]
Columns = tuple[int, ...]

_CLASSES, _RATE = 256, 0.2


class LatentClasses:
    """Equally likely classes, within each of which the columns are independent.

    `margins` are the columns' shares, from which the classes start and toward which they shrink.
    """

    def __init__(self, margins: list[Floats], n_rows: float) -> None:
        self.widths = np.array([len(margin) for margin in margins])
        self.offsets, self.n_rows = level_offsets(self.widths), n_rows
        size = self.offsets[-1]
        self._log_margins = np.log(np.concatenate(margins), dtype=np.float32)[:, None]
        # The start is the same for every table, and is no part of the privacy noise.
        start = np.random.default_rng(0).standard_normal((size, _CLASSES), np.float32)
        self._logits = self._log_margins + 0.5 * start
        self._by_column = np.eye(len(margins), dtype=np.float32).repeat(self.widths, axis=1)
        self._singles = np.zeros((2, size), np.float32)
        self._pairs = np.zeros((2, size, size), np.float32)
        self._triples: list[tuple[list[slice], float, Singles]] = []
        self._normalise()

    def _cells(self, columns: Columns) -> list[slice]:
        return [slice(self.offsets[j], self.offsets[j + 1]) for j in columns]

    def _normalise(self) -> None:
        # The floor keeps clear of denormal numbers, which are slow.
        odds = np.exp(np.maximum(self._logits, -16, out=self._logits))
        totals = self._by_column @ odds
        self._logits -= np.log(totals).repeat(self.widths, axis=0)
        self.shares: Singles = odds / totals.repeat(self.widths, axis=0)

    def observe(self, columns: Columns, noisy: Noisy) -> None:
        """Repeated counts pool by their precision. Their sums are kept with those precisions."""
        precision = (self.n_rows / noisy.sigma) ** 2
        shares = noisy.counts.reshape(self.widths[list(columns)]) / self.n_rows
        terms = precision * np.stack([np.ones_like(shares), shares]).astype(np.float32)
        cells = self._cells(columns)
        if len(cells) == 1:
            self._singles[:, cells[0]] += terms
        elif len(cells) == 2:
            self._pairs[:, cells[0], cells[1]] += terms
            self._pairs[:, cells[1], cells[0]] += terms.transpose(0, 2, 1)
        else:
            self._triples.append((cells, precision, terms[1].reshape(-1, shares.shape[2])))

    def expected(self, columns: Columns) -> Singles:
        """The model's counts for two or three columns, flattened."""
        first, *middle, last = (self.shares[cells] for cells in self._cells(columns))
        k = last.shape[1]
        for shares in middle:
            first = (first[:, None] * shares).reshape(-1, k)
        return np.asarray((first @ last.T).ravel() * (self.n_rows / k))

    def _slopes(self) -> Singles:
        """Of half the squared standardised errors by the shares, times the number of classes."""
        shares, k = self.shares, self.shares.shape[1]
        slopes = (self._pairs[0] * (shares @ shares.T / k) - self._pairs[1]) @ shares
        slopes += (self._singles[0] * shares.mean(axis=1) - self._singles[1])[:, None]
        for (a, b, c), precision, weighted in self._triples:
            both = (shares[a, None] * shares[b]).reshape(-1, k)
            errors = both @ shares[c].T * (precision / k) - weighted
            slopes[c] += errors.T @ both
            back = (errors @ shares[c]).reshape(a.stop - a.start, -1, k)
            slopes[a] += np.einsum("abk,bk->ak", back, shares[b])
            slopes[b] += np.einsum("abk,ak->bk", back, shares[a])
        return np.asarray(slopes)

    def refit(self, strength: float, steps: int) -> None:
        """The penalty is each class's divergence from the margins.

        A column of more cells can take up more noise, and is held closer.
        """
        roots = np.sqrt(self.widths / 8, dtype=np.float32).repeat(self.widths)[:, None]
        penalty = np.float32(strength * self.n_rows) * roots
        mean, square = np.zeros((2, *self._logits.shape), np.float32)
        for step in range(1, steps + 1):
            margins = np.log(self.shares.mean(axis=1, keepdims=True))
            slopes = self._slopes() + penalty * (self._logits - margins)
            slopes -= (self._by_column @ (slopes * self.shares)).repeat(self.widths, axis=0)
            slopes *= self.shares
            mean += 0.1 * (slopes - mean)
            square += 0.01 * (slopes**2 - square)
            unbiasing = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            rate = _RATE * unbiasing * min(2 * (1 - step / (steps + 1)), 1)
            self._logits -= rate * mean / (np.sqrt(square) + 1e-6)
            self._normalise()
