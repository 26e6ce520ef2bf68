"""The device that training runs on, and torch's random numbers there."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from kaldi_qlm.models.devices import TorchDevice


def training_device(name: str | None) -> torch.device:
    """By default, a GPU if there is one."""
    return TorchDevice(name or ("cuda" if torch.cuda.is_available() else "cpu")).place


@contextmanager
def seeded(place: torch.device, seed: int) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as if nothing had been drawn."""
    with torch.random.fork_rng(devices=[place] if place.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def random_states(place: torch.device) -> dict[str, torch.Tensor]:
    return {"cpu": torch.get_rng_state()} | ({"cuda": torch.cuda.get_rng_state(place)} if place.type == "cuda" else {})


def restore_random_states(place: torch.device, states: Mapping[str, torch.Tensor]) -> None:
    torch.set_rng_state(states["cpu"])
    if place.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"], place)
