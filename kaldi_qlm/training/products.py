"""A table of matrices that a batch uses at every step of its sentences.

On the CPU, autograd would copy each matrix for each use, and make a whole gradient of the table at each step.
Here the kernels read the table in place, and all steps add to one gradient.
"""

from typing import Any

import numpy as np
import torch

from kaldi_qlm.jit import vector_kernel


class Products:
    """`products(which, vectors)[i]` is `vectors[i] @ matrices[which[i]]`, real or complex."""

    def __init__(self, matrices: torch.Tensor) -> None:
        self._matrices = matrices
        if matrices.device.type == "cpu":
            real = (torch.view_as_real(matrices).flatten(-2) if matrices.is_complex() else matrices).contiguous()
            self._table = real.detach().numpy()
            self._gradient = np.zeros(real.shape, self._table.dtype)
            self._anchor = _Anchor.apply(real, self._gradient)

    def __call__(self, which: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        if which.device.type != "cpu":
            return vectors @ self._matrices[which]
        if not vectors.is_complex():
            return self._real(which, vectors)
        # xM = (Re x)M + i (Im x)M
        halves = self._real(which, torch.view_as_real(vectors).mT.flatten(1, 2))
        real, imaginary = torch.view_as_complex(halves.view(len(which), vectors.shape[1], 2, -1, 2)).unbind(2)
        return real + 1j * imaginary

    def _real(self, which: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        indices = np.ascontiguousarray(which.numpy())
        return _Product.apply(self._anchor, vectors.contiguous(), indices, self._table, self._gradient)


class _Anchor(torch.autograd.Function):
    """Every product depends on this, so autograd comes here last, when the table's gradient is complete."""

    @staticmethod
    def forward(context: Any, matrices: torch.Tensor, gradient: np.ndarray) -> torch.Tensor:
        context.gradient = gradient
        return matrices.new_zeros(())

    @staticmethod
    def backward(context: Any, *_: torch.Tensor) -> tuple[torch.Tensor, None]:
        return torch.from_numpy(context.gradient), None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, _: torch.Tensor, vectors: torch.Tensor, which: np.ndarray, table: np.ndarray, gradient: np.ndarray
    ) -> torch.Tensor:
        context.arrays = table, gradient, which, vectors.detach().numpy()
        return torch.from_numpy(_multiply(table, which, context.arrays[-1]))

    @staticmethod
    def backward(context: Any, *pulls: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        table, gradient, which, vectors = context.arrays
        pulled = _pull_back(table, gradient, which, vectors, pulls[0].contiguous().numpy())
        return torch.zeros(()), torch.from_numpy(pulled), None, None, None


@vector_kernel
def _pull_back(
    matrices: np.ndarray, gradient: np.ndarray, which: np.ndarray, vectors: np.ndarray, pulls: np.ndarray
) -> np.ndarray:
    """Given the gradients at the products, add to that of the matrices, and give those at the vectors."""
    size, width = matrices.shape[1:]
    pulled = np.empty_like(vectors)
    for item in range(len(which)):
        matrix, sums = matrices[which[item]], gradient[which[item]]
        for part in range(vectors.shape[1]):
            x, pull = vectors[item, part], pulls[item, part]
            for row in range(size):
                total, factor = np.float32(0), x[row]
                for k in range(width):
                    total += matrix[row, k] * pull[k]
                pulled[item, part, row] = total
                for k in range(width):
                    sums[row, k] += factor * pull[k]
    return pulled


@vector_kernel
def _multiply(matrices: np.ndarray, which: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`vectors[i] @ matrices[which[i]]` for each i. Shapes: (M, D, W) and (N, rank, D), float32."""
    size, width = matrices.shape[1:]
    products = np.zeros((len(which), vectors.shape[1], width), np.float32)
    for item in range(len(which)):
        matrix = matrices[which[item]]
        for part in range(vectors.shape[1]):
            x, product = vectors[item, part], products[item, part]
            # Four rows at a time, so that the sums are loaded and stored less often.
            for row in range(0, size - 3, 4):
                a, b, c, d = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
                xa, xb, xc, xd = x[row], x[row + 1], x[row + 2], x[row + 3]
                for k in range(width):
                    product[k] += xa * a[k] + xb * b[k] + xc * c[k] + xd * d[k]
            for row in range(size - size % 4, size):
                for k in range(width):
                    product[k] += x[row] * matrix[row, k]
    return products
