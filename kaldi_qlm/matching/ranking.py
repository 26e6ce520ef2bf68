"""Scoring answers with a trained QMWF-LM."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question
from kaldi_qlm.matching.amplitudes import encode, sentences_of
from kaldi_qlm.models.qmwf import Qmwf, finite
from kaldi_qlm.models.store import DESCRIPTION, load_trained

# In characters. A text's row of terms takes about as much memory as so many of them.
_BATCH_SIZE, _SIZE_OF_TERMS = 60_000, 20


class _Part(NamedTuple):
    """A question, by its number, with some of its answers."""

    number: int
    question: Question

    def size(self) -> int:
        return _size(self.question.text) + sum(map(_size, self.question.answers))


def load_matcher(directory: str | Path) -> Qmwf:
    model = load_trained(Path(directory)) if (Path(directory) / DESCRIPTION).is_file() else None
    if not (isinstance(model, Qmwf) and model.matches_answers):
        raise InputError(f"{directory}: this is not a model that matches answers; make one with `match train`")
    return model


def answer_scores(model: Qmwf, questions: Iterable[Question]) -> Iterator[np.ndarray]:
    """For each question, the cosine between its terms ln(t_r Π_r) and each answer's. Higher is better."""
    # A question with more answers than a batch holds is asked in parts.
    parts = (
        _Part(number, Question(question.text, answers))
        for number, question in enumerate(questions)
        for answers in [*batches(question.answers, _size, _BATCH_SIZE)] or [[]]
    )
    scored = (
        (part.number, cosines)
        for batch in batches(parts, _Part.size, _BATCH_SIZE)
        for part, cosines in zip(batch, _cosines(model, [part.question for part in batch]), strict=True)
    )
    for _, group in groupby(scored, itemgetter(0)):
        yield np.concatenate([cosines for _, cosines in group])


@np.errstate(over="ignore", invalid="ignore")
def _cosines(model: Qmwf, questions: list[Question]) -> list[np.ndarray]:
    question_log_t, answer_log_t = model.weights["log_t"]
    products = model.log_products(*encode(sentences_of(questions), model.vocabulary, model.weights["embedding"]))
    ends = np.cumsum([1 + len(question.answers) for question in questions])
    return [
        (_unit(own[1:] + answer_log_t) * _unit(own[0] + question_log_t)).sum(axis=1)
        for own in np.split(products, ends[:-1])
    ]


def _size(text: str) -> int:
    return len(text) + _SIZE_OF_TERMS


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / finite(np.linalg.norm(vectors, axis=-1, keepdims=True)).clip(1e-12)
