"""OpenFst's binary files: the header, which lattices share, and grammars such as G.fst."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.cursor import Cursor, cut_off
from kaldi_qlm.formats.streams import open_input
from kaldi_qlm.ragged import offsets_of, ranges

MAGIC = b"\xd6\xfd\xb2\x7e"

_HEADER_FIELDS = "<iiQqqq"  # version, flags, properties, start, states, arcs
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
# Readers trust these bits, so claim no more than every vector FST has.
_EXPANDED_AND_MUTABLE = 3
_ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("count", "<u4"), ("epsilons", "<u8")])


@dataclass(frozen=True)
class Header:
    container: str
    arc_type: str
    aligned: bool
    start: int
    num_states: int
    num_arcs: int


@dataclass(frozen=True)
class Grammar:
    """A weighted acceptor: the output side of an FST."""

    start: int
    final: np.ndarray
    source: np.ndarray
    target: np.ndarray
    label: np.ndarray
    cost: np.ndarray


def decode_header(cursor: Cursor) -> Header:
    if cursor.take(4) != MAGIC:
        raise InputError("this is not in OpenFst's binary format")
    container, arc_type = _take_string(cursor), _take_string(cursor)
    version, flags, _, start, num_states, num_arcs = cursor.unpack(_HEADER_FIELDS)
    if not (0 <= num_states < 2**31 and -1 <= start < num_states):
        raise InputError(f"the header is damaged: it gives {num_states} states and starts in {start}")
    for table in (_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS):
        if flags & table:
            _skip_symbol_table(cursor)
    aligned = container == "const" and (version == 1 or bool(flags & _IS_ALIGNED))
    return Header(container, arc_type, aligned, start, num_states, num_arcs)


def encode_header(arc_type: str, start: int, num_states: int) -> bytes:
    names = b"".join(struct.pack("<i", len(name)) + name for name in (b"vector", arc_type.encode()))
    return MAGIC + names + struct.pack(_HEADER_FIELDS, 2, 0, _EXPANDED_AND_MUTABLE, start, num_states, 0)


def read_grammar(path: Path) -> Grammar:
    """A vector or const FST with tropical weights."""
    with open_input(path) as stream, located(path):
        content = stream.read()
        cursor = Cursor(io.BytesIO(content))
        header = decode_header(cursor)
        if header.arc_type != "standard" or header.container not in ("vector", "const"):
            raise InputError(
                f"this is a '{header.container}' FST of '{header.arc_type}' arcs; "
                "a vector or const FST of standard arcs is needed"
            )
        body = cursor.take_rest()
        if header.container == "vector":
            final, counts, arcs = _vector_body(body, header)
        else:
            final, counts, arcs = _const_body(body, header, len(content) - len(body))
        if header.start < 0:
            raise InputError("the FST is empty")
        in_range = (arcs["target"] >= 0) & (arcs["target"] < header.num_states) & (arcs["output"] >= 0)
        if not (in_range.all() and (arcs["cost"] > -np.inf).all() and (final > -np.inf).all()):
            raise InputError("the FST is damaged: an arc has an impossible target, label or cost")
    source = np.repeat(np.arange(header.num_states, dtype=np.int32), counts)
    return Grammar(header.start, final, source, arcs["target"], arcs["output"], arcs["cost"])


def _vector_body(body: bytes, header: Header) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state is its final cost, a 64-bit count and that many arcs."""
    words = np.frombuffer(body, "<i4", len(body) // 4)
    view, position, positions = words.data.cast("B").cast("i"), 0, []
    for _ in range(header.num_states):
        if position + 3 > len(view) or view[position + 1] < 0:
            raise cut_off()
        positions.append(position)
        position += 3 + 4 * view[position + 1]
    if position > len(view):
        raise cut_off()
    states = np.array(positions, np.int64)
    counts = words[states + 1]
    return words[states].view("<f4"), counts, words[ranges(states + 3, 4 * counts)].view(_ARC)


def _const_body(body: bytes, header: Header, body_offset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the states, then all the arcs; in an aligned file each starts on a multiple of 16."""
    states_at = -body_offset % 16 if header.aligned else 0
    arcs_at = states_at + header.num_states * _CONST_STATE.itemsize
    arcs_at += -(body_offset + arcs_at) % 16 if header.aligned else 0
    if not arcs_at <= arcs_at + header.num_arcs * _ARC.itemsize <= len(body):
        raise cut_off()
    states = np.frombuffer(body, _CONST_STATE, header.num_states, states_at)
    counts = states["count"].astype(np.int64)
    if not np.array_equal(offsets_of(counts), np.append(states["first"], header.num_arcs)):
        raise InputError("the FST is damaged: its states do not account for its arcs")
    return states["final"], counts, np.frombuffer(body, _ARC, header.num_arcs, arcs_at)


def _take_string(cursor: Cursor) -> str:
    (length,) = cursor.unpack("<i")
    if not 0 <= length < 1 << 16:
        raise InputError(f"the header is damaged: it has a name of {length} bytes")
    return cursor.take(length).decode(errors="replace")


def _skip_symbol_table(cursor: Cursor) -> None:
    cursor.take(4)
    _take_string(cursor)
    for _ in range(cursor.unpack("<qq")[1]):
        _take_string(cursor)
        cursor.take(8)
