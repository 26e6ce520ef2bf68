"""ARPA files, as SRILM, IRSTLM and KenLM write them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import Location, open_output, read_fields

_LINES_AT_ONCE = 50_000

# For each order, each n-gram's log10 probability and log10 back-off weight.
Ngrams = list[dict[tuple[str, ...], tuple[float, float]]]


def read_arpa(location: Location) -> Ngrams:
    lines = read_fields(location)
    if not any(fields == ["\\data\\"] for _, fields in lines):
        raise InputError(f"{location}: this is not an ARPA file: it has no \\data\\ line")
    ngrams: Ngrams = []
    ended = False
    for number, fields in lines:
        order = len(ngrams)
        try:
            if fields == ["\\end\\"] or ended:
                ended = True
            elif fields == [f"\\{order + 1}-grams:"]:
                ngrams.append({})
            elif not order and fields[0] == "ngram":
                continue
            elif order and order < len(fields) <= order + 2:
                weights = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
                if not sum(weights) < math.inf:
                    raise ValueError
                ngrams[-1][tuple(fields[1 : order + 1])] = weights
            else:
                raise ValueError
        except ValueError:
            raise InputError(f"{location}: line {number}: '{' '.join(fields)[:80]}' does not belong here") from None
    # The counts are not held against the sections: recipes strip <unk> with grep and leave them as they were.
    if not ended or not ngrams:
        raise InputError(f"{location}: the file is cut off: it has no \\end\\ line behind its n-grams")
    return ngrams


def write_arpa(
    location: Location, counts: Sequence[int], sections: Iterable[tuple[Sequence[str], np.ndarray, np.ndarray]]
) -> None:
    """A section is an order's n-grams, their probabilities and their back-off weights, not as logarithms."""
    with open_output(location) as stream:
        stream.write("".join(["\\data\\\n", *(f"ngram {n}={count}\n" for n, count in enumerate(counts, 1))]).encode())
        for order, (names, *columns) in enumerate(sections, 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            weights = np.log10(np.maximum(columns, 1e-99))
            for at in range(0, len(names), _LINES_AT_ONCE):
                rows = zip(names[at : at + _LINES_AT_ONCE], *weights[:, at : at + _LINES_AT_ONCE].tolist(), strict=True)
                lines = [f"{p:.6f}\t{name}\t{back:.6f}\n" if back else f"{p:.6f}\t{name}\n" for name, p, back in rows]
                stream.write("".join(lines).encode())
        stream.write(b"\n\\end\\\n")
