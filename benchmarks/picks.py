"""How good the best paths of rescored lattices really are."""

import numpy as np

from harness import LANG, WORK
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.lattice import best_path
from kaldi_qlm.models.loading import load_model, load_old_lm
from kaldi_qlm.models.scoring import score


def first_pass_cost(lattice, words):
    """Of the cheapest path with these words, by a plain walk of a lattice without epsilons."""
    costs, reached = lattice.costs(10), {lattice.start: 0.0}
    for word in [*words, -1]:
        onward = {}
        for state, cost in reached.items():
            for arc in np.flatnonzero((lattice.source == state) & (lattice.label == word)):
                onward[lattice.target[arc]] = min(cost + costs[arc], onward.get(lattice.target[arc], np.inf))
        reached = onward
    return min(reached.values())


def exact_costs(source, output, model, lang=LANG):
    """For the path that each rescored lattice picks at LMWT 10, its cost with nothing approximated."""
    table = read_words(lang)
    picks = {key: best_path(lattice, 10).words for key, lattice in DecodeDirectory(WORK / output)}
    sentences = {key: table.spell(words) for key, words in picks.items()}
    new, old = score(load_model(WORK / model), sentences), score(load_old_lm(lang / "G.fst", table), sentences)
    return np.array(
        [first_pass_cost(one, picks[key]) + 0.75 * (new[key] - old[key]) for key, one in DecodeDirectory(source)]
    )
