"""Where a model does its arithmetic. Formulas are written once, over `xp`: NumPy on the CPU, torch on a GPU.

States stay NumPy arrays, since the searches sort and merge them on the CPU. A model sends a block of them to
its device, and takes the results back.
"""

from typing import Any

import numpy as np

from kaldi_qlm.errors import InputError

# A NumPy array or a torch tensor.
Array = Any


class Device:
    """The CPU."""

    xp: Any = np
    # Enough rows for a matrix product to run at full speed, and few enough to stay in the cache after it.
    _most_rows, _most_floats = 512, 2**22

    def put(self, array: np.ndarray) -> Array:
        return array

    def get(self, array: Array) -> np.ndarray:
        return array

    def take(self, array: Array, rows: np.ndarray) -> Array:
        return array.take(rows, axis=0)

    def block_rows(self, floats_per_row: int) -> int:
        """How many rows to work on at once. This is what bounds the memory."""
        return min(max(self._most_floats // floats_per_row, 32), self._most_rows)

    def slices(self, rows: int, floats_per_row: int) -> list[slice]:
        block = self.block_rows(floats_per_row)
        return [slice(at, at + block) for at in range(0, rows, block)]


class TorchDevice(Device):
    _most_rows, _most_floats = 2**16, 2**26

    def __init__(self, name: str) -> None:
        import torch

        if name.startswith("cuda") and not torch.cuda.is_available():
            raise InputError("torch finds no CUDA device here; use --device cpu")
        self.xp, self.place = torch, torch.device(name)

    def put(self, array: np.ndarray) -> Array:
        return self.xp.tensor(array, device=self.place)

    def get(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def take(self, array: Array, rows: np.ndarray) -> Array:
        return array[self.put(rows)]


CPU = Device()


def device_named(name: str) -> Device:
    return CPU if name == "cpu" else TorchDevice(name)
