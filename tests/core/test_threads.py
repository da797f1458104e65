import subprocess
import sys
import threading
import time

import pytest

from genlearn.core import threads
from genlearn.core.threads import ordered_map, thread_count


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_each_item_runs_once_and_results_keep_their_order(n_threads):
    calls = []

    def square(item):
        calls.append((item, threading.get_ident()))
        time.sleep(item % 3 / 1000)
        return item**2

    assert list(ordered_map(square, iter(range(60)), n_threads)) == [i**2 for i in range(60)]
    assert sorted(item for item, _ in calls) == list(range(60))
    assert len({thread for _, thread in calls}) <= n_threads


def test_the_first_items_error_comes_first_however_late():
    def fail(item):
        time.sleep(0.05 * (item == 0))
        raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 0"):
        list(ordered_map(fail, range(20), 2))


def test_the_default_is_capped_by_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_a_containers_quota_caps_the_default(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 7)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    assert thread_count(None) == 7


LATE_SCIPY = """
import numpy, threadpoolctl
from genlearn.core.threads import serial_blas

with serial_blas():
    pass
import scipy.linalg

with threadpoolctl.threadpool_limits(2), serial_blas():
    print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""


def test_a_blas_that_is_loaded_late_is_held_too():
    assert subprocess.check_output([sys.executable, "-c", LATE_SCIPY], text=True) == "{1}\n"
