"""Wilkinson-Rogers model formulas: parsed by `formulaic`, and checked against a whitelist.

`formulaic` would evaluate a factor such as `log(x)` with `eval`. Here it only splits a formula into
terms. Factors are read as syntax trees, which `design.py` interprets, so no formula runs code.
"""

import ast
import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any, Self

import numpy as np

from genlearn.core.messages import show, show_all, suggest

ELEMENTWISE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    **{name: getattr(np, name) for name in ("abs", "sin", "cos", "minimum", "maximum")},
    "I": np.positive,
}
OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# The functions that learn from the rows, with their options in order.
LEARNT = {
    "bs": ("df", "knots", "degree"),
    "ns": ("df", "knots"),
    "cr": ("df", "knots"),
    "poly": ("degree", "raw"),
    "center": (),
    "scale": (),
    "C": ("base",),
}
# How patsy and formulaic spell a base level.
_TREATMENTS = ("Treatment", "contr.treatment")
_RESPONSES = ("Surv", "cbind")

_MOST_CHARACTERS, _MOST_PRODUCTS, _MOST_DEPTH = 20_000, 20_000, 30
_LITERALS = re.compile(r"""`([^`]*)`|("[^"]*"|'[^']*')|(\^)""")
_DOT = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w.])\.(?![\w.])""")
_QUOTED = re.compile(r"_column_((?:[0-9a-f]{2})*)_")


def quoted(name: str) -> str:
    """Any column's name as an identifier, or as several joined by dots."""
    plain = all(part.isidentifier() and not iskeyword(part) for part in name.split("."))
    return name if plain else f"_column_{name.encode().hex()}_"


def unquoted(expression: str) -> str:
    return _QUOTED.sub(lambda found: bytes.fromhex(found[1]).decode(errors="replace"), expression)


def _dotted(node: ast.AST) -> str | None:
    """A name, which as in R may have dots."""
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


@dataclass(frozen=True)
class Expression:
    """A column's name if `operation` is "column", and a literal if it is "constant".

    Otherwise it is one of the operators or functions above, of `operands`, with literal `options`.
    """

    operation: Any
    value: Any = None
    operands: tuple["Expression", ...] = ()
    options: tuple[tuple[str, Any], ...] = ()

    def columns(self) -> Iterator[str]:
        if self.operation == "column":
            yield self.value
        for operand in self.operands:
            yield from operand.columns()


def _refusal(node: ast.AST) -> ValueError:
    return ValueError(
        f"A formula cannot hold {show(unquoted(ast.unparse(node)))}. It may have columns, numbers, "
        f"arithmetic, comparisons and {show_all([*ELEMENTWISE, *LEARNT, 'offset'], 30)}. For "
        "anything else, add a column to the table."
    )


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and _dotted(node.func) in _TREATMENTS:
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        return _literal(given[0]) if given else None
    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(_literal, node.elts))
    number = node.operand if isinstance(node, ast.UnaryOp) else node
    if not (isinstance(number, ast.Constant) and isinstance(number.value, int | float | str)):
        raise _refusal(node)
    return ast.literal_eval(node)


def _expression(node: ast.expr, depth: int = 0) -> Expression:
    """The whitelist: all that is not listed here is refused."""

    def of(operation: Any, *operands: ast.expr, **options: Any) -> Expression:
        parts = tuple(_expression(operand, depth + 1) for operand in operands)
        return Expression(operation, None, parts, tuple(options.items()))

    if depth > _MOST_DEPTH:
        raise ValueError(f"A formula's expressions nest at most {_MOST_DEPTH} deep.")
    if name := _dotted(node):
        return Expression("column", unquoted(name))
    match node:
        case ast.Constant():
            return Expression("constant", _literal(node))
        case ast.UnaryOp() if type(node.op) in OPERATORS:
            return of(type(node.op), node.operand)
        case ast.BinOp() if type(node.op) in OPERATORS:
            return of(type(node.op), node.left, node.right)
        case ast.Compare(ops=[sign], comparators=[right]) if type(sign) in OPERATORS:
            return of(type(sign), node.left, right)
        case ast.Call(args=[first, *rest]):
            name = (_dotted(node.func) or "").removeprefix("np.")
            if name in ELEMENTWISE and len(node.args) == ELEMENTWISE[name].nin:
                if not node.keywords:
                    return of(name, *node.args)
            elif name in LEARNT and len(rest) <= len(LEARNT[name]):
                options = dict(zip(LEARNT[name], rest, strict=False))
                options |= {str(keyword.arg): keyword.value for keyword in node.keywords}
                if options.keys() <= set(LEARNT[name]):
                    return of(name, first, **{key: _literal(v) for key, v in options.items()})
    raise _refusal(node)


def _products(node: Any) -> float:
    """A bound on the terms that expanding a formula's tree makes, which can be exponential."""
    added = 0.0
    # A long sum is a deep tree, which recursion could not descend.
    while hasattr(node, "operator") and node.operator.symbol in "+-" and len(node.args) == 2:
        added, node = added + _products(node.args[1]), node.args[0]
    if not hasattr(node, "operator"):
        return added + 1
    sizes, symbol = [_products(operand) for operand in node.args], node.operator.symbol
    if symbol == "**":
        return added + float(max(sizes[0], 2) ** min(float(str(node.args[1])), 20))
    crossed = symbol in ("*", ":", "/", "in")
    return added + (math.prod(size + 1 for size in sizes) if crossed else sum(sizes))


def _split(text: str) -> list[list[tuple[str, ast.expr]]]:
    """The factors of each term of one side of a formula. The intercept's term has none."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        if _products(parser.get_ast(text)) <= _MOST_PRODUCTS:
            terms = [
                [str(factor.expr) for factor in term.factors if factor.expr != "1"]
                for term in parser.get_terms(text).root
            ]
            return [[(unquoted(factor), _tree(factor)) for factor in term] for term in terms]
        reason = f"It expands to more than {_MOST_PRODUCTS:,} terms."
    except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = unquoted(str(error)).partition("\n")[0]
    raise ValueError(
        f"The formula {show(unquoted(text).strip())} cannot be read. {reason} Write it as in "
        '"y ~ age * sex + log(dose)", with `backticks` around a name that has spaces or signs.'
    )


def _tree(factor: str) -> ast.expr:
    # A column may be called "class" or "yield".
    name = factor.isidentifier()
    return ast.Name(factor) if name else ast.parse(factor, mode="eval").body


def _call_of(names: Sequence[str], node: ast.expr, count: int) -> tuple[str, list[ast.expr]] | None:
    if isinstance(node, ast.Call) and len(node.args) == count and not node.keywords:
        return (name, node.args) if (name := _dotted(node.func) or "") in names else None
    return None


@dataclass(frozen=True, eq=False)
class Formula:
    """`terms` are products of `factors`, which go by their labels. The intercept is not among them.

    `responses` has none, one, or the two that a `pairing` of "Surv" or "cbind" joins. `text` parses
    to the same formula again, whatever other columns there are.

    Examples
    --------
    >>> formula = Formula.parse("y ~ dose * arm + I(dose^2)", ["y", "dose", "arm", "id"])
    >>> formula.terms, formula.columns
    ((('dose',), ('arm',), ('I(dose ** 2)',), ('dose', 'arm')), ('dose', 'arm'))
    """

    text: str
    factors: dict[str, Expression]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    responses: tuple[Expression, ...] = ()
    pairing: str | None = None

    @classmethod
    def of_columns(cls, names: Sequence[str]) -> Self:
        """Each column as a term of its own."""
        factors = {name: Expression("column", name) for name in names}
        return cls(" + ".join(map(quoted, names)), factors, tuple((name,) for name in factors))

    @classmethod
    def parse(cls, text: str, columns: Sequence[str], taken: Sequence[str] = ()) -> Self:
        """A dot stands for all `columns` but the response and those `taken` for another use."""
        if len(unquoted(text)) > _MOST_CHARACTERS:
            raise ValueError(f"A formula has at most {_MOST_CHARACTERS:,} characters.")
        # Python gives ^ another meaning and a lower precedence, even within a call.
        text = _LITERALS.sub(lambda m: "**" if m[3] else m[2] or quoted(m[1]), text)
        left, _, right = text.partition("~") if "~" in text else ("", "", text)
        pairing, responses = None, list[Expression]()
        if left.strip():
            found = [factor for term in _split(left) for _, factor in term]
            if len(found) != 1:
                raise ValueError(f"A formula has one response, not {show(unquoted(left).strip())}.")
            pairing, nodes = _call_of(_RESPONSES, found[0], 2) or (None, found)
            responses = [_expression(node) for node in nodes]
        used = {*taken, *(name for response in responses for name in response.columns())}
        rest = " + ".join(quoted(name) for name in columns if name not in used)
        right = _DOT.sub(lambda m: m[1] or f"({rest})", right)
        terms, factors, offsets = [], dict[str, Expression](), []
        for term in sorted(split := _split(right), key=len):
            if len(term) == 1 and (offset := _call_of(["offset"], term[0][1], 1)):
                offsets.append(_expression(offset[1][0]))
            elif term:
                factors |= {label: _expression(node) for label, node in term}
                terms.append(tuple(label for label, _ in term))
        sides = f"{left}~{right}", factors, tuple(terms), [] in split
        formula = cls(*sides, tuple(offsets), tuple(responses), pairing)
        for name in (*formula.response_columns, *formula.columns):
            if name not in columns:
                raise ValueError(
                    f"The formula names {show(name)}, which is no column. {suggest(name, columns)}"
                )
        return formula

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        """Those that the right side uses."""
        expressions = (*self.factors.values(), *self.offsets)
        return tuple(dict.fromkeys(name for part in expressions for name in part.columns()))

    @property
    def response_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.responses for name in part.columns()))
