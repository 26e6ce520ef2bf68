"""The direct QLM: free blocks, made a valid quantum channel by a Cholesky factor.

    W[previous, next] = (own[previous, next] + shared[next]) · exp(gain[previous, next])
    K[previous, next] = W[previous, next] L^-†,  where  L L† = Σ over next of W† W

So the sum over next of K† K is I whatever the weights are. K acts on columns; the saved model has its
transpose, which acts on rows as in the paper.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from kaldi_qlm.training.chain import cross_entropy, table_cost
from kaldi_qlm.training.corpus import Batch
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.qlm_chain import pull_chains, run_chains
from kaldi_qlm.training.settings import Settings

_MOMENTUM = 0.9
_SMALL_WEIGHTS_RATE = 0.5
# The learning rate is meant for TIMIT's table. A smaller one has larger gradients on shorter weights.
_REFERENCE_TABLE = 49 * 49 * 40


class DirectQlm(Network):
    kind = "qlm"
    pads = False

    def __init__(self, symbols: int, settings: Settings) -> None:
        super().__init__(settings)
        size = settings.size
        self.own = nn.Parameter(torch.randn(symbols, symbols, size, size, 2) * 0.5**0.5)
        self.shared = nn.Parameter(torch.randn(symbols, size, size, 2) * 0.5**0.5)
        self.gain = nn.Parameter(torch.zeros(symbols, symbols))
        self.start = nn.Parameter(torch.randn(size, 2) * 0.5**0.5)

    def total_cost(self, batch: Batch) -> torch.Tensor:
        if self.own.device.type != "cpu":
            return self.total_cost_by_autograd(batch)
        return _HandWrittenCost.apply(self.own, self.shared, self.gain, self._unit_start(), batch)

    def total_cost_by_autograd(self, batch: Batch) -> torch.Tensor:
        return table_cost(self._blocks().mT, torch.view_as_complex(self._unit_start())[None], batch)

    def optimiser(self) -> torch.optim.Optimizer:
        settings = self.settings
        if settings.is_taught:
            # Targets have little noise, so rare pairs can take steps as long as common ones.
            small = {"params": [self.gain, self.start], "lr": _SMALL_WEIGHTS_RATE / 16, "weight_decay": 0}
            return self.adam([{"params": [self.own]}, {"params": [self.shared], "weight_decay": 0}, small], clip=False)
        rate = settings.learning_rate * min(1, self.gain.numel() * settings.size / _REFERENCE_TABLE)
        groups = [
            {"params": [self.own], "lr": rate, "weight_decay": settings.shrinkage / rate},
            {"params": [self.shared], "lr": rate},
            {"params": [self.gain, self.start], "lr": _SMALL_WEIGHTS_RATE},
        ]
        return torch.optim.SGD(groups, momentum=_MOMENTUM, fused=True)

    def export(self) -> dict[str, torch.Tensor]:
        return {"blocks": torch.view_as_real(self._blocks().mT), "start": self._unit_start()[None]}

    def _unit_start(self) -> torch.Tensor:
        return self.start / self.start.norm()

    def _blocks(self) -> torch.Tensor:
        raw = _raw_blocks(self.own, self.shared, self.gain)
        stacked = torch.view_as_complex(raw).flatten(1, 2)
        return (stacked @ whitening(stacked.mH @ stacked)).view(raw.shape[:-1])


def _raw_blocks(own: torch.Tensor, shared: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return (own + shared).mul_(gain.exp()[..., None, None, None])


def whitening(gram: torch.Tensor) -> torch.Tensor:
    """L^-† for each of these W† W = L L†. A diverged run gives NaN, which the training loop reports."""
    lower = torch.linalg.cholesky_ex(gram).L
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    return torch.linalg.solve_triangular(lower.mH, identity, upper=True)


class _HandWrittenCost(torch.autograd.Function):
    """The table is large, so time goes by passes over it. This makes half as many as autograd would."""

    @staticmethod
    def forward(
        context: Any,
        own: torch.Tensor,
        shared: torch.Tensor,
        gain: torch.Tensor,
        start: torch.Tensor,
        batch: Batch,
    ) -> torch.Tensor:
        raw = _raw_blocks(own, shared, gain)
        stacked = torch.view_as_complex(raw).flatten(1, 2)
        with torch.enable_grad():
            gram = _gram(raw).requires_grad_()
            normalisers = torch.view_as_real(whitening(gram).contiguous())
        gradients = [torch.zeros_like(tensor) for tensor in (raw, normalisers, start)]
        arrays = [tensor.detach().flatten(-2).numpy() for tensor in (raw, normalisers, start, *gradients)]
        raw_gradient, normaliser_gradient, start_gradient = gradients
        vectors, norms = run_chains(batch.symbols, batch.lengths, *arrays[:3])
        pulls, weights = np.zeros_like(vectors[:, 0]), batch.weights
        if batch.targets is None:
            cost = -2 * np.log(norms, dtype=float) @ np.repeat(weights, batch.lengths)
        else:
            cost, weights = _cost_of_targets(batch, raw, vectors[:, 0], raw_gradient, pulls), 0 * weights
        pull_chains(batch.symbols, batch.lengths, weights, pulls, vectors, norms, *arrays)

        (gram_gradient,) = torch.autograd.grad(normalisers, gram, normaliser_gradient)
        torch.view_as_complex(raw_gradient).flatten(1, 2).baddbmm_(stacked, gram_gradient + gram_gradient.mH)
        gain_gradient = torch.einsum("pnk,pnk->pn", raw_gradient.flatten(2), raw.flatten(2))
        context.gradients = raw_gradient, gain, gain_gradient, start_gradient
        return torch.tensor(cost, dtype=torch.float32)

    @staticmethod
    def backward(context: Any, *scales: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (scale,), (raw_gradient, gain, gain_gradient, start_gradient) = scales, context.gradients
        del context.gradients
        own_gradient = raw_gradient.mul_((scale * gain.exp())[..., None, None, None])
        return own_gradient, own_gradient.sum(0), scale * gain_gradient, scale * start_gradient, None


@torch.enable_grad()
def _cost_of_targets(
    batch: Batch, raw: torch.Tensor, vectors: np.ndarray, raw_gradient: torch.Tensor, pulls: np.ndarray
) -> float:
    """It fills the last two with the gradients. One symbol's blocks at a time, while they are in the cache."""
    total = 0.0
    for previous, tokens, targets in batch.targets_by_previous():
        blocks = raw[previous].detach().requires_grad_()
        states = torch.from_numpy(vectors[tokens]).view(len(tokens), 1, -1, 2).requires_grad_()
        cost = cross_entropy(torch.view_as_complex(blocks).mT, torch.view_as_complex(states), torch.from_numpy(targets))
        raw_gradient[previous], pull = torch.autograd.grad(cost, [blocks, states])
        pulls[tokens] = pull.flatten(1).numpy()
        total += cost.item()
    return total


def _gram(raw: torch.Tensor) -> torch.Tensor:
    """The sum over next of W† W, by one real product, since torch would first copy W to conjugate it."""
    parts = raw.flatten(1, 2).flatten(2)
    products = parts.mT @ parts
    real = products[:, 0::2, 0::2] + products[:, 1::2, 1::2]
    return torch.complex(real, products[:, 0::2, 1::2] - products[:, 1::2, 0::2])
