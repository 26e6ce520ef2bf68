"""The symbols that a model knows, and the numbers that it knows them by."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.mismatch import Spellings, check_spelling

# One symbol stands both before and behind every sentence.
BOUNDARY = 0
BOUNDARY_SYMBOL = "</s>"
UNKNOWN = "<unk>"


class Vocabulary:
    """Symbol i of `symbols` has the number i + 1, behind the boundary.

    With an `unknown` symbol, any other symbol is scored as that one, at an extra cost: its entry in
    `unknown_costs`, or else `unknown_cost`. Without, it is an error.
    """

    def __init__(
        self,
        symbols: Iterable[str],
        unknown: str | None = None,
        unknown_costs: Mapping[str, float] | None = None,
        unknown_cost: float = 0.0,
    ) -> None:
        self.symbols = [BOUNDARY_SYMBOL, *symbols]
        self.numbers = {symbol: number for number, symbol in enumerate(self.symbols)}
        if len(self.numbers) != len(self.symbols):
            raise InputError(f"a vocabulary lists each symbol once, and not {BOUNDARY_SYMBOL}, which all have")
        self.unknown = unknown
        self.unknown_costs = unknown_costs or {}
        self.unknown_cost = unknown_cost

    def __len__(self) -> int:
        return len(self.symbols)

    def __contains__(self, symbol: object) -> bool:
        return symbol in self.numbers

    def can_score(self, symbol: str) -> bool:
        return self.unknown is not None or symbol in self.numbers

    def check_spelling(self, sentences: Iterable[Sequence[str]], owner: str = "the model") -> None:
        """Raise if a text has our symbols in another case, or another of TIMIT's phone sets."""
        check_spelling(Counter(chain.from_iterable(sentences)), self.numbers, owner)

    def check_serves(self, symbols: Sequence[str], owner: str) -> None:
        """Raise if the unknown symbol would have to stand in for nearly all of another vocabulary."""
        if self.unknown:
            self.check_spelling([symbols], owner)
            if (known := sum(symbol in self for symbol in symbols)) < min(len(symbols), len(self)) / 5:
                raise InputError(
                    f"{owner} has only {known} of the symbols, and would score the rest as {self.unknown}; "
                    "is it the right model?"
                )

    def encode(self, symbols: Sequence[str]) -> list[int]:
        return [self.numbers.get(symbol) or self._stand_in(symbol) for symbol in symbols]

    def extra_cost(self, symbol: str) -> float:
        return 0.0 if symbol in self.numbers else self.unknown_costs.get(symbol, self.unknown_cost)

    def shared_costs(self, symbols: Sequence[str]) -> list[float]:
        """The extra costs where `symbols` are all that can come. Those that the unknown symbol stands for
        then have no more than its probability between them, so that no word gains by being unknown."""
        total = sum(math.exp(-self.extra_cost(symbol)) for symbol in symbols if symbol not in self.numbers)
        raised = math.log(max(total, 1))
        return [0.0 if symbol in self.numbers else self.extra_cost(symbol) + raised for symbol in symbols]

    def _stand_in(self, symbol: str) -> int:
        if symbol == BOUNDARY_SYMBOL:
            raise InputError(f"{BOUNDARY_SYMBOL} stands inside the sentence; put each sentence on its own line")
        if self.unknown is not None:
            return self.numbers[self.unknown]
        remedy = Spellings(self.symbols).cause(symbol) or "train on text that has it"
        raise InputError(f"the model lacks the symbol '{symbol}'; {remedy}")


def unknown_among(symbols: Container[str]) -> str | None:
    """The symbol that, by custom, stands for all others."""
    return next((symbol for symbol in (UNKNOWN, UNKNOWN.upper()) if symbol in symbols), None)


def is_reserved(symbol: str) -> bool:
    """Whether this is one of the entries of a `words.txt` that no sentence has."""
    return bool(re.fullmatch(r"<eps>|</?s>|#\d+", symbol))


def is_noise(symbol: str) -> bool:
    """Whether this is written as recipes write what is no word: !SIL, <noise>, [laughter], {breath}."""
    return bool(re.fullmatch(r"!(?i:sil)\w*|<.+>|\[.+\]|\{.+\}", symbol))
