"""One lattice in Kaldi's text form. An empty line ends it, and a weight of zero cost may be left out.

CompactLattice  source target word graph,acoustic,id_id_id    or    state graph,acoustic,id_id_id
Lattice         source target id word graph,acoustic          or    state graph,acoustic
"""

import math
import re

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.cursor import Cursor, cut_off
from kaldi_qlm.lattice import END, Lattice
from kaldi_qlm.lattice.core import Arc, Final

_EMPTY_LINE = re.compile(rb"\n[ \t\r]*\n")
_LARGEST_NUMBER = 2**31 - 1
# Text may number its states with gaps. Past this many unused numbers, it is damaged.
_MOST_UNUSED_STATES = 10_000_000


def decode_text(cursor: Cursor) -> Lattice:
    block = cursor.take_through(_EMPTY_LINE)
    closed = block is not None
    rest_of_key_line, *lines = (block or cursor.take_rest()).split(b"\n")
    if rest_of_key_line.strip():
        raise InputError("this is not a lattice: neither OpenFst's header nor a new line follows the key")
    rows = [fields for line in lines if (fields := line.split())]
    arcs: list[Arc] = []
    finals: dict[int, Final] = {}
    for fields in rows:
        try:
            if len(fields) > 2:
                arcs.append(_arc(fields))
            else:
                state = _number(fields[0])
                finals[state] = (state, *_weight(fields[1:]))
        except ValueError:
            line = b" ".join(fields).decode(errors="replace")[:80]
            raise InputError(
                f"'{line}' is not a line of a lattice; labels must be integers, and an empty line must end each lattice"
            ) from None
    # A file typed by hand often lacks the empty line, but then it ends with a final state.
    if not closed and (not rows or len(rows[-1]) > 2):
        raise cut_off()
    reachable = [final for final in finals.values() if final[1] != math.inf]
    lattice = Lattice.from_arcs(arcs, reachable, start=int(rows[0][0]) if rows else 0)
    if lattice.num_states > 2 * len(rows) + _MOST_UNUSED_STATES:
        raise InputError(f"the lattice is damaged: its {len(rows)} lines name state {lattice.num_states - 1}")
    return lattice


def encode_text(lattice: Lattice, compact: bool) -> bytes:
    """Unless `compact`, no arc may have more than one transition-id, and no final weight any."""
    pool = lattice.alignment_pool.tolist()
    columns = (
        lattice.source,
        lattice.target,
        lattice.label,
        lattice.graph,
        lattice.acoustic,
        lattice.alignment_start,
        lattice.alignment_length,
    )
    rows = []
    for source, target, label, graph, acoustic, at, count in zip(*(c.tolist() for c in columns), strict=True):
        ids = "_".join(map(str, pool[at : at + count]))
        weight = f"{graph:.9g},{acoustic:.9g}".replace("inf", "Infinity") + (f",{ids}" if compact else "")
        labels = label if compact else f"{ids or 0}\t{label}"
        line = f"{source}\t{weight}\n" if label == END else f"{source}\t{target}\t{labels}\t{weight}\n"
        # The first line names the start state.
        rows.append(((source != lattice.start, source, label == END), line))
    rows.sort(key=lambda row: row[0])
    lines = [line for _, line in rows] if lattice.start in lattice.source else []
    return "".join(["\n", *lines, "\n"]).encode()


def _arc(fields: list[bytes]) -> Arc:
    source, target = _number(fields[0]), _number(fields[1])
    if len(fields) == 3 or (len(fields) == 4 and b"," in fields[3]):
        return source, target, _number(fields[2]), *_weight(fields[3:])
    graph, acoustic, _ = _weight(fields[4:])
    transition_id = _number(fields[2])
    return source, target, _number(fields[3]), graph, acoustic, [transition_id] if transition_id else []


def _weight(fields: list[bytes]) -> tuple[float, float, list[int]]:
    if not fields:
        return 0.0, 0.0, []
    (field,) = fields
    graph, acoustic, *ids = field.split(b",", 2)
    return float(graph), float(acoustic), [*map(_number, ids[0].split(b"_"))] if any(ids) else []


def _number(field: bytes) -> int:
    if not field.isdigit() or (number := int(field)) >= _LARGEST_NUMBER:
        raise ValueError
    return number
