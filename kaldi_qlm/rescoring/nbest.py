"""N-best rescoring, as in the paper: each of the N best paths gets every model's exact cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.jit import kernel, vector_kernel
from kaldi_qlm.lattice import EPSILON, Lattice
from kaldi_qlm.lattice.nbest import cheapest_paths
from kaldi_qlm.lattice.paths import winners
from kaldi_qlm.models.contract import Model
from kaldi_qlm.models.prefix_tree import PrefixTree
from kaldi_qlm.models.scoring import BATCH_SYMBOLS, sentence_costs
from kaldi_qlm.models.vocabulary import BOUNDARY
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.rescoring.labels import LabelledModel
from kaldi_qlm.rescoring.weighting import Weighting

_DEFAULT_BEAM = 8.0
# By default the output has about as many arcs as the input, or this many if that has fewer.
_LEAST_ARCS = 128


@dataclass(frozen=True)
class ScoredPaths:
    """Paths through an ordered lattice, and their totals. `lm` has the old LM's costs, then each model's."""

    lattice: Lattice
    paths: Ragged
    graph: np.ndarray
    acoustic: np.ndarray
    length: np.ndarray
    lm: np.ndarray
    noise_labels: np.ndarray

    def pruned(self, weighting: Weighting, beam: float | None) -> Lattice:
        """A lattice of the paths within `beam` after rescoring, and of the winners at other LM weights.

        Without a beam, it is about as large as the input.
        """
        graph = self.graph + weighting.change(self.lm)
        costs = graph + self.acoustic / weighting.lmwt + weighting.penalty * self.length
        always = [row for applied in {0.0, weighting.penalty} for row in self._winners(graph + applied * self.length)]
        ranking = np.argsort(costs, kind="stable")
        count = int(np.sum(costs <= costs.min() + (_DEFAULT_BEAM if beam is None else beam)))
        most_arcs = max(self.lattice.num_arcs, _LEAST_ARCS) if beam is None else np.inf
        count = int(min(count, most_arcs / 2))
        while True:
            lattice = self.as_lattice(np.union1d(ranking[: max(count, 1)], always))
            if lattice.num_arcs <= 1.1 * most_arcs or count <= 1:
                return lattice
            count = int(count * most_arcs / lattice.num_arcs)

    def _winners(self, graph: np.ndarray) -> set[int]:
        def best_at(lmwt: float) -> tuple[int, float, float]:
            row = int(np.argmin(lmwt * graph + self.acoustic))
            return row, graph[row], self.acoustic[row]

        return winners(best_at)[0]

    def as_lattice(self, rows: np.ndarray) -> Lattice:
        """Just these paths, sharing their beginnings and their ends.

        Each path leaves the tree of beginnings by an arc of its own, a bridge into the tree of ends. Other
        arcs give every model the old LM's cost, and the bridge makes up the difference. It is never a noise,
        whose LM cost a second rescoring may keep.
        """
        paths = self.paths.take(rows)
        front = PrefixTree.of(paths.values, paths.offsets[:-1], paths.lengths)
        is_noise = np.isin(self.lattice.label[front.symbol], self.noise_labels)
        bridges, bridge_depths, is_shared = _bridges(front.parent, front.leaves, paths.lengths, is_noise)
        back = PrefixTree.of(paths.values, paths.offsets[1:] - 1, paths.lengths - bridge_depths, step=-1)

        front_states, shared = np.cumsum(is_shared) - 1, np.flatnonzero(is_shared)[1:]
        num_states = int(front_states[-1]) + len(back.parent)
        back_states = num_states - np.arange(len(back.parent))
        arcs = np.concatenate([front.symbol[bridges], front.symbol[shared], back.symbol[1:]])
        source = np.concatenate(
            [front_states[front.parent[bridges]], front_states[front.parent[shared]], back_states[1:]]
        )
        target = np.concatenate([back_states[back.leaves], front_states[shared], back_states[back.parent[1:]]])
        lm = np.repeat(self.lattice.lm[arcs], self.lm.shape[1], axis=1)
        lm[: len(rows)] += self.lm[rows] - self.lm[rows, :1]
        order = np.argsort(source, kind="stable")
        return replace(self.lattice.rewired(arcs[order], source[order], target[order], num_states), lm=lm[order])


def score_nbest(
    lattices: Sequence[Lattice], models: Sequence[LabelledModel[Model]], weighting: Weighting, n: int
) -> Iterator[ScoredPaths]:
    """The lattices are ordered, and their one LM column is the old LM's."""
    setting = weighting.lists_at or (weighting.lmwt, weighting.penalty)
    lists = ((one, cheapest_paths(one, one.costs(*setting), n)) for one in lattices)
    comes_on_top = [not one.model.replaces_old_lm for one in models]
    # Short lists are scored together, so that the models still get large batches.
    for batch in batches(lists, lambda item: len(item[1].values), BATCH_SYMBOLS):
        model_costs = []
        for labelled in models:
            sentences = [
                Ragged(*_spell(paths.values, paths.offsets, labelled.symbols(one.label))) for one, paths in batch
            ]
            model_costs.append(sentence_costs(labelled.model, Ragged.concatenate(sentences)))
        parts = np.split(np.column_stack(model_costs), np.cumsum([len(paths) for _, paths in batch])[:-1])
        for (lattice, paths), costs in zip(batch, parts, strict=True):
            columns = [lattice.graph, lattice.acoustic, lattice.label > EPSILON, lattice.lm[:, 0]]
            columns += [labelled.extra_costs(lattice) for labelled in models]
            graph, acoustic, length, old, *extra = (_totals(paths, column) for column in columns)
            # Weighting takes weight · old away for each model. One that comes on top of the old LM gives that back.
            new = costs + np.transpose(extra) + np.outer(old, comes_on_top)
            yield ScoredPaths(
                lattice, paths, graph, acoustic, length, np.column_stack([old, new]), models[0].noise_labels
            )


def _totals(paths: Ragged, values: np.ndarray) -> np.ndarray:
    return _sum_along(paths.values, paths.offsets, values.astype(np.float64)) if values.any() else np.zeros(len(paths))


@kernel
def _bridges(
    parent: np.ndarray, leaves: np.ndarray, lengths: np.ndarray, is_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each path's first node that is its own and no noise, and its depth; and which nodes lie above those."""
    users = np.zeros(len(parent), np.int32)
    for leaf in leaves:
        users[leaf] = 1
    for node in range(len(parent) - 1, 0, -1):
        users[parent[node]] += users[node]
    users[0] = 2
    bridges, depths = leaves.copy(), lengths.copy()
    for path in range(len(leaves)):
        node, depth = leaves[path], lengths[path]
        while users[parent[node]] == 1:
            node, depth = parent[node], depth - 1
            if not is_noise[node]:
                bridges[path], depths[path] = node, depth
        node = parent[bridges[path]]
        while users[node] == 1:
            users[node], node = 2, parent[node]
    return bridges, depths, users > 1


@kernel
def _spell(arcs: np.ndarray, offsets: np.ndarray, arc_symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each path's symbols, without epsilons and without its end."""
    symbols, ends = np.empty(len(arcs), np.int32), np.zeros(len(offsets), np.int64)
    count = 0
    for path in range(len(offsets) - 1):
        for arc in arcs[offsets[path] : offsets[path + 1]]:
            symbols[count] = arc_symbols[arc]
            count += arc_symbols[arc] > BOUNDARY
        ends[path + 1] = count
    return symbols[:count], ends


@vector_kernel
def _sum_along(arcs: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.empty(len(offsets) - 1)
    for path in range(len(sums)):
        total = 0.0
        for arc in arcs[offsets[path] : offsets[path + 1]]:
            total += values[np.uint32(arc)]
        sums[path] = total
    return sums
