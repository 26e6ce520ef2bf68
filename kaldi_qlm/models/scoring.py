"""The costs of whole sentences under any model, with the work shared between them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kaldi_qlm.batching import batches, parallel_map
from kaldi_qlm.errors import located
from kaldi_qlm.models.contract import LanguageModel, LinearModel, Model, SentenceScorer
from kaldi_qlm.models.prefix_tree import PrefixTree, heights
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import Ragged

# Sentences are scored together until they have this many symbols.
BATCH_SYMBOLS = 50_000
# An ending is a whole matrix, so this bounds the memory that one level of them takes.
_MOST_ENDINGS = 4096


def score(model: Model, sentences: Mapping[str, Sequence[str]], jobs: int | None = None) -> dict[str, float]:
    """-ln P of each sentence, with its end."""

    def score_batch(keys: list[str]) -> list[float]:
        rows, extra = [], []
        for key in keys:
            with located(f"utterance {key}"):
                rows.append(model.vocabulary.encode(sentences[key]))
            extra.append(sum(map(model.vocabulary.extra_cost, sentences[key])))
        return (sentence_costs(model, Ragged.from_rows(rows)) + extra).tolist()

    parts = parallel_map(score_batch, batches(sentences, lambda key: len(sentences[key]) + 1, BATCH_SYMBOLS), jobs)
    return dict(zip(sentences, [cost for part in parts for cost in part], strict=True))


def sentence_costs(model: Model, sentences: Ragged) -> np.ndarray:
    """The same for rows of the vocabulary's numbers."""
    if isinstance(model, SentenceScorer):
        return np.asarray(model.sentence_costs(sentences), np.float64)
    tree = PrefixTree.of(sentences.values, sentences.offsets[:-1], sentences.lengths)
    if isinstance(model, LinearModel) and (cut := _best_cut(model, sentences, tree)):
        return _costs_from_both_ends(model, sentences, cut)
    is_leaf = np.zeros(len(tree.parent), bool)
    is_leaf[tree.leaves] = True
    steps, ends = node_costs(model, tree, is_leaf)
    return (tree.path_sums(steps) + ends)[tree.leaves]


def node_costs(model: LanguageModel, tree: PrefixTree, may_end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cost of each node's symbol, and that of ending behind it where `may_end`."""
    steps, ends = np.zeros(len(tree.parent)), np.zeros(len(tree.parent))
    for depth, states in _walk(model, tree):
        ending = np.flatnonzero(may_end[tree.level(depth)])
        children = tree.level(depth + 1) if depth < tree.depth else slice(0, 0)
        # One call for both, so that a model with a softmax takes it once.
        rows = np.concatenate([ending, tree.parent[children] - tree.levels[depth]])
        symbols = np.concatenate([np.full(len(ending), BOUNDARY), tree.symbol[children]])
        if len(rows):
            costs = model.costs(states, rows, symbols)
            ends[tree.levels[depth] + ending], steps[children] = costs[: len(ending)], costs[len(ending) :]
    return steps, ends


def _walk(model: LanguageModel, tree: PrefixTree) -> Iterator[tuple[int, np.ndarray]]:
    """Each depth, and the states of its nodes."""
    states = model.start()
    yield 0, states
    for depth in range(1, tree.depth + 1):
        states = model.advance(states, tree.parent_rows(depth), tree.symbol[tree.level(depth)])
        yield depth, states


def _ending_tree(sentences: Ragged, lengths: np.ndarray) -> PrefixTree:
    return PrefixTree.of(sentences.values, sentences.offsets[1:] - 1, lengths, step=-1)


def _best_cut(model: LinearModel, sentences: Ragged, tree: PrefixTree) -> int:
    """How many last symbols to take as endings for the least work; 0 if sharing them does not pay."""
    most = int(sentences.lengths.min()) - 1
    if most < 1 or len(tree.parent) < 2 * len(sentences):
        return 0
    # A cut of k spares the prefixes that have fewer than k symbols left.
    spared = np.cumsum(np.bincount(heights(tree.parent), minlength=most)[:most])
    endings = np.diff(_ending_tree(sentences, np.full(len(sentences), most + 1)).levels)
    work = model.ending_work * np.cumsum(endings)[2:] + len(sentences) - spared
    work[endings[2:] > _MOST_ENDINGS] = np.inf
    return int(work.argmin()) + 1 if work.min() < 0 else 0


def _costs_from_both_ends(model: LinearModel, sentences: Ragged, cut: int) -> np.ndarray:
    """States grow from the front and endings from the back, and each sentence joins one of each."""
    # The backward tree goes one symbol further: an ending is made for the symbol in front of it.
    backward = _ending_tree(sentences, np.full(len(sentences), cut + 1))
    endings, split_off = model.empty_ending(), np.zeros(len(backward.parent))
    for depth in range(1, cut + 2):
        nodes = backward.level(depth)
        symbols = backward.symbol[backward.parent[nodes]]
        endings, split_off[nodes] = model.prepend(endings, backward.parent_rows(depth), backward.symbol[nodes], symbols)
    columns = backward.leaves - backward.levels[cut + 1]

    lengths = sentences.lengths - cut
    forward = PrefixTree.of(sentences.values, sentences.offsets[:-1], lengths)
    steps, joins = np.zeros(len(forward.parent)), np.zeros(len(sentences))
    # In the order of the endings, so that each is fetched from memory once.
    by_length = np.lexsort((columns, lengths))
    bounds = np.searchsorted(lengths[by_length], np.arange(forward.depth + 2))
    for depth, states in _walk(model, forward):
        if len(here := by_length[bounds[depth] : bounds[depth + 1]]):
            joins[here] = model.join(states, forward.leaves[here] - forward.levels[depth], endings, columns[here])
        if depth < forward.depth:
            children = forward.level(depth + 1)
            steps[children] = model.costs(states, forward.parent_rows(depth + 1), forward.symbol[children])
    return forward.path_sums(steps)[forward.leaves] + joins + backward.path_sums(split_off)[backward.leaves]
