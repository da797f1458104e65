"""What surrounds every command: notes, progress bars, and failure as one message."""

import contextlib
import errno
import functools
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

from genlearn.cli.terminal import one_line
from genlearn.io.databases.addresses import without_passwords

_EXTRAS = {
    "dask": "dask",
    "distributed": "dask",
    "fastexcel": "excel",
    "xlsxwriter": "excel",
    "torch": "gan",
    "psycopg": "sql",
    "sqlalchemy": "sql",
    "opendp": "private",
}

# The library's options whose flags have another name.
_RENAMED = {"n_components": "components", "n_threads": "threads", "random_state": "seed"}
# Numba keeps a listener for good, so it reports to whichever session is open.
_open_sessions: list[Callable[[str], None]] = []


def _announce_compiling(kept: bool) -> None:
    later = "and is kept for later runs"
    if not kept:
        later = "in every run, until NUMBA_CACHE_DIR names a folder that may be written to"
    for note in _open_sessions:
        note(f"Compiling for this machine. That takes some seconds, {later}.")


@functools.cache
def _listen_for_compiling() -> None:
    from genlearn.core.kernels.compiling import on_compile

    on_compile(_announce_compiling)


@contextlib.contextmanager
def _notes() -> Iterator[None]:
    """Show each warning once, as a line on standard error."""
    seen: set[str] = set()

    def note(message: object, *_: Any, **__: Any) -> None:
        if (topic := getattr(message, "topic", str(message))) not in seen:
            seen.add(topic)
            print(f"Note: {one_line(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        for category in (DeprecationWarning, FutureWarning, ImportWarning, ResourceWarning):
            # These speak to programmers, and the user of a command can do nothing about them.
            warnings.simplefilter("ignore", category)
        warnings.showwarning = note
        _listen_for_compiling()
        _open_sessions.append(note)
        try:
            yield
        finally:
            _open_sessions.remove(note)


def _progress_bars() -> contextlib.AbstractContextManager[None]:
    if not sys.stderr.isatty():
        return contextlib.nullcontext()
    from genlearn.cli.bars import Bars
    from genlearn.core.progress import shown_by

    return shown_by(Bars().showing)


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    """Let Ctrl-C stop any wait, and let `kill` or a hangup remove temporary files as it does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if sys.platform != "win32":
        # Polars sets a handler of its own at import, under which a read from a pipe would resume.
        importlib.import_module("polars")
        signal.siginterrupt(signal.SIGINT, True)
    with contextlib.ExitStack() as handlers:
        for ending in signal.Signals:
            # nohup has the hangup ignored, and so it stays.
            if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) != signal.SIG_IGN:
                before = signal.signal(ending, lambda number, _: sys.exit(128 + number))
                handlers.callback(signal.signal, ending, before)
        yield


def _explain(error: Exception) -> str:
    from genlearn.table.schema import WidthError

    if isinstance(error, WidthError):
        return (
            f"{error} The model's columns have no names, so they are matched by position. Give a "
            "table of just those columns."
        )
    if isinstance(error, ModuleNotFoundError):
        extra = _EXTRAS.get(str(error.name).partition(".")[0])
        if extra:
            return f'This needs the {extra} extra: in a clone, pip install ".[{extra}]"'
    if isinstance(error, OSError) and error.strerror:
        # Every other output names itself in its errors.
        full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
        name = error.filename or ("Standard output" if full else None)
        return f"{name}: {error.strerror}." if name else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns, or a simpler model."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return (
        f"{type(error).__name__}: {error} (This is probably a fault in genlearn. "
        "GENLEARN_TRACEBACK=1 shows where.)"
    )


def _abandon_unwritable_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def session(options: Collection[str]) -> Iterator[None]:
    """Run a command whose parameters are named `options`."""
    from genlearn.core.options import spelled_as

    flags = {name: "--" + name.replace("_", "-") for name in options}
    flags |= {
        name: flags[python_name] for name, python_name in _RENAMED.items() if python_name in flags
    }
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _stoppable(), spelled_as(flags), _notes(), _progress_bars():
            yield
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants. This is the shell's status for that.
        _abandon_unwritable_output()
        sys.exit(141)
    except Exception as error:
        if os.environ.get("GENLEARN_TRACEBACK"):
            raise
        _abandon_unwritable_output()
        print(f"Error: {one_line(without_passwords(_explain(error)))}", file=sys.stderr)
        sys.exit(1)
