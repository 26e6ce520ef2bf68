"""Cheapest paths. Functions that take arc costs need an ordered lattice; the others order it themselves."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice.core import EPSILON, Lattice
from kaldi_qlm.lattice.order import ordered
from kaldi_qlm.ragged import Ragged, offsets_of

Path = TypeVar("Path", bound=Hashable)

# Rounding can leave the best path itself a little slack.
_ROUNDING = 1e-6
# A long lattice has winners in proportion to its length, and each takes a pass to find.
_MOST_WINNERS = 48


@dataclass(frozen=True)
class Hypothesis:
    """One path, as `nbest-to-linear` gives it."""

    words: list[int]
    graph: float
    acoustic: float
    transition_ids: list[int]

    @classmethod
    def along(cls, lattice: Lattice, paths: Ragged) -> list["Hypothesis"]:
        """One for each row of arcs."""
        arcs, starts = paths.values, paths.offsets[:-1]
        labels, frames = lattice.label[arcs], lattice.alignments(arcs)
        words = Ragged(labels[labels > EPSILON], offsets_of(labels > EPSILON)[paths.offsets])
        costs = (np.add.reduceat(column[arcs], starts, dtype=float) for column in (lattice.graph, lattice.acoustic))
        ids = Ragged(frames.values, frames.offsets[paths.offsets])
        return [*map(cls, words.as_lists(), *map(np.ndarray.tolist, costs), ids.as_lists())]

    def as_lattice(self) -> Lattice:
        """A linear lattice. Which frames belong to which word is not known, so the end has them all."""
        arcs = [(state, state + 1, word, 0.0, 0.0, ()) for state, word in enumerate(self.words)]
        return Lattice.from_arcs(arcs, [(len(arcs), self.graph, self.acoustic, self.transition_ids)])


def best_path(lattice: Lattice, lmwt: float = 10, penalty: float = 0.0) -> Hypothesis:
    lattice = ordered(lattice)
    arcs = best_arcs(lattice, lattice.costs(lmwt, penalty))
    return Hypothesis.along(lattice, Ragged(arcs, offsets_of([len(arcs)])))[0]


def prune(lattice: Lattice, beam: float, lmwt: float = 10, penalty: float = 0.0) -> Lattice:
    """Keep the arcs of the paths within `beam` of the best, and of the winners at other LM weights."""
    if not beam >= 0:
        raise InputError("a beam must be at least 0")
    lattice = ordered(lattice)
    kept = arc_slack(lattice, lattice.costs(lmwt, penalty)) <= beam + _ROUNDING
    # Scoring may apply the penalty or not.
    for applied in {0.0, penalty}:
        kept |= _on_winning_paths(lattice, applied)
    return ordered(replace(lattice, graph=np.where(kept, lattice.graph, np.float32(np.inf))))


def _on_winning_paths(lattice: Lattice, penalty: float) -> np.ndarray:
    graph, acoustic = lattice.graph + penalty * (lattice.label > EPSILON), lattice.acoustic.astype(float)

    def best_at(lmwt: float) -> tuple[bytes, float, float]:
        arcs = best_arcs(lattice, graph + acoustic / lmwt)
        return arcs.tobytes(), graph[arcs].sum(), acoustic[arcs].sum()

    found, gaps = winners(best_at, _MOST_WINNERS)
    winning = np.zeros(lattice.num_arcs, bool)
    winning[np.frombuffer(b"".join(found), np.int64)] = True
    for lmwt, most in gaps:
        costs = graph + acoustic / lmwt
        winning |= arc_slack(lattice, costs) + cheapest_to_end(lattice, costs)[0][0] <= most + _ROUNDING
    return winning


def winners(
    best_at: Callable[[float], tuple[Path, float, float]], most: float = np.inf
) -> tuple[set[Path], list[tuple[float, float]]]:
    """Each path that is best at some LM weight from 1 to 20, fractions included.

    `best_at(lmwt)` gives the best path with its graph and acoustic costs. A path that wins between two winners
    costs less than both at the weight where those two tie. Once `most` are found, the search ends, and each
    gap that is left is given as that weight and that cost.
    """
    low, high = best_at(1), best_at(20)
    found, gaps, left_open = {low[0], high[0]}, deque([(low, high)]), []
    while gaps:
        left, right = gaps.popleft()
        if not (left[1] > right[1] and right[2] > left[2]):
            continue
        tie = (right[2] - left[2]) / (left[1] - right[1])
        if len(found) >= most:
            left_open.append((tie, left[1] + left[2] / tie))
        elif (between := best_at(tie))[0] not in found:
            found.add(between[0])
            gaps += [(left, between), (between, right)]
    return found, left_open


def arc_slack(lattice: Lattice, costs: np.ndarray) -> np.ndarray:
    """How much more than the best path the best path through each arc costs."""
    ahead, _ = cheapest_to_end(lattice, costs)
    behind, _ = cheapest_from_start(lattice, costs)
    return behind[lattice.source] + costs + ahead[lattice.target] - ahead[0]


def detours(lattice: Lattice, costs: np.ndarray) -> np.ndarray:
    """How much more the best way on from its source costs if it must take this arc."""
    ahead, _ = cheapest_to_end(lattice, costs)
    return costs + ahead[lattice.target] - ahead[lattice.source]


def cheapest_to_end(lattice: Lattice, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the cost of the cheapest way on to the end, and its first arc."""
    return _relax(lattice.target, lattice.source, costs, lattice.num_states, True)


def cheapest_from_start(lattice: Lattice, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the cost of the cheapest way there, and its last arc."""
    return _relax(lattice.source, lattice.target, costs, lattice.num_states, False)


def depths(lattice: Lattice) -> np.ndarray:
    """The most arcs on any way to each state. Every arc leads to a greater depth."""
    return (-cheapest_from_start(lattice, np.full(lattice.num_arcs, -1.0))[0]).astype(np.int32)


def best_arcs(lattice: Lattice, costs: np.ndarray) -> np.ndarray:
    """Those of the cheapest path."""
    return _follow(cheapest_to_end(lattice, costs)[1], lattice.target)


@kernel
def _relax(
    known: np.ndarray, reached: np.ndarray, costs: np.ndarray, end: int, backward: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One sweep over the arcs. States that no arc reaches cost 0, so lattices may lie side by side."""
    distance = np.zeros(end + 1)
    via = np.full(end + 1, -1, np.int64)
    for step in range(len(costs)):
        arc = len(costs) - 1 - step if backward else step
        cost = distance[known[arc]] + costs[arc]
        if via[reached[arc]] < 0 or cost < distance[reached[arc]]:
            distance[reached[arc]], via[reached[arc]] = cost, arc
    return distance, via


@kernel
def _follow(best_arc: np.ndarray, target: np.ndarray) -> np.ndarray:
    arcs, count, arc = np.empty(len(best_arc), np.int64), 0, best_arc[0]
    while arc >= 0:
        arcs[count], arc = arc, best_arc[target[arc]]
        count += 1
    return arcs[:count]
