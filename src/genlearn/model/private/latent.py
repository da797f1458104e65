"""Penalised least squares of a latent class model's marginals on noisy counts, by Adam."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats
from genlearn.mixture.factors.statistics import level_offsets
from genlearn.model.private.mechanisms import Noisy

Floats32 = NDArray[np.float32]
Columns = tuple[int, ...]

_CLASSES, _RATE = 256, 0.2
# Kullback and Leibler's divergence has an infinite slope at zero, and would fill every empty cell.
_SOFTENING = 2.0
# A table's mean squared error may be so many times its noise's, and its weight grow so far.
_DISCREPANCY, _MOST_EMPHASIS = 1.1, 30.0


@dataclass
class _Table:
    """Measured `shares` with the last column along the last axis, and their `precision`."""

    cells: list[slice]
    shares: Floats32
    precision: float
    emphasis: float = 1.0


class LatentClasses:
    """Equally likely classes, within each of which the columns are independent.

    `margins` are the columns' shares, from which the classes start. `shares` (cells, classes) has
    the columns end to end.
    """

    def __init__(self, margins: list[Floats], n_rows: float) -> None:
        self.widths = np.array([len(margin) for margin in margins])
        self.offsets, self.n_rows = level_offsets(self.widths), n_rows
        # The start is the same for every table, and is no part of the privacy noise.
        start = np.random.default_rng(0).standard_normal((self.offsets[-1], _CLASSES), np.float32)
        self._logits = np.log(np.concatenate(margins), dtype=np.float32)[:, None] + start / 2
        self._by_column = np.eye(len(margins), dtype=np.float32).repeat(self.widths, axis=1)
        self._tables: dict[Columns, _Table] = {}
        self._normalise()

    def _cells(self, columns: Columns) -> list[slice]:
        return [slice(self.offsets[j], self.offsets[j + 1]) for j in columns]

    def _normalise(self) -> None:
        # The floor keeps clear of denormal numbers, which are slow.
        odds = np.exp(np.maximum(self._logits, -16, out=self._logits))
        totals = self._by_column @ odds
        self._logits -= np.log(totals).repeat(self.widths, axis=0)
        self.shares: Floats32 = np.asarray(odds / totals.repeat(self.widths, axis=0))

    def observe(self, columns: Columns, noisy: Noisy) -> None:
        """Repeated counts of a table pool by their precisions."""
        counts = noisy.counts.reshape(self.widths[[*columns]])
        # With the widest column last, most of the work is a product of matrices.
        order = np.argsort(counts.shape, kind="stable")
        columns, counts = tuple(columns[at] for at in order), counts.transpose(order)
        shares = (counts / self.n_rows).astype(np.float32, "C").reshape(-1, counts.shape[-1])
        table = self._tables.setdefault(columns, _Table(self._cells(columns), shares, 0.0))
        table.precision += (precision := float(self.n_rows / noisy.sigma) ** 2)
        table.shares = table.shares + precision / table.precision * (shares - table.shares)

    def _leading(self, cells: list[slice]) -> Floats32:
        """The classes' joint shares of all but the last of two or three columns."""
        first = self.shares[cells[0]]
        return (
            first
            if len(cells) == 2
            else (first[:, None] * self.shares[cells[1]]).reshape(-1, _CLASSES)
        )

    def expected(self, columns: Columns) -> Floats32:
        """The model's counts for two or three columns, flattened."""
        cells = self._cells(columns)
        products = self._leading(cells) @ self.shares[cells[-1]].T
        return np.asarray(products.ravel() * (self.n_rows / _CLASSES))

    def _slopes(self) -> Floats32:
        """Of half the weighted squared errors by the shares, times the number of classes."""
        shares, slopes = self.shares, np.zeros_like(self.shares)
        margins = shares.mean(axis=1)
        for table in self._tables.values():
            weight, (*others, last) = table.precision * table.emphasis, table.cells
            if not others:
                slopes[last] += weight * (margins[last] - table.shares).T
                continue
            leading = self._leading(table.cells)
            errors = weight * (leading @ shares[last].T / _CLASSES - table.shares)
            slopes[last] += errors.T @ leading
            back = errors @ shares[last]
            if len(others) == 1:
                slopes[others[0]] += back
                continue
            first, second = others
            back = back.reshape(first.stop - first.start, -1, _CLASSES)
            slopes[first] += np.einsum("abk,bk->ak", back, shares[second])
            slopes[second] += np.einsum("abk,ak->bk", back, shares[first])
        return slopes

    def _reweigh(self) -> None:
        """Morozov's discrepancy principle: the penalty may cost a table no more than its noise."""
        for columns, table in self._tables.items():
            if len(columns) > 1:
                errors = self.expected(columns) / self.n_rows - table.shares.ravel()
                excess = float(np.mean(errors**2)) * table.precision / _DISCREPANCY
                table.emphasis = min(max(table.emphasis * excess**0.5, 1.0), _MOST_EMPHASIS)

    def refit(self, strength: float, steps: int) -> None:
        """The penalty is a softened divergence of each class from the margins.

        A column of more cells can take up more noise, and is held closer.
        """
        roots = np.sqrt(self.widths / 8, dtype=np.float32).repeat(self.widths)[:, None]
        penalty = np.float32(strength * self.n_rows) * roots
        mean, square = np.zeros((2, *self._logits.shape), np.float32)
        for step in range(1, steps + 1):
            ratios = self.shares / self.shares.mean(axis=1, keepdims=True)
            slopes = self._slopes() + penalty * np.log(ratios + _SOFTENING)
            slopes -= (self._by_column @ (slopes * self.shares)).repeat(self.widths, axis=0)
            slopes *= self.shares
            mean += 0.1 * (slopes - mean)
            square += 0.01 * (slopes**2 - square)
            unbiasing = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            rate = _RATE * unbiasing * min(2 * (1 - step / (steps + 1)), 1)
            self._logits -= rate * mean / (np.sqrt(square) + 1e-6)
            self._normalise()
        self._reweigh()
