"""What training on answers and training on hypotheses have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from kaldi_qlm.errors import InputError
from kaldi_qlm.matching.network import QmwfNetwork
from kaldi_qlm.matching.recipes import Recipe
from kaldi_qlm.models.qmwf import Qmwf
from kaldi_qlm.models.store import save_model
from kaldi_qlm.training.loop import Epoch, Observer, fit
from kaldi_qlm.training.seeding import seeded, training_device

Network = TypeVar("Network", bound=QmwfNetwork)
Item = TypeVar("Item")

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 2000


@dataclass(frozen=True)
class Fitted:
    """A model, and how it came about."""

    model: Qmwf
    recipe: Recipe
    seed: int
    history: list[Epoch]

    @property
    def best(self) -> Epoch:
        return min(self.history, key=lambda epoch: epoch.dev_loss)

    def save(self, directory: str | Path) -> None:
        record = {**asdict(self.recipe), "seed": self.seed, "history": [*map(asdict, self.history)]}
        save_model(directory, self.model, record)


def hold_out(items: Sequence[Item], name: str) -> tuple[Sequence[Item], Sequence[Item]]:
    """Those to train on, and the last few for dev: neighbours often share a speaker or a topic."""
    if len(items) < 2:
        raise InputError(f"too few {name} to hold some out; give at least two")
    count = int(np.clip(round(_HELD_OUT_SHARE * len(items)), 1, _MOST_HELD_OUT))
    return items[:-count], items[-count:]


def fit_examples(
    make_network: Callable[[], Network],
    examples: Sequence[Item],
    dev_loss: Callable[[Network], float],
    seed: int,
    device: str | None,
    observer: Observer | None,
) -> tuple[Network, list[Epoch]]:
    """The network is called with lists of examples. All its chance must come from torch's generator."""
    place = training_device(device)
    with seeded(place, seed):
        network = make_network().to(place)
        settings = network.recipe.settings
        steps = -(-len(examples) // settings.batch_size)

        def shuffled(epoch: int) -> Iterator[list[Item]]:
            for part in torch.randperm(len(examples)).tensor_split(steps):
                yield [examples[at] for at in part.tolist()]

        return fit(network, network.optimiser(), shuffled, steps, dev_loss, settings, observer)
