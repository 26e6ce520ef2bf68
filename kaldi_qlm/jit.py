"""How loops are compiled: cached on disk, and free of the GIL so that threads run them side by side.

numba checks no bounds. Whatever comes from a file is validated before a kernel indexes with it.
"""

import fcntl
import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def _spare_blas() -> None:
    """With the first kernel, numba would load scipy's BLAS, only to see whether it is there for np.convolve.
    That takes a tenth of a second, which is a tenth of a small rescoring."""
    if (blas := "scipy.linalg.cython_blas") not in sys.modules:
        sys.modules[blas] = cast(Any, None)
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules[blas]


_spare_blas()


def kernel(function: Function) -> Function:
    return _compiled(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, which lets them use vector instructions."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # With no writable place for a cache, each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        _save_in_turn(dispatcher._cache)
    return cast(Function, dispatcher)


def _save_in_turn(cache: Any) -> None:
    """numba takes the next free file name without a lock. Jobs that start together on different CPUs would
    overwrite each other's machine code."""
    save = cache.save_overload

    def save_overload(*arguments: Any) -> None:
        with suppress(OSError), (Path(cache.cache_path) / "numba.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            save(*arguments)

    cache.save_overload = save_overload
