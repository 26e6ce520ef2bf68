"""Running models over many lattices at once, a depth at a time, so that their steps are matrix products.

A node is a lattice state with one history, and an edge is a copy of an arc that leaves a node. When all
edges into the states of one depth are known, the caller says which of them share a node. That choice is
all that tells an exact composition from a pruned search.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.lattice import END, Lattice
from kaldi_qlm.lattice.core import side_by_side
from kaldi_qlm.lattice.paths import depths
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.ragged import offsets_of, ranges
from kaldi_qlm.rescoring.labels import SILENT, LabelledModel


class Column:
    """An array that grows at its end."""

    def __init__(self, dtype: type, *row_shape: int) -> None:
        self._store: np.ndarray = np.empty((1024, *row_shape), dtype)
        self.values = self._store[:0]

    def extend(self, rows: np.ndarray) -> None:
        size, new_size = len(self.values), len(self.values) + len(rows)
        self._store = _with_room(self._store, new_size)
        self._store[size:new_size] = rows
        self.values = self._store[:new_size]


class Expansion:
    """Call `leave`, `arriving` and `settle` in turn until no edge arrives. The lattices must be ordered."""

    def __init__(self, lattices: Sequence[Lattice], models: Sequence[LabelledModel[LanguageModel]]) -> None:
        self._lattices, self._models = lattices, [labelled.model for labelled in models]
        self.whole, starts = side_by_side(lattices)
        # Which lattice each state is in.
        self.owner = np.repeat(np.arange(len(lattices), dtype=np.int32), [one.num_states for one in lattices])
        self._first_arcs = self.whole.first_arcs()
        self._due = depths(self.whole)[self.whole.target]
        self._symbols = [labelled.symbols(self.whole.label) for labelled in models]
        self._extra_costs = np.column_stack([labelled.extra_costs(self.whole) for labelled in models])

        self.arcs = Column(np.int32)
        self._sources, self._targets, self._slots = Column(np.int32), Column(np.int32), Column(np.int32)
        self._costs = Column(np.float32, len(models))
        self._node_states = Column(np.int32)
        # The edges whose targets have no nodes yet.
        self.pending = np.empty(0, np.int64)
        self._depth = 0
        # Each model's states, in slots that are used again once no pending edge needs them.
        self._pools = [model.start()[:0] for model in self._models]
        self._add_nodes(starts, [np.repeat(model.start(), len(starts), axis=0) for model in self._models])

    def leave(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Make the edges out of the newest nodes: which of those each leaves, its arc, and the models' costs."""
        first_node = len(self._node_states.values) - len(self._newest_slots)
        states = self._node_states.values[first_node:]
        degrees = self._first_arcs[states + 1] - self._first_arcs[states]
        nodes, arcs = np.repeat(np.arange(len(states)), degrees), ranges(self._first_arcs[states], degrees)
        costs = self._extra_costs.take(arcs, axis=0)
        for column, (model, newest) in enumerate(zip(self._models, self._newest_states, strict=True)):
            symbols = self._symbols[column][arcs]
            if len(spoken := np.flatnonzero(symbols != SILENT)):
                costs[spoken, column] += model.costs(newest, nodes[spoken], symbols[spoken])

        going_on = len(self.arcs.values) + np.flatnonzero(self.whole.label[arcs] != END)
        self.pending = np.concatenate([self.pending, going_on])
        self.arcs.extend(arcs)
        self._sources.extend(first_node + nodes)
        self._targets.extend(np.zeros(len(arcs), np.int32))
        self._slots.extend(self._newest_slots[nodes])
        self._costs.extend(costs)
        return nodes, arcs, costs

    def arriving(self) -> np.ndarray:
        """The edges into the states of the next depth, which are then pending no more."""
        self._depth += 1
        arrived = self._due[self.arcs.values[self.pending]] == self._depth
        edges, self.pending = self.pending[arrived], self.pending[~arrived]
        return edges

    def target_states(self, edges: np.ndarray) -> np.ndarray:
        return self.whole.target[self.arcs.values[edges]]

    def advance(self, edges: np.ndarray) -> list[np.ndarray]:
        """Each model's states behind these edges."""
        slots, arcs, advanced = self._slots.values[edges], self.arcs.values[edges], []
        for model, pool, arc_symbols in zip(self._models, self._pools, self._symbols, strict=True):
            symbols = arc_symbols[arcs]
            spoken = symbols != SILENT
            if spoken.all():
                advanced.append(model.advance(pool, slots, symbols))
                continue
            advanced.append(pool[slots])
            if spoken.any():
                advanced[-1] = _stored(advanced[-1], spoken, model.advance(pool, slots[spoken], symbols[spoken]))
        return advanced

    def settle(self, edges: np.ndarray, nodes: np.ndarray, leaders: np.ndarray, states: list[np.ndarray]) -> None:
        """`edges[i]` ends in new node `nodes[i]`. New node j has the `states` behind the edge `leaders[j]`."""
        self._targets.values[edges] = len(self._node_states.values) + nodes
        self._add_nodes(self.target_states(leaders), states)

    def lattices(self) -> list[Lattice]:
        """The nodes and edges of each lattice as an ordered lattice, with one more LM column for each model."""
        node_owner = self.owner[self._node_states.values]
        first_nodes = offsets_of(np.bincount(node_owner))
        numbers = np.empty(len(node_owner), np.int32)
        by_owner = np.argsort(node_owner, kind="stable")
        numbers[by_owner] = np.arange(len(node_owner)) - first_nodes[node_owner[by_owner]]
        first_edges = offsets_of(np.bincount(self._sources.values))

        expanded, first_arc = [], 0
        for index, lattice in enumerate(self._lattices):
            nodes = by_owner[first_nodes[index] : first_nodes[index + 1]]
            edges = ranges(first_edges[nodes], first_edges[nodes + 1] - first_edges[nodes])
            sources, targets = numbers[self._sources.values[edges]], numbers[self._targets.values[edges]]
            copy = lattice.rewired(self.arcs.values[edges] - np.int64(first_arc), sources, targets, len(nodes))
            expanded.append(replace(copy, lm=np.hstack([copy.lm, self._costs.values.take(edges, axis=0)])))
            first_arc += lattice.num_arcs
        return expanded

    def _add_nodes(self, lattice_states: np.ndarray, model_states: list[np.ndarray]) -> None:
        held = self._slots.values[self.pending]
        free = np.ones(len(self._pools[0]) + len(lattice_states), bool)
        free[held] = False
        self._newest_slots = np.flatnonzero(free)[: len(lattice_states)]
        self._pools = [
            _stored(_with_room(pool, self._newest_slots[-1] + 1), self._newest_slots, states)
            for pool, states in zip(self._pools, model_states, strict=True)
        ]
        self._newest_states = model_states
        self._node_states.extend(lattice_states)


def _stored(pool: np.ndarray, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
    """A model's later states may be of a wider type than its first, as floats after zeros, or longer strings."""
    if states.shape[1:] != pool.shape[1:]:
        raise InputError("a model's states must keep the shape of its start(); for ones that grow, use objects")
    if states.dtype != pool.dtype:
        pool = pool.astype(np.promote_types(pool.dtype, states.dtype), copy=False)
    pool[rows] = states
    return pool


def _with_room(array: np.ndarray, rows: int) -> np.ndarray:
    if rows <= len(array):
        return array
    larger = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
