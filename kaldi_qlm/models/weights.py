"""Checking a model's arrays before any kernel trusts their shapes."""

from collections.abc import Mapping

import numpy as np

from kaldi_qlm.errors import InputError


def check_shapes(weights: Mapping[str, np.ndarray], axes: Mapping[str, str], **sizes: int) -> dict[str, int]:
    """`axes` names each array's axes, as in "N D 2". One name has one size, and all are returned."""
    for name, layout in axes.items():
        array = weights.get(name)
        if array is None or array.dtype != np.float32 or array.ndim != len(layout.split()) or not array.size:
            raise InputError(f"the weights lack '{name}', a float32 array with the axes {layout}")
        for axis, size in zip(layout.split(), array.shape, strict=True):
            if size != (int(axis) if axis.isdigit() else sizes.setdefault(axis, size)):
                raise InputError(f"the weights '{name}' have the shape {array.shape}, which fits no such model")
        if not np.isfinite(array.sum()):
            raise InputError(f"the weights '{name}' are not all finite; train the model again")
    return sizes
