"""Finding the old language model's share of each arc's graph cost."""

from collections.abc import Sequence

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.lattice import EPSILON, Lattice
from kaldi_qlm.lattice.core import side_by_side
from kaldi_qlm.lattice.paths import cheapest_to_end
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.rescoring.expansion import Expansion
from kaldi_qlm.rescoring.labels import LabelledModel

_LEAST_SLOPE = 0.5
_LEAST_DETOURS, _LEAST_SPREAD, _STANDARD_ERRORS = 50, 0.05, 5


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


def check_presence(lattices: Sequence[Lattice], name: str) -> None:
    """Raise if the LM in the composed lattices' column plainly is not the one in their graph costs.

    A graph cost is the LM's cost plus those of transitions and pronunciations. So where a detour from the
    best way on raises the right LM's cost by 1, it raises the graph cost by about 1 too. The slope is
    measured at equal numbers of words, because more words cost more under any LM.
    """
    whole, _ = side_by_side(lattices)
    _, best_arcs = cheapest_to_end(whole, whole.acoustic.astype(np.float64))
    is_best = best_arcs[whole.source] == np.arange(whole.num_arcs)

    def changes(values: np.ndarray) -> np.ndarray:
        ahead, _ = cheapest_to_end(whole, np.where(is_best, values.astype(np.float64), np.inf))
        return (values + ahead[whole.target] - ahead[whole.source])[~is_best]

    words = changes(whole.label > EPSILON)
    graph, lm = (
        costs - words * (words @ costs) / max(words @ words, 1) for costs in map(changes, (whole.graph, whole.lm[:, 0]))
    )
    if len(lm) < _LEAST_DETOURS or lm.std() < _LEAST_SPREAD:
        return
    slope = lm @ graph / (lm @ lm)
    # Detours share arcs, so there is less evidence than their number says.
    uncertainty = np.sqrt(np.mean((graph - slope * lm) ** 2) / (lm @ lm)) * _STANDARD_ERRORS
    print(name, len(lm), round(slope,2), round(uncertainty,2))
    if slope + uncertainty < _LEAST_SLOPE:
        raise InputError(
            f"{name} is not the LM in these lattices: their graph costs follow it with a slope of {slope:.2f}, "
            "not about 1; give the LANG that they were decoded with, or pass --trust-old-lm"
        )
