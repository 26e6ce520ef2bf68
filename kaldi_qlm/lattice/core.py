"""The lattice record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.ragged import Ragged, offsets_of, ranges

EPSILON = 0
END = -1

# source, target, label, graph cost, acoustic cost, transition-ids
Arc = tuple[int, int, int, float, float, Sequence[int]]
# state, graph cost, acoustic cost, transition-ids
Final = tuple[int, float, float, Sequence[int]]


@dataclass(frozen=True, eq=False)
class Lattice:
    """Kaldi's CompactLattice, as one array per field of an arc. Arcs are sorted by source.

    A final weight is an arc too: its label is END and its target is `num_states`, one past the real
    states. So every path ends in that one state, and no algorithm treats final weights apart.

    `lm` has no column in a file. Rescoring gives it one for the LM that the graph costs hold, and a search
    adds one for each new model. Weighing those in leaves one again: the mixture that the graph costs then hold.
    """

    num_states: int
    start: int
    source: np.ndarray
    target: np.ndarray
    label: np.ndarray
    graph: np.ndarray
    acoustic: np.ndarray
    lm: np.ndarray
    # An arc's transition-ids are a slice of a shared pool, so that copying arcs copies none of them.
    alignment_start: np.ndarray
    alignment_length: np.ndarray
    alignment_pool: np.ndarray

    @classmethod
    def from_arcs(cls, arcs: Sequence[Arc], finals: Sequence[Final], start: int = 0) -> "Lattice":
        states = [arc[0] for arc in arcs] + [arc[1] for arc in arcs] + [final[0] for final in finals]
        if not all(0 <= number < 2**31 - 1 for number in [*states, start, *(arc[2] for arc in arcs)]):
            raise InputError("states and labels must be numbered from 0, and below 2,147,483,647")
        if len({final[0] for final in finals}) < len(finals):
            raise InputError("a state may have only one final weight")
        num_states = max([*states, start]) + 1 if states else 0
        rows: list[tuple] = [*arcs, *((state, num_states, END, *weight) for state, *weight in finals)]
        rows.sort(key=lambda row: row[0])
        source, target, label, graph, acoustic, alignments = zip(*rows, strict=True) if rows else [()] * 6
        pool = Ragged.from_rows(alignments)
        return cls(
            num_states,
            start,
            np.array(source, np.int32),
            np.array(target, np.int32),
            np.array(label, np.int32),
            np.array(graph, np.float32),
            np.array(acoustic, np.float32),
            np.empty((len(rows), 0), np.float32),
            pool.offsets[:-1].astype(np.int32),
            pool.lengths.astype(np.int32),
            pool.values,
        )

    @property
    def num_arcs(self) -> int:
        """How many arcs there are, final weights included."""
        return len(self.label)

    def first_arcs(self) -> np.ndarray:
        """The arcs that leave state s are `range(first[s], first[s + 1])`."""
        return offsets_of(np.bincount(self.source, minlength=self.num_states + 1))

    def costs(self, lmwt: float, penalty: float = 0.0) -> np.ndarray:
        """Each arc's cost as Kaldi's scoring has it: graph + acoustic / LMWT + a penalty per word."""
        check_weights(lmwt, penalty)
        costs = self.graph + self.acoustic / np.float64(lmwt)
        return costs + penalty * (self.label > EPSILON) if penalty else costs

    def alignments(self, arcs: np.ndarray) -> Ragged:
        """The transition-ids of each of these arcs."""
        lengths = self.alignment_length[arcs]
        return Ragged(self.alignment_pool[ranges(self.alignment_start[arcs], lengths)], offsets_of(lengths))

    def rewired(self, arcs: np.ndarray, source: np.ndarray, target: np.ndarray, num_states: int) -> "Lattice":
        """Copies of `arcs` between new states, starting in state 0. `source` must be sorted."""
        label = self.label[arcs]
        return replace(
            self,
            num_states=num_states,
            start=0,
            source=source.astype(np.int32, copy=False),
            target=np.where(label == END, num_states, target).astype(np.int32, copy=False),
            label=label,
            graph=self.graph[arcs],
            acoustic=self.acoustic[arcs],
            lm=self.lm.take(arcs, axis=0),
            alignment_start=self.alignment_start[arcs],
            alignment_length=self.alignment_length[arcs],
        )


def check_weights(lmwt: float, *others: float) -> None:
    """Beyond these bounds, single-precision costs would overflow."""
    if not (0.001 <= lmwt < np.inf and all(abs(other) <= 1e6 for other in others)):
        raise InputError("the LM weight must be at least 0.001, and penalties and model weights within ±1,000,000")


def side_by_side(lattices: Sequence[Lattice]) -> tuple[Lattice, np.ndarray]:
    """All the arcs in one record, and the number that each lattice's state 0 has there.

    The lattices stay unconnected but for the end state, which they share.
    """
    first_states = offsets_of([lattice.num_states for lattice in lattices])
    pool_starts = offsets_of([len(lattice.alignment_pool) for lattice in lattices])
    arc_counts = [lattice.num_arcs for lattice in lattices]

    def joined(field: str, shifts: np.ndarray | None = None) -> np.ndarray:
        values = np.concatenate([getattr(lattice, field) for lattice in lattices])
        return values if shifts is None else values + np.repeat(shifts[:-1].astype(np.int32), arc_counts)

    label, num_states = joined("label"), int(first_states[-1])
    whole = Lattice(
        num_states,
        0,
        joined("source", first_states),
        np.where(label == END, np.int32(num_states), joined("target", first_states)),
        label,
        joined("graph"),
        joined("acoustic"),
        joined("lm"),
        joined("alignment_start", pool_starts),
        joined("alignment_length"),
        joined("alignment_pool"),
    )
    return whole, first_states[:-1]


def union(lattices: Sequence[Lattice]) -> Lattice:
    """One lattice with the paths of all: a new start state has a free epsilon arc into each."""
    entered = [lattice for lattice in lattices if lattice.num_states]
    if not entered:
        return lattices[0]
    fan = Lattice.from_arcs([(0, 0, EPSILON, 0.0, 0.0, ())] * len(entered), [])
    whole, first_states = side_by_side([fan, *entered])
    whole.target[: len(entered)] = first_states[1:] + [lattice.start for lattice in entered]
    return whole


def reverse(lattice: Lattice) -> Lattice:
    """The paths of an ordered lattice, backwards, as an ordered lattice.

    Final weights become epsilon arcs out of the new start, and the old start gets a free final weight. Each
    arc keeps its transition-ids as they are, so that a second reversal restores the alignment.
    """
    last = lattice.num_states
    arcs = np.argsort(-lattice.target, kind="stable")
    turned = replace(lattice, label=np.maximum(lattice.label, EPSILON)).rewired(
        arcs, last - lattice.target[arcs], last - lattice.source[arcs], last + 1
    )
    end = {"source": last, "target": last + 1, "label": END, "graph": 0, "acoustic": 0, "lm": 0}
    end |= {"alignment_start": 0, "alignment_length": 0}
    longer = {name: np.insert(getattr(turned, name), len(arcs), value, axis=0) for name, value in end.items()}
    return replace(turned, **longer)
