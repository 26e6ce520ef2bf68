"""Insertions, deletions and substitutions, as `compute-wer` counts them."""

from collections.abc import Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np


@dataclass(frozen=True)
class Counts:
    tokens: int
    insertions: int
    deletions: int
    substitutions: int
    utterances: int
    wrong_utterances: int

    @classmethod
    def total(cls, rows: np.ndarray) -> "Counts":
        """The sum of rows made by `count_errors`."""
        tokens, insertions, deletions, substitutions = rows.sum(axis=0).tolist()
        return cls(tokens, insertions, deletions, substitutions, len(rows), int(rows[:, 1:].any(axis=1).sum()))

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def error_rate(self) -> float:
        """In per cent."""
        return 100 * self.errors / self.tokens

    def __str__(self) -> str:
        kinds = f"{self.insertions} ins, {self.deletions} del, {self.substitutions} sub"
        return f"%WER {self.error_rate:.2f} [ {self.errors} / {self.tokens}, {kinds} ]"


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int, int]:
    """Tokens, insertions, deletions and substitutions."""
    found = kaldialign.edit_distance(reference, hypothesis)
    return len(reference), found["ins"], found["del"], found["sub"]
