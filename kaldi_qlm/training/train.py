"""From text to a trained language model."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.models.store import KINDS, TrainedModel, save_model
from kaldi_qlm.training.corpus import Corpus, Text, prepare
from kaldi_qlm.training.curve import learning_curve
from kaldi_qlm.training.loop import Epoch, Observer, fit
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.qlm import DirectQlm
from kaldi_qlm.training.recurrent import RecurrentNetwork
from kaldi_qlm.training.settings import Settings, settings_for

_DEV_BATCH_SYMBOLS = 5000


@dataclass(frozen=True)
class Training:
    """A model, and how it came about."""

    model: TrainedModel
    settings: Settings
    seed: int
    history: list[Epoch]

    @property
    def best(self) -> Epoch:
        """The epoch that the model is from."""
        return min(self.history, key=lambda epoch: epoch.dev_loss)

    def save(self, directory: str | Path) -> None:
        record = {**asdict(self.settings), "seed": self.seed, "history": [*map(asdict, self.history)]}
        plot = learning_curve(self.history, self.best, f"{self.model.kind.upper()} of size {self.settings.size}")
        save_model(directory, self.model, record, {"learning-curve.png": plot})


def train(
    kind: str,
    text: Text,
    dev_text: Text | None = None,
    seed: int = 0,
    device: str | None = None,
    observer: Observer | None = None,
    **changes: float | None,
) -> Training:
    """Train a "qlm", "lstm" or "rnn", on a GPU if there is one. `changes` are fields of `Settings`."""
    settings, place = settings_for(kind, **changes), _device(device)
    random = np.random.default_rng(seed)
    vocabulary, corpus, dev_sentences = prepare(text, dev_text, random)
    dev = Corpus(dev_sentences, np.ones(len(dev_sentences)))
    lengths = dev_sentences.lengths + 1
    dev_batches = [dev.batch(np.array(rows)) for rows in batches(np.argsort(lengths), lengths.item, _DEV_BATCH_SYMBOLS)]

    @torch.no_grad()
    def dev_loss(network: Network) -> float:
        return sum(network.total_cost(batch).item() for batch in dev_batches) / int(lengths.sum())

    with torch.random.fork_rng(devices=[place] if place.type == "cuda" else []):
        torch.manual_seed(seed)
        network = _network(kind, len(vocabulary), settings).to(place)
        best, history = fit(
            network,
            network.optimiser(settings),
            lambda: corpus.shuffled(settings.batch_size, network.pads, random),
            corpus.steps(settings.batch_size),
            dev_loss,
            settings,
            observer,
        )
    return Training(KINDS[kind](vocabulary, best.weights()), settings, seed, history)


def _network(kind: str, symbols: int, settings: Settings) -> Network:
    if kind == "qlm":
        return DirectQlm(symbols, settings)
    return RecurrentNetwork(torch.nn.LSTM if kind == "lstm" else torch.nn.RNN, symbols, settings)


def _device(name: str | None) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device here; use --device cpu")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
