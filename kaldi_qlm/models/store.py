"""A model on disk: a directory with `model.json` and `weights.safetensors`. Loading one runs no code."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.atomic_directory import atomic_directory
from kaldi_qlm.models.povm import PovmQlm
from kaldi_qlm.models.qlm import Qlm
from kaldi_qlm.models.qmwf import Qmwf
from kaldi_qlm.models.recurrent import ElmanRnn, Lstm, RecurrentModel, Tslm
from kaldi_qlm.models.vocabulary import Vocabulary

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"

TrainedLanguageModel = Qlm | PovmQlm | RecurrentModel
TrainedModel = TrainedLanguageModel | Qmwf
KINDS: dict[str, Any] = {kind.kind: kind for kind in (Qlm, PovmQlm, Lstm, ElmanRnn, Tslm, Qmwf)}
# What format 1 did not say.
_FORMAT_1 = {"reads_backwards": False, "unknown_costs": {}, "unknown_cost": 0.0}


def build_model(kind: str, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray], backwards: bool = False) -> Any:
    model = KINDS[kind](vocabulary, weights)
    model.reads_backwards = backwards
    return model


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
        "reads_backwards": model.reads_backwards,
        "symbols": model.vocabulary.symbols[1:],
        "unknown": model.vocabulary.unknown,
        "unknown_costs": model.vocabulary.unknown_costs,
        "unknown_cost": model.vocabulary.unknown_cost,
        "training": training,
    }
    files = {
        **(attachments or {}),
        WEIGHTS: save(dict(model.weights)),
        DESCRIPTION: json.dumps(description, indent=1, ensure_ascii=False).encode() + b"\n",
    }
    with atomic_directory(Path(directory), [*files]) as staging:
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
            if version == 1:
                description |= _FORMAT_1
            vocabulary, backwards = _vocabulary_of(description), description["reads_backwards"]
            weights = load_file(directory / WEIGHTS)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
            raise InputError(f"the model is damaged ({error!r}); copy or train it again") from None
        return build_model(description["kind"], vocabulary, weights, backwards)


def _vocabulary_of(description: Mapping[str, Any]) -> Vocabulary:
    symbols, unknown = description["symbols"], description["unknown"]
    costs, default = description["unknown_costs"], description["unknown_cost"]
    if not all(isinstance(symbol, str) for symbol in symbols) or unknown not in (None, *symbols):
        raise ValueError("the symbols must be strings, and the unknown one among them")
    if not all(0 <= cost < math.inf for cost in (default, *costs.values())):
        raise ValueError("the costs of unknown symbols must be finite, and at least 0")
    return Vocabulary(symbols, unknown, costs, default)
