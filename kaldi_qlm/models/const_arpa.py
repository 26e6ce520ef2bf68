"""Kaldi's G.carpa, looked up in place.

A node is a log probability, a back-off weight, a count, and that many sorted (word, link) pairs. An even
link is the log probability of a leaf. Half an odd one is the distance to the child's node, or, if it is not
positive, minus an index into the overflow addresses.
"""

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.carpa import ConstArpaFile
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.jit import kernel
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.vocabulary import Vocabulary

_ABSENT, _LEAF, _DAMAGED = -1, -2, -3


class ConstArpa(LanguageModel):
    """A state is the last labels, with zeros in front. As in Kaldi, it drops those that begin no n-gram."""

    def __init__(self, file: ConstArpaFile, words: SymbolTable) -> None:
        known = np.flatnonzero(file.unigram_addresses)
        labels = known[(known != file.begin) & (known != file.end)].tolist()
        unknown = words.spell([file.unknown])[0] if file.unknown in labels else None
        self.vocabulary = Vocabulary(words.spell(labels), unknown)
        self._labels = np.array([file.end, *labels], np.int32)
        self._file = file

    def start(self) -> np.ndarray:
        states = np.zeros((1, self._file.order), np.int32)
        states[0, -1] = self._file.begin
        return states

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self._look_up(self._ngrams(states, rows, symbols), advancing=False)

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        ngrams = self._ngrams(states, rows, symbols)
        self._look_up(ngrams, advancing=True)
        return ngrams

    def _ngrams(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return np.column_stack([states[rows, 1:], self._labels[symbols]])

    def _look_up(self, ngrams: np.ndarray, advancing: bool) -> np.ndarray:
        file = self._file
        trie = file.nodes, file.nodes.view(np.float32), file.unigram_addresses, file.overflow_addresses
        costs = _look_up(trie, np.ascontiguousarray(ngrams), advancing)
        if np.isnan(costs).any():
            raise InputError("G.carpa is damaged; make it again with utils/build_const_arpa_lm.sh")
        return costs


@kernel
def _look_up(trie: tuple, ngrams: np.ndarray, advancing: bool) -> np.ndarray:
    """The cost of each row's last word; or else, trim each row to a history. NaN marks a damaged trie."""
    nodes, floats = trie[0], trie[1]
    order = ngrams.shape[1]
    costs = np.zeros(len(ngrams), np.float32)
    for item, ngram in enumerate(ngrams):
        for first in range(order):
            if ngram[first] == 0:
                continue
            node, probability, history = _find(trie, ngram[first:])
            if node == _DAMAGED:
                costs[item] = np.nan
            elif advancing and (first == 0 or node < 0 or nodes[node + 2] == 0):
                ngram[first] = 0
                continue
            elif node == _ABSENT:
                costs[item] -= floats[history + 1] if history >= 0 else 0
                continue
            else:
                costs[item] -= probability
            break
    return costs


@kernel
def _find(trie: tuple, ngram: np.ndarray) -> tuple[int, float, int]:
    """The n-gram's node and log probability, and the node of its history."""
    nodes, floats, unigrams, overflow = trie
    node, history, probability = unigrams[ngram[0]] - 1, _ABSENT, 0.0
    for depth in range(len(ngram)):
        if depth:
            history, node = node, _ABSENT
            at = _link_position(nodes, history, ngram[depth]) if history >= 0 else _ABSENT
            if at == _ABSENT:
                continue
            link = nodes[at]
            if link % 2 == 0:
                node, probability = _LEAF, floats[at]
            elif link > 1:
                node = history + link // 2
            else:
                node = overflow[abs(link) // 2] - 1 if 0 <= abs(link) // 2 < len(overflow) else _DAMAGED
        if node != _ABSENT and node != _LEAF:
            if not (0 <= node < len(nodes) - 2 and 0 <= nodes[node + 2] <= (len(nodes) - node - 3) // 2):
                return _DAMAGED, 0.0, _ABSENT
            probability = floats[node]
    return node, probability, history


@kernel
def _link_position(nodes: np.ndarray, node: int, word: int) -> int:
    low, high = 0, nodes[node + 2]
    while low < high:
        middle = (low + high) // 2
        at = node + 3 + 2 * middle
        if nodes[at] == word:
            return at + 1
        low, high = (middle + 1, high) if nodes[at] < word else (low, middle)
    return _ABSENT
