"""From text to a trained language model."""

import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.transcripts import unbracketed
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.store import TrainedLanguageModel, build_model, save_model
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.checkpoint import Checkpoint
from kaldi_qlm.training.corpus import Corpus, encode_dev, split
from kaldi_qlm.training.curve import learning_curve
from kaldi_qlm.training.lexicon import choose_vocabulary
from kaldi_qlm.training.loop import Epoch, Observer, fit
from kaldi_qlm.training.network import Network
from kaldi_qlm.training.povm import PovmNetwork
from kaldi_qlm.training.qlm import DirectQlm
from kaldi_qlm.training.recurrent import RecurrentNetwork
from kaldi_qlm.training.seeding import seeded, training_device
from kaldi_qlm.training.settings import MOST_PHONES, Settings, settings_for
from kaldi_qlm.training.spool import Text, TextSpool
from kaldi_qlm.training.teacher import taught
from kaldi_qlm.training.unitary import Codes, UnitaryQlm, codes_from

# A batch of the dev text has at most this many symbols, and this many probabilities: symbols times vocabulary.
_DEV_BATCH_SYMBOLS, _DEV_BATCH_CHANCES = 20_000, 2**24
# In nats per token.
_MOST_FACTORING_LOSS = 0.02


@dataclass(frozen=True)
class Training:
    """A model, and how it came about."""

    model: TrainedLanguageModel
    settings: Settings
    seed: int
    history: list[Epoch]
    # The epoch that the model is from.
    best: Epoch
    checkpoint: Path | None = None

    def save(self, directory: str | Path) -> None:
        """Save the model, and then remove the checkpoint."""
        record = {**asdict(self.settings), "seed": self.seed, "history": [*map(asdict, self.history)]}
        plot = learning_curve(self.history, self.best, f"{self.model.kind.upper()} of size {self.settings.size}")
        save_model(directory, self.model, record, {"learning-curve.png": plot})
        if self.checkpoint:
            self.checkpoint.unlink(missing_ok=True)


def train(
    kind: str,
    text: Text,
    dev_text: Text | None = None,
    seed: int = 0,
    device: str | None = None,
    observer: Observer | None = None,
    *,
    words: Collection[str] | None = None,
    max_words: int | None = None,
    backwards: bool = False,
    teachers: Sequence[LanguageModel] = (),
    codes: Codes | None = None,
    checkpoint: str | Path | None = None,
    **changes: Any,
) -> Training:
    """Train a "qlm", "lstm", "rnn" or "tslm", on a GPU if there is one. `changes` are fields of `Settings`.

    `text` is read once, as a stream. With `checkpoint`, a file, the same call takes up a run that was cut short.
    """
    if codes and not changes.get("form"):
        changes["form"] = "unitary"
    settings_for(kind, **changes)
    if any(teacher.reads_backwards != backwards for teacher in teachers):
        raise InputError("a teacher must read in the direction of the model that it teaches")
    if backwards and changes.get("carry_state"):
        raise InputError("a state can be carried only from left to right")
    place = training_device(device)
    order = slice(None, None, -1 if backwards else 1)
    spool = TextSpool(unbracketed(sentence)[order] for sentence in text)
    vocabulary = choose_vocabulary(spool.counts, words, max_words)
    settings, random = settings_for(kind, len(vocabulary), bool(teachers), **changes), np.random.default_rng(seed)
    dev = None if dev_text is None else encode_dev((unbracketed(one)[order] for one in dev_text), vocabulary)
    corpus, dev = split(spool.encoded(vocabulary), dev, random, reweigh=settings.form != "paper")
    if teachers:
        corpus = taught(corpus, vocabulary, teachers, settings, random)

    dev_loss, path = _dev_loss(dev, len(vocabulary), settings), Path(checkpoint) if checkpoint else None

    def fitted(network: Network, saving: Checkpoint | None) -> tuple[Network, list[Epoch]]:
        epochs, steps = partial(network.batches, corpus, random=random), network.steps(corpus)
        return fit(network, network.optimiser(), epochs, steps, dev_loss, network.settings, observer, saving)

    with seeded(place, seed):
        network = _network(kind, vocabulary, corpus, settings, codes).to(place)
        unitary = _unitary(vocabulary, corpus, settings, codes).to(place) if settings.form == "unitary" else None
        fingerprint = _fingerprint((kind, settings, seed, codes), corpus.sentences, dev)
        network, history = fitted(network, Checkpoint(path, fingerprint, random) if path else None)
        best = _best(history)
        if unitary:
            direct, started = build_model("qlm", vocabulary, network.weights()), time.perf_counter()
            number, counts = len(history) + 1, corpus.counts(len(vocabulary))
            unitary.factor(direct, counts, partial(observer.step, number) if observer else lambda _: None)
            seconds = history[-1].seconds + time.perf_counter() - started
            network, factored = unitary, Epoch(number, best.training_loss, dev_loss(unitary), seconds)
            # One or two unitaries cannot hold the table, and must find their own best.
            if factored.dev_loss > best.dev_loss + _MOST_FACTORING_LOSS:
                network, history = fitted(unitary, None)
                best = _best(history)
            else:
                history, best = [*history, factored], factored
    model = build_model(network.kind, vocabulary, network.weights(), backwards)
    return Training(model, settings, seed, history, best, path)


def _best(history: list[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: epoch.dev_loss)


def _network(kind: str, vocabulary: Vocabulary, corpus: Corpus, settings: Settings, codes: Codes | None) -> Network:
    if settings.form == "paper":
        return _unitary(vocabulary, corpus, settings, codes)
    if codes and settings.form != "unitary":
        raise InputError("codes are for the QLM's forms unitary and paper")
    if settings.form in ("direct", "unitary"):
        return DirectQlm(len(vocabulary), settings)
    counts = corpus.counts(len(vocabulary))
    return PovmNetwork(counts, settings) if kind == "qlm" else RecurrentNetwork(kind, counts, settings)


def _unitary(vocabulary: Vocabulary, corpus: Corpus, settings: Settings, codes: Codes | None) -> UnitaryQlm:
    # Conjugate gradient's steps are few and long, so there is nothing to average.
    unaveraged = replace(settings, averaging=0.0)
    return UnitaryQlm(len(vocabulary), corpus, unaveraged, codes_from(codes, vocabulary) if codes else None)


def _dev_loss(sentences: Ragged, symbols: int, settings: Settings) -> Callable[[Network], float]:
    dev, lengths = Corpus.of(sentences), sentences.lengths + 1
    limit = min(_DEV_BATCH_SYMBOLS, _DEV_BATCH_CHANCES // (max(symbols, MOST_PHONES) * settings.softmaxes))
    by_length = (dev.batch(np.array(rows)) for rows in batches(np.argsort(lengths), lengths.item, limit))
    dev_batches = [part for batch in by_length for part in batch.with_little_padding()]
    tokens = len(sentences.values) if settings.form == "paper" else int(lengths.sum())
    if settings.carry_state:
        dev_batches = [*dev.stretches(min(1 + tokens // 5000, 16), 1 + tokens // limit)]
        tokens = round(sum(batch.tokens for batch in dev_batches))

    @torch.no_grad()
    def dev_loss(network: Network) -> float:
        return sum(network.total_cost(batch).item() for batch in dev_batches) / tokens

    return dev_loss


def _fingerprint(settings: object, *texts: Ragged) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for text in texts:
        digest.update(text.values.data)
        digest.update(text.offsets.data)
    return digest.hexdigest()
