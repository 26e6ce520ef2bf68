"""Minimum Bayes risk decoding: the words with the fewest expected errors, after Xu, Povey, Mangu and Zhu (2011).

The hypothesis has a slot for each word and an empty one around each. The lattice is aligned with it, each slot
takes the label that was most often aligned with it, and this is repeated until nothing changes.
"""

import numpy as np

from kaldi_qlm import limits
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice.core import EPSILON, Lattice
from kaldi_qlm.lattice.paths import arc_slack, best_arcs

# Arcs whose best path is this much less likely than the best of all, in nats, are left out.
_BEAM = 12.0
_MOST_ROUNDS = 100
# In words.
_PIECE = 200
# A word that falls between slots costs a little more than one in an empty slot, which lets it be voted in.
_BETWEEN_SLOTS = 1.0 + 1e-5
_IN_SLOT, _INSERTED, _SLOT_UNUSED = 0, 1, 2


def least_risk(lattice: Lattice, costs: np.ndarray) -> np.ndarray:
    """The labels for an ordered lattice in which a path has the probability exp(-its cost), up to a factor."""
    best, slack = best_arcs(lattice, costs), arc_slack(lattice, costs)
    if len(cuts := _cuts(lattice, best, slack)):
        passes_by = np.searchsorted(cuts, lattice.source, "right") < np.searchsorted(cuts, lattice.target)
        slack = arc_slack(lattice, np.where(passes_by, np.inf, costs))
    # Rounding can give huge costs any slack.
    slack[best] = 0
    near, best_words = np.flatnonzero(slack <= _BEAM), best[lattice.label[best] > EPSILON]
    pieces = (np.split(arcs, np.searchsorted(lattice.source[arcs], cuts)) for arcs in (near, best_words))
    return np.concatenate([_decode_piece(lattice, costs, *piece) for piece in zip(*pieces, strict=True)])


def _cuts(lattice: Lattice, best: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """The work is quadratic in the length, so a long lattice is decoded in pieces. They meet in those states of
    the best path that other paths are least likely to pass by."""
    states = lattice.source[best[lattice.label[best] > EPSILON]]
    if len(states) < 2 * _PIECE:
        return states[:0]
    chances, size = np.exp(-slack), lattice.num_states + 1
    passing = np.cumsum(np.bincount(lattice.source + 1, chances, size) - np.bincount(lattice.target, chances, size))
    return np.array([part[passing[part].argmin()] for part in np.array_split(states[1:], len(states) // _PIECE)])


def _decode_piece(lattice: Lattice, costs: np.ndarray, arcs: np.ndarray, best_words: np.ndarray) -> np.ndarray:
    labels, label = np.unique(np.append(EPSILON, np.maximum(lattice.label[arcs], EPSILON)), return_inverse=True)
    source, target = np.unique([lattice.source[arcs], lattice.target[arcs]], return_inverse=True)[1].reshape(2, -1)
    shares = _shares(source, target, costs[arcs])
    words = np.searchsorted(labels, lattice.label[best_words])
    for _ in range(_MOST_ROUNDS):
        slots = np.zeros(2 * len(words) + 1, np.int64)
        slots[1::2] = words
        limits.MBR.check(len(slots) * (target.max() + len(labels)))
        votes = _votes(source, target, label[1:], shares, slots, len(labels))
        winners = votes.argmax(axis=1)
        if (votes.max(axis=1) <= votes[np.arange(len(slots)), slots]).all():
            break
        words = winners[winners != EPSILON]
    return labels[words].astype(np.int32)


@kernel
def _shares(source: np.ndarray, target: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Of the probability that reaches each arc's target, the share that comes through the arc."""
    reaching = np.full(target.max() + 1, -np.inf)
    reaching[0] = 0
    for arc in range(len(costs)):
        reaching[target[arc]] = np.logaddexp(reaching[target[arc]], max(reaching[source[arc]], -1e30) - costs[arc])
    shares = np.empty(len(costs))
    for arc in range(len(costs)):
        shares[arc] = np.exp(reaching[source[arc]] - costs[arc] - reaching[target[arc]])
    return shares


@kernel
def _votes(
    source: np.ndarray, target: np.ndarray, label: np.ndarray, shares: np.ndarray, slots: np.ndarray, labels: int
) -> np.ndarray:
    """For each slot, the probability that each label is aligned with it."""
    size = len(slots)
    # The expected distance between the ways to a state and the first so many slots.
    distances = np.zeros((target.max() + 1, size + 1))
    behind_arc, moves = np.empty(size + 1), np.empty(size + 1, np.int8)
    for slot in range(size):
        distances[0, slot + 1] = distances[0, slot] + (slots[slot] != EPSILON)
    for arc in range(len(label)):
        _align(distances[source[arc]], label[arc], slots, behind_arc, moves)
        for used in range(size + 1):
            distances[target[arc], used] += shares[arc] * behind_arc[used]

    votes, flow = np.zeros((size, labels)), np.zeros(distances.shape)
    flow[-1, size] = 1
    for arc in range(len(label) - 1, -1, -1):
        _align(distances[source[arc]], label[arc], slots, behind_arc, moves)
        carried = 0.0
        for used in range(size, -1, -1):
            carried += shares[arc] * flow[target[arc], used]
            if moves[used] == _SLOT_UNUSED:
                votes[used - 1, EPSILON] += carried
                continue
            if moves[used] == _IN_SLOT:
                votes[used - 1, label[arc]] += carried
            flow[source[arc], used - (moves[used] == _IN_SLOT)] += carried
            carried = 0.0
    carried = 0.0
    for slot in range(size - 1, -1, -1):
        carried += flow[0, slot + 1]
        votes[slot, EPSILON] += carried
    return votes


@kernel
def _align(before: np.ndarray, label: int, slots: np.ndarray, after: np.ndarray, moves: np.ndarray) -> None:
    """One row of the edit distance, and the move that gave each entry."""
    inserting = _BETWEEN_SLOTS * (label != EPSILON)
    after[0], moves[0] = before[0] + inserting, _INSERTED
    for slot in range(len(slots)):
        cost, move = before[slot] + (label != slots[slot]), _IN_SLOT
        if before[slot + 1] + inserting < cost:
            cost, move = before[slot + 1] + inserting, _INSERTED
        if after[slot] + (slots[slot] != EPSILON) < cost:
            cost, move = after[slot] + (slots[slot] != EPSILON), _SLOT_UNUSED
        after[slot + 1], moves[slot + 1] = cost, move
