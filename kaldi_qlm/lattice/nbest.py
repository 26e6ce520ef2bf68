"""The N cheapest paths, in time linear in their total length.

Any path is the best path with a few detours: arcs that leave the best way on from their state. Its cost
is the best cost plus each detour's excess. So each path has two successors in a heap: itself with its
last detour swapped for the next cheapest, and itself with the cheapest further detour added.
"""

import heapq

import numpy as np

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice.core import Lattice
from kaldi_qlm.lattice.order import ordered
from kaldi_qlm.lattice.paths import Hypothesis, depths, detours
from kaldi_qlm.ragged import Ragged


def nbest(lattice: Lattice, n: int, lmwt: float = 10, penalty: float = 0.0) -> list[Hypothesis]:
    """The `n` best paths, best first. As in Kaldi, they differ in their words if the lattice's paths do."""
    lattice = ordered(lattice)
    return Hypothesis.along(lattice, cheapest_paths(lattice, lattice.costs(lmwt, penalty), n))


def count_paths(lattice: Lattice) -> float:
    """How many paths an ordered lattice has."""
    return _count_paths(lattice.source, lattice.target, lattice.num_states)


def cheapest_paths(lattice: Lattice, costs: np.ndarray, n: int) -> Ragged:
    """The arcs of the `n` cheapest paths of an ordered lattice, cheapest first."""
    excess = detours(lattice, costs)
    # Each state's arcs in order of excess, its best arc first.
    ranked = np.lexsort((excess, lattice.source)).astype(np.int32)
    n, longest = list_size(lattice, n)
    return Ragged(*_enumerate(lattice.first_arcs(), ranked, lattice.target[ranked], excess[ranked], n, longest))


def list_size(lattice: Lattice, n: int) -> tuple[int, int]:
    """How many paths an ordered lattice's N-best list has, and the most arcs on one. Raises beyond the limit."""
    if n < 1:
        raise InputError("an N-best list has at least one path")
    n, longest = int(min(n, count_paths(lattice))), int(depths(lattice)[-1])
    limits.NBEST.check(n * longest)
    return n, longest


@kernel
def _count_paths(source: np.ndarray, target: np.ndarray, end: int) -> float:
    counts = np.zeros(end + 1)
    counts[0] = 1.0
    for arc in range(len(source)):
        counts[target[arc]] += counts[source[arc]]
    return counts[end]


@kernel
def _next_detour(first_arcs: np.ndarray, target: np.ndarray, excess: np.ndarray, state: int, after: int) -> int:
    """The cheapest detour off the best way on from `state` that ranks behind `after`; -1 if none does."""
    floor = excess[after] if after >= 0 else -1.0
    found, least = -1, np.inf
    while state < len(first_arcs) - 2:
        arc, stop = first_arcs[state] + 1, first_arcs[state + 1]
        if arc <= after < stop:
            arc = after + 1
        while arc < stop and (excess[arc] < floor or (excess[arc] == floor and arc < after)):
            arc += 1
        if arc < stop and excess[arc] < least:
            found, least = arc, excess[arc]
        state = target[first_arcs[state]]
    return found


@kernel
def _enumerate(
    first_arcs: np.ndarray, ranked: np.ndarray, target: np.ndarray, excess: np.ndarray, n: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Works on positions in `ranked`, the order that `target` and `excess` are given in."""
    end = len(first_arcs) - 2
    arcs = np.empty(n * longest, np.int32)
    offsets = np.zeros(n + 1, np.int64)
    path_excess = np.zeros(n)
    # Where each path rejoins the best way on: the state, and the position in `arcs`.
    rejoin_state = np.zeros(n, np.int64)
    rejoin_position = np.zeros(n, np.int64)

    heap = [(0.0, -1, -1)]
    size = 0
    for path in range(n):
        path_excess[path], parent, detour = heapq.heappop(heap)
        state = 0
        if parent >= 0:
            for position in range(offsets[parent], rejoin_position[parent]):
                arcs[size] = arcs[position]
                size += 1
            state = rejoin_state[parent]
            while first_arcs[state + 1] <= detour:
                arcs[size], state = ranked[first_arcs[state]], target[first_arcs[state]]
                size += 1
            arcs[size], state = ranked[detour], target[detour]
            size += 1
        rejoin_state[path], rejoin_position[path] = state, size
        while state < end:
            arcs[size], state = ranked[first_arcs[state]], target[first_arcs[state]]
            size += 1
        offsets[path + 1] = size

        for base, after in ((parent, detour), (path, -1)):
            if base >= 0:
                following = _next_detour(first_arcs, target, excess, rejoin_state[base], after)
                if following >= 0:
                    heapq.heappush(heap, (path_excess[base] + excess[following], base, following))
    return arcs[:size], offsets
