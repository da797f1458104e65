"""Tasks that launch tasks: the worker that holds a sample shares out the fits to it."""

import itertools
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
from distributed import get_worker, worker_client

from genlearn.core.threads import serial_blas, sharing_with

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# The pickled fits, with their rows, that this worker waits for. A task fetches them from here, so
# they never pass the scheduler. Scattered ones would be lost with a worker that had the last copy.
_waiting: dict[str, bytes] = {}


def _rows_of_fits(name: str) -> bytes:
    return _waiting[name]


def _fit(pickled: bytes, at: int) -> Any:
    function, items = pickle.loads(pickled)
    with serial_blas():
        return function(items[at])


@dataclass(frozen=True)
class _Peers:
    """A cluster, as seen from a task on the worker at `address`, which has `n_threads`."""

    address: str
    n_threads: int

    def map(self, fit: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
        name = uuid.uuid4().hex
        # This task gives up its thread while it waits, so that one thread in all is enough.
        with worker_client() as client:
            _waiting[name] = cloudpickle.dumps((fit, items), protocol=5)
            rows = client.submit(_rows_of_fits, name, workers=[self.address])
            # Dask would run every task where its rows are. It may still move some to idle workers.
            turns = itertools.cycle(dict.fromkeys([self.address, *client.nthreads()]))
            futures = [
                client.submit(_fit, rows, at, workers=[next(turns)], allow_other_workers=True)
                for at in range(len(items))
            ]
            try:
                for future in futures:
                    yield future.result()
            finally:
                # An error's traceback would keep them, and so the rows.
                for future in (*futures, rows):
                    future.release()
                del _waiting[name]


def with_subtasks(function: Callable[[_Item], _Result], rows: _Item) -> _Result:
    """In a task, call `function`, whose independent fits become tasks in turn."""
    try:
        worker = get_worker()
    except ValueError:
        # The user has set a local scheduler in place of the client.
        return function(rows)
    with sharing_with(_Peers(worker.address, worker.state.nthreads)):
        return function(rows)
