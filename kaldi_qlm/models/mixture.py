"""Linear interpolation: at each symbol, P = Σ weight · P of each model."""

from collections.abc import Sequence

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary


class Mixture(LanguageModel):
    """A state is a record with a field for each model's. By default the weights are equal, and the vocabulary is
    the first model's. A model that lacks some of it shares its unknown symbol among those."""

    def __init__(
        self,
        models: Sequence[LanguageModel],
        weights: Sequence[float] | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        shares = np.ones(len(models)) / len(models) if weights is None else np.array(weights, float)
        if len(shares) != len(models) or not (shares > 0).all() or abs(shares.sum() - 1) > 0.011:
            raise InputError(f"an interpolation of {len(models)} models needs as many weights above 0, with the sum 1")
        if len({model.reads_backwards for model in models}) > 1 or any(model.is_endless for model in models):
            raise InputError("to be interpolated or to teach, models must read in one direction and have an end")
        self.models, self.vocabulary = models, vocabulary or models[0].vocabulary
        self.reads_backwards = models[0].reads_backwards
        self.has_long_memory = any(model.has_long_memory for model in models)
        symbols = self.vocabulary.symbols[BOUNDARY + 1 :]
        self._numbers = []
        for number, model in enumerate(models, 1):
            with located(f"model {number} of the {len(models)} to interpolate or to teach"):
                model.vocabulary.check_serves(symbols, "it")
                self._numbers.append(np.array([BOUNDARY, *model.vocabulary.encode(symbols)]))
        self._extra_costs = [
            np.array([0, *model.vocabulary.shared_costs(symbols)], np.float32) - np.float32(np.log(share))
            for model, share in zip(models, shares / shares.sum(), strict=True)
        ]

    def start(self) -> np.ndarray:
        return _packed([model.start() for model in self.models])

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        parts = zip(self.models, _unpacked(states), self._numbers, self._extra_costs, strict=True)
        return _summed(
            [model.costs(own, rows, numbers[symbols]) + extra[symbols] for model, own, numbers, extra in parts]
        )

    def next_costs(self, states: np.ndarray) -> np.ndarray:
        parts = zip(self.models, _unpacked(states), self._numbers, self._extra_costs, strict=True)
        return _summed([model.next_costs(own)[:, numbers] + extra for model, own, numbers, extra in parts])

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        parts = zip(self.models, _unpacked(states), self._numbers, strict=True)
        return _packed([model.advance(own, rows, numbers[symbols]) for model, own, numbers in parts])


def _packed(states: list[np.ndarray]) -> np.ndarray:
    packed = np.empty(len(states[0]), [(str(at), own.dtype, own.shape[1:]) for at, own in enumerate(states)])
    for at, own in enumerate(states):
        packed[str(at)] = own
    return packed


def _unpacked(states: np.ndarray) -> list[np.ndarray]:
    return [states[field].copy() for field in states.dtype.names or ()]


def _summed(costs: list[np.ndarray]) -> np.ndarray:
    least = np.minimum(np.min(costs, axis=0), 1e30)
    with np.errstate(divide="ignore"):
        return least - np.log(sum(np.exp(least - one) for one in costs))
