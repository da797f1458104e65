"""Rare levels that are one edit away from a common one, by Damerau's distance."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.io.reader.forms import differ_only_in_style
from genlearn.table.schema import Column, folded

# The right spelling is so many times commoner, unless the two differ only in case.
_COMMONER = 8
# The odds of an error for a level that occurs once. A changed letter most often makes a real word.
_SAME_WORDS, _LETTER_MOVED, _LETTER_CHANGED = 1000.0, 200.0, 25.0
# Typists seldom miss the first letter, and words often differ by it: mother, other; atypical,
# typical. These odds are too low for a repair under the default threshold.
_FIRST_LETTER = 5.0
_SHORTEST_WORD = 4
# With each letter, a real word is so much less likely to be one edit from a given one.
_NEAR_BY_CHANCE = 0.45
_WORD = re.compile(r"[^\W\d_]+")
# Between digits, a space parts two numbers; and beside one, a hyphen may be a sign.
_SPACE = re.compile(r"(?<!\d)[ _]|[ _](?!\d)|(?<=[^\W\d])-(?=[^\W\d])")


class Misspelling(NamedTuple):
    level: int
    meant: int
    odds: float


def _long_words(text: str) -> tuple[str, ...]:
    return tuple(word for word in _WORD.findall(text) if len(word) >= _SHORTEST_WORD)


def _edit_odds(written: str, meant: str, in_series: bool) -> float:
    """`in_series` says that other levels differ from the `meant` one only in their short words."""
    if _SPACE.sub("", written) == _SPACE.sub("", meant):
        return _SAME_WORDS
    if abs(len(written) - len(meant)) > 1:
        return 0.0
    at = next(i for i, (a, b) in enumerate(zip_longest(written, meant)) if a != b)
    a, b = written[at:], meant[at:]
    transposed = a[:2] == b[1::-1] and a[2:] == b[2:]
    # In "type 1", "grade B" or "A+", one character is the whole meaning.
    words = (word[0] for word in _WORD.finditer(meant) if word.start() <= at <= word.end())
    length = max(map(len, words), default=0)
    if length < _SHORTEST_WORD or re.search(r"[\d+<>=]", a[:1] + b[:1]):
        dropped = a == b[1:] and length >= 3 and b[0].isalpha() and b[0] != meant[at - 1]
        moved = dropped or (transposed and not re.fullmatch(r"[\d.,]+", a[:2]))
        return _LETTER_MOVED * (moved and bool(_long_words(meant)) and not in_series)
    if at == 0 and (a[0] + b[0]).isalpha() and not transposed:
        return _FIRST_LETTER * (a[1:] in (b, b[1:]) or a == b[1:])
    if a[1:] == b or a == b[1:] or transposed:
        return _LETTER_MOVED
    return _LETTER_CHANGED * (a[1:] == b[1:])


def _other_styles(column: Column, texts: dict[int, str], counts: Ints) -> Iterator[Misspelling]:
    """The levels that differ from a commoner one only in case or in runs of spaces."""
    usual: dict[str, int] = {}
    for code in sorted(texts, key=lambda code: -counts[code]):
        if (meant := usual.setdefault(texts[code], code)) != code:
            spellings = {" ".join(str(column.levels[each]).split()) for each in (code, meant)}
            if len(spellings) == 1 or differ_only_in_style(spellings):
                yield Misspelling(code, meant, _SAME_WORDS)


def misspellings(column: Column, codes: Floats) -> list[Misspelling]:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=len(column.levels))
    texts = {
        code: folded(level)
        for code, level in enumerate(column.levels)
        if isinstance(level, str) and counts[code]
    }
    common = [code for code in texts if counts[code] >= _COMMONER]
    series = Counter(_long_words(texts[code]) for code in common)
    in_series = {code: series[_long_words(texts[code])] > 1 for code in common}
    found = list(_other_styles(column, texts, counts))
    for code in sorted(texts.keys() - {each.level for each in found}):
        text = texts[code]
        near = {
            other: _edit_odds(text, texts[other], in_series[other]) * counts[other]
            for other in common
            if counts[other] >= _COMMONER * counts[code] and text != texts[other]
        }
        if any(near.values()):
            meant = max(near, key=near.__getitem__)
            odds = near[meant] / counts[meant] / counts[code] ** 0.25
            # Among levels that are all near each other, one more is less of a surprise.
            odds *= (near[meant] / sum(near.values())) ** 4
            # Where rare words are many, a short one is often a word of its own: diver, driver.
            odds /= 1 + (len(texts) - len(common)) * _NEAR_BY_CHANCE ** len(text)
            found.append(Misspelling(code, meant, odds))
    return found
