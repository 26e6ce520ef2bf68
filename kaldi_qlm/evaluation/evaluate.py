"""Error rates of a decode over a range of LM weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.evaluation.counts import Counts
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.formats.decodes import Decode, Entry
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.transcripts import Transcripts
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.lattice.core import check_weights
from kaldi_qlm.lattice.mbr import least_risk
from kaldi_qlm.lattice.sweep import Labels, Sweep

LMWTS = range(1, 21)
PICKED_HERE = "The best LMWT was picked on the set being scored. For a test set, pick it on dev and pass --lmwt."
_BATCH_ARCS = 30_000


@dataclass(frozen=True)
class Result:
    """At one setting: each utterance's normalised hypothesis, and its row of `count_errors`."""

    lmwt: float
    penalty: float
    hypotheses: Transcripts
    rows: np.ndarray

    @cached_property
    def counts(self) -> Counts:
        return Counts.total(self.rows)

    @property
    def errors(self) -> np.ndarray:
        """Of each utterance."""
        return self.rows[:, 1:].sum(axis=1)

    def summary(self) -> dict[str, float]:
        totals = {"errors": self.counts.errors, "error_rate": self.counts.error_rate}
        return {"lmwt": self.lmwt, "penalty": self.penalty, **totals, **asdict(self.counts)}


@dataclass(frozen=True)
class Evaluation:
    results: list[Result]
    # Utterances of the text that the decode lacks, and the reverse.
    absent: int
    unreferenced: int

    @property
    def best(self) -> Result:
        return min(self.results, key=lambda result: result.counts.errors)

    @property
    def picked_here(self) -> bool:
        """Whether `best` was chosen on the very set that it scores, which flatters it."""
        return len(self.results) > 1


def evaluate(
    grader: Grader,
    source: Location | Decode,
    lmwts: Iterable[float] = LMWTS,
    penalties: Sequence[float] = (0.0,),
    visit: Callable[[Entry], None] = lambda entry: None,
    mbr: bool = False,
) -> Evaluation:
    """`visit` sees each ordered lattice as it streams past. With `mbr`, the hypothesis is not the best path's,
    but that with the fewest expected errors, as the grader's map folds them."""
    decode = Decode.of(source)
    best: dict[tuple[float, float], dict[str, Labels]] = {setting: {} for setting in product(lmwts, penalties)}
    if not best:
        raise InputError("at least one LM weight and one penalty are needed")
    for setting in best:
        check_weights(*setting)
    for batch in batches(grader.usable(decode.entries()), lambda entry: entry.lattice.num_arcs, _BATCH_ARCS):
        keys, lattices = [entry.key for entry in batch], [entry.lattice for entry in batch]
        picks = _least_risks(batch, grader, [*best]) if mbr else Sweep(lattices).best_words([*best])
        for hypotheses, picked in zip(best.values(), picks, strict=True):
            hypotheses.update(zip(keys, picked, strict=True))
        for entry in batch:
            visit(entry)
    found = next(iter(best.values())).keys()
    keys = grader.keys_to_score(decode, found)
    results = [Result(*setting, *grader.grade(keys, hypotheses)) for setting, hypotheses in best.items()]
    return Evaluation(results, len(grader.references.keys() - found), len(found - grader.references.keys()))


def _least_risks(entries: list[Entry], grader: Grader, settings: list[tuple[float, float]]) -> Iterator[list[Labels]]:
    def decide(entry: Entry, folded: Lattice, setting: tuple[float, float]) -> Labels:
        with located(entry.place):
            return least_risk(folded, entry.lattice.costs(*setting)).tobytes()

    pairs = [(entry, replace(entry.lattice, label=grader.folded(entry.lattice.label))) for entry in entries]
    return ([decide(*pair, setting) for pair in pairs] for setting in settings)
