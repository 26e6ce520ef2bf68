"""How loops are compiled: cached on disk, and free of the GIL so that threads run them side by side.

numba checks no bounds. Whatever comes from a file is validated before a kernel indexes with it.
"""

import fcntl
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable)

_BLAS = "scipy.linalg.cython_blas"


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
        _load_lightly(dispatcher._cache)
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


def _load_lightly(cache: Any) -> None:
    """Before it loads machine code, numba imports all that it could compile, and scipy's BLAS to see whether that
    is there. This is a third of a small job's time, and the code needs only numba's runtime."""
    load = cache.load_overload

    def load_overload(signature: Any, context: Any) -> Any:
        # numba holds its compiler's lock here, so no other thread sees the context changed.
        context.refresh = partial(rtsys.initialize, context)
        sys.modules.setdefault(_BLAS, cast(Any, None))
        try:
            return load(signature, context)
        finally:
            del context.refresh
            if not sys.modules[_BLAS]:
                del sys.modules[_BLAS]

    cache.load_overload = load_overload
