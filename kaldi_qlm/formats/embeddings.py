"""Word vectors: GloVe's text, and word2vec's text and binary files."""

import codecs
import io
import re
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from typing import cast

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.cursor import Cursor
from kaldi_qlm.formats.streams import Location, open_input

# Several times the width of the widest models' tables.
MOST_DIMENSIONS = 65_536

# The place in the file, the word, and its numbers as text or as an array.
_Record = tuple[str, bytes, bytes | np.ndarray]

_HEADER = re.compile(rb"(\d{1,30})\s+([1-9]\d{0,30})")
_SPACE = re.compile(rb" ")
_NUMBER = re.compile(rb"[-+]?\.?\d[-+.\de]*")
# Text has no such bytes, and a few raw floats are sure to.
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_REMEDY = "give a whole GloVe or word2vec file"


def read_embeddings(
    location: Location, first: int, wanted: Container[str] = (), lower: bool = True
) -> dict[str, np.ndarray]:
    """The `first` words of the file, which by custom are the commonest, and any later ones that are `wanted`.

    With `lower`, words are put in lower case. Of several that then agree, the earliest counts.
    """
    vectors: dict[str, np.ndarray] = {}
    with open_input(location) as stream, located(location):
        count, dimensions, records = _open(cast(io.BufferedReader, stream))
        seen = 0
        for seen, (place, spelling, numbers) in enumerate(records, 1):
            word = spelling.decode(errors="replace")
            word = word.lower() if lower else word
            if word not in vectors and (seen <= first or word in wanted):
                with located(place):
                    if (vector := _vector(numbers, dimensions)) is not None:
                        vectors[word] = vector
    # Only now, since a command that fails gives too few words too, and its own message says more.
    if count not in (None, seen):
        raise InputError(f"{location}: its header promises {count} words, and it has {seen}; {_REMEDY}")
    if not seen:
        raise InputError(f"{location}: there are no vectors in it; {_REMEDY}")
    return vectors


def _open(stream: io.BufferedReader) -> tuple[int | None, int, Iterator[_Record]]:
    """How many words the header promises if there is one, their dimensions, and the records."""
    lines = _lines(stream)
    number, line = next(lines, (0, b""))
    if not line:
        return None, 0, iter(())
    if b"\0" in line:
        raise InputError("this is neither UTF-8 text nor a word2vec file with its header; convert it to one")
    header = _HEADER.fullmatch(line)
    dimensions = int(header[2]) if header else len(line.split()) - 1
    if not dimensions:
        raise InputError(f"line {number}: a word and its numbers were expected, with spaces between them; {_REMEDY}")
    if dimensions > MOST_DIMENSIONS:
        raise InputError(f"line {number}: {dimensions} dimensions are more than {MOST_DIMENSIONS}; {_REMEDY}")
    if not header:
        return None, dimensions, _text_records(chain([(number, line)], lines))
    is_binary = _CONTROL.search(stream.peek())
    return int(header[1]), dimensions, _binary_records(stream, dimensions) if is_binary else _text_records(lines)


def _lines(stream: io.BufferedReader) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank, with their numbers. Bytes, since word2vec cuts long words off inside a character."""
    for number, line in enumerate(chain.from_iterable(map(bytes.splitlines, stream)), 1):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _text_records(lines: Iterable[tuple[int, bytes]]) -> Iterator[_Record]:
    for number, line in lines:
        word, *numbers = line.split(maxsplit=1)
        yield f"line {number}", word, b"".join(numbers)


def _binary_records(stream: io.BufferedReader, dimensions: int) -> Iterator[_Record]:
    cursor, number = Cursor(stream), 0
    while word := cursor.take_through(_SPACE):
        number += 1
        if len(cursor.peek(4 * dimensions)) < 4 * dimensions:
            raise InputError(f"word {number}: the file is cut off here; {_REMEDY}")
        yield f"word {number}", word.strip(), np.frombuffer(cursor.take(4 * dimensions), "<f4")


def _vector(numbers: bytes | np.ndarray, dimensions: int) -> np.ndarray | None:
    """None for a word with spaces in it, such as GloVe's `. . .`, which no text can hold."""
    if isinstance(numbers, bytes):
        fields = numbers.split()
        if len(fields) > dimensions and not _NUMBER.fullmatch(fields[-dimensions - 1]):
            return None
        if len(fields) != dimensions:
            raise InputError(f"the vector has {len(fields)} numbers, and the file's have {dimensions}; {_REMEDY}")
        try:
            # A number too large for a float becomes infinite.
            with np.errstate(over="ignore"):
                numbers = np.array([*map(float, fields)], np.float32)
        except ValueError as error:
            raise InputError(f"{error}; {_REMEDY}") from None
    if not np.isfinite(numbers).all():
        raise InputError("the vector is not finite; remove this word")
    return numbers
