"""Perplexity, in the three conventions that papers and tools use for the end of a sentence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.batching import batches, parallel_map
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.transcripts import unbracketed
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.prefix_tree import PrefixTree
from kaldi_qlm.models.recurrent import RecurrentModel
from kaldi_qlm.models.scoring import BATCH_SYMBOLS, node_costs
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import Ragged

_RUNNING_BLOCK = 512


@dataclass(frozen=True)
class Perplexity:
    sentences: int
    # Symbols in the text, not counting the ends of sentences; and how many of them the model lacks.
    tokens: int
    oovs: int
    # The end is scored and counted, as by Kaldi and rnnlm.
    perplexity: float
    # The end is scored and not counted: SRILM's ppl1.
    perplexity_end_uncounted: float
    # There is no end, and its probability is shared among the other symbols, as in the paper's QLM.
    perplexity_without_end: float


def perplexity(
    model: LanguageModel, sentences: Iterable[Sequence[str]], jobs: int | None = None, carry_state: bool = False
) -> Perplexity:
    """A symbol that the model lacks is scored as its unknown symbol, or else left out of the sentence.

    With `carry_state` the sentences are one running text, as in most published figures for recurrent networks.
    """
    vocabulary, text = model.vocabulary, [*map(unbracketed, sentences)]
    vocabulary.check_spelling(text)
    oovs = [symbol for sentence in text for symbol in sentence if symbol not in vocabulary]
    rows = [vocabulary.encode([*filter(vocabulary.can_score, sentence)]) for sentence in text]
    tokens, scored = sum(map(len, text)), sum(map(len, rows))
    if not tokens:
        raise InputError("the text has no symbols")
    if len(oovs) == tokens or scored < tokens / 2:
        raise InputError(f"the model lacks most symbols of this text, such as '{oovs[0]}'; is it the right model?")

    def sum_costs(batch: list[list[int]]) -> np.ndarray:
        sentences = Ragged.from_rows(batch)
        return _summed_costs(model, sentences.reversed() if model.reads_backwards else sentences)

    if carry_state:
        parts = _running_costs(model, rows)
    else:
        parts = parallel_map(sum_costs, batches(rows, lambda row: len(row) + 1, BATCH_SYMBOLS), jobs)
    symbols, ends, going_on = np.sum(list(parts), axis=0)
    symbols += sum(map(vocabulary.extra_cost, oovs))
    if model.is_endless:
        return Perplexity(len(rows), tokens, len(oovs), *[float(np.exp(symbols / scored))] * 3)
    means = (symbols + ends) / (scored + len(rows)), (symbols + ends) / scored, (symbols - going_on) / scored
    return Perplexity(len(rows), tokens, len(oovs), *np.exp(means).tolist())


def _summed_costs(model: LanguageModel, sentences: Ragged) -> np.ndarray:
    """The costs of the symbols, of the ends, and of not ending in front of each symbol."""
    tree = PrefixTree.of(sentences.values, sentences.offsets[:-1], sentences.lengths)
    steps, ends = node_costs(model, tree, np.ones(len(tree.parent), bool))
    going_on = np.zeros_like(ends)
    going_on[1:] = _going_on(ends[tree.parent[1:]], steps[1:])
    return np.array([costs[tree.leaves].sum() for costs in (tree.path_sums(steps), ends, tree.path_sums(going_on))])


def _running_costs(model: LanguageModel, rows: list[list[int]]) -> Iterator[np.ndarray]:
    """The same sums, for one block of the running text after another."""
    if not isinstance(model, RecurrentModel) or model.reads_backwards:
        raise InputError("only one lstm, rnn or tslm that reads from left to right can carry its state")
    stream, state, row = np.concatenate([[*row, BOUNDARY] for row in rows]), model.start(), np.array([0])
    for symbols in np.split(stream, range(_RUNNING_BLOCK, len(stream), _RUNNING_BLOCK)):
        states = []
        for symbol in symbols[:, None]:
            states.append(state)
            state = model.advance(state, row, symbol)
        asked = np.tile(np.arange(len(symbols)), 2), np.append(symbols, np.full(len(symbols), BOUNDARY))
        steps, ends = model.costs(np.concatenate(states), *asked).astype(float).reshape(2, -1)
        spoken = symbols != BOUNDARY
        yield np.array([steps[spoken].sum(), ends[~spoken].sum(), _going_on(ends, steps)[spoken].sum()])


def _going_on(ends: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Going on is at least as likely as the symbol that came, however the end's cost was rounded."""
    return -np.log(np.maximum(-np.expm1(-ends), np.exp(-steps)))
