"""Fresh values for columns of identifiers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Ints
from genlearn.models.abilities import Part
from genlearn.sources.subsample import uniform
from genlearn.tables.decoding import Values

# The last characters of an identifier spell a number below this, which tells it from the others.
_MOST_NUMBERS = 2**40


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
        letters = np.array([own for own in texts if len(own) == width], f"U{width}")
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
            (uniform(numbers * len(self.alphabets) + place, seed) * len(own)).astype(np.int64)
            for place, own in enumerate(self.alphabets)
        ]
        for place in self.counting:
            numbers, digits[place] = np.divmod(numbers, len(self.alphabets[place]))
        letters = [np.array(list(own))[at] for own, at in zip(self.alphabets, digits, strict=True)]
        return np.column_stack(letters).view(f"U{len(letters)}").ravel()

    def longer(self, length: int) -> "Spelling":
        """With its first varying place repeated, up to that length."""
        first = next(place for place, own in enumerate(self.alphabets) if len(own) > 1)
        alphabets, more = self.alphabets, length - len(self.alphabets)
        inner = "0123456789" if alphabets[first].isdigit() else alphabets[first]
        return Spelling((*alphabets[: first + 1], *[inner] * more, *alphabets[first + 1 :]))


@dataclass(frozen=True, eq=False)
class Identifier:
    """The input column at `position`, which holds `whole` numbers or else text.

    The real values are not kept. A number is `taken` if it leaves the same remainder as a real
    one, on division by the length of `taken`. No real value has more than `longest` characters.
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


@dataclass(frozen=True, eq=False)
class Identifiers(Part):
    """The columns that a model leaves out, but that its new rows have fresh values in."""

    columns: tuple[Identifier, ...]

    does = "make identifiers"

    def check(self, widths: Ints, n_classes: int) -> None:
        for own in self.columns:
            alphabets = own.spelling.alphabets
            spelt = all(alphabets) and own.spelling.size > 1 and len(alphabets) <= own.longest
            if (
                not spelt
                or own.taken.dtype != np.bool_
                or own.taken.shape[:1] != (own.taken.size or -1,)
            ):
                raise ValueError("An identifier has no form.")

    def facts(self) -> dict[str, Any]:
        return {"identifiers": [own.name for own in self.columns]}
