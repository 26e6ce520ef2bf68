"""Models of Mikolov's rnnlm, with classes, a compression layer and direct n-gram connections.

The tool approximates exp, which moves a sentence's cost by up to a third of a nat. This is the same model
with a true exp. Its sigmoid units are held as t = 2 sigmoid(x) - 1 = tanh(x / 2), which is quicker to compute.
"""

import math
from collections.abc import Mapping

import numpy as np

from kaldi_qlm.formats.rnnlm import RnnlmFile
from kaldi_qlm.models.blocks import blocks_by, softmax_costs
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.devices import CPU, Device
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary

_UNKNOWN = "<RNN_UNK>"
# What Kaldi's scripts give a word that neither the model nor unk.probs has.
_UNLISTED_PROBABILITY = 1e-7
_LARGEST_LOGIT = 50
# The multipliers of rnnlm's n-gram hash.
_PRIMES = (
    *(108641969, 116049371, 125925907, 133333309, 145678979, 175308587, 197530793, 234567803, 251851741),
    *(264197411, 330864029, 399999781, 407407183, 459258997, 479012069, 545678687, 560493491, 607407037),
    *(629629243, 656789717, 716048933, 718518067, 725925469, 733332871, 753085943, 755555077, 782715551),
    *(790122953, 812345159, 814814293, 893826581, 923456189, 940740127, 953085797, 985184539, 990122807),
)


class MikolovRnn(LanguageModel):
    """A state is the hidden layer, then the last words for the direct connections, latest first."""

    has_long_memory = False

    def __init__(self, file: RnnlmFile, unknown_probabilities: Mapping[str, float]) -> None:
        self.vocabulary = Vocabulary(
            file.words[1:],
            _UNKNOWN if _UNKNOWN in file.words else None,
            {word: -math.log(probability) for word, probability in unknown_probabilities.items() if probability > 0},
            -math.log(_UNLISTED_PROBABILITY),
        )
        self._file, self._hidden, size = file, len(file.hidden), len(file.words)
        self._class_starts = np.searchsorted(file.classes, np.arange(len(file.output) - size + 1))
        self.move_to(CPU)
        # The tool multiplies these in 32 bits, and the rest of the hash in 64.
        self._hash_factors = np.zeros((file.direct_order, max(file.direct_order - 1, 0)), np.uint64)
        for order in range(file.direct_order):
            for back in range(1, order + 1):
                self._hash_factors[order, back - 1] = _PRIMES[(order * _PRIMES[back] + back) % 2**32 % len(_PRIMES)]

    def move_to(self, device: Device) -> None:
        def placed(*arrays: np.ndarray) -> list:
            return [device.put(np.ascontiguousarray(array, np.float32)) for array in arrays]

        file, size, self._device = self._file, len(self.vocabulary), device
        recurrent, bias = _on_tanh_units(file.hidden[:, size:])
        self._from_symbol, self._from_hidden = placed((file.hidden[:, :size] + bias).T / 2, recurrent.T / 2)
        self._compression, self._compression_bias = placed(*_on_tanh_units(file.compression))
        self._output, self._output_bias = placed(*_on_tanh_units(file.output))

    def start(self) -> np.ndarray:
        reset = np.hstack([np.ones((1, self._hidden)), np.full((1, self._hash_factors.shape[1]), BOUNDARY)])
        return self.advance(reset.astype(np.float32), np.array([0]), np.array([BOUNDARY]))

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        advanced, device = np.empty((len(rows), states.shape[1]), np.float32), self._device
        for items, distinct, which in blocks_by(rows, device.block_rows(self._hidden)):
            hidden = device.take(device.put(states[distinct, : self._hidden]) @ self._from_hidden, which)
            hidden += device.take(self._from_symbol, symbols[items])
            advanced[items, : self._hidden] = device.get(device.xp.tanh(hidden, out=hidden))
        if states.shape[1] > self._hidden:
            advanced[:, self._hidden :] = np.column_stack([symbols, states[rows, self._hidden : -1]])
        return advanced

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """P(word) = P(class) P(word | class), and only the classes that are asked for are computed."""
        size, starts, classes = len(self.vocabulary), self._class_starts, self._file.classes[symbols]
        costs = np.zeros(len(rows), np.float32)
        if len(starts) > 2:
            costs += self._softmax(states, rows, classes, slice(size, None), None)
        order = np.argsort(classes, kind="stable")
        for items in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1) if len(rows) else []:
            group = int(classes[items[0]])
            units = slice(starts[group], starts[group + 1])
            costs[items] += self._softmax(states, rows[items], symbols[items] - units.start, units, group)
        return costs

    def _softmax(
        self, states: np.ndarray, rows: np.ndarray, choices: np.ndarray, units: slice, group: int | None
    ) -> np.ndarray:
        costs, device = np.empty(len(rows), np.float32), self._device
        for items, distinct, which in blocks_by(rows, device.block_rows(len(self._output[units]))):
            layer = device.put(states[distinct, : self._hidden]).T
            if len(self._compression):
                layer = device.xp.tanh((self._compression @ layer + self._compression_bias) / 2)
            logits = self._output[units] @ layer + self._output_bias[units]
            if self._file.direct_order:
                logits += device.put(self._direct(states[distinct, self._hidden :], len(logits), group))
            costs[items] = softmax_costs(device, logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT), choices[items], which)
        return costs

    def _direct(self, histories: np.ndarray, num_units: int, group: int | None) -> np.ndarray:
        """The direct connections to the classes (first half of the table), or to one class's words."""
        table, half = self._file.direct, len(self._file.direct) // 2
        seed = _PRIMES[0] * _PRIMES[1] % 2**32 * (1 if group is None else group + 1)
        hashes = (self._hash_factors @ (histories.astype(np.uint64) + 1).T + np.uint64(seed)) % np.uint64(half)
        first = hashes.astype(np.int64)[:, None] + (0 if group is None else half)
        indices = first + np.arange(num_units)[:, None]
        # The tool stops at the first order whose index is 0, as it is once it has run off the table.
        live = np.logical_and.accumulate((first > 0) & (indices < len(table)))
        return (table.take(indices, mode="clip") * live).sum(axis=0)


def _on_tanh_units(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """W s = (W / 2) t + (W / 2) 1, for s = (1 + t) / 2."""
    return weights / 2, weights.sum(axis=1, keepdims=True) / 2
