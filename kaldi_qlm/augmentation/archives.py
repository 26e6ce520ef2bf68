"""Augmenting a Kaldi table of features."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldi_qlm.augmentation.formulas import pure
from kaldi_qlm.augmentation.labels import check_labelled, read_classes, soft_label
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.augmentation.partners import Partners
from kaldi_qlm.augmentation.sequences import superpose_pair
from kaldi_qlm.augmentation.spool import FeatureSpool, spooled
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.atomic import together
from kaldi_qlm.formats.features import feature_writer
from kaldi_qlm.formats.overwriting import refuse_overwriting
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.tables import table_writer

MOST_COPIES = 10_000


class _Mixture(NamedTuple):
    key: str
    first: str
    second: str
    share: float


@dataclass(frozen=True)
class Report:
    read: int
    written: int
    # The utterances that could have no partner, being alone in their class. They stay pure.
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
    if not 1 <= copies <= MOST_COPIES:
        raise InputError(f"the copies must be from 1 to {MOST_COPIES}, not {copies}")
    refuse_overwriting([source, labels], [output, soft_labels, origins])
    class_of = read_classes(labels) if labels else {}
    with together() as group, ExitStack() as stack:
        write_features = stack.enter_context(feature_writer(output, group))
        write_label = soft_labels and stack.enter_context(table_writer(soft_labels, _encode_line, group))
        write_origin = origins and stack.enter_context(table_writer(origins, _encode_line, group))
        spool = stack.enter_context(spooled(source))
        if labels:
            with located(labels):
                check_labelled(spool.keys, class_of)
        partners = Partners(mixing.pairs, len(spool.keys), [class_of[key] for key in spool.keys] if labels else None)
        shares = [share for share in mixing.shares if share != 1] * copies
        unpaired = [key for key, choices in zip(spool.keys, partners.choices, strict=True) if shares and not choices]
        if len(unpaired) == len(spool.keys):
            cause = "it has only one" if len(unpaired) == 1 else f"check the classes, or --pairs {mixing.pairs}"
            raise InputError(f"{source}: no utterance has a partner; {cause}")

        written = 0
        for mixture in _mixtures(spool.keys, partners, 1 in mixing.shares, shares, np.random.default_rng(seed)):
            with located(f"{source}: utterance {mixture.first}"):
                features = _features(mixture, mixing, spool)
            write_features(mixture.key, features)
            if write_label:
                write_label(mixture.key, soft_label(class_of[mixture.first], class_of[mixture.second], mixture.share))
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
    suffixes = [f"-mix{number:0{width}}" for number in range(1, len(shares) + 1)]
    for row, key in enumerate(keys):
        if with_pure or not partners.choices[row]:
            yield _Mixture(key, key, key, 1)
        if shares and partners.choices[row]:
            drawn = partners.draw(np.full(len(shares), row), random).tolist()
            for suffix, partner, share in zip(suffixes, drawn, shares, strict=True):
                yield _Mixture(key + suffix, key, keys[partner], share)


@np.errstate(over="ignore", invalid="ignore")
def _features(mixture: _Mixture, mixing: Mixing, spool: FeatureSpool) -> np.ndarray:
    if mixture.share == 1:
        features = pure(mixing, spool[mixture.first][None])[0]
    elif mixture.key in spool:
        raise InputError(f"its mixture's key, {mixture.key}, is taken; give features that have not been augmented")
    else:
        features = superpose_pair(mixing, spool[mixture.first], spool[mixture.second], mixture.share)
    if not np.isfinite(features).all():
        raise InputError(f"its mixture with {mixture.second} is too large for a float; scale the features down")
    return features


def _encode_line(line: str, text: bool) -> bytes:
    return f"{line}\n".encode()
