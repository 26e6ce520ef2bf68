"""How good rankings are: MAP, MRR and precision at 1."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question


@dataclass(frozen=True)
class Quality:
    """Means over the questions that have both a right and a wrong answer."""

    map: float
    mrr: float
    precision_at_1: float
    questions: int


def quality(questions: Iterable[Question], scores: Iterable[np.ndarray]) -> Quality:
    """In a tie the wrong answers go first. The order of a file would flatter: WikiQA's right ones come early."""
    rows = []
    for question, some in zip(questions, scores, strict=True):
        if question.is_contested:
            labels = np.array(question.labels)
            ranks = np.flatnonzero(labels[np.lexsort((labels, -some))]) + 1
            rows.append((np.mean(np.arange(1, len(ranks) + 1) / ranks), 1 / ranks[0], ranks[0] == 1))
    if not rows:
        raise InputError("no question has both a right and a wrong answer, so there is nothing to measure")
    mean_precision, reciprocal_rank, first_is_right = np.mean(rows, axis=0).tolist()
    return Quality(mean_precision, reciprocal_rank, first_is_right, len(rows))
