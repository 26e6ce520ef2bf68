"""The quantum language model of Basile and Tamburini (2017).

A model is a table of D x D complex blocks T[previous, next], with the sum over next of T T† = I, and a
start S whose rows are the pure states of a mixture: ρ = S† S. This is the paper's equation 2:

    P(w1 … wn) = ‖S · T[boundary, w1] · T[w1, w2] ⋯ T[wn, boundary]‖²
"""

from collections.abc import Mapping

import numpy as np

from kaldi_qlm.models.complex_products import multiply, squared_norms
from kaldi_qlm.models.contract import LinearModel
from kaldi_qlm.models.devices import CPU, Device
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.models.weights import check_shapes


class Qlm(LinearModel):
    """A state is the running product, scaled to norm 1, behind the last symbol's number."""

    kind = "qlm"

    def __init__(self, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray]) -> None:
        """`weights` has real and imaginary parts on a last axis of two."""
        sizes = check_shapes(weights, {"blocks": "N N D D 2", "start": "rank D 2"}, N=len(vocabulary))
        self.vocabulary, self.weights = vocabulary, weights
        self.dimension = sizes["D"]
        self.blocks = weights["blocks"].view(np.complex64)[..., 0]
        self.start_vectors = weights["start"].view(np.complex64)[..., 0]
        self.is_endless = bool((self.blocks[:, BOUNDARY] == np.eye(self.dimension)).all())
        self.move_to(CPU)

    def move_to(self, device: Device) -> None:
        self._device, self._table = device, device.put(self.blocks.reshape(-1, self.dimension, self.dimension))

    def start(self) -> np.ndarray:
        return np.append(np.complex64(BOUNDARY), self.start_vectors / np.linalg.norm(self.start_vectors))[None]

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return -np.log(squared_norms(self._apply(states, rows, symbols)))

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self.step(states, rows, symbols)[0]

    def step(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors, costs = _normalised(self._apply(states, rows, symbols))
        return np.column_stack([symbols.astype(np.complex64), vectors.reshape(-1, self.start_vectors.size)]), costs

    @property
    def ending_work(self) -> float:
        # D times the arithmetic of a vector's step, which BLAS does about twice as fast.
        return self.dimension / (2 * len(self.start_vectors))

    def empty_ending(self) -> np.ndarray:
        return np.eye(self.dimension, dtype=np.complex64)[None]

    def prepend(
        self, endings: np.ndarray, rows: np.ndarray, previous: np.ndarray, symbols: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _normalised(self.blocks[previous, symbols] @ endings[rows])

    def join(self, states: np.ndarray, rows: np.ndarray, endings: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return -np.log(squared_norms(multiply(endings, columns, self._vectors(states), rows)))

    def _apply(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        previous = states[rows, 0].real.astype(np.int64)
        pairs, vectors, device = previous * len(self.vocabulary) + symbols, self._vectors(states), self._device
        if device is CPU:
            return multiply(self._table, pairs, vectors, rows)
        products = np.empty((len(rows), *vectors.shape[1:]), np.complex64)
        for part in device.slices(len(rows), 2 * self.dimension**2):
            products[part] = device.get(device.put(vectors[rows[part]]) @ device.take(self._table, pairs[part]))
        return products

    def _vectors(self, states: np.ndarray) -> np.ndarray:
        return states[:, 1:].reshape(len(states), *self.start_vectors.shape)


def _normalised(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each scaled to norm 1 in place, or float32 would soon underflow; and the cost that this takes out."""
    norms = squared_norms(products)
    products.view(np.float32)[:] *= (norms**-0.5)[:, None, None]
    return products, -np.log(norms)
