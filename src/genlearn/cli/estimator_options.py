"""The options of the estimators that commands fit."""

from typing import Annotated, Any

from typer import Option

Components = Annotated[
    str | None,
    Option("--components", "-k", metavar="N", help="A mixture's components; by default, by BIC."),
]
Covariance = Annotated[
    str | None,
    Option(
        "--covariance",
        metavar="FORM",
        help="A mixture's covariances: full (the default), diagonal, a code of mclust such as "
        "VVE, or auto, which chooses among the 14 codes by BIC.",
    ),
]
Shared = Annotated[
    bool | None, Option("--shared", help="One covariance for all of a mixture's components.")
]
Shrinkage = Annotated[
    str | None,
    Option(
        "--shrinkage",
        metavar="X",
        help="How far correlations shrink: 0 (pure maximum likelihood) to 1, or auto.",
    ),
]
Trees = Annotated[
    bool | None,
    Option(
        "--trees/--no-trees",
        show_default=False,
        help="Use boosted trees, or leave them out; by default, where they help.",
    ),
]


def trees_option(flag: bool | None) -> bool | str:
    return "auto" if flag is None else flag


def estimator_options(
    *,
    components: str | None,
    covariance: str | None,
    shared: bool | None,
    shrinkage: str | None,
    families: list[str] | None = None,
    smoothing: float | None = None,
) -> dict[str, Any]:
    """The options that were given, as the estimators take them. The rest keep their defaults."""
    from genlearn.cli.values import assignments, auto_or_number

    options: dict[str, Any] = {
        "n_components": auto_or_number(components, "--components"),
        "covariance": covariance and (covariance.upper() if len(covariance) == 3 else covariance),
        "shared": shared,
        "shrinkage": auto_or_number(shrinkage, "--shrinkage"),
        "smoothing": smoothing,
    }
    if families:
        for_all = len(families) == 1 and "=" not in families[0]
        options["families"] = (
            families[0] if for_all else assignments(families, "--families", "COL=FAMILY")
        )
    return {name: value for name, value in options.items() if value is not None}
