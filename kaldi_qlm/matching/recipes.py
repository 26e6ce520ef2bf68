"""How each variant is trained. All but the authors' were chosen on the dev sets of WikiQA and TIMIT."""

import math
from dataclasses import dataclass, replace

from kaldi_qlm.errors import InputError
from kaldi_qlm.training.settings import Settings

# How many words of an embeddings file a model keeps, beside those that it was trained on.
COMMON_WORDS = 100_000
# Of width 1. With so many, a batch of short answers already takes gigabytes.
MOST_FILTERS = 16_384


@dataclass(frozen=True)
class Recipe:
    # Its size is the number of filters of width 1.
    settings: Settings
    # How many filters each other width has, as a share of those.
    wide_share: float = 1.0
    # The standard deviation of a filter's output at the start: for width 1, and for the others.
    spreads: tuple[float, float] = (0.5, 0.5)
    # How many wrong answers each right one is held against.
    rivals: int = 1
    # Of the hinge loss. Without one, the loss is the cross-entropy of a softmax.
    margin: float | None = None
    # How many times faster than the filters ln t learns.
    t_speed: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= self.settings.size <= MOST_FILTERS:
            raise InputError(f"the size must be from 1 to {MOST_FILTERS}")
        if not (self.settings.epochs > 0 and 0 < self.settings.learning_rate < math.inf):
            raise InputError("the epochs and the learning rate must be numbers above 0")
        if not 0 <= self.settings.dropout < 1:
            raise InputError("dropout must be at least 0 and below 1")

    def overridden(self, **changes: float | None) -> "Recipe":
        """With those of `changes` to its settings that are not None."""
        given: dict = {name: value for name, value in changes.items() if value is not None}
        return replace(self, settings=replace(self.settings, **given))


# The filters of width 1 start as a rotation and the others near 0, so that training starts from a bag of words.
WORDS = Recipe(
    Settings(size=512, epochs=20, patience=4, batch_size=32, learning_rate=1e-3, averaging=0.95, dropout=0.2),
    wide_share=1 / 8,
    spreads=(0.15, 0.03),
    rivals=3,
    t_speed=10,
)
CHARACTERS = replace(WORDS, wide_share=1 / 32, t_speed=20).overridden(learning_rate=5e-4)
AUTHORS = Recipe(
    Settings(size=128, epochs=20, patience=20, batch_size=64, learning_rate=1e-3, averaging=0), margin=0.05
)
# Near 0 a log factor is almost linear, and blind to which symbols meet. So here the wide filters start large.
NBEST = Recipe(
    Settings(size=32, epochs=20, patience=5, batch_size=16, learning_rate=3e-3, averaging=0.95), spreads=(0.5, 3.0)
)
