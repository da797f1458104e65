"""Fresh values for columns of identifiers, in the form of the real ones."""

import functools
import math
import os
import re
import string
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Ints
from genlearn.core.messages import held_warnings
from genlearn.core.records import Part, record
from genlearn.io.sources.base import uniform
from genlearn.io.tables import open_table
from genlearn.model.synthesis.details import INVENTORS, Detail, hashes_of
from genlearn.table.decoding import Values
from genlearn.table.frames import Table, is_dask, is_scan
from genlearn.table.raw import Numbers, as_labels
from genlearn.table.schema import Schema, find_column
from genlearn.table.screening import is_key

# The last characters of an identifier spell a number below this, which tells it from the others.
_MOST_NUMBERS = 2**40


@record("spelling")
@dataclass(frozen=True, eq=False)
class Spelling:
    """The form of a column's identifiers: the characters that each place can hold."""

    alphabets: tuple[str, ...]

    @cached_property
    def counting(self) -> list[int]:
        """The places that spell the number, from the last."""
        places, size = [], 1
        for place, alphabet in reversed(list(enumerate(self.alphabets))):
            size *= len(alphabet)
            if len(alphabet) > 1 and size <= _MOST_NUMBERS:
                places.append(place)
        return places

    @property
    def size(self) -> int:
        return math.prod(len(self.alphabets[place]) for place in self.counting)

    def numbers(self, texts: list[str]) -> Ints:
        """The numbers of those texts that have this form."""
        width = len(self.alphabets)
        letters = np.array([text for text in texts if len(text) == width], f"U{width}")
        letters = letters.view("U1").reshape(-1, width)
        numbers, fits = np.zeros(len(letters), np.int64), np.ones(len(letters), bool)
        for place in self.counting[::-1]:
            alphabet = np.array(list(self.alphabets[place]))
            digits = np.minimum(np.searchsorted(alphabet, letters[:, place]), len(alphabet) - 1)
            numbers = numbers * len(alphabet) + digits
            fits = fits & (alphabet[digits] == letters[:, place])
        return numbers[fits]

    def texts(self, numbers: Ints, seed: int) -> NDArray[Any]:
        """The places that spell no number are filled from its hash."""
        digits = [
            (uniform(numbers * len(self.alphabets) + place, seed) * len(alphabet)).astype(np.int64)
            for place, alphabet in enumerate(self.alphabets)
        ]
        for place in self.counting:
            numbers, digits[place] = np.divmod(numbers, len(self.alphabets[place]))
        letters = [
            np.array(list(alphabet))[at]
            for alphabet, at in zip(self.alphabets, digits, strict=True)
        ]
        return np.column_stack(letters).view(f"U{len(letters)}").ravel()

    def longer(self, length: int) -> "Spelling":
        """With its first varying place repeated, up to that length."""
        first = next(place for place, alphabet in enumerate(self.alphabets) if len(alphabet) > 1)
        alphabets, more = self.alphabets, length - len(self.alphabets)
        inner = "0123456789" if alphabets[first].isdigit() else alphabets[first]
        return Spelling((*alphabets[: first + 1], *[inner] * more, *alphabets[first + 1 :]))


@record("identifier", position=">=0", taken="remainders")
@dataclass(frozen=True, eq=False)
class Identifier:
    """The input column at `position`, which holds `whole` numbers or else text.

    The real values are not kept. A number is `taken` if it leaves the same remainder as a real
    one, on division by the length of `taken`, and so are most others.
    No real value has more than `longest` characters.
    """

    name: str
    position: int
    whole: bool
    spelling: Spelling
    taken: Bools
    longest: int

    @cached_property
    def _free(self) -> Ints:
        return np.flatnonzero(~self.taken)

    def fresh(self, rows: range, total: int, seed: int) -> Values:
        """The values for some of `total` rows. Where the form has too few, all are longer."""
        spelling, free, period = self.spelling, self._free, len(self.taken)
        count, length = len(free) * (spelling.size // period), self.longest
        while count < max(total, 1):
            spelling = self.spelling.longer(length := length + 1)
            free, period, count = np.zeros(1, np.int64), 1, spelling.size
        # Steps of a size that shares no factor with the count visit every number once.
        rng = np.random.default_rng([seed, self.position])
        start, step = int(rng.integers(count)), int(rng.integers(count // 3, count // 2 + 1)) + 1
        while math.gcd(step, count) > 1:
            step += 1
        turns = np.array([(start + row * step) % count for row in rows], dtype=np.int64)
        numbers = turns // len(free) * period + free[turns % len(free)]
        texts = spelling.texts(numbers, int(rng.integers(2**62)))
        if self.whole:
            return Values(texts.astype(np.int64), dtype="int64")
        return Values(np.arange(len(texts)), tuple(texts.tolist()) or (None,), dtype="text")


@record("identifiers")
@dataclass(frozen=True, eq=False)
class Identifiers(Part):
    """The columns that a model leaves out, but that its new rows have fresh values in."""

    columns: tuple[Identifier, ...]
    details: tuple[Detail, ...] = ()

    does = "make identifiers"

    def check(self, widths: Ints, n_classes: int) -> None:
        for column in self.columns:
            alphabets = column.spelling.alphabets
            spelt = all(alphabets) and column.spelling.size > 1 and len(alphabets) <= column.longest
            if not (spelt and column.taken.size):
                raise ValueError("An identifier has no form.")
        if not all(detail.kind in INVENTORS and detail.taken.size for detail in self.details):
            raise ValueError("A personal detail is of no known kind.")

    @property
    def _all(self) -> tuple[Identifier | Detail, ...]:
        return *self.columns, *self.details

    def fresh(self, schema: Schema, rows: range, total: int, seed: int) -> dict[int, Values]:
        """By position in `schema`, the values for some of `total` rows."""
        places = {column.name: position for position, column in enumerate(schema.inputs)}
        found = (column for column in self._all if column.name in places)
        return {places[column.name]: column.fresh(rows, total, seed) for column in found}

    def facts(self) -> dict[str, Any]:
        return {"identifiers": [column.name for column in self._all]}


_Answer = TypeVar("_Answer")

_SHOWN, _MOST_REMAINDERS, _LONGEST = 5000, 2**24, 80
# One in so many free remainders stays free, so that a taken one is no sign of a real value.
_DECOYS, _FEWEST_REMAINDERS = 8, 1024
# A form that fewer values share would spell them out.
_FEWEST_ALIKE = 5
# These kinds of detail keep the column's own form, where it has one.
_SPELT = (None, "identifier", "phone", "national_id", "account")
_FEW_VALUES = ("name", "first_name", "last_name", "address", "ip_address", "phone", "account")
_CLASSES = string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase


def _of_parts(X: Any, question: Callable[[Table], _Answer]) -> Iterator[_Answer]:
    """The answer for each part of a table, which on Dask is worked out where the part lies."""
    if is_dask(X):
        from dask import delayed

        ask = delayed(lambda part: question(open_table(part)))
        return (ask(part).compute() for part in X.to_delayed())
    return (question(open_table(part)) for part in (X.frames() if is_scan(X) else [X]))


def _texts(table: Table, name: str) -> tuple[list[str], bool]:
    """A column's distinct values as text, and whether they are whole numbers, of any type."""
    raw = table.column(find_column(name, [table.name(j) for j in range(table.width)]))
    texts = [str(level) for level in as_labels(raw).used()[0]]
    if not isinstance(raw, Numbers):
        return texts, False
    texts = [text.removesuffix(".0") for text in texts]
    return texts, all(text.removeprefix("-").isdigit() for text in texts)


def _alphabet(seen: set[str], is_hex: bool) -> str:
    """The characters seen, and all of their kinds."""
    kinds = [label for label in _CLASSES[: 3 if is_hex else None] if seen & set(label)]
    return "".join(sorted(seen.union(*kinds)))


def _spelling(texts: list[str], is_code: bool) -> Spelling | None:
    """The commonest form, or None for names and sentences."""
    coded = sum(bool(re.search(r"[\d@]", text)) and text.count(" ") < 2 for text in texts)
    if not (coded > len(texts) / 2 or is_code):
        return None
    shapes = [re.sub(r"[^\W_]", "x", text) for text in texts]
    commonest = Counter(shapes).most_common(1)[0][0]
    alike = [text for text, shape in zip(texts, shapes, strict=True) if shape == commonest]
    seen = [set(place) for place in zip(*alike, strict=True)]
    if len(alike) < _FEWEST_ALIKE or len(commonest) > _LONGEST or commonest.count(" ") > 2:
        return None
    varied = set().union(*(text for text in seen if len(text) > 1))
    is_hex = varied <= set(string.hexdigits)
    # A place that has shown each of its characters often has shown all that it can hold.
    alphabets = [
        _alphabet(text, is_hex) if 1 < len(text) > len(alike) / 20 else "".join(sorted(text))
        for text in seen
    ]
    # A counter's leading digits belong to it, though no row has reached them yet.
    for run in re.finditer(
        r"\d+", "".join("0" if alphabet.isdigit() else "x" for alphabet in alphabets)
    ):
        if len(alphabets[run.end() - 1]) > 1 and (
            len(varied - set(string.digits)) == 0 or not is_hex
        ):
            for place in range(max(run.start(), run.end() - 7), run.end()):
                alphabets[place] = string.digits
            if "0" not in seen[run.start()]:
                alphabets[run.start()] = alphabets[run.start()].replace("0", "")
    return Spelling(tuple(alphabets))


def _form(name: str, kind: str | None, table: Table) -> tuple[Spelling | None, bool] | None:
    texts, whole = _texts(table, name)
    if not texts:
        return None
    shown, is_code = sorted(texts)[:: len(texts) // _SHOWN + 1], kind is not None or is_key(name)
    return _spelling(shown, is_code) if kind in _SPELT else None, whole


def _taken(name: str, spelling: Spelling | None, period: int, table: Table) -> tuple[Bools, int]:
    texts, taken = _texts(table, name)[0], np.zeros(period, bool)
    taken[(hashes_of(texts) if spelling is None else spelling.numbers(texts)) % period] = True
    return taken, max(map(len, texts), default=0)


def _with_decoys(taken: Bools) -> Bools:
    """Most of the longest free stretch stays free, as that is where a counter would go on."""
    # Only who has the real values can tell which remainders are decoys.
    rng = np.random.default_rng(zlib.crc32(taken.tobytes()))
    hidden, ends = taken | (rng.integers(_DECOYS, size=len(taken)) > 0), np.flatnonzero(taken)
    gaps = np.diff(ends, append=ends[:1] + len(taken))
    if len(gaps):
        margins = (gaps.max() * rng.uniform(0.02, 0.1, 2)).astype(np.int64)
        free = ends[gaps.argmax()] + np.arange(1 + margins[0], gaps.max() - margins[1])
        hidden[free % len(taken)] = False
    return hidden


def identifiers_of(X: Any, schema: Schema, n_rows: int) -> Identifiers:
    """For the columns of `X` that were left out of `schema`, unless they hold free text."""
    spelt, details, kinds = [], [], dict(schema.details)
    if isinstance(X, str | os.PathLike) and len(schema.columns) < len(schema.inputs):
        # The fit has already given the reader's notes.
        with held_warnings():
            X = open_table(X)
    for position, column in enumerate(schema.inputs):
        name, kind = column.name, kinds.get(column.name)
        if column.kind != "ignored" or kind == "text":
            continue
        forms = filter(None, _of_parts(X, functools.partial(_form, name, kind)))
        if (form := next(forms, None)) is None or not (form[0] or kind):
            continue
        spelling, whole = form
        size = spelling.size if spelling else _MOST_REMAINDERS
        period = min(size, max(4 * n_rows, _FEWEST_REMAINDERS) + 1, _MOST_REMAINDERS)
        taken, longest = np.zeros(period, bool), 0
        for remainders, length in _of_parts(X, functools.partial(_taken, name, spelling, period)):
            taken, longest = taken | remainders, max(longest, length)
        if spelling is not None:
            # Longer numbers may not fit the type, and are given as text.
            whole = whole and longest < 19
            spelt.append(Identifier(name, position, whole, spelling, _with_decoys(taken), longest))
        elif kind is not None:
            tells_groups = schema.grouping is not None and schema.grouping.key == name
            whole, distinct = whole and kind == "card", tells_groups and kind in _FEW_VALUES
            details.append(Detail(name, kind, whole, _with_decoys(taken), distinct))
    return Identifiers(tuple(spelt), tuple(details))
