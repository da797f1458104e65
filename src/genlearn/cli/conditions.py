"""`--given` and `--bounds`, from the words on a command line."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from genlearn.core.messages import show
from genlearn.tables.raw import TIME_UNITS
from genlearn.tables.schema import Column, find_column


def conditions(words: Iterable[str] | None, columns: Sequence[Column], option: str) -> Any:
    """A value, a range or a list of levels, by column. Names and levels may both hold `=`.

    >>> columns = [Column("age", "number", "int64"), Column("pay", "category", "text", ("<=50K",))]
    >>> conditions(["age=30..", "pay=<=50K"], columns, "--given")
    {'age': ('30', None), 'pay': ['<=50K']}
    """
    found: dict[str, Any] = {}
    names = [column.name for column in columns]
    for word in words or ():
        if "=" not in word:
            form = "COL=VALUE or COL=LOW..HIGH" if option == "--given" else "COL=LOW..HIGH"
            raise ValueError(f"{option} takes {form}, not {show(word)}.")
        starts = [name for name in names if word.startswith(f"{name}=")]
        name = max(starts, key=len, default=word.partition("=")[0])
        column, text = columns[find_column(name, names)], word[len(name) + 1 :]
        low, dots, high = text.partition("..")
        value: Any = text
        if dots and not any(isinstance(level, str) for level in column.levels):
            value = low or None, high or None
        elif column.kind == "category":
            value = [text]
        elif column.dtype not in TIME_UNITS and re.fullmatch(r"-?[\d.]+ *[-:,] *-?[\d.]+", text):
            raise ValueError(
                f"{option} {show(word)} is neither a number nor a range. Write decimals with a "
                "point, and a range as LOW..HIGH."
            )
        if name not in found:
            found[name] = value
        elif isinstance(value, list) and isinstance(found[name], list):
            found[name] += value
        else:
            raise ValueError(f"{option} names {show(name)} twice. Write a range as LOW..HIGH.")
    return found
