"""Finding the old language model's share of each arc's graph cost."""

from collections.abc import Sequence

import numpy as np

from kaldi_qlm.lattice import Lattice
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.rescoring.expansion import Expansion
from kaldi_qlm.rescoring.labels import LabelledModel


def compose(lattices: Sequence[Lattice], old_lm: LabelledModel[LanguageModel]) -> list[Lattice]:
    """The same paths with the LM's exact costs as a column. A state splits where the LM tells histories apart.

    The LM's states must be integers, and equal whenever the histories have the same future.
    """
    expansion = Expansion(lattices, [old_lm])
    # Equal rows are found by a random 64-bit hash: sorting the rows themselves is ten times slower.
    factors = np.random.default_rng(0).integers(2**63, size=1 + old_lm.model.start().size) * 2 + 1
    while True:
        expansion.leave()
        if not len(edges := expansion.arriving()):
            return expansion.lattices()
        (states,) = expansion.advance(edges)
        hashes = expansion.target_states(edges) * factors[0] + states.reshape(len(edges), -1) @ factors[1:]
        _, leaders, nodes = np.unique(hashes, return_index=True, return_inverse=True)
        expansion.settle(edges, nodes, edges[leaders], [states[leaders]])
