"""The LSTM and the Elman RNN, on torch's fused layers."""

import torch
from torch import nn
from torch.nn import functional

from kaldi_qlm.training.corpus import Batch
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.settings import Settings

_LONGEST_GRADIENT = 1.0


class RecurrentNetwork(Network):
    pads = True

    def __init__(self, layer: type[nn.LSTM] | type[nn.RNN], symbols: int, settings: Settings) -> None:
        super().__init__()
        # A phone needs few dimensions, and a word about as many as the hidden layer has.
        width = max(64, min(settings.size, symbols // 8))
        self.dropout = settings.dropout
        self.embedding = nn.Embedding(symbols, width)
        self.layer = layer(width, settings.size, batch_first=True)
        self.output = nn.Linear(settings.size, symbols)

    def total_cost(self, batch: Batch) -> torch.Tensor:
        symbols = self.tensor(batch.symbols)
        inputs = functional.dropout(self.embedding(symbols[:, :-1]), self.dropout / 3, self.training)
        # One mask on the recurrent weights for the whole batch (weight drop) leaves the fused layer usable.
        dropped = {
            "weight_hh_l0": functional.dropout(self.layer.get_parameter("weight_hh_l0"), self.dropout, self.training)
        }
        hidden, _ = torch.func.functional_call(self.layer, dropped, inputs)
        logits = self.output(functional.dropout(hidden, self.dropout, self.training))
        costs = functional.cross_entropy(logits.flatten(0, 1), symbols[:, 1:].flatten(), reduction="none")
        return costs @ self.tensor(batch.predicted() * batch.weights[:, None]).flatten()

    def optimiser(self, settings: Settings) -> torch.optim.Optimizer:
        def clip(*_: object) -> None:
            nn.utils.clip_grad_norm_(self.parameters(), _LONGEST_GRADIENT)

        optimiser = torch.optim.Adam(self.parameters(), settings.learning_rate, fused=True)
        optimiser.register_step_pre_hook(clip)
        return optimiser

    def export(self) -> dict[str, torch.Tensor]:
        layer = dict(self.layer.named_parameters())
        return {
            "embedding": self.embedding.weight,
            "input": layer["weight_ih_l0"],
            "recurrent": layer["weight_hh_l0"],
            "bias": layer["bias_ih_l0"] + layer["bias_hh_l0"],
            "output": self.output.weight,
            "output_bias": self.output.bias,
        }
