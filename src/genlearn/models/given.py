"""What is asked of new rows, in the table's own units."""

from typing import NamedTuple

from genlearn.core import Bools
from genlearn.factors.base import Allowed
from genlearn.tables.possible import Limit
from genlearn.tables.schema import Column


class Condition(NamedTuple):
    """What one cell is `allowed` to hold, and how the user said so: `option`, `column`, `text`."""

    allowed: Allowed
    option: str
    column: str
    text: str


class Given(NamedTuple):
    """The `labels` that rows may have, and by cell the `conditions` that they meet.

    A label is a level of `label`: a class if `by_class`, and else one of the drawer's own groups.
    Drawn rows are rounded and bounded by `limits`. Unless `empty`, no drawer leaves a cell empty.
    """

    label: Column
    by_class: bool
    labels: Bools
    conditions: dict[int, Condition]
    limits: dict[int, Limit]
    empty: bool = True


def impossible(what: str, why: str) -> ValueError:
    return ValueError(f"given: {what} has probability zero under this model. {why}")
