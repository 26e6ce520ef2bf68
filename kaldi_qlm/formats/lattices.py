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
    """Each arc as a chain whose first link has its word and its costs. A final weight's last link has no frame."""
    is_final, frames = lattice.label == END, lattice.alignment_length
    links = np.where(is_final, frames + 1, np.maximum(frames, 1))
    ends = np.cumsum(links, dtype=np.int32)
    first, last = ends - links, ends - 1
    arc = np.repeat(np.arange(lattice.num_arcs, dtype=np.int32), links)
    # A link that is not its arc's last leads to a new state, which the next link leaves.
    target = np.arange(lattice.num_states, lattice.num_states + len(arc), dtype=np.int32) - arc
    source, num_states = target - 1, lattice.num_states + len(arc) - lattice.num_arcs
    source[first], target[last] = lattice.source, np.where(is_final, num_states, lattice.target)
    label, graph, acoustic = (np.zeros(len(arc), kind) for kind in (np.int32, np.float32, np.float32))
    label[first], label[last[is_final]] = np.maximum(lattice.label, EPSILON), END
    graph[first], acoustic[first] = lattice.graph, lattice.acoustic
    step = np.arange(len(arc), dtype=np.int32) - first[arc]
    alignment = lattice.alignment_start[arc] + step, (step < frames[arc]).astype(np.int32)

    order = np.concatenate([first, np.flatnonzero(step)])
    columns = source, target, label, graph, acoustic, np.empty((len(arc), 0), np.float32), *alignment
    fields: list = [*(column[order] for column in columns), lattice.alignment_pool]
    return Lattice(num_states, lattice.start, *fields)
