"""An ARPA file as an automaton with back-off arcs, as Kaldi's arpa2fst makes it."""

import math

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.arpa import Ngrams
from kaldi_qlm.formats.grammar import Grammar
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.models.vocabulary import BOUNDARY_SYMBOL
from kaldi_qlm.numbering import Numbering


def grammar_of(ngrams: Ngrams) -> tuple[Grammar, SymbolTable]:
    """A state for each history. As in Kaldi, an n-gram whose history is not listed is left out."""
    indices = {symbol: index for index, symbol in enumerate(ngrams.symbols)}
    if BOUNDARY_SYMBOL not in indices:
        raise InputError(f"the model has no {BOUNDARY_SYMBOL}; estimate it on text with sentence boundaries")
    end, begin = indices.pop(BOUNDARY_SYMBOL), indices.pop("<s>", len(ngrams.symbols))
    indices.pop("#0", None)
    labels = np.zeros(len(ngrams.symbols), np.int32)
    labels[[*indices.values()]] = range(1, len(indices) + 1)

    states = _States([rows[rows[:, -1] != end] for rows, _ in ngrams.sections[:-1]])
    final, arcs = np.full(states.count, np.inf), []
    for rows, weights in ngrams.sections:
        # Of an n-gram that is listed twice, the last counts.
        kept = np.empty((distinct := Numbering(_hashes(rows))).count, np.int64)
        kept[distinct.numbers] = np.arange(len(rows))
        rows, (cost, backoff) = rows[kept], (-math.log(10) * weights[kept].T).astype(np.float32)
        source, own, label = states.find(rows[:, :-1]), states.find(rows), labels[rows[:, -1]]
        lower = states.longest_known(rows[:, 1:])
        ends, goes_on, backs_off = (source >= 0) & (rows[:, -1] == end), (source >= 0) & (label > 0), own >= 0
        final[source[ends]] = cost[ends]
        arcs.append([column[goes_on] for column in (source, label, cost, np.where(backs_off, own, lower))])
        arcs.append([column[backs_off] for column in (own, 0 * label, backoff, lower)])
    start = int(states.longest_known(np.array([[begin]]))[0])
    words = SymbolTable({symbol: label for label, symbol in enumerate([BOUNDARY_SYMBOL, *indices])})
    return Grammar.from_arcs(start, final, *map(np.concatenate, zip(*arcs, strict=True))), words


class _States:
    """Histories, found by a random 64-bit hash. The empty one is state 0."""

    def __init__(self, histories: list[np.ndarray]) -> None:
        self._numbering = Numbering(np.concatenate([np.zeros(1, np.uint64), *map(_hashes, histories)]))
        self.count = self._numbering.count

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Each row's state, or -1."""
        return self._numbering.find(_hashes(rows))

    def longest_known(self, rows: np.ndarray) -> np.ndarray:
        """The state of the longest end of each row that has one."""
        states = self.find(rows)
        if (unknown := states < 0).any():
            states[unknown] = self.longest_known(rows[unknown, 1:])
        return states


def _hashes(rows: np.ndarray) -> np.ndarray:
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64) | np.uint64(1)
    return (rows + 1).astype(np.uint64) @ factors
