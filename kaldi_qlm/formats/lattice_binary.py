"""One lattice in Kaldi's binary form. Behind the OpenFst header, everything is 32-bit words:

state           final weight, a 64-bit count of arcs, the arcs
arc             input label, output label, weight, target
Lattice weight  graph cost, acoustic cost; the transition-id is the input label
compact weight  graph cost, acoustic cost, a count, that many transition-ids
"""

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.cursor import Cursor, cut_off
from kaldi_qlm.formats.openfst import decode_header, encode_header
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice import END, Lattice

_COMPACT, _PLAIN = "compactlattice44", "lattice4"
_INFINITY = 0x7F800000
_NEEDS_MORE, _DAMAGED = -1, -2
# Two days of speech on one arc.
_MOST_FRAMES = 1 << 24


def decode_binary(cursor: Cursor) -> Lattice:
    header = decode_header(cursor)
    if header.container != "vector" or header.arc_type not in (_COMPACT, _PLAIN):
        raise InputError(f"this is an FST of '{header.arc_type}' arcs, not a Lattice or a CompactLattice")
    compact = header.arc_type == _COMPACT
    while True:
        window = np.frombuffer(cursor.data, np.int32, (len(cursor.data) - cursor.position) // 4, cursor.position)
        size, fields = _parse(window, header.num_states, compact)
        if size == _DAMAGED:
            raise InputError("the lattice is damaged: it has an impossible count, label or state")
        if size != _NEEDS_MORE:
            break
        if not cursor.read_more():
            raise cut_off()
    cursor.position += 4 * size
    if header.start < 0:
        return Lattice.from_arcs([], [])
    source, target, label, graph, acoustic, alignment_start, alignment_length = fields
    # The record itself serves as the pool of transition-ids.
    return Lattice(
        header.num_states,
        header.start,
        source,
        target,
        label,
        graph.view(np.float32),
        acoustic.view(np.float32),
        np.empty((len(label), 0), np.float32),
        alignment_start,
        alignment_length,
        window[:size].copy(),
    )


def encode_binary(lattice: Lattice, compact: bool) -> bytes:
    """Unless `compact`, no arc may have more than one transition-id, and no final weight any."""
    words = _serialise(
        lattice.first_arcs(),
        lattice.target,
        lattice.label,
        lattice.graph.astype(np.float32, copy=False).view(np.int32),
        lattice.acoustic.astype(np.float32, copy=False).view(np.int32),
        lattice.alignment_start,
        lattice.alignment_length,
        lattice.alignment_pool,
        compact,
    )
    start = lattice.start if lattice.num_states else -1
    return encode_header(_COMPACT if compact else _PLAIN, start, lattice.num_states) + words.data


@kernel
def _parse(words: np.ndarray, num_states: int, compact: bool) -> tuple[int, np.ndarray]:
    """The record's size in words, and a row for each field of its arcs. One pass counts, one fills."""
    fields = np.empty((7, 0), np.int32)
    weight_size = 3 if compact else 2
    for filling in range(2):
        at = count = 0
        for state in range(num_states):
            # Item -1 of a state is its final weight; the count of its arcs comes behind that.
            item, num_arcs = -1, 0
            while item < num_arcs:
                weight = at if item < 0 else at + 2
                if weight + weight_size > len(words):
                    return _NEEDS_MORE, fields
                ids_at, num_ids = weight + weight_size, words[weight + 2] if compact else 0
                if not 0 <= num_ids < _MOST_FRAMES:
                    return _DAMAGED, fields
                behind = ids_at + num_ids
                if behind + (2 if item < 0 else 1) > len(words):
                    return _NEEDS_MORE, fields
                if item < 0:
                    num_arcs, target, label = words[behind], num_states, END
                    damaged = num_arcs < 0 or words[behind + 1] != 0
                    at = behind + 2
                else:
                    target, label = words[behind], words[at + 1]
                    damaged = not 0 <= target < num_states or label < 0
                    if not compact and words[at] != 0:
                        ids_at, num_ids = at, 1
                    at = behind + 1
                if damaged:
                    return _DAMAGED, fields
                if item >= 0 or words[weight] != _INFINITY:
                    if filling:
                        fields[0, count], fields[1, count], fields[2, count] = state, target, label
                        fields[3, count], fields[4, count] = words[weight], words[weight + 1]
                        fields[5, count], fields[6, count] = ids_at, num_ids
                    count += 1
                item += 1
        if not filling:
            fields = np.empty((7, count), np.int32)
    return at, fields


@kernel
def _serialise(
    first_arcs: np.ndarray,
    target: np.ndarray,
    label: np.ndarray,
    graph: np.ndarray,
    acoustic: np.ndarray,
    alignment_start: np.ndarray,
    alignment_length: np.ndarray,
    pool: np.ndarray,
    compact: bool,
) -> np.ndarray:
    num_states = len(first_arcs) - 2
    size = 5 * num_states
    for length in alignment_length:
        size += 6 + length
    words = np.empty(size, np.int32)

    def put_weight(at: int, arc: int) -> int:
        words[at] = graph[arc] if arc >= 0 else _INFINITY
        words[at + 1] = acoustic[arc] if arc >= 0 else _INFINITY
        if not compact:
            return at + 2
        words[at + 2] = num_ids = alignment_length[arc] if arc >= 0 else 0
        for index in range(num_ids):
            words[at + 3 + index] = pool[alignment_start[arc] + index]
        return at + 3 + num_ids

    at = 0
    for state in range(num_states):
        final, num_arcs = -1, 0
        for arc in range(first_arcs[state], first_arcs[state + 1]):
            if label[arc] == END:
                final = arc
            else:
                num_arcs += 1
        at = put_weight(at, final)
        words[at], words[at + 1] = num_arcs, 0
        at += 2
        for arc in range(first_arcs[state], first_arcs[state + 1]):
            if label[arc] != END:
                words[at] = words[at + 1] = label[arc]
                if not compact:
                    words[at] = pool[alignment_start[arc]] if alignment_length[arc] else 0
                at = put_weight(at + 2, arc)
                words[at] = target[arc]
                at += 1
    return words[:at]
