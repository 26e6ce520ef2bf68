"""A table of features that can be read in any order, though it came from a pipe or is larger than memory."""

import math
from typing import IO

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.features import read_features
from kaldi_qlm.formats.streams import Location


class Spool:
    """Checks the whole table while copying it to `scratch`. Only keys and shapes stay in memory."""

    def __init__(self, source: Location, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._entries: dict[str, tuple[int, tuple[int, ...]]] = {}
        self.has_negatives = False
        for key, features in read_features(source):
            with located(f"{source}: utterance {key}"):
                self._check(key, features)
            self._entries[key] = scratch.tell(), features.shape
            self.has_negatives |= bool(features.min() < 0)
            scratch.write(features.tobytes())
        if not self._entries:
            raise InputError(f"{source}: there are no features in it")
        self.keys = list(self._entries)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> np.ndarray:
        offset, shape = self._entries[key]
        self._scratch.seek(offset)
        return np.frombuffer(self._scratch.read(4 * math.prod(shape)), np.float32).reshape(shape)

    def _check(self, key: str, features: np.ndarray) -> None:
        if key in self:
            raise InputError("this key comes a second time; keep one of them")
        if not (features.size and np.isfinite(features).all()):
            raise InputError("its features are empty, or hold NaN or infinity; make them again, or remove it")
        first, (_, shape) = next(iter(self._entries.items()), (key, (0, features.shape)))
        if (features.ndim, features.shape[-1]) != (len(shape), shape[-1]):
            raise InputError(f"its shape is {features.shape}, and that of {first} is {shape}; only lengths may differ")
