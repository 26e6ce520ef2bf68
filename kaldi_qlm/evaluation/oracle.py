"""The fewest errors that any path of a lattice makes, as `lattice-oracle` finds them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice import EPSILON, Lattice
from kaldi_qlm.ragged import Ragged


class Oracle:
    """The hypothesis filter is applied to each word alone, which is all that the usual ones look at."""

    def __init__(self, grader: Grader) -> None:
        self._grader = grader

    @cached_property
    def _spellings(self) -> dict[int, list[str]]:
        alone = {str(label): [symbol] for label, symbol in self._grader.words.symbols.items() if label != EPSILON}
        return {int(label): symbols for label, symbols in self._grader.normaliser.hypotheses(alone).items()}

    def errors(self, lattice: Lattice, reference: Sequence[str]) -> int:
        """For an ordered lattice and a normalised reference."""
        numbers = {symbol: number for number, symbol in enumerate(reference)}
        labels, which = np.unique(lattice.label, return_inverse=True)
        spellings = (self._spellings.get(label, ()) for label in labels.tolist())
        words = Ragged.from_rows([[numbers.get(symbol, -1) for symbol in spelling] for spelling in spellings])
        wanted = np.array([numbers[symbol] for symbol in reference], np.int32)
        return _fewest_errors(
            lattice.source, lattice.target, which, words.values, words.offsets, wanted, lattice.num_states
        )


@kernel
def _fewest_errors(
    source: np.ndarray,
    target: np.ndarray,
    spelling: np.ndarray,
    symbols: np.ndarray,
    offsets: np.ndarray,
    reference: np.ndarray,
    end: int,
) -> int:
    """errors[state, n] is the edit distance from the best way to `state` to the first n reference symbols."""
    width = len(reference) + 1
    errors = np.full((end + 1, width), 2**30, np.int32)
    row = np.empty(width, np.int32)
    for n in range(width):
        errors[0, n] = n
    for arc in range(len(source)):
        for n in range(width):
            row[n] = errors[source[arc], n]
        for symbol in symbols[offsets[spelling[arc]] : offsets[spelling[arc] + 1]]:
            diagonal = row[0]
            row[0] += 1
            for n in range(1, width):
                diagonal, row[n] = (row[n], min(diagonal + (symbol != reference[n - 1]), row[n] + 1, row[n - 1] + 1))
        for n in range(width):
            errors[target[arc], n] = min(errors[target[arc], n], row[n])
    return errors[end, width - 1]
