"""Tables of float matrices and vectors, such as features."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import Group
from kaldi_qlm.formats.matrices import decode_matrix, encode_matrix
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.tables import read_table, table_writer

_FRAMES_BEYOND = 3


def read_features(specifier: Location) -> Iterator[tuple[str, np.ndarray]]:
    """Stream (key, matrix or vector), in float32 as Kaldi computes."""
    return read_table(specifier, decode_matrix, _cut)


def feature_writer(
    specifier: Location, group: Group | None = None
) -> AbstractContextManager[Callable[[str, np.ndarray], None]]:
    """Gives `write(key, features)`."""
    return table_writer(specifier, encode_matrix, group)


def _cut(features: np.ndarray, part: str) -> np.ndarray:
    """Rows and perhaps columns, each as `first:last` or `:`. As in Kaldi, the rows may overshoot a little."""
    spans = [re.fullmatch(r"(\d{1,9}):(\d{1,9})|:", span) for span in part.split(",")]
    slices = []
    for span, size, slack in zip(spans, features.shape, (_FRAMES_BEYOND, 0), strict=False):
        first, last = (int(span[1] or 0), int(span[2] or size - 1)) if span else (1, 0)
        if first <= last < size + slack and first < size:
            slices.append(slice(first, last + 1))
    if len(slices) != len(spans):
        raise InputError(f"the range [{part}] does not fit features of the shape {features.shape}")
    return features[tuple(slices)]
