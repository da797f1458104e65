"""A private fit: select a marginal, count it with noise and refit, as in AIM (McKenna, 2022).

Nothing here has the rows. It works on the answers of a `Curator`, so it may do as it likes.
"""

import itertools
import math
import numbers
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from genlearn.core import limits, progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import show, show_all, warn
from genlearn.core.options import option_name, require_count, setting
from genlearn.core.threads import serial_blas
from genlearn.mixture.factors import Factor, Tabulated
from genlearn.mixture.joint import Joint
from genlearn.model.model import Model, Training
from genlearn.model.private.coding import Coding
from genlearn.model.private.domain import DomainLearner, may_need_levels, stated_domain
from genlearn.model.private.histograms import Histograms
from genlearn.model.private.latent import Columns, LatentClasses
from genlearn.model.private.margins import Margin
from genlearn.model.private.mechanisms import Mechanisms, Noisy, Purpose
from genlearn.model.private.mixture import PrivateMixture
from genlearn.model.private.rows import Curator, doubtful_header
from genlearn.model.synthesis.identifiers import Identifier, Identifiers, Spelling
from genlearn.table.group_names import KeyName, key_name
from genlearn.table.schema import Column, Schema, find_column
from genlearn.table.survey import Survey

MOST_COLUMNS = 200
# Shares of the whole budget, of what the domain leaves, and of a round.
_SIZE, _KEYS, _SINGLES, _SELECTION = 0.005, 0.02, 0.15, 0.2
_MOST_ROUNDS, _MOST_PAIRS, _MOST_TRIPLES, _MOST_CELLS = 80, 2500, 1000, 2000
_STEPS, _LAST_STEPS = 30, 200
# The strength of the penalty, times the noise.
_PENALTY = 2.0
# In standard deviations of the noise: a cell's least count, and an error too small to mend.
_LEAST_COUNT, _SLACK = 2.5, 0.5
# Triples have at least this many rows a cell, in those standard deviations.
_TRIPLE_COUNT = 0.6
# The last mechanism leaves this share of its due unspent, so that rounding cannot overspend.
_MARGIN = 1 - 1e-11


def _require_options(epsilon: Any, delta: Any, max_rows: Any) -> None:
    for name, value, low, high in (("epsilon", epsilon, 0.001, 100), ("delta", delta, 1e-14, 0.01)):
        if isinstance(value, bool) or not (
            isinstance(value, numbers.Real) and low <= float(value) <= high
        ):
            raise ValueError(
                f"{option_name(name)} must be a number from {low:g} to {high:g}, not {show(value)}."
            )
    require_count("max_rows", max_rows, 1)


def _require_width(width: int) -> None:
    if not width:
        raise ValueError(
            "The table has 0 feature(s) (shape=(n, 0)) while a minimum of 1 is required. Give it "
            "a column besides any key."
        )
    if width > MOST_COLUMNS:
        raise limits.LimitError(
            f"The table has {width:,} columns; the limit of a private fit is {MOST_COLUMNS}. They "
            "share one budget, so keep those that matter."
        )


def _refuse_unnamed_groups(curator: Curator, mechanisms: Mechanisms) -> None:
    """Where a column is named as a key, and noisy counts show that its values repeat."""
    names = [column.name for column in curator.columns]
    keys = [j for j, name in enumerate(names) if key_name(name) >= KeyName.NUMBERED]
    for j in keys:
        purpose = Purpose("keys", (names[j],), _KEYS * mechanisms.rho / len(keys))
        (first, repeated), sigma = curator.repeats(j, purpose)
        is_key = key_name(names[j]) == KeyName.NUMBERED_PERSON or first > 10 + 3 * sigma
        if is_key and repeated > 4 * sigma:
            none = setting("group", False)
            raise ValueError(
                f"Column {show(names[j])} seems to be the key of people with several rows, whom a "
                f"guarantee for single rows would not cover. Name it, as in "
                f"{setting('group', names[j])}, or say that each row is another person with {none}."
            )


def _is_named_by_a_level(coding: Coding) -> bool:
    """As where a row was taken for the header. The levels are stated, or a mechanism's answer."""
    return coding.column.name in coding.column.levels


def _total(size: Noisy, singles: Sequence[Noisy]) -> float:
    """The number of rows, from all the counts that add up to it."""
    sums, variances = np.array([(c.sum(), len(c) * sigma**2) for c, sigma in (size, *singles)]).T
    return max(float(np.average(sums, weights=1 / variances)), 1.0)


def _candidates(widths: Ints, most_cells: float, target: int | None) -> list[Columns]:
    """Pairs and small triples. Of too many, a fixed sample that favours those with the target."""
    found: list[Columns] = []
    for size, most in ((2, _MOST_PAIRS), (3, _MOST_TRIPLES)):
        sets = np.array(list(itertools.combinations(np.flatnonzero(widths > 1), size)), np.int64)
        sets = sets.reshape(-1, size)
        sets = sets[(size == 2) | (widths[sets].prod(axis=1) <= min(most_cells, _MOST_CELLS))]
        ranks = np.random.default_rng(0).random(len(sets)) / (1 + 9 * (sets == target).any(axis=1))
        found += map(tuple, sets[np.sort(ranks.argsort()[:most])].tolist())
    return found


def _weight(widths: Ints, columns: Columns, target: int | None) -> int:
    """Tables with a column of few levels come first: they compare groups, and survive the noise."""
    weight = (2 / widths[list(columns)].min()) ** 0.7
    return math.ceil(100 * (weight if target is None else 1 if target in columns else weight / 3))


class _Fit:
    """Spends what is left of the budget on the columns `wanted`, whose codings are known."""

    def __init__(self, curator: Curator, mechanisms: Mechanisms, wanted: list[int]) -> None:
        self.curator, self.mechanisms, self.wanted = curator, mechanisms, wanted
        self.n_rounds = 0

    def _purpose(self, step: str, cells: Columns, rho: float) -> Purpose:
        return Purpose(step, tuple(self.curator.columns[self.wanted[j]].name for j in cells), rho)

    def singles(self, codings: Sequence[Coding], share: float) -> list[Noisy]:
        """A column of more codes gets more of the budget, as minimises the total error."""
        parts = np.minimum([coding.width for coding in codings], 50) ** (2 / 3)
        costs = parts / parts.sum() * share * self.mechanisms.left * _MARGIN
        return [
            self.curator.histogram(self.wanted[j], coding, self._purpose("columns", (j,), costs[j]))
            for j, coding in enumerate(codings)
        ]

    def recounted(self, margins: Sequence[Margin]) -> list[Margin]:
        """With the whole rest of the budget, where no two columns have enough to tell."""
        found, again = [], self.singles([margin.coding for margin in margins], 1.0)
        for margin, noisy in zip(margins, again, strict=True):
            precisions = np.array([margin.noisy.sigma, noisy.sigma]) ** -2.0
            counts = np.average([margin.noisy.counts, noisy.counts], axis=0, weights=precisions)
            found.append(
                Margin(margin.coding, Noisy(counts, precisions.sum() ** -0.5), margin.n_rows)
            )
        return found

    def classes(
        self, margins: list[Margin], target: int | None
    ) -> tuple[list[Margin], list[Floats]]:
        """The margins, and for each column the classes' shares of its codes."""
        mechanisms, n = self.mechanisms, margins[0].n_rows
        d = sum(margin.coding.other > 0 for margin in margins)
        # More rounds reach more tables, each with more noise, which only a large table affords.
        signal = n / mechanisms.sigma(mechanisms.left)
        n_rounds = int(np.clip(d * np.sqrt(signal) / 20, d / 2, min(6 * d, d * (d - 1) / 2)))
        n_rounds = min(max(n_rounds, 1), _MOST_ROUNDS)
        sigma = mechanisms.sigma((1 - _SELECTION) * mechanisms.left / n_rounds)
        merged = [margin.merged(_LEAST_COUNT * sigma) for margin in margins]
        if sum(cells.any() for cells in merged) < 2:
            margins = self.recounted(margins)
            return margins, [margin.counts[None] / margin.counts.sum() for margin in margins]
        counts = [np.bincount(cells, m.counts) for cells, m in zip(merged, margins, strict=True)]
        latent = LatentClasses([line / line.sum() for line in counts], n)
        for j, (margin, cells) in enumerate(zip(margins, merged, strict=True)):
            self.curator.fix(self.wanted[j], margin.coding, cells)
            latent.observe((j,), margin.in_cells(cells))
        self._rounds(latent, n_rounds, sigma, target)
        shares = np.split(latent.shares.astype(np.float64), latent.offsets[1:-1])
        return margins, list(map(Margin.by_code, margins, merged, shares))

    def _rounds(
        self, latent: LatentClasses, n_rounds: int, sigma: float, target: int | None
    ) -> None:
        candidates = _candidates(latent.widths, latent.n_rows / sigma / _TRIPLE_COUNT, target)
        weights = [_weight(latent.widths, cells, target) for cells in candidates]
        places = [tuple(self.wanted[j] for j in cells) for cells in candidates]
        with progress.task("Counting with noise", n_rounds) as advance:
            for remaining in range(n_rounds, 0, -1):
                rho = self.mechanisms.left / remaining * _MARGIN
                expected = (
                    np.rint(latent.expected(cells)).astype(np.int64) for cells in candidates
                )
                guesses = list(zip(places, expected, weights, strict=True))
                worst = self.curator.worst(
                    guesses, round(_SLACK * sigma), Purpose("selection", (), _SELECTION * rho)
                )
                cells = candidates[places.index(worst)]
                purpose = self._purpose("tables", cells, (1 - _SELECTION) * rho)
                latent.observe(cells, self.curator.marginal(worst, purpose))
                latent.refit(_PENALTY / sigma, _STEPS)
                advance()
        for steps in (_STEPS, 2 * _STEPS, _LAST_STEPS):
            latent.refit(_PENALTY / sigma, steps)
        self.n_rounds = n_rounds


def _mixture(margins: Sequence[Margin], shares: Sequence[Floats]) -> PrivateMixture:
    """Levels that were not learnt are left out, so the class's other levels take their place."""
    codings, k = [margin.coding for margin in margins], len(shares[0])
    empty = np.column_stack([table[:, -1] / table.sum(axis=1) for table in shares])
    empty[:, [not coding.other for coding in codings]] = 1
    filled = [table[:, :-2] / table[:, :-2].sum(axis=1, keepdims=True) for table in shares]
    levels = [j for j, coding in enumerate(codings) if coding.cuts is None]
    bins = [j for j in range(len(codings)) if j not in levels]
    factors: list[Factor] = []
    if levels:
        widths = np.array([codings[j].other for j in levels])
        factors.append(Tabulated(np.array(levels), widths, np.hstack([filled[j] for j in levels])))
    if bins:
        # A column with no bins is always empty, and has one so that the factor is whole.
        tables = [filled[j] if codings[j].other else np.ones((k, 1)) for j in bins]
        edges = np.concatenate([codings[j].edges for j in bins])
        widths = np.array([len(t.T) for t in tables])
        units = np.array([codings[j].cell_unit for j in bins])
        factors.append(Histograms(np.array(bins), widths, np.hstack(tables), edges, units))
    joint = Joint(np.ones(1), np.zeros(k, np.int64), np.full(k, 1 / k), tuple(factors))
    return PrivateMixture(joint, empty=empty)


def _survey(margins: Sequence[Margin], mixture: PrivateMixture) -> Survey:
    n, codings = round(margins[0].n_rows), [margin.coding for margin in margins]
    low, high = np.array([coding.ends for coding in codings]).T.copy()
    decimals = np.array([0 if coding.cuts is None else coding.decimals for coding in codings])
    return Survey(n, low, high, np.rint(n * mixture.empty.mean(axis=0)), decimals)


def _new_keys(curator: Curator, key: int) -> Identifier:
    """Nine digits, whatever form the real keys have."""
    column, spelling = curator.columns[key], Spelling(("123456789", *[string.digits] * 8))
    return Identifier(column.name, key, column.is_quantity, spelling, np.zeros(1, bool), 9)


def _warn_of_losses(margins: Sequence[Margin]) -> None:
    remedy = f"State them in {option_name('domain')}, or raise {option_name('epsilon')}."
    if lost := [margin.coding.column.name for margin in margins if not margin.coding.other]:
        warn(
            f"The budget is too small to learn any values of {show_all(lost)}, which stay empty. "
            f"{remedy}"
        )
    if partial := [
        margin.coding.column.name
        for margin in margins
        if margin.coding.other and margin.counts[margin.coding.other] > 0.1 * margin.n_rows
    ]:
        warn(
            f"Over a tenth of the rows of {show_all(partial)} seem to have levels that were "
            f"neither stated nor learnt, so other levels are drawn in their place. {remedy}"
        )


def fit_private(
    data: Any, epsilon: float, delta: float, domain: Any, group: Any, max_rows: int, target: Any
) -> Model:
    """The options are those of `PrivateDensity`."""
    _require_options(epsilon, delta, max_rows)
    curator = Curator(data)
    names = [column.name for column in curator.columns]
    if group is True:
        raise ValueError(f"{option_name('group')} must be the name of the people's key, or False.")
    key = None if group is None or group is False else find_column(group, names)
    wanted = [j for j in range(len(names)) if j != key]
    _require_width(len(wanted))
    stated = stated_domain(domain, curator.columns)
    if target is not None:
        target = find_column(names[find_column(target, names)], [names[j] for j in wanted])
    n_thresholds = len(set(may_need_levels(curator.columns, stated)) - {key})
    mechanisms = Mechanisms(
        float(epsilon), float(delta), 1 if key is None else int(max_rows), n_thresholds
    )
    curator.begin(mechanisms, key)
    if group is None:
        _refuse_unnamed_groups(curator, mechanisms)
    size = curator.size(Purpose("rows", (), _SIZE * mechanisms.rho))
    learner = DomainLearner(curator, mechanisms, stated, wanted, max(size.counts[0], size.sigma))
    codings, fit = [learner.coding(j) for j in wanted], _Fit(curator, mechanisms, wanted)
    if curator.guessed_header and any(map(_is_named_by_a_level, codings)):
        raise doubtful_header()
    singles = fit.singles(codings, _SINGLES)
    n_rows = _total(size, singles)
    with serial_blas():
        margins = [Margin(*pair, n_rows).trimmed() for pair in zip(codings, singles, strict=True)]
        margins, shares = fit.classes(margins, target)
    _warn_of_losses(margins)
    inputs = [margin.coding.column for margin in margins]
    if key is not None:
        inputs.insert(key, Column(names[key], "ignored", "object"))
    parts = mechanisms.account(), Identifiers(() if key is None else (_new_keys(curator, key),))
    schema = Schema(tuple(inputs), curator.named, file_options=curator.settings)
    mixture = _mixture(margins, shares)
    training = Training(np.array([n_rows]), max(fit.n_rounds, 1))
    return Model(schema, None, _survey(margins, mixture), training, (mixture, *parts))
