"""A faulty cache costs a compilation, and never the call."""

import errno
import os
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from genlearn.cli.session import session
from genlearn.core.kernels import compiling


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes a kernel that knows only the cache on disk, as in a new process."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "_digest", lambda _: "0")

    def make():
        def double(x):
            return 2 * x

        return compiling.kernel(double)

    return make


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_is_cut_short_is_replaced(fresh_kernel, tmp_path, suffix, kept):
    fresh_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert fresh_kernel()(4) == 8
    later = fresh_kernel()
    assert later(5) == 10 and later.stats.cache_hits


def test_a_full_disk_does_not_stop_the_call(fresh_kernel, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert fresh_kernel()(4) == 8


@pytest.mark.parametrize(("features", "lanes"), [("", "8"), ("+avx2,+avx512f", "32")])
def test_the_width_of_vectors_follows_the_target_and_not_the_host(features, lanes):
    script = "from genlearn.core.kernels.vectors import WIDE; print(WIDE)"
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    found = subprocess.check_output([sys.executable, "-c", script], env=os.environ | target)
    assert found.decode().strip() == lanes


@pytest.mark.parametrize(("writable", "said"), [(True, "is kept"), (False, "NUMBA_CACHE_DIR")])
def test_a_command_says_whether_kernels_are_kept(fresh_kernel, monkeypatch, capsys, writable, said):
    if not writable:
        monkeypatch.setattr("numba.core.caching.CompileResultCacheImpl._locator_classes", [])
    with session(options=()):
        fresh_kernel()(1)
    assert said in capsys.readouterr().err
