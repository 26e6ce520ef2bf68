"""Superposing sequences of unequal length. Batches are padded, and time is their second axis."""

import numpy as np

from kaldi_qlm.augmentation.arrays import Array, scaled
from kaldi_qlm.augmentation.formulas import superpose
from kaldi_qlm.augmentation.mixing import Mixing


def superpose_sequences(
    mixing: Mixing, first: Array, second: Array, shares: np.ndarray, lengths: np.ndarray, second_lengths: np.ndarray
) -> tuple[Array, np.ndarray]:
    """The mixtures, padded with zeros, and their lengths. Whatever pads the inputs has no effect."""
    if mixing.method == "density":
        # A density matrix sums over the frames, so they need not match.
        first, second = _padded(first, lengths, first.shape[1]), _padded(second, second_lengths, second.shape[1])
        return superpose(mixing, first, second, shares), np.full(len(first), first.shape[-1])
    if mixing.lengths == "pad":
        width = max(first.shape[1], second.shape[1])
        second = _padded(second, second_lengths, width)
        new_lengths = np.maximum(lengths, second_lengths)
    else:
        width = first.shape[1]
        second = _padded(_stretched(second, second_lengths, lengths, width), lengths, width)
        new_lengths = lengths
    return superpose(mixing, _padded(first, lengths, width), second, shares), new_lengths


def superpose_pair(mixing: Mixing, first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Two matrices of frames, or two vectors."""
    pair = first[None], second[None], np.array([share])
    if first.ndim == 1:
        return superpose(mixing, *pair)[0]
    return superpose_sequences(mixing, *pair, np.array([len(first)]), np.array([len(second)]))[0][0]


def _padded(batch: Array, lengths: np.ndarray, width: int) -> Array:
    time = np.arange(width)
    return scaled(_frames(batch, time[None], lengths), time < lengths[:, None])


def _stretched(batch: Array, lengths: np.ndarray, new_lengths: np.ndarray, width: int) -> Array:
    """Frames are repeated or skipped, never averaged, which would blur them."""
    centres = np.arange(width) + 0.5
    return _frames(batch, (centres * lengths[:, None] / new_lengths[:, None]).astype(int), lengths)


def _frames(batch: Array, times: np.ndarray, lengths: np.ndarray) -> Array:
    return batch[np.arange(len(batch))[:, None], np.minimum(times, lengths[:, None] - 1)]
