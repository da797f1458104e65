"""The price of each action under each true class, and class priors, as users write them."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core import formulas
from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import Level, plain, positions
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.records import record


@record("loss", classes="c", actions="a", table="c a")
@dataclass(frozen=True, eq=False)
class Loss:
    """`table[g, a]` is the loss of `actions[a]` when the truth is `classes[g]`.

    An entry `(g, a, cost)` of `by_row` stands in for a 0 there. Its cost is an array or a formula
    of columns, and `queries.costs.priced` turns all into arrays for the rows at hand.
    """

    classes: tuple[Level, ...]
    actions: tuple[Level, ...]
    table: Floats
    by_row: tuple[tuple[int, int, Any], ...] = ()

    def __post_init__(self) -> None:
        for g, a, cost in self.by_row:
            inside = g in range(len(self.classes)) and a in range(len(self.actions))
            if not inside or not (isinstance(cost, str) or np.ndim(cost) == 1):
                raise ValueError("A cost by row is not that of a cell of the loss.")

    @cached_property
    def class_actions(self) -> Ints:
        """For each class, the action that names it, or -1."""
        return positions(self.classes, self.actions)

    def lines(self, array: Callable[[Floats], Any] = lambda _: "by row") -> list[list[Any]]:
        """`table` as it was written, with what `array` makes of an array of costs."""
        lines: list[list[Any]] = self.table.tolist()
        for g, a, cost in self.by_row:
            lines[g][a] = cost if isinstance(cost, str) else array(cost)
        return lines

    def labelled(self) -> dict[Level, dict[Level, Any]]:
        lines = zip(self.classes, self.lines(np.ndarray.tolist), strict=True)
        return {label: dict(zip(self.actions, line, strict=True)) for label, line in lines}

    def take(self, rows: Any) -> Self:
        """A priced loss for some of its rows."""
        by_row = tuple((g, a, costs[rows]) for g, a, costs in self.by_row)
        return dataclasses.replace(self, by_row=by_row) if by_row else self

    def row_costs(self, true: Ints) -> Floats:
        """What a priced loss adds to `table[true]` for rows of these classes, (n, actions)."""
        costs = np.zeros((len(true), len(self.actions)))
        for g, a, cost in self.by_row:
            costs[:, a] += cost * (true == g)
        return costs


def cell_name(label: Level, action: Level) -> str:
    return f"loss[{show(label)}][{show(action)}]"


def _cost(written: Any, name: str) -> Any:
    """One cell of a loss: a number, a formula of columns, or an array with a cost for each row."""
    if isinstance(written, str):
        with contextlib.suppress(ValueError):
            return float(written)
        with contextlib.suppress(ValueError):
            return float(formulas.evaluate(written, [], float))
        if any(map(str.isalpha, written)):
            return written
        raise ValueError(f"{name} is {show(written)}, and not a number or a column.")
    if np.ndim(written) == 0:
        return written
    if hasattr(written, "iloc"):
        written = written.to_numpy(na_value=np.nan)
    try:
        costs = np.array(written, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers: {error}") from None
    if costs.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has the shape {costs.shape}. Give one cost for each row.")
    return costs.ravel()


def _loss_of_cells(lines: Any, classes: tuple[Level, ...], actions: tuple[Level, ...]) -> Loss:
    cells = [
        (g, a, _cost(written, cell_name(classes[g], actions[a])))
        for g, line in enumerate(lines)
        for a, written in enumerate(line)
    ]
    varies = [isinstance(cost, str) or np.ndim(cost) > 0 for _, _, cost in cells]
    fixed = [0.0 if vary else cell[2] for cell, vary in zip(cells, varies, strict=True)]
    table = _numbers(fixed, "loss").reshape(len(classes), len(actions))
    return Loss(classes, actions, table, tuple(itertools.compress(cells, varies)))


def _numbers(values: Any, option: str) -> Floats:
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{option} must hold only numbers, in a regular shape: {error}") from None
    if not np.isfinite(numbers).all():
        found = numbers[~np.isfinite(numbers)][0]
        raise ValueError(f"{option} must hold only finite numbers, but holds {show(found)}.")
    return numbers


def _by_class(entries: Mapping[Any, Any], classes: Sequence[Level], option: str) -> list[Any]:
    """The values of a mapping that must name every class once, in the order of `classes`."""
    found = dict(zip(positions(entries, classes).tolist(), entries, strict=True))
    if -1 in found:
        raise ValueError(
            f"{option} names {show(found[-1])}, which is not a class. {suggest(found[-1], classes)}"
        )
    absent = [label for g, label in enumerate(classes) if g not in found]
    if absent:
        raise ValueError(f"{option} has no entry for the class {show_all(absent)}. Add one.")
    if len(entries) > len(classes):
        raise ValueError(f"{option} names a class twice, among {show_all(entries)}.")
    return [entries[found[g]] for g in range(len(classes))]


def _labelled_loss(loss: Mapping[Any, Any], classes: tuple[Level, ...]) -> Loss:
    lines = []
    for label, line in zip(classes, _by_class(loss, classes, "loss"), strict=True):
        if not isinstance(line, Mapping) or not line:
            raise ValueError(
                f"loss[{show(label)}] must map each action to its loss, but is {show(line)}."
            )
        # An action that is spelled like a class is that class, with the label's own type.
        named = zip(positions(line, classes), line.items(), strict=True)
        lines.append({classes[g] if g >= 0 else plain(key): cost for g, (key, cost) in named})
    actions = tuple(dict.fromkeys(action for line in lines for action in line))
    for label, line in zip(classes, lines, strict=True):
        absent = [action for action in actions if action not in line]
        if absent:
            raise ValueError(
                f"loss[{show(label)}] has no entry for the action {show_all(absent)}. "
                "Every class needs a loss for every action."
            )
    return _loss_of_cells([[line[a] for a in actions] for line in lines], classes, actions)


def _lists_actions(heading: Any, cell: Any) -> bool:
    return isinstance(cell, str) and str(heading).casefold() in ("action", "decision")


def loss_of_rows(
    header: Sequence[Any], rows: Iterable[Sequence[Any]], name: str = "loss"
) -> dict[Any, dict[Any, Any]]:
    """The mapping that a table with the true classes in its first column stands for."""
    label, *actions = header
    layout = "It needs the true classes in its first column, and a column for each action."
    loss: dict[Any, dict[Any, Any]] = {}
    for true, *prices in rows:
        if true in loss:
            raise ValueError(f"{name} has two rows for {show(true)}. {layout}")
        loss[true] = dict(zip(actions, prices, strict=True))
        for action, price in loss[true].items():
            # Text is a cost by row, except in a list with a line for each class and action.
            if not isinstance(price, int | float | str) or _lists_actions(action, price):
                found = "no loss" if price is None else f"{show(price)} and not a number"
                raise ValueError(
                    f"{name} has {found} for the action {show(action)} when {show(label)} is "
                    f"{show(true)}. {layout}"
                )
    if not actions or not loss:
        raise ValueError(f"{name} is not a table of losses. {layout}")
    return loss


def _has_no_labels(values: Any) -> bool:
    """Whether a pandas series or frame has only the numbering that pandas gives by default."""
    return all(getattr(axis, "start", None) == 0 and axis.step == 1 for axis in values.axes)


def _loss_of_pandas(frame: Any, classes: tuple[Level, ...]) -> Any:
    if _has_no_labels(frame) and frame.shape[0] == frame.shape[1]:
        return frame.to_numpy()
    indexed = not _has_no_labels(frame.iloc[:, 0]) and positions(frame.index, classes).min() >= 0
    named = frame.dtypes.iloc[0].kind not in "iuf" and not indexed
    if named or frame.columns[0] == "Unnamed: 0":
        return loss_of_rows(frame.columns, frame.itertuples(index=False))
    return frame.to_dict(orient="index")


def _is_square_of_cells(loss: Any, size: int) -> bool:
    """Whether it has the right shape, and cells that may be more than numbers."""
    lists = list, tuple, np.ndarray
    if not isinstance(loss, lists) or getattr(loss, "dtype", np.dtype(object)).kind in "iuf":
        return False
    return len(loss) == size and all(isinstance(line, lists) and len(line) == size for line in loss)


def _read_loss(loss: Any, classes: tuple[Level, ...]) -> Loss:
    size = len(classes)
    if loss is None:
        return Loss(classes, classes, 1 - np.eye(size))
    if isinstance(loss, Loss):
        if loss.classes == classes:
            return loss
        loss = loss.labelled()
    elif hasattr(loss, "iloc") and loss.ndim == 2:
        loss = _loss_of_pandas(loss, classes)
    elif hasattr(loss, "iter_rows"):
        first = loss.columns[0]
        if loss.shape != (size, size) or (first != "column_0" and positions([first], classes) < 0):
            loss = loss_of_rows(loss.columns, loss.iter_rows())
    if isinstance(loss, Mapping):
        return _labelled_loss(loss, classes)
    if _is_square_of_cells(loss, size):
        return _loss_of_cells(loss, classes, classes)
    table = _numbers(loss, "loss")
    if table.shape != (size, size):
        raise ValueError(
            f"loss has the shape {table.shape}, but an array must be {size} x {size}, in the order "
            f"of the classes {show_all(classes)}. For other actions, label it: "
            "{true class: {action: loss}}."
        )
    return Loss(classes, classes, table)


def as_loss(loss: Any, classes: tuple[Level, ...], *, by_row: bool = False) -> Loss:
    """Read `loss[true class][action]`: a square array, nested mappings or a frame.

    None costs 1 for every mistake. Only with `by_row` may a cost differ from row to row.
    """
    found = _read_loss(loss, classes)
    if found.by_row and not by_row:
        g, a, _ = found.by_row[0]
        raise ValueError(
            f"{cell_name(classes[g], found.actions[a])} is {show(found.lines()[g][a])}, but here "
            "a loss must hold only numbers. Give a typical cost in its place."
        )
    return found


def as_priors(priors: Any, classes: tuple[Level, ...]) -> Floats:
    """Read class shares: a sequence in the order of `classes`, a mapping or a pandas series."""
    if hasattr(priors, "iloc") and not _has_no_labels(priors):
        priors = priors.to_dict()
    listed = _by_class(priors, classes, "priors") if isinstance(priors, Mapping) else priors
    shares = _numbers(listed, "priors")
    if shares.shape != (len(classes),):
        raise ValueError(
            f"priors has the shape {shares.shape}, but needs one number for each of the "
            f"{len(classes)} classes {show_all(classes)}."
        )
    if shares.min() < 0:
        raise ValueError(f"priors cannot be negative, but one is {show(shares.min())}.")
    if abs(shares.sum() - 1) > 1e-5:
        raise ValueError(f"priors must sum to 1, not {shares.sum():.6g}. Divide them by their sum.")
    return np.asarray(shares / shares.sum())
