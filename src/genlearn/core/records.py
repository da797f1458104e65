"""Records: the frozen dataclasses that a model file may hold, and the parts of a model.

Each subject registers its own with `record`. A file can name those and nothing else, so loading one
never imports or runs its choice. Kernels check no bounds, so `built` checks every field of a record
that comes from a file against its annotation and its declared shape.
"""

import dataclasses
import functools
import numbers
import types
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from genlearn.core.arrays import Floats, Ints

_Record = TypeVar("_Record", bound=type)

# These names, and those of the records' fields, are the file format. Where one changes, the version
# rises, and `migration` reads the old form.
RECORDS: dict[str, type[Any]] = {}
NAMES: dict[type, str] = {}
_DECLARED: dict[type, dict[str, str]] = {}

_BOUNDS: dict[str, Callable[[Any], Any]] = {
    ">=0": lambda values: values < 0,
    ">0": lambda values: values <= 0,
    "<=1": lambda values: values > 1 + 1e-9,
}


def record(name: str | None, /, **declared: str) -> Callable[[_Record], _Record]:
    """Register a dataclass under `name`; with None, only declare fields for its subclasses.

    A field's declaration lists its axes, as in ``mean="k d"``. An axis is a number, an attribute of
    the record, or a name that must have one length throughout. Numbers must be finite unless "inf"
    or "nan" follows, and ">=0", ">0" and "<=1" bound them.
    """

    def register(kind: _Record) -> _Record:
        _DECLARED[kind] = declared
        if name in RECORDS and RECORDS[name].__qualname__ != kind.__qualname__:
            raise ValueError(f"There is already a record called {name!r}.")
        if name is not None:
            RECORDS[name], NAMES[kind] = kind, name
            # Workers are sent the fields alone, and work out their own caches.
            kind.__getstate__ = fields_of  # type: ignore[assignment]
        return kind

    return register


def fields_of(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


@functools.cache
def _specification(kind: Any) -> dict[str, tuple[Any, list[str]]]:
    """Each field's annotation, and the words of its declaration."""
    hints = typing.get_type_hints(kind)
    declared = {k: v for base in kind.__mro__[::-1] for k, v in _DECLARED.get(base, {}).items()}
    names = (field.name for field in dataclasses.fields(kind))
    return {name: (hints[name], declared.get(name, "").split()) for name in names}


def _checked_numbers(values: Any, words: list[str]) -> Any:
    wrong = np.isnan(values) & ("nan" not in words) | np.isinf(values) & ("inf" not in words)
    for word in _BOUNDS.keys() & words:
        wrong |= _BOUNDS[word](values)
    if wrong.any():
        raise ValueError(f"a value of {np.extract(wrong, values)[0]}")
    return values


def _conformed(value: Any, hint: Any, words: list[str]) -> Any:
    """`value` as its annotation has it. Raises TypeError if it is of another type."""
    hint = getattr(hint, "__value__", hint) if not typing.get_args(hint) else hint
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        for option in arguments:
            try:
                return _conformed(value, option, words)
            except TypeError:
                continue
        raise TypeError
    if origin in (int, float):
        if not isinstance(value, numbers.Integral if origin is int else numbers.Real):
            raise TypeError
        _checked_numbers(float(value), words)
        return value
    accepted: Any = (bool, np.bool_) if origin is bool else origin
    if not isinstance(value, accepted):
        raise TypeError
    if origin is np.ndarray:
        dtype = np.dtype(typing.get_args(arguments[1])[0])
        if value.size and not np.can_cast(value.dtype, dtype):
            raise TypeError
        return _checked_numbers(value.astype(dtype, copy=False), words)
    if origin is tuple:
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return tuple(_conformed(*pair, words) for pair in zip(value, hints, strict=True))
    if origin is dict:
        return {key: _conformed(item, arguments[1], words) for key, item in value.items()}
    return value


def _require_shapes(name: str, instance: Any) -> None:
    lengths: dict[str, int] = {}
    for field, (_, words) in _specification(instance.__class__).items():
        axes = [word for word in words if word not in (*_BOUNDS, "inf", "nan")]
        if not axes or (value := getattr(instance, field)) is None:
            continue
        for item in value.values() if isinstance(value, dict) else [value]:
            shape = item.shape if isinstance(item, np.ndarray) else (len(item),)
            needed = tuple(
                int(axis)
                if axis.isdigit()
                else getattr(instance, axis, lengths.setdefault(axis, n))
                for axis, n in zip(axes, (*shape, *[0] * len(axes)), strict=False)
            )
            if shape != needed:
                raise ValueError(f"In a {name}, {field} has the shape {shape}, and needs {needed}.")


def built(name: str, fields: Mapping[str, Any]) -> Any:
    """The record of that name, from fields that came from outside."""
    kind: Any = RECORDS[name]
    conformed = {}
    for field, value in fields.items():
        try:
            conformed[field] = _conformed(value, *_specification(kind)[field])
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"In a {name}, {field} has {str(error) or 'the wrong type'}."
            ) from None
    _require_shapes(name, instance := kind(**conformed))
    return instance


class Part(ABC):
    """A frozen dataclass of what was learnt, with any of the abilities below."""

    # How a message says that a model has this ability: "it cannot ...".
    does: ClassVar[str]

    @abstractmethod
    def check(self, widths: Ints, n_classes: int) -> None:
        """Raise unless it fits cells with these numbers of levels; for parts from outside."""

    @property
    def size(self) -> int:
        """About how many numbers it works out for a row, by which blocks are kept in cache."""
        return 1

    @property
    def priors(self) -> Floats | None:
        """The class shares to decide by, if it holds them."""
        return None

    def with_priors(self, priors: Floats) -> Self:
        return self

    def require_cells(self) -> None:  # noqa: B027
        """Raise unless it can take a row's cells one by one."""

    def unsupported(self, cells: Floats) -> dict[int, float]:
        """By cell, a value that it does not allow, and that therefore counts as empty."""
        return {}

    def families(self, width: int) -> dict[int, str]:
        """What it models each of `width` cells as."""
        return {}

    def facts(self) -> dict[str, Any]:
        """What it adds to the model's description."""
        return {}
