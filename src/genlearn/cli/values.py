"""The values of options, from the words on a command line."""

import re
from collections.abc import Collection, Iterable


def column_names(words: Iterable[str] | None, known: Collection[str] = ()) -> list[str]:
    """Names from a repeated option, or between commas unless the whole is a `known` name.

    >>> column_names(["id, site", "weight, kg"], known=["weight, kg"])
    ['id', 'site', 'weight, kg']
    """
    listed = ([word] if word in known else word.split(",") for word in words or ())
    return list(dict.fromkeys(name.strip() for names in listed for name in names))


def assignments(words: Iterable[str] | None, option: str, form: str) -> dict[str, str]:
    """`NAME=VALUE` pairs, repeated or between commas. Only a name may hold `=` or a comma.

    >>> assignments(["<=50K=0.7, >50K=0.3", "a, b=0"], "--priors", "CLASS=SHARE")
    {'<=50K': '0.7', '>50K': '0.3', 'a, b': '0'}
    """
    found: dict[str, str] = {}
    pair = r"(.+?)=([^=,]+)(?:,|$)"
    for word in words or ():
        if re.sub(pair, "", word):
            raise ValueError(f"{option} takes {form}, not {word!r}.")
        for name, value in re.findall(pair, word):
            if name.strip() in found:
                raise ValueError(f"{option} names {name.strip()!r} twice.")
            found[name.strip()] = value.strip()
    return found


def number(word: str, option: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f"{option} needs a number, not {word!r}.") from None


def whole_number(word: str, option: str) -> int:
    if not word.isdecimal():
        raise ValueError(f"{option} needs a whole number, not {word!r}.")
    return int(word)


def auto_or_number(word: str | None, option: str) -> str | float | None:
    if word is None or word == "auto":
        return word
    return int(word) if word.isdecimal() else number(word, f"{option}, unless auto,")


def class_shares(words: list[str] | None) -> dict[str, float] | list[float] | None:
    """`--priors`, by name or in the order of the classes."""
    if not words:
        return None
    if not any("=" in word for word in words):
        return [number(share, "--priors") for share in ",".join(words).split(",")]
    named = assignments(words, "--priors", "CLASS=SHARE")
    return {label: number(share, "--priors") for label, share in named.items()}
