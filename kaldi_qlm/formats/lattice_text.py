"""One lattice in Kaldi's text form. An empty line ends it, and a weight of zero cost may be left out.

CompactLattice  source target word graph,acoustic,id_id_id    or    state graph,acoustic,id_id_id
Lattice         source target id word graph,acoustic          or    state graph,acoustic
"""

import re

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats import decimals
from kaldi_qlm.formats.cursor import Cursor, cut_off, lone_returns
from kaldi_qlm.formats.decimals import (
    COMMA,
    NEWLINE,
    TAB,
    UNDERSCORE,
    is_space,
    read_float,
    read_integer,
    skip_blanks,
    write_float,
    write_integer,
)
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice import END, Lattice

_EMPTY_LINE = re.compile(rb"\n[ \t\r]*\n")
_REST_OF_KEY_LINE = re.compile(rb"[ \t\r]*(\n|$)")
# Text may number its states with gaps. Past this many unused numbers, it is damaged.
_MOST_UNUSED_STATES = 10_000_000


def decode_text(cursor: Cursor) -> Lattice:
    if not _REST_OF_KEY_LINE.match(head := cursor.peek(2) + cursor.data[cursor.position + 2 : cursor.position + 80]):
        if head.lstrip(b" \t").startswith(b"\r"):
            raise lone_returns()
        raise InputError("this is not a lattice: neither OpenFst's header nor a new line follows the key")
    block = cursor.take_through(_EMPTY_LINE)
    text = block or cursor.take_rest() + b"\n"
    fields, costs, pool, stop = _parse(np.frombuffer(text, np.uint8), text.count(b"\n"))
    if stop < len(text):
        line = b" ".join(text[stop : text.index(b"\n", stop)].split()).decode(errors="replace")[:80]
        raise InputError(
            f"'{line}' is not a line of a lattice; labels must be integers, and an empty line must end each lattice"
        )
    # An edited file often lacks the last empty line. Unlike one that was cut off, it has a line for each state.
    goes_on = fields[:, 2] != END
    if not block and (goes_on.all() or not np.isin(fields[goes_on, 1], fields[:, 0]).all()):
        raise InputError(f"{cut_off()}; if this lattice is whole, end it with an empty line")
    return _assembled(fields, costs, pool)


def encode_text(lattice: Lattice, compact: bool) -> bytes:
    """Unless `compact`, no arc may have more than one transition-id, and no final weight any."""
    # The first line names the start state.
    order = np.lexsort((lattice.label == END, lattice.source, lattice.source != lattice.start))
    arcs = order if lattice.start in lattice.source else order[:0]
    columns = lattice.source, lattice.target, lattice.label, lattice.alignment_start, lattice.alignment_length
    fields, costs = np.column_stack(columns)[arcs], np.column_stack([lattice.graph, lattice.acoustic])[arcs]
    text = np.empty((decimals.MOST_CHARACTERS + 1) * (7 * len(arcs) + int(fields[:, 4].sum())), np.uint8)
    size = _serialise(fields, costs.astype(np.float32), lattice.alignment_pool, compact, text)
    return b"".join([b"\n", text[:size].data, b"\n"])


def _assembled(fields: np.ndarray, costs: np.ndarray, pool: np.ndarray) -> Lattice:
    source, target, label, _, _ = fields.T
    # Of a state's final weights the last counts, and an infinite one is none.
    finals = np.flatnonzero(label == END)[::-1]
    finals = finals[np.unique(source[finals], return_index=True)[1]]
    kept = np.concatenate([np.flatnonzero(label != END), finals[costs[finals, 0] != np.inf]])
    if not len(kept):
        return Lattice.from_arcs([], [])
    num_states = int(fields[:, :2].max()) + 1
    if num_states > 2 * len(fields) + _MOST_UNUSED_STATES:
        raise InputError(f"the lattice is damaged: its {len(fields)} lines name state {num_states - 1}")
    target[label == END] = num_states
    kept = kept[np.argsort(source[kept], kind="stable")]
    columns, lm = fields[kept].T.copy(), np.empty((len(kept), 0), np.float32)
    arrays: list = [*columns[:3], *costs[kept].T.copy(), lm, *columns[3:], pool]
    return Lattice(num_states, int(source[0]), *arrays)


@kernel
def _parse(text: np.ndarray, lines: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """For each line: source, target, label, where its ids lie in the pool and how many they are; and its two costs.
    Then the pool, and where the first line begins that cannot be read."""
    fields, costs = np.empty((lines, 5), np.int32), np.zeros((lines, 2), np.float32)
    pool, integers = np.empty(len(text) // 2, np.int32), np.zeros(5, np.int32)
    line = rows = size = 0
    while line < len(text):
        at, count, first = skip_blanks(text, line), 0, size
        while count < 5:
            integers[count], end = read_integer(text, at)
            if end == at or not is_space(text[end]):
                break
            at, count = skip_blanks(text, end), count + 1
        if count and text[at] != NEWLINE:
            at, size = _read_weight(text, at, costs[rows], pool, size)
        if at < 0 or text[at] != NEWLINE or count == 2 or count == 5:
            break
        if count == 4:
            pool[first], size = integers[2], first + (integers[2] != 0)
        if count:
            fields[rows, 0], fields[rows, 3], fields[rows, 4] = integers[0], first, size - first
            fields[rows, 1], fields[rows, 2] = (integers[1], integers[count - 1]) if count > 1 else (0, END)
            rows += 1
        line = at + 1
    return fields[:rows], costs[:rows], pool[:size].copy(), line


@kernel
def _read_weight(text: np.ndarray, at: int, costs: np.ndarray, pool: np.ndarray, size: int) -> tuple[int, int]:
    """Gives the position behind it and its blanks, or -1; and the new size of the pool."""
    costs[0], comma = read_float(text, at)
    if comma == at or text[comma] != COMMA:
        return -1, size
    costs[1], at = read_float(text, comma + 1)
    if at == comma + 1:
        return -1, size
    separator = COMMA
    while text[at] == separator:
        transition_id, end = read_integer(text, at + 1)
        if end == at + 1:
            return skip_blanks(text, end) if separator == COMMA else -1, size
        pool[size], size, at, separator = transition_id, size + 1, end, UNDERSCORE
    return skip_blanks(text, at), size


@kernel
def _serialise(fields: np.ndarray, costs: np.ndarray, pool: np.ndarray, compact: bool, text: np.ndarray) -> int:
    def put(at: int, integer: int, separator: int) -> int:
        at = write_integer(text, at, integer, 1)
        text[at] = separator
        return at + 1

    at = 0
    for row in range(len(fields)):
        source, target, label, first, count = fields[row]
        at = put(at, source, TAB)
        if label != END:
            at = put(at, target, TAB)
            if not compact:
                at = put(at, pool[first] if count else 0, TAB)
            at = put(at, label, TAB)
        for cost in costs[row]:
            at = write_float(text, at, cost) + 1
            text[at - 1] = COMMA
        for index in range(count if compact else 0):
            at = put(at, pool[first + index], UNDERSCORE)
        # The last separator makes way, but for the comma in front of no ids.
        at += compact and not count
        text[at - 1] = NEWLINE
    return at
