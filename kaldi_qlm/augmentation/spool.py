"""A table of features that can be read in any order, though it came from a pipe or is larger than memory."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.features import read_features
from kaldi_qlm.formats.streams import Location


class FeatureSpool:
    """Checks the whole table while copying it to a scratch file. Only keys and shapes stay in memory."""

    def __init__(self, source: Location, scratch: IO[bytes]) -> None:
        self._descriptor = scratch.fileno()
        self._entries: dict[str, tuple[int, tuple[int, ...]]] = {}
        self.has_negatives = False
        offset = 0
        for key, features in read_features(source):
            with located(f"{source}: utterance {key}"):
                self._check(key, features)
            self._entries[key] = offset, features.shape
            self.has_negatives = self.has_negatives or bool(features.min() < 0)
            _append(scratch, features.tobytes())
            offset += features.nbytes
        if not self._entries:
            raise InputError(f"{source}: there are no features in it")
        self.keys = list(self._entries)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> np.ndarray:
        offset, shape = self._entries[key]
        return np.ndarray(shape, np.float32, os.pread(self._descriptor, 4 * math.prod(shape), offset))

    def _check(self, key: str, features: np.ndarray) -> None:
        if key in self:
            raise InputError("this key comes a second time; keep one of them")
        if not features.size:
            raise InputError("it has no frames, so nothing can be mixed with it; remove it")
        if not np.isfinite(features).all():
            raise InputError("its features hold NaN or infinity; make them again, or remove it")
        first, (_, shape) = next(iter(self._entries.items()), (key, (0, features.shape)))
        if (features.ndim, features.shape[-1]) != (len(shape), shape[-1]):
            raise InputError(f"its shape is {features.shape}, and that of {first} is {shape}; only lengths may differ")


@contextmanager
def spooled(source: Location) -> Iterator[FeatureSpool]:
    # Unbuffered, or closing it on a full disk would fail again and hide the message.
    with tempfile.TemporaryFile(buffering=0) as scratch:
        yield FeatureSpool(source, scratch)


def _append(scratch: IO[bytes], content: bytes) -> None:
    try:
        while content:
            content = content[scratch.write(content) :]
    except OSError as error:
        raise InputError(
            f"{tempfile.gettempdir()}: {error.strerror}; set TMPDIR to a place with room for the features, uncompressed"
        ) from None
