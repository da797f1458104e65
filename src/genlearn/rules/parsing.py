"""Reading a rule that a user states. It is parsed, and never run as code."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np

from genlearn.core.messages import show, suggest
from genlearn.rules.base import Columns, Link, Order
from genlearn.rules.identity import Terms, identity_of
from genlearn.rules.lookup import blank_of, lookup_of
from genlearn.table.schema import locate

_FORMS = (
    "Write it as start <= end, total = a + b, town -> county, or income is empty when kind is 'x'"
)
_NUMBER, _WORD = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])", r"[\w.]+"
_VALUE = r"""'([^']|'')*'|"[^"]*"|.+?(?=\s+or\s|\s*$)"""
_DEEPEST = 20


class _Sum(NamedTuple):
    terms: Terms
    constant: float = 0.0

    def times(self, factor: float) -> "_Sum":
        return _Sum({j: own * factor for j, own in self.terms.items()}, self.constant * factor)

    def plus(self, other: "_Sum") -> "_Sum":
        terms = {j: self.terms.get(j, 0) + other.terms.get(j, 0) for j in self.terms | other.terms}
        return _Sum({j: own for j, own in terms.items() if own}, self.constant + other.constant)


class _Parser:
    def __init__(self, rule: str, columns: Columns) -> None:
        self.rule, self.columns, self.at = rule.strip(), columns, 0
        self.cells = {column.name: j for j, column in columns.by_cell.items()}
        inputs = [column.name for column in columns.schema.inputs]
        # The longest first, so that a column "a-b" is not taken for a difference.
        self.names = sorted(dict.fromkeys([*inputs, *self.cells]), key=len, reverse=True)

    def error(self, what: str) -> ValueError:
        return ValueError(f"The link {show(self.rule)} {what}")

    def unexpected(self, wanted: str) -> ValueError:
        rest = self.rule[self.at :].lstrip()
        place = len(self.rule) - len(rest) + 1
        where = f"has {show(rest)} at character {place}" if rest else "ends"
        return self.error(f"{where}, where {wanted} should be. {_FORMS}.")

    def take(self, pattern: str) -> str:
        """What comes next if it matches, and else nothing."""
        found = re.compile(rf"\s*({pattern})").match(self.rule, self.at)
        if found is None:
            return ""
        self.at = found.end()
        return found[1]

    def column(self) -> int:
        if quoted := self.take("`([^`]|``)+`"):
            name = quoted[1:-1].replace("``", "`")
        else:
            known = "|".join(re.escape(own) for own in self.names if own)
            name = self.take(rf"(?i:{known})(?![\w.])") or self.take(_WORD)
        if not name:
            raise self.unexpected("a column")
        place = locate([name], self.names)[0]
        if place is None:
            raise self.error(
                f"names no column of the table: {show(name)}. {suggest(name, self.names)}"
            )
        if self.names[place] not in self.cells:
            raise self.error(f"names {show(name)}, which the model leaves out.")
        return self.cells[self.names[place]]

    def factor(self, depth: int) -> _Sum:
        if depth > _DEEPEST:
            raise self.error("is nested too deeply.")
        if self.take("-"):
            return self.factor(depth + 1).times(-1)
        if self.take(r"\("):
            inner = self.sum(depth + 1)
            if not self.take(r"\)"):
                raise self.unexpected("a closing bracket")
            return inner
        if date := self.take(r"\d{4}-\d\d-\d\d\b"):
            try:
                return _Sum({}, float(np.datetime64(date, "D").astype(np.int64)))
            except ValueError:
                raise self.error(f"has {show(date)}, which is no date.") from None
        if number := self.take(_NUMBER):
            return _Sum({}, float(number))
        j = self.column()
        if self.columns.by_cell[j].kind != "number":
            raise self.error(
                f"calculates with {show(self.columns.by_cell[j].name)}, which holds categories. To "
                "say that one column fixes another, write town -> county."
            )
        return _Sum({j: 1.0})

    def product(self, depth: int) -> _Sum:
        left = self.factor(depth)
        while sign := self.take("[*/]"):
            right = self.factor(depth)
            if right.terms and (sign == "/" or left.terms):
                raise self.error("is not linear. Multiply and divide columns only by numbers.")
            if sign == "/" and not right.constant:
                raise self.error("divides by zero.")
            if right.terms:
                left, right = right, left
            left = left.times(right.constant if sign == "*" else 1 / right.constant)
        return left

    def sum(self, depth: int = 0) -> _Sum:
        total = self.product(depth)
        while sign := self.take("[-+]"):
            total = total.plus(self.product(depth).times(1 if sign == "+" else -1))
        return total

    def comparisons(self, known: list[Link]) -> list[Link]:
        """One link for each sign, so two for a <= b <= c."""
        start, left, links = 0, self.sum(), list[Link]()
        while sign := self.take("<=|>=|==|[<>=≤≥]"):
            middle, right = self.at, self.sum()
            terms, constant = right.plus(left.times(-1)).times(-1 if sign[0] in ">≥" else 1)
            if not terms or not np.isfinite([*terms.values(), constant]).all():
                raise self.error("must compare columns, with finite numbers.")
            text = self.rule[start : self.at].strip()
            if sign[0] == "=":
                links.append(identity_of(self.columns, terms, constant, [*known, *links], text))
            else:
                weights = np.array([own / self.columns.per_unit(j) for j, own in terms.items()])
                links.append(Order(text, tuple(terms), weights, constant, sign in ("<", ">")))
            start, left = middle, right
        if not links:
            raise self.unexpected("one of =, <=, <, >=, > and ->")
        return links

    def blank(self, cell: int) -> Link:
        if not (word := self.take(r"exactly\s+when\b|when\b|unless\b")):
            raise self.unexpected('"when", "exactly when" or "unless"')
        key = self.column()
        if not self.take(r"is\b|==?"):
            raise self.unexpected('"is"')
        keys = self.columns.distinct(key)[0]
        texts = ["empty" if np.isnan(own) else self.columns.plain(key, own) for own in keys]
        named = np.zeros(len(keys), bool)
        while not named.any() or self.take(r"or\b"):
            if not (value := self.take(_VALUE)):
                raise self.unexpected("a value")
            wants_empty = value == "empty"
            value = value[1:-1].replace("''", "'") if value[0] in "'\"" else value
            found = np.isnan(keys) if wants_empty else (np.array(texts) == value) & ~np.isnan(keys)
            if not found.any():
                name = show(self.columns.by_cell[key].name)
                raise self.error(
                    f"needs a row where {name} is {show(value)}. {suggest(value, texts)}"
                )
            named |= found
        emptying = ~named if word == "unless" else named
        link = blank_of(self.columns, key, cell, emptying, word.startswith("exactly"))
        return dataclasses.replace(link, text=self.rule)

    def links(self, known: list[Link]) -> list[Link]:
        if not re.search(r"->|\bis\s+empty\b", re.sub("`[^`]*`", "", self.rule)):
            links = self.comparisons(known)
        else:
            first = self.column()
            if self.take(r"is\s+empty\b"):
                links = [self.blank(first)]
            elif self.take("->"):
                links = [lookup_of(self.columns, first, self.column())]
            else:
                raise self.unexpected('-> or "is empty"')
            if len(set(links[0].cells)) < 2:
                raise self.error("needs two different columns.")
        if self.at < len(self.rule):
            raise self.unexpected("its end")
        if not all(self.columns.n_values(j) for link in links for j in link.cells):
            raise self.error("names a column that is empty in every row.")
        return links


def parse(rule: str, columns: Columns, known: list[Link]) -> list[Link]:
    """The links that a rule states, after those `known`. The rows may still break them."""
    return _Parser(rule, columns).links(known)
