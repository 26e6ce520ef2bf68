"""Training QMWF-LM to score a question's right answers above its wrong ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question
from kaldi_qlm.formats.embeddings import read_embeddings
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.matching.amplitudes import encode, sentences_of, word_table
from kaldi_qlm.matching.fitting import Fitted, fit_examples, hold_out
from kaldi_qlm.matching.metrics import quality
from kaldi_qlm.matching.network import QmwfNetwork
from kaldi_qlm.matching.ranking import answer_scores
from kaldi_qlm.matching.recipes import CHARACTERS, COMMON_WORDS, WORDS, Recipe
from kaldi_qlm.models.qmwf import Qmwf, Windows
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.loop import Observer

_SPELT_DIMENSIONS = 1024
# Cosines are too close together for a softmax.
_SHARPNESS = 10.0


@dataclass(frozen=True)
class Contest:
    """A question, one of its right answers and all its wrong ones, as numbers of sentences."""

    question: int
    right: int
    wrong: np.ndarray


class AnswerNetwork(QmwfNetwork):
    amplitudes: torch.Tensor

    def __init__(self, sentences: Ragged, amplitudes: np.ndarray, recipe: Recipe) -> None:
        super().__init__(amplitudes.shape[1], recipe)
        self.sentences = sentences
        self.register_buffer("amplitudes", torch.as_tensor(amplitudes), persistent=False)
        # Adam takes steps of one size, so a parameter that is multiplied by `t_speed` learns that much faster.
        self.slow_log_t = nn.Parameter(torch.zeros(2, len(self.bias)))

    @property
    def log_t(self) -> torch.Tensor:
        return self.recipe.t_speed * self.slow_log_t

    def forward(self, contests: list[Contest]) -> torch.Tensor:
        answers = [
            [one.right, *one.wrong[torch.randperm(len(one.wrong)).numpy()[: self.recipe.rivals]]] for one in contests
        ]
        cosines = self.cosines([one.question for one in contests], Ragged.from_rows(answers))
        if self.recipe.margin is None:
            return -(_SHARPNESS * cosines).log_softmax(1)[:, 0].mean()
        return (self.recipe.margin - cosines[:, :1] + cosines[:, 1:]).relu().sum(1).mean()

    def cosines(self, questions: list[int], answers: Ragged) -> torch.Tensor:
        """A row for each question, filled up with -inf."""
        windows = Windows.of(self.sentences.take(np.concatenate([questions, answers.values])))
        dropout = self.recipe.settings.dropout
        # A word is dropped from the whole batch, or a question would lose its match in the answer.
        kept = functional.dropout(self.bias.new_ones(len(windows.symbols), 1), dropout, self.training)
        products = self.log_products(windows, self.amplitudes[windows.symbols] * kept)
        asked, answered = (
            functional.normalize(functional.dropout(part + log_t, dropout, self.training))
            for part, log_t in zip(products.tensor_split([len(questions)]), self.log_t, strict=True)
        )
        asked = asked.repeat_interleave(self.placed(answers.lengths), 0, output_size=len(answered))
        cosines = (asked * answered).sum(1)
        return nn.utils.rnn.pad_sequence([*cosines.split(answers.lengths.tolist())], True, -torch.inf)

    def model(self, vocabulary: Vocabulary, embedding: np.ndarray) -> Qmwf:
        return Qmwf(vocabulary, {**self.arrays(log_t=self.log_t), "embedding": embedding})


def train_matcher(
    questions: Sequence[Question],
    dev: Sequence[Question] | None = None,
    embeddings: Location | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    observer: Observer | None = None,
    common_words: int = COMMON_WORDS,
    device: str | None = None,
) -> Fitted:
    """Without `embeddings`, this is the character variant. The dev loss is 1 - MAP.

    The model keeps the vectors of the questions' words, and of the file's first `common_words`.
    Without a `device`, it trains on a GPU if there is one.
    """
    recipe = recipe or (WORDS if embeddings else CHARACTERS)
    questions = [question for question in questions if question.is_contested]
    if dev is None:
        questions, dev = hold_out(questions, "questions with both a right and a wrong answer")
    dev = [question for question in dev if question.is_contested]
    if not (questions and dev):
        raise InputError("training and dev each need a question with both a right and a wrong answer")
    vocabulary, embedding = Vocabulary([]), np.zeros((1, _SPELT_DIMENSIONS), np.float32)
    if embeddings:
        words = {word for sentence in sentences_of(questions) for word in sentence}
        vocabulary, embedding = word_table(read_embeddings(embeddings, common_words, words), words)

    best, history = fit_examples(
        lambda: AnswerNetwork(*encode(sentences_of(questions), vocabulary, embedding), recipe),
        [*_contests(questions)],
        lambda network: 1 - quality(dev, answer_scores(network.model(vocabulary, embedding), dev)).map,
        seed,
        device,
        observer,
    )
    return Fitted(best.model(vocabulary, embedding), recipe, seed, history)


def _contests(questions: Sequence[Question]) -> Iterator[Contest]:
    """Sentences are numbered as `sentences_of` lists them."""
    number = 0
    for question in questions:
        answers, labels = number + 1 + np.arange(len(question.answers)), np.array(question.labels)
        wrong = answers[~labels]
        yield from (Contest(number, right, wrong) for right in answers[labels])
        number += 1 + len(answers)
