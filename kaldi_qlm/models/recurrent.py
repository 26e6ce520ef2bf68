"""Recurrent networks with a softmax on top: the LSTM and Elman's RNN, with torch's equations."""

from collections.abc import Iterator, Mapping

import numpy as np

from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.models.weights import check_shapes

_AXES = {
    "embedding": "N E",
    "input": "gates E",
    "recurrent": "gates H",
    "bias": "gates",
    "output": "N H",
    "output_bias": "N",
}
# Enough rows for a matrix product to run at full speed, and few enough to stay in the cache after it.
_BLOCK_ROWS = 512


class ElmanRnn(LanguageModel):
    """h ← tanh(W x + U h + b). A state is h."""

    kind = "rnn"
    has_long_memory = False
    _gate_scales: tuple[float, ...] = (1.0,)

    def __init__(self, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray]) -> None:
        self.hidden = check_shapes(weights, _AXES, N=len(vocabulary))["H"]
        check_shapes(weights, {"bias": "gates"}, gates=len(self._gate_scales) * self.hidden)
        self.vocabulary, self.weights = vocabulary, weights
        scale = np.repeat(np.array(self._gate_scales, np.float32), self.hidden)
        from_symbol = weights["embedding"] @ weights["input"].T + weights["bias"]
        self._layer = TanhLayer(from_symbol * scale, weights["recurrent"].T * scale)

    def start(self) -> np.ndarray:
        return self.advance(self._blank(), np.array([0]), np.array([BOUNDARY]))

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        costs = np.empty(len(rows), np.float32)
        for items, distinct, which in row_blocks(rows):
            logits = self.weights["output"] @ states[distinct, : self.hidden].T
            logits += self.weights["output_bias"][:, None]
            costs[items] = softmax_costs(logits, symbols[items], which)
        return costs

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        advanced = np.empty((len(rows), states.shape[1]), np.float32)
        for items, gates in self._layer.blocks(states, rows, symbols):
            advanced[items] = self._cell(gates, states, rows[items])
        return advanced

    def _blank(self) -> np.ndarray:
        return np.zeros((1, self.hidden), np.float32)

    def _cell(self, gates: np.ndarray, states: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return gates


class Lstm(ElmanRnn):
    """c ← f c + i g and h ← o tanh(c). A state is h, then c."""

    kind = "lstm"
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
    _gate_scales = (0.5, 0.5, 1.0, 0.5)

    def _blank(self) -> np.ndarray:
        return np.zeros((1, 2 * self.hidden), np.float32)

    def _cell(self, gates: np.ndarray, states: np.ndarray, rows: np.ndarray) -> np.ndarray:
        admit, keep, news, reveal = np.split(gates, 4, axis=1)
        memory = ((keep + 1) * states[rows, self.hidden :] + (admit + 1) * news) / 2
        return np.hstack([(reveal + 1) / 2 * np.tanh(memory), memory])


class TanhLayer:
    """tanh(from_symbol[symbol] + h @ from_hidden), with one product for all the symbols behind one h."""

    def __init__(self, from_symbol: np.ndarray, from_hidden: np.ndarray) -> None:
        self._from_symbol = np.ascontiguousarray(from_symbol, np.float32)
        self._from_hidden = np.ascontiguousarray(from_hidden, np.float32)

    def blocks(
        self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the items, and their outputs, until all are done. Each state starts with its h."""
        for items, distinct, which in row_blocks(rows):
            gates = (states[distinct, : len(self._from_hidden)] @ self._from_hidden).take(which, axis=0)
            gates += self._from_symbol.take(symbols[items], axis=0)
            yield items, np.tanh(gates, out=gates)


def row_blocks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Split a request into (items, distinct, which), where `rows[items] == distinct[which]`."""
    order = np.argsort(rows, kind="stable")
    sorted_rows = rows[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = sorted_rows[1:] != sorted_rows[:-1]
    firsts, which = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    for at in range(0, len(firsts), _BLOCK_ROWS):
        block = slice(firsts[at], firsts[at + _BLOCK_ROWS] if at + _BLOCK_ROWS < len(firsts) else len(rows))
        yield order[block], sorted_rows[firsts[at : at + _BLOCK_ROWS]], which[block] - at


def softmax_costs(logits: np.ndarray, choices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """-ln softmax(logits[:, columns[i]])[choices[i]] for each i. Overwrites `logits`."""
    logits -= logits.max(axis=0)
    chosen = logits[choices, columns]
    return np.log(np.exp(logits, out=logits).sum(axis=0))[columns] - chosen
