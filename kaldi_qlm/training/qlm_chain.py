"""The cost of a batch of sentences under a QLM and its gradient, written out by hand for the CPU.

A block is K = W[previous, next] A[previous]. Applying A and then W to the state spares forming K, which
would cost more than all the rest. So a sentence is a chain of matrices, and its cost is
-ln ‖W A ⋯ W A start‖². Complex numbers are pairs of floats, and so are their gradients.
"""

import numpy as np

from kaldi_qlm.jit import vector_kernel


@vector_kernel
def run_chains(
    symbols: np.ndarray, lengths: np.ndarray, raw: np.ndarray, normalisers: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """W is (N, N, D, 2D) and A is (N, D, 2D). For each predicted symbol, sentence by sentence: A times the
    state in front of it, and the state behind it, scaled to norm 1; and that scale, the root of its probability."""
    width = len(start)
    vectors, norms = np.empty((lengths.sum(), 2, width), np.float32), np.empty(lengths.sum(), np.float32)
    scratch = np.empty((4, width), np.float32)
    token = 0
    for sentence in range(len(lengths)):
        row, state = symbols[sentence], start
        for t in range(lengths[sentence]):
            _apply(normalisers[row[t]], state, vectors[token, 0], scratch)
            state = vectors[token, 1]
            _apply(raw[row[t], row[t + 1]], vectors[token, 0], state, scratch)
            squared = np.float32(1e-30)
            for k in range(width):
                squared += state[k] * state[k]
            norms[token] = np.sqrt(squared)
            for k in range(width):
                state[k] /= norms[token]
            token += 1
    return vectors, norms


@vector_kernel
def pull_chains(
    symbols: np.ndarray,
    lengths: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    vectors: np.ndarray,
    norms: np.ndarray,
    raw: np.ndarray,
    normalisers: np.ndarray,
    start: np.ndarray,
    raw_gradient: np.ndarray,
    normaliser_gradient: np.ndarray,
    start_gradient: np.ndarray,
) -> None:
    """Add to the last three the gradients of the sentences' costs, times `weights`, and of a further cost.

    That one has the gradients `pulls` at `vectors[:, 0]`, and must not depend on their lengths.
    """
    width = len(start)
    pull, scratch = np.empty(width, np.float32), np.empty((4, width), np.float32)
    token = len(norms)
    for sentence in range(len(lengths) - 1, -1, -1):
        row = symbols[sentence]
        for k in range(width):
            pull[k] = -2 * weights[sentence] * vectors[token - 1, 1, k]
        for t in range(lengths[sentence] - 1, -1, -1):
            token -= 1
            for k in range(width):
                pull[k] /= norms[token]
            _pull_back(raw[row[t], row[t + 1]], raw_gradient[row[t], row[t + 1]], vectors[token, 0], pull, scratch)
            for k in range(width):
                pull[k] += pulls[token, k]
            state = vectors[token - 1, 1] if t else start
            _pull_back(normalisers[row[t]], normaliser_gradient[row[t]], state, pull, scratch)
        for k in range(width):
            start_gradient[k] += pull[k]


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
