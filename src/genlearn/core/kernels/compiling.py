"""How every kernel is compiled, cached and announced.

Only this module imports private parts of Numba, whose version therefore has an upper bound.
"""

import contextlib
import functools
import gc
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils as cgutils, event
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys
from numba.core.types import unliteral
from numpy.typing import NDArray

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Full fastmath would delete the NaN tests that find missing cells.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_rewrites": True}
_KERNELS: set[Any] = set()

# The features that Numba compiles for, and keys its cache by. Whatever else shapes a kernel must
# follow from these and not from the host, or a cache from another machine gives wrong answers.
_CHOSEN = numba.config.CPU_FEATURES
FEATURES = frozenset((get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))


@functools.cache
def _digest(module: str) -> str:
    """Of a module of kernels and those that it imports. Numba's cache watches only its own file."""
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    callees = re.findall(r"^from (genlearn\.\w+\.kernels[\w.]*) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, callees)]).encode()).hexdigest()[:8]


class _Cache(FunctionCache):
    """A cache that is cut short or cannot be written costs a compilation, and never the call."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._emptied_at_fault():
            # Numba's own method first imports all that compiling needs, SciPy's LAPACK among it.
            # That slows every short command, and machine code needs only the runtime.
            rtsys.initialize(context)
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._emptied_at_fault():
            super().save_overload(signature, compiled)

    @contextlib.contextmanager
    def _emptied_at_fault(self) -> Iterator[None]:
        try:
            yield
        # Unpickling a damaged file can raise nearly anything.
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, which the collector would search again and again."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def kernel(function: _Function) -> _Function:
    """Compile at the first call, and keep the machine code for later processes."""
    function.__qualname__ += f"_{_digest(function.__module__)}"
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    compiled.compile = _collector_paused()(compiled.compile)
    _KERNELS.add(compiled)
    # Where no cache folder is writable, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


def step(function: _Function, *, allocates: bool = False) -> _Function:
    """A part of a kernel: callable from compiled code only, and inlined there.

    Unless it `allocates`, it only borrows arrays, and is compiled without counting references.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": allocates}
    compiled = numba.njit(forceinline=True, **options, **_OPTIONS)(function)
    template = compiled.get_call_template
    # Numba would compile it anew for each constant that it is called with.
    compiled.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return cast(_Function, compiled)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Numba compiles twice for arrays that are only sometimes writable."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def on_compile(notify: Callable[[bool], None]) -> None:
    """Call `notify` whenever a kernel has to be compiled, with whether it will be kept."""

    class Listener(event.Listener):
        def on_start(self, started: Any) -> None:
            compiled = started.data["dispatcher"]
            # Steps, and Numba's own functions, are compiled as parts of a kernel.
            if compiled in _KERNELS:
                notify(isinstance(compiled._cache, _Cache))

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())
