"""Training as it stands, in one safetensors file, so that a run that was cut short can go on."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import atomic_file
from kaldi_qlm.training.seeding import random_states, restore_random_states


@dataclass
class Checkpoint:
    """`fingerprint` tells this run's text and settings from any other's. `random` is what shuffles the text."""

    path: Path
    fingerprint: str
    random: np.random.Generator
    SECONDS_BETWEEN = 60.0
    _last_saved: float = field(default_factory=time.monotonic)

    def begin_epoch(self) -> None:
        """An epoch is taken up by shuffling as it did, and skipping the steps that are done."""
        self._shuffling = self.random.bit_generator.state

    def save_if_due(
        self, progress: dict[str, Any], modules: Mapping[str, torch.nn.Module], optimiser: torch.optim.Optimizer
    ) -> None:
        if time.monotonic() - self._last_saved < self.SECONDS_BETWEEN:
            return
        parts: dict[str, Mapping] = {name: module.state_dict() for name, module in modules.items()}
        parts |= {str(number): state for number, state in optimiser.state_dict()["state"].items()}
        parts["random"] = random_states(_place_of(optimiser))
        tensors = {
            f"{part}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        record = {"fingerprint": self.fingerprint, "shuffling": self._shuffling, "progress": progress}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(self.path) as stream:
            stream.write(save(tensors, {"record": json.dumps(record)}))
        self._last_saved = time.monotonic()

    def restore(self, modules: Mapping[str, torch.nn.Module], optimiser: torch.optim.Optimizer) -> dict[str, Any]:
        """Load what was saved, if anything was, and give its `progress`."""
        if not self.path.exists():
            return {}
        parts: dict[str, dict] = {}
        try:
            with safe_open(self.path, "pt") as file:
                record = json.loads(file.metadata()["record"])
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts.setdefault(part, {})[name] = file.get_tensor(key)
        except (SafetensorError, KeyError, TypeError):
            raise InputError(f"{self.path}: this checkpoint is damaged; remove it to start again") from None
        if record["fingerprint"] != self.fingerprint:
            raise InputError(
                f"{self.path}: this is from an unfinished run with another text or other settings; "
                "repeat that command to finish it, or remove the file to start again"
            )
        for name, module in modules.items():
            module.load_state_dict(parts[name])
        states = {int(part): state for part, state in parts.items() if part.isdigit()}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": states})
        restore_random_states(_place_of(optimiser), parts["random"])
        self.random.bit_generator.state = record["shuffling"]
        return record["progress"]


def _place_of(optimiser: torch.optim.Optimizer) -> torch.device:
    return optimiser.param_groups[0]["params"][0].device
