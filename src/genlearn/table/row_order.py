"""Whether a lazy frame has its rows in the same order each time that it is collected."""

import re
import sys
from typing import Any

_QUOTED = re.compile(r'"[^"\n]*"')
# A plan does not say whether a join keeps its order.
_REORDERING = re.compile(
    r"maintain_order: false|\bJOIN\b|\bSORT BY (?!\[[^]]*maintain_order: true)"
    r"|\.(?:unique|shuffle|sample|mode|value_counts)\("
)


def has_fixed_order(data: Any) -> bool:
    """Of lazy frames, only Polars' show enough of their plan to tell."""
    if hasattr(type(data), "to_native"):
        return has_fixed_order(data.to_native())
    if "polars" in sys.modules and isinstance(data, sys.modules["polars"].LazyFrame):
        return not _REORDERING.search(_QUOTED.sub("", data.explain(optimized=False)))
    # Spark's and DuckDB's have the first method, and those of Ibis the second.
    return not (hasattr(type(data), "explain") or hasattr(type(data), "to_pyarrow_batches"))


def unordered(matched: str, remedy: str) -> ValueError:
    """`matched` is what goes by position."""
    return ValueError(
        "This lazy frame may have its rows in another order each time it is collected, as after "
        f"unique, group_by, sort or a join, so {matched} might not line up with them. {remedy}"
    )


def require_order_for_answers(data: Any) -> None:
    if not has_fixed_order(data):
        raise unordered("the answers", "Collect it once, and use that frame throughout.")
