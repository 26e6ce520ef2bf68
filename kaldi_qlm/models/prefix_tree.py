"""Sentences as a tree of their prefixes, so that a model takes each shared step once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaldi_qlm.jit import kernel
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import offsets_of


@dataclass(frozen=True)
class PrefixTree:
    """Nodes are numbered depth by depth, and those of depth d are `range(levels[d], levels[d + 1])`."""

    parent: np.ndarray
    symbol: np.ndarray
    levels: np.ndarray
    # The node at which each sentence ends.
    leaves: np.ndarray

    @classmethod
    def of(cls, symbols: np.ndarray, starts: np.ndarray, lengths: np.ndarray, step: int = 1) -> "PrefixTree":
        """Sentence i is `lengths[i]` symbols from `starts[i]` on. A `step` of -1 reads it backwards."""
        return cls(*_grow(symbols, starts, lengths, step))

    @property
    def depth(self) -> int:
        return len(self.levels) - 2

    def level(self, depth: int) -> slice:
        return slice(self.levels[depth], self.levels[depth + 1])

    def parent_rows(self, depth: int) -> np.ndarray:
        """For each node of a level, which node of the level above is its parent."""
        return self.parent[self.level(depth)] - self.levels[depth - 1]

    def path_sums(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of `values` from the root down to it."""
        sums = values.astype(np.float64)
        for depth in range(1, self.depth + 1):
            sums[self.level(depth)] += sums[self.parent[self.level(depth)]]
        return sums

    @cached_property
    def heights(self) -> np.ndarray:
        """For each node, how many symbols the longest sentence through it has left."""
        return _heights(self.parent)

    def shortened(self, count: int) -> "PrefixTree":
        """The tree of the same sentences without their last `count` symbols, which all must have."""
        kept, leaves = self.heights >= count, self.leaves
        for _ in range(count):
            leaves = self.parent[leaves]
        numbers = offsets_of(kept)
        levels = numbers[self.levels[: len(self.levels) - count]]
        return PrefixTree(numbers[self.parent[kept]], self.symbol[kept], levels, numbers[leaves])


@kernel
def _heights(parent: np.ndarray) -> np.ndarray:
    height = np.zeros(len(parent), np.int32)
    for node in range(len(parent) - 1, 0, -1):
        height[parent[node]] = max(height[parent[node]], height[node] + 1)
    return height


@kernel
def _grow(
    symbols: np.ndarray, starts: np.ndarray, lengths: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    capacity, longest, largest = 1, 0, 0
    for length in lengths:
        capacity, longest = capacity + length, max(longest, length)
    for symbol in symbols:
        largest = max(largest, symbol)
    parent, label = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    levels = np.zeros(longest + 2, np.int64)
    leaves = np.zeros(len(starts), np.int32)
    # The sentences at a node form a linked list.
    first_sentence = np.empty(capacity, np.int32)
    next_sentence = np.arange(1, len(starts) + 1, dtype=np.int32)
    # The latest node with each symbol; it is the wanted child if it has the right parent.
    latest = np.zeros(largest + 1, np.int32)

    parent[0], label[0], first_sentence[0] = -1, BOUNDARY, 0
    levels[1] = count = 1
    for depth in range(longest):
        for node in range(levels[depth], levels[depth + 1]):
            sentence = first_sentence[node]
            while sentence < len(starts):
                following = next_sentence[sentence]
                if lengths[sentence] > depth:
                    symbol = symbols[starts[sentence] + step * depth]
                    child = int(latest[symbol])
                    if parent[child] != node:
                        child = latest[symbol] = count
                        parent[child], label[child], first_sentence[child] = node, symbol, len(starts)
                        count += 1
                    next_sentence[sentence], first_sentence[child] = first_sentence[child], sentence
                    leaves[sentence] = child
                sentence = following
        levels[depth + 2] = count
    return parent[:count], label[:count], levels, leaves
