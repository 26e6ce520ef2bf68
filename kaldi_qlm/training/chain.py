"""The cost of a batch under any table of blocks, by autograd: for GPUs, mixed starts and a teacher's targets."""

import numpy as np
import torch

from kaldi_qlm.training.corpus import Batch
from kaldi_qlm.training.products import Products


def table_cost(blocks: torch.Tensor, start: torch.Tensor, batch: Batch) -> torch.Tensor:
    """`blocks` is (N, N, D, D) and acts on rows; `start` is (rank, D), of norm 1."""

    def placed(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=blocks.device)

    products, pairs = Products(blocks.flatten(0, 1)), batch.symbols[:, :-1] * len(blocks) + batch.symbols[:, 1:]
    steps, state = placed(pairs.T.copy()), start.expand(len(pairs), -1, -1)
    states, chances = [], []
    for position, count in batch.steps():
        states.append(state[:count])
        parts = torch.view_as_real(products(steps[position, :count], states[-1]))
        chances.append(parts.square().sum((1, 2, 3)) + 1e-30)
        state = torch.view_as_complex(parts * chances[-1].rsqrt()[:, None, None, None])

    positions, sentences = batch.predicted().T.nonzero()
    if batch.targets is None:
        return -torch.cat(chances).log() @ placed(batch.weights[sentences])
    in_order, rows = torch.cat(states)[placed(np.lexsort([positions, sentences]))], blocks.unbind()
    groups = batch.targets_by_previous()
    return torch.stack([cross_entropy(rows[one], in_order[placed(at)], placed(aims)) for one, at, aims in groups]).sum()


def cross_entropy(blocks: torch.Tensor, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """-Σ targets · ln P(next), for states (n, rank, D) behind one symbol, whose blocks are (N, D, D).

    P(next) is Σ ρ ⊙ T T†, so one product gives it for all states and symbols. Both matrices are Hermitian, so
    the sum of an entry's real and imaginary parts holds all of it and of its mirror image.
    """
    real, imaginary = torch.view_as_real(states).unbind(3)
    densities = torch.cat([real, imaginary], 1).mT @ torch.cat([real + imaginary, imaginary - real], 1)
    effects = blocks @ blocks.mH
    chances = (densities.flatten(1) @ (effects.real + effects.imag).flatten(1).T).clamp(min=0)
    return -((chances / chances.sum(1, keepdim=True) + 1e-7).log() * targets).sum()
