"""How the models' costs enter the graph cost: graph + Σ weight · (new LM − old LM)."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product, takewhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import atomic_file
from kaldi_qlm.formats.checksum import checksum_of
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.lattice.core import check_weights
from kaldi_qlm.models.contract import Model

_ON_TOP = 0.25


@dataclass(frozen=True)
class Weighting:
    """A weight for each model. The LM weight and the insertion penalty guide the search only: as in
    Kaldi, it is scoring that applies them."""

    weights: tuple[float, ...] = (0.75,)
    lmwt: float = 10
    penalty: float = 0.0
    # The LM weight and the penalty to draw N-best lists at, if not those above. Weights that were tuned on
    # lists hold only for lists that are drawn as those were.
    lists_at: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        check_weights(self.lmwt, self.penalty, *self.weights)

    def completed(self, models: Sequence[Model]) -> "Weighting":
        """If there are no weights: the paper's 0.75, split between the models that take the old LM's place."""
        sharers = sum(model.replaces_old_lm for model in models)
        defaults = tuple(Weighting.weights[0] / sharers if model.replaces_old_lm else _ON_TOP for model in models)
        return replace(self, weights=self.weights or defaults)

    @classmethod
    def read(cls, path: str | Path, models: Sequence[str | Path] = ()) -> "Weighting":
        """What `tune` wrote. The models get their own weights in any order."""
        try:
            tuned = json.loads(Path(path).read_bytes())
            weights, names = [*map(float, tuned["weights"])], [Path(name) for name in tuned.get("models", ())]
            if len(names) == len(models) == len(weights):
                known = [*zip_longest(names, tuned.get("checksums", ()))]
                weights = [weights[place] for place in _places([*map(Path, models)], known)]
            lists_at = (float(drawn[0]), float(drawn[1])) if (drawn := tuned.get("lists_at")) else None
            return cls(tuple(weights), float(tuned["lmwt"]), float(tuned["penalty"]), lists_at)
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path}: this is not a result of `kaldi-qlm tune`") from None

    def write(self, path: str | Path, models: Sequence[str | Path], **notes: object) -> None:
        content = {"models": [*map(str, models)], "checksums": [*map(checksum_of, models)], **asdict(self), **notes}
        with atomic_file(Path(path)) as stream:
            stream.write(json.dumps(content, indent=1).encode() + b"\n")

    def overridden(self, **changes: Any) -> "Weighting":
        """With those of `changes` that are not None."""
        return replace(self, **{name: value for name, value in changes.items() if value is not None})

    @property
    def lm_factors(self) -> tuple[float, ...]:
        """For the LM columns: the old LM's, then each model's."""
        return -sum(self.weights), *self.weights

    def change(self, lm: np.ndarray) -> np.ndarray:
        """What these LM columns add to the graph costs."""
        return lm @ np.array(self.lm_factors, lm.dtype)

    def apply(self, lattice: Lattice) -> Lattice:
        """The new graph costs. The one LM column that is left is the mixture that they now hold."""
        change = self.change(lattice.lm)
        return replace(lattice, graph=lattice.graph + change, lm=lattice.lm[:, :1] + change[:, None])


def _places(paths: list[Path], tuned: list[tuple[Path, str | None]]) -> list[int]:
    """Pairs equal checksums first, then the paths that end most alike. The rest keep their order."""
    checksums = [*map(checksum_of, paths)]

    def likeness(pair: tuple[int, ...]) -> tuple[bool, int]:
        path, (name, checksum) = paths[pair[0]], tuned[pair[1]]
        same_parts = map(str.__eq__, reversed(path.parts), reversed(name.parts))
        return bool(checksum) and checksum == checksums[pair[0]], sum(takewhile(bool, same_parts))

    places: dict[int, int] = {}
    for index, place in sorted(product(range(len(paths)), repeat=2), key=likeness, reverse=True):
        if place not in places.values():
            places.setdefault(index, place)
    return [places[index] for index in range(len(paths))]
