"""The strftime pattern in which some times are written, found by matching token for token."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from genlearn.core.forks import require_polars_threads

if TYPE_CHECKING:
    from genlearn.table.decoding import Values

_TOKEN = re.compile(r"\d+|[^\W\d]+|.")
DATE_FIELDS = ("%Y", "%m", "%d", "%-m", "%-d", "%y", "%b", "%B", "%a", "%A")
CLOCK_FIELDS = ("%H", "%-H", "%I", "%-I", "%M", "%S", "%3f", "%6f", "%p", "%P")
_EXAMPLES = 200


def pattern_of(texts: Sequence[str], times: Any, fields: Sequence[str]) -> str | None:
    """`times` is a Polars series of what the `texts` say. None if they have no one pattern."""
    some = slice(None, None, 1 + len(texts) // _EXAMPLES)
    tokens = [_TOKEN.findall(text.strip()) for text in texts[some]]
    if len(set(map(len, tokens))) != 1:
        return None
    written = {field: tuple(times[some].dt.strftime(field)) for field in fields}
    pattern = ""
    for column in zip(*tokens, strict=True):
        # Where two fields agree by chance, as minutes and seconds of 00 do, the first comes first.
        fitting = (field for field in written if written[field] == column)
        if field := next(fitting, None):
            del written[field]
        elif len(set(column)) > 1:
            return None
        pattern += field or column[0].replace("%", "%%")
    return pattern


def as_text(values: "Values", texts: Sequence[Any], dtype: str = "text") -> "Values":
    """`values`, with one of `texts` in place of each."""
    positions = np.arange(len(texts))
    return values._replace(array=positions, levels=(*texts,) or ("",), dtype=dtype, zone=None)


def formatted(values: "Values", moments: Any, pattern: str) -> "Values":
    """`values`, as the text of `moments`, a NumPy array of one time for each."""
    import polars as pl

    require_polars_threads()
    return as_text(values, pl.Series(moments).dt.strftime(pattern).to_list())
