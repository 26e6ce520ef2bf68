"""Training the POVM QLM of `models/povm.py`. The words' vectors are free, and made a POVM by a Cholesky factor."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from kaldi_qlm.models.povm import amplitudes, evolved, measured, reset_of
from kaldi_qlm.training.corpus import Batch
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.qlm import whitening
from kaldi_qlm.training.settings import Settings

_SECTORS, _RECORD, _EMBEDDING, _HIDDEN = 128, 4, 128, 255
# The weights that all words share get a gradient at every step, and need shorter steps.
_SHARED_RATE = 0.3


class PovmNetwork(Network):
    kind = "povm"
    pads = False
    counted: torch.Tensor

    def __init__(self, counts: np.ndarray, settings: Settings) -> None:
        super().__init__(settings)
        size, code_size = settings.size, min(settings.code_size, len(counts))
        sectors = min(_SECTORS, len(counts) // code_size)
        # The words are dealt out by frequency, so that each sector has a few common ones.
        self.places, self.sectors = np.divmod(np.argsort(np.argsort(-counts, kind="stable")), sectors)
        counted = np.zeros((sectors, self.places.max() + 1), np.float32)
        counted[self.sectors, self.places] = counts + 0.5
        self.register_buffer("counted", torch.tensor(counted), persistent=False)

        def random(*shape: int, scale: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape) * scale)

        self.outcomes, self.gain = random(*counted.shape, code_size, scale=0.1), random(*counted.shape, scale=0)
        self.embedding = random(len(counts), _EMBEDDING, scale=0.1)
        self.mixer, self.mixer_bias = random(_RECORD, _EMBEDDING, _HIDDEN, scale=0.05), random(_HIDDEN, scale=0)
        self.shares = random(_HIDDEN + 1, size, sectors, scale=0.02)
        self.directions = random(sectors, _HIDDEN + 1, size, code_size, scale=0.02)
        self.reset, self.gate = random(_HIDDEN + 1, size, scale=0.02), random(_HIDDEN + 1, scale=0)
        self.generator = random(size, size, scale=0.1)
        with torch.no_grad():
            # It starts near the unigram.
            self.shares[-1], self.reset[-1] = (self.counted.sum(1) / self.counted.sum(1).mean()).log(), 1
            signs = torch.randn(sectors, size, counted.shape[1]).sign()
            self.directions[:, -1] = (
                functional.normalize(signs * self.counted.sqrt()[:, None] @ self._outcomes(), dim=2) * 3
            )

    def total_cost(self, batch: Batch) -> torch.Tensor:
        positions, sentences = batch.predicted().T.nonzero()
        records = batch.symbols[sentences[:, None], np.maximum(positions[:, None] - np.arange(_RECORD), 0)]
        words = batch.symbols[sentences, positions + 1]
        sectors, order = self.sectors[words], np.argsort(self.sectors[words], kind="stable")
        embedded = self._dropped(functional.embedding(self.tensor(records), self.embedding).flatten(1))
        with self.fast_products():
            hidden = (embedded @ self.mixer.flatten(0, 1)).float()
            features = functional.pad(self._dropped((hidden + self.mixer_bias).tanh()), (0, 1), value=1.0)
            logits = (features @ self.shares.flatten(1)).float().unflatten(1, self.shares.shape[1:])
        shares = logits.softmax(2).gather(2, self.tensor(sectors)[:, None, None].expand(-1, logits.shape[1], 1))[..., 0]
        by_sector = features.index_select(0, self.tensor(order)).split(
            np.bincount(sectors, None, len(self.gain)).tolist()
        )
        directions = torch.cat([*map(torch.mm, by_sector, self.directions.flatten(2))])
        directions = directions.index_select(0, self.tensor(np.argsort(order))).unflatten(1, self.directions.shape[2:])
        found = amplitudes(torch, shares, directions, self._outcomes_of(words))

        counts, chances, rotation = [count for _, count in batch.steps()], [], self._rotation()
        steps = (part.split(counts) for part in (found, *reset_of(torch, features, dict(self.named_parameters()))))
        densities = None
        for found, gates, resets in zip(*steps, strict=True):
            before = resets if densities is None else evolved(densities[: len(found)], rotation, gates, resets)
            densities, chance = measured(before, found)
            chances.append(chance)
        return -torch.cat(chances).log() @ self.tensor(batch.weights[sentences])

    def optimiser(self) -> torch.optim.Optimizer:
        shared = [self.mixer, self.mixer_bias, self.shares, self.directions, self.reset, self.gate, self.generator]
        rate = self.settings.learning_rate * _SHARED_RATE
        return self.adam([{"params": [self.outcomes, self.gain, self.embedding]}, {"params": shared, "lr": rate}])

    def export(self) -> dict[str, torch.Tensor]:
        free = ("embedding", "mixer", "mixer_bias", "shares", "directions", "reset", "gate")
        return {
            "outcomes": self._outcomes_of(np.arange(len(self.sectors))),
            "sectors": torch.tensor(self.sectors, dtype=torch.float32),
            "rotation": self._rotation(),
            **{name: self.get_parameter(name) for name in free},
        }

    def _outcomes(self) -> torch.Tensor:
        """(C, places, p), with zeros where a sector has no word. A commoner word starts longer."""
        raw = self.outcomes * (self.gain.exp() * self.counted**0.25)[..., None]
        return raw @ whitening(raw.double().mT @ raw.double()).float()

    def _outcomes_of(self, words: np.ndarray) -> torch.Tensor:
        rows = self.sectors[words] * self.gain.shape[1] + self.places[words]
        return functional.embedding(self.tensor(rows), self._outcomes().flatten(0, 1))

    def _rotation(self) -> torch.Tensor:
        skew, identity = self.generator - self.generator.T, torch.eye(len(self.generator)).to(self.generator)
        return torch.linalg.solve_ex(identity - skew, identity + skew).result

    def _dropped(self, values: torch.Tensor) -> torch.Tensor:
        """The rows share a few masks, which are much quicker to draw than one for each."""
        if not self.training:
            return values
        masks = functional.dropout(values.new_ones(128, values.shape[1]), self.settings.dropout)
        return values * masks[torch.randint(len(masks), (len(values),), device=values.device)]
