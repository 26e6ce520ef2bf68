"""Perplexity, in the three conventions that papers and tools use for the end of a sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.batching import batches, parallel_map
from kaldi_qlm.errors import InputError
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.prefix_tree import PrefixTree
from kaldi_qlm.models.scoring import BATCH_SYMBOLS, node_costs
from kaldi_qlm.ragged import Ragged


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


def perplexity(model: LanguageModel, sentences: Iterable[Sequence[str]], jobs: int | None = None) -> Perplexity:
    """A symbol that the model lacks is scored as its unknown symbol, or else left out of the sentence."""
    vocabulary, text = model.vocabulary, list(sentences)
    oovs = [symbol for sentence in text for symbol in sentence if symbol not in vocabulary]
    rows = [vocabulary.encode([*filter(vocabulary.can_score, sentence)]) for sentence in text]
    tokens, scored = sum(map(len, text)), sum(map(len, rows))
    if not tokens:
        raise InputError("the text has no symbols")
    if len(oovs) == tokens or scored < tokens / 2:
        raise InputError(f"the model lacks most symbols of this text, such as '{oovs[0]}'; check their case")

    def sum_costs(batch: list[list[int]]) -> np.ndarray:
        return _summed_costs(model, Ragged.from_rows(batch))

    parts = parallel_map(sum_costs, batches(rows, lambda row: len(row) + 1, BATCH_SYMBOLS), jobs)
    symbols, ends, going_on = np.sum(list(parts), axis=0)
    symbols += sum(map(vocabulary.extra_cost, oovs))
    means = (symbols + ends) / (scored + len(rows)), (symbols + ends) / scored, (symbols - going_on) / scored
    return Perplexity(len(rows), tokens, len(oovs), *np.exp(means).tolist())


def _summed_costs(model: LanguageModel, sentences: Ragged) -> np.ndarray:
    """The costs of the symbols, of the ends, and of not ending in front of each symbol."""
    tree = PrefixTree.of(sentences.values, sentences.offsets[:-1], sentences.lengths)
    steps, ends = node_costs(model, tree, np.ones(len(tree.parent), bool))
    going_on = np.zeros_like(ends)
    # Going on is at least as likely as the symbol that came, however the end's cost was rounded.
    going_on[1:] = -np.log(np.maximum(-np.expm1(-ends[tree.parent[1:]]), np.exp(-steps[1:])))
    return np.array([costs[tree.leaves].sum() for costs in (tree.path_sums(steps), ends, tree.path_sums(going_on))])
