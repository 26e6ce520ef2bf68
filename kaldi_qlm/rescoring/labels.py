"""A model as a lattice sees it: by the labels of `words.txt`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.lattice import END, EPSILON, Hypothesis, Lattice
from kaldi_qlm.models.contract import Model
from kaldi_qlm.models.mismatch import Spellings
from kaldi_qlm.models.scoring import sentence_costs
from kaldi_qlm.models.vocabulary import BOUNDARY, BOUNDARY_SYMBOL, UNKNOWN, Vocabulary, is_noise, is_reserved
from kaldi_qlm.ragged import Ragged

AnyModel = TypeVar("AnyModel", bound=Model, covariant=True)

# What an epsilon is to a model.
SILENT = -1
_LACKING = -2


class LabelledModel(Generic[AnyModel]):
    """A new model passes over noises that it lacks, such as !SIL, which then keep the old LM's cost."""

    def __init__(self, model: AnyModel, words: SymbolTable, name: str, is_old: bool = False) -> None:
        self.model, self.name, self._words = model, name, words
        vocabulary = model.vocabulary
        lacking = [] if is_old else [label for label, symbol in words.symbols.items() if symbol not in vocabulary]
        noises = {label for label in lacking if label != EPSILON and _is_passed_over(words.symbols[label], vocabulary)}
        symbols = {
            label: symbol
            for label, symbol in words.symbols.items()
            if label != EPSILON and symbol != BOUNDARY_SYMBOL and vocabulary.can_score(symbol) and label not in noises
        }
        if not is_old:
            with located(words.name):
                vocabulary.check_serves([*symbols.values()], name)
        # Indexed by label, with END last. Zeros take no memory, however sparse the labels are.
        self._codes = np.zeros(max(words.symbols) + 2, np.int32)
        self._codes[[END, EPSILON, *symbols]] = (
            np.array([BOUNDARY, SILENT, *vocabulary.encode([*symbols.values()])]) - _LACKING
        )
        self._extra_costs = np.zeros(len(self._codes), np.float32)
        if vocabulary.unknown and not is_old:
            spoken = {label: symbol for label, symbol in symbols.items() if not is_reserved(symbol)}
            self._extra_costs[[*spoken]] = vocabulary.shared_costs([*spoken.values()])
        self._noises = np.array([*noises], np.int64)
        self._codes[self._noises] = SILENT - _LACKING

    @cached_property
    def noise_labels(self) -> np.ndarray:
        """All that some model may pass over."""
        return np.array([label for label, symbol in self._words.symbols.items() if label and is_noise(symbol)], int)

    def check(self, lattice: Lattice) -> None:
        """Raise unless the model can score every label."""
        label = int(lattice.label.max())
        if label < len(self._codes) - 1:
            codes = self._codes[lattice.label]
            if codes.all():
                return
            label = int(lattice.label[codes.argmin()])
        (symbol,) = self._words.spell([label])
        remedy = "check that LANG and the model fit these lattices, or train with --words LANG/words.txt"
        if is_reserved(symbol):
            remedy = "no sentence has it, so a lattice must not; check the G.fst that it was decoded with"
        cause = Spellings(self.model.vocabulary.symbols).cause(symbol)
        raise InputError(f"{self.name} lacks the symbol '{symbol}'; {cause or remedy}")

    def symbols(self, labels: np.ndarray) -> np.ndarray:
        """The vocabulary's numbers, or SILENT."""
        return self._codes[labels] + _LACKING

    def path_costs(self, paths: Sequence[Hypothesis]) -> np.ndarray:
        """The model's own cost for each, without the noises that it passes over."""
        for path in paths:
            self.check(path.as_lattice())
        labels = [np.array(path.words, int) for path in paths]
        sentences = Ragged.from_rows([symbols[symbols != SILENT] for symbols in map(self.symbols, labels)])
        return sentence_costs(self.model, sentences) + [self._extra_costs[one].sum() for one in labels]

    def extra_costs(self, lattice: Lattice) -> np.ndarray:
        """For each arc, what comes on top of the model's cost: for unknown words, and for noises."""
        costs = self._extra_costs[lattice.label]
        if len(self._noises) and lattice.lm.size:
            return np.where(np.isin(lattice.label, self._noises), lattice.lm[:, 0], costs)
        return costs


def _is_passed_over(symbol: str, vocabulary: Vocabulary) -> bool:
    is_unknown = vocabulary.unknown and symbol.lower() == UNKNOWN
    return is_noise(symbol) and not is_reserved(symbol) and not is_unknown
