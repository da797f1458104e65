"""Column names, which people retype in another letter case or with other spaces."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence


def folded(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name.casefold()).split())


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands in `names`, or None.

    Equal names match first. Of the rest, two match if they alone are spelled alike.
    """
    exact = {name: j for j, name in enumerate(names)}
    places = [exact.get(name) for name in wanted]
    if None not in places:
        return places
    free: dict[str, list[int]] = defaultdict(list)
    asking: dict[str, list[int]] = defaultdict(list)
    for j in sorted(set(range(len(names))) - set(places)):
        free[folded(names[j])].append(j)
    for i, name in enumerate(wanted):
        if places[i] is None:
            asking[folded(name)].append(i)
    for spelling, askers in asking.items():
        if len(askers) == len(free[spelling]) == 1:
            places[askers[0]] = free[spelling][0]
    return places
