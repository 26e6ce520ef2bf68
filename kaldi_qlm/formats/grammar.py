"""Grammars such as G.fst. A file's arcs are used where they lie, so that the jobs on a machine share one copy."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.cursor import Cursor, cut_off
from kaldi_qlm.formats.openfst import Header, decode_header
from kaldi_qlm.formats.streams import open_input
from kaldi_qlm.jit import kernel
from kaldi_qlm.ragged import offsets_of, ranges

# An arc is four 32-bit words: the input label, and these.
ARC, LABEL, COST, TARGET = 4, 1, 2, 3
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("count", "<u4"), ("epsilons", "<u8")])


@dataclass(frozen=True)
class Grammar:
    """A weighted acceptor: the output side of an FST. A state's `count` arcs begin at `words[first]`.

    They lie inside `words`, but nothing in them has been checked.
    """

    start: int
    final: np.ndarray
    first: np.ndarray
    count: np.ndarray
    words: np.ndarray

    @classmethod
    def from_arcs(
        cls, start: int, final: np.ndarray, source: np.ndarray, label: np.ndarray, cost: np.ndarray, target: np.ndarray
    ) -> "Grammar":
        """Each state's arcs are sorted by label."""
        order = np.argsort(source.astype(np.int64) * 2**31 + label, kind="stable")
        columns = label, label, cost.astype(np.float32, copy=False).view(np.int32), target
        words = np.stack(columns, axis=1, dtype=np.int32).take(order, axis=0).ravel()
        # As a file's are, so that kernels are compiled for one kind of array.
        words.flags.writeable = False
        count = np.bincount(source, minlength=len(final))
        return cls(start, final.astype(np.float32), ARC * offsets_of(count)[:-1], count.astype(np.int32), words)

    def sorted(self, epsilon: int) -> "Grammar":
        """A sorted copy, in which the label `epsilon` has become 0."""
        source = np.repeat(np.arange(len(self.count)), self.count)
        arcs = self.words[ranges(self.first, ARC * self.count.astype(np.int64))].reshape(-1, ARC)
        label = np.where(arcs[:, LABEL] == epsilon, 0, arcs[:, LABEL])
        return self.from_arcs(self.start, self.final, source, label, arcs[:, COST].view(np.float32), arcs[:, TARGET])


def read_grammar(path: Path) -> Grammar:
    """A vector or const FST with tropical weights."""
    with open_input(path) as stream, located(path):
        is_plain = stream.seekable()
        unpacked = b"" if is_plain else stream.read()
        source = stream if is_plain else io.BytesIO(unpacked)
        header = decode_header(cursor := Cursor(source))
        if header.arc_type != "standard" or header.container not in ("vector", "const"):
            raise InputError(
                f"this is a '{header.container}' FST of '{header.arc_type}' arcs; "
                "a vector or const FST of standard arcs is needed"
            )
        if header.start < 0:
            raise InputError("the FST is empty")
        content = np.asarray(np.memmap(path, np.uint8, "r")) if is_plain else np.frombuffer(unpacked, np.uint8)
        at = source.tell() - len(cursor.data) + cursor.position
        return (_vector_body if header.container == "vector" else _const_body)(content, at, header)


def _vector_body(content: np.ndarray, at: int, header: Header) -> Grammar:
    """Each state is its final cost, a 64-bit count and that many arcs."""
    words = content[at : at + (len(content) - at) // 4 * 4].view(np.int32)
    if 3 * header.num_states > len(words) or not _find_arcs(words, first := np.empty(header.num_states, np.int64)):
        raise cut_off()
    return Grammar(header.start, words[first - 3].view(np.float32), first, words[first - 2], words)


def _const_body(content: np.ndarray, at: int, header: Header) -> Grammar:
    """All the states, then all the arcs; in an aligned file each starts on a multiple of 16."""
    states_at = at + -at % 16 * header.aligned
    states_end = states_at + header.num_states * _CONST_STATE.itemsize
    arcs_at = states_end + -states_end % 16 * header.aligned
    if not arcs_at <= (end := arcs_at + 4 * ARC * header.num_arcs) <= len(content):
        raise cut_off()
    states = content[states_at:states_end].view(_CONST_STATE)
    offsets = offsets_of(states["count"])
    if not np.array_equal(offsets, np.append(states["first"], header.num_arcs)):
        raise InputError("the FST is damaged: its states do not account for its arcs")
    words = content[arcs_at:end].view(np.int32)
    return Grammar(header.start, states["final"].copy(), ARC * offsets[:-1], states["count"].astype(np.int32), words)


@kernel
def _find_arcs(words: np.ndarray, first: np.ndarray) -> bool:
    at = 0
    for state in range(len(first)):
        if at + 3 > len(words) or words[at + 1] < 0:
            return False
        first[state] = at + 3
        at += 3 + ARC * words[at + 1]
    return at <= len(words)
