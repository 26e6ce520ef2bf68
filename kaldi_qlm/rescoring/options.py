"""What can be set in rescoring, apart from the weights."""

from dataclasses import dataclass
from pathlib import Path

from kaldi_qlm.errors import InputError


@dataclass(frozen=True)
class Options:
    # Rescore only this many best paths of each lattice.
    nbest: int | None = None
    # In whole-lattice rescoring, histories within this cost of the best are scored exactly.
    beam: float = 4.0
    # Drop paths this much worse than the best from the output.
    lattice_beam: float | None = None
    # The LM in the lattices, if not LANG's; whether it came in by phi matching; whether to take that on trust.
    old_lm: str | Path | None = None
    phi: bool = False
    trust_old_lm: bool = False
    # Workers; by default one for each core. They are threads, or with `fork` processes, which scale better
    # but cannot serve a model that uses a GPU or threads of its own.
    jobs: int | None = None
    fork: bool = False
    # Where the models that are given by their paths do their arithmetic: "cpu" or "cuda".
    device: str = "cpu"

    def __post_init__(self) -> None:
        if any(count is not None and count < 1 for count in (self.nbest, self.jobs)):
            raise InputError("--nbest and --jobs must be at least 1")
        if not (self.beam >= 0 and (self.lattice_beam or 0) >= 0):
            raise InputError("a beam must be at least 0")
