"""Linear rules that follow from several others, and that none of those says alone."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from genlearn.rules.base import Identity, LinearLink, Link, Order

# A grid of row and column totals implies exponentially many identities. The shortest are kept.
_MOST_IDENTITIES = 60

_Rule = TypeVar("_Rule", bound=LinearLink)


def _through(rule: _Rule, identity: Identity) -> Iterator[_Rule]:
    """What `rule` says once `identity` has eliminated each of the cells that they share."""
    own, other = (dict(zip(r.cells, r.weights, strict=True)) for r in (rule, identity))
    for j in sorted(own.keys() & other.keys()):
        share = own[j] / other[j]
        terms = {i: own.get(i, 0.0) - share * other.get(i, 0.0) for i in own | other}
        least = 1e-9 * abs(share * identity.weights).min()
        if kept := {i: weight for i, weight in terms.items() if abs(weight) > least}:
            changes: dict[str, Any] = {"text": "", "cells": tuple(kept)}
            changes["weights"] = np.array([*kept.values()])
            changes["constant"] = float(rule.constant - share * identity.constant)
            if isinstance(rule, Identity):
                changes["tolerance"] = rule.tolerance + abs(share) * identity.tolerance
            yield dataclasses.replace(rule, **changes)


def _entangled(identities: list[Identity]) -> list[Identity]:
    """Those on a circle of shared cells. The others can be solved one at a time."""
    uses = Counter(j for rule in identities for j in rule.cells)
    kept = [rule for rule in identities if sum(uses[j] > 1 for j in rule.cells) > 1]
    return kept if len(kept) == len(identities) else _entangled(kept)


def _eliminated(identities: list[Identity]) -> list[Identity]:
    known, fresh = list(identities), identities
    while fresh and len(known) < len(identities) + _MOST_IDENTITIES:
        found = [new for a, b in itertools.product(fresh, identities) for new in _through(a, b)]
        fresh = []
        for rule in sorted(found, key=lambda rule: len(rule.cells)):
            if not any(set(own.cells) <= set(rule.cells) for own in known + fresh):
                fresh.append(rule)
        known += fresh
    return known[len(identities) :][:_MOST_IDENTITIES]


def implied_identities(rules: Sequence[Link]) -> list[Identity]:
    """From total = a + b and gap = a - b follows total + gap = 2 a."""
    return _eliminated(_entangled([rule for rule in rules if isinstance(rule, Identity)]))


def implied_orders(rules: Sequence[Link]) -> list[Order]:
    """From a <= b and total = a + b follows 2 a <= total."""
    return [
        implied
        for order, other in itertools.product(rules, rules)
        if isinstance(order, Order) and isinstance(other, Identity)
        if len({*order.cells} & {*other.cells}) > 1
        for implied in _through(order, other)
    ]
