"""Calibration by the logit method (Deville and Särndal, 1992), which thins a chain's rows.

Each conditional stops early, so the chain understates how columns go together, and its errors add
up from step to step. A drawn row is therefore kept with the chance `expit(f @ coefficients @ f)`,
where `f` has a few smooth functions of each cell's rank. The kept rows' means of all products of
two such features come near the real ones, as far as a ridge penalty finds the difference credible.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints, require_indices
from genlearn.core.records import record
from genlearn.io.sources.base import Block
from genlearn.rules.base import LABEL

Singles = NDArray[np.float32]

# So many rows are drawn for each that is kept, which also bounds a row's weight.
SURPLUS = 1.5
_BINS, _MOST_DEGREE, _MOST_LEVELS, _MOST_FEATURES = 32, 6, 12, 128
# A feature needs the share of so many people, and a table so many people in all.
_LEAST_HOLDERS, _LEAST_PEOPLE = 10, 200
# In standard deviations, so that no few rows decide a product's mean.
_LARGEST_FEATURE = 4.0
# Prior variances of the chain's error, over those of the real means' sampling error: for one
# feature, and for a product of two of degree 1 in columns that show no misfit.
_SINGLE_PRIOR, _PAIR_PRIOR = 5.0, 2.0
_STEPS = 12


def _bins_of(x: Floats, edges: Floats) -> Ints:
    return np.where(np.isnan(x), len(edges) + 1, np.searchsorted(edges, x))


@record("basis", edges="e", values="b f")
@dataclass(frozen=True, eq=False)
class Basis:
    """A cell's features: `values` has a row for each bin that `edges` make, and one for missing."""

    cell: int
    edges: Floats
    values: Floats

    def __call__(self, rows: Floats) -> Singles:
        return self.values.astype(np.float32).take(_bins_of(rows[:, self.cell], self.edges), axis=0)


def _features(bases: tuple[Basis, ...], rows: Floats) -> Singles:
    return np.hstack([np.ones((len(rows), 1), np.float32), *(basis(rows) for basis in bases)])


def _log_odds(features: Singles, coefficients: Floats) -> Floats:
    products = features @ coefficients.astype(np.float32)
    return np.asarray(np.einsum("nf,nf->n", products, features), np.float64)


@record("calibration", coefficients="f f")
@dataclass(frozen=True, eq=False)
class Calibration:
    """The features are a constant and those of the `bases`, over wide rows with the class last."""

    bases: tuple[Basis, ...]
    coefficients: Floats

    def check(self, n_cells: int) -> None:
        cells = np.array([basis.cell for basis in self.bases], np.int64)
        require_indices("the calibrated columns", cells, n_cells)
        sized = all(len(basis.values) == len(basis.edges) + 2 for basis in self.bases)
        if not sized or len(self.coefficients) != 1 + sum(x.values.shape[1] for x in self.bases):
            raise ValueError("The calibration's coefficients are for other features.")

    def chosen(self, rows: Floats, labels: Floats, rng: np.random.Generator) -> Ints:
        """For each of `labels`, the position of a row of that class among a surplus of `rows`.

        Rosén's Pareto sampling keeps a fixed number, each with very nearly its own chance.
        """
        odds = _log_odds(_features(self.bases, rows), self.coefficients)
        drawn, wanted = np.nan_to_num(rows[:, LABEL]), np.nan_to_num(labels)
        ranked = np.lexsort((rng.logistic(size=len(rows)) - odds, drawn))
        # In random order within a class, so that the first rows are like all.
        slots = np.lexsort((rng.random(len(wanted)), wanted))
        classes, chosen = wanted[slots], np.empty(len(wanted), np.int64)
        places = np.arange(len(wanted)) - np.searchsorted(classes, classes)
        chosen[slots] = ranked[np.searchsorted(drawn[ranked], classes) + places]
        return chosen


class _Candidate(NamedTuple):
    """A basis with each feature's degree. The higher that is, the less is expected of it."""

    basis: Basis
    degrees: Ints


def _shares(x: Floats, edges: Floats) -> Floats:
    return np.bincount(_bins_of(x, edges), minlength=len(edges) + 2) / len(x)


def _of_levels(cell: int, x: Floats, width: int, least: float) -> _Candidate:
    """Centred indicators of the commonest levels, of which being missing may be one."""
    shares = np.bincount(np.nan_to_num(x, nan=width).astype(np.int64), minlength=width + 1) / len(x)
    common = np.argsort(-shares, kind="stable")[: min((shares >= least).sum(), _MOST_LEVELS)]
    common = common[len(common) <= 2 :]
    levels = common[common < width]
    edges = np.union1d(levels - 0.5, levels + 0.5).astype(np.float64)
    bins = _bins_of(np.where(common < width, common, np.nan), edges)
    indicators = np.arange(len(edges) + 2)[:, None] == bins
    variances = shares[common] * (1 - shares[common])
    # A rare level is not scaled up in full, as its coefficients would then be left too free.
    values = (indicators - shares[common]) / np.sqrt(variances + 0.02)
    return _Candidate(Basis(cell, edges, values), 1 + np.arange(len(common)) // 4)


def _of_number(cell: int, x: Floats, least: float) -> _Candidate:
    """Whether it is missing, and cosines of its rank, all made orthonormal."""
    edges = np.unique(np.nanquantile(x, np.arange(_BINS) / _BINS, method="lower"))
    shares = _shares(x, edges)
    ranks = (np.cumsum(shares) - shares / 2) / shares[:-1].sum()
    degrees = np.arange(1, min((shares[:-1] >= least).sum(), _MOST_DEGREE + 1))
    missing = np.arange(len(shares)) == len(shares) - 1
    terms = np.cos(np.pi * ranks[:, None] * degrees) * ~missing[:, None]
    if least <= shares[-1] <= 1 - least:
        terms, degrees = np.column_stack([missing, terms]), np.append(1, degrees)
    terms = np.column_stack([np.ones(len(shares)), terms])
    triangle = np.linalg.qr(terms * np.sqrt(shares)[:, None], mode="r")
    values = (terms @ np.linalg.pinv(triangle))[:, 1:].clip(-_LARGEST_FEATURE, _LARGEST_FEATURE)
    return _Candidate(Basis(cell, edges, values), degrees)


def _bases(drawn: Floats, widths: dict[int, int], least: float) -> tuple[tuple[Basis, ...], Ints]:
    """The features of lowest degree, and their degrees. Drawn rows alone shape them."""
    candidates = [
        _of_levels(j, drawn[:, j], width, least) if width else _of_number(j, drawn[:, j], least)
        for j, width in widths.items()
    ]
    degrees = np.concatenate([np.zeros(0, np.int64), *(each.degrees for each in candidates)])
    used = np.argsort(np.argsort(degrees, kind="stable")) < _MOST_FEATURES
    ends = np.cumsum([len(each.degrees) for each in candidates], dtype=np.int64)
    bases = tuple(
        Basis(basis.cell, basis.edges, basis.values[:, some].round(3))
        for (basis, _), some in zip(candidates, np.split(used, ends), strict=False)
        if some.any()
    )
    return bases, degrees[used]


def _mean_products(features: Singles, shares: Floats) -> Floats:
    weighted = features * np.sqrt(shares, dtype=np.float32)[:, None]
    return np.asarray(weighted.T @ weighted, np.float64)


def _held_widely(features: Singles, min_count: int) -> Bools:
    """For each two features, whether that many rows have neither's most usual value."""
    unusual = np.asarray(features != scipy.stats.mode(features[:1000]).mode, np.float32)
    unusual[:, 0] = 1
    return np.asarray(unusual.T @ unusual >= min_count)


def _prior_variances(misfits: Floats, cells: Ints, degrees: Ints, real_noise: float) -> Floats:
    """Over the noise, by empirical Bayes from the squared z-scores of each pair of columns.

    The chain errs by more where the real rows are few, so the least that is expected goes by their
    share of the noise.
    """
    same = (cells[:, None] == cells) * 1.0
    sizes = same.sum(axis=1)
    excess = (same @ misfits @ same + 2) / (np.outer(sizes, sizes) + 2) - 1
    expected = np.maximum(2 * excess + real_noise, real_noise / 3)
    variances = _PAIR_PRIOR * expected / np.outer(degrees, degrees)
    variances[0] = _SINGLE_PRIOR * real_noise
    return np.asarray(variances)


def _coefficients(
    drawn: Singles, target: Floats, free: Bools, variances: Floats, penalties: Floats
) -> Floats:
    """Minimise the dual of the logit distance, on scales that even out its curvature."""
    slope, offset = SURPLUS / (SURPLUS - 1), -np.log(SURPLUS - 1)
    scales, penalties = (variances + penalties)[free] ** -0.5, penalties[free]

    def matrix(point: Floats) -> Floats:
        coefficients = np.zeros(free.shape)
        coefficients[free] = slope * scales * point
        coefficients[0, 0] += offset
        return coefficients

    def loss(point: Floats) -> tuple[float, Floats]:
        odds, multipliers = _log_odds(drawn, matrix(point)), scales * point
        means = _mean_products(drawn, SURPLUS * scipy.special.expit(odds) / len(drawn))
        pull = penalties * multipliers
        value = SURPLUS / slope * np.logaddexp(0, odds).mean()
        value += multipliers @ (pull / 2 - target[free])
        return value, ((means - target)[free] + pull) * scales

    start, options = np.zeros(free.sum()), {"maxiter": _STEPS}
    return matrix(
        scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    )


def fit_calibration(
    real: Block, drawn: Floats, widths: Ints, n_cells: int, min_count: int
) -> Calibration | None:
    """For the first `n_cells` of wide rows, and their class. None for too few people or columns."""
    shares = real.row_weights
    shares = shares / shares.sum()
    people = np.arange(len(shares)) if real.groups is None else real.groups
    _, first_rows, person = np.unique(people, return_index=True, return_inverse=True)
    n_people = 1 / (np.bincount(person, shares) ** 2).sum()
    if n_people < _LEAST_PEOPLE:
        return None
    # Where only the real rows lack values, those that they have may not be typical.
    ever, always = np.isnan(drawn).any(axis=0), np.isnan(drawn).all(axis=0)
    comparable = np.asarray(~always & (ever | ~np.isnan(real.cells).any(axis=0)))
    cells = [j for j in (len(widths) - 1, *range(n_cells)) if comparable[j]]
    least = _LEAST_HOLDERS / min(n_people, len(drawn))
    bases, degrees = _bases(drawn, {j: int(widths[j]) for j in cells}, least)
    if len(bases) < 2:
        return None
    owners = np.concatenate([[-1], *([basis.cell] * basis.values.shape[1] for basis in bases)])
    of_real, of_drawn = _features(bases, real.cells), _features(bases, drawn)
    target, even = _mean_products(of_real, shares), np.full(len(drawn), 1 / len(drawn))
    means = _mean_products(of_drawn, even)
    variances = _mean_products(of_drawn**2, even) - means**2 + 0.01
    noise = 1 / n_people + 1 / len(drawn)
    misfits = (target - means) ** 2 / (variances * noise)
    priors = _prior_variances(misfits, owners, np.append(1, degrees), 1 / (n_people * noise))
    penalties = 1 / priors
    free = np.triu(owners[:, None] != owners) & _held_widely(of_real[first_rows], min_count)
    # The share that is kept is fixed, in each class too.
    fixed = (owners == -1) | (owners == len(widths) - 1)
    free[0, fixed], target[0, fixed], penalties[0, fixed] = True, means[0, fixed], 0.0
    variances[0, 0] = 1.0
    return Calibration(bases, _coefficients(of_drawn, target, free, variances, penalties).round(4))
