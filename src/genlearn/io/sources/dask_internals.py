"""Whether a Dask frame has its rows in the same order each time that it is computed.

A shuffle appends pieces as they happen to arrive. Nothing can be matched to its rows by position.
Only Dask's private expressions show a shuffle, so its version has an upper bound, and no other
module uses them.
"""

from typing import Any


def _shuffles(expression: Any) -> set[str]:
    from dask.dataframe.dask_expr._merge import HashJoinP2P
    from dask.dataframe.dask_expr._shuffle import ShuffleBase

    steps = expression.lower_completely().walk()
    return {step._name for step in steps if isinstance(step, ShuffleBase | HashJoinP2P)}


def _has_ties(part: Any, keys: Any) -> bool:
    return bool(part.index.has_duplicates if keys is None else part.duplicated(keys).any())


def _is_fixed(expression: Any) -> bool:
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr._shuffle import SetIndex, SortValues

    if not (shuffles := _shuffles(expression)):
        return True
    if isinstance(expression, SetIndex | SortValues):
        # Distinct keys leave only one order, and equal ones always share a partition.
        keys = list(expression.by) if isinstance(expression, SortValues) else None
        tied = new_collection(expression).map_partitions(_has_ties, keys, meta=(None, bool))
        return not tied.compute().any()
    inputs = expression.dependencies()
    return shuffles <= set().union(*map(_shuffles, inputs)) and all(map(_is_fixed, inputs))


def require_fixed_order(frame: Any, matched: str, otherwise: str) -> None:
    """`matched` is what goes by position, and `otherwise` a remedy that needs no order."""
    if hasattr(frame, "divisions") and not _is_fixed(frame.expr):
        raise ValueError(
            "This Dask frame comes from a shuffle (such as merge, or sort_values or set_index with "
            f"ties), and has its rows in another order each time it is computed, so {matched} "
            f"would not line up with them. Fix the order with X = X.persist(), or {otherwise}."
        )
