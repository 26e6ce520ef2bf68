"""The one training loop: batches and a loss in, the best running average of the weights out."""

import copy
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypeVar

import torch

from kaldi_qlm.errors import InputError
from kaldi_qlm.training.checkpoint import Checkpoint
from kaldi_qlm.training.settings import Settings

Module = TypeVar("Module", bound=torch.nn.Module)

# A smaller fall of the dev loss is kept, but does not renew the patience.
_LEAST_GAIN = 5e-4
# No guess is so bad a loss.
_DIVERGED = 100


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


class SearchingOptimiser(torch.optim.Optimizer):
    """An optimiser that tries several points in a step, and so is given the loss as a function."""


def clipping(optimiser: torch.optim.Optimizer, longest: float = 1.0) -> torch.optim.Optimizer:
    """The same optimiser, which now shortens the gradient to this length before each step."""

    def shorten(*_: object) -> None:
        torch.nn.utils.clip_grad_norm_([one for group in optimiser.param_groups for one in group["params"]], longest)

    optimiser.register_step_pre_hook(shorten)
    return optimiser


def fit(
    module: Module,
    optimiser: torch.optim.Optimizer,
    batches: Callable[[int], Iterable],
    steps: int,
    dev_loss: Callable[[Module], float],
    settings: Settings,
    observer: Observer | None = None,
    checkpoint: Checkpoint | None = None,
) -> tuple[Module, list[Epoch]]:
    """`module(batch)` is the loss to lower; `batches(number)` gives the `steps` batches of an epoch."""
    average = copy.deepcopy(module).requires_grad_(False).eval()
    best = copy.deepcopy(average)
    modules = {"module": module, "average": average, "best": best}
    rates = [group["lr"] for group in optimiser.param_groups]
    saved = checkpoint.restore(modules, optimiser) if checkpoint else {}
    history = [Epoch(**epoch) for epoch in saved.get("history", ())]
    steps_done, total = saved.get("step", 0), saved.get("total", 0.0)
    started = time.perf_counter() - saved.get("seconds", 0.0)

    def evaluate(batch: Any) -> float:
        optimiser.zero_grad()
        loss = module(batch)
        loss.backward()
        return loss.item()

    while len(history) < settings.epochs and _epochs_without_gain(history) < settings.patience:
        number = len(history) + 1
        if checkpoint:
            checkpoint.begin_epoch()
        for step, batch in islice(enumerate(batches(number), 1), steps_done, None):
            done = (number - 1) * steps + step
            left = 1 - (done - 1) / (settings.epochs * steps)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * left / max(left, settings.cooling)
            if isinstance(optimiser, SearchingOptimiser):
                total += optimiser.step(partial(evaluate, batch))
            else:
                total += evaluate(batch)
                optimiser.step()
            # Early on the average forgets faster, or it would be mostly the random start.
            _blend(average, module, 1 - min(settings.averaging, done / (done + 4)))
            if checkpoint:
                progress = {"step": step, "total": total, "seconds": time.perf_counter() - started}
                checkpoint.save_if_due({**progress, "history": [*map(asdict, history)]}, modules, optimiser)
            if observer:
                observer.step(number, step / steps)

        loss = dev_loss(average) if total / steps < _DIVERGED else math.inf
        if not loss < _DIVERGED:
            raise InputError(f"training diverged in epoch {number}; lower the learning rate")
        if all(loss < epoch.dev_loss for epoch in history):
            best.load_state_dict(average.state_dict())
        history.append(Epoch(number, total / steps, loss, time.perf_counter() - started))
        steps_done, total = 0, 0.0
        if observer:
            observer.epoch(history[-1])
    return best, history


def _epochs_without_gain(history: list[Epoch]) -> int:
    loss_to_beat, last_gain = math.inf, 0
    for epoch in history:
        if epoch.dev_loss < loss_to_beat:
            loss_to_beat, last_gain = epoch.dev_loss - _LEAST_GAIN, epoch.number
    return len(history) - last_gain


@torch.no_grad()
def _blend(average: torch.nn.Module, module: torch.nn.Module, share: float) -> None:
    for mean, current in zip(average.parameters(), module.parameters(), strict=True):
        mean.lerp_(current, share)
