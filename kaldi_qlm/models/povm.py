"""The QLM for words, with a generalised measurement (a POVM) in place of a basis vector for each symbol.

The system's space is C sectors of p dimensions. Word w is a vector v_w in one of them, and Σ v_w v_w† = I in
each. So the model is normalised by construction, and scoring a word needs no sum over the others.

The state is the ancilla's density matrix ρ, and a record of the last words. A step is a quantum instrument:

    prepare   |k⟩ → |k⟩ ⊗ ψ_k, with a unit vector ψ_k for each basis state of the ancilla
    measure   with a_k = v_w · ψ_k:   P(w) = Σ a_k² ρ_kk,   ρ ← (a a† ⊙ ρ) / P(w)
    evolve    ρ ← (1 - g) U† ρ U + g e e†

ψ, g and e are set by the record, through h = [tanh(M · its words' embeddings + b), 1]. All is real.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.blocks import blocks_by
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.devices import CPU, Array, Device
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.models.weights import check_shapes

_AXES = {
    "outcomes": "N P",
    "sectors": "N",
    "embedding": "N E",
    "mixer": "R E H",
    "mixer_bias": "H",
    "shares": "F D C",
    "directions": "C F D P",
    "reset": "F D",
    "gate": "F",
    "rotation": "D D",
}
_TINY = 1e-20


def amplitudes(xp: Any, shares: Array, directions: Array, outcomes: Array) -> Array:
    """a_k, from the sector's share of ‖ψ_k‖², ψ_k's direction in that sector, and v_w. Training calls this too."""
    lengths = (directions * directions).sum(-1) + _TINY
    return xp.sqrt((shares + _TINY) / lengths) * (directions * outcomes[..., None, :]).sum(-1)


def measured(densities: Array, amplitudes: Array) -> tuple[Array, Array]:
    """ρ behind the measurement, and P(w)."""
    joint = densities * (amplitudes[:, :, None] * amplitudes[:, None])
    chances = joint.diagonal(0, 1, 2).sum(1) + _TINY
    return joint / chances[:, None, None], chances


def reset_of(xp: Any, features: Array, weights: Mapping[str, Array]) -> tuple[Array, Array]:
    """g, and e e†."""
    vectors, gates = features @ weights["reset"], (1 + xp.tanh(features @ weights["gate"])) / 2
    lengths = (vectors * vectors).sum(1) + _TINY
    return gates[:, None, None], vectors[:, :, None] * (vectors / lengths[:, None])[:, None]


def evolved(densities: Array, rotation: Array, gates: Array, resets: Array) -> Array:
    return (1 - gates) * (rotation.T @ densities @ rotation) + gates * resets


class PovmQlm(LanguageModel):
    """A state is h, ρ, and the record, latest first. Numbers below 2^24 are exact as floats."""

    kind = "povm"
    has_long_memory = False

    def __init__(self, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray]) -> None:
        sizes = check_shapes(weights, _AXES, N=len(vocabulary))
        self._sectors = weights["sectors"].astype(np.int64)
        if sizes["F"] != sizes["H"] + 1 or not 0 <= self._sectors.min() <= self._sectors.max() < sizes["C"]:
            raise InputError("the weights fit no POVM QLM; train the model again")
        self.vocabulary, self.weights, self.dimension = vocabulary, weights, sizes["D"]
        self._features, self._record = slice(sizes["F"]), slice(sizes["F"] + sizes["D"] ** 2, None)
        self._density = slice(self._features.stop, self._record.start)
        self.move_to(CPU)

    def move_to(self, device: Device) -> None:
        self._device, self._placed = device, {name: device.put(self.weights[name]) for name in _AXES}

    def start(self) -> np.ndarray:
        return self._states(np.full((1, len(self.weights["mixer"])), BOUNDARY), None)

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return -np.log(self._measure(states, rows, symbols)[1])

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        records = np.column_stack([symbols, states[rows, self._record][:, :-1].astype(np.int64)])
        densities, advanced = (
            self._measure(states, rows, symbols)[0],
            np.empty((len(rows), states.shape[1]), np.float32),
        )
        for part in self._device.slices(len(rows), 4 * states.shape[1]):
            advanced[part] = self._states(records[part], densities[part])
        return advanced

    def next_costs(self, states: np.ndarray) -> np.ndarray:
        device, costs = self._device, np.empty((len(states), len(self.vocabulary)), np.float32)
        features = device.put(states[:, self._features])
        shares, weights = self._shares(features), device.put(states[:, self._density][:, :: self.dimension + 1])
        for words, (sector,), _ in blocks_by(self._sectors, 1):
            directions, outcomes = (
                self._directions(features, sector)[:, None],
                device.take(self._placed["outcomes"], words),
            )
            found = amplitudes(device.xp, shares[:, None, :, int(sector)], directions, outcomes)
            costs[:, words] = -np.log(device.get((found * found * weights[:, None]).sum(2)) + _TINY)
        return costs

    def _states(self, records: np.ndarray, densities: np.ndarray | None) -> np.ndarray:
        device, placed, xp = self._device, self._placed, self._device.xp
        embedded = device.take(placed["embedding"], records).reshape(len(records), -1)
        hidden = xp.tanh(embedded @ placed["mixer"].reshape(embedded.shape[1], -1) + placed["mixer_bias"])
        features = xp.hstack([hidden, xp.ones_like(hidden[:, :1])])
        gates, after = reset_of(xp, features, placed)
        if densities is not None:
            after = evolved(device.put(densities), placed["rotation"], gates, after)
        return np.hstack([device.get(features), device.get(after).reshape(len(records), -1), records], dtype=np.float32)

    def _measure(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        device, size, sectors = self._device, self.dimension, self._sectors[symbols]
        shares = np.empty((len(rows), size), np.float32)
        for items, distinct, which in blocks_by(rows, device.block_rows(self.weights["shares"][0].size)):
            every = self._shares(device.put(states[distinct, self._features]))
            shares[items] = device.get(every[device.put(which), :, device.put(sectors[items])])
        directions = np.empty((len(rows), *self.weights["directions"].shape[2:]), np.float32)
        for items, (sector,), _ in blocks_by(sectors, 1):
            directions[items] = device.get(self._directions(device.put(states[rows[items], self._features]), sector))
        found = amplitudes(np, shares, directions, self.weights["outcomes"][symbols])
        return measured(states[rows, self._density].reshape(-1, size, size), found)

    def _shares(self, features: Array) -> Array:
        """How ‖ψ_k‖² is spread over the sectors: (states, D, C)."""
        weights, xp = self._placed["shares"], self._device.xp
        logits = (features @ weights.reshape(len(weights), -1)).reshape(-1, *weights.shape[1:])
        shares = xp.exp(logits - xp.amax(logits, 2)[..., None])
        return shares / shares.sum(2)[..., None]

    def _directions(self, features: Array, sector: int) -> Array:
        weights = self._placed["directions"][int(sector)]
        return (features @ weights.reshape(len(weights), -1)).reshape(-1, *weights.shape[1:])
