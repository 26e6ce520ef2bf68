"""Running a model along sentences with its whole distribution in hand: to draw text, or to teach."""

from collections.abc import Iterator

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import Ragged, offsets_of

MOST_SYMBOLS = 1000
# Sentences are drawn together until their distributions have this many entries at each step.
_BATCH_CHANCES = 2**21
_BATCH_SENTENCES = 2048


def sample(model: LanguageModel, count: int, seed: int = 0, longest: int = MOST_SYMBOLS) -> Iterator[list[str]]:
    """Sentences drawn from the model. One that reaches `longest` symbols is cut there."""
    if count < 0 or longest < 1:
        raise InputError("the number of sentences and their greatest length must be above 0")
    symbols = model.vocabulary.symbols
    for sentences, _ in draw(model, count, np.random.default_rng(seed), longest):
        for sentence in sentences.reversed() if model.reads_backwards else sentences:
            yield [symbols[number] for number in sentence.tolist()]


def draw(
    model: LanguageModel, count: int, random: np.random.Generator, longest: int, keep_chances: bool = False
) -> Iterator[tuple[Ragged, Ragged]]:
    """Batches of sentences; and for each sentence the distributions that it was drawn from, if they are kept."""
    size = _batch_size(model)
    for first in range(0, count, size):
        yield _walk(model, np.full(min(size, count - first), longest), None, random, keep_chances)


def chances_along(model: LanguageModel, sentences: Ragged) -> Ragged:
    """For each sentence, the model's distribution in front of each symbol and of the end."""
    parts = np.array_split(np.arange(len(sentences)), -(-len(sentences) // _batch_size(model)))
    return Ragged.concatenate([_walk(model, one.lengths, one, None, True)[1] for one in map(sentences.take, parts)])


def _batch_size(model: LanguageModel) -> int:
    return max(min(_BATCH_CHANCES // len(model.vocabulary), _BATCH_SENTENCES), 1)


def _walk(
    model: LanguageModel, limits: np.ndarray, given: Ragged | None, random: np.random.Generator | None, keep: bool
) -> tuple[Ragged, Ragged]:
    going, states = np.arange(len(limits)), np.repeat(model.start(), len(limits), axis=0)
    owners, chosen, kept = list[np.ndarray](), [], []
    while len(going):
        chances = np.exp(-model.next_costs(states))
        # An old LM's costs need not sum to 1.
        chances /= chances.sum(axis=1, keepdims=True)
        symbols, free = np.full(len(going), BOUNDARY), limits[going] > len(owners)
        if given is not None:
            symbols[free] = given.values[given.offsets[going[free]] + len(owners)]
        elif random:
            sums = chances[free, model.is_endless :].cumsum(axis=1, dtype=np.float64)
            symbols[free] = (sums < random.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1) + model.is_endless
        owners.append(going)
        chosen.append(symbols)
        kept.append(chances[:, : None if keep else 0].astype(np.float16))
        rows = np.flatnonzero(symbols != BOUNDARY)
        if len(going := going[rows]):
            states = model.advance(states, rows, symbols[rows])
    order, lengths = np.argsort(np.concatenate(owners), kind="stable"), np.bincount(np.concatenate(owners))
    values = np.concatenate(chosen)[order].astype(np.int32)
    sentences = Ragged(values[values != BOUNDARY], offsets_of(lengths - 1))
    return sentences, Ragged(np.concatenate(kept)[order], offsets_of(lengths))
