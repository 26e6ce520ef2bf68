"""Augmenting a Kaldi table of features."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.augmentation.partners import Partners
from kaldi_qlm.augmentation.sequences import superpose_pair
from kaldi_qlm.augmentation.spool import Spool
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.features import feature_writer
from kaldi_qlm.formats.overwriting import refuse_overwriting
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, read_fields
from kaldi_qlm.formats.tables import table_writer


class _Mixture(NamedTuple):
    key: str
    first: str
    second: str
    share: float


@dataclass(frozen=True)
class Report:
    read: int
    written: int
    # The utterances that could have no partner, being alone in their class.
    unpaired: list[str]
    # Whether features with negative values were squared.
    lost_signs: bool


def augment_table(
    source: Location,
    output: Location,
    mixing: Mixing,
    *,
    labels: Location | None = None,
    soft_labels: Location | None = None,
    origins: Location | None = None,
    copies: int = 1,
    seed: int = 0,
    progress: Callable[[], None] = lambda: None,
) -> Report:
    """Write each utterance's pure state if 1 is among the shares, and `copies` mixtures at each other share."""
    if labels is None and (soft_labels or mixing.pairs != "any"):
        raise InputError("soft labels, and pairs within or across classes, need each utterance's class; pass --labels")
    refuse_overwriting([*filter(None, [source, labels])], [*filter(None, [output, soft_labels, origins])])
    class_of = _read_classes(labels) if labels else {}
    with ExitStack() as stack:
        write_label = soft_labels and stack.enter_context(table_writer(soft_labels, _encode_line))
        write_origin = origins and stack.enter_context(table_writer(origins, _encode_line))
        write_features = stack.enter_context(feature_writer(output))
        spool = Spool(source, stack.enter_context(tempfile.TemporaryFile()))
        if labels and (unlabelled := next((key for key in spool.keys if key not in class_of), None)):
            raise InputError(f"{labels}: utterance {unlabelled} has no line here; add one, or remove its features")
        partners = Partners(mixing.pairs, len(spool.keys), [class_of[key] for key in spool.keys] if labels else None)
        shares = [share for share in mixing.shares if share != 1] * copies
        unpaired = [key for key, choices in zip(spool.keys, partners.choices, strict=True) if shares and not choices]
        if len(unpaired) == len(spool.keys):
            raise InputError(f"{source}: no utterance has a partner with --pairs {mixing.pairs}; check the classes")

        written = 0
        for mixture in _mixtures(spool.keys, partners, 1 in mixing.shares, shares, np.random.default_rng(seed)):
            with located(f"{source}: utterance {mixture.first}"):
                write_features(mixture.key, _features(mixture, mixing, spool))
            if write_label:
                write_label(mixture.key, _soft_label(class_of[mixture.first], class_of[mixture.second], mixture.share))
            if write_origin:
                write_origin(mixture.key, f"{mixture.first} {mixture.second} {mixture.share:g}")
            written += 1
            progress()
    drops_signs = mixing.product == "elementwise" and mixing.method in ("interference", "no-interference")
    return Report(len(spool.keys), written, unpaired, drops_signs and spool.has_negatives)


def _mixtures(
    keys: list[str], partners: Partners, with_pure: bool, shares: list[float], random: np.random.Generator
) -> Iterator[_Mixture]:
    # Numbers of one width keep the keys sorted, as Kaldi wants them.
    width = len(str(len(shares)))
    for row, key in enumerate(keys):
        if with_pure:
            yield _Mixture(key, key, key, 1)
        for number, share in enumerate(shares if partners.choices[row] else [], 1):
            yield _Mixture(f"{key}-mix{number:0{width}}", key, keys[partners.draw(np.array(row), random)], share)


def _features(mixture: _Mixture, mixing: Mixing, spool: Spool) -> np.ndarray:
    if mixture.key != mixture.first and mixture.key in spool:
        raise InputError(f"its mixture's key, {mixture.key}, is taken; give features that have not been augmented")
    with np.errstate(over="ignore", invalid="ignore"):
        features = superpose_pair(mixing, spool[mixture.first], spool[mixture.second], mixture.share)
    if not np.isfinite(features).all():
        raise InputError(f"its mixture with {mixture.second} is too large for a float; scale the features down")
    return features


def _read_classes(location: Location) -> dict[str, str]:
    """A class of several words, such as a transcript, becomes one symbol."""
    classes: dict[str, str] = {}
    for number, (key, *words) in read_fields(parse_specifier(location).archive or location):
        if not words or key in classes:
            raise InputError(f"{location}: line {number}: '{key}' must come once, with a space and its class after it")
        classes[key] = "_".join(words)
    return classes


def _soft_label(first: str, second: str, share: float) -> str:
    """As Kaldi writes the posterior of one frame."""
    weights = {first: 1} if first == second else {first: share, second: 1 - share}
    return f"[ {' '.join(f'{name} {weight:g}' for name, weight in weights.items() if weight)} ]"


def _encode_line(line: str, text: bool) -> bytes:
    return f"{line}\n".encode()
