"""Orders: columns of which one never exceeds the other, found by an exact permutation test."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import record
from genlearn.rules.base import Columns, Link, Statement, beyond_chance, deviations, kind_of_link
from genlearn.rules.completion import Completion
from genlearn.rules.identity import Identity
from genlearn.rules.linear import LinearLink, comparisons, eliminated_by


@kind_of_link(40)
@record("order", gaps="quantiles")
@dataclass(frozen=True, eq=False)
class Order(LinearLink):
    """The residual, or slack, is not negative; if `strict`, it is positive.

    `gaps` has its quantiles where it varies far less than the two cells do. Models then draw the
    slack, in place of whichever cell comes second.
    """

    strict: bool = False
    gaps: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def span(self) -> tuple[float, float]:
        return 0.0, np.inf

    def broken(self, rows: Floats) -> Bools:
        slack, dust = self.residual(rows), self.dust(rows)
        return np.asarray(slack <= dust if self.strict else slack < -dust)

    def at_slack(self, rows: Floats, j: int, slack: Floats) -> Floats:
        """The values of cell `j` that lie so far from the other cell."""
        place = self.cells.index(j)
        rest = self.weights[1 - place] * rows[:, self.cells[1 - place]] + self.constant
        return np.asarray((slack - rest) / self.weights[place])

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if len(self.gaps) and len(self.cells) != 2:
            raise ValueError("Only an order of two cells has gaps.")

    def binds(self, completion: Completion) -> Bools:
        return np.asarray(~completion.hidden[:, self.cells].any(axis=1))

    def least_step(self, weight: float, unit: float, size: Floats) -> Floats | float:
        return np.maximum(max(abs(weight) * unit / 2, 1e-300), 1e-12 * size) if self.strict else 0.0

    def adjusted(self, completion: Completion, j: int, proposed: Floats) -> Floats:
        """A filler that ignores the slack may miss its whole range, and gets a usual one."""
        if not len(self.gaps):
            return proposed
        rows, rng = completion.rows, completion.rng
        ends = [self.at_slack(rows, j, slack) for slack in self.gaps[[0, -1]]]
        missed = (proposed < np.minimum(*ends)) | (proposed > np.maximum(*ends))
        levels = np.full(len(rows), 0.5) if rng is None else rng.random(len(rows))
        return np.where(missed, self.at_slack(rows, j, np.quantile(self.gaps, levels)), proposed)

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_orders(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        signs = rule.split(r"->|\bis\s+empty\b|[<>]=|[<>=≤≥]")[1::2]
        if not all(sign[0] in "<>≤≥" for sign in signs):
            return []
        links = []
        for text, sign, terms, constant in comparisons(rule):
            weights = np.array([weight / rule.columns.per_unit(j) for j, weight in terms.items()])
            links.append(cls(text, tuple(terms), weights, constant, sign in ("<", ">")))
        return links

    @classmethod
    def refined(cls, columns: Columns, links: list[Link]) -> list[Link]:
        return with_slacks(columns, links)

    @classmethod
    def implied(cls, links: Sequence[Link], foresee: bool) -> Sequence[Link]:
        """From a <= b and total = a + b follows 2 a <= total."""
        return [
            implied
            for order, other in itertools.product(links, links if foresee else ())
            if isinstance(order, Order) and isinstance(other, Identity)
            if len({*order.cells} & {*other.cells}) > 1
            for implied in eliminated_by(order, other)
        ]


# An order that shuffled columns would break in fewer of the rows only reflects their ranges.
_LEAST_OVERLAP = 0.02
# A slack is drawn in place of a column if it holds this many nats less than either column.
_TIGHTER = 1.0
_SCREENED_ROWS = 64


def _stands_out(low: Floats, high: Floats, tests: int) -> bool:
    """By the exact share of the ways to pair these values in which none exceeds its partner."""
    n = len(low)
    fitting = np.searchsorted(np.sort(low), np.sort(high), side="right")
    if not n or 1 - fitting.mean() / n < _LEAST_OVERLAP:
        return False
    return beyond_chance(np.log((fitting - np.arange(n)) / (n - np.arange(n))).sum(), tests)


def _follows(columns: Columns, low: int, high: int, link: Link) -> bool:
    """Whether a formula says as much: `high` is `low` and more that is never negative."""
    if not (isinstance(link, Identity) and {low, high} <= set(link.cells)):
        return False
    weight = link.weights[link.cells.index(high)] * columns.per_unit(high)
    others = [(j, -w / weight) for j, w in zip(link.cells, link.weights, strict=True) if j != high]
    adds = all(share > 0 and columns.limits[j].low >= 0 for j, share in others)
    return len(others) == 1 or (adds and not columns.is_date(high))


def _candidates(columns: Columns) -> list[tuple[int, int]]:
    numbers = columns.numbers
    x = columns.rows[:, numbers] / [columns.per_unit(j) for j in numbers]
    some, found = x[:: len(x) // _SCREENED_ROWS + 1], []
    for a, b in np.argwhere(~(some[:, :, None] > some[:, None, :]).any(axis=0)).tolist():
        low, high = numbers[a], numbers[b]
        alike = columns.is_date(low) == columns.is_date(high)
        if a != b and alike and not (x[:, a] > x[:, b]).any():
            both = ~np.isnan(x[:, a] + x[:, b])
            if _stands_out(x[both, a], x[both, b], len(numbers) ** 2):
                found.append((low, high))
    return found


def find_orders(columns: Columns, known: Sequence[Link]) -> list[Order]:
    """Those that follow neither from each other nor from the links `known`."""
    stated = [
        set(link.cells) for link in known if len(link.cells) == 2 and link.derived is not None
    ]
    stated += [set(link.cells) for link in known if isinstance(link, Order)]
    held = set(_candidates(columns))
    pairs = sorted(pair for pair in held if pair[::-1] not in held)
    missing, found = np.isnan(columns.rows), []
    above = {j: {high for low, high in pairs if low == j} for j in columns.numbers}
    for low, high in pairs:
        # A column between the two stands in for their order only where it is not empty.
        between = (j for j in above[low] if high in above[j])
        if any(not (missing[:, j] & ~missing[:, low] & ~missing[:, high]).any() for j in between):
            continue
        if {low, high} not in stated and not any(_follows(columns, low, high, k) for k in known):
            weights = np.array([-1 / columns.per_unit(low), 1 / columns.per_unit(high)])
            text = f"{columns.name(low)} <= {columns.name(high)}"
            found.append(Order(text, (low, high), weights, 0.0))
    return found


def _entropy(x: Floats, width: float) -> float:
    shares = np.unique(np.round(x / width), return_counts=True)[1] / len(x)
    return float(-shares @ np.log(shares))


def _saving(columns: Columns, order: Link) -> float:
    """How many nats less the order's slack holds than the simpler of its two columns."""
    if not isinstance(order, Order) or len(order.cells) != 2:
        return 0.0
    ends = columns.complete(order.cells) * order.weights
    width = deviations(ends).min() / min(len(ends) ** 0.5, 50) if len(ends) else 0
    if not width:
        return 0.0
    return min(_entropy(end, width) for end in ends.T) - _entropy(ends.sum(axis=1), width)


def with_slacks(columns: Columns, rules: Sequence[Link]) -> list[Link]:
    """The rules, with the slacks of the tightest orders, so long as those form no circle."""
    savings, rules = [_saving(columns, rule) for rule in rules], list(rules)
    derived = {rule.derived for rule in rules}
    groups = {j: {j} for j in columns.by_cell}
    for at in np.argsort(savings)[::-1].tolist():
        order = rules[at]
        if savings[at] < _TIGHTER or not isinstance(order, Order):
            break
        low, high = order.cells
        if high not in groups[low] and not derived & {low, high}:
            groups.update(dict.fromkeys(joined := groups[low] | groups[high], joined))
            gaps = np.nanquantile(order.residual(columns.rows), np.linspace(0, 1, 33))
            rules[at] = dataclasses.replace(order, gaps=gaps)
    return rules
