"""The options of commands that find links."""

from typing import Annotated, Any

from typer import Option

Link = Annotated[
    list[str] | None,
    Option(
        "--link",
        metavar="RULE",
        help='A rule to keep besides those found, such as "start <= end" or "total = a + b"; '
        "repeatable.",
    ),
]
NoLinks = Annotated[bool, Option("--no-links", help="Look for no rules between columns.")]


def links_option(rules: list[str] | None, no_links: bool) -> Any:
    """`--link` and `--no-links`, as the library takes them."""
    if rules and no_links:
        raise ValueError("--link states a rule, and --no-links keeps none. Leave one of them out.")
    return None if no_links else rules or "auto"
