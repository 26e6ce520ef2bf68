"""Word vectors: GloVe's text, and word2vec's text and binary files."""

import codecs
import io
import re
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from typing import cast

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.streams import Location, open_input

# The place in the file, the word, and its numbers as text or as an array.
_Record = tuple[str, bytes, bytes | np.ndarray]

_HEADER = re.compile(rb"\s*(\d+)\s+([1-9]\d*)\s*")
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
            # word2vec cuts long words off, even inside a character.
            word = spelling.decode(errors="replace")
            word = word.lower() if lower else word
            if word not in vectors and (seen <= first or word in wanted):
                with located(place):
                    if (vector := _vector(numbers, dimensions)) is not None:
                        vectors[word] = vector
        if count not in (None, seen):
            raise InputError(f"its header promises {count} words, and it has {seen}; {_REMEDY}")
        if not vectors:
            raise InputError(f"there are no vectors in it; {_REMEDY}")
    return vectors


def _open(stream: io.BufferedReader) -> tuple[int | None, int, Iterator[_Record]]:
    """How many words the header promises if there is one, their dimensions, and the records."""
    line = stream.readline().removeprefix(codecs.BOM_UTF8)
    if not (header := _HEADER.fullmatch(line)):
        if len(line.split()) < 2:
            raise InputError(f"line 1: a word and its numbers were expected; {_REMEDY}")
        return None, len(line.split()) - 1, _text_records(chain([line], stream), 1)
    count, dimensions = map(int, header.groups())
    is_binary = _CONTROL.search(stream.peek())
    return count, dimensions, _binary_records(stream, dimensions) if is_binary else _text_records(stream, 2)


def _text_records(lines: Iterable[bytes], first_number: int) -> Iterator[_Record]:
    for number, line in enumerate(lines, first_number):
        if fields := line.split(maxsplit=1):
            yield f"line {number}", fields[0], b"".join(fields[1:])


def _binary_records(stream: io.BufferedReader, dimensions: int) -> Iterator[_Record]:
    number = 0
    while word := b"".join(iter(lambda: stream.read(1).strip(b" "), b"")).strip():
        number += 1
        raw = stream.read(4 * dimensions)
        if len(raw) < 4 * dimensions:
            raise InputError(f"word {number}: the file is cut off here; {_REMEDY}")
        yield f"word {number}", word, np.frombuffer(raw, "<f4")


def _vector(numbers: bytes | np.ndarray, dimensions: int) -> np.ndarray | None:
    """None for a word with spaces in it, such as GloVe's `. . .`, which no text can hold."""
    if isinstance(numbers, bytes):
        fields = numbers.split()
        if len(fields) > dimensions and not _NUMBER.fullmatch(fields[-dimensions - 1]):
            return None
        if len(fields) != dimensions:
            raise InputError(f"the vector has {len(fields)} numbers, and the file's have {dimensions}; {_REMEDY}")
        try:
            numbers = np.array([*map(float, fields)], np.float32)
        except ValueError as error:
            raise InputError(f"{error}; {_REMEDY}") from None
    if not np.isfinite(numbers).all():
        raise InputError("the vector is not finite; remove this word")
    return numbers
