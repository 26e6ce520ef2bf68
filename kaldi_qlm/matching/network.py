"""The convolution and the product pooling of `models.qmwf`, in torch."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from kaldi_qlm.matching.recipes import Recipe
from kaldi_qlm.models.qmwf import LEAST_LOG_FACTOR, WIDTHS, Windows


class QmwfNetwork(nn.Module):
    """Called with a batch, it gives the loss."""

    def __init__(self, dimensions: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        size, (narrow_spread, wide_spread) = recipe.settings.size, recipe.spreads
        self.filters = nn.ParameterList(
            _random_filters(width, dimensions, size, narrow_spread)
            if width == 1
            else _random_filters(width, dimensions, max(1, round(size * recipe.wide_share)), wide_spread)
            for width in WIDTHS
        )
        self.bias = nn.Parameter(torch.zeros(sum(filters.shape[2] for filters in self.filters)))

    def log_products(self, windows: Windows, amplitudes: torch.Tensor) -> torch.Tensor:
        """`amplitudes` are those of `windows.symbols`."""
        parts = []
        for filters in self.filters:
            columns = self.placed(windows.columns(len(filters)))
            taps = [(amplitudes @ one).index_select(0, column) for one, column in zip(filters, columns, strict=True)]
            parts.append(sum(taps[1:], taps[0]))
        sums = torch.cat(parts, 1) + self.bias
        # Written so that the slope is 1 at 0 too, where a window of dropped words starts out.
        above = sums.relu()
        logs = (sums - above).clamp(min=LEAST_LOG_FACTOR) + above.log1p()
        rows, offsets = map(self.placed, (windows.sentences.values, windows.sentences.offsets))
        return functional.embedding_bag(rows, logs, offsets, mode="sum", include_last_offset=True)

    def placed(self, array: np.ndarray | torch.Tensor) -> torch.Tensor:
        """On the device that the network is on."""
        return torch.as_tensor(array, device=self.bias.device)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.recipe.settings.learning_rate, fused=True)

    def arrays(self, **others: torch.Tensor) -> dict[str, np.ndarray]:
        tensors = {f"filters_{len(filters)}": filters for filters in self.filters} | {"bias": self.bias, **others}
        return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def _random_filters(width: int, dimensions: int, count: int, spread: float) -> torch.Tensor:
    """Orthogonal, so that they keep the angles between words."""
    filters = nn.init.orthogonal_(torch.empty(width * dimensions, count))
    return (filters * spread * (dimensions * count) ** 0.5 / filters.norm()).reshape(width, dimensions, count)
