"""Columns that are nearly linear in others, found by the sweep operator."""

from collections.abc import Iterator

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.rules.base import deviations


def column_sets(missing: Bools) -> list[tuple[int, ...]]:
    """For each column, as many others as leave enough rows in which all are observed."""
    sometimes_missing = np.flatnonzero(missing.any(axis=0))
    whole = np.flatnonzero(~missing.any(axis=0)).tolist()
    sets = {tuple(whole)}
    for j in sometimes_missing:
        rows, chosen = ~missing[:, j], list(whole)
        counts = missing[rows][:, sometimes_missing].sum(axis=0)
        for other in sometimes_missing[np.argsort(counts, kind="stable")].tolist():
            left = rows & ~missing[:, other]
            if other == j or left.sum() >= 2 * len(chosen) + 20:
                rows, chosen = left, [*chosen, other]
        sets.add(tuple(sorted(chosen)))
    return sorted(
        (places for places in sets if len(places) > 1), key=lambda places: (len(places), places)
    )


def dependent_columns(x: Floats, tight: float) -> Iterator[list[int]]:
    """Each column that those before it fix but for `tight` of its spread, after those it needs."""
    z = (x - x.mean(axis=0)) / deviations(x)
    swept, basis = z.T @ z / len(z), np.zeros(x.shape[1], bool)
    for k in range(x.shape[1]):
        left = max(swept[k, k], 1e-13)
        if left < tight**2 and len(x) > basis.sum() + 3:
            # After a sweep, the column has the coefficients and the diagonal their variances.
            errors = np.sqrt(left * abs(np.diag(swept)) / (len(x) - basis.sum() - 1))
            yield [*np.flatnonzero(basis & (abs(swept[:, k]) > 5 * errors)).tolist(), k]
        if left > 1e-5:
            line, basis[k] = swept[k] / swept[k, k], True
            pivot = swept[k, k]
            swept -= np.outer(line, line) * pivot
            swept[k] = swept[:, k] = line
            swept[k, k] = -1 / pivot


def simplest(value: float, error: float) -> float:
    """The number within `error` that is shortest to write, or whose inverse is."""
    for digits in range(1, 13):
        for near in (float(f"{value:.{digits}g}"), value and 1 / float(f"{1 / value:.{digits}g}")):
            if abs(near - value) <= error:
                return near
    return value


def slopes_of_last(x: Floats) -> tuple[Floats, Floats]:
    """Of the last column on the others, by least squares, and their standard errors."""
    spread = deviations(x)
    z, units = (x - x.mean(axis=0)) / spread, spread[-1] / spread[:-1]
    inverse = np.linalg.pinv(z[:, :-1])
    slopes = inverse @ z[:, -1]
    errors = np.std(z[:, -1] - z[:, :-1] @ slopes) * np.linalg.norm(inverse, axis=1)
    return slopes * units, errors * units
