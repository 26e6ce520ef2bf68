"""The little that differs between NumPy and torch, so that the command line need not import torch."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    import torch

Array = TypeVar("Array", np.ndarray, "torch.Tensor")


def scaled(batch: Array, factors: np.ndarray) -> Array:
    """`batch` times `factors`, which go along its leading axes. Its type, precision and device stay."""
    factors = factors.reshape(factors.shape + (1,) * (batch.ndim - factors.ndim))
    if isinstance(batch, np.ndarray):
        return batch * factors.astype(batch.dtype)
    return batch * batch.new_tensor(factors)
