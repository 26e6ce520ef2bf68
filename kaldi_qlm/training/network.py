"""What the training of a language model asks of its torch module."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch

from kaldi_qlm.training.corpus import Batch, Corpus
from kaldi_qlm.training.loop import clipping
from kaldi_qlm.training.settings import Settings

# torch keeps a bfloat16 kernel for each shape that it has met. Every batch has another, so that takes gigabytes.
for _cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "16")


class Network(torch.nn.Module, ABC):
    # The kind of model that it exports.
    kind: str
    # Whether the work of a batch grows with its longest sentence.
    pads = True

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def total_cost(self, batch: Batch) -> torch.Tensor:
        """The weighted sum of -ln P over the sentences."""

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer: ...

    @abstractmethod
    def export(self) -> dict[str, torch.Tensor]:
        """The weights of the model that scores as this module does."""

    def steps(self, corpus: Corpus) -> int:
        """How many batches an epoch has."""
        return corpus.steps(self.settings.batch_size)

    def batches(self, corpus: Corpus, epoch: int, random: np.random.Generator) -> Iterator[Batch]:
        return corpus.shuffled(self.steps(corpus), self.pads, random)

    def forward(self, batch: Batch) -> torch.Tensor:
        parts = batch.with_little_padding() if self.pads else [batch]
        return torch.stack([self.total_cost(part) for part in parts]).sum() / batch.tokens

    def weights(self) -> dict[str, np.ndarray]:
        with torch.no_grad():
            return {name: tensor.detach().cpu().contiguous().numpy().copy() for name, tensor in self.export().items()}

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=next(self.parameters()).device)

    def fast_products(self) -> torch.autocast:
        """While training on a CPU that has bfloat16, matrix products use it: they run four times as fast."""
        usable = next(self.parameters()).device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.autocast("cpu", torch.bfloat16, enabled=self.training and usable)

    def adam(self, groups: list[dict] | None = None, clip: bool = True) -> torch.optim.Optimizer:
        """`shrinkage` is the weight decay of one step. Without `clip`, it is set for small, steady gradients."""
        rate = self.settings.learning_rate
        optimiser = torch.optim.AdamW(
            groups or self.parameters(),
            rate,
            betas=(0.9, 0.999) if clip else (0.8, 0.98),
            eps=1e-8 if clip else 1e-12,
            weight_decay=self.settings.shrinkage / rate,
            fused=next(self.parameters()).device.type in ("cpu", "cuda"),
        )
        return clipping(optimiser) if clip else optimiser
