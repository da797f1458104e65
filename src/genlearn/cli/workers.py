"""Where a command's work is done: in this process, or with `--scheduler` on a Dask cluster."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from genlearn.core import progress
from genlearn.core.messages import counting_from, held_warnings, warn
from genlearn.core.threads import ordered_map
from genlearn.io.reading import Scan

if TYPE_CHECKING:
    from genlearn.io.sources.cluster import Partitioned

_Answer = TypeVar("_Answer")
_Batch = tuple[int, pl.DataFrame]

_SECONDS_TO_CONNECT = 15
# Catching warnings changes the whole process, so a worker answers one batch at a time.
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address} ({error}). --scheduler takes an address "
            "such as tcp://HOST:8786."
        ) from None
    with client:
        if not client.nthreads():
            warn(f"The cluster at {address} has no workers yet. Waiting for one.")
            client.wait_for_workers(1)
        yield client


def _numbered(frames: Iterable[pl.DataFrame]) -> Iterator[_Batch]:
    """Each frame that has rows, after the number of rows before it."""
    start = 0
    for frame in frames:
        if frame.height:
            yield start, frame
            start += frame.height
    if not start:
        raise ValueError("The table has no rows. At least one is needed.")


def _scattered(table: Scan, client: Any) -> "Partitioned":
    """One file or a stream has no parts that workers could read, so its batches are sent out."""
    from dask import delayed

    from genlearn.io.sources.cluster import Partitioned

    batches = progress.tracked("Sending rows", _numbered(table.frames()))
    parts = [delayed(*client.scatter([frame], hash=False)) for _, frame in batches]
    return Partitioned(parts, table._reader().settings(), table.kinds)


@contextlib.contextmanager
def rows_to_fit(table: Scan, scheduler: str | None) -> Iterator[Any]:
    """What to pass to `fit`, which then streams the rows or folds over them on the cluster."""
    if scheduler is None:
        yield table
        return
    with _connected(scheduler) as client:
        # Dask is optional, and slow to import.
        from genlearn.io.sources.cluster import by_file

        yield by_file(table) if len(table.paths) > 1 else _scattered(table, client)


def _answer(question: Callable[[pl.DataFrame], _Answer], batch: _Batch) -> _Answer:
    start, frame = batch
    with counting_from(start):
        return question(frame)


def _answer_and_notes(question: Callable[[pl.DataFrame], Any], batch: _Batch) -> Any:
    with _ONE_AT_A_TIME, held_warnings() as notes:
        answer = _answer(question, batch)
    return answer, notes


def answered(
    question: Callable[[pl.DataFrame], _Answer],
    frames: Iterable[pl.DataFrame],
    scheduler: str | None = None,
) -> Iterator[_Answer]:
    """The answer for each batch, in order, with only a few batches in hand at a time."""
    if scheduler is None:
        yield from (_answer(question, batch) for batch in _numbered(frames))
        return
    task = functools.partial(_answer_and_notes, question)
    with _connected(scheduler) as client:

        def remotely(batch: _Batch) -> Any:
            (sent,) = client.scatter([batch], hash=False)
            return client.submit(task, sent).result()

        for answer, notes in ordered_map(remotely, _numbered(frames), 2 * len(client.nthreads())):
            for note in notes:
                warn(note)
            yield answer
