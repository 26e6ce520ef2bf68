"""Whole-lattice rescoring: every path is kept, and the histories that matter are scored exactly.

Each lattice state gets a node for its best history. Another history gets its own node only if it might
yet lie on the best path; otherwise it joins the node whose last words are most like its own, and borrows
that node's future costs. This is the search's one approximation. Since a history only ever joins a better
one, the costs along the best path of the result are exact.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice import EPSILON, Lattice
from kaldi_qlm.lattice.core import reverse
from kaldi_qlm.lattice.paths import detours
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.rescoring.expansion import Column, Expansion
from kaldi_qlm.rescoring.labels import LabelledModel
from kaldi_qlm.rescoring.weighting import Weighting

# Scoring tries other LM weights than the search's, so histories are also judged at these multiples of it,
# with this share of the beam.
_LMWT_FACTORS = np.array([1.0, 0.35, 1.8])
_BEAM_SHARES = np.array([1.0, 0.7, 0.5])
# A history that shares its last words with a better one has a like future, and is the less likely to make up
# the gap between them. So for each shared word, that gap counts this much more.
_GAP_PER_WORD = 0.25
# Under a long memory, as a QLM has, futures stay apart: less is made of shared words, and the beam is wider.
_LONG_GAP_PER_WORD, _LONG_BEAM_FACTOR = 0.1, 1.25
# The bound on the work: at each depth, a lattice gets at most this many extra nodes per unit of beam.
_NODES_PER_BEAM = 16


def search(
    lattices: Sequence[Lattice], models: Sequence[LabelledModel[LanguageModel]], weighting: Weighting, beam: float
) -> list[Lattice]:
    """Ordered lattices whose one LM column is the old LM's, expanded, with a column more for each model.

    Models that read backwards get a second pass, over the reversed result of the first.
    """
    order = sorted(range(len(models)), key=lambda index: models[index].model.reads_backwards)
    forwards = sum(not labelled.model.reads_backwards for labelled in models)
    ordered_models, weights = [models[index] for index in order], tuple(weighting.weights[index] for index in order)
    if forwards:
        lattices = _one_pass(lattices, ordered_models[:forwards], replace(weighting, weights=weights[:forwards]), beam)
    if forwards == len(models):
        return [*lattices]
    turned = _one_pass([*map(reverse, lattices)], ordered_models[forwards:], replace(weighting, weights=weights), beam)
    columns = np.append(0, 1 + np.argsort(order))
    return [replace(lattice, lm=lattice.lm[:, columns]) for lattice in map(reverse, turned)]


def _one_pass(
    lattices: Sequence[Lattice], models: Sequence[LabelledModel[LanguageModel]], weighting: Weighting, beam: float
) -> list[Lattice]:
    """The weights are those of the columns that the lattices have behind the old LM's, then those of `models`."""
    expansion = Expansion(lattices, models)
    whole, weights = expansion.whole, np.array(weighting.weights[-len(models) :], np.float32)
    known = replace(weighting, weights=weighting.weights[: -len(models)]).change(whole.lm)
    # An estimate is the cost of the best path through an edge, taking the old LM for what lies ahead.
    # An arc adds its detour under the old costs, and what the new models change.
    old_costs = (whole.costs(weighting.lmwt * factor, weighting.penalty) + known for factor in _LMWT_FACTORS)
    steps = np.column_stack([detours(whole, costs) for costs in old_costs]).astype(np.float32)
    steps -= weights.sum() * whole.lm[:, :1]
    # A history is its last eight labels, a byte for each.
    label_bytes = np.where(whole.label > EPSILON, whole.label % 255 + 1, 0).astype(np.uint64)
    gap_per_word = _GAP_PER_WORD
    if any(labelled.model.has_long_memory for labelled in models):
        gap_per_word, beam = _LONG_GAP_PER_WORD, _LONG_BEAM_FACTOR * beam
    budget = int(min(_NODES_PER_BEAM * beam, 2**31))

    estimates, histories = Column(np.float32, len(_LMWT_FACTORS)), Column(np.uint64)
    node_estimates = np.zeros((len(lattices), len(_LMWT_FACTORS)), np.float32)
    node_histories = np.zeros(len(lattices), np.uint64)
    while True:
        nodes, arcs, costs = expansion.leave()
        estimates.extend(node_estimates.take(nodes, axis=0) + steps.take(arcs, axis=0) + (costs @ weights)[:, None])
        before, added = node_histories[nodes], label_bytes[arcs]
        histories.extend(np.where(added, before << np.uint64(8) | added, before))

        frontier = expansion.pending
        best = _best_estimates(
            estimates.values, frontier, expansion.owner[expansion.target_states(frontier)], len(lattices)
        )
        if not len(edges := expansion.arriving()):
            return expansion.lattices()
        states = expansion.target_states(edges)
        # By state, then estimate, in one quick sort: the arctangent keeps the estimate's part below a half.
        order = np.argsort(states + np.arctan(estimates.values[edges, 0] / np.float64(100)) / 4)
        edges, states = edges[order], states[order]
        owners = expansion.owner[states]
        nodes, leaders, node_estimates = _merge(
            edges, states, owners, estimates.values, histories.values, best, float(beam), gap_per_word, budget
        )
        node_histories = histories.values[leaders]
        expansion.settle(edges, nodes, leaders, expansion.advance(leaders))


@kernel
def _best_estimates(estimates: np.ndarray, edges: np.ndarray, owners: np.ndarray, num_lattices: int) -> np.ndarray:
    best = np.full((num_lattices, estimates.shape[1]), np.inf, np.float32)
    for item, edge in enumerate(edges):
        for weight in range(estimates.shape[1]):
            best[owners[item], weight] = min(best[owners[item], weight], estimates[edge, weight])
    return best


@kernel
def _merge(
    edges: np.ndarray,
    states: np.ndarray,
    owners: np.ndarray,
    estimates: np.ndarray,
    histories: np.ndarray,
    best: np.ndarray,
    beam: float,
    gap_per_word: float,
    budget: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For edges sorted by state, then estimate: each one's node; and each node's leading edge and estimates."""
    nodes, leaders = np.empty(len(edges), np.int64), np.empty(len(edges), np.int64)
    node_estimates = np.empty((len(edges), estimates.shape[1]), np.float32)
    begin = nodes_before = 0
    while begin < len(edges):
        owner = owners[begin]
        # One lattice at a time, again with a narrower beam for as long as it overruns its budget.
        for attempt in range(8):
            item, count, first_here, extra, width = begin, nodes_before, 0, 0, beam * 0.75**attempt
            while item < len(edges) and owners[item] == owner:
                edge, node = edges[item], count
                if item == begin or states[item] != states[item - 1]:
                    first_here = count
                else:
                    node, shared = _nearest(histories, edge, leaders, first_here, count)
                    if _matters(estimates[edge], estimates[leaders[node]], best[owner], gap_per_word * shared, width):
                        extra += 1
                        node = count if extra <= budget else node
                for weight in range(estimates.shape[1]):
                    known = node_estimates[node, weight] if node < count else np.inf
                    node_estimates[node, weight] = min(known, estimates[edge, weight])
                if node == count:
                    leaders[node] = edge
                    count += 1
                nodes[item] = node
                item += 1
            if extra <= budget:
                break
        begin, nodes_before = item, count
    return nodes, leaders[:nodes_before], node_estimates[:nodes_before]


@kernel
def _nearest(histories: np.ndarray, edge: int, leaders: np.ndarray, first: int, stop: int) -> tuple[int, int]:
    """The best of the nodes whose history ends most like the edge's, and how many labels they share."""
    nearest, most = first, 0
    for node in range(first, stop):
        difference, shared = histories[edge] ^ histories[leaders[node]], 0
        while shared < 8 and not (difference >> np.uint64(8 * shared)) & np.uint64(255):
            shared += 1
        if shared > most:
            nearest, most = node, shared
    return nearest, most


@kernel
def _matters(estimates: np.ndarray, rival: np.ndarray, best: np.ndarray, extra_gap: float, beam: float) -> bool:
    for weight in range(len(estimates)):
        gap = max(estimates[weight] - rival[weight], 0.0)
        if estimates[weight] - best[weight] + extra_gap * gap < beam * _BEAM_SHARES[weight]:
            return True
    return False
