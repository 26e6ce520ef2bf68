"""Kaldi's decode directories: `lat.1.gz` to `lat.N.gz`, and N in `num_jobs`.

One that we wrote also says which language model its graph costs now hold: in words in `rescoring.json`,
and arc by arc in `lm_costs.N.gz`. That is what a second rescoring takes out.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.lattices import Utterance, lattice_writer, read_lattices
from kaldi_qlm.formats.tables import read_table, table_writer
from kaldi_qlm.formats.vectors import decode_floats, encode_floats
from kaldi_qlm.lattice import END, Lattice

NUM_JOBS, RECORD = "num_jobs", "rescoring.json"
JOB_FILES = ("lat.*.gz", "lm_costs.*.gz")


class DecodeDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def lattice_file(self, job: int) -> Path:
        return self.path / f"lat.{job}.gz"

    def jobs(self) -> range:
        file = self.path / NUM_JOBS
        if not file.is_file():
            raise InputError(
                f"{self.path}: there is no {NUM_JOBS} here, so this is not a finished decode directory; "
                "name one that has it and lat.1.gz, or an archive as in ark:lat.1.gz"
            )
        count = file.read_text("utf-8-sig", "replace").strip()
        if not count.isdecimal() or not 0 < int(count) < 100_000:
            raise InputError(f"{file}: the number of lat.N.gz files was expected, not '{count[:20]}'")
        return range(1, int(count) + 1)

    def record(self) -> dict | None:
        """How the lattices were rescored; None if not by us."""
        file = self.path / RECORD
        try:
            return dict(json.loads(file.read_bytes())) if file.exists() else None
        except (ValueError, TypeError):
            raise InputError(f"{file}: the file is damaged; rescore into this directory again") from None

    def __iter__(self) -> Iterator[Utterance]:
        return (utterance for job in self.jobs() for utterance in self.read_job(job))

    def read_job(self, job: int, with_lm: bool = False) -> Iterator[Utterance]:
        """With `with_lm`, each lattice has one LM column if the directory records what it holds."""
        lattices = read_lattices(self.lattice_file(job))
        if not (with_lm and (self.path / RECORD).exists()):
            yield from lattices
            return
        for utterance, costs in zip_longest(lattices, read_table(self._costs_file(job), decode_floats)):
            if not (utterance and costs and utterance[0] == costs[0] and _fits(utterance[1], costs[1])):
                raise InputError(
                    f"{self.lattice_file(job)}: utterance {(utterance or costs)[0]}: the lattice has changed since "
                    f"it was rescored, so the LM in it is unknown; remove {RECORD} to take LANG's out instead"
                )
            yield utterance[0], _with_lm(utterance[1], costs[1])

    def write_job(self, job: int, lattices: Iterable[Utterance]) -> None:
        with (
            lattice_writer(self.lattice_file(job)) as write_lattice,
            table_writer(self._costs_file(job), encode_floats) as write_costs,
        ):
            for key, lattice in lattices:
                write_lattice(key, lattice)
                write_costs(key, _lm_vector(lattice))

    def finish(self, num_jobs: int, record: Mapping[str, object]) -> None:
        (self.path / RECORD).write_text(json.dumps(record, indent=1) + "\n")
        (self.path / NUM_JOBS).write_text(f"{num_jobs}\n")

    def _costs_file(self, job: int) -> Path:
        return self.path / f"lm_costs.{job}.gz"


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
    return not len(vector) or (len(vector) == lattice.num_arcs + 1 and vector[0] == _checksum(lattice))


def _checksum(lattice: Lattice) -> np.float32:
    """Of the graph costs' bits, in any order; small enough for a float to hold exactly."""
    return np.float32(lattice.graph.view(np.uint32).sum(dtype=np.uint64) % 16_777_213)
