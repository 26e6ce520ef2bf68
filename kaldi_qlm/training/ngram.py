"""Estimating back-off n-gram models: Witten-Bell, Good-Turing (Katz) and modified Kneser-Ney.

A smoothing says how much of its history's probability each seen n-gram keeps. The rest goes to the order
below: to all symbols with Witten-Bell and Kneser-Ney, which interpolate, and to the unseen ones with Katz.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.arpa import write_arpa
from kaldi_qlm.formats.transcripts import unbracketed
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.lexicon import choose_vocabulary
from kaldi_qlm.training.spool import Text, TextSpool

MOST_ORDER = 16
# Katz leaves counts above this as they are.
_KATZ_RANGE = 7
# A discount for when the counts of counts give none, as is usual on the lower orders of a phone set.
_FALLBACK_DISCOUNT = 0.5


@dataclass(frozen=True)
class Order:
    """The n-grams of one length. `history` and `shorter` are rows of the order below: without the last
    symbol, and without the first. Unigrams are the vocabulary's numbers, and then `<s>`."""

    history: np.ndarray
    shorter: np.ndarray
    symbol: np.ndarray
    count: np.ndarray
    opens_sentence: np.ndarray


@dataclass(frozen=True)
class NgramEstimate:
    vocabulary: Vocabulary
    orders: list[Order]
    probabilities: list[np.ndarray]
    backoffs: list[np.ndarray]

    def save(self, path: str | Path) -> None:
        """Write an ARPA file, gzipped if its name ends in .gz."""
        write_arpa(path, [len(order.symbol) for order in self.orders], self._sections())

    def _sections(self) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
        names = symbols = [*self.vocabulary.symbols, "<s>"]
        for order, probabilities, backoffs in zip(self.orders, self.probabilities, self.backoffs, strict=True):
            if order is not self.orders[0]:
                pairs = zip(order.history.tolist(), order.symbol.tolist(), strict=True)
                names = [f"{names[history]} {symbols[symbol]}" for history, symbol in pairs]
            yield names, probabilities, backoffs


def train_ngram(
    text: Text,
    order: int = 3,
    smoothing: str = "kneser-ney",
    words: Collection[str] | None = None,
    max_words: int | None = None,
) -> NgramEstimate:
    """Every n-gram of the text is kept. `smoothing` is one of SMOOTHINGS."""
    if smoothing not in SMOOTHINGS:
        raise InputError(f"there is no smoothing '{smoothing}'; choose from {', '.join(SMOOTHINGS)}")
    if not 1 <= order <= MOST_ORDER:
        raise InputError(f"the order must be from 1 to {MOST_ORDER}")
    spool = TextSpool(map(unbracketed, text))
    vocabulary = choose_vocabulary(spool.counts, words, max_words, keep_rare=True)
    orders = _count(spool.encoded(vocabulary), len(vocabulary), order)
    probabilities, backoffs = [np.full(1, 1 / len(vocabulary))], []
    for this, above in zip(orders, [*orders[1:], None], strict=True):
        counts, lower = this.count, probabilities[-1][this.shorter]
        if smoothing == "kneser-ney" and above:
            # In how many contexts an n-gram stands; but nothing stands in front of <s>.
            counts = np.where(this.opens_sentence, counts, np.bincount(above.shorter, minlength=len(counts)))

        def by_history(values: np.ndarray, this: Order = this) -> np.ndarray:
            return np.bincount(this.history, values, len(probabilities[-1]))

        kept = SMOOTHINGS[smoothing](counts, by_history(counts)[this.history], by_history(counts > 0)[this.history])
        left = 1 - by_history(kept)
        if smoothing == "good-turing" and this is not orders[0]:
            kept, left = _katz_backoff(this.history, kept, left, 1 - by_history(lower), by_history(counts))
        else:
            kept = kept + left[this.history] * lower
        probabilities.append(kept)
        backoffs.append(left)
    probabilities[1][-1] = 0
    return NgramEstimate(vocabulary, orders, probabilities[1:], [*backoffs[1:], np.ones(len(orders[-1].symbol))])


def _count(sentences: Ragged, symbols: int, longest: int) -> list[Order]:
    """Orders that the text has no n-gram of are left out."""
    edges = np.column_stack([sentences.offsets[:-1], sentences.offsets[1:]]).ravel()
    tokens = np.insert(sentences.values.astype(np.int64), edges, np.tile([symbols, BOUNDARY], len(sentences)))
    unigrams, root = np.arange(symbols + 1), np.zeros(symbols + 1, np.int64)
    counts = np.append(np.bincount(tokens, minlength=symbols)[:symbols], 0)
    orders = [Order(root, root, unigrams, counts, unigrams == symbols)]
    # For each place at which an n-gram ends, which it is.
    ends, rows = np.arange(len(tokens)), tokens.copy()
    while len(orders) < longest and len(ends := ends[tokens[ends] != BOUNDARY] + 1):
        keys, first, which, counts = np.unique(rows[ends - 1] * symbols + tokens[ends], True, True, True)
        history, symbol = np.divmod(keys, symbols)
        orders.append(Order(history, rows[ends[first]], symbol, counts, orders[-1].opens_sentence[history]))
        rows[ends] = which
    return orders


def _witten_bell(counts: np.ndarray, totals: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    return counts / (totals + kinds)


def _kneser_ney(counts: np.ndarray, totals: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Chen and Goodman's three discounts, for the counts 1, 2, and 3 or more."""
    seen, small = np.bincount(np.minimum(counts, 5), minlength=6), np.arange(1, 4)
    with np.errstate(divide="ignore", invalid="ignore"):
        discounts = small - (small + 1) * seen[1] / (seen[1] + 2 * seen[2]) * seen[2:5] / seen[1:4]
    discounts = np.where((discounts > 0) & (discounts < small), discounts, _FALLBACK_DISCOUNT * small)
    return (counts - np.append(0, discounts)[np.minimum(counts, 3)]) / totals


def _good_turing(counts: np.ndarray, totals: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Katz's discounts, over the widest range of counts on which they are all between 0 and 1."""
    seen = np.bincount(np.minimum(counts, _KATZ_RANGE + 2), minlength=_KATZ_RANGE + 3)
    for top in range(_KATZ_RANGE, 1, -1):
        small = np.arange(1, top + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            beyond = (top + 1) * seen[top + 1] / seen[1]
            factors = ((small + 1) * seen[2 : top + 2] / (small * seen[1 : top + 1]) - beyond) / (1 - beyond)
        if beyond < 1 and ((factors > 0) & (factors < 1)).all():
            return counts * np.concatenate([[0], factors, [1]])[np.minimum(counts, top + 1)] / totals
    return np.maximum(counts - _FALLBACK_DISCOUNT, 0) / totals


def _katz_backoff(
    history: np.ndarray, kept: np.ndarray, left: np.ndarray, unseen_below: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and the back-off weights. A history with only large counts leaves nothing, and is given
    one count for the unseen; one that has seen every symbol needs nothing, and keeps it all."""
    has_unseen = unseen_below > 1e-9
    wanted = np.where(left > 1e-9, left, 1 / (totals + 1)) * has_unseen
    weights = np.where(has_unseen, wanted / np.maximum(unseen_below, 1e-9), 1)
    return kept * (1 - wanted[history]) / (1 - left[history]), weights


SMOOTHINGS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "kneser-ney": _kneser_ney,
    "witten-bell": _witten_bell,
    "good-turing": _good_turing,
}
