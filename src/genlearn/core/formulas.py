"""Arithmetic on a table's columns, such as `0.08 * amount`. The text is parsed, and never run."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from genlearn.core.messages import show, suggest

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FORM = "Write a number, a column, or arithmetic on those with + - * /, as in 0.08 * amount."


def _value(node: ast.expr, named: Callable[[str], Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Name(id=name):
            return named(name)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, named))
        case ast.BinOp(left=left, op=action, right=right) if type(action) in _OPERATORS:
            return _OPERATORS[type(action)](_value(left, named), _value(right, named))
    raise SyntaxError


def evaluate(text: str, names: Sequence[str], column: Callable[[str], Any]) -> Any:
    """The value of a formula, in which `column` gives that of a name as it is written there.

    >>> row = {"rate": 0.5, "net-sum": 8}
    >>> float(evaluate("(1 - rate) * net-sum", list(row), row.get))
    4.0
    """
    # A name may hold spaces and signs, so each is swapped for a plain one, the longest first.
    words = sorted((name for name in names if re.search(r"[^\W\d]", name)), key=len, reverse=True)
    pattern = rf"(?<![\w.])(?:{'|'.join(map(re.escape, words)) or '(?!)'})(?!\w)"
    written: dict[str, str] = {}

    def swap(found: re.Match[str]) -> str:
        written[key := f"_column_{len(written)}"] = found[0]
        return key

    def named(key: str) -> Any:
        if key not in written:
            offer = suggest(key, names) if names else "Its columns have no names."
            raise ValueError(f"The table has no column {show(key)}. {offer}")
        return column(written[key])

    try:
        tree = ast.parse(re.sub(pattern, swap, text, flags=re.IGNORECASE).strip(), mode="eval")
        with np.errstate(all="ignore"):
            return _value(tree.body, named)
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(f"That is no column of the table, and no formula. {_FORM}") from None
