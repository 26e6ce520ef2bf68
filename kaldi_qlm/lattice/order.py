"""Trimming and topological order, the form that every search needs."""

import numpy as np

from kaldi_qlm.errors import EmptyLatticeError, InputError
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice.core import Lattice


def ordered(lattice: Lattice) -> Lattice:
    """The same paths, with state 0 the start, every arc going forward, and no arc off all paths.

    Arcs of infinite cost are dropped. A cycle, a NaN or a lattice without a path is an InputError.
    """
    if lattice.num_states == 0:
        raise EmptyLatticeError("the lattice is empty; decode this utterance again with a wider beam")
    with np.errstate(invalid="ignore", over="ignore"):
        costs = lattice.graph + lattice.acoustic
    if not (costs > -np.inf).all():
        raise InputError("the lattice has a cost that is NaN or minus infinity")
    cyclic, arcs, numbers = _order(lattice.first_arcs(), lattice.target, costs < np.inf, lattice.start)
    if cyclic:
        raise InputError("the lattice has a cycle")
    if len(arcs) == 0:
        raise EmptyLatticeError("the lattice is empty: no path of finite cost reaches a final state")
    return lattice.rewired(arcs, numbers[lattice.source[arcs]], numbers[lattice.target[arcs]], int(numbers[-1]))


@kernel
def _order(
    first_arcs: np.ndarray, target: np.ndarray, usable: np.ndarray, start: int
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Whether there is a cycle; the useful arcs in their new order; each state's new number."""
    end = len(first_arcs) - 2
    unseen, on_stack, dead, useful = 0, 1, 2, 3
    mark = np.zeros(end + 1, np.int8)
    next_arc = first_arcs.copy()
    stack = np.empty(end + 1, np.int32)
    finished = np.empty(end + 1, np.int32)
    arcs = np.empty(len(target), np.int64)
    numbers = np.empty(end + 1, np.int32)

    mark[end], mark[start], stack[0] = useful, on_stack, start
    height, count = 1, 0
    while height:
        state = stack[height - 1]
        arc = next_arc[state]
        if arc < first_arcs[state + 1]:
            next_arc[state] += 1
            if usable[arc] and mark[target[arc]] == on_stack:
                return True, arcs[:0], numbers
            if usable[arc] and mark[target[arc]] == unseen:
                mark[target[arc]], stack[height] = on_stack, target[arc]
                height += 1
            continue
        height -= 1
        mark[state] = dead
        for arc in range(first_arcs[state], first_arcs[state + 1]):
            if usable[arc] and mark[target[arc]] == useful:
                mark[state], finished[count] = useful, state
                count += 1
                break

    kept = 0
    for number in range(count):
        state = finished[count - 1 - number]
        numbers[state] = number
        for arc in range(first_arcs[state], first_arcs[state + 1]):
            if usable[arc] and mark[target[arc]] == useful:
                arcs[kept] = arc
                kept += 1
    numbers[end] = count
    return False, arcs[:kept], numbers
