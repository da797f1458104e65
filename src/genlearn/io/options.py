"""The options of `read_table`, `scan_table` and every command that reads a file."""

import codecs
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from genlearn.core.messages import show, suggest
from genlearn.core.options import is_count, option_name, require_choice

# What a spreadsheet writes for a formula that failed.
ERROR_VALUES = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
EMPTY = ("NA", "N/A", "n/a", "NaN", "nan", "?", "#N/A", "<NA>", "NULL", "null", *ERROR_VALUES)
COLUMN_KINDS = ("number", "category", "date", "ignored")
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", r"\t": "\t", "bar": "|"}


def _option(default: Any, meaning: str, *choices: str | None) -> Any:
    return field(default=default, metadata={"help": meaning, "choices": choices})


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Each field's metadata has its "help" and any "choices".

    None, where it is the default, leaves the matter to the reader. Rows are numbered as an editor
    or a spreadsheet shows them: from 1, with titles and the header counted.
    """

    separator: str | None = _option(None, "The character between cells, or 'tab'.")
    decimal: str | None = _option(None, "The decimal mark.", None, ".", ",")
    thousands: str | None = _option(None, "The mark between thousands.", None, ",", ".", " ", "'")
    encoding: str = _option("utf-8", "The text's encoding, such as cp1252 or utf-16.")
    header_row: int | None = _option(None, "The row of column names, from 1; 0 if there is none.")
    skip_rows: Sequence[int] = _option((), "Rows to leave out, numbered from 1 as in the file.")
    sheet: str | int | None = _option(None, "A workbook's sheet, by name or by number from 1.")
    table: str | None = _option(None, "A database's table or view.")
    empty: Sequence[str] = _option(EMPTY, "What marks an empty cell, in place of NA, ? and so on.")
    units: Sequence[str] = _option((), "Text to drop from around numbers, such as kg or %.")
    date_order: str | None = _option(
        None, "The order of day, month and year.", None, "dmy", "mdy", "ymd"
    )
    kinds: Mapping[str, str] = field(
        default_factory=dict,
        metadata={"help": "A column's kind: number, category, date or ignored.", "choices": ()},
    )
    totals: str = _option("error", "What to do with a row of totals.", "error", "skip", "keep")
    ragged: str = _option("error", "What to do with a row that ends early.", "error", "fill")
    duplicates: str = _option("error", "What to do with columns of one name.", "error", "rename")
    case: str = _option(
        "auto", "What to do with levels that differ only in case.", "auto", "error", "merge", "keep"
    )

    def __post_init__(self) -> None:
        tidied = {
            "separator": _SEPARATOR_NAMES.get(str(self.separator), self.separator),
            "decimal": self.decimal or {",": ".", ".": ","}.get(str(self.thousands)),
            "skip_rows": _several(self.skip_rows),
            "empty": tuple(str(marker).strip() for marker in _several(self.empty)),
            "units": tuple(str(unit).strip() for unit in _several(self.units)),
        }
        for name, value in tidied.items():
            object.__setattr__(self, name, value)
        for option in dataclasses.fields(self):
            if option.metadata["choices"]:
                require_choice(option.name, getattr(self, option.name), option.metadata["choices"])
        self._check()

    def _check(self) -> None:
        def require(name: str, holds: bool, wanted: str) -> None:
            if not holds:
                given = show(getattr(self, name))
                raise ValueError(f"{option_name(name)} must be {wanted}, not {given}.")

        mark, row, sheet = self.separator, self.header_row, self.sheet
        single = isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
        require("separator", mark is None or single, "one ASCII character other than a quote")
        require("thousands", not self.thousands or self.thousands != self.decimal, "another mark")
        require("header_row", row is None or is_count(row, 0), "a row's number, or 0 for none")
        require("skip_rows", all(is_count(row, 1) for row in self.skip_rows), "numbers from 1")
        require("sheet", isinstance(sheet, str | None) or is_count(sheet, 1), "a name or from 1")
        require("table", isinstance(self.table, str | None), "a name")
        require("kinds", isinstance(self.kinds, Mapping), "a mapping from column to kind")
        for name, kind in self.kinds.items():
            require_choice(f"The kind of column {show(name)}", kind, COLUMN_KINDS)
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, TypeError):
            require("encoding", False, "the name of an encoding, such as 'cp1252'")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From keyword arguments, of which None keeps the default."""
        known = [option.name for option in dataclasses.fields(cls)]
        for name in options:
            if name not in known:
                raise ValueError(f"There is no option {show(name)}. {suggest(name, known)}")
        return cls(**{name: value for name, value in options.items() if value is not None})
