"""How loops are compiled: cached on disk, and free of the GIL so that threads run them side by side.

numba checks no bounds. Whatever comes from a file is validated before a kernel indexes with it.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, which lets them use vector instructions."""
    relaxed = {"reassoc", "contract", "nsz"}
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=relaxed)(function)
    return cast(Function, compiled)
