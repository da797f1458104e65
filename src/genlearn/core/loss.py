"""The price of each action under each true class, and class priors, as users write them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_shape
from genlearn.core.levels import Level, plain, positions
from genlearn.core.messages import show, show_all, suggest


@dataclass(frozen=True, eq=False)
class Loss:
    """`table[g, a]` is the loss of `actions[a]` when the truth is `classes[g]`."""

    classes: tuple[Level, ...]
    actions: tuple[Level, ...]
    table: Floats

    def __post_init__(self) -> None:
        require_shape("loss", self.table, len(self.classes), len(self.actions))

    @cached_property
    def class_actions(self) -> Ints:
        """For each class, the action that names it, or -1."""
        return positions(self.classes, self.actions)

    def labelled(self) -> dict[Level, dict[Level, float]]:
        lines = zip(self.classes, self.table.tolist(), strict=True)
        return {label: dict(zip(self.actions, line, strict=True)) for label, line in lines}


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
    return Loss(classes, actions, _numbers([[line[a] for a in actions] for line in lines], "loss"))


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
            if not isinstance(price, int | float):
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


def _loss_of_pandas(frame: Any) -> Any:
    if _has_no_labels(frame) and frame.shape[0] == frame.shape[1]:
        return frame.to_numpy()
    if frame.dtypes.iloc[0].kind not in "iuf" or frame.columns[0] == "Unnamed: 0":
        return loss_of_rows(frame.columns, frame.itertuples(index=False))
    return frame.to_dict(orient="index")


def as_loss(loss: Any, classes: tuple[Level, ...]) -> Loss:
    """Read `loss[true class][action]`: a square array, nested mappings or a frame.

    None costs 1 for every mistake.
    """
    size = len(classes)
    if loss is None:
        return Loss(classes, classes, 1 - np.eye(size))
    if isinstance(loss, Loss):
        loss = loss.labelled()
    elif hasattr(loss, "iloc") and loss.ndim == 2:
        loss = _loss_of_pandas(loss)
    elif hasattr(loss, "iter_rows"):
        first = loss.columns[0]
        if loss.shape != (size, size) or (first != "column_0" and positions([first], classes) < 0):
            loss = loss_of_rows(loss.columns, loss.iter_rows())
    if isinstance(loss, Mapping):
        return _labelled_loss(loss, classes)
    table = _numbers(loss, "loss")
    if table.shape != (size, size):
        raise ValueError(
            f"loss has the shape {table.shape}, but an array must be {size} x {size}, in the order "
            f"of the classes {show_all(classes)}. For other actions, label it: "
            "{true class: {action: loss}}."
        )
    return Loss(classes, classes, table)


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
