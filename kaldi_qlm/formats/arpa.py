"""ARPA files, as SRILM, IRSTLM and KenLM write them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.decimals import NEWLINE, is_space, read_float, skip_blanks
from kaldi_qlm.formats.streams import Location, open_output, open_text, split_fields, whole_lines
from kaldi_qlm.jit import kernel
from kaldi_qlm.numbering import ABSENT, Numbering

_LINES_AT_ONCE = 50_000
_CHARACTERS_AT_ONCE = 1 << 22
_HASH_FACTOR = np.uint64(0x9FB21C651E98DF25)
# IRSTLM's own forms look like ARPA, but their numbers mean something else.
_IRSTLM_FORMS = "iARPA", "qARPA"


@dataclass(frozen=True)
class Ngrams:
    """For each order: its n-grams, as rows of indices into `symbols`; and their two log10 weights."""

    symbols: list[str]
    sections: list[tuple[np.ndarray, np.ndarray]]


def read_arpa(location: Location) -> Ngrams:
    """As in Kaldi, an n-gram with a symbol that is no unigram is left out."""
    reader = _Reader()
    with open_text(location, "for a binary model of KenLM or IRSTLM, give its ARPA file") as text, located(location):
        while block := whole_lines(text, _CHARACTERS_AT_ONCE):
            reader.read(block.encode() + b"\n" * (block[-1] != "\n"))
        return reader.ngrams()


class _Reader:
    """A kernel takes each run of n-grams, and stops at the other lines for `_take_line`."""

    def __init__(self) -> None:
        self._lines_read, self._started, self._ended = 0, False, False
        self._symbols: list[bytes] = []
        self._sections: list[list[tuple[np.ndarray, np.ndarray]]] = []
        self._numbering: Numbering | None = None

    def read(self, block: bytes) -> None:
        at, lines = 0, block.count(b"\n")
        while at < len(block) and not self._ended:
            if order := len(self._sections):
                at = self._take_ngrams(block, at, order, min(lines, len(block) // order))
            if at < len(block):
                line = block[at : block.index(b"\n", at) + 1]
                if not self._take_line(fields := split_fields(line.decode())):
                    number = self._lines_read + block.count(b"\n", 0, at) + 1
                    raise InputError(f"line {number}: '{' '.join(fields)[:80]}' does not belong here")
                at += len(line)
        self._lines_read += lines

    def ngrams(self) -> Ngrams:
        if not self._started:
            raise InputError("this is not an ARPA file: it has no \\data\\ line")
        # The counts are not held against the sections: recipes strip <unk> with grep and leave them as they were.
        if not self._ended or not self._sections:
            raise InputError("the file is cut off: it has no \\end\\ line behind its n-grams")
        symbols = [symbol.decode() for symbol in dict.fromkeys(self._symbols)]
        return Ngrams(symbols, [_joined(parts) for parts in self._sections])

    def _take_ngrams(self, block: bytes, at: int, order: int, most: int) -> int:
        hashes, weights, end = _parse(np.frombuffer(block, np.uint8), at, order, most)
        if self._numbering:
            rows = self._numbering.find(hashes)
            known = (rows != ABSENT).all(axis=1)
            self._sections[-1].append((rows[known], weights[known]))
        else:
            self._symbols += [fields[1] for line in block[at:end].split(b"\n") if (fields := line.split())]
            self._sections[-1].append((hashes, weights))
        return end

    def _take_line(self, fields: list[str]) -> bool:
        if not self._started:
            if fields[:1] and fields[0] in _IRSTLM_FORMS:
                raise InputError(f"this is IRSTLM's {fields[0]} form; make ARPA of it with compile-lm --text=yes")
            self._started = fields == ["\\data\\"]
            return True
        if fields not in (["\\end\\"], [f"\\{len(self._sections) + 1}-grams:"]):
            return not self._sections and fields[:1] in ([], ["ngram"])
        if len(self._sections) == 1:
            hashes, weights = _joined(self._sections[0])
            self._numbering = Numbering(hashes.ravel())
            self._sections[0] = [(self._numbering.numbers[:, None], weights)]
        self._ended = fields == ["\\end\\"]
        if not self._ended:
            self._sections.append([])
        return True


def _joined(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    rows, weights = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    return rows, weights


@kernel
def _parse(text: np.ndarray, line: int, order: int, most: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The hashes of each n-gram's symbols, and its weights, up to the first line that is no n-gram of this order."""
    hashes, weights, count = np.zeros((most + 1, order), np.uint64), np.zeros((most + 1, 2)), 0
    while line < len(text):
        at = skip_blanks(text, line)
        if text[at] != NEWLINE:
            weights[count, 0], end = read_float(text, at)
            sound = end > at and is_space(text[end])
            for place in range(order):
                at = end = skip_blanks(text, end)
                code = np.uint64(0)
                while not is_space(text[end]):
                    code, end = (code ^ code >> np.uint64(29) ^ np.uint64(text[end] + 1)) * _HASH_FACTOR, end + 1
                hashes[count, place], sound = code, sound and end > at
            weights[count, 1], end = read_float(text, skip_blanks(text, end))
            at = skip_blanks(text, end)
            if not (sound and text[at] == NEWLINE and weights[count, 0] + weights[count, 1] < math.inf):
                break
            count += 1
        line = at + 1
    return hashes[:count], weights[:count], line


def write_arpa(
    location: Location, counts: Sequence[int], sections: Iterable[tuple[Sequence[str], np.ndarray, np.ndarray]]
) -> None:
    """A section is an order's n-grams, their probabilities and their back-off weights, not as logarithms."""
    with open_output(location) as stream:
        stream.write("".join(["\\data\\\n", *(f"ngram {n}={size}\n" for n, size in enumerate(counts, 1))]).encode())
        for order, (names, *columns) in enumerate(sections, 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            weights = np.log10(np.maximum(columns, 1e-99))
            for at in range(0, len(names), _LINES_AT_ONCE):
                rows = zip(names[at : at + _LINES_AT_ONCE], *weights[:, at : at + _LINES_AT_ONCE].tolist(), strict=True)
                lines = [f"{p:.6f}\t{name}\t{back:.6f}\n" if back else f"{p:.6f}\t{name}\n" for name, p, back in rows]
                stream.write("".join(lines).encode())
        stream.write(b"\n\\end\\\n")
