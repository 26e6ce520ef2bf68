"""The best path's words at many settings of the weights, all in one pass over the arcs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice.core import EPSILON, Lattice, side_by_side

# A hypothesis as the bytes of its int32 labels: compact, and quick to compare.
Labels = bytes

# Pairs of a state and a setting in one pass: 100 MB.
_AT_ONCE = 2**23


class Sweep:
    """Ordered lattices, cut down to what picking their best paths needs."""

    def __init__(self, lattices: Sequence[Lattice]) -> None:
        whole, self._starts = side_by_side(lattices)
        self._first_arcs, self._target, self._label = whole.first_arcs(), whole.target, whole.label
        self._terms = np.column_stack([whole.graph, whole.acoustic, whole.label > EPSILON, whole.lm])

    def best_words(self, settings: Sequence[Sequence[float]]) -> Iterator[list[Labels]]:
        """For each setting, each lattice's. A setting is an LM weight, a penalty, and factors for the LM columns."""
        factors = np.array([(1, 1 / lmwt, *others) for lmwt, *others in settings])
        width = max(_AT_ONCE // len(self._first_arcs), 1)
        for some in np.split(factors, range(width, len(factors), width)):
            best_arcs = _best_arcs(self._first_arcs, self._target, self._terms, some.T.copy())
            for column in range(len(some)):
                words, offsets = _words_along(best_arcs, column, self._target, self._label, self._starts)
                content = words.tobytes()
                yield [content[begin:end] for begin, end in pairwise((words.itemsize * offsets).tolist())]


@kernel
def _best_arcs(first_arcs: np.ndarray, target: np.ndarray, terms: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each state and setting, the first arc of the cheapest way on."""
    end, width = len(first_arcs) - 2, factors.shape[1]
    ahead, best_arcs, costs = np.empty((end + 1, width)), np.empty((end, width), np.int32), np.empty(width)
    ahead[end] = 0
    for state in range(end - 1, -1, -1):
        least, choice = ahead[state], best_arcs[state]
        least[:], choice[:] = np.inf, first_arcs[state]
        for arc in range(first_arcs[state + 1] - 1, first_arcs[state] - 1, -1):
            behind = ahead[target[arc]]
            for column in range(width):
                costs[column] = behind[column]
            for term in range(len(factors)):
                value, row = terms[arc, term], factors[term]
                for column in range(width):
                    costs[column] += value * row[column]
            for column in range(width):
                choice[column] = arc if costs[column] < least[column] else choice[column]
                least[column] = min(least[column], costs[column])
    return best_arcs


@kernel
def _words_along(
    best_arcs: np.ndarray, column: int, target: np.ndarray, label: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    words, offsets, count = np.empty(len(best_arcs), np.int32), np.zeros(len(starts) + 1, np.int64), 0
    for lattice, state in enumerate(starts):
        while state < len(best_arcs):
            arc = best_arcs[state, column]
            words[count], state = label[arc], target[arc]
            count += label[arc] > EPSILON
        offsets[lattice + 1] = count
    return words[:count], offsets
