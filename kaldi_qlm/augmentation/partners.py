"""Drawing partners at random, in memory that grows with the samples and not with their pairs."""

from collections.abc import Sequence

import numpy as np

from kaldi_qlm.augmentation.mixing import Pairs
from kaldi_qlm.errors import InputError


class Partners:
    """With the samples in a ring, class by class, anyone's possible partners are one stretch of it."""

    def __init__(self, pairs: Pairs, count: int, classes: Sequence | np.ndarray | None = None) -> None:
        if pairs != "any" and classes is None:
            raise InputError(f"pairs {pairs} classes need the samples' labels")
        labels = np.zeros(count) if pairs == "any" else np.asarray(classes)
        _, class_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self._ring = np.argsort(class_of, kind="stable")
        size, start = sizes[class_of], (sizes.cumsum() - sizes)[class_of]
        if pairs == "across":
            self._base, self._round = np.zeros(count, int), np.full(count, count)
            self._first, self.choices = start + size, count - size
        else:
            # Each class is a ring of its own.
            self._base, self._round = start, size
            self._first, self.choices = np.argsort(self._ring) - start + 1, size - 1

    def draw(self, samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A partner for each sample, all of its choices alike. One that has none gets itself."""
        choices = self.choices[samples]
        steps = (self._first[samples] + random.integers(np.maximum(choices, 1))) % self._round[samples]
        return np.where(choices > 0, self._ring[self._base[samples] + steps], samples)
