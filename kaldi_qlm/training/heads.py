"""From a network's hidden vectors to costs: a softmax, or a mixture of softmaxes."""

import torch
from torch import nn
from torch.nn import functional

# A step of training sees about this many words of a larger vocabulary, besides those of its batch.
_SAMPLED_WORDS = 1024


class Head(nn.Module):
    chances: torch.Tensor

    def __init__(self, counts: torch.Tensor, size: int, softmaxes: int) -> None:
        super().__init__()
        self.output = nn.Linear(size, len(counts))
        self.output.bias.data = counts.log() - counts.log().mean()
        self.register_buffer("chances", _chances(counts), persistent=False)
        self.softmaxes = softmaxes
        if softmaxes > 1:
            self.mixture, self.prior = nn.Linear(size, softmaxes * size), nn.Linear(size, softmaxes, bias=False)

    def costs(self, hidden: torch.Tensor, symbols: torch.Tensor, dropout: float) -> torch.Tensor:
        """-ln P(symbols[i] | hidden[i]). While training on a large vocabulary, this is an estimate.

        The softmax then sums over a sample of the words, each divided by its chance of being drawn, as in
        Kaldi-RNNLM. That sum is right on average, and costs the same for any vocabulary.
        """
        weight: torch.Tensor = self.output.weight
        bias: torch.Tensor = self.output.bias
        if self.training and len(bias) > 2 * _SAMPLED_WORDS:
            chances = self.chances.index_fill(0, symbols, 1.0)
            # One comb with a random offset, so that the sample's size hardly varies.
            marks = (chances.double().cumsum(0) + torch.rand((), device=bias.device)).floor()
            drawn = marks.diff(prepend=marks.new_zeros(1)).index_fill_(0, symbols, 1).nonzero()[:, 0]
            weight, bias = functional.embedding(drawn, weight), bias[drawn] - chances[drawn].log()
            symbols = torch.searchsorted(drawn, symbols)
        prior, parts = self._parts(hidden, weight, bias, dropout)
        chosen = parts.gather(2, symbols[:, None, None].expand(-1, self.softmaxes, 1))[..., 0]
        return -(prior + chosen.float()).logsumexp(1)

    def all_costs(self, hidden: torch.Tensor, dropout: float) -> torch.Tensor:
        prior, parts = self._parts(hidden, self.output.weight, self.output.bias, dropout)
        return -(prior[..., None] + parts.float()).logsumexp(1)

    def export(self) -> dict[str, torch.Tensor]:
        weights = {"output": self.output.weight, "output_bias": self.output.bias}
        if self.softmaxes == 1:
            return {**weights}
        return weights | {
            "mixture": self.mixture.weight.unflatten(0, (self.softmaxes, -1)),
            "mixture_bias": self.mixture.bias.unflatten(0, (self.softmaxes, -1)),
            "prior": self.prior.weight,
        }

    def _parts(
        self, hidden: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, dropout: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The logarithms of each softmax's share, and of its probabilities."""
        prior, contexts = hidden.new_zeros(len(hidden), 1, dtype=torch.float32), hidden[:, None]
        if self.softmaxes > 1:
            prior = self.prior(hidden).float().log_softmax(1)
            contexts = self.mixture(hidden).tanh().unflatten(1, (self.softmaxes, -1))
            contexts = functional.dropout(contexts, dropout / 2, self.training)
        logits = functional.linear(contexts, weight, bias)
        return prior, (logits if len(bias) > _SAMPLED_WORDS else logits.float()).log_softmax(2)


def _chances(counts: torch.Tensor) -> torch.Tensor:
    """Each word's chance of being in a sample: flatter than its frequency, and at most 1."""
    chances = counts**0.75
    for _ in range(20):
        chances = (chances * _SAMPLED_WORDS / chances.sum()).clamp(max=1)
    return chances
