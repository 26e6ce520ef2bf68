"""A hash table for arrays of 64-bit keys, several times quicker than sorting them."""

import numpy as np

from kaldi_qlm.jit import kernel

ABSENT = -1
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


class Numbering:
    """`numbers` has one for each of `keys`, counting up from 0 as new keys come."""

    def __init__(self, keys: np.ndarray) -> None:
        self._slots = np.full(1 << (2 * len(keys)).bit_length(), ABSENT, np.int32)
        self._distinct = np.empty(len(keys), np.uint64)
        self.numbers = _look_up(self._slots, self._distinct, keys, True)
        self.count = int(self.numbers.max(initial=ABSENT)) + 1

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, or ABSENT."""
        return _look_up(self._slots, self._distinct, keys.ravel(), False).reshape(keys.shape)


@kernel
def _look_up(slots: np.ndarray, distinct: np.ndarray, keys: np.ndarray, adding: bool) -> np.ndarray:
    numbers, count, mask = np.empty(len(keys), np.int32), 0, len(slots) - 1
    for item, key in enumerate(keys):
        slot = np.int64(key * _SCATTER >> np.uint64(32)) & mask
        while slots[slot] != ABSENT and distinct[slots[slot]] != key:
            slot = (slot + 1) & mask
        if adding and slots[slot] == ABSENT:
            slots[slot], distinct[count] = count, key
            count += 1
        numbers[item] = slots[slot]
    return numbers
