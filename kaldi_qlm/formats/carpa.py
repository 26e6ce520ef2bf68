"""Kaldi's G.carpa: an n-gram trie in one block of 32-bit words, which is mapped unless it is gzipped."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import open_input


@dataclass(frozen=True)
class ConstArpaFile:
    """Labels are those of `words.txt`. Addresses count from 1 into `nodes`, and 0 is none."""

    begin: int
    end: int
    unknown: int
    order: int
    nodes: np.ndarray
    unigram_addresses: np.ndarray
    overflow_addresses: np.ndarray


def read_carpa(path: Path) -> ConstArpaFile:
    damaged = InputError(f"{path}: this is not a whole G.carpa; make it again with utils/build_const_arpa_lm.sh")
    if not path.stat().st_size:
        raise damaged
    with open_input(path) as stream:
        mapped = np.memmap(path, np.uint8, "r") if stream.seekable() else np.frombuffer(stream.read(), np.uint8)
    data, at = np.asarray(mapped), 0

    def take(size: int) -> np.ndarray:
        nonlocal at
        if not 0 <= size <= len(data) - at:
            raise damaged
        at += size
        return data[at - size : at]

    def numbers(tokens: bytes, layout: str) -> tuple[int, ...]:
        """Each number stands behind a byte that gives its size."""
        if take(len(tokens)).tobytes() != tokens:
            raise damaged
        return struct.unpack(layout, take(struct.calcsize(layout)).tobytes())

    begin, end, unknown, order = numbers(b"\0B<ConstArpaLm> <LmInfo> ", "<xixixixi")
    nodes = take(4 * numbers(b"</LmInfo> <LmStates> ", "<xq")[0]).view(np.int32)
    unigrams = take(8 * numbers(b"</LmStates> <LmUnigram> ", "<xi")[0]).view(np.int64)
    overflow = take(8 * numbers(b"</LmUnigram> <LmOverflow> ", "<xi")[0]).view(np.int64)
    numbers(b"</LmOverflow> </ConstArpaLm>", "")
    if not (0 < order < 100 and 0 < begin < len(unigrams) and 0 < end < len(unigrams) and unknown < len(unigrams)):
        raise damaged
    return ConstArpaFile(begin, end, unknown, order, nodes, unigrams, overflow)
