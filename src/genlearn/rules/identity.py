"""Linear identities: columns that add up to within their rounding, found by the sweep operator."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample
from genlearn.core.records import record
from genlearn.rules.base import (
    Columns,
    Limits,
    Link,
    Statement,
    beyond_chance,
    deviations,
    kind_of_link,
    rounded,
)
from genlearn.rules.linear import LinearLink, Terms, comparisons, eliminated_by
from genlearn.rules.sweep import column_sets, dependent_columns, simplest, slopes_of_last
from genlearn.table.meanings.calendar import DAY, local_times, universal_times
from genlearn.table.raw import python_zone


@kind_of_link(10)
@record("identity", tolerance=">=0")
@dataclass(frozen=True, eq=False)
class Identity(LinearLink):
    """The residual is zero, to within `tolerance`. The first cell is the derived one.

    If there are `zones`, each cell that has one counts as a clock there shows it. The cells at the
    places `midnights` are then whole days on that clock.
    """

    tolerance: float = 0.0
    zones: tuple[str | None, ...] = ()
    midnights: tuple[int, ...] = ()

    calculated = True

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if len(self.zones) not in (0, len(self.cells)):
            raise ValueError("An identity needs a zone for each cell, or none.")
        for zone in filter(None, self.zones):
            python_zone(zone)

    @property
    def is_local(self) -> bool:
        return bool(self.zones)

    def term(self, j: int, cells: Floats) -> Floats:
        return local_times(cells, self.zones[self.cells.index(j)]) if self.zones else cells

    def cell(self, j: int, terms: Floats) -> Floats:
        return universal_times(terms, self.zones[self.cells.index(j)]) if self.zones else terms

    @property
    def span(self) -> tuple[float, float]:
        return 0.0, 0.0

    def broken(self, rows: Floats) -> Bools:
        return np.asarray(abs(self.residual(rows)) > self.tolerance + self.dust(rows))

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        missing = np.isnan(rows[:, self.cells])
        missing &= (missing.sum(axis=1) == 1)[:, None]
        places = np.flatnonzero(missing.any(axis=0)).tolist()
        for place in places:
            j, at = self.cells[place], np.flatnonzero(missing[:, place])
            some = rows[at]
            some[:, j] = 0.0
            exact = self.term(j, some[:, j]) - self.residual(some) / self.weights[place] + 0.0
            exact = self.cell(j, np.rint(exact / DAY) * DAY if place in self.midnights else exact)
            # Even a column with no steps should get 0.3 for 0.1 + 0.2.
            neat = np.round(exact, 6)
            neat = np.where(abs(neat - exact) <= self.dust(some), neat, exact)
            some[:, j] = rounded(neat, limits[j])
            rows[at, j] = np.where(self.broken(some), exact, some[:, j])
        return [self.cells[place] for place in places]

    def fixes(self, known: Collection[int]) -> int | None:
        unknown = [j for j in self.cells if j not in known]
        return unknown[0] if len(unknown) == 1 else None

    @property
    def derived(self) -> int:
        return self.cells[0]

    @property
    def roughness(self) -> float:
        return self.tolerance

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_identities(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        """A chain such as 0 <= total = a + b has orders too, which parse by themselves."""
        links = list[Link]()
        for text, sign, terms, constant in comparisons(rule):
            if sign[0] == "=":
                links.append(identity_of(rule.columns, terms, constant, [*known, *links], text))
            else:
                links += Statement(text, rule.columns).links(known)
        return links

    @classmethod
    def implied(cls, links: Sequence[Link], foresee: bool) -> Sequence[Link]:
        """From total = a + b and gap = a - b follows total + gap = 2 a."""
        return _eliminated(_entangled([link for link in links if isinstance(link, Identity)]))


# Rounding explains a residual only if that is this small beside the column's spread.
_TIGHT = 0.03
# The products of cells that the search may take, and the longest formula.
_BUDGET, _MOST_TERMS = 2e9, 40
# More than half a step of rounding is believed only if this share of the rows shows some.
_COMMON = 0.05
# A column is taken to be rounded from the others if this share of the rows shows it.
_ROUNDED = 0.15
# A constant of so many times the residuals' range is no rounding.
_EVIDENT = 10
_FEWEST_DAYS = 5
# A formula of dates with no more tolerance, in days, has no rounding in it.
_EXACT = 1e-3


def _step(columns: Columns, j: int) -> float:
    return columns.limits[j].unit / columns.per_unit(j)


def _complete(columns: Columns, cells: Sequence[int]) -> Floats:
    """The rows that have all these cells, in the units of rules."""
    return columns.complete(cells) / [columns.per_unit(j) for j in cells]


def _term(columns: Columns, j: int, size: float) -> str:
    if size == 1:
        return columns.name(j)
    return _scaled(columns.name(j), size)


def _scaled(text: str, size: float) -> str:
    times, by = f"{size:.12g}", f"{1 / size:.12g}"
    return f"{text} / {by}" if len(by) + 3 < len(times) else f"{times} * {text}"


def _sum(parts: list[tuple[float, str]]) -> str:
    text = " ".join(f"{'+' if sign > 0 else '-'} {term}" for sign, term in parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]


def _text(columns: Columns, terms: Terms, constant: float, subject: int) -> str:
    rest = {j: -weight / terms[subject] for j, weight in sorted(terms.items()) if j != subject}
    rest = dict(sorted(rest.items(), key=lambda item: item[1] < 0))
    sizes = {float(f"{abs(weight):.12g}") for weight in rest.values()}
    if len(rest) > 1 and len(sizes) == 1 and sizes != {1}:
        inner = _sum([(weight, columns.name(j)) for j, weight in rest.items()])
        parts = [(1.0, _scaled(f"({inner})", abs(next(iter(rest.values())))))]
    else:
        parts = [
            (weight, _term(columns, j, float(f"{abs(weight):.15g}"))) for j, weight in rest.items()
        ]
    if shift := -constant / terms[subject]:
        parts.insert(len(parts) if parts[0][0] > 0 else 0, (shift, f"{abs(shift):.15g}"))
    return f"{columns.name(subject)} = {_sum(parts)}"


def _lone(terms: Terms) -> int | None:
    """The total, if the formula is a plain sum."""
    if len(terms) < 3 or len({abs(term) for term in terms.values()}) > 1:
        return None
    sides = [j for j in terms if terms[j] > 0], [j for j in terms if terms[j] < 0]
    return next((side[0] for side in sides if len(side) == 1), None)


def _cut_off(residuals: Floats, steps: Floats, noise: float) -> float:
    """The middle of the residuals, where one coarse column was cut off and not rounded.

    A time's date and an age in years are so. From that middle, rounding gives the same value.
    """
    step = steps.max()
    if not len(residuals) or step <= 2 * (steps.sum() - step):
        return 0.0
    low, high, beyond = residuals.min(), residuals.max(), abs(residuals) > step / 2 + noise
    # Leap days put a few rows a little more than a step off.
    if beyond.mean() < _COMMON or max(-low, high, high - low) > 1.05 * step:
        return 0.0
    # Just short of a half, so that midnight is no tie.
    half = (0.5 - 1e-7) * step
    return float(half if low >= -noise else -half if high <= noise else (low + high) / 2)


def identity_of(
    columns: Columns, terms: Terms, constant: float, known: Sequence[Link], text: str = ""
) -> Identity:
    """The formula with the least tolerance that rounding explains, which rows may still break.

    Times count as in UTC, unless the formula holds better by their own clocks, as a date does.
    """
    universal = _identity_of(columns, terms, constant, known, text, local=False)
    if all(columns.by_cell[j].zone in (None, "UTC") for j in terms):
        return universal

    def flaws(found: Identity) -> tuple[int, float, bool]:
        # Only by the right clock is a day cut off exactly at midnight.
        shift = round(abs(found.constant - constant) % 0.5, 6) % 0.5
        return int(found.broken(columns.rows).sum()), round(found.tolerance, 6), shift > 0

    return min(universal, _identity_of(columns, terms, constant, known, text, True), key=flaws)


def _identity_of(
    columns: Columns, terms: Terms, constant: float, known: Sequence[Link], text: str, local: bool
) -> Identity:
    cells, weights = list(terms), np.array(list(terms.values()))
    x, steps = _complete(columns, cells), np.array([_step(columns, j) for j in cells])
    zones, midnights = [columns.by_cell[j].zone if local else None for j in cells], list[int]()
    for at in np.flatnonzero([zone is not None for zone in zones]).tolist():
        seconds = local_times(np.round(x[:, at] * DAY, 6), zones[at])
        x[:, at] = seconds / DAY
        if not (np.rint(seconds) % DAY).any():
            steps[at], midnights = 1.0, [*midnights, at]
    steps = abs(weights) * steps
    # Numbers that were worked out in single precision, or printed to 12 digits, are off by so much.
    shares = [2e-7 if columns.by_cell[j].dtype == "float32" else 1e-11 for j in cells]
    noise = float(abs(x * weights).max(axis=0, initial=0) @ shares)
    residuals = x @ weights + constant
    middle = _cut_off(residuals, steps, noise)
    off = abs(residuals - middle) - noise
    worst = off.max(initial=0)
    tiers = [0.0, *sorted(steps / 2)]
    if len(off) and (off > 0).mean() >= _COMMON:
        tiers += sorted([steps.sum() / 2, steps.max()])
    tolerance = next((tier for tier in tiers if worst <= tier), tiers[-1])
    # The derived cell is one that can take up the rounding: the finest, and then the widest.
    spread = abs(weights) * deviations(x) if len(x) else abs(weights)
    taken = {j for link in known if isinstance(link, Identity) for j in link.cells}
    lone = _lone(terms)
    # Where few rows miss the formula, a coarse cell that was worked out would make many miss it.
    rounding = worst if (off > 0).sum() >= _ROUNDED * len(off) else 0.0

    def merit(at: int) -> tuple[bool, bool, bool, float, float]:
        is_total = tolerance > 0 and cells[at] == lone
        absorbs = steps[at] >= 1.8 * rounding
        return cells[at] not in taken, is_total, absorbs, -steps[at], spread[at]

    order = sorted(range(len(cells)), key=merit, reverse=True)
    subject = cells[order[0]] if lone is None else lone
    return Identity(
        text or _text(columns, terms, constant, subject),
        tuple(cells[at] for at in order),
        np.array([weights[at] / columns.per_unit(cells[at]) for at in order]),
        float(constant - middle),
        float(tolerance + noise),
        tuple(zones[at] for at in order) if local else (),
        tuple(map(order.index, midnights)),
    )


def _constants(sums: Floats) -> Iterable[float]:
    """None, the one that most rows have, and the one that the worst rows miss least."""
    least, lower, median, upper, most = np.quantile(sums, [0, 0.25, 0.5, 0.75, 1])
    dust = 1e-11 * abs(median)
    usual = simplest(-median, (upper - lower) / 4 + dust)
    midrange = simplest(-(least + most) / 2, (most - least) / 8 + dust)
    # A coarse column's rounding would also excuse the lack of a constant that every row shows.
    is_evident = abs(median) > _EVIDENT * (most - least)
    return dict.fromkeys((usual, midrange, 0.0) if is_evident else (0.0, usual, midrange))


def _formulas(x: Floats) -> Iterator[tuple[Floats, float]]:
    """Weights and constants that may give the last column from the others, simplest first."""
    slopes, errors = slopes_of_last(x)
    for width in (20, 4, 0):
        pairs = zip(slopes, width * errors + 1e-10 * abs(slopes), strict=True)
        weights = np.array([*(-simplest(*pair) for pair in pairs), 1.0])
        for constant in _constants(x @ weights):
            yield weights, constant


def _established(columns: Columns, cells: list[int], known: Sequence[Link]) -> Identity | None:
    """The formula among these cells, if every row keeps it and that is no accident."""
    x, rng = _complete(columns, cells), np.random.default_rng(0)
    for weights, constant in _formulas(x):
        terms = dict(zip(cells, weights.tolist(), strict=True))
        found = identity_of(columns, terms, constant, known)
        if not weights.all() or found.broken(columns.rows).any():
            continue
        sums, parts = x @ weights + found.constant, x * weights
        if abs(sums).max() > _TIGHT * deviations(parts).max():
            # Among small whole numbers, a wrong constant passes for rounding.
            continue
        # A term that is nearly constant may be real, as rare fees are, but two must not be.
        kept = sorted(
            np.mean(abs(rng.permutation(term) - term) <= found.tolerance) for term in parts.T
        )
        log_chance = (len(x) - len(cells)) * np.log(max(kept[1], 1 / len(x)))
        tests = float(len(columns.numbers)) ** min(len(cells), 20)
        return found if beyond_chance(log_chance, tests) else None
    return None


def _sharpened(
    columns: Columns, cells: list[int], found: Identity, known: Sequence[Link]
) -> Identity:
    """With a column that the search passed over, since others give it but for their rounding.

    Where tax = 0.2 * net, a total is nearly 6 * tax, and exactly net + tax.
    """
    for other in known:
        if isinstance(other, Identity) and len(extra := set(other.cells) - set(cells)) == 1:
            x = _complete(columns, wider := [*extra, *cells])
            if len(x) <= len(wider) + 3 or not np.ptp(x, axis=0).all():
                continue
            spread = deviations(x)
            if np.linalg.cond(np.corrcoef((x / spread)[:, :-1].T)) > 1e13:
                continue
            slopes, errors = slopes_of_last(x)
            least = 5 * errors + 1e-6 * spread[-1] / spread[:-1]
            needed = [*itertools.compress(wider, abs(slopes) > least), cells[-1]]
            sharper = _established(columns, needed, known) if extra < set(needed) else None
            if sharper is not None and sharper.tolerance < 0.6 * found.tolerance:
                cells, found = needed, sharper
    return found


def _shortened(columns: Columns, found: Identity, known: Sequence[Link]) -> Identity:
    """With a subtotal in place of its parts."""
    for other in known:
        if isinstance(other, Identity) and len(set(other.cells) - set(found.cells)) == 1:
            cells = sorted(set(found.cells) ^ set(other.cells), key=lambda j: j == found.derived)
            if 1 < len(cells) < len(found.cells):
                shorter = _established(columns, cells, known)
                # A subtotal that was rounded is no stand-in for exact parts.
                if shorter is not None and shorter.tolerance <= 10 * found.tolerance:
                    found = shorter
    return found


def _is_new(found: Identity, known: Sequence[Link], width: int) -> bool:
    """Whether it is no combination of the identities `known`."""
    formulas = [link for link in (*known, found) if isinstance(link, Identity)]
    matrix = np.zeros((len(formulas), width))
    for line, formula in zip(matrix, formulas, strict=True):
        line[list(formula.cells)] = formula.weights
    matrix /= np.maximum(abs(matrix).max(axis=0), 1e-300)
    matrix /= abs(matrix).max(axis=1, keepdims=True)
    ranks = [
        np.linalg.matrix_rank(lines, 1e-4) if len(lines) else 0 for lines in (matrix[:-1], matrix)
    ]
    return bool(ranks[1] > ranks[0])


def _dates_of_times(columns: Columns, known: Sequence[Link]) -> list[Identity]:
    """Each column that is the day of another. Among the rest, two such would pass for a sum."""
    found = list[Identity]()
    taken = {link.derived for link in known if link.calculated}
    dates = [j for j in columns.numbers if columns.is_date(j)]
    for day, time in itertools.permutations(dates, 2):
        apart = np.diff(_complete(columns, [day, time]))
        if (
            day in taken
            or len(apart) < _FEWEST_DAYS
            or abs(apart).max() > 2
            or np.ptp(apart) < 0.25
        ):
            continue
        link = identity_of(columns, {day: 1.0, time: -1.0}, 0.0, [*known, *found])
        is_day = link.derived == day and abs(link.tolerance - 0.5) < _EXACT
        if (
            is_day
            and not link.broken(columns.rows).any()
            and _established(columns, [day, time], known)
        ):
            found.append(link)
            taken.add(day)
    return found


def find_identities(columns: Columns, known: Sequence[Link]) -> list[Identity]:
    """Those that do not follow from the links `known`."""

    def fineness(j: int) -> tuple[float, float]:
        # The finest column comes last, where the others' rounding hides least of it.
        x, unit = columns.rows[:, j], columns.limits[j].unit
        spread = float(deviations(x[~np.isnan(x)]))
        return spread / unit if unit else 1e9, spread

    parts = {link.derived for link in known if link.coarsens}
    numbers = sorted((j for j in columns.numbers if j not in parts), key=fineness)
    found = [*known, *_dates_of_times(columns, known)]
    days = {link.derived for link in found[len(known) :]}
    # A day stands only in exact formulas, and may hide those of its time from the first sweep.
    for swept in dict.fromkeys([tuple(numbers), tuple(j for j in numbers if j not in days)]):
        for cells in _dependent_sets(columns, np.array(swept, int)):
            identity = _established(columns, cells, found)
            if identity is None or (days & set(cells) and identity.tolerance > _EXACT):
                continue
            if _is_new(identity, found, columns.rows.shape[1]):
                identity = _sharpened(columns, cells, identity, found)
                found.append(_shortened(columns, identity, found))
    return [link for link in found[len(known) :] if isinstance(link, Identity)]


def _dependent_sets(columns: Columns, numbers: Ints) -> Iterator[list[int]]:
    """Sets of these cells, each once, in which the last is nearly a sum of the others."""
    missing = np.isnan(columns.rows[:, numbers])
    sets, tried = column_sets(missing[jittered_sample(len(missing), 4000)]), set()
    for places in sets:
        most = max(int(_BUDGET / len(sets) / len(places) ** 2), 3 * len(places))
        at = np.flatnonzero(~missing[:, places].any(axis=1))
        x = columns.rows[np.ix_(at[jittered_sample(len(at), most)], numbers[list(places)])]
        varies = np.ptp(x, axis=0) > 0 if len(x) else np.zeros(len(places), bool)
        for needed in dependent_columns(x[:, varies], _TIGHT) if varies.sum() > 1 else ():
            cells = numbers[list(places)][varies][needed].tolist()
            if 1 < len(cells) <= _MOST_TERMS and frozenset(cells) not in tried:
                tried.add(frozenset(cells))
                yield cells


# A grid of row and column totals implies exponentially many identities. The shortest are kept.
_MOST_IDENTITIES = 60


def _entangled(identities: list[Identity]) -> list[Identity]:
    """Those on a circle of shared cells. The others can be solved one at a time."""
    uses = Counter(j for rule in identities for j in rule.cells)
    kept = [rule for rule in identities if sum(uses[j] > 1 for j in rule.cells) > 1]
    return kept if len(kept) == len(identities) else _entangled(kept)


def _eliminated(identities: list[Identity]) -> list[Identity]:
    known, fresh = list(identities), identities
    while fresh and len(known) < len(identities) + _MOST_IDENTITIES:
        found = [
            new for a, b in itertools.product(fresh, identities) for new in eliminated_by(a, b)
        ]
        fresh = []
        for rule in sorted(found, key=lambda rule: len(rule.cells)):
            if not any(set(other.cells) <= set(rule.cells) for other in known + fresh):
                fresh.append(rule)
        known += fresh
    return known[len(identities) :][:_MOST_IDENTITIES]
