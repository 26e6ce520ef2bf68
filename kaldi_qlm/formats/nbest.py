"""N-best lists, as an archive of linear lattices or as the tables of `nbest-to-linear`.

In both, the hypotheses of `utterance` have the keys `utterance-1`, `utterance-2`, …
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby, zip_longest
from typing import Any, TypeVar

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.lattices import Utterance, read_lattices, write_lattices
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.tables import read_table, table_writer
from kaldi_qlm.formats.vectors import decode_float, decode_integers, encode_float, encode_integers
from kaldi_qlm.lattice import Hypothesis, Lattice, best_path

Record = TypeVar("Record")
NbestList = tuple[str, list[Hypothesis]]

_RANKED_KEY = re.compile(r"(.+)-([1-9]\d*)")


def read_nbest(specifier: Location) -> Iterator[NbestList]:
    """Stream (utterance, hypotheses) from what `lattice-to-nbest` writes."""

    def hypotheses() -> Iterator[tuple[str, Hypothesis]]:
        for key, lattice in read_lattices(specifier):
            with located(f"{specifier}: utterance {key}"):
                if not is_linear(lattice):
                    raise InputError("the lattice has several paths, so this is not an N-best list")
                yield key, best_path(lattice)

    return by_utterance(hypotheses(), specifier)


def write_nbest(specifier: Location, lists: Iterable[NbestList]) -> None:
    write_lattices(specifier, ((key, hypothesis.as_lattice()) for key, hypothesis in _ranked(lists)))


def read_nbest_tables(
    words: Location, graph_costs: Location, acoustic_costs: Location, alignments: Location | None = None
) -> Iterator[NbestList]:
    """Stream (utterance, hypotheses) from what `nbest-to-linear` writes. The tables are in one order."""
    columns: list[tuple[Location, Callable]] = [(words, decode_integers), (graph_costs, decode_float)]
    columns += [(acoustic_costs, decode_float), *([(alignments, decode_integers)] if alignments else [])]

    def hypotheses() -> Iterator[tuple[str, Hypothesis]]:
        for row in zip_longest(*(read_table(*column) for column in columns), fillvalue=("nothing more", None)):
            key = row[0][0]
            for (location, _), (other, _) in zip(columns, row, strict=True):
                if other != key:
                    raise InputError(f"{location}: it has {other} where {words} has {key}; the tables must match")
            values: list[Any] = [value for _, value in row]
            if not all(0 < word < 2**31 for word in values[0]):
                raise InputError(f"{words}: utterance {key}: words must be labels from words.txt, above 0")
            yield key, Hypothesis(values[0], values[1], values[2], values[3] if alignments else [])

    return by_utterance(hypotheses(), words)


def write_nbest_tables(
    lists: Iterable[NbestList],
    words: Location,
    graph_costs: Location,
    acoustic_costs: Location,
    alignments: Location | None = None,
) -> None:
    columns: dict[str, tuple[Location | None, Callable]] = {
        "words": (words, encode_integers),
        "graph": (graph_costs, encode_float),
        "acoustic": (acoustic_costs, encode_float),
        "transition_ids": (alignments, encode_integers),
    }
    with ExitStack() as stack:
        writers = {
            field: stack.enter_context(table_writer(location, encode))
            for field, (location, encode) in columns.items()
            if location
        }
        for key, hypothesis in _ranked(lists):
            for field, write in writers.items():
                write(key, getattr(hypothesis, field))


def by_utterance(records: Iterable[tuple[str, Record]], name: Location) -> Iterator[tuple[str, list[Record]]]:
    """Each utterance's records by rank. They may come in any order, but must come together."""

    def split(key: str) -> tuple[str, int]:
        if not (match := _RANKED_KEY.fullmatch(key)):
            raise InputError(f"{name}: the key '{key}' does not end in a rank, as in '{key}-1'")
        return match[1], int(match[2])

    seen = set()
    for utterance, group in groupby(((*split(key), record) for key, record in records), lambda row: row[0]):
        if utterance in seen:
            raise InputError(f"{name}: the hypotheses of {utterance} are not together; sort the list by key")
        seen.add(utterance)
        yield utterance, [record for _, _, record in sorted(group, key=lambda row: row[1])]


def is_linear(lattice: Lattice) -> bool:
    return bool((lattice.source[1:] != lattice.source[:-1]).all())


def could_be_hypothesis(key: str, lattice: Lattice) -> bool:
    return bool(_RANKED_KEY.fullmatch(key)) and is_linear(lattice)


def are_hypotheses(records: list[Utterance]) -> bool | None:
    """Whether linear lattices with ranked keys are N-best lists; None if they could as well be utterances.

    The hypotheses of one utterance have the same number of frames, which different utterances do not.
    """
    frames: dict[str, list[int]] = {}
    for key, lattice in records:
        frames.setdefault(key.rpartition("-")[0], []).append(int(lattice.alignment_length.sum()))
    if any(len(set(counts)) > 1 for counts in frames.values()):
        return False
    return any(len(counts) > 1 and counts[0] for counts in frames.values()) or None


def _ranked(lists: Iterable[NbestList]) -> Iterator[tuple[str, Hypothesis]]:
    for utterance, hypotheses in lists:
        for rank, hypothesis in enumerate(hypotheses, 1):
            yield f"{utterance}-{rank}", hypothesis
