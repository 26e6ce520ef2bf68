"""The cost of a batch of sentences under a QLM and its gradient, written out by hand for the CPU.

A block is K = W[previous, next] A[previous]. Applying A and then W to the state spares forming K, which
would cost more than all the rest. So a sentence is a chain of matrices, and its cost is
-ln ‖W A ⋯ W A start‖². Complex numbers are pairs of floats, and so are their gradients.
"""

import numpy as np

from kaldi_qlm.jit import vector_kernel


@vector_kernel
def chain_cost(
    symbols: np.ndarray,
    lengths: np.ndarray,
    weights: np.ndarray,
    raw: np.ndarray,
    normalisers: np.ndarray,
    start: np.ndarray,
    raw_gradient: np.ndarray,
    normaliser_gradient: np.ndarray,
    start_gradient: np.ndarray,
) -> float:
    """The weighted cost; its gradients are added to the last three. W is (N, N, D, 2D) and A is (N, D, 2D)."""
    width = len(start)
    # For each step: the state, scaled to norm 1, and A times that.
    vectors = np.empty((symbols.shape[1], 2, width), np.float32)
    norms = np.empty(symbols.shape[1], np.float32)
    pull = np.empty(width, np.float32)
    scratch = np.empty((4, width), np.float32)
    total = 0.0
    for sentence in range(len(lengths)):
        row, length, weight = symbols[sentence], lengths[sentence], weights[sentence]
        for k in range(width):
            vectors[0, 0, k] = start[k]
        for t in range(length):
            state = vectors[t + 1, 0]
            _apply(normalisers[row[t]], vectors[t, 0], vectors[t, 1], scratch)
            _apply(raw[row[t], row[t + 1]], vectors[t, 1], state, scratch)
            squared = np.float32(1e-30)
            for k in range(width):
                squared += state[k] * state[k]
            total -= weight * np.log(squared)
            norms[t] = np.sqrt(squared)
            for k in range(width):
                state[k] /= norms[t]

        for k in range(width):
            pull[k] = -2 * weight * vectors[length, 0, k]
        for t in range(length - 1, -1, -1):
            for k in range(width):
                pull[k] /= norms[t]
            _pull_back(raw[row[t], row[t + 1]], raw_gradient[row[t], row[t + 1]], vectors[t, 1], pull, scratch)
            _pull_back(normalisers[row[t]], normaliser_gradient[row[t]], vectors[t, 0], pull, scratch)
        for k in range(width):
            start_gradient[k] += pull[k]
    return total


@vector_kernel
def _spread(x: np.ndarray, scratch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two real vectors whose products with a row of M are the two parts of an entry of M x."""
    for k in range(0, len(x), 2):
        scratch[0, k], scratch[0, k + 1] = x[k], -x[k + 1]
        scratch[1, k], scratch[1, k + 1] = x[k + 1], x[k]
    return scratch[0], scratch[1]


@vector_kernel
def _apply(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    """out = M x."""
    for_real, for_imaginary = _spread(x, scratch)
    for row in range(len(matrix)):
        real = imaginary = np.float32(0)
        for k in range(len(x)):
            real += matrix[row, k] * for_real[k]
            imaginary += matrix[row, k] * for_imaginary[k]
        out[2 * row], out[2 * row + 1] = real, imaginary


@vector_kernel
def _pull_back(matrix: np.ndarray, gradient: np.ndarray, x: np.ndarray, pull: np.ndarray, scratch: np.ndarray) -> None:
    """`pull` is the gradient at M x. Add pull x† to that of M, and turn `pull` into M† pull, that at x."""
    for_real, for_imaginary = _spread(x, scratch)
    by_real, by_imaginary = scratch[2], scratch[3]
    by_real[:] = 0
    by_imaginary[:] = 0
    for row in range(len(matrix)):
        real, imaginary = pull[2 * row], pull[2 * row + 1]
        for k in range(len(x)):
            gradient[row, k] += real * for_real[k] + imaginary * for_imaginary[k]
        for k in range(len(x)):
            by_real[k] += real * matrix[row, k]
            by_imaginary[k] += imaginary * matrix[row, k]
    for k in range(0, len(x), 2):
        pull[k], pull[k + 1] = by_real[k] + by_imaginary[k + 1], by_imaginary[k] - by_real[k + 1]
