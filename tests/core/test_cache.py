"""A faulty cache costs a compilation, and never the call."""

import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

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
