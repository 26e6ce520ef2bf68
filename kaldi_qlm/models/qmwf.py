"""QMWF-LM: a sentence is the product state of its words, projected on a tensor of CP rank R.

    ⟨ψ|sentence⟩ = Σ_r t_r Π_r,  where  Π_r = ∏_i f(e_r · x_i + b_r)

x_i holds the amplitudes of the words in a window around word i, so the factors e_r are the filters of a
convolution. f = ELU + 1 keeps each factor positive, and the product can be taken as a sum of logarithms.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.contract import SentenceScorer
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.models.weights import check_shapes
from kaldi_qlm.ragged import Ragged, ranges

WIDTHS = 1, 2, 3, 5
LEAST_LOG_FACTOR = math.log(1e-12)

_SPAN = max(WIDTHS)
_REACH = _SPAN // 2


@dataclass(frozen=True)
class Windows:
    """The symbols around each word of some sentences, with boundaries beyond their ends.

    Symbols recur, and the hypotheses of an N-best list share most of their windows. So each is kept once: a row
    of `distinct` is a window of positions in `symbols`, and `sentences` has each sentence's rows of `distinct`.
    """

    symbols: np.ndarray
    distinct: np.ndarray
    sentences: Ragged

    @classmethod
    def of(cls, sentences: Ragged) -> "Windows":
        starts = ranges(sentences.offsets[:-1] + _REACH * np.arange(len(sentences)), sentences.lengths)
        padded = np.full(len(starts) + _REACH * (len(sentences) + 1), BOUNDARY)
        padded[starts + _REACH] = sentences.values
        occurs = np.bincount(padded) > 0
        symbols, padded = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[padded]
        # A window is read as the digits of a number, which is renumbered whenever it might overflow.
        keys, base = np.zeros(len(starts), np.int64), len(symbols)
        for place in range(_SPAN):
            if keys.max(initial=0) >= 2**62 // base:
                keys = np.unique(keys, return_inverse=True)[1]
            keys = keys * base + padded[starts + place]
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
        return cls(symbols, padded[starts[firsts, None] + np.arange(_SPAN)], Ragged(rows, sentences.offsets))

    def columns(self, width: int) -> np.ndarray:
        """What a filter of this width reads: a row for each of its places."""
        first = _REACH - (width - 1) // 2
        return self.distinct.T[first : first + width]


class Qmwf(SentenceScorer):
    """Has either `log_t`, for questions and for answers, or the `readout` that makes ln Π a hypothesis's cost."""

    kind = "qmwf"
    replaces_old_lm = False

    def __init__(self, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray]) -> None:
        filters = {f"filters_{width}": f"{width} M R{width}" for width in WIDTHS}
        sizes = check_shapes(weights, {"embedding": "N M", **filters}, N=len(vocabulary))
        self.matches_answers = "readout" not in weights
        top = {"log_t": "2 R"} if self.matches_answers else {"readout": "R"}
        check_shapes(weights, {"bias": "R", **top}, R=sum(sizes[f"R{width}"] for width in WIDTHS))
        self.vocabulary, self.weights = vocabulary, weights

    def log_products(self, sentences: Ragged, embedding: np.ndarray) -> np.ndarray:
        """ln Π_r, in a row for each sentence. Its numbers are rows of `embedding`."""
        windows = Windows.of(sentences)
        return np.hstack([_row_sums(logs, rows) for logs, rows in self._log_factors(windows, embedding)])

    @np.errstate(over="ignore", invalid="ignore")
    def sentence_costs(self, sentences: Ragged) -> np.ndarray:
        """Σ_r readout_r ln Π_r."""
        if self.matches_answers:
            raise InputError("this model matches answers to questions; for hypotheses, see `match train-nbest`")
        factors = self._log_factors(Windows.of(sentences), self.weights["embedding"])
        readouts = self._narrow_and_wide("readout")
        costs = sum((logs @ readout)[rows.values] for (logs, rows), readout in zip(factors, readouts, strict=True))
        return finite(np.bincount(np.repeat(np.arange(len(sentences)), sentences.lengths), costs, len(sentences)))

    def _log_factors(self, windows: Windows, embedding: np.ndarray) -> list[tuple[np.ndarray, Ragged]]:
        """For the filters of width 1, and for the others: their log factors, and each sentence's rows of those.

        Most filters are of width 1, and need a row only for each symbol, of which there are far fewer than windows.
        """
        amplitudes, wide = embedding[windows.symbols], []
        for width in WIDTHS[1:]:
            by_place = amplitudes @ self.weights[f"filters_{width}"]
            wide.append(sum(part[column] for part, column in zip(by_place, windows.columns(width), strict=True)))
        narrow_bias, wide_bias = self._narrow_and_wide("bias")
        centres = Ragged(windows.columns(1)[0][windows.sentences.values], windows.sentences.offsets)
        return [
            (_log_factor(amplitudes @ self.weights["filters_1"][0] + narrow_bias), centres),
            (_log_factor(np.hstack(wide) + wide_bias), windows.sentences),
        ]

    def _narrow_and_wide(self, name: str) -> list[np.ndarray]:
        return np.split(self.weights[name], [self.weights["filters_1"].shape[2]])


def finite(values: np.ndarray) -> np.ndarray:
    """Weights that are finite themselves may still overflow in a product."""
    if not np.isfinite(values).all():
        raise InputError("the model's weights are too large to give scores; train it again, at a lower learning rate")
    return values


def _log_factor(sums: np.ndarray) -> np.ndarray:
    """ln(ELU + 1), without an exp to underflow."""
    return sums.clip(LEAST_LOG_FACTOR, 0) + np.log1p(np.maximum(sums, 0))


def _row_sums(table: np.ndarray, rows: Ragged) -> np.ndarray:
    # Every command loads this module, and only ranking should wait for SciPy.
    from scipy.sparse import csr_array

    ones = np.ones(len(rows.values), table.dtype)
    return csr_array((ones, rows.values, rows.offsets), shape=(len(rows), len(table))) @ table
