"""Scoring sentences from both ends, which only a linear model can do.

States grow along the tree of prefixes, endings grow along the tree of suffixes, and each sentence joins one
of each. The hypotheses of an N-best list differ at many places, so this takes several times fewer steps than
prefixes alone.
"""

import numpy as np

from kaldi_qlm.models.contract import LinearModel
from kaldi_qlm.models.prefix_tree import PrefixTree
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import Ragged

# An ending is a whole matrix, so this bounds the memory that one level of them takes.
_MOST_ENDINGS = 4096


def costs_from_both_ends(model: LinearModel, sentences: Ragged, forward: PrefixTree) -> np.ndarray:
    """`forward` is the tree of the sentences."""
    # The backward tree goes one symbol past the cut: an ending is made for the symbol in front of it.
    reach = int(min(sentences.lengths.min(), sentences.lengths.mean() / 2))
    backward = PrefixTree.of(sentences.values, sentences.offsets[1:] - 1, np.full(len(sentences), reach), step=-1)
    if cut := _best_cut(model, forward, backward):
        forward, backward = forward.shortened(cut), backward.shortened(reach - cut - 1)
        endings, columns, costs = _endings(model, backward)
    else:
        columns, costs = np.zeros(len(sentences), np.int64), np.zeros(len(sentences))

    # By depth, and then in the order of the endings, so that each is fetched from memory once.
    lengths = sentences.lengths - cut
    order = np.argsort(lengths * len(backward.parent) + columns)
    bounds = np.searchsorted(lengths[order], np.arange(forward.depth + 2))
    states, steps = model.start(), np.zeros(len(forward.parent))
    for depth in range(forward.depth + 1):
        nodes = forward.level(depth)
        if depth:
            states, steps[nodes] = model.step(states, forward.parent_rows(depth), forward.symbol[nodes])
        here = order[bounds[depth] : bounds[depth + 1]]
        rows = forward.leaves[here] - nodes.start
        if len(here) and cut:
            costs[here] += model.join(states, rows, endings, columns[here])
        elif len(here):
            costs[here] = model.costs(states, rows, np.full(len(here), BOUNDARY))
    return costs + forward.path_sums(steps)[forward.leaves]


def _best_cut(model: LinearModel, forward: PrefixTree, backward: PrefixTree) -> int:
    """How many last symbols to take as endings for the least work; 0 if sharing them does not pay."""
    cuts = backward.depth - 1
    if cuts < 1:
        return 0
    # A cut of k spares the prefixes that have fewer than k symbols left.
    spared = np.cumsum(np.bincount(forward.heights, minlength=cuts)[:cuts])
    endings = np.diff(backward.levels)
    work = np.where(endings[2:] > _MOST_ENDINGS, np.inf, model.ending_work * np.cumsum(endings)[2:] - spared)
    return int(work.argmin()) + 1 if work.min() < 0 else 0


def _endings(model: LinearModel, backward: PrefixTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The longest endings; and for each sentence, which is its own and the cost that was split off it."""
    endings, costs = model.empty_ending(), np.zeros(len(backward.parent))
    for depth in range(1, backward.depth + 1):
        nodes = backward.level(depth)
        previous, symbols = backward.symbol[nodes], backward.symbol[backward.parent[nodes]]
        endings, costs[nodes] = model.prepend(endings, backward.parent_rows(depth), previous, symbols)
    return endings, backward.leaves - backward.levels[-2], backward.path_sums(costs)[backward.leaves]
