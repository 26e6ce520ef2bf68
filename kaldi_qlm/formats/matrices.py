"""One of Kaldi's matrices or vectors of floats: binary, compressed or text."""

import math
import re
import struct
from itertools import pairwise

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.cursor import Cursor, cut_off

# The type of the values, and the number of axes.
_PLAIN = {b"\0BFM ": ("<f4", 2), b"\0BDM ": ("<f8", 2), b"\0BFV ": ("<f4", 1), b"\0BDV ": ("<f8", 1)}
_EVENLY_COMPRESSED = {b"\0BCM2 ": "<u2", b"\0BCM3 ": "u1"}
_COMPRESSED_BY_QUARTILES = b"\0BCM "
# The codes of a column's least value, its lower and upper quartiles, and its greatest value.
_QUARTILE_CODES = 0, 64, 192, 255
_CLOSING_BRACKET = re.compile(rb"\]")
_LONGEST_INDENT = 64
_DAMAGED = "the matrix's header is damaged; make the file again"


def decode_matrix(cursor: Cursor) -> np.ndarray:
    """In float32, as Kaldi computes. A value too large for that becomes infinite."""
    head = cursor.peek(6)
    with np.errstate(over="ignore", invalid="ignore"):
        if head[:5] in _PLAIN:
            dtype, axes = _PLAIN[cursor.take(5)]
            sized = cursor.unpack("<" + "bi" * axes)
            if set(sized[::2]) != {4}:
                raise InputError(_DAMAGED)
            return _take(cursor, dtype, *sized[1::2]).astype(np.float32)
        if head in _EVENLY_COMPRESSED:
            tag, least, span, rows, columns = cursor.unpack("<6sffii")
            return _spread(_take(cursor, _EVENLY_COMPRESSED[tag], rows, columns), least, span)
        if head[:5] == _COMPRESSED_BY_QUARTILES:
            _, least, span, rows, columns = cursor.unpack("<5sffii")
            quartiles = _spread(_take(cursor, "<u2", columns, 4), least, span).T
            return _between(quartiles, _take(cursor, "u1", columns, rows).T.astype(np.float32, order="C"))
        if cursor.peek(_LONGEST_INDENT).lstrip().startswith(b"["):
            return _decode_text(cursor).astype(np.float32)
    if len(head) < 6:
        raise cut_off()
    raise InputError("this is not a Kaldi matrix or vector of floats; for a script file, put scp: before its name")


def encode_matrix(values: np.ndarray, text: bool) -> bytes:
    if text:
        # Kaldi starts a matrix, even of one row, on a new line.
        row = ("\n  " if values.ndim == 2 else " ") + "%.9g " * values.shape[-1]
        return f" [{row * math.prod(values.shape[:-1]) % tuple(values.ravel().tolist())}]\n".encode()
    sizes = (struct.pack("<bi", 4, size) for size in values.shape)
    return b"".join([b"\0BFM " if values.ndim == 2 else b"\0BFV ", *sizes, np.asarray(values, "<f4").tobytes()])


def _take(cursor: Cursor, dtype: str, *shape: int) -> np.ndarray:
    if min(shape) < 0:
        raise InputError(_DAMAGED)
    return np.frombuffer(cursor.take(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def _spread(codes: np.ndarray, least: float, span: float) -> np.ndarray:
    return least + codes * np.float32(span / np.iinfo(codes.dtype).max)


def _between(quartiles: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Straight lines from each quartile to the next."""
    values = quartiles[0]
    for (low, high), rise in zip(pairwise(_QUARTILE_CODES), np.diff(quartiles, axis=0), strict=True):
        values = values + (codes.clip(low, high) - low) * (rise / (high - low))
    return values


def _decode_text(cursor: Cursor) -> np.ndarray:
    if not (text := cursor.take_through(_CLOSING_BRACKET)):
        raise cut_off()
    lines = text.lstrip()[1:-1].splitlines()
    rows = [fields for line in lines if (fields := line.split())]
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(f"row {number} has {len(row)} numbers, and row 1 has {len(rows[0])}; make them agree")
    try:
        values = np.array(rows, float)
    except ValueError as error:
        raise InputError(f"only numbers may stand between the brackets ({error})") from None
    return values.ravel() if len(lines) == 1 else values
