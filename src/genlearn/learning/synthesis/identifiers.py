"""Learning the form of identifiers, and which values real rows have taken."""

import functools
import os
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from genlearn.core.arrays import Bools
from genlearn.core.messages import held_warnings
from genlearn.files.tables import open_table
from genlearn.models.synthesis.identifiers import Identifier, Identifiers, Spelling
from genlearn.tables.frames import Table
from genlearn.tables.libraries import is_dask, is_scan
from genlearn.tables.raw import Numbers, as_labels
from genlearn.tables.schema import Schema, find_column
from genlearn.tables.screening import is_key

_Answer = TypeVar("_Answer")

_SHOWN, _MOST_REMAINDERS, _LONGEST = 5000, 2**24, 80
_CLASSES = string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase


def _of_parts(X: Any, question: Callable[[Table], _Answer]) -> Iterator[_Answer]:
    """The answer for each part of a table, which on Dask is worked out where the part lies."""
    if is_dask(X):
        from dask import delayed

        ask = delayed(lambda part: question(open_table(part)))
        return (ask(part).compute() for part in X.to_delayed())
    return (question(open_table(part)) for part in (X.frames() if is_scan(X) else [X]))


def _texts(table: Table, name: str) -> tuple[list[str], bool]:
    """A column's distinct values as text, and whether they are numbers."""
    raw = table.column(find_column(name, [table.name(j) for j in range(table.width)]))
    return [str(own) for own in as_labels(raw).used()[0]], isinstance(raw, Numbers)


def _alphabet(seen: set[str], is_hex: bool) -> str:
    """The characters seen, and all of their kinds."""
    kinds = [own for own in _CLASSES[: 3 if is_hex else None] if seen & set(own)]
    return "".join(sorted(seen.union(*kinds)))


def _spelling(texts: list[str], name: str) -> Spelling | None:
    """The commonest form, or None for names and sentences."""
    coded = sum(bool(re.search(r"[\d@]", own)) and own.count(" ") < 2 for own in texts)
    if not (coded > len(texts) / 2 or is_key(name)):
        return None
    shapes = [re.sub(r"[^\W_]", "x", own) for own in texts]
    commonest = Counter(shapes).most_common(1)[0][0]
    alike = [own for own, shape in zip(texts, shapes, strict=True) if shape == commonest]
    seen = [set(place) for place in zip(*alike, strict=True)]
    if len(alike) < 2 or len(commonest) > _LONGEST or commonest.count(" ") > 2:
        return None
    varied = set().union(*(own for own in seen if len(own) > 1))
    is_hex = varied <= set(string.hexdigits)
    # A place that has shown each of its characters often has shown all that it can hold.
    alphabets = [
        _alphabet(own, is_hex) if 1 < len(own) > len(alike) / 20 else "".join(sorted(own))
        for own in seen
    ]
    # A counter's leading digits belong to it, though no row has reached them yet.
    for run in re.finditer(r"\d+", "".join("0" if own.isdigit() else "x" for own in alphabets)):
        if len(alphabets[run.end() - 1]) > 1 and (
            len(varied - set(string.digits)) == 0 or not is_hex
        ):
            for place in range(max(run.start(), run.end() - 7), run.end()):
                alphabets[place] = string.digits
            if "0" not in seen[run.start()]:
                alphabets[run.start()] = alphabets[run.start()].replace("0", "")
    return Spelling(tuple(alphabets))


def _form(name: str, table: Table) -> tuple[Spelling | None, bool] | None:
    texts, whole = _texts(table, name)
    return (_spelling(texts[:: len(texts) // _SHOWN + 1], name), whole) if texts else None


def _taken(name: str, spelling: Spelling, period: int, table: Table) -> tuple[Bools, int]:
    texts, taken = _texts(table, name)[0], np.zeros(period, bool)
    taken[spelling.numbers(texts) % period] = True
    return taken, max(map(len, texts), default=0)


def identifiers_of(X: Any, schema: Schema, n_rows: int) -> Identifiers:
    """For the columns of `X` that were left out of `schema`, unless they hold free text."""
    found = []
    if isinstance(X, str | os.PathLike) and len(schema.columns) < len(schema.inputs):
        # The fit has already given the reader's notes.
        with held_warnings():
            X = open_table(X)
    for position, column in enumerate(schema.inputs):
        forms = (
            _of_parts(X, functools.partial(_form, column.name)) if column.kind == "ignored" else ()
        )
        spelling, whole = next(filter(None, forms), (None, False))
        if spelling is None:
            continue
        period = min(spelling.size, 4 * n_rows + 1, _MOST_REMAINDERS)
        taken, longest = np.zeros(period, bool), 0
        for own, length in _of_parts(X, functools.partial(_taken, column.name, spelling, period)):
            taken, longest = taken | own, max(longest, length)
        # Longer numbers may not fit the type, and are given as text.
        found.append(
            Identifier(column.name, position, whole and longest < 19, spelling, taken, longest)
        )
    return Identifiers(tuple(found))
