"""Superposition of the batches that lhotse's datasets make. It needs their layout, and nothing of lhotse itself."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kaldi_qlm.augmentation.batches import Mixed, Superpose
from kaldi_qlm.augmentation.formulas import pure
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.errors import InputError


class SuperposeInputs(torch.nn.Module):
    """One of a dataset's `input_transforms`. After `eval()` it gives pure states, as test data needs.

    Such a transform cannot change the labels, so each cut keeps the larger share of its mixture.
    """

    def __init__(self, mixing: Mixing | None = None) -> None:
        super().__init__()
        mixing = mixing or Mixing()
        if mixing.pairs != "any":
            raise InputError("an input transform sees no labels; for pairs by class, use SuperposedDataset")
        self.superpose = _keeping_frames(replace(mixing, shares=[max(share, 1 - share) for share in mixing.shares]))

    def forward(self, features: Tensor, supervision_segments: Tensor | None = None) -> Tensor:
        return _superposed(self.superpose, features, supervision_segments).features


class SuperposedDataset(torch.utils.data.Dataset):
    """Wraps a K2SpeechRecognitionDataset. Its batches gain "partners" and "shares", to weigh two losses by.

    A cut's class is its text, or `class_of(cut)`, which needs a dataset with `return_cuts=True`.
    """

    def __init__(
        self, dataset: Any, mixing: Mixing | None = None, class_of: Callable[[Any], Hashable] | None = None
    ) -> None:
        self.dataset, self.class_of, self.superpose = dataset, class_of, _keeping_frames(mixing or Mixing())

    def __getitem__(self, cuts: Any) -> dict[str, Any]:
        batch = self.dataset[cuts]
        features, supervisions = batch["inputs"], batch["supervisions"]
        if "num_frames" not in supervisions or supervisions["sequence_idx"].tolist() != [*range(len(features))]:
            raise InputError("each cut needs features and one supervision; call trim_to_supervisions() on the cuts")
        if self.class_of and "cut" not in supervisions:
            raise InputError("class_of needs the cuts; make the dataset with return_cuts=True")
        classes = [*map(self.class_of, supervisions["cut"])] if self.class_of else [*supervisions["text"]]
        labels = torch.eye(len(classes))[[*map(classes.index, classes)]]
        segments = torch.stack([supervisions[name] for name in ("sequence_idx", "start_frame", "num_frames")], 1)
        mixed = _superposed(self.superpose, features, segments, labels)
        return {**batch, "inputs": mixed.features, "partners": mixed.partners, "shares": mixed.shares}


def _keeping_frames(mixing: Mixing) -> Superpose:
    if mixing.method == "density" or mixing.product == "matrix" or mixing.lengths == "pad":
        raise InputError("density, matrix and pad move the frames that supervisions point to; use Superpose for those")
    return Superpose(mixing)


def _superposed(superpose: Superpose, features: Tensor, segments: Tensor | None, labels: Tensor | None = None) -> Mixed:
    """Each cut is mixed up to the end of its last supervision. The rest may be padding, and gets no partner."""
    if segments is None:
        return superpose(features, labels)
    rows, starts, counts = segments.to(features.device, torch.long).T
    ends = (starts + counts).clamp(1, features.shape[1])
    lengths = ends.new_full((len(features),), features.shape[1]).scatter_reduce(
        0, rows, ends, "amax", include_self=False
    )
    mixed = superpose(features, labels, lengths)
    inside = torch.arange(features.shape[1], device=features.device) < lengths[:, None]
    mixed.features[~inside] = pure(superpose.mixing, features[~inside])
    return mixed
