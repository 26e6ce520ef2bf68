"""The exact sum over all paths of a lattice under a QLM, in time linear in the arcs.

A sum of the model's states is a state again: a density matrix. So a forward-backward pass needs one matrix
for each lattice state and last symbol, where an RNN needs one vector for each history.

    forward:   ρ[target, w] += e^-cost T† ρ[source, v] T          with T = T[v, w]
    backward:  E[source, v] += e^-cost T E[target, w] T†
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.models.qlm import Qlm
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.rescoring.labels import SILENT, LabelledModel


@dataclass(frozen=True)
class PathSum:
    # -ln of the sum over the paths, and the share of that sum which passes through each arc.
    cost: float
    posteriors: np.ndarray


class _Scaled(NamedTuple):
    """e^-cost · matrix, since the probability of a long sentence is below what a float can hold."""

    cost: float
    matrix: np.ndarray

    def sandwiched(self, block: np.ndarray | None, cost: float) -> "_Scaled":
        """e^-cost · block · self · block†; an epsilon has no block."""
        matrix = self.matrix if block is None else block @ self.matrix @ block.conj().T
        trace = max(matrix.trace().real, 1e-300)
        return _Scaled(self.cost + cost - np.log(trace), matrix / trace)

    def plus(self, other: "_Scaled | None") -> "_Scaled":
        if other is None:
            return self
        cost = min(self.cost, other.cost)
        return _Scaled(cost, np.exp(cost - self.cost) * self.matrix + np.exp(cost - other.cost) * other.matrix)


def sum_paths(lattice: Lattice, model: Qlm, words: SymbolTable, costs: np.ndarray) -> PathSum:
    """Sum e^-(the path's `costs`) · P(its words) over the paths of an ordered lattice."""
    if lattice.start != 0 or (lattice.target <= lattice.source).any():
        raise InputError("the lattice must be ordered first, by kaldi_qlm.lattice.ordered")
    if model.reads_backwards:
        raise InputError("the exact sum needs a QLM that reads from left to right")
    labelled = LabelledModel(model, words, "the model")
    labelled.check(lattice)
    columns = (
        lattice.source,
        lattice.target,
        labelled.symbols(lattice.label),
        costs + labelled.extra_costs(lattice),
    )
    arcs = list(zip(*(column.tolist() for column in columns), strict=True))

    def step(last: int, symbol: int) -> tuple[np.ndarray | None, int]:
        return (None, last) if symbol == SILENT else (model.blocks[last, symbol], symbol)

    start = model.start_vectors.astype(np.complex128)
    forward: list[dict[int, _Scaled]] = [{} for _ in range(lattice.num_states + 1)]
    forward[0][BOUNDARY] = _Scaled(0.0, start.conj().T @ start)
    for source, target, symbol, cost in arcs:
        for last, density in forward[source].items():
            block, new_last = step(last, symbol)
            moved = density.sandwiched(None if block is None else block.conj().T, cost)
            forward[target][new_last] = moved.plus(forward[target].get(new_last))
    end = forward[-1][BOUNDARY]
    total = float(end.cost - np.log(end.matrix.trace().real))

    posteriors = np.zeros(len(arcs))
    backward: list[dict[int, _Scaled]] = [{} for _ in forward]
    backward[-1][BOUNDARY] = _Scaled(0.0, np.eye(model.dimension, dtype=np.complex128))
    for arc, (source, target, symbol, cost) in reversed(list(enumerate(arcs))):
        for last, density in forward[source].items():
            block, new_last = step(last, symbol)
            effect = backward[target][new_last].sandwiched(block, cost)
            posteriors[arc] += np.exp(total - density.cost - effect.cost) * np.vdot(density.matrix, effect.matrix).real
            backward[source][last] = effect.plus(backward[source].get(last))
    return PathSum(total, posteriors)
