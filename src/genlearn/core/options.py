"""Options: checking their values, naming them in messages, and documenting them once."""

import inspect
import json
import numbers
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from genlearn.core.messages import show, suggest

# While a command runs, its flags by their names in Python. All threads share them.
_flags: dict[str, str] = {}
# The limits of counts, in whichever function takes them. Each draw is a whole table.
_MOST = {"draws": 10_000}


@contextmanager
def spelled_as(flags: Mapping[str, str]) -> Iterator[None]:
    """Have messages name these options by their flags."""
    _flags.update(flags)
    try:
        yield
    finally:
        _flags.clear()


def option_name(name: str, in_python: str | None = None) -> str:
    """Its flag on the command line, and else `in_python` or the name itself."""
    return _flags.get(name, in_python or name)


def _as_flag(flag: str, value: Any) -> str:
    if flag == "--group" and value in (None, False):
        return "--group none"
    if isinstance(value, bool | None):
        return flag if value else f"--no-{flag[2:]}"
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in values or [""])


def setting(name: str, value: Any) -> str:
    """An option with a value, as a message offers it.

    >>> with spelled_as({"unlabeled": "--unlabeled"}):
    ...     print(setting("unlabeled", "use"), setting("missing", "ignore"))
    --unlabeled use missing="ignore"
    """
    if name in _flags:
        return _as_flag(_flags[name], value)
    return f"{name}={json.dumps(value) if isinstance(value, str) else repr(value)}"


def file_setting(name: str, value: Any) -> str:
    """An option of the reader. A cluster's worker cannot know who asked, and gives both forms."""
    flag = _as_flag("--" + name.replace("_", "-"), value)
    return flag if name in _flags else f"{name}={value!r} ({flag})"


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def is_count(value: Any, least: int) -> bool:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return whole and bool(value >= least)


def _refused(option: str, wanted: str, value: object, auto: bool) -> ValueError:
    wanted = f'"auto" or {wanted}' if auto else wanted
    return ValueError(f"{option_name(option)} must be {wanted}, not {show(value)}.")


def require_count(option: str, value: Any, least: int, *, auto: bool = False) -> None:
    if not (is_count(value, least) or (auto and is_auto(value))):
        raise _refused(option, f"a whole number from {least}", value, auto)
    if not is_auto(value) and value > (most := _MOST.get(option, value)):
        raise _refused(option, f"a whole number from {least} to {most:,}", value, auto)


def require_number(
    option: str, value: Any, low: float, high: float = np.inf, *, auto: bool = False
) -> None:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not ((is_number and low <= value <= high and value < np.inf) or (auto and is_auto(value))):
        wanted = f"from {low} to {high}" if high < np.inf else f"of at least {low}"
        raise _refused(option, f"a number {wanted}", value, auto)


def require_level(level: Any) -> None:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {show(level)}.")


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    listed = list(choices)
    if not isinstance(value, str | bool | np.bool_ | None) or value not in listed:
        name = option_name(option)
        raise ValueError(f"{name} cannot be {show(value)}. {suggest(value, listed)}")


def seed_of(random_state: Any, option: str = "random_state") -> int:
    """One number from which every random choice follows; `option` names it in an error."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if not (is_count(random_state, 0) or isinstance(random_state, np.random.Generator | None)):
        wanted = "None, a whole number from 0 or a NumPy generator"
        raise _refused(option, wanted, random_state, False)
    return int(np.random.default_rng(random_state).integers(2**63))


def document(kind: type, section: str, entries: Mapping[str, str]) -> None:
    """Add to a section of the class's docstring those `entries` that it lacks.

    An entry goes by its name, and is its type and then, on further lines, its meaning.
    """
    if not kind.__doc__ or not entries:
        return
    text, heading = inspect.cleandoc(kind.__doc__), f"{section}\n{'-' * len(section)}"
    parts = re.split(r"\n\n(?=\w+\n-+\n)", text)
    if heading not in text:
        later = ("Attributes\n", "Examples\n")
        parts.insert(len(parts) - sum(part.startswith(later) for part in parts[1:]), heading)
    at = next(at for at, part in enumerate(parts) if part.startswith(heading))
    named = {name for line in re.findall(r"^\w[\w, ]*", parts[at], re.M) for name in line.split()}
    for name, entry in entries.items():
        if not {name, f"{name},"} & named:
            form, _, meaning = entry.partition("\n")
            parts[at] += f"\n{name} : {form}\n{textwrap.indent(meaning, '    ')}".rstrip()
    kind.__doc__ = "\n\n".join(parts)
