"""The torch batch transform."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kaldi_qlm.augmentation.arrays import scaled
from kaldi_qlm.augmentation.formulas import superpose
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.augmentation.partners import Partners
from kaldi_qlm.augmentation.sequences import superpose_sequences
from kaldi_qlm.errors import InputError


class Mixed(NamedTuple):
    """Sample i is `shares[i]` of itself, and for the rest sample `partners[i]`."""

    features: Tensor
    # Soft, as `cross_entropy` takes them.
    labels: Tensor | None
    lengths: Tensor | None
    partners: Tensor
    shares: Tensor


class Superpose(torch.nn.Module):
    """Mixes each sample with another of its batch. After `eval()` it gives pure states, as test data needs.

    It draws from torch's generator, so `torch.manual_seed` repeats it and a DataLoader's workers differ.
    """

    def __init__(self, mixing: Mixing | None = None, num_classes: int | None = None) -> None:
        super().__init__()
        self.mixing, self.num_classes = mixing or Mixing(), num_classes

    def forward(self, features: Tensor, labels: Tensor | None = None, lengths: Tensor | None = None) -> Mixed:
        """`labels` are class numbers, or soft. With `lengths`, the second axis of `features` is time."""
        _check(features, labels, lengths)
        soft = None if labels is None else self._soft(labels)
        partners, shares = self._draw(len(features), None if soft is None else soft.argmax(1).numpy(force=True))
        if lengths is None:
            mixed = superpose(self.mixing, features, features[partners], shares)
        else:
            own = lengths.numpy(force=True)
            mixed, new = superpose_sequences(self.mixing, features, features[partners], shares, own, own[partners])
            lengths = lengths.new_tensor(new)
        if soft is not None:
            soft = scaled(soft, shares) + scaled(soft[partners], 1 - shares)
        device = features.device
        return Mixed(mixed, soft, lengths, torch.as_tensor(partners, device=device), features.new_tensor(shares))

    def _draw(self, count: int, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        samples = np.arange(count)
        if not self.training:
            return samples, np.ones(count)
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        partners = Partners(self.mixing.pairs, count, classes).draw(samples, random)
        shares = np.where(partners == samples, 1.0, random.choice(self.mixing.shares, count))
        return np.where(shares == 1, samples, partners), shares

    def _soft(self, labels: Tensor) -> Tensor:
        if labels.ndim == 2:
            return labels.float()
        if self.num_classes is None:
            raise InputError("soft labels need the number of classes; pass num_classes")
        if labels.ndim != 1 or labels.is_floating_point() or labels.min() < 0 or labels.max() >= self.num_classes:
            raise InputError(f"labels must be whole numbers from 0 to {self.num_classes - 1}, or rows of soft labels")
        return torch.nn.functional.one_hot(labels.long(), self.num_classes).float()


def _check(features: Tensor, labels: Tensor | None, lengths: Tensor | None) -> None:
    shape = tuple(features.shape)
    if not features.is_floating_point() or features.ndim < 2 or not features.numel():
        raise InputError(f"features must be a batch of floats, not {features.dtype} of shape {shape}")
    if labels is not None and labels.shape[:1] != shape[:1]:
        raise InputError(f"there are {shape[0]} samples, and labels of shape {tuple(labels.shape)}")
    if lengths is not None and (
        lengths.shape != shape[:1] or lengths.is_floating_point() or lengths.min() < 1 or lengths.max() > shape[1]
    ):
        raise InputError(f"features of shape {shape} need {shape[0]} lengths, whole numbers from 1 to {shape[1]}")
