"""Recurrent networks with a softmax on top: Elman's RNN and the LSTM, with torch's equations, and the TSLM."""

from abc import abstractmethod
from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from kaldi_qlm.models.blocks import blocks_by, softmax_costs
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.devices import CPU, Array, Device
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.models.weights import check_shapes

_AXES = {"embedding": "N E", "output": "N H", "output_bias": "N"}
_MIXTURE_AXES = {"mixture": "K H H", "mixture_bias": "K H", "prior": "K H"}
# Up to this many symbols, the first layer's product with every embedding is made once and kept.
_MOST_TABULATED = 2000


def layer_name(name: str, layer: int) -> str:
    """What a layer's weights are saved as: "input", "input.2", "input.3" and so on."""
    return f"{name}.{layer + 1}" if layer else name


class RecurrentModel(LanguageModel):
    """A state is that of each layer in turn, and a layer's starts with its h."""

    kind: str
    has_long_memory = False
    _gate_scales: tuple[float, ...] = (1.0,)
    _state_parts = 1
    _layer_axes: Mapping[str, str] = {"input": "gates H", "recurrent": "gates H", "bias": "gates"}

    def __init__(self, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray]) -> None:
        self.vocabulary, self.weights = vocabulary, weights
        self.layers = 1 + len([*takewhile(lambda layer: layer_name("input", layer) in weights, count(1))])
        axes = {layer_name(name, n): form for n in range(self.layers) for name, form in self._layer_axes.items()}
        self.hidden = check_shapes(weights, _AXES)["H"]
        check_shapes(
            weights,
            axes | {"input": "gates E"} | _AXES | (_MIXTURE_AXES if "mixture" in weights else {}),
            N=len(vocabulary),
            gates=len(self._gate_scales) * self.hidden,
        )
        self._width = self._state_parts * self.hidden
        self.move_to(CPU)

    def move_to(self, device: Device) -> None:
        scale = np.repeat(np.array(self._gate_scales, np.float32), self.hidden)
        layers = [
            {name: np.ascontiguousarray(self.weights[layer_name(name, n)].T * scale) for name in self._layer_axes}
            for n in range(self.layers)
        ]
        others = {name: array for name, array in self.weights.items() if name in _AXES or name in _MIXTURE_AXES}
        if len(self.vocabulary) <= _MOST_TABULATED:
            others["from_symbol"] = others["embedding"] @ layers[0]["input"] + layers[0]["bias"]
        self._device = device
        self._placed, *self._layers = (
            {name: device.put(array) for name, array in arrays.items()} for arrays in (others, *layers)
        )

    def start(self) -> np.ndarray:
        blank = np.zeros((1, self.layers * self._width), np.float32)
        return self.advance(blank, np.array([0]), np.array([BOUNDARY]))

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        costs, device = np.empty(len(rows), np.float32), self._device
        top = slice((self.layers - 1) * self._width, (self.layers - 1) * self._width + self.hidden)
        head = self._mixture_costs if "mixture" in self.weights else self._softmax_costs
        for items, distinct, which in blocks_by(rows, device.block_rows(len(self.vocabulary))):
            costs[items] = head(device.put(states[distinct, top]).T, symbols[items], which)
        return costs

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        advanced, device = np.empty((len(rows), states.shape[1]), np.float32), self._device
        for items, distinct, which in blocks_by(rows, device.block_rows(8 * states.shape[1])):
            from_below = self._from_symbols(symbols[items])
            for number, layer in enumerate(self._layers):
                own = slice(number * self._width, (number + 1) * self._width)
                before = device.put(states[distinct, own])
                from_before = device.take(before[:, : self.hidden] @ layer["recurrent"], which)
                after = self._cell(layer, from_below, from_before, before, which)
                advanced[items, own] = device.get(after)
                for above in self._layers[number + 1 : number + 2]:
                    from_below = after[:, : self.hidden] @ above["input"] + above["bias"]
        return advanced

    @abstractmethod
    def _cell(self, layer: dict, from_below: Array, from_before: Array, before: Array, which: np.ndarray) -> Array:
        """A layer's next states, from U x + b and W h, which it may overwrite. The old ones are `before[which]`."""

    def _from_symbols(self, symbols: np.ndarray) -> Array:
        if "from_symbol" in self._placed:
            return self._device.take(self._placed["from_symbol"], symbols)
        distinct, which = np.unique(symbols, return_inverse=True)
        first, embedded = self._layers[0], self._device.take(self._placed["embedding"], distinct)
        return self._device.take(embedded @ first["input"] + first["bias"], which)

    def _softmax_costs(self, hidden: Array, symbols: np.ndarray, columns: np.ndarray) -> np.ndarray:
        logits = self._placed["output"] @ hidden
        logits += self._placed["output_bias"][:, None]
        return softmax_costs(self._device, logits, symbols, columns)

    def _mixture_costs(self, hidden: Array, symbols: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Yang and others' mixture of softmaxes: P = Σ softmax(prior h)_k softmax(V tanh(M_k h + b_k))."""
        placed, prior = self._placed, self._device.get(self._placed["prior"] @ hidden)
        contexts = self._device.xp.tanh(placed["mixture"] @ hidden + placed["mixture_bias"][..., None])
        parts = np.array([self._softmax_costs(context, symbols, columns) for context in contexts])
        return np.logaddexp.reduce(prior)[columns] - np.logaddexp.reduce(prior[:, columns] - parts)


class ElmanRnn(RecurrentModel):
    """h ← tanh(U x + W h + b)."""

    kind = "rnn"

    def _cell(self, layer: dict, from_below: Array, from_before: Array, before: Array, which: np.ndarray) -> Array:
        from_before += from_below
        return self._device.xp.tanh(from_before, out=from_before)


class Lstm(ElmanRnn):
    """c ← f c + i g and h ← o tanh(c). A layer's state is h, then c."""

    kind = "lstm"
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
    _gate_scales = (0.5, 0.5, 1.0, 0.5)
    _state_parts = 2

    def _cell(self, layer: dict, from_below: Array, from_before: Array, before: Array, which: np.ndarray) -> Array:
        gates = super()._cell(layer, from_below, from_before, before, which).reshape(len(which), 4, self.hidden)
        admit, keep, news, reveal = gates.swapaxes(0, 1)
        memory = ((keep + 1) * before[self._device.put(which), self.hidden :] + (admit + 1) * news) / 2
        return self._device.xp.hstack([(reveal + 1) / 2 * self._device.xp.tanh(memory), memory])


class Tslm(RecurrentModel):
    """Zhang and others' tensor space language model (2019): h ← (W h + c) ⊙ (U x + b), with no nonlinearity."""

    kind = "tslm"
    _layer_axes: Mapping[str, str] = {**RecurrentModel._layer_axes, "recurrent_bias": "gates"}
    # Nothing in the formula bounds h. This does, far above its usual size, so that no sentence can overflow.
    LARGEST = 100.0

    def _cell(self, layer: dict, from_below: Array, from_before: Array, before: Array, which: np.ndarray) -> Array:
        return ((from_before + layer["recurrent_bias"]) * from_below).clip(-self.LARGEST, self.LARGEST)
