"""Text made ready for training: numbered, weighted, split and cut into batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary, unknown_among
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.repeats import repeat_groups

Text = Sequence[Sequence[str]]

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.08, 2000
# If this share of the dev text repeats the training text, repeats are what the model will meet.
_NATURAL_REPEATS = 0.1
# A small text gets small batches, so that an epoch still has this many steps.
_LEAST_STEPS = 24


@dataclass(frozen=True)
class Batch:
    """Sentences, longest first. A row of `symbols` is the boundary, the sentence, and boundaries to fill it."""

    symbols: np.ndarray
    # How many symbols each row predicts, its end included.
    lengths: np.ndarray
    weights: np.ndarray

    @property
    def tokens(self) -> float:
        return float(self.lengths @ self.weights)

    def predicted(self) -> np.ndarray:
        """Which of `symbols[:, 1:]` belong to their sentence."""
        return np.arange(self.symbols.shape[1] - 1) < self.lengths[:, None]


@dataclass(frozen=True)
class Corpus:
    sentences: Ragged
    weights: np.ndarray

    def batch(self, rows: np.ndarray) -> Batch:
        rows = rows[np.argsort(-self.sentences.lengths[rows], kind="stable")]
        chosen = self.sentences.take(rows)
        lengths = chosen.lengths
        symbols = np.full((len(rows), lengths[0] + 2), BOUNDARY)
        symbols[:, 1:][np.arange(lengths[0] + 1) < lengths[:, None]] = chosen.values
        return Batch(symbols, lengths + 1, self.weights[rows].astype(np.float32))

    def steps(self, batch_size: int) -> int:
        return max(-(-len(self.sentences) // batch_size), min(_LEAST_STEPS, len(self.sentences)))

    def shuffled(self, batch_size: int, by_length: bool, random: np.random.Generator) -> Iterator[Batch]:
        """One epoch. `by_length` puts sentences of about one length together, which saves padding."""
        order = random.permutation(len(self.sentences))
        if by_length:
            order = np.argsort(self.sentences.lengths * random.uniform(0.85, 1.15, len(order)))
        parts = np.array_split(order, self.steps(batch_size))
        return (self.batch(parts[part]) for part in random.permutation(len(parts)))


def prepare(text: Text, dev_text: Text | None, random: np.random.Generator) -> tuple[Vocabulary, Corpus, Ragged]:
    """The vocabulary, the training corpus and the dev sentences. Without `dev_text`, some text is held out."""
    symbols = sorted({symbol for sentence in text for symbol in sentence})
    if not symbols:
        raise InputError("the training text has no symbols")
    vocabulary = Vocabulary(symbols, unknown_among(symbols))
    rows = [vocabulary.encode(sentence) for sentence in text]
    dev_rows = [vocabulary.encode([*filter(vocabulary.can_score, sentence)]) for sentence in dev_text or ()]
    if dev_text is not None and sum(map(len, dev_rows)) <= sum(map(len, dev_text)) / 2:
        raise InputError("the training text lacks most symbols of the dev text; check their case")

    everything = Ragged.from_rows(rows + dev_rows)
    groups = repeat_groups(everything)
    is_dev = _hold_out(everything, groups, random) if dev_text is None else np.arange(len(everything)) >= len(rows)
    repeats = np.bincount(groups[~is_dev], minlength=len(groups))
    weights = 1 / repeats[groups[~is_dev]]
    if np.mean(repeats[groups[is_dev]] > 0) >= _NATURAL_REPEATS:
        weights = np.ones_like(weights)
    corpus = Corpus(everything.take(np.flatnonzero(~is_dev)), weights / weights.mean())
    return vocabulary, corpus, everything.take(np.flatnonzero(is_dev))


def _hold_out(sentences: Ragged, groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Whole groups of repeats, or the held-out text would reward learning by heart."""
    if len(sentences) < 2:
        raise InputError("one sentence is too few to hold some out; give more text, or a dev text with --dev")
    if len(np.unique(groups)) < 2:
        groups = np.arange(len(groups))
    names = np.unique(groups)
    count = int(np.clip(round(_HELD_OUT_SHARE * len(names)), 1, _MOST_HELD_OUT))
    return np.isin(groups, random.choice(names, count, replace=False))
