"""N-gram models as automata with back-off arcs: G.fst, and ARPA files.

There are two ways to read a back-off arc. A decoder takes it as an epsilon, open at any time, and so pays
for the cheapest way through the automaton. ARPA's own rule, Kaldi's phi matching, takes it only for a
symbol that has no arc of its own. The costs differ wherever backing off undercuts an explicit arc.
"""

import math
from dataclasses import replace

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.arpa import Ngrams
from kaldi_qlm.formats.openfst import Grammar
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.jit import kernel
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.vocabulary import BOUNDARY, BOUNDARY_SYMBOL, Vocabulary, unknown_among
from kaldi_qlm.ragged import offsets_of

_BACKOFF = -1
_NO_STATE = -1
# Residual costs are whole multiples of this, so that rounding does not tell equal states apart.
_RESIDUAL_UNIT = 2.0**-16
# How many states of a grammar that is no n-gram model one history may be in at once.
_MOST_STATES_AT_ONCE = 64


class BackoffModel(LanguageModel):
    """A state is a set of (automaton state, residual cost), since the cheapest way so far need not be
    the cheapest way on. With phi matching, the set has one member."""

    has_long_memory = False

    def __init__(self, vocabulary: Vocabulary, grammar: Grammar, phi: bool) -> None:
        """The grammar's labels are the vocabulary's numbers, and -1 on back-off arcs."""
        self.vocabulary, self._phi = vocabulary, phi
        # Final costs become arcs; and one more state, in front of the start, leads there.
        finals, self._entry = np.flatnonzero(grammar.final < np.inf), len(grammar.final)
        source = np.concatenate([grammar.source, finals, [self._entry]])
        label = np.concatenate([grammar.label, np.full(len(finals) + 1, BOUNDARY)])
        target = np.concatenate([grammar.target, np.full(len(finals) + 1, grammar.start)])
        cost = np.concatenate([grammar.cost, grammar.final[finals], [0]])
        keys = source * (len(vocabulary) + 1) + label
        order = np.argsort(keys, kind="stable")
        self._arcs = (
            offsets_of(np.bincount(source)),
            label[order].astype(np.int32),
            cost[order].astype(np.float32),
            target[order].astype(np.int32),
        )
        levels = _backoff_levels(grammar) if np.diff(keys[order]).all() else None
        if phi and levels is None:
            raise InputError("phi matching needs an n-gram model, with one arc per symbol and one back-off arc")
        self._width = 1 if phi else levels or min(self._entry, _MOST_STATES_AT_ONCE)

    @classmethod
    def from_fst(cls, grammar: Grammar, words: SymbolTable, phi: bool = False) -> "BackoffModel":
        labels, which = np.unique(grammar.label, return_inverse=True)
        symbols = words.spell(labels[labels > 0].tolist())
        vocabulary = Vocabulary(symbol for symbol in symbols if symbol not in ("#0", BOUNDARY_SYMBOL))
        if BOUNDARY_SYMBOL in symbols:
            raise InputError(f"it has arcs for {BOUNDARY_SYMBOL}; make it with arpa2fst --disambig-symbol=#0")
        numbers = [_BACKOFF] * (len(labels) - len(symbols)) + [vocabulary.numbers.get(s, _BACKOFF) for s in symbols]
        return cls(vocabulary, replace(grammar, label=np.array(numbers, np.int64)[which]), phi)

    @classmethod
    def from_arpa(cls, ngrams: Ngrams, phi: bool = True) -> "BackoffModel":
        symbols = [symbol for (symbol,) in ngrams[0] if symbol not in ("<s>", BOUNDARY_SYMBOL)]
        if (BOUNDARY_SYMBOL,) not in ngrams[0]:
            raise InputError(f"the model has no {BOUNDARY_SYMBOL}; estimate it on text with sentence boundaries")
        vocabulary = Vocabulary(symbols, unknown_among(symbols))
        return cls(vocabulary, _grammar_of(ngrams, vocabulary), phi)

    def start(self) -> np.ndarray:
        entry = np.full((1, self._width, 2), _NO_STATE, np.int32)
        entry[0, 0] = self._entry, 0
        return self.advance(entry, np.array([0]), np.array([BOUNDARY]))

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self._step(states, rows, symbols, advancing=False)[0]

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self._step(states, rows, symbols, advancing=True)[1]

    def _step(
        self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray, advancing: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        costs = np.empty(len(rows), np.float32)
        advanced = np.full((len(rows) * advancing, self._width, 2), _NO_STATE, np.int32)
        rows, symbols = rows.astype(np.int64, copy=False), symbols.astype(np.int64, copy=False)
        if not _step(*self._arcs, self._phi, states, rows, symbols, costs, advanced):
            raise InputError("the grammar is too ambiguous to follow; run it through fstdeterminizestar")
        return costs, advanced


def _backoff_levels(grammar: Grammar) -> int | None:
    """How many states the longest chain of back-off arcs has; None if it has no end."""
    backs_off = grammar.label == _BACKOFF
    lower = np.full(len(grammar.final), _NO_STATE)
    lower[grammar.source[backs_off]] = grammar.target[backs_off]
    states = np.arange(len(lower))
    for levels in range(1, _MOST_STATES_AT_ONCE):
        states = lower[states]
        if not len(states := states[states != _NO_STATE]):
            return levels
    return None


def _grammar_of(ngrams: Ngrams, vocabulary: Vocabulary) -> Grammar:
    """A state for each history. As in Kaldi, an n-gram whose history is not listed is left out."""
    histories = [(), *(ngram for section in ngrams[:-1] for ngram in section if ngram[-1] != BOUNDARY_SYMBOL)]
    states = {history: state for state, history in enumerate(histories)}

    def longest_known(history: tuple[str, ...]) -> int:
        while history not in states:
            history = history[1:]
        return states[history]

    final, arcs = np.full(len(states), np.inf), []
    for section in ngrams:
        for ngram, (probability, backoff) in section.items():
            if ngram in states:
                arcs.append((states[ngram], longest_known(ngram[1:]), _BACKOFF, backoff))
            source, symbol = states.get(ngram[:-1]), vocabulary.numbers.get(ngram[-1])
            if source is not None and symbol == BOUNDARY:
                final[source] = -math.log(10) * probability
            elif source is not None and symbol is not None:
                arcs.append((source, longest_known(ngram), symbol, probability))
    table = np.array(arcs).reshape(-1, 4)
    sources, targets, labels = table[:, :3].astype(np.int64).T
    return Grammar(longest_known(("<s>",)), final, sources, targets, labels, -math.log(10) * table[:, 3])


@kernel
def _step(
    first_arcs: np.ndarray,
    label: np.ndarray,
    cost: np.ndarray,
    target: np.ndarray,
    phi: bool,
    states: np.ndarray,
    rows: np.ndarray,
    symbols: np.ndarray,
    costs: np.ndarray,
    advanced: np.ndarray,
) -> bool:
    """Fill `costs`, and `advanced` if it has rows. False if a set of states outgrows its row."""
    width = states.shape[1]
    members, totals = np.empty(width + 1, np.int32), np.empty(width + 1)
    for item in range(len(rows)):
        symbol, size = symbols[item], 0
        for slot in range(width):
            state, so_far = states[rows[item], slot, 0], states[rows[item], slot, 1] * _RESIDUAL_UNIT
            while state != _NO_STATE:
                first, stop = first_arcs[state], first_arcs[state + 1]
                arc, span = first, stop - first
                while span > 1:
                    arc += (span >> 1) * (label[arc + (span >> 1) - 1] < symbol)
                    span -= span >> 1
                while arc < stop and label[arc] == symbol and size <= width:
                    size = _offer(members, totals, size, target[arc], so_far + cost[arc])
                    arc += 1
                state = _NO_STATE
                if phi and size == 0 and first < stop and label[first] == _BACKOFF:
                    state, so_far = target[first], so_far + cost[first]
        least = np.inf
        for slot in range(size):
            least = min(least, totals[slot])
        costs[item] = least

        # Follow the epsilons until nothing changes. The bound ends a cycle of negative cost.
        for _ in range(width if len(advanced) and not phi else 0):
            before = size, totals[:size].sum()
            slot = 0
            while slot < size <= width:
                state, so_far = members[slot], totals[slot]
                arc = first_arcs[state]
                while arc < first_arcs[state + 1] and label[arc] == _BACKOFF and size <= width:
                    size = _offer(members, totals, size, target[arc], so_far + cost[arc])
                    arc += 1
                slot += 1
            if before == (size, totals[:size].sum()):
                break
        if size > width:
            return False
        for slot in range(size if len(advanced) else 0):
            # Members are stored in order, so that equal sets are equal rows.
            rank = 0
            for other in range(size):
                rank += members[other] < members[slot]
            advanced[item, rank, 0] = members[slot]
            advanced[item, rank, 1] = round(min(totals[slot] - least, 30000.0) / _RESIDUAL_UNIT)
    return True


@kernel
def _offer(members: np.ndarray, totals: np.ndarray, size: int, state: int, total: float) -> int:
    """Add a state to the set, or lower its cost there. Gives the new size."""
    for slot in range(size):
        if members[slot] == state:
            totals[slot] = min(totals[slot], total)
            return size
    members[size], totals[size] = state, total
    return size + (total < np.inf)
