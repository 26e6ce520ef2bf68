"""The lattices of a decode directory, and the LM costs that a rescored one keeps beside them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_layout import RECORD, DecodeLayout
from kaldi_qlm.formats.features import feature_writer, read_features
from kaldi_qlm.formats.lattices import Utterance, lattice_writer, read_lattices
from kaldi_qlm.lattice import END, Lattice


class DecodeDirectory(DecodeLayout):
    def __iter__(self) -> Iterator[Utterance]:
        """With the LM costs that the directory records, so that a second rescoring takes the right ones out."""
        return (utterance for job in self.jobs() for utterance in self.read_job(job, with_lm=True))

    def read_job(self, job: int, with_lm: bool = False) -> Iterator[Utterance]:
        """With `with_lm`, each lattice has one LM column if the directory records what it holds."""
        if not self.has_job(job):
            raise InputError(f"{self.lattice_file(job)}: the file is missing or empty; run that decoding job again")
        lattices = read_lattices(self.lattice_file(job))
        if not (with_lm and (self.path / RECORD).exists()):
            yield from lattices
            return
        for utterance, costs in zip_longest(lattices, read_features(self.costs_file(job))):
            if not (utterance and costs and utterance[0] == costs[0] and _fits(utterance[1], costs[1])):
                raise InputError(
                    f"{self.lattice_file(job)}: utterance {(utterance or costs)[0]}: the lattice has changed since "
                    f"it was rescored, so the LM in it is unknown; if a new decoding wrote it, remove {RECORD}; "
                    "if not, rescore the first pass again, and prune with --lattice-beam"
                )
            yield utterance[0], _with_lm(utterance[1], costs[1])

    def write_job(self, job: int, lattices: Iterable[Utterance]) -> None:
        with (
            lattice_writer(self.lattice_file(job)) as write_lattice,
            feature_writer(self.costs_file(job)) as write_costs,
        ):
            for key, lattice in lattices:
                write_lattice(key, lattice)
                write_costs(key, _lm_vector(lattice))


def _lm_vector(lattice: Lattice) -> np.ndarray:
    """A checksum, then the LM costs of the arcs, then those of the final weights. Empty without a column."""
    if not lattice.lm.shape[1]:
        return np.empty(0)
    costs, final = lattice.lm[:, 0], lattice.label == END
    return np.concatenate([[_checksum(lattice)], costs[~final], costs[final]])


def _with_lm(lattice: Lattice, vector: np.ndarray) -> Lattice:
    if not len(vector):
        return lattice
    lm = np.empty((lattice.num_arcs, 1), np.float32)
    lm[np.argsort(lattice.label == END, kind="stable"), 0] = vector[1:]
    return replace(lattice, lm=lm)


def _fits(lattice: Lattice, vector: np.ndarray) -> bool:
    return not len(vector) or (vector.shape == (lattice.num_arcs + 1,) and vector[0] == _checksum(lattice))


def _checksum(lattice: Lattice) -> np.float32:
    """Of the graph costs' bits, in any order; small enough for a float to hold exactly."""
    return np.float32(lattice.graph.view(np.uint32).sum(dtype=np.uint64) % 16_777_213)
