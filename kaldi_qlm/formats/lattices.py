"""Archives of lattices."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from kaldi_qlm.formats.cursor import Cursor
from kaldi_qlm.formats.lattice_binary import decode_binary, encode_binary
from kaldi_qlm.formats.lattice_text import decode_text, encode_text
from kaldi_qlm.formats.openfst import MAGIC
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.tables import read_table, table_writer
from kaldi_qlm.lattice import END, EPSILON, Lattice
from kaldi_qlm.lattice.core import Arc, Final

Utterance = tuple[str, Lattice]


def read_lattices(specifier: Location) -> Iterator[Utterance]:
    """Stream (key, lattice) from a table of CompactLattices or Lattices, binary or text, gzipped or not."""
    return read_table(specifier, _decode)


def write_lattices(specifier: Location, lattices: Iterable[Utterance], compact: bool = True) -> None:
    """Write CompactLattices, or Lattices unless `compact`."""
    with lattice_writer(specifier, compact) as write:
        for key, lattice in lattices:
            write(key, lattice)


def lattice_writer(specifier: Location, compact: bool = True) -> AbstractContextManager[Callable[[str, Lattice], None]]:
    """Gives `write(key, lattice)`."""

    def encode(lattice: Lattice, text: bool) -> bytes:
        return (encode_text if text else encode_binary)(lattice if compact else _one_frame_per_arc(lattice), compact)

    return table_writer(specifier, encode)


def _decode(cursor: Cursor) -> Lattice:
    return decode_binary(cursor) if cursor.peek(1) == MAGIC[:1] else decode_text(cursor)


def _one_frame_per_arc(lattice: Lattice) -> Lattice:
    """Each arc as a chain whose first link has its word and its costs."""
    arcs: list[Arc] = []
    finals: list[Final] = []
    unused = lattice.num_states
    for arc, alignment in enumerate(lattice.alignments(np.arange(lattice.num_arcs))):
        state, label = int(lattice.source[arc]), int(lattice.label[arc])
        costs = float(lattice.graph[arc]), float(lattice.acoustic[arc])
        frames = [[transition_id] for transition_id in alignment.tolist()]
        last_link = [] if label == END or not frames else frames.pop()
        word = max(label, EPSILON)
        for frame in frames:
            arcs.append((state, unused, word, *costs, frame))
            state, unused, word, costs = unused, unused + 1, EPSILON, (0.0, 0.0)
        if label == END:
            finals.append((state, *costs, []))
        else:
            arcs.append((state, int(lattice.target[arc]), word, *costs, last_link))
    return Lattice.from_arcs(arcs, finals, lattice.start)
