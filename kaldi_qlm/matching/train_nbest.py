"""Training QMWF-LM to pick hypotheses: its costs, on top of the decode's, are to lower the expected errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.matching.fitting import Fitted, fit_examples, hold_out
from kaldi_qlm.matching.hypotheses import GradedList
from kaldi_qlm.matching.network import QmwfNetwork
from kaldi_qlm.matching.recipes import NBEST, Recipe
from kaldi_qlm.models.qmwf import Qmwf, Windows
from kaldi_qlm.models.vocabulary import Vocabulary, unknown_among
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.loop import Observer

_DIMENSIONS = 32
_DEV_BATCH_HYPOTHESES = 2000


@dataclass(frozen=True)
class Choice:
    """A graded list in the vocabulary's numbers."""

    sentences: Ragged
    costs: torch.Tensor
    errors: torch.Tensor
    tokens: int

    @classmethod
    def of(cls, graded: GradedList, vocabulary: Vocabulary) -> "Choice":
        sentences = Ragged.from_rows([*map(vocabulary.encode, graded.sentences)])
        costs, errors = (torch.tensor(row).float() for row in (graded.costs - graded.costs.min(), graded.errors))
        return cls(sentences, costs, errors, graded.tokens)

    def expected_errors(self, extra_costs: torch.Tensor) -> torch.Tensor:
        return (-self.costs.to(extra_costs) - extra_costs).softmax(0) @ self.errors.to(extra_costs)


class HypothesisNetwork(QmwfNetwork):
    def __init__(self, vocabulary: Vocabulary, recipe: Recipe) -> None:
        super().__init__(_DIMENSIONS, recipe)
        self.embedding = nn.Parameter(torch.randn(len(vocabulary), _DIMENSIONS) / _DIMENSIONS**0.5)
        if vocabulary.unknown:
            # It may never be trained, and should then say nothing.
            self.embedding.data[vocabulary.numbers[vocabulary.unknown]] = 0
        # So training starts from the decode's own choice.
        self.readout = nn.Parameter(torch.zeros(len(self.bias)))

    def forward(self, choices: list[Choice]) -> torch.Tensor:
        return self.expected_errors(choices) / _tokens(choices)

    def expected_errors(self, choices: list[Choice]) -> torch.Tensor:
        windows = Windows.of(Ragged.concatenate([one.sentences for one in choices]))
        # One mask for the batch, or the noise would drown the small differences between hypotheses.
        amplitudes = functional.dropout(self.embedding[windows.symbols], self.recipe.settings.dropout, self.training)
        costs = self.log_products(windows, amplitudes) @ self.readout
        parts = costs.split([len(one.sentences) for one in choices])
        return torch.stack([one.expected_errors(part) for one, part in zip(choices, parts, strict=True)]).sum()

    def model(self, vocabulary: Vocabulary) -> Qmwf:
        return Qmwf(vocabulary, self.arrays(embedding=self.embedding, readout=self.readout))


def train_ranker(
    lists: Sequence[GradedList],
    recipe: Recipe = NBEST,
    seed: int = 0,
    observer: Observer | None = None,
    device: str | None = None,
) -> tuple[Fitted, float]:
    """The losses are expected errors per token. Also gives the dev loss without the model, which it has to beat.

    An utterance may have lists from several decodes; they are held out together.
    """
    dev_keys = set(hold_out(sorted({graded.key for graded in lists}), "utterances")[1])
    training = [graded for graded in lists if graded.key not in dev_keys and np.ptp(graded.errors)]
    if not training:
        raise InputError(
            "no list has a hypothesis with fewer errors than another; give more utterances, or raise --nbest"
        )
    symbols = sorted({symbol for graded in training for sentence in graded.sentences for symbol in sentence})
    unknown = unknown_among(symbols) or "<unk>"
    vocabulary = Vocabulary(dict.fromkeys([*symbols, unknown]), unknown)
    dev = [Choice.of(graded, vocabulary) for graded in lists if graded.key in dev_keys]

    def dev_loss(network: HypothesisNetwork) -> float:
        parts = batches(dev, lambda choice: len(choice.sentences), _DEV_BATCH_HYPOTHESES)
        return sum(network.expected_errors(part).item() for part in parts) / _tokens(dev)

    choices = [Choice.of(graded, vocabulary) for graded in training]
    best, history = fit_examples(
        lambda: HypothesisNetwork(vocabulary, recipe), choices, dev_loss, seed, device, observer
    )
    unaided = sum(choice.expected_errors(torch.zeros(())).item() for choice in dev) / _tokens(dev)
    return Fitted(best.model(vocabulary), recipe, seed, history), unaided


def _tokens(choices: Sequence[Choice]) -> int:
    return max(1, sum(choice.tokens for choice in choices))
