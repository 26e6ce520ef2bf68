"""The header of OpenFst's binary files, which lattices and grammars share."""

import struct
from dataclasses import dataclass

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.cursor import Cursor

MAGIC = b"\xd6\xfd\xb2\x7e"

_HEADER_FIELDS = "<iiQqqq"  # version, flags, properties, start, states, arcs
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
# Readers trust these bits, so claim no more than every vector FST has.
_EXPANDED_AND_MUTABLE = 3


@dataclass(frozen=True)
class Header:
    container: str
    arc_type: str
    aligned: bool
    start: int
    num_states: int
    num_arcs: int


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
