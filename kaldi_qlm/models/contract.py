"""What a model must offer. Perplexity, scoring and both kinds of rescoring are written against this alone."""

from abc import ABC, abstractmethod

import numpy as np

from kaldi_qlm.models.devices import Device
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged


class _AnyModel(ABC):
    vocabulary: Vocabulary
    # Whether it reads a sentence from the last symbol to the first.
    reads_backwards = False
    # Whether its costs take the place of the old LM's, as probabilities do. If not, they come on top of them.
    replaces_old_lm = True

    def move_to(self, device: Device) -> None:  # noqa: B027
        """Do the arithmetic there from now on. A model that gains nothing by it stays on the CPU."""


class LanguageModel(_AnyModel):
    """State in, state out, in batches.

    A batch of states is an array with one history on each row; only the model knows what a row holds.
    In both methods, item i of the result is for the symbol `symbols[i]` after `states[rows[i]]`.
    Symbols are the vocabulary's numbers, and BOUNDARY ends the sentence. Several threads may call at
    once, so the methods change neither the model nor their arguments.
    """

    # Whether symbols far back still sway the costs much. If not, the lattice search can merge more.
    has_long_memory = True
    # Whether it has no end of sentence, as the paper's QLM. BOUNDARY then costs nothing.
    is_endless = False

    @abstractmethod
    def start(self) -> np.ndarray:
        """A batch of one state: the start of a sentence."""

    @abstractmethod
    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """-ln P(symbol | history)."""

    @abstractmethod
    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """The states of the histories one symbol longer. BOUNDARY is never asked for."""

    def next_costs(self, states: np.ndarray) -> np.ndarray:
        """The costs of all symbols after each state, a row for each."""
        rows, symbols = np.divmod(np.arange(len(states) * len(self.vocabulary)), len(self.vocabulary))
        return self.costs(states, rows, symbols).reshape(len(states), -1)


class LinearModel(LanguageModel):
    """A model in which each symbol acts linearly on the state, so that sentences can share their ends too.

    An ending is the product of the operators of a sentence's last symbols and of its boundary. Since an
    operator may depend on the symbol before, an ending is only valid after the symbol it was made for.
    """

    @property
    @abstractmethod
    def ending_work(self) -> float:
        """How many times more work it is to lengthen an ending than to take a step."""

    @abstractmethod
    def step(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`advance` and `costs` at once, since one product gives both."""

    @abstractmethod
    def empty_ending(self) -> np.ndarray:
        """A batch of one ending that does nothing."""

    @abstractmethod
    def prepend(
        self, endings: np.ndarray, rows: np.ndarray, previous: np.ndarray, symbols: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`endings[rows]` with `symbols` put first, valid after `previous`; and the costs split off them."""

    @abstractmethod
    def join(self, states: np.ndarray, rows: np.ndarray, endings: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The cost of `endings[columns]` after `states[rows]`, less what `prepend` split off."""


class SentenceScorer(_AnyModel):
    """A model that judges whole sentences only, which is enough for N-best rescoring."""

    @abstractmethod
    def sentence_costs(self, sentences: Ragged) -> np.ndarray:
        """One cost for each row of the vocabulary's numbers. Lower is better."""


Model = LanguageModel | SentenceScorer
