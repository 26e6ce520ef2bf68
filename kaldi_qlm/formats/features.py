"""Tables of feature matrices and vectors: binary, compressed or text.

Only kaldiio's codecs are used. Its `load_ark` would unpickle an entry that asks for it, and so run an archive's code.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from types import ModuleType, SimpleNamespace

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import Group
from kaldi_qlm.formats.cursor import Cursor, cut_off
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.tables import read_table, table_writer

_BINARY_TAGS = tuple(b"\0B" + tag for tag in (b"FM ", b"DM ", b"FV ", b"DV ", b"CM ", b"CM2 ", b"CM3 "))
_CLOSING_BRACKET = re.compile(rb"\]")
_LONGEST_INDENT = 64
_FRAMES_BEYOND = 3


def read_features(specifier: Location) -> Iterator[tuple[str, np.ndarray]]:
    """Stream (key, matrix or vector), in float32 as Kaldi computes."""
    return read_table(specifier, _decode, _cut)


def feature_writer(
    specifier: Location, group: Group | None = None
) -> AbstractContextManager[Callable[[str, np.ndarray], None]]:
    """Gives `write(key, features)`."""
    return table_writer(specifier, _encode, group)


def _decode(cursor: Cursor) -> np.ndarray:
    if cursor.peek(6).startswith(_BINARY_TAGS):
        features = _decode_binary(cursor)
    elif cursor.peek(_LONGEST_INDENT).lstrip().startswith(b"["):
        features = _decode_text(cursor)
    elif len(cursor.peek(6)) < 6:
        raise cut_off()
    else:
        raise InputError(
            "this is not a Kaldi matrix or vector of floats; give features, with scp: before a script file"
        )
    # A double too large for a float becomes infinite.
    with np.errstate(over="ignore"):
        return features.astype(np.float32)


def _decode_binary(cursor: Cursor) -> np.ndarray:
    try:
        return _kaldiio().read_matrix_or_vector(SimpleNamespace(read=cursor.take))
    except InputError:
        raise
    except (AssertionError, ValueError):
        raise InputError("the matrix's header is damaged; make the features again") from None


def _decode_text(cursor: Cursor) -> np.ndarray:
    """kaldiio's own text reader fails on CRLF, and on fractions if the first number is whole."""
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
    # Kaldi starts a matrix, even of one row, on a new line.
    return values.ravel() if len(lines) == 1 else values


def _cut(features: np.ndarray, part: str) -> np.ndarray:
    """Rows and perhaps columns, each as `first:last` or `:`. As in Kaldi, the rows may overshoot a little."""
    spans = [re.fullmatch(r"(\d{1,9}):(\d{1,9})|:", span) for span in part.split(",")]
    slices = []
    for span, size, slack in zip(spans, features.shape, (_FRAMES_BEYOND, 0), strict=False):
        first, last = (int(span[1] or 0), int(span[2] or size - 1)) if span else (1, 0)
        if first <= last < size + slack and first < size:
            slices.append(slice(first, last + 1))
    if len(slices) != len(spans):
        raise InputError(f"the range [{part}] does not fit features of the shape {features.shape}")
    return features[tuple(slices)]


def _encode(features: np.ndarray, text: bool) -> bytes:
    stream = io.BytesIO()
    if text:
        _kaldiio().write_array_ascii(stream, features, digit=".9g")
    else:
        _kaldiio().write_array(stream, features)
    return stream.getvalue()


def _kaldiio() -> ModuleType:
    try:
        from kaldiio import matio
    except ImportError:
        raise InputError("this needs kaldiio: pip install kaldiio") from None
    return matio
