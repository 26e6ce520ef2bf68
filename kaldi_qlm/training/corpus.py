"""Text made ready for training: weighted, split and cut into batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.models.blocks import blocks_by
from kaldi_qlm.models.vocabulary import BOUNDARY, Vocabulary
from kaldi_qlm.ragged import Ragged, offsets_of
from kaldi_qlm.training.repeats import repeat_groups
from kaldi_qlm.training.spool import Text, count_numbers

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.08, 2000
# If this share of the dev text repeats the training text, repeats are what the model will meet.
_NATURAL_REPEATS = 0.1
# A longer text is no list of prompts, and is not searched for them.
_MOST_PROMPTED_SYMBOLS = 3_000_000
# A small text gets small batches, so that an epoch still has this many steps.
_LEAST_STEPS = 24
# In symbols. Less is not worth a second pass.
_MUCH_PADDING = 10_000


@dataclass(frozen=True)
class Batch:
    """Sentences, longest first. A row of `symbols` is the boundary, the sentence, and boundaries to fill it."""

    symbols: np.ndarray
    # How many symbols each row predicts, its end included.
    lengths: np.ndarray
    weights: np.ndarray
    # To be learnt instead of the symbols: a distribution for each that is predicted, sentence by sentence.
    targets: np.ndarray | None = None
    # For rows that are stretches of running text: which go on from the state that the last batch left.
    goes_on: np.ndarray | None = None

    @property
    def tokens(self) -> float:
        return float(self.lengths @ self.weights)

    def predicted(self) -> np.ndarray:
        """Which of `symbols[:, 1:]` belong to their sentence."""
        return np.arange(self.symbols.shape[1] - 1) < self.lengths[:, None]

    def with_little_padding(self) -> Iterator["Batch"]:
        """The same sentences. A few that are far longer than the rest get a batch of their own."""
        if len(self.lengths) * self.lengths[0] < _MUCH_PADDING + 2 * self.lengths.sum():
            yield self
            return
        cut = int(np.sum(self.lengths > self.lengths[0] // 2))
        targets = [None, None] if self.targets is None else np.split(self.targets, [self.lengths[:cut].sum()])
        yield Batch(self.symbols[:cut], self.lengths[:cut], self.weights[:cut], targets[0])
        rest = self.symbols[cut:, : self.lengths[cut] + 1]
        yield from Batch(rest, self.lengths[cut:], self.weights[cut:], targets[1]).with_little_padding()

    def targets_by_previous(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each symbol, the rows of `targets` that come behind it, and those rows with their sentences' weights."""
        weighted = self.targets * np.repeat(self.weights, self.lengths)[:, None]
        for rows, (previous,), _ in blocks_by(self.symbols[:, :-1][self.predicted()], 1):
            yield int(previous), rows, weighted[rows]

    def steps(self) -> Iterator[tuple[int, int]]:
        """Each position, and how many sentences predict a symbol there: the first so many."""
        return enumerate(self.predicted().sum(axis=0).tolist())


@dataclass(frozen=True)
class Corpus:
    """The sentences `members` of a text that has `weights` for all of its own."""

    sentences: Ragged
    weights: np.ndarray
    members: np.ndarray
    # For each sentence, the rows of `Batch.targets`.
    targets: Ragged | None = None

    @classmethod
    def of(cls, sentences: Ragged) -> "Corpus":
        return cls(sentences, np.ones(len(sentences)), np.arange(len(sentences)))

    def counts(self, symbols: int) -> np.ndarray:
        """How often each symbol is predicted."""
        counts = count_numbers(self.sentences.values, symbols)
        counts[BOUNDARY] = len(self.sentences)
        return counts

    def batch(self, rows: np.ndarray) -> Batch:
        rows = rows[np.argsort(self.sentences.offsets[rows] - self.sentences.offsets[rows + 1], kind="stable")]
        chosen = self.sentences.take(rows)
        lengths = chosen.lengths
        symbols = np.full((len(rows), lengths[0] + 2), BOUNDARY)
        symbols[:, 1:][np.arange(lengths[0] + 1) < lengths[:, None]] = chosen.values
        targets = None if self.targets is None else self.targets.take(rows).values.astype(np.float32)
        return Batch(symbols, lengths + 1, self.weights[rows].astype(np.float32), targets)

    def epoch(self, random: np.random.Generator) -> np.ndarray:
        """The sentences of one epoch, in random order."""
        return random.permutation(self.members)

    def steps(self, batch_size: int) -> int:
        return steps_for(len(self.members), batch_size)

    def shuffled(self, steps: int, by_length: bool, random: np.random.Generator) -> Iterator[Batch]:
        """One epoch. `by_length` puts sentences of about one length together, which saves padding."""
        order = self.epoch(random)
        parts = np.array_split(order, steps)
        if by_length:
            order = order[np.argsort(self.sentences.lengths[order] * random.uniform(0.85, 1.15, len(order)))]
            # Equal numbers of symbols, or those of short sentences would count for more. No part is empty.
            tokens, first = np.cumsum(self.sentences.lengths[order] + 1), np.arange(1, steps)
            extra = np.searchsorted(tokens, tokens[-1] * first / steps) - first
            parts = np.split(order, first + np.maximum.accumulate(extra.clip(0, len(order) - steps)))
        return (self.batch(parts[part]) for part in random.permutation(steps))

    def stretches(self, rows: int, steps: int) -> Iterator[Batch]:
        """One epoch of running text: `rows` long parts of it side by side, a stretch of each in every batch."""
        # In the running text, a boundary stands in front of each sentence and behind the last.
        boundaries = offsets_of(self.sentences.lengths[self.members] + 1)
        rows = max(min(rows, boundaries[-1] // steps), 1)
        length = boundaries[-1] // rows
        for part in np.array_split(np.arange(length), min(steps, length)):
            places = length * np.arange(rows)[:, None] + np.append(part, part[-1] + 1)
            sentence = np.searchsorted(boundaries, places, "right") - 1
            symbols, inside = np.full(places.shape, BOUNDARY), places > boundaries[sentence]
            starts = self.sentences.offsets[self.members[sentence[inside]]]
            symbols[inside] = self.sentences.values[starts + (places - boundaries[sentence])[inside] - 1]
            # A stretch that opens a sentence starts afresh, so that the model also learns to, as rescoring needs.
            goes_on = (symbols[:, 0] != BOUNDARY) & (part[0] > 0)
            yield Batch(symbols, np.full(rows, len(part)), np.ones(rows, np.float32), goes_on=goes_on)


def steps_for(sentences: int, batch_size: int) -> int:
    return max(-(-sentences // batch_size), min(_LEAST_STEPS, sentences))


def encode_dev(text: Text, vocabulary: Vocabulary) -> Ragged:
    sentences = list(text)
    with located("the dev text"):
        vocabulary.check_spelling(sentences, "the training text")
    known = sum(symbol in vocabulary for sentence in sentences for symbol in sentence)
    if known <= sum(map(len, sentences)) / (10 if vocabulary.unknown else 2):
        raise InputError("the training text lacks most symbols of the dev text; give texts of one kind")
    return Ragged.from_rows([vocabulary.encode([*filter(vocabulary.can_score, one)]) for one in sentences])


def split(text: Ragged, dev: Ragged | None, random: np.random.Generator, reweigh: bool = True) -> tuple[Corpus, Ragged]:
    """The training corpus and the dev sentences. Without `dev`, some text is held out."""
    groups = np.arange(len(text) + len(dev or ()))
    if len(text.values) <= _MOST_PROMPTED_SYMBOLS:
        groups = repeat_groups(text if dev is None else Ragged.concatenate([text, dev]))
    is_dev = np.arange(len(groups)) >= len(text)
    if dev is None:
        has_symbols = text.lengths > 0
        is_dev[has_symbols] = _hold_out(groups[has_symbols], random)
    repeats, members = np.bincount(groups[~is_dev], minlength=len(groups)), np.flatnonzero(~is_dev)
    weights = np.ones(len(text))
    if reweigh and np.mean(repeats[groups[is_dev]] > 0) < _NATURAL_REPEATS:
        weights[members] = 1 / repeats[groups[members]]
    corpus = Corpus(text, weights / weights[members].mean(), members)
    return corpus, text.take(np.flatnonzero(is_dev)) if dev is None else dev


def _hold_out(groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Whole groups of repeats, or the held-out text would reward learning by heart."""
    if len(groups) < 2:
        raise InputError("one sentence is too few to hold some out; give more text, or a dev text with --dev")
    if len(np.unique(groups)) < 2:
        groups = np.arange(len(groups))
    names = np.unique(groups)
    count = int(np.clip(round(_HELD_OUT_SHARE * len(names)), 1, _MOST_HELD_OUT))
    return np.isin(groups, random.choice(names, count, replace=False))
