"""The paper's classifier: three LSTM layers, a dense layer of 64, and a softmax over the digits."""

from collections.abc import Iterator

import numpy as np
import torch
from digits import CLASSES, Digits, Split
from torch import Tensor, nn

from kaldi_qlm.augmentation.batches import Superpose
from kaldi_qlm.augmentation.formulas import pure
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.training.loop import clipping, fit
from kaldi_qlm.training.settings import Settings

# Chosen on dev data. An epoch is a fixed number of updates, and patience never ends a run early.
SETTINGS = Settings(size=64, epochs=6, patience=6, batch_size=32, learning_rate=0.005, averaging=0.99)
_WEIGHT_DECAY = 0.1
_LONGEST_GRADIENT = 1.0
_EMBEDDING = 64


class Classifier(nn.Module):
    def __init__(self, mixing: Mixing, train: Digits, bf16: bool) -> None:
        super().__init__()
        self.bf16 = bf16
        self.superpose = Superpose(mixing, CLASSES)
        # Each formula gives values of a scale of its own, which should not decide the comparison.
        states = pure(mixing, train.frames)
        self.mean, self.deviation = float(states.mean()), float(states.std())
        self.layers = nn.LSTM(states.shape[-1], SETTINGS.size, num_layers=3, batch_first=True)
        self.dense = nn.Sequential(nn.Linear(SETTINGS.size, _EMBEDDING), nn.ReLU())
        self.output = nn.Linear(_EMBEDDING, CLASSES)

    def forward(self, batch: Digits) -> Tensor:
        embeddings, soft_labels = self._embed(batch)
        return nn.functional.cross_entropy(self.output(embeddings), soft_labels)

    @torch.no_grad()
    def embeddings(self, digits: Digits) -> Tensor:
        batches = torch.arange(len(digits)).split(2 * SETTINGS.batch_size)
        return torch.cat([self._embed(digits[rows.numpy()])[0] for rows in batches])

    def accuracy(self, digits: Digits) -> float:
        return float(np.mean(self.output(self.embeddings(digits)).argmax(1).numpy() == digits.labels))

    def _embed(self, batch: Digits) -> tuple[Tensor, Tensor]:
        mixed = self.superpose(*map(torch.from_numpy, (batch.frames, batch.labels, batch.lengths)))
        with torch.autocast("cpu", enabled=self.bf16):
            outputs = self.layers((mixed.features - self.mean) / self.deviation)[0].float()
        inside = torch.arange(outputs.shape[1]) < mixed.lengths[:, None]
        return self.dense((outputs * inside[..., None]).sum(1) / mixed.lengths[:, None]), mixed.labels


def train(mixing: Mixing, split: Split, seed: int, updates: int, bf16: bool) -> Classifier:
    torch.manual_seed(seed)
    # Gradients that have all but vanished would slow every update down.
    torch.set_flush_denormal(True)
    random, steps = np.random.default_rng(seed), updates // SETTINGS.epochs
    classifier = Classifier(mixing, split.train, bf16)

    def batches(*_: int) -> Iterator[Digits]:
        return (split.train[random.permutation(len(split.train))[: SETTINGS.batch_size]] for _ in range(steps))

    optimiser = torch.optim.AdamW(
        classifier.parameters(), SETTINGS.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    clipping(optimiser, _LONGEST_GRADIENT)
    return fit(classifier, optimiser, batches, steps, lambda average: 1 - average.accuracy(split.dev), SETTINGS)[0]


def embedded(split: Split, first_stage: Classifier) -> Split:
    """Each sample as one frame, its embedding: the state vector of which the second stage takes density matrices."""
    parts = split.train, split.dev, split.test
    return Split(*(Digits.of(first_stage.embeddings(part).numpy()[:, None], part.labels) for part in parts))
