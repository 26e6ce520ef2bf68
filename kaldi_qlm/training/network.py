"""What the training of a language model asks of its torch module."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from kaldi_qlm.training.corpus import Batch
from kaldi_qlm.training.settings import Settings


class Network(torch.nn.Module, ABC):
    # Whether the work of a batch grows with its longest sentence.
    pads: bool

    @abstractmethod
    def total_cost(self, batch: Batch) -> torch.Tensor:
        """The weighted sum of -ln P over the sentences."""

    @abstractmethod
    def optimiser(self, settings: Settings) -> torch.optim.Optimizer: ...

    @abstractmethod
    def export(self) -> dict[str, torch.Tensor]:
        """The weights of the model that scores as this module does."""

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.total_cost(batch) / batch.tokens

    def weights(self) -> dict[str, np.ndarray]:
        with torch.no_grad():
            return {name: tensor.detach().cpu().contiguous().numpy().copy() for name, tensor in self.export().items()}

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=next(self.parameters()).device)
