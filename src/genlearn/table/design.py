"""The design matrix of a formula, with treatment contrasts and `formulaic`'s splines.

Columns come as cells do: floats by name, with NaN for missing, and a category as positions in its
`levels`. A row with a missing cell has NaN in every term that uses it.
"""

import ast
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.levels import Level, positions
from genlearn.core.messages import show, suggest
from genlearn.table.formulas import ELEMENTWISE, LEARNT, OPERATORS, Expression, Formula

Cells = Mapping[str, Floats]
Levels = Mapping[str, tuple[Level, ...] | None]

MOST_TERMS = 1000
_MOST_DEGREES = 50


class _Category(NamedTuple):
    codes: Floats
    levels: tuple[Level, ...]
    base: int = 0


def _place(level: Any, levels: tuple[Level, ...]) -> int:
    if (place := int(positions([level], levels)[0])) < 0:
        raise ValueError(f"there is no level {show(level)}. {suggest(level, levels)}")
    return place


def _as_category(operand: Any, state: dict[str, Any], base: Any = None) -> _Category:
    if not isinstance(operand, _Category):
        known = ~np.isnan(operand)
        if not state:
            state["numbers"] = np.unique(operand[known])
        numbers = state["numbers"]
        levels = tuple(int(x) if x.is_integer() else x for x in numbers.tolist())
        if (unseen := operand[known & ~np.isin(operand, numbers)]).size:
            _place(float(unseen[0]), levels)
        operand = _Category(np.where(known, np.searchsorted(numbers, operand), np.nan), levels)
    return _Category(
        operand.codes, operand.levels, 0 if base is None else _place(base, operand.levels)
    )


def _transformed(name: str, x: Floats, state: dict[str, Any], **options: Any) -> Floats:
    """(n,) or, for a basis of several functions, (k, n)."""
    from formulaic.transforms import TRANSFORMS

    size = max(options.get("df", 0), options.get("degree", 0), len(options.get("knots", ())))
    if size > _MOST_DEGREES:
        raise ValueError(f"a basis has at most {_MOST_DEGREES} functions.")
    known = np.isfinite(x)
    if name == "bs":
        options["extrapolation"] = "extend"
    elif name in ("ns", "cr"):
        if name == "ns" and "df" in options:
            # R's knots, which unlike mgcv's count tied values.
            shares = np.linspace(0, 1, options.pop("df") + 1)[1:-1]
            options["knots"] = state.setdefault("inner", np.quantile(x[known], shares))
        name, options["constraints"] = "cr", "center"
    found = TRANSFORMS[name](x[known], **options, _state=state)
    found = getattr(found, "__wrapped__", found)
    lines = np.array([*found.values()]) if isinstance(found, dict) else np.asarray(found).T
    whole = np.full((*lines.shape[:-1], len(x)), np.nan)
    whole[..., known] = lines
    return whole


def _compared(sign: type, left: Any, right: Any) -> Floats:
    if isinstance(right, _Category):
        left, right = right, left
    if isinstance(left, _Category) and sign in (ast.Eq, ast.NotEq):
        left, right = left.codes, _place(right, left.levels)
    return np.asarray(OPERATORS[sign](_number(left), _number(right)) + 0.0 * left + 0.0 * right)


def _number(operand: Any) -> Any:
    if isinstance(operand, _Category | str) or np.ndim(operand) > 1:
        raise ValueError("it takes single columns of numbers, and no categories, text or splines.")
    return operand if isinstance(operand, np.ndarray) else np.float64(operand)


@np.errstate(all="ignore")
def _value(node: Expression, cells: Cells, levels: Levels, states: dict[Expression, Any]) -> Any:
    if node.operation == "constant":
        return node.value
    if node.operation == "column":
        named = levels.get(node.value)
        return cells[node.value] if named is None else _Category(cells[node.value], named)
    operands = [_value(operand, cells, levels, states) for operand in node.operands]
    if node.operation in LEARNT:
        state, options = states.setdefault(node, {}), dict(node.options)
        if node.operation == "C":
            return _as_category(operands[0], state, **options)
        return _transformed(node.operation, _number(operands[0]), state, **options)
    if node.operation in OPERATORS and issubclass(node.operation, ast.cmpop):
        return _compared(node.operation, *operands)
    return (OPERATORS.get(node.operation) or ELEMENTWISE[node.operation])(*map(_number, operands))


def evaluated(
    node: Expression,
    label: str,
    cells: Cells,
    levels: Levels,
    states: dict[Expression, Any] | None = None,
) -> Any:
    """An expression's values. What its functions learn from the rows is kept in `states`."""
    try:
        if not (names := list(node.columns())):
            raise ValueError("it uses no column.")
        value = _value(node, cells, levels, {} if states is None else states)
    except (ValueError, TypeError, IndexError, OverflowError, np.linalg.LinAlgError) as error:
        raise ValueError(f"{show(label)} cannot be worked out: {error}") from None
    if node.operation != "column" and not isinstance(value, _Category):
        given = np.all([~np.isnan(cells[name]) for name in names], axis=0)
        if (rows := np.flatnonzero(given & ~np.isfinite(np.atleast_2d(value)).all(axis=0))).size:
            where = ", ".join(f"{name} is {cells[name][rows[0]]:g}" for name in names)
            raise ValueError(
                f"{show(label)} is not finite where {where}. Correct such rows, or change the term."
            )
    return value


def numbers_of(node: Expression, label: str, cells: Cells, levels: Levels) -> Floats:
    """The values of an expression that must give one number a row, as a response does."""
    value = evaluated(node, label, cells, levels)
    if isinstance(value, _Category) or np.ndim(value) != 1:
        raise ValueError(f"{label} must be one column of numbers. Compare a category with a level.")
    return np.asarray(value)


# The factors of a block of columns, each with whether it leaves out its base level.
_Block = tuple[tuple[str, bool], ...]


def _blocks(formula: Formula, categories: set[str]) -> list[list[_Block]]:
    """For each term, the coding that adds to the earlier terms and repeats none of them."""
    if formula.intercept and all(len(term) == 1 for term in formula.terms):
        return [[((factor, True),)] for (factor,) in formula.terms]
    import formulaic
    import pandas as pd

    alias = {label: f"f{j}" for j, label in enumerate(formula.factors)}
    frame = {
        name: pd.Categorical([0, 1]) if label in categories else [0.0, 1.0]
        for label, name in alias.items()
    }
    terms = [":".join(alias[label] for label in term) for term in formula.terms]
    matrix = formulaic.model_matrix(
        " + ".join([str(int(formula.intercept)), *terms]), pd.DataFrame(frame), context={}
    )
    labels = {name: label for label, name in alias.items()}
    return [
        [
            tuple((labels[part.factor.expr], part.reduced) for part in block.factors)
            for block in term.scoped_terms
        ]
        for term in matrix.model_spec.structure[formula.intercept :]
    ]


@dataclass(frozen=True, eq=False)
class Basis:
    """A formula with what it learnt from some rows: the levels, knots and centres.

    The design has a line for each of `labels`, which belongs to the term numbered in `owners`. The
    intercept has none. `bases` are the levels that others are compared with.

    Examples
    --------
    >>> cells = {"dose": np.array([1.0, 2.0, 3.0]), "arm": np.array([0.0, 1.0, 1.0])}
    >>> basis = Basis.of(Formula.parse("~ dose * arm", list(cells)), cells, {"arm": ("a", "b")})
    >>> basis.labels, basis.lines(cells)[-1].tolist()
    (['dose', 'arm=b', 'dose:arm=b'], [0.0, 2.0, 3.0])
    """

    formula: Formula
    levels: Levels
    labels: list[str] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    bases: dict[str, Level] = field(default_factory=dict)
    # For each line, the factors that it is the product of, each with a level or a function.
    _parts: list[tuple[tuple[str, int], ...]] = field(default_factory=list)
    _states: dict[Expression, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, formula: Formula, cells: Cells, levels: Levels, most: int = MOST_TERMS) -> Self:
        basis = cls(formula, dict(levels))
        values = basis._factors(cells)
        categories = {label for label, value in values.items() if isinstance(value, _Category)}
        if len(formula.terms) > most or max(map(len, formula.terms), default=0) > 6:
            raise ValueError(
                f"{len(formula.terms):,} terms are too many, or of too high an order: these rows "
                f"allow {most:,}, of up to six factors each. Leave some out."
            )
        for owner, blocks in enumerate(_blocks(formula, categories)):
            for block in blocks:
                choices = [basis._choices(label, values[label], less) for label, less in block]
                if (count := len(basis.labels) + np.prod([*map(len, choices)], dtype=float)) > most:
                    raise ValueError(
                        f"{count:,.0f} terms are too many: these rows allow {most:,}. Leave out "
                        f"{show(':'.join(formula.terms[owner]))} or others, or merge levels."
                    )
                for chosen in itertools.product(*choices):
                    basis.labels.append(":".join(name for name, _ in chosen))
                    basis.owners.append(owner)
                    basis._parts.append(tuple(part for _, part in chosen))
        return basis

    def _choices(self, label: str, value: Any, reduced: bool) -> list[tuple[str, tuple[str, int]]]:
        if not isinstance(value, _Category):
            if value.ndim == 1:
                return [(label, (label, 0))]
            return [(f"{label}[{j + 1}]", (label, j)) for j in range(len(value))]
        node = self.formula.factors[label]
        plain = node.operation == "C" and node.operands[0].operation == "column"
        name = node.operands[0].value if plain else label
        if reduced:
            self.bases[name] = value.levels[value.base]
        kept = (j for j in range(len(value.levels)) if not (reduced and j == value.base))
        return [(f"{name}={value.levels[j]}", (label, j)) for j in kept]

    def _factors(self, cells: Cells) -> dict[str, Any]:
        return {
            label: evaluated(node, label, cells, self.levels, self._states)
            for label, node in self.formula.factors.items()
        }

    def lines(self, cells: Cells) -> Floats:
        """(labels, n): the design matrix, transposed and without the intercept."""
        values = self._factors(cells)

        def line(label: str, j: int) -> Floats:
            if isinstance(value := values[label], _Category):
                return np.asarray((value.codes == j) + 0 * value.codes)
            return np.asarray(np.atleast_2d(value)[j])

        lines = np.empty((len(self._parts), max(map(len, cells.values()), default=1)))
        for j, parts in enumerate(self._parts):
            lines[j] = functools.reduce(np.multiply, itertools.starmap(line, parts))
        return lines

    def offset(self, cells: Cells) -> Floats | None:
        """(n,): what is added to the terms with no coefficient."""
        parts = [numbers_of(node, "offset", cells, self.levels) for node in self.formula.offsets]
        return np.sum(parts, axis=0) if parts else None
