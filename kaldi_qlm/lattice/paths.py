"""Cheapest paths. Functions that take arc costs need an ordered lattice; the others order it themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice.core import EPSILON, Lattice
from kaldi_qlm.lattice.order import ordered


@dataclass(frozen=True)
class Hypothesis:
    """One path, as `nbest-to-linear` gives it."""

    words: list[int]
    graph: float
    acoustic: float
    transition_ids: list[int]

    @classmethod
    def along(cls, lattice: Lattice, arcs: np.ndarray) -> "Hypothesis":
        labels = lattice.label[arcs]
        return cls(
            labels[labels > EPSILON].tolist(),
            float(lattice.graph[arcs].sum(dtype=np.float64)),
            float(lattice.acoustic[arcs].sum(dtype=np.float64)),
            lattice.alignments(arcs).values.tolist(),
        )

    def as_lattice(self) -> Lattice:
        """A linear lattice. Which frames belong to which word is not known, so the end has them all."""
        arcs = [(state, state + 1, word, 0.0, 0.0, ()) for state, word in enumerate(self.words)]
        return Lattice.from_arcs(arcs, [(len(arcs), self.graph, self.acoustic, self.transition_ids)])


def best_path(lattice: Lattice, lmwt: float = 10, penalty: float = 0.0) -> Hypothesis:
    lattice = ordered(lattice)
    _, best_arc = cheapest_to_end(lattice, lattice.costs(lmwt, penalty))
    return Hypothesis.along(lattice, follow(best_arc, lattice.target, np.zeros(1, np.int64))[0])


def prune(lattice: Lattice, beam: float, lmwts: Sequence[float] = (10,)) -> Lattice:
    """Keep each arc that lies on a path within `beam` of the best, at any of the LM weights."""
    lattice = ordered(lattice)
    slack = np.min([arc_slack(lattice, lattice.costs(lmwt)) for lmwt in lmwts], axis=0)
    # Rounding can leave the best path itself a little slack.
    kept = slack <= beam + 1e-6
    return ordered(replace(lattice, graph=np.where(kept, lattice.graph, np.float32(np.inf))))


def arc_slack(lattice: Lattice, costs: np.ndarray) -> np.ndarray:
    """How much more than the best path the best path through each arc costs."""
    ahead, _ = cheapest_to_end(lattice, costs)
    behind, _ = cheapest_from_start(lattice, costs)
    return behind[lattice.source] + costs + ahead[lattice.target] - ahead[0]


def cheapest_to_end(lattice: Lattice, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the cost of the cheapest way on to the end, and its first arc."""
    return _relax(lattice.target, lattice.source, costs, lattice.num_states, True)


def cheapest_from_start(lattice: Lattice, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the cost of the cheapest way there, and its last arc."""
    return _relax(lattice.source, lattice.target, costs, lattice.num_states, False)


def depths(lattice: Lattice) -> np.ndarray:
    """The most arcs on any way to each state. Every arc leads to a greater depth."""
    return (-cheapest_from_start(lattice, np.full(lattice.num_arcs, -1.0))[0]).astype(np.int32)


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
def follow(best_arc: np.ndarray, target: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arcs of the best path from each start, one path after another, and their offsets."""
    arcs = np.empty(len(best_arc), np.int64)
    offsets = np.zeros(len(starts) + 1, np.int64)
    count = 0
    for path in range(len(starts)):
        arc = best_arc[starts[path]]
        while arc >= 0:
            arcs[count] = arc
            count += 1
            arc = best_arc[target[arc]]
        offsets[path + 1] = count
    return arcs[:count], offsets
