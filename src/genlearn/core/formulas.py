"""Arithmetic on a table's columns, such as `0.08 * amount`. The text is parsed, and never run."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_DATE = r"\b\d{4}-\d\d-\d\d\b"
# Python's parser runs out of memory on thousands of nested signs or brackets.
_DEEPEST = 50


class FormulaError(ValueError):
    """The text is not arithmetic. The message says why, in words that follow its name."""


def name_pattern(names: Sequence[str]) -> str:
    """Matches a name in backticks, or one of `names`, which may hold spaces and signs."""
    # The longest go first, so that a column "a-b" is not taken for a difference.
    words = sorted((name for name in names if re.search(r"[^\W\d]", name)), key=len, reverse=True)
    return rf"`(?:[^`]|``)+`|(?<![\w.])(?i:{'|'.join(map(re.escape, words)) or '(?!)'})(?!\w)"


def unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if re.fullmatch("`.+`", name) else name


def _days(date: str) -> float:
    try:
        return float(np.datetime64(date, "D").astype(np.int64))
    except ValueError:
        raise FormulaError(f"has {date!r}, which is no date.") from None


def evaluate(
    text: str,
    names: Sequence[str],
    column: Callable[[str], Any],
    number: Callable[[float], Any] = np.float64,
) -> Any:
    """The value of a formula, in whatever algebra `column` and `number` give their values.

    `column` gets each name as it is written, known or not. A date is its days from 1970.

    >>> row = {"rate": 0.5, "net-sum": 8}
    >>> float(evaluate("(1 - rate) * net-sum", list(row), row.get))
    4.0
    """
    written: dict[str, str] = {}

    def swap(found: re.Match[str]) -> str:
        if found["date"]:
            return f"({_days(found[0])})"
        written[key := f"_column_{len(written)}"] = unquoted(found[0])
        return key

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as constant):
                return number(constant)
            case ast.Name(id=key):
                return column(written.get(key, key))
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left=left, op=action, right=right) if type(action) in _OPERATORS:
                return _OPERATORS[type(action)](value(left), value(right))
        raise SyntaxError

    plain = re.sub(rf"{name_pattern(names)}|(?P<date>{_DATE})", swap, text).strip()
    if re.search(rf"(?:[-+(~]\s*){{{_DEEPEST}}}", plain):
        raise FormulaError("is nested too deeply.")
    try:
        with np.errstate(all="ignore"):
            return value(ast.parse(plain, mode="eval").body)
    except (SyntaxError, RecursionError, OverflowError, MemoryError):
        raise FormulaError("is no column of the table, and no formula with + - * /.") from None
