"""Rare levels that are one edit away from a common one, by Damerau's distance."""

import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.table.schema import Column, folded

# The right spelling is so many times commoner, unless the two differ only in case and spaces.
_COMMONER = 8
# The odds of an error for a level that occurs once. A changed letter most often makes a real word.
_SAME_WORDS, _LETTER_MOVED, _LETTER_CHANGED = 1000.0, 200.0, 25.0
_SHORTEST_WORD = 4


class Misspelling(NamedTuple):
    level: int
    meant: int
    odds: float


def _edit_odds(written: str, meant: str) -> float:
    if written == meant:
        return _SAME_WORDS
    if abs(len(written) - len(meant)) > 1:
        return 0.0
    at = next(i for i, (a, b) in enumerate(zip_longest(written, meant)) if a != b)
    # In "type 1", "grade B" or "A+", one character is the whole meaning.
    words = (word for word in re.finditer(r"[^\W\d_]+", meant) if word.start() <= at <= word.end())
    edited = written[at : at + 1] + meant[at : at + 1]
    if all(len(word[0]) < _SHORTEST_WORD for word in words) or re.search(r"[\d+<>=]", edited):
        return 0.0
    a, b = written[at:], meant[at:]
    if a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:]):
        return _LETTER_MOVED
    return _LETTER_CHANGED * (a[1:] == b[1:])


def misspellings(column: Column, codes: Floats) -> list[Misspelling]:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=len(column.levels))
    texts = {
        code: folded(level)
        for code, level in enumerate(column.levels)
        if isinstance(level, str) and counts[code]
    }
    common, found = [code for code in texts if counts[code] >= _COMMONER], []
    for code, text in texts.items():
        near = {}
        for other in common:
            # One letter in two cases may well be two codes.
            alike = text == texts[other] and len(text) > 2
            if counts[other] >= (2 if alike else _COMMONER) * counts[code]:
                near[other] = _edit_odds(text, texts[other]) * counts[other]
        if any(near.values()):
            meant = max(near, key=near.__getitem__)
            odds = near[meant] / counts[meant]
            odds /= 1 if odds == _SAME_WORDS else counts[code] ** 0.25
            probability = odds / (1 + odds) * near[meant] / sum(near.values())
            found.append(Misspelling(code, meant, probability / (1 - probability)))
    return found
