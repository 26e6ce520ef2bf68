"""Scoring answers with a trained QMWF-LM."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question
from kaldi_qlm.matching.amplitudes import encode, sentences_of
from kaldi_qlm.models.qmwf import Qmwf
from kaldi_qlm.models.store import DESCRIPTION, load_trained

_BATCH_CHARACTERS = 30_000


def load_matcher(directory: str | Path) -> Qmwf:
    model = load_trained(Path(directory)) if (Path(directory) / DESCRIPTION).is_file() else None
    if not (isinstance(model, Qmwf) and model.matches_answers):
        raise InputError(f"{directory}: this is not a model that matches answers; make one with `match train`")
    return model


def answer_scores(model: Qmwf, questions: Iterable[Question]) -> Iterator[np.ndarray]:
    """For each question, the cosine between its terms ln(t_r Π_r) and each answer's. Higher is better."""
    question_log_t, answer_log_t = model.weights["log_t"]
    for batch in batches(questions, lambda question: sum(map(len, question.answers)), _BATCH_CHARACTERS):
        products = model.log_products(*encode(sentences_of(batch), model.vocabulary, model.weights["embedding"]))
        for own in np.split(products, np.cumsum([1 + len(question.answers) for question in batch])[:-1]):
            yield (_unit(own[1:] + answer_log_t) * _unit(own[0] + question_log_t)).sum(axis=1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
