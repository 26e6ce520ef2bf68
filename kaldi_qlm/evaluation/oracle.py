"""The fewest errors that any path of a lattice makes, as `lattice-oracle` finds them."""

from collections.abc import Mapping, Sequence

import numpy as np

from kaldi_qlm.jit import kernel
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.ragged import Ragged


def fewest_errors(lattice: Lattice, reference: Sequence[str], spellings: Mapping[int, Sequence[str]]) -> int:
    """For an ordered lattice, a normalised reference, and the symbols that each label becomes."""
    numbers = {symbol: number for number, symbol in enumerate(reference)}
    labels, which = np.unique(lattice.label, return_inverse=True)
    spelt = (spellings.get(label, ()) for label in labels.tolist())
    words = Ragged.from_rows([[numbers.get(symbol, -1) for symbol in spelling] for spelling in spelt])
    wanted = np.array([numbers[symbol] for symbol in reference], np.int32)
    return _fewest_errors(lattice.first_arcs(), lattice.target, which, words.values, words.offsets, wanted)


@kernel
def _fewest_errors(
    first_arcs: np.ndarray,
    target: np.ndarray,
    spelling: np.ndarray,
    symbols: np.ndarray,
    offsets: np.ndarray,
    reference: np.ndarray,
) -> int:
    """errors[state][n] is the edit distance from the best way to `state` to the first n reference symbols.

    A state has its row only from the first arc into it to the last arc out of it.
    """
    width, no_row = len(reference) + 1, np.empty(0, np.int32)
    errors = [no_row for _ in range(len(first_arcs) - 1)]
    errors[0] = np.arange(width).astype(np.int32)
    for state in range(len(errors) - 1):
        here, errors[state] = errors[state], no_row
        # Deletions are made up for here, once for all the arcs that came in.
        for n in range(1, width):
            here[n] = min(here[n], here[n - 1] + 1)
        for arc in range(first_arcs[state], first_arcs[state + 1]):
            row = here
            for at in range(offsets[spelling[arc]], offsets[spelling[arc] + 1]):
                row = _behind(row, symbols[at], reference, at + 1 < offsets[spelling[arc] + 1])
            there = errors[target[arc]]
            errors[target[arc]] = np.minimum(there, row) if len(there) else row.copy()
    return errors[-1][-1]


@kernel
def _behind(row: np.ndarray, symbol: int, reference: np.ndarray, with_deletions: bool) -> np.ndarray:
    after = row + np.int32(1)
    for n in range(len(reference)):
        after[n + 1] = min(after[n + 1], row[n] + np.int32(symbol != reference[n]))
    for n in range(len(reference) * with_deletions):
        after[n + 1] = min(after[n + 1], after[n] + 1)
    return after
