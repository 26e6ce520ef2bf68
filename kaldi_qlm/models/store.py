"""A model on disk: a directory with `model.json` and `weights.safetensors`. Loading one runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.atomic import atomic_directory
from kaldi_qlm.models.qlm import Qlm
from kaldi_qlm.models.qmwf import Qmwf
from kaldi_qlm.models.recurrent import ElmanRnn, Lstm
from kaldi_qlm.models.vocabulary import Vocabulary

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"

TrainedModel = Qlm | ElmanRnn | Qmwf
KINDS: dict[str, type[TrainedModel]] = {kind.kind: kind for kind in (Qlm, Lstm, ElmanRnn, Qmwf)}


def save_model(
    directory: str | Path,
    model: TrainedModel,
    training: Mapping[str, object] | None = None,
    attachments: Mapping[str, bytes] | None = None,
) -> None:
    """`training` goes into the description, for people to read; `attachments` are further files."""
    description = {
        "format_version": FORMAT_VERSION,
        "kind": model.kind,
        "symbols": model.vocabulary.symbols[1:],
        "unknown": model.vocabulary.unknown,
        "training": training,
    }
    files = {
        DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False).encode() + b"\n",
        WEIGHTS: save(dict(model.weights)),
        **(attachments or {}),
    }
    with atomic_directory(Path(directory), marker=DESCRIPTION) as staging:
        for name, content in files.items():
            (staging / name).write_bytes(content)


def load_trained(directory: Path) -> TrainedModel:
    with located(directory):
        try:
            description = json.loads((directory / DESCRIPTION).read_bytes())
            version = description["format_version"]
            if version > FORMAT_VERSION or description["kind"] not in KINDS:
                raise InputError(
                    f"this is a '{description['kind']}' model of format {version}; upgrade kaldi-qlm to read it"
                )
            vocabulary = Vocabulary(description["symbols"], description["unknown"])
            weights = load_file(directory / WEIGHTS)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"the model is damaged ({error!r}); copy or train it again") from None
        return KINDS[description["kind"]](vocabulary, weights)
