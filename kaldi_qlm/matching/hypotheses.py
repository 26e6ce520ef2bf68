"""N-best lists with the errors of each hypothesis, to train on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.evaluation.counts import count_errors
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.formats.decodes import Decode
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.lattice import nbest


@dataclass(frozen=True)
class GradedList:
    """Best first. `costs` are the decode's own, on the scale of its graph costs."""

    key: str
    sentences: list[list[str]]
    costs: np.ndarray
    errors: np.ndarray
    # Of the reference.
    tokens: int


def graded_lists(grader: Grader, source: Location | Decode, n: int, lmwt: float) -> Iterator[GradedList]:
    """The `n` best paths of each utterance that has a reference."""
    decode, found = Decode.of(source), []
    for entry in grader.usable(decode.entries()):
        found.append(entry.key)
        if (reference := grader.references.get(entry.key)) is None:
            continue
        paths = nbest(entry.lattice, n, lmwt)
        sentences = [grader.words.spell(path.words) for path in paths]
        normalised = grader.normaliser.hypotheses({f"{entry.key}-{at}": one for at, one in enumerate(sentences, 1)})
        errors = np.array([sum(count_errors(reference, one)[1:]) for one in normalised.values()])
        costs = np.array([path.graph + path.acoustic / lmwt for path in paths])
        yield GradedList(entry.key, sentences, costs, errors, len(reference))
    grader.keys_to_score(decode, dict.fromkeys(found))
