"""Finding the commands, and running one."""

import atexit
import dataclasses
import gc
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from genlearn import __version__
from genlearn.cli import commands
from genlearn.cli.options import FileOptions
from genlearn.cli.session import session
from genlearn.io.databases.addresses import without_passwords

_IMPORTED_OBJECTS = 600_000


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A mistake of usage repeats the words that were typed, which may be a database's URL."""
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            # Typer has no public name for the class of these errors.
            if hasattr(error, "message"):
                error.message = without_passwords(error.message)
            raise


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"genlearn {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Generative learning on tables: fit p(x, y), then decide, sample, impute and explain.

    New here? Try `genlearn demo`.
    """


def _for_typer(function: Callable[..., None]) -> Callable[..., None]:
    """The command with `files` spelled out as options, and run in a session."""
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    grouped = []
    if parameters.pop("files", None):
        grouped = [field.name for field in dataclasses.fields(FileOptions)]
        parameters |= inspect.signature(FileOptions).parameters

    def run(**given: Any) -> None:
        with session(options=set(given)):
            from genlearn.cli.outputs import check_destinations
            from genlearn.core.options import require_count

            check_destinations(given)
            if given.get("draws"):
                require_count("draws", given["draws"], 1)
            if grouped:
                given["files"] = FileOptions(**{name: given.pop(name) for name in grouped})
            function(**given)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters.values()]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def application(asked: str | None = None) -> typer.Typer:
    """All commands by name, but with the options of the one `asked` for alone, which is quicker."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        # Rich's help pages take longer to import than all else together.
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    modules = {
        name: importlib.import_module(f"{commands.__name__}.{name}")
        for name in ([asked] if asked in names else names)
    }
    for name in sorted(modules, key=lambda name: modules[name].ORDER):
        function = getattr(modules[name], name)
        run = _for_typer(function) if name == asked else lambda: None
        app.command(name, cls=_Command, help=inspect.getdoc(function))(run)
    return app


def _spare_the_collector() -> None:
    """For a process that is ours: imports make up to 400,000 objects, and hardly any garbage.

    Searching them again and again, and once more at the exit, would slow a short command.
    A long one collects as usual from its first collection on.
    """
    usual = gc.get_threshold()

    def resume(*_: Any) -> None:
        gc.set_threshold(*usual)

    gc.set_threshold(_IMPORTED_OBJECTS)
    gc.callbacks.append(resume)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if arguments is None:
        _spare_the_collector()
    words = sys.argv[1:] if arguments is None else list(arguments)
    asked = next((word for word in words if not word.startswith("-")), None)
    try:
        application(asked)(words, prog_name="genlearn")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
