"""Attacks on real and held-out people alike, compared by Fisher's exact test.

Each attack gives every person a score, and treats the two sides in the same way. So if the other
table owes nothing to who was held out, the side is independent of the score, whatever the sizes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.evaluation.audit.near_copies import near_copies
from genlearn.evaluation.audit.neighbours import Metric
from genlearn.evaluation.audit.recurrence import FEWEST_PEOPLE, TOLERATED
from genlearn.evaluation.audit.tables import AuditedTables, sample_of, whole_groups
from genlearn.table.grouping import bits_of, mixed

# The shares of people, from the highest score down, at which an attacker might stop.
_FLAGGED = np.array([0.01, 0.03, 0.1, 0.25, 0.5, 0.8])
# So many rows of each side are looked up, among so many of the other table and of their own.
_ASKED, _SEARCHED, _PEERS = 3000, 40_000, 5000
# Near copies are sought for so many people of each table.
_COPIED = 20_000
# Combinations are counted in so many rows of each side, for so many sets of each size.
_COMBINED_ROWS, _SETS = 20_000, {2: 60, 3: 60, 5: 20}
# A number is guessed if at most this share of rows lies between it and the guess.
_CLOSE = 0.05


class Exposure(NamedTuple):
    """An attack on `columns` succeeds with the share `found` of real people, `chance` of others."""

    columns: tuple[str, ...]
    found: float
    chance: float
    p_value: float


def odds_p_value(real: int, n_real: int, held: int, n_held: int) -> float:
    """The chance of so many `real` among the flagged, if their odds are `TOLERATED` times higher.

    This is the tail of Fisher's noncentral hypergeometric distribution.
    """
    total = real + held
    k = np.arange(max(total - n_held, 0), min(total, n_real) + 1)
    ways = gammaln([k + 1, n_real - k + 1, total - k + 1, n_held - total + k + 1]).sum(axis=0)
    weights = k * math.log(TOLERATED) - ways
    return float(np.exp(logsumexp(weights[k >= real]) - logsumexp(weights)))


def _exposure(columns: tuple[str, ...], scores: Floats, is_real: Bools) -> Iterator[Exposure]:
    """At the most telling threshold, with Bonferroni's allowance for the choice."""
    real, held = (scores[side & ~np.isnan(scores)] for side in (is_real, ~is_real))
    if not (len(real) and len(held)):
        return
    both = np.concatenate([real, held])
    # Where most scores are the least one, whatever is above it is flagged.
    least = both.min(where=both > both.min(), initial=both.max())
    thresholds = np.unique(np.maximum(np.quantile(both, 1 - _FLAGGED, method="lower"), least))
    counts = [(int((real >= cut).sum()), int((held >= cut).sum())) for cut in thresholds]
    p_value, first, second = min(
        (odds_p_value(a, len(real), b, len(held)), a, b) for a, b in counts
    )
    yield Exposure(columns, first / len(real), second / len(held), min(p_value * len(counts), 1))


class _People(NamedTuple):
    """Rows of both sides: their `cells`, `codes` of people, and a `number` for each side's."""

    cells: Floats
    codes: Ints
    number: Ints
    is_real: Bools

    @classmethod
    def of(cls, tables: AuditedTables, real: Ints, held: Ints) -> "_People":
        sides = {"real": real, "holdout": held}
        codes = [tables.people[name][rows] for name, rows in sides.items()]
        first, second = (np.unique(side, return_inverse=True)[1] for side in codes)
        number = np.concatenate([first, second + first.max() + 1])
        cells = np.vstack([tables.cells[name][rows] for name, rows in sides.items()])
        return cls(cells, np.concatenate(codes), number, np.arange(number.max() + 1) <= first.max())

    def means(self, values: Floats | Bools, counted: Bools | None = None) -> Floats:
        """Each person's mean over the rows `counted`, or NaN without any."""
        weights = np.ones(len(values)) if counted is None else counted
        sums = np.bincount(self.number, values * weights)
        return ratio(sums, np.bincount(self.number, weights), np.nan)


def _column_sets(d: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """Each column, all of them, and all or a sample of the small sets."""
    sets = [*itertools.combinations(range(d), 1), tuple(range(d))]
    for size, most in _SETS.items():
        if math.comb(d, size) <= most:
            sets += itertools.combinations(range(d), size)
        else:
            sets += [tuple(sorted(rng.choice(d, size, replace=False))) for _ in range(most)]
    return list(dict.fromkeys(sets))


def combinations(tables: AuditedTables, rng: np.random.Generator) -> list[Exposure]:
    """Whether what few people hold recurs: for each set of columns, and over all sets."""
    sides = (whole_groups(tables.people[name], _COMBINED_ROWS, rng) for name in ("real", "holdout"))
    people, other = _People.of(tables, *sides), sample_of(tables.other, _SEARCHED, rng)
    n, cells = len(people.cells), np.vstack([people.cells, other])
    hashes = [mixed(bits_of(line), j + 1) for j, line in enumerate(cells.T)]
    person = mixed(people.codes)
    found, n_rare, n_recurring = list[Exposure](), np.zeros(n), np.zeros(n)
    for chosen in _column_sets(len(hashes), rng):
        codes = np.unique(sum(hashes[j] for j in chosen), return_inverse=True)[1]
        first = np.unique(codes[:n] ^ person, return_index=True)[1]
        rare = np.bincount(codes[first])[codes[:n]] < FEWEST_PEOPLE
        recurs = np.bincount(codes[n:], minlength=len(codes))[codes[:n]] > 0
        n_rare, n_recurring = n_rare + rare, n_recurring + (rare & recurs)
        names = tuple(tables.schema.cell_name(j) for j in chosen)
        found += _exposure(names, people.means(recurs, rare), people.is_real)
    shares = people.means(ratio(n_recurring, n_rare), n_rare > 0)
    return [*found, *_exposure((), shares, people.is_real)]


def _asked(tables: AuditedTables, rng: np.random.Generator) -> _People:
    """As many people as may be, since they are what the test counts, and so few rows of each."""
    sides = [tables.people[name] for name in ("real", "holdout")]
    each, kept = max(_ASKED // max(len(np.unique(codes)) for codes in sides), 1), []
    for codes in sides:
        order = np.lexsort((rng.random(len(codes)), codes))
        rows = order[np.arange(len(order)) - codes[order].searchsorted(codes[order]) < each]
        kept.append(rows[whole_groups(codes[rows], _ASKED, rng)])
    return _People.of(tables, *kept)


def _relative_nearness(
    metric: Metric, people: _People, distances: Floats, rng: np.random.Generator
) -> Floats:
    """From 0 to 1: how near the other table comes, against how near other people are."""
    peers = rng.permutation(len(people.cells))[:_PEERS]
    usual = metric.nearest(people.cells, people.cells[peers], (people.codes, people.codes[peers]))
    return people.means(1 - ratio(distances, distances + usual))


def _summaries(tables: AuditedTables, name: str) -> tuple[Floats, Ints]:
    """A row for each person, which no order of their rows changes, and the people's codes."""
    codes, group = np.unique(tables.people[name], return_inverse=True)
    cells, lines = tables.cells[name], [np.bincount(group).astype(np.float64)]
    for line, width in zip(cells.T, tables.schema.widths, strict=True):
        filled = ~np.isnan(line)
        sums = np.bincount(group, np.where(filled, line, 0))
        lines.append(ratio(sums, np.bincount(group, filled), np.nan).round(9))
        for extreme in () if width else (np.fmin, np.fmax):
            lines.append(np.full(len(codes), np.nan))
            extreme.at(lines[-1], group, line)
    return np.column_stack(lines), codes


def _copied(rows: dict[str, Floats], widths: Ints, rng: np.random.Generator) -> Exposure:
    """Of each table's `rows`, which are one a person."""
    real, held, other = (
        sample_of(rows[name], _COPIED, rng) for name in ("real", "holdout", "other")
    )
    return Exposure((), *near_copies(np.vstack([real, held]), len(real), other, widths))


def _one_row_each(tables: AuditedTables, name: str, rng: np.random.Generator) -> Floats:
    """Where only equal values make a group, its rows are the very twins that chance gives."""
    cells = tables.cells[name]
    if tables.grouping is None or tables.grouping.kind != "key":
        return cells
    order = rng.permutation(len(cells))
    return np.asarray(cells[order[np.unique(tables.people[name][order], True)[1]]])


def _by_histories(tables: AuditedTables, rng: np.random.Generator) -> Iterator[Exposure]:
    """Each of a person's rows may be a common one, while all of them together are not."""
    summaries = {name: _summaries(tables, name) for name in tables.cells}
    sides = [summaries[name] for name in ("real", "holdout")]
    kept = [rng.permutation(len(codes))[:_ASKED] for _, codes in sides]
    cells, codes = (
        np.concatenate([side[at] for side, at in zip(parts, kept, strict=True)])
        for parts in zip(*sides, strict=True)
    )
    number = np.arange(len(codes))
    people = _People(cells, codes, number, number < len(kept[0]))
    metric = Metric(cells, widths := np.zeros(cells.shape[1], np.int64))
    distances = metric.nearest(cells, sample_of(summaries["other"][0], _SEARCHED, rng))
    yield from _exposure((), _relative_nearness(metric, people, distances, rng), people.is_real)
    yield _copied({name: rows for name, (rows, _) in summaries.items()}, widths, rng)


def by_distance(
    tables: AuditedTables, rng: np.random.Generator
) -> tuple[list[Exposure], list[Exposure]]:
    """Membership from the nearest rows, and each column from the row nearest in the others."""
    people, other = _asked(tables, rng), sample_of(tables.other, _SEARCHED, rng)
    metric = Metric(people.cells, tables.schema.widths)
    distances, neighbours = metric.nearest_by_column(people.cells, other)
    # Among near twins, as in a table of recipes, only the plain distance tells.
    plain, relative = -people.means(distances), _relative_nearness(metric, people, distances, rng)
    membership = [*_exposure((), plain, people.is_real), *_exposure((), relative, people.is_real)]
    rows = {name: _one_row_each(tables, name, rng) for name in tables.cells}
    membership.append(_copied(rows, tables.schema.widths, rng))
    if tables.keyed("other") and tables.keyed("holdout"):
        membership += _by_histories(tables, rng)
    guesses = np.take_along_axis(metric.points(other), neighbours, axis=0)
    right, inference = abs(guesses - metric.points(people.cells)) <= _CLOSE, list[Exposure]()
    for j, column in enumerate(tables.schema.columns if len(metric.caps) > 1 else ()):
        scores = people.means(right[:, j], ~np.isnan(people.cells[:, j]))
        inference += _exposure((column.name,), scores, people.is_real)
    return membership, inference
