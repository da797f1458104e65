"""The only place that starts threads, or hands their work to a cluster."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from genlearn.core.options import require_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@functools.cache
def _usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    import joblib

    return int(joblib.cpu_count())


def thread_count(n_threads: int | None) -> int:
    """`n_threads`, or for None and -1 all usable cores, capped by OMP_NUM_THREADS."""
    if n_threads is None or n_threads == -1:
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        return min(_usable_cores(), int(cap)) if cap.isdigit() and int(cap) else _usable_cores()
    require_count("n_threads", n_threads, 1)
    return int(n_threads)


@functools.cache
def _blas(with_scipy: bool) -> Any:
    # Finding the loaded libraries takes 9 ms, so it is repeated only once SciPy has its own.
    return ThreadpoolController().select(user_api="blas")


_lock, _limit, _holders, _held = threading.Lock(), ExitStack(), 0, None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its own threads fight ours, and their number changes its bits."""
    global _holders, _held
    with _lock:
        libraries = _blas("scipy.linalg" in sys.modules)
        if not _holders or libraries is not _held:
            _limit.enter_context((_held := libraries).limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def ordered_map(
    function: Callable[[_Item], _Result], items: Iterable[_Item], n_threads: int | None
) -> Generator[_Result, None, None]:
    """`map` on threads. Results come in order, and only a few items are in hand at a time."""
    single = isinstance(items, range | list | tuple) and len(items) <= 1
    count = 1 if single else thread_count(n_threads)
    if count == 1:
        yield from map(function, items)
        return
    pending: deque[tuple[_Item, Future[_Result]]] = deque()
    with serial_blas(), ThreadPoolExecutor(count - 1, thread_name_prefix="genlearn") as pool:
        try:
            for item in items:
                pending.append((item, pool.submit(function, item)))
                if len(pending) > 3 * count:
                    yield _oldest(function, pending)
            while pending:
                yield _oldest(function, pending)
        finally:
            pool.shutdown(cancel_futures=True)


def _oldest(
    function: Callable[[_Item], _Result], pending: deque[tuple[_Item, Future[_Result]]]
) -> _Result:
    """Take out the first result. Until it is ready, do work that the pool has not begun.

    A caller that only slept and woke for each result would cost a tenth of a short pass.
    """
    for place in range(len(pending)):
        item, future = pending[place]
        if pending[0][1].done():
            break
        if future.cancel():
            pending[place] = item, (future := Future())
            try:
                future.set_result(function(item))
            except Exception as error:
                # An earlier item's error must still come first.
                future.set_exception(error)
    return pending.popleft()[1].result()


class Workers(Protocol):
    """A cluster, as seen from one of its workers, which has `n_threads`."""

    @property
    def n_threads(self) -> int: ...

    def map(self, fit: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]: ...


# Not a context variable, which a worker's event loop would pass on to the tasks that it starts.
_shared = threading.local()


@contextmanager
def sharing_with(workers: Workers) -> Iterator[None]:
    _shared.workers = workers
    try:
        yield
    finally:
        del _shared.workers


def current_workers() -> Workers | None:
    return getattr(_shared, "workers", None)


def threads_each(n_threads: int | None, n_fits: int) -> int:
    """The threads that each of so many fits may start, where there are more threads than fits."""
    workers = current_workers()
    return max(thread_count(workers.n_threads if workers else n_threads) // max(n_fits, 1), 1)


def map_fits(
    fit: Callable[[_Item], _Result], items: Sequence[_Item], n_threads: int | None
) -> Iterator[_Result]:
    """`ordered_map` for long fits that change nothing. On a cluster, each is pickled as a task."""
    if (workers := current_workers()) and len(items) > 1:
        return workers.map(fit, items)
    return ordered_map(fit, items, n_threads)
