"""N-best lists, as an archive of linear lattices or as the tables of `nbest-to-linear`.

In both, the hypotheses of `utterance` have the keys `utterance-1`, `utterance-2`, …
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, TypeVar

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.atomic import together
from kaldi_qlm.formats.cursor import Cursor
from kaldi_qlm.formats.lattices import Utterance, read_lattices, write_lattices
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.tables import read_table, table_writer
from kaldi_qlm.formats.vectors import decode_float, decode_integers, encode_float, encode_integers
from kaldi_qlm.lattice import Hypothesis, Lattice, best_path

Record = TypeVar("Record")
NbestList = tuple[str, list[Hypothesis]]

_RANKED_KEY = re.compile(r"(.+)-([1-9][0-9]{0,8})")
_HYPOTHESES_HELD = 20_000


def read_nbest(specifier: Location) -> Iterator[NbestList]:
    """Stream (utterance, hypotheses) from what `lattice-to-nbest` writes."""

    def hypotheses() -> Iterator[tuple[str, Hypothesis]]:
        for key, lattice in only_linear(read_lattices(specifier), specifier):
            with located(f"{specifier}: utterance {key}"):
                yield key, best_path(lattice)

    return by_utterance(hypotheses(), specifier)


def write_nbest(specifier: Location, lists: Iterable[NbestList]) -> None:
    write_lattices(specifier, ((key, hypothesis.as_lattice()) for key, hypothesis in _ranked(lists)))


def read_nbest_tables(
    words: Location, graph_costs: Location, acoustic_costs: Location, alignments: Location | None = None
) -> Iterator[NbestList]:
    """Stream (utterance, hypotheses) from what `nbest-to-linear` writes."""
    columns = [_Column(graph_costs, decode_float), _Column(acoustic_costs, decode_float)]
    columns += [_Column(alignments, decode_integers)] if alignments else []

    def hypotheses() -> Iterator[tuple[str, Hypothesis]]:
        for key, labels in read_table(words, decode_integers):
            if not all(0 < word < 2**31 - 1 for word in labels):
                raise InputError(f"{words}: utterance {key}: words must be labels from words.txt, above 0")
            graph, acoustic, *ids = (column.take(key) for column in columns)
            yield key, Hypothesis(labels, graph, acoustic, ids[0] if ids else [])
        for column in columns:
            if left := column.first_untaken():
                raise InputError(f"{words}: it lacks {left}, which {column.location} has; the tables must match")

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
    with together() as group, ExitStack() as stack:
        writers = {
            field: stack.enter_context(table_writer(location, encode, group))
            for field, (location, encode) in columns.items()
            if location
        }
        for key, hypothesis in _ranked(lists):
            for field, write in writers.items():
                write(key, getattr(hypothesis, field))


def by_utterance(records: Iterable[tuple[str, Record]], name: Location) -> Iterator[tuple[str, list[Record]]]:
    """Each utterance's records by rank. Lists stream, but once they prove to be mixed, all are held to the end."""
    held: dict[str, dict[int, Record]] = {}
    gone: set[str] = set()
    count, previous, are_mixed = 0, "", False

    def release(utterance: str) -> tuple[str, list[Record]]:
        gone.add(utterance)
        return utterance, [record for _, record in sorted(held.pop(utterance).items())]

    for key, record in records:
        if not (match := _RANKED_KEY.fullmatch(key)):
            raise InputError(f"{name}: the key '{key}' does not end in a rank, as in '{key}-1'")
        utterance, rank = match[1], int(match[2])
        if utterance in gone:
            raise InputError(f"{name}: the hypotheses of {utterance} are far apart; sort the list by key")
        are_mixed |= utterance != previous and utterance in held
        if held.setdefault(utterance, {}).setdefault(rank, record) is not record:
            raise InputError(f"{name}: the key '{key}' comes a second time; keep one of the hypotheses")
        count, previous = count + 1, utterance
        if count > _HYPOTHESES_HELD and len(held) > 1 and not are_mixed:
            count -= len(held[oldest := next(iter(held))])
            yield release(oldest)
    yield from map(release, [*held])


def only_linear(records: Iterable[Utterance], name: Location) -> Iterator[Utterance]:
    for key, lattice in records:
        if not _is_linear(lattice):
            raise InputError(f"{name}: utterance {key}: the lattice has several paths, so this is not an N-best list")
        yield key, lattice


def _is_linear(lattice: Lattice) -> bool:
    return bool((lattice.source[1:] != lattice.source[:-1]).all())


def could_be_hypothesis(key: str, lattice: Lattice) -> bool:
    return bool(_RANKED_KEY.fullmatch(key)) and _is_linear(lattice)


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


class _Column:
    """A table whose records are taken by key. It is read only as far as needed."""

    def __init__(self, location: Location, decode: Callable[[Cursor], Any]) -> None:
        self.location, self._records = location, read_table(location, decode)
        self._ahead: dict[str, Any] = {}

    def take(self, key: str) -> Any:
        while key not in self._ahead:
            if not (record := next(self._records, None)):
                raise InputError(f"{self.location}: it lacks {key}; the tables must have the same keys, each once")
            if record[0] in self._ahead:
                raise InputError(f"{self.location}: the key '{record[0]}' comes a second time; keep one")
            self._ahead[record[0]] = record[1]
        return self._ahead.pop(key)

    def first_untaken(self) -> str | None:
        return next(chain(self._ahead, (key for key, _ in self._records)), None)
