"""The costs of whole sentences under any model, with the work shared between them."""

from collections.abc import Mapping, Sequence

import numpy as np

from kaldi_qlm.batching import batches, parallel_map
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.transcripts import unbracketed
from kaldi_qlm.models.both_ends import costs_from_both_ends
from kaldi_qlm.models.contract import LanguageModel, LinearModel, Model, SentenceScorer
from kaldi_qlm.models.prefix_tree import PrefixTree
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import Ragged

# Sentences are scored together until they have this many symbols.
BATCH_SYMBOLS = 50_000


def score(model: Model, sentences: Mapping[str, Sequence[str]], jobs: int | None = None) -> dict[str, float]:
    """-ln P of each sentence, with its end, under the same keys."""
    sentences = {key: unbracketed(symbols) for key, symbols in sentences.items()}
    if model.vocabulary.unknown:
        model.vocabulary.check_spelling(sentences.values())

    def score_batch(keys: list[str]) -> list[float]:
        rows, extra = [], []
        for key in keys:
            with located(f"utterance {key}"):
                rows.append(model.vocabulary.encode(sentences[key]))
            extra.append(sum(map(model.vocabulary.extra_cost, sentences[key])))
        return (sentence_costs(model, Ragged.from_rows(rows)) + extra).tolist()

    parts = parallel_map(score_batch, batches(sentences, lambda key: len(sentences[key]) + 1, BATCH_SYMBOLS), jobs)
    return dict(zip(sentences, [cost for part in parts for cost in part], strict=True))


def refuse_nan(costs: np.ndarray) -> np.ndarray:
    if np.isnan(costs).any():
        raise InputError("the model gives a cost that is NaN; its weights may be damaged, so copy or train it again")
    return costs


def sentence_costs(model: Model, sentences: Ragged) -> np.ndarray:
    """The same for rows of the vocabulary's numbers."""
    if model.reads_backwards:
        sentences = sentences.reversed()
    if isinstance(model, SentenceScorer):
        return refuse_nan(np.asarray(model.sentence_costs(sentences), np.float64))
    tree = PrefixTree.of(sentences.values, sentences.offsets[:-1], sentences.lengths)
    if isinstance(model, LinearModel):
        return refuse_nan(costs_from_both_ends(model, sentences, tree))
    is_leaf = np.zeros(len(tree.parent), bool)
    is_leaf[tree.leaves] = True
    steps, ends = node_costs(model, tree, is_leaf)
    return (tree.path_sums(steps) + ends)[tree.leaves]


def node_costs(model: LanguageModel, tree: PrefixTree, may_end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cost of each node's symbol, and that of ending behind it where `may_end`."""
    steps, ends = np.zeros(len(tree.parent)), np.zeros(len(tree.parent))
    states = model.start()
    for depth in range(tree.depth + 1):
        if depth:
            states = model.advance(states, tree.parent_rows(depth), tree.symbol[tree.level(depth)])
        ending = np.flatnonzero(may_end[tree.level(depth)])
        children = tree.level(depth + 1) if depth < tree.depth else slice(0, 0)
        # One call for both, so that a model with a softmax takes it once.
        rows = np.concatenate([ending, tree.parent[children] - tree.levels[depth]])
        costs = model.costs(states, rows, np.concatenate([np.full(len(ending), BOUNDARY), tree.symbol[children]]))
        ends[tree.levels[depth] + ending], steps[children] = costs[: len(ending)], costs[len(ending) :]
    return refuse_nan(steps), refuse_nan(ends)
