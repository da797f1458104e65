"""Invented personal details, from Faker, that are none of the real ones."""

import functools
import itertools
import unicodedata
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Ints
from genlearn.core.records import record
from genlearn.table.decoding import Values

_Inventor = Callable[[int, np.random.Generator], list[str]]

# Faker takes a tenth of a millisecond a value, so values are put together from so many of its own.
_POOL = 3000
# Enough for the few free remainders of a real column to be hit, unless it has nearly all names.
_MOST_ROUNDS = 300
_MOST_DISTINCT = 50_000


@functools.cache
def _pool(provider: str) -> tuple[str, ...]:
    from faker import Faker

    faker = Faker("en_US", use_weighting=False)
    faker.seed_instance(0)
    return tuple(sorted({getattr(faker, provider)() for _ in range(_POOL)}))


def _joined(form: str, *pieces: str | range, lower: bool = False) -> _Inventor:
    """Each piece is a provider of Faker or a range of numbers."""

    def invent(n: int, rng: np.random.Generator) -> list[str]:
        pools = [_pool(piece) if isinstance(piece, str) else piece for piece in pieces]
        drawn = [[pool[at] for at in rng.integers(len(pool), size=n).tolist()] for pool in pools]
        texts = [form.format(*row) for row in zip(*drawn, strict=True)]
        return [text.lower() for text in texts] if lower else texts

    return invent


def _cards(n: int, rng: np.random.Generator) -> list[str]:
    """Sixteen digits, of which the last is Luhn's check."""
    digits = np.column_stack([np.full(n, 4), rng.integers(10, size=(n, 14))])
    total = np.add(*np.divmod(2 * digits[:, ::2], 10)).sum(axis=1) + digits[:, 1::2].sum(axis=1)
    return [str(x) for x in (digits @ 10 ** np.arange(15, 0, -1) + -total % 10).tolist()]


_NAMES = "first_name", "last_name"
INVENTORS = {
    "name": _joined("{} {}", *_NAMES),
    "first_name": _joined("{}", "first_name"),
    "last_name": _joined("{}", "last_name"),
    "user_name": _joined("{}.{}{}", *_NAMES, range(1, 1000), lower=True),
    "email": _joined("{}.{}{}@{}", *_NAMES, range(1, 10_000), "safe_domain_name", lower=True),
    "address": _joined("{} {}", range(1, 1000), "street_name"),
    "ip_address": _joined("10.{}.{}.{}", range(256), range(256), range(1, 255)),
    "phone": _joined("{}-555-{:04}", range(200, 1000), range(10_000)),
    "national_id": _joined("{}-{:02}-{:04}", range(900, 1000), range(1, 50), range(1, 10_000)),
    "account": _joined("{}", "iban"),
    "card": _cards,
    "identifier": _joined("{:012x}", range(2**48)),
}


def hashes_of(texts: Iterable[str]) -> Ints:
    """Whatever the case, and whatever stands between letters and digits."""
    plain = (
        "".join(filter(str.isalnum, unicodedata.normalize("NFC", t).casefold())) for t in texts
    )
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in plain], dtype=np.int64)


@record("detail", taken="remainders")
@dataclass(frozen=True, eq=False)
class Detail:
    """A column of the `kind`, of `whole` numbers or else text, that never gets a `taken` value.

    A value is taken by its hash's remainder, as all real ones are, and most others. The values of
    a key are `distinct`, which most kinds are by chance.
    """

    name: str
    kind: str
    whole: bool
    taken: Bools
    distinct: bool = False

    def _free(self, n: int, rng: np.random.Generator) -> list[str]:
        found: list[str] = []
        for _ in range(_MOST_ROUNDS):
            if len(found) >= n:
                break
            texts = INVENTORS[self.kind](max(2 * (n - len(found)), 64), rng)
            found += itertools.compress(texts, ~self.taken[hashes_of(texts) % len(self.taken)])
        return (found + INVENTORS["identifier"](max(n - len(found), 0), rng))[:n]

    def _stream(self, seed: int, start: int) -> np.random.Generator:
        return np.random.default_rng([seed, zlib.crc32(self.name.encode()), start])

    def fresh(self, rows: range, total: int, seed: int) -> Values:
        if self.distinct:
            found = _distinct(self, total, seed)[rows.start : rows.stop]
        else:
            found = self._free(len(rows), self._stream(seed, rows.start))
        if self.whole:
            return Values(np.array(found, dtype=np.int64), dtype="int64")
        levels, codes = np.unique(np.array(found, dtype=str), return_inverse=True)
        return Values(codes, tuple(levels.tolist()) or (None,), dtype="text")


@functools.lru_cache(maxsize=2)
def _distinct(detail: Detail, total: int, seed: int) -> list[str]:
    """Where there are too few values, later ones are numbered."""
    drawn = detail._free(min(2 * total, _MOST_DISTINCT), detail._stream(seed, 0))
    found = list(dict.fromkeys(drawn))
    turns = (divmod(at, len(found)) for at in range(total))
    return [f"{found[at]} {turn + 1}" if turn else found[at] for turn, at in turns]
