"""A lattice in a few numbers."""

from dataclasses import dataclass

from kaldi_qlm.lattice.core import END, EPSILON, Lattice
from kaldi_qlm.lattice.nbest import count_paths
from kaldi_qlm.lattice.paths import best_path


@dataclass(frozen=True)
class Statistics:
    states: int
    arcs: int
    epsilon_arcs: int
    final_states: int
    paths: float
    frames: int
    # How many arcs cross a frame, on average, as `lattice-depth` has it; 0 without transition-ids.
    depth: float

    @classmethod
    def of(cls, lattice: Lattice) -> "Statistics":
        """Of an ordered lattice."""
        finals, epsilons = (int((lattice.label == label).sum()) for label in (END, EPSILON))
        frames = len(best_path(lattice).transition_ids)
        depth = int(lattice.alignment_length.sum()) / max(frames, 1)
        return cls(lattice.num_states, lattice.num_arcs - finals, epsilons, finals, count_paths(lattice), frames, depth)
