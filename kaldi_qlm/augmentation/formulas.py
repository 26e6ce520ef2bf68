"""The paper's four formulas, on batches of NumPy arrays or torch tensors. With μ = √(1 - λ²):

density          λ² Di² + μ² Dj² + λμ (Di Dj + Dj Di)  =  (λ Di + μ Dj)²
interference     λ² Si² + μ² Sj² + λμ (Si Sj + Sj Si)  =  (λ Si + μ Sj)²
no-interference  λ Si² + μ Sj²
mixup            λ Si + (1 - λ) Sj
"""

import numpy as np

from kaldi_qlm.augmentation.arrays import Array, scaled
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.errors import InputError

# A density matrix has the square of this many entries: 64 MB.
MOST_DENSITY_DIMENSIONS = 4096


def superpose(mixing: Mixing, first: Array, second: Array, shares: np.ndarray) -> Array:
    """Each sample of `first` with its counterpart in `second`. The first axis is the batch."""
    first, second = _states(mixing, first), _states(mixing, second)
    if first.shape != second.shape or len(shares) != len(first):
        raise InputError(
            f"batches of shapes {tuple(first.shape)} and {tuple(second.shape)} cannot be mixed by {len(shares)} shares"
        )
    if mixing.method == "mixup":
        return scaled(first, shares) + scaled(second, 1 - shares)
    own, other = np.sqrt(shares), np.sqrt(1 - shares)
    if mixing.method == "no-interference":
        return scaled(_squared(mixing, first), own) + scaled(_squared(mixing, second), other)
    return _squared(mixing, scaled(first, own) + scaled(second, other))


def pure(mixing: Mixing, batch: Array) -> Array:
    """The samples at a share of 1, which is how a model trained on superpositions must see its test data."""
    return batch if mixing.method == "mixup" else _squared(mixing, _states(mixing, batch))


def _states(mixing: Mixing, batch: Array) -> Array:
    return _density_matrices(batch) if mixing.method == "density" else batch


def _density_matrices(batch: Array) -> Array:
    """v vᵀ for a vector, and the sum of that over the frames of a sequence; scaled to a trace of 1."""
    if batch.shape[-1] > MOST_DENSITY_DIMENSIONS:
        raise InputError(
            f"a density matrix takes at most {MOST_DENSITY_DIMENSIONS} values a frame, not {batch.shape[-1]}; "
            "choose another method"
        )
    frames = batch.reshape(len(batch), -1, batch.shape[-1])
    traces = (frames * frames).sum((1, 2))[:, None, None]
    # An all-zero sample stays zero.
    return frames.mT @ frames / (traces + (traces == 0))


def _squared(mixing: Mixing, batch: Array) -> Array:
    if mixing.product != "matrix":
        return batch * (abs(batch) if mixing.product == "signed" else batch)
    if batch.ndim < 3 or batch.shape[-1] != batch.shape[-2]:
        raise InputError(
            f"the matrix product needs square samples, not of shape {tuple(batch.shape[1:])}; use the elementwise one"
        )
    return batch @ batch
