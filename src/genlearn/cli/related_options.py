"""The arguments and flags that bear on related tables."""

from typing import Annotated

from typer import Argument, Option

MoreTables = Annotated[
    list[str] | None,
    Argument(metavar="[MORE]...", help="Further tables, related to DATA and each other by keys."),
]
Key = Annotated[
    list[str] | None,
    Option(
        "--key",
        metavar="KEY",
        help='A key of related tables, as "orders.customer_id -> customers.id". Repeat it for all '
        "foreign keys. Without it, they are found.",
    ),
]
KeptTables = Annotated[
    list[str] | None,
    Option(
        "--keep-table",
        metavar="TABLE",
        help="Copy a related table as it is, or with none, no table. By default, those of codes.",
    ),
]
Scale = Annotated[
    float | None,
    Option("--scale", metavar="X", help="How many times as large related tables are to be; 1."),
]
