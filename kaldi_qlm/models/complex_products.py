"""Products of many small complex matrices and vectors, picked by index. Gathering them first is far slower."""

import numpy as np

from kaldi_qlm.jit import vector_kernel


def multiply(matrices: np.ndarray, which: np.ndarray, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`vectors[rows[i]] @ matrices[which[i]]` for each i. Shapes: (M, D, D) and (N, rank, D), complex64."""
    products = np.empty((len(rows), *vectors.shape[1:]), np.complex64)
    _multiply(
        matrices.view(np.float32),
        which.astype(np.int64, copy=False),
        np.ascontiguousarray(vectors).view(np.float32),
        rows.astype(np.int64, copy=False),
        products.view(np.float32),
    )
    return products


def squared_norms(vectors: np.ndarray) -> np.ndarray:
    """The sum of |x|² over all but the first axis, kept above zero so that it has a logarithm."""
    parts = vectors.reshape(len(vectors), int(np.prod(vectors.shape[1:]))).view(np.float32)
    return np.maximum(np.einsum("ij,ij->i", parts, parts), np.float32(1e-36))


@vector_kernel
def _multiply(
    matrices: np.ndarray, which: np.ndarray, vectors: np.ndarray, rows: np.ndarray, products: np.ndarray
) -> None:
    """On real and imaginary parts side by side: xM = (Re x)M + i (Im x)M."""
    width = matrices.shape[2]
    size = width // 2
    real = np.empty(width, np.float32)
    imaginary = np.empty(width, np.float32)
    for item in range(len(rows)):
        matrix = matrices[which[item]]
        for part in range(vectors.shape[1]):
            x, product = vectors[rows[item], part], products[item, part]
            real[:] = 0
            imaginary[:] = 0
            # Four rows at a time, so that the sums are loaded and stored less often.
            for row in range(0, size - 3, 4):
                a, b, c, d = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
                ar, ai, br, bi = x[2 * row], x[2 * row + 1], x[2 * row + 2], x[2 * row + 3]
                cr, ci, dr, di = x[2 * row + 4], x[2 * row + 5], x[2 * row + 6], x[2 * row + 7]
                for k in range(width):
                    real[k] += ar * a[k] + br * b[k] + cr * c[k] + dr * d[k]
                    imaginary[k] += ai * a[k] + bi * b[k] + ci * c[k] + di * d[k]
            for row in range(size - size % 4, size):
                for k in range(width):
                    real[k] += x[2 * row] * matrix[row, k]
                    imaginary[k] += x[2 * row + 1] * matrix[row, k]
            for k in range(size):
                product[2 * k] = real[2 * k] - imaginary[2 * k + 1]
                product[2 * k + 1] = real[2 * k + 1] + imaginary[2 * k]
