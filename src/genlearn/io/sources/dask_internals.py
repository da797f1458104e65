"""Whether Dask collections have their rows in one order each time that they are computed.

A shuffle appends pieces as they happen to arrive. Nothing can be matched to its rows by position.
Only Dask's private expressions and keys show a shuffle, so its version has an upper bound, and no
other module uses them.
"""

import re
from typing import Any, NamedTuple

_SHUFFLE_KEY = re.compile(r"zpartd|shuffle-transfer|shuffle_p2p|hash-?join")
_SHUFFLES = "a shuffle (such as merge, or sort_values or set_index with ties)"


class _Ordering(NamedTuple):
    """A step that decides the order of rows. One that is `persisted` does so once, for itself."""

    name: str
    persisted: bool = False


def _shuffles(expression: Any) -> set[str]:
    from dask.dataframe.dask_expr._merge import HashJoinP2P
    from dask.dataframe.dask_expr._shuffle import ShuffleBase

    steps = expression.lower_completely().walk()
    return {step._name for step in steps if isinstance(step, ShuffleBase | HashJoinP2P)}


def _has_ties(part: Any, keys: Any) -> bool:
    return bool(part.index.has_duplicates if keys is None else part.duplicated(keys).any())


def _of_frame(expression: Any) -> set[_Ordering]:
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr._shuffle import SetIndex, SortValues
    from dask.dataframe.dask_expr.io import FromGraph

    def is_tied(keys: Any) -> bool:
        # Distinct keys leave only one order, and equal ones always share a partition.
        tied = new_collection(expression).map_partitions(_has_ties, keys, meta=(None, bool))
        return bool(tied.compute().any())

    if isinstance(expression, FromGraph):
        # Persisting forgets whether there was a shuffle.
        by_index = expression.known_divisions and not is_tied(None)
        return set() if by_index else {_Ordering(expression._name, persisted=True)}
    if not (shuffles := _shuffles(expression)):
        return set().union(*map(_of_frame, expression.find_operations(FromGraph)))
    if isinstance(expression, SetIndex | SortValues):
        keys = list(expression.by) if isinstance(expression, SortValues) else None
        if not is_tied(keys):
            return set()
    inputs = expression.dependencies()
    added = shuffles.difference(*map(_shuffles, inputs))
    return set(map(_Ordering, added)).union(*map(_of_frame, inputs))


def _of_array(array: Any) -> set[_Ordering]:
    found = set()
    for key, task in array.__dask_graph__().items():
        name = str(key[0] if isinstance(key, tuple) else key)
        # This is what `to_dask_array` calls its chunks, and a computed one needs no other.
        persisted = "values-" in name and not getattr(task, "dependencies", None)
        if persisted or _SHUFFLE_KEY.search(name):
            found.add(_Ordering(name, persisted))
    return found


def _orderings(data: Any) -> set[_Ordering]:
    if hasattr(type(data), "divisions"):
        return _of_frame(data.expr)
    return _of_array(data) if hasattr(type(data), "dask") else set()


def require_fixed_order(X: Any) -> None:
    """For answers, which the user matches to the rows by position."""
    if not all(ordering.persisted for ordering in _orderings(X)):
        raise ValueError(
            f"This Dask collection comes from {_SHUFFLES}, and has its rows in another order each "
            "time it is computed, so the answers would not line up with them. Fix the order with "
            "X = X.persist(), or add them to each part within X.map_partitions."
        )


def require_same_order(X: Any, values: Any, option: str) -> None:
    """For values beside the rows, in memory or in Dask, which must be ordered by the same steps."""
    if _orderings(X) != _orderings(values):
        raise ValueError(
            f"The values of {option} might not line up with the rows of X: {_SHUFFLES} gives "
            "another order each time it is computed, and persist() hides whether there was one. "
            f"Keep {option} as a column of the frame, and pass that column's name. Or persist the "
            "whole frame once, and take both from that, without compute()."
        )
