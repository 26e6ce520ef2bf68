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
        times = _stretched_times(width, second_lengths[:, None], lengths[:, None])
        second = _padded(_frames(second, times, second_lengths), lengths, width)
        new_lengths = lengths
    return superpose(mixing, _padded(first, lengths, width), second, shares), new_lengths


def superpose_pair(mixing: Mixing, first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Two matrices of frames, or two vectors. Without a batch's padding to mask, this is much faster."""
    if first.ndim > 1 and mixing.method != "density":
        if mixing.lengths == "pad":
            first, second = _lengthened(first, len(second)), _lengthened(second, len(first))
        else:
            second = second.take(_stretched_times(len(first), len(second), len(first)), axis=0)
    return superpose(mixing, first[None], second[None], np.array([share]))[0]


def _lengthened(frames: np.ndarray, length: int) -> np.ndarray:
    zeros = np.zeros((max(length - len(frames), 0), *frames.shape[1:]), frames.dtype)
    return np.concatenate([frames, zeros])


def _padded(batch: Array, lengths: np.ndarray, width: int) -> Array:
    time = np.arange(width)
    return scaled(_frames(batch, time[None], lengths), time < lengths[:, None])


def _stretched_times(width: int, length: np.ndarray | int, new_length: np.ndarray | int) -> np.ndarray:
    """The old frame for each new one. Frames are repeated or skipped, never averaged, which would blur them."""
    return (np.arange(0.5, width) * length / new_length).astype(int)


def _frames(batch: Array, times: np.ndarray, lengths: np.ndarray) -> Array:
    return batch[np.arange(len(batch))[:, None], np.minimum(times, lengths[:, None] - 1)]
