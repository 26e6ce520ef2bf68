"""The one training loop: batches and a loss in, the best running average of the weights out."""

import copy
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch

from kaldi_qlm.errors import InputError
from kaldi_qlm.training.settings import Settings

Module = TypeVar("Module", bound=torch.nn.Module)

# A smaller fall of the dev loss is kept, but does not renew the patience.
_LEAST_GAIN = 5e-4


@dataclass(frozen=True)
class Epoch:
    """Losses are in nats per token. The training loss is weighted, and measured with dropout."""

    number: int
    training_loss: float
    dev_loss: float
    seconds: float


class Observer(Protocol):
    def step(self, epoch: int, share_done: float) -> None: ...

    def epoch(self, epoch: Epoch) -> None: ...


def fit(
    module: Module,
    optimiser: torch.optim.Optimizer,
    batches: Callable[[], Iterable],
    steps: int,
    dev_loss: Callable[[Module], float],
    settings: Settings,
    observer: Observer | None = None,
) -> tuple[Module, list[Epoch]]:
    """`module(batch)` is the loss to lower; `batches()` gives the `steps` batches of one epoch."""
    average = copy.deepcopy(module).requires_grad_(False).eval()
    best, history = copy.deepcopy(average), list[Epoch]()
    best_loss = loss_to_beat = math.inf
    last_gain, started = 0, time.perf_counter()
    for number in range(1, settings.epochs + 1):
        total = 0.0
        for step, batch in enumerate(batches(), 1):
            optimiser.zero_grad()
            loss = module(batch)
            loss.backward()
            optimiser.step()
            total += loss.item()
            # Early on the average forgets faster, or it would be mostly the random start.
            done = (number - 1) * steps + step
            _blend(average, module, 1 - min(settings.averaging, done / (done + 4)))
            if observer:
                observer.step(number, step / steps)

        epoch = Epoch(
            number, total / steps, dev_loss(average) if math.isfinite(total) else total, time.perf_counter() - started
        )
        if not math.isfinite(epoch.dev_loss):
            raise InputError(f"training diverged in epoch {number}; lower the learning rate")
        history.append(epoch)
        if observer:
            observer.epoch(epoch)
        if epoch.dev_loss < best_loss:
            best_loss = epoch.dev_loss
            best.load_state_dict(average.state_dict())
        if epoch.dev_loss < loss_to_beat:
            loss_to_beat, last_gain = epoch.dev_loss - _LEAST_GAIN, number
        if number - last_gain >= settings.patience:
            break
    return best, history


@torch.no_grad()
def _blend(average: torch.nn.Module, module: torch.nn.Module, share: float) -> None:
    for mean, current in zip(average.parameters(), module.parameters(), strict=True):
        mean.lerp_(current, share)
