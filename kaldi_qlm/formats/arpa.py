"""ARPA files, as SRILM, IRSTLM and KenLM write them."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import Location, open_output, read_fields

_LINES_AT_ONCE = 50_000


@dataclass(frozen=True)
class Ngrams:
    """For each order: its n-grams, as rows of indices into `symbols`; and their two log10 weights."""

    symbols: list[str]
    sections: list[tuple[np.ndarray, np.ndarray]]


def read_arpa(location: Location) -> Ngrams:
    lines = read_fields(location)
    if not any(fields == ["\\data\\"] for _, fields in lines):
        raise InputError(f"{location}: this is not an ARPA file: it has no \\data\\ line")
    indices: dict[str, int] = defaultdict(count().__next__)
    sections: list[tuple[array, array]] = []
    order, ended = 0, False
    for number, fields in lines:
        try:
            if order < len(fields) <= order + 2 and order and not ended:
                pair = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
                if not pair[0] + pair[1] < math.inf:
                    raise ValueError
                sections[-1][0].extend(map(indices.__getitem__, fields[1 : order + 1]))
                sections[-1][1].extend(pair)
            elif fields == ["\\end\\"] or ended:
                ended = True
            elif fields == [f"\\{order + 1}-grams:"]:
                sections.append((array("i"), array("d")))
                order += 1
            elif order or fields[0] != "ngram":
                raise ValueError
        except ValueError:
            raise InputError(f"{location}: line {number}: '{' '.join(fields)[:80]}' does not belong here") from None
    # The counts are not held against the sections: recipes strip <unk> with grep and leave them as they were.
    if not ended or not sections:
        raise InputError(f"{location}: the file is cut off: it has no \\end\\ line behind its n-grams")
    shaped = [(np.reshape(rows, (-1, n)), np.reshape(pairs, (-1, 2))) for n, (rows, pairs) in enumerate(sections, 1)]
    return Ngrams([*indices], shaped)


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
