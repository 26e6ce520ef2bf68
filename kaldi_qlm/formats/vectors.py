"""Tables of integer vectors and single floats, in binary or text."""

import re
import struct

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.cursor import Cursor, lone_returns

_BINARY = b"\0B"
_LINE_END = re.compile(rb"\n")
# Kaldi writes each number of an integer vector behind a byte that gives its size.
_SIZED_INTEGER = np.dtype([("size", "i1"), ("value", "<i4")])


def decode_integers(cursor: Cursor) -> list[int]:
    if cursor.peek(2) != _BINARY:
        values = _numbers_of_line(cursor, int)
        if max(map(abs, values), default=0) >= 2**31:
            raise InputError("a number is too large for Kaldi's integers")
        return values
    _, size, count = cursor.unpack("<2sbi")
    if size != 4 or count < 0:
        raise InputError("this is not a vector of integers")
    return np.frombuffer(cursor.take(5 * count), _SIZED_INTEGER)["value"].tolist()


def encode_integers(values: list[int], text: bool) -> bytes:
    if text:
        return "".join(f"{value} " for value in values).encode() + b"\n"
    return _BINARY + np.array([(4, value) for value in [len(values), *values]], _SIZED_INTEGER).tobytes()


def decode_float(cursor: Cursor) -> float:
    if cursor.peek(2) != _BINARY:
        values = _numbers_of_line(cursor, float)
        if len(values) != 1:
            raise InputError(f"one number was expected, and there are {len(values)}")
        return values[0]
    return cursor.unpack("<d" if cursor.take(3)[2] == 8 else "<f")[0]


def encode_float(value: float, text: bool) -> bytes:
    return f"{value:.9g} \n".encode() if text else _BINARY + struct.pack("<bf", 4, value)


def _numbers_of_line(cursor: Cursor, kind: type) -> list:
    line = cursor.take_through(_LINE_END) or cursor.take_rest()
    if b"\r" in line.rstrip():
        raise lone_returns()
    try:
        return [kind(field) for field in line.split()]
    except ValueError:
        raise InputError(f"numbers were expected, not '{line.decode(errors='replace').strip()[:60]}'") from None
