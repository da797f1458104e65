"""Products and ratios that hold to within rounding, found as linear relations among logarithms."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample
from genlearn.core.formulas import FormulaError, evaluate
from genlearn.core.records import record
from genlearn.rules.base import (
    Columns,
    Limits,
    Link,
    Repair,
    Statement,
    beyond_chance,
    complete_rows,
    deviations,
    kind_of_link,
    rounded,
)
from genlearn.rules.completion import Completion
from genlearn.rules.identity import Identity
from genlearn.rules.linear import Affine, affine_column
from genlearn.rules.sweep import column_sets, dependent_columns, simplest, slopes_of_last

# Steps by which a factor may move, so that another gets a value that its column can hold.
_SHIFTS = sorted(range(-20, 21), key=abs)


@kind_of_link(15)
@record("product", cells="n", offsets="n", slopes="n", powers="n", errors="n >=0")
@dataclass(frozen=True, eq=False)
class Product(Link):
    """The factors (offset + slope * cell) ** power multiply to 1 / `constant`.

    The first cell is the derived one, whose factor is 1 / cell. Rounding may have put each cell
    off by its `errors`. Where the others divide by zero, the first is `undefined`.
    """

    offsets: Floats
    slopes: Floats
    powers: Floats
    errors: Floats
    constant: float
    relative_error: float = 0.0
    undefined: float | None = None

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if widths[list(self.cells)].any() or not (self.slopes * self.powers).all():
            raise ValueError("A product needs numbers, and powers other than zero.")

    @np.errstate(all="ignore")
    def solved(self, x: Floats, place: int) -> Floats:
        """The cell at `place`, from the others in `x`, which has the link's cells alone."""
        factors = (self.offsets + self.slopes * x) ** self.powers
        rest = self.constant * np.delete(factors, place, axis=1).prod(axis=1)
        exact = (rest ** (-1 / self.powers[place]) - self.offsets[place]) / self.slopes[place]
        return np.where(np.isfinite(exact), exact + 0.0, np.nan)

    @np.errstate(all="ignore")
    def _misses(self, x: Floats) -> Bools:
        exact = self.solved(x, 0)
        allowed = self.errors[0] + self.relative_error * abs(exact)
        for place in np.flatnonzero(self.errors[1:]) + 1:
            shift = self.errors * (np.arange(len(self.cells)) == place)
            ends = (abs(self.solved(x + sign * shift, 0) - exact) for sign in (1, -1))
            allowed += np.fmax(*ends)
        return np.asarray(abs(x[:, 0] - exact) > allowed)

    def broken(self, rows: Floats) -> Bools:
        return self._misses(rows[:, self.cells])

    def _on_steps(self, x: Floats, place: int, limits: Limits) -> Floats:
        """`x` with the cell at `place` worked out, and rounded as its column is."""
        x = x.copy()
        x[:, place] = rounded(self.solved(x, place), limits[self.cells[place]])
        return x

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        missing, gained = np.isnan(rows[:, self.cells]), []
        missing &= (missing.sum(axis=1) == 1)[:, None]
        for place in np.flatnonzero(missing.any(axis=0)).tolist():
            at = np.flatnonzero(missing[:, place])
            x = self._on_steps(rows[at][:, self.cells], place, limits)
            values = np.where(self._misses(x), self.solved(x, place), x[:, place])
            if place == 0 and self.undefined is not None:
                values[np.isnan(values)] = self.undefined
            rows[at, self.cells[place]] = values
            gained += [self.cells[place]] * (not np.isnan(values).all())
        return gained

    def fixes(self, known: Collection[int]) -> int | None:
        unknown = [j for j in self.cells if j not in known]
        return unknown[0] if len(unknown) == 1 else None

    @property
    def derived(self) -> int:
        return self.cells[0]

    @property
    def roughness(self) -> float:
        return float(self.errors[0])

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return (Repair(0, self._dividing),)

    def _dividing(self, completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
        """Given a total, the nearest quantity that leaves a price in whole cents, and the like."""
        limits, place = completion.limits, self.cells.index(j)
        values = completion.rows[at][:, self.cells]
        values[:, place] = x = rounded(x, limits[j])
        missing = np.isnan(values)
        last = (missing.sum(axis=1) == 1) & ~missing[:, 0] & ~missing[:, place]
        for other in np.unique(missing[last].argmax(axis=1)).tolist():
            some = np.flatnonzero(last & missing[:, other])
            x[some] = self._nearest_solution(values[some], place, other, limits)[:, place]
        return x

    def _nearest_solution(self, x: Floats, first: int, second: int, limits: Limits) -> Floats:
        """`x` with two cells on their steps and in their limits, where such are near."""
        start = self._on_steps(x, second, limits)
        ranges = {place: limits[self.cells[place]] for place in (first, second)}
        sizes = np.nan_to_num(abs(start)).mean(axis=0) + 1e-300
        fine, coarse = sorted(ranges, key=lambda place: ranges[place].unit / sizes[place])
        start[:, coarse] = np.clip(start[:, coarse], ranges[coarse].low, ranges[coarse].high)
        found, at = x.copy(), np.arange(len(x))
        for shift in _SHIFTS:
            trial = start[at]
            moved = trial[:, coarse] + shift * ranges[coarse].unit
            trial[:, coarse] = rounded(moved, ranges[coarse])
            trial = self._on_steps(trial, fine, limits)
            fits = ~self._misses(trial)
            for place, limit in ranges.items():
                fits &= (trial[:, place] >= limit.low) & (trial[:, place] <= limit.high)
            found[at[fits]], at = trial[fits], at[~fits]
            if not len(at):
                break
        return found

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_products(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        if len(sides := rule.split("[<>]=|==|[<>=≤≥]")) != 3 or sides[1][0] != "=":
            return []
        try:
            stated = _side(rule, sides[2]) / _side(rule, sides[0])
        except FormulaError:
            return []
        cells, powers = [factor.cell for factor in stated.powers], list(stated.powers.values())
        if not cells or len(set(cells)) < len(cells) or sorted(powers) in ([-1, 1], [-1], [1]):
            return []
        links = list(_roundings(rule.columns, stated))
        kept = (link for link in links if not link.broken(rule.columns.rows).any())
        return [dataclasses.replace(next(kept, links[0]), text=rule.text)] if links else []

    @classmethod
    def refined(cls, columns: Columns, links: list[Link]) -> list[Link]:
        """A sum must not settle a product before its factors are drawn, so it derives another."""
        products = {link.derived for link in links if isinstance(link, Product)}
        return [
            _deriving_another(columns, link, links)
            if isinstance(link, Identity) and link.derived in products
            else link
            for link in links
        ]


def _deriving_another(columns: Columns, identity: Identity, links: Sequence[Link]) -> Identity:
    taken = {link.derived for link in links}
    if not len(x := columns.complete(identity.cells) * identity.weights):
        return identity
    order = np.lexsort([-deviations(x), np.array([j in taken for j in identity.cells])])
    cells = tuple(identity.cells[place] for place in order)
    return dataclasses.replace(identity, cells=cells, weights=identity.weights[order])


class _Factor(NamedTuple):
    """offset + slope * cell, as in 1 - discount."""

    cell: int
    offset: float = 0.0
    slope: float = 1.0

    def of(self, rows: Floats) -> Floats:
        return self.offset + self.slope * rows[:, self.cell]

    def text(self, columns: Columns) -> str:
        name, size = columns.name(self.cell), abs(self.slope) * columns.per_unit(self.cell)
        term = name if np.isclose(size, 1) else f"{name} / {1 / size:.12g}"
        return f"({self.offset:g} {'+-'[self.slope < 0]} {term})" if self.offset else term


@dataclass(frozen=True)
class _Monomial:
    """The value of a formula that multiplies and divides factors of one column each."""

    powers: dict[_Factor, int]
    constant: float = 1.0

    @classmethod
    def of(cls, value: Affine) -> "_Monomial":
        if len(value.terms) != 1:
            return cls({}, value.constant)
        ((cell, slope),) = value.terms.items()
        if value.constant:
            return cls({_Factor(cell, value.constant, slope): 1})
        return cls({_Factor(cell): 1}, slope)

    def affine(self) -> Affine:
        if not self.powers:
            return Affine({}, self.constant)
        if list(self.powers.values()) != [1]:
            raise FormulaError("adds to a product.")
        ((cell, offset, slope),) = self.powers
        return Affine({cell: slope * self.constant}, offset * self.constant)

    def __mul__(self, other: "_Monomial") -> "_Monomial":
        factors = self.powers | other.powers
        powers = {key: self.powers.get(key, 0) + other.powers.get(key, 0) for key in factors}
        return _Monomial({key: p for key, p in powers.items() if p}, self.constant * other.constant)

    def __truediv__(self, other: "_Monomial") -> "_Monomial":
        if not other.constant:
            raise FormulaError("divides by zero.")
        return self * _Monomial({key: -p for key, p in other.powers.items()}, 1 / other.constant)

    def __add__(self, other: "_Monomial") -> "_Monomial":
        if len((total := self.affine() + other.affine()).terms) > 1:
            raise FormulaError("adds columns.")
        return self.of(total)

    def __pos__(self) -> "_Monomial":
        return self

    def __neg__(self) -> "_Monomial":
        return _Monomial(self.powers, -self.constant)

    def __sub__(self, other: "_Monomial") -> "_Monomial":
        return self + -other


def _side(rule: Statement, text: str) -> _Monomial:
    def column(name: str) -> _Monomial:
        (j,) = affine_column(rule, name).terms
        return _Monomial({_Factor(j): 1}, 1 / rule.columns.per_unit(j))

    value: _Monomial = evaluate(text, rule.names, column, lambda x: _Monomial({}, float(x)))
    if not value.constant or not np.isfinite(value.constant):
        raise FormulaError("is no product.")
    return value


def _text(columns: Columns, subject: _Factor, others: dict[_Factor, int], constant: float) -> str:
    for factor, power in {subject: -1, **others}.items():
        constant *= 1 if factor.offset else columns.per_unit(factor.cell) ** power

    def written(sign: int) -> list[str]:
        plain = {
            f: f if f.offset else f._replace(slope=1 / columns.per_unit(f.cell)) for f in others
        }
        return [plain[f].text(columns) for f in sorted(others) for _ in range(sign * others[f])]

    above, below = written(1), written(-1)
    times, by = f"{constant:.12g}", f"{1 / constant:.12g}"
    if above and len(by) < len(times):
        below.append(by)
    elif times != "1" or not above:
        above.insert(0, times)
    return f"{columns.name(subject.cell)} = {' / '.join([' * '.join(above), *below])}"


def _solved_for(columns: Columns, formula: _Monomial, subject: _Factor) -> Product:
    """The `formula`, which is 1, as an exact rule for a factor whose power is 1 or -1."""
    if formula.powers[subject] == 1:
        formula = _Monomial({}) / formula
    others = {factor: power for factor, power in formula.powers.items() if factor != subject}
    cells, offsets, slopes = zip(subject, *others, strict=True)
    single = any(columns.by_cell[j].dtype == "float32" for j in cells)
    product = Product(
        _text(columns, subject, others, formula.constant),
        cells,
        np.array(offsets),
        np.array(slopes),
        np.array([-1.0, *others.values()]),
        np.zeros(len(cells)),
        formula.constant,
        # Numbers that were worked out in single precision, or printed to 10 digits, are so far off.
        1e-6 if single else 2e-9,
    )
    x = columns.complete(cells)
    usual = np.unique(x[np.isnan(product.solved(x, 0)), 0])
    return dataclasses.replace(product, undefined=float(usual[0]) if len(usual) else None)


def _roundings(columns: Columns, formula: _Monomial) -> Iterator[Product]:
    """The formula for each cell that could be the derived one, with the least rounding first."""

    def merit(product: Product) -> tuple[bool, float, bool]:
        # A cell that was rounded misses by up to half its step, and its inputs by less of theirs.
        x, unit = columns.complete(product.cells), columns.limits[product.derived].unit
        worst = np.fmax.reduce(abs(product.solved(x, 0) - x[:, 0]), initial=0)
        return not unit, round(worst / unit, 4) if unit else 0, bool(min(product.powers[1:]) > 0)

    subjects = [f for f, power in formula.powers.items() if abs(power) == 1 and not f.offset]
    products = [_solved_for(columns, formula, f) for f in subjects if len(formula.powers) > 1]
    # If all were rounded, the figures cannot tell. What was worked out tends to come last.
    for inputs_rounded, key in (False, merit), (True, lambda product: product.derived):
        for product in sorted(products, key=key, reverse=True):
            errors = np.array([columns.limits[j].unit / 2 for j in product.cells])
            # Whole numbers among the inputs are taken for exact counts.
            errors[1:] *= inputs_rounded & (errors[1:] != 0.5)
            yield dataclasses.replace(product, errors=errors)


# Logarithms are candidates if others explain all but this share of their spread.
_TIGHT = 0.25
_SEARCHED_ROWS, _BUDGET, _MOST_FACTORS, _MOST_RATES = 1000, 3e8, 5, 30


def _factors(columns: Columns, cells: list[int]) -> Iterator[list[_Factor]]:
    """The cells alone, and then beside 1 - rate and beside 1 + rate, if any could be rates."""
    yield (plain := [_Factor(j) for j in cells])
    rates = {}
    for j in cells:
        values = columns.distinct(j)[0][: columns.n_values(j)]
        if values[0] >= 0 and values[-1] < (100 if len(values) <= _MOST_RATES else 1):
            rates[j] = 1.0 if values[-1] < 1 else 0.01
    for sign in (-1, 1) if 0 < len(rates) <= _MOST_RATES else ():
        yield [_Factor(j, 1.0, sign * unit) for j, unit in rates.items()] + plain


def _candidates(rows: Floats, factors: list[_Factor]) -> Iterator[dict[_Factor, int]]:
    """Whole powers under which some factors have a nearly constant product."""
    sizes = abs(np.column_stack([factor.of(rows) for factor in factors]))
    logs = np.log(np.where(sizes > 0, sizes, np.nan))
    sets = column_sets(np.isnan(logs))
    for places in sets:
        most = max(int(_BUDGET / len(sets) / len(places) ** 2), 3 * len(places))
        x = complete_rows(logs[:, places])[:most]
        varies = np.flatnonzero(np.ptp(x, axis=0) > 0) if len(x) else np.empty(0, int)
        for needed in dependent_columns(x[:, varies], _TIGHT) if len(varies) > 1 else ():
            if not 1 < len(needed) <= 2 * _MOST_FACTORS:
                continue
            slopes = np.append(slopes_of_last(x[:, varies[needed]])[0], -1)
            for exact in (slopes, 2 * slopes):
                powers = zip(varies[needed], np.rint(exact).astype(int).tolist(), strict=True)
                if abs(exact - np.rint(exact)).max() < 0.25 and abs(exact).max() < 3.5:
                    yield {factors[places[k]]: power for k, power in powers if power}


@np.errstate(all="ignore")
def _constants(rows: Floats, powers: dict[_Factor, int]) -> list[float]:
    """Those that may bring the product to 1, simplest first."""
    inverse = np.prod([factor.of(rows) ** -power for factor, power in powers.items()], axis=0)
    if not len(inverse := inverse[np.isfinite(inverse) & (inverse != 0)]):
        return []
    low, middle, high = np.quantile(inverse, [0.25, 0.5, 0.75]).tolist()
    widths = np.array([2, 4 / len(inverse) ** 0.5, 0]) * (high - low) + 1e-10 * abs(middle)
    return list(filter(None, dict.fromkeys(simplest(middle, width) for width in widths)))


def _stands_out(columns: Columns, product: Product) -> bool:
    """Whether shuffling any one of its columns would break it."""
    x, rng, kept = columns.complete(product.cells), np.random.default_rng(0), 0.0
    x = x[~np.isnan(product.solved(x, 0))]
    if len(x) <= len(product.cells) + 3:
        return False
    for place in range(len(product.cells)):
        shuffled = x.copy()
        rng.shuffle(shuffled[:, place])
        kept = max(kept, 1 - float(product._misses(shuffled).mean()), 1 / len(x))
    tests = (6.0 * len(columns.numbers)) ** len(product.cells)
    return beyond_chance((len(x) - len(product.cells)) * np.log(kept), tests)


def _established(columns: Columns, some: Floats, powers: dict[_Factor, int]) -> Product | None:
    """The product of these factors, if every row keeps it and that is no accident."""
    few = dataclasses.replace(columns, rows=some)
    for constant in _constants(some, powers):
        for product in _roundings(few, _Monomial(powers, constant)):
            if not product.broken(some).any() and not product.broken(columns.rows).any():
                return product if _stands_out(columns, product) else None
    return None


def find_products(columns: Columns, known: Sequence[Link]) -> list[Product]:
    """Those that say more than the links `known`."""
    formulas = [link for link in known if isinstance(link, Identity | Product)]
    # A multiple of another column would only repeat that one's products.
    repeats = {link.derived for link in known if link.coarsens}
    repeats |= {link.derived for link in formulas if len(link.cells) == 2}
    cells = [j for j in columns.numbers if j not in repeats and not columns.is_date(j)]
    some, tried = columns.rows[jittered_sample(len(columns.rows), _SEARCHED_ROWS)], set()
    found = list[Product]()
    for factors in _factors(columns, cells) if len(cells) > 1 else ():
        for powers in _candidates(some, factors):
            used, key = {factor.cell for factor in powers}, frozenset(powers.items())
            if key in tried or not 1 < len(used) == len(powers) <= _MOST_FACTORS:
                continue
            tried.add(key)
            products = [link for link in (*formulas, *found) if isinstance(link, Product)]
            said = [{j for link in products for j in link.cells}, *(set(f.cells) for f in formulas)]
            if sorted(powers.values()) == [-1, 1] or any(used <= cells for cells in said):
                continue
            if product := _established(columns, some, powers):
                found.append(product)
    return found
