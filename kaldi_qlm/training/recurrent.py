"""The LSTM and the Elman RNN, on torch's fused layers, and the TSLM."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from kaldi_qlm.models.recurrent import Tslm, layer_name
from kaldi_qlm.training.corpus import Batch, Corpus, steps_for
from kaldi_qlm.training.heads import Head
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.settings import MOST_PHONES, Settings

_PHONE_WIDTH = 64
_TENSOR_RATE = 0.25
# In running text, gradients go back this many symbols.
STRETCH = 35


class TensorLayer(nn.Module):
    """h ← (W h + c) ⊙ (U x + b), with the names and the call of torch's layers."""

    def __init__(self, inputs: int, size: int, batch_first: bool) -> None:
        super().__init__()
        # It starts near h = U x, a bigram, with the past a small correction.
        self.weight_ih_l0 = nn.Parameter(torch.randn(size, inputs) / inputs**0.5)
        self.weight_hh_l0 = nn.Parameter(torch.randn(size, size) * 0.3 / size**0.5)
        self.bias_ih_l0, self.bias_hh_l0 = nn.Parameter(torch.full((size,), 0.5)), nn.Parameter(torch.zeros(size) + 0.5)

    def forward(self, inputs: torch.Tensor, state: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        from_below = functional.linear(inputs, self.weight_ih_l0, self.bias_ih_l0)
        recurrent, bias = self.weight_hh_l0.T.to(from_below.dtype), self.bias_hh_l0.to(from_below.dtype)
        hidden = [torch.zeros_like(from_below[:, 0]) if state is None else state[0].to(from_below.dtype)]
        for factor in from_below.unbind(1):
            hidden.append(functional.hardtanh(bias.addmm(hidden[-1], recurrent) * factor, -Tslm.LARGEST, Tslm.LARGEST))
        return torch.stack(hidden[1:], 1), hidden[-1][None]


_LAYERS = {"lstm": nn.LSTM, "rnn": nn.RNN, "tslm": TensorLayer}


class RecurrentNetwork(Network):
    def __init__(self, kind: str, counts: np.ndarray, settings: Settings) -> None:
        super().__init__(settings)
        self.kind, self._has_words = kind, len(counts) > MOST_PHONES
        widths = [settings.size if self._has_words else _PHONE_WIDTH] + [settings.size] * (settings.layers - 1)
        self.embedding = nn.Embedding(len(counts), widths[0])
        self.layers = nn.ModuleList(_LAYERS[kind](width, settings.size, batch_first=True) for width in widths)
        self.head = Head(torch.tensor(counts + 0.5, dtype=torch.float32), settings.size, settings.softmaxes)
        self._last_states: dict[int, list[torch.Tensor]] = {}
        if self._has_words:
            # Most words are rare, and learn faster with one vector for both reading and predicting.
            self.embedding.weight = self.head.output.weight

    def total_cost(self, batch: Batch) -> torch.Tensor:
        symbols, dropout = self.tensor(batch.symbols), self.settings.dropout
        hidden = self.embedding(symbols[:, :-1])
        with self.fast_products():
            for number, layer in enumerate(self.layers):
                hidden = self._dropped(hidden, dropout if self._has_words else dropout / 3)
                # One mask on the recurrent weights for the whole batch (weight drop) leaves the fused layer usable.
                recurrent = functional.dropout(layer.get_parameter("weight_hh_l0"), dropout, self.training)
                arguments = hidden, self._carried(number, batch)
                hidden, state = torch.func.functional_call(layer, {"weight_hh_l0": recurrent}, arguments)
                self._last_states[number] = [part.detach() for part in (state if self.kind == "lstm" else [state])]
            places = self.tensor(np.flatnonzero(batch.predicted()))
            hidden = self._dropped(hidden, dropout).flatten(0, 1).index_select(0, places)
            if batch.targets is None:
                costs = self.head.costs(hidden, symbols[:, 1:].flatten()[places], dropout)
            else:
                costs = (self.head.all_costs(hidden, dropout) * self.tensor(batch.targets)).sum(1)
        return costs @ self.tensor(np.repeat(batch.weights, batch.lengths))

    def optimiser(self) -> torch.optim.Optimizer:
        if self.kind != "tslm":
            return self.adam()
        # Nothing saturates in a TSLM, so its layers need shorter steps than its embeddings.
        others = [weight for name, weight in self.named_parameters() if not name.startswith("layers")]
        rate = self.settings.learning_rate * _TENSOR_RATE
        return self.adam([{"params": others}, {"params": [*self.layers.parameters()], "lr": rate}])

    def steps(self, corpus: Corpus) -> int:
        if not self.settings.carry_state:
            return super().steps(corpus)
        tokens = int(corpus.sentences.lengths[corpus.members].sum()) + len(corpus.members)
        return steps_for(-(-tokens // STRETCH), self.settings.batch_size)

    def batches(self, corpus: Corpus, epoch: int, random: np.random.Generator) -> Iterator[Batch]:
        if not self.settings.carry_state:
            return super().batches(corpus, epoch, random)
        # Other numbers of rows in other epochs cut the text at other places.
        return corpus.stretches(self.settings.batch_size + epoch % 3, self.steps(corpus))

    def export(self) -> dict[str, torch.Tensor]:
        weights = {"embedding": self.embedding.weight, **self.head.export()}
        for number, layer in enumerate(self.layers):
            from_below, recurrent, bias, recurrent_bias = layer.parameters()
            own = {"input": from_below, "recurrent": recurrent, "bias": bias + recurrent_bias}
            if self.kind == "tslm":
                own |= {"bias": bias, "recurrent_bias": recurrent_bias}
            weights |= {layer_name(name, number): tensor for name, tensor in own.items()}
        return weights

    def _carried(self, layer: int, batch: Batch) -> torch.Tensor | tuple[torch.Tensor, ...] | None:
        if batch.goes_on is None or not batch.goes_on.any() or layer not in self._last_states:
            return None
        parts = tuple(part * self.tensor(batch.goes_on)[:, None] for part in self._last_states[layer])
        return parts if self.kind == "lstm" else parts[0]

    def _dropped(self, values: torch.Tensor, share: float) -> torch.Tensor:
        """For words, one mask serves a whole sentence, which is several times quicker to draw."""
        if self._has_words:
            return values * functional.dropout(torch.ones_like(values[:, :1]), share, self.training)
        return functional.dropout(values, share, self.training)
