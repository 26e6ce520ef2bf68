"""Text of any size as numbers. It is read once, and kept in a temporary file, not in memory."""

import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.scratch import naming_full_disk
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged, offsets_of

Text = Iterable[Sequence[str]]

_CHUNK = 2**20


class TextSpool:
    """`counts` is known at once; `encoded` then gives the sentences, once, in the numbers of a vocabulary."""

    def __init__(self, text: Text) -> None:
        numbers: dict[str, int] = defaultdict(count().__next__)
        lengths = array("i")
        with naming_full_disk(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
            for sentences in batches(text, len, _CHUNK // 8):
                lengths.extend(map(len, sentences))
                array("i", [numbers[symbol] for sentence in sentences for symbol in sentence]).tofile(file)
            if not numbers:
                raise InputError("the training text has no symbols")
            file.flush()
            self._values = np.asarray(np.memmap(file, np.int32, "r+"))
        self._offsets = offsets_of(np.frombuffer(lengths, np.int32))
        self.counts = dict(zip(numbers, count_numbers(self._values, len(numbers)).tolist(), strict=True))

    def encoded(self, vocabulary: Vocabulary) -> Ragged:
        numbers = np.array(vocabulary.encode([*self.counts]), np.int32)
        for chunk in _chunks(self._values):
            chunk[:] = numbers[chunk]
        return Ragged(self._values, self._offsets)


def count_numbers(values: np.ndarray, size: int) -> np.ndarray:
    return sum((np.bincount(chunk, minlength=size) for chunk in _chunks(values)), np.zeros(size, np.int64))


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(_CHUNK, len(values), _CHUNK))
