"""N-gram models as automata with back-off arcs: G.fst, and ARPA files.

There are two ways to read a back-off arc. A decoder takes it as an epsilon, open at any time, and so pays
for the cheapest way through the automaton. ARPA's own rule, Kaldi's phi matching, takes it only for a
symbol that has no arc of its own. The costs differ wherever backing off undercuts an explicit arc.
"""

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.arpa import Ngrams
from kaldi_qlm.formats.grammar import ARC, COST, LABEL, TARGET, Grammar
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.jit import kernel
from kaldi_qlm.models.arpa_grammar import grammar_of
from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.vocabulary import BOUNDARY_SYMBOL, Vocabulary, unknown_among

# What a step may be asked for instead of a label: the final cost, or only to follow the epsilons.
_END, _STAY = -1, -2
_NO_STATE = -1
# Residual costs are whole multiples of this, so that rounding does not tell equal states apart.
_RESIDUAL_UNIT = 2.0**-16
# How many states of a grammar that is no n-gram model one history may be in at once.
_MOST_STATES_AT_ONCE = 64
_DAMAGED, _UNSORTED, _AMBIGUOUS, _SOUND = range(4)


class BackoffModel(LanguageModel):
    """A state is a set of (automaton state, residual cost), since the cheapest way so far need not be
    the cheapest way on. With phi matching, the set has one member."""

    has_long_memory = False

    def __init__(self, grammar: Grammar, words: SymbolTable, phi: bool = False) -> None:
        """Back-off arcs have an epsilon or #0."""
        marker = words.labels.get("#0", 0)
        is_used, lower = np.zeros(max(words.symbols) + 1, bool), np.empty(len(grammar.final), np.int32)
        verdict, label = _survey(_arcs(grammar, marker), is_used, lower)
        if verdict == _UNSORTED:
            grammar = grammar.sorted(marker)
            verdict, label = _survey(_arcs(grammar, marker), is_used, lower)
        if verdict == _DAMAGED or not (grammar.final > -np.inf).all():
            words.spell([label] * (label > 0))
            raise InputError("the FST is damaged: an arc has an impossible target, label or cost")
        labels = np.flatnonzero(is_used)
        if BOUNDARY_SYMBOL in (symbols := words.spell(labels.tolist())):
            raise InputError(f"it has arcs for {BOUNDARY_SYMBOL}; make it with arpa2fst --disambig-symbol=#0")
        levels = _backoff_levels(lower) if verdict == _SOUND else None
        if phi and levels is None:
            raise InputError("phi matching needs an n-gram model, with one arc per symbol and one back-off arc")
        self.vocabulary, self._labels = Vocabulary(symbols), np.append(_END, labels)
        self._grammar, self._arcs, self._phi = grammar, _arcs(grammar, marker), phi
        self._width = 1 if phi else levels or min(len(lower), _MOST_STATES_AT_ONCE)

    @classmethod
    def from_arpa(cls, ngrams: Ngrams, phi: bool = True) -> "BackoffModel":
        model = cls(*grammar_of(ngrams), phi)
        model.vocabulary.unknown = unknown_among(model.vocabulary)
        return model

    def start(self) -> np.ndarray:
        entry = np.full((1, self._width, 2), _NO_STATE, np.int32)
        entry[0, 0] = self._grammar.start, 0
        return self._step(entry, np.array([0]), np.array([_STAY]), advancing=True)[1]

    def costs(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self._step(states, rows, self._labels[symbols], advancing=False)[0]

    def advance(self, states: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self._step(states, rows, self._labels[symbols], advancing=True)[1]

    def _step(
        self, states: np.ndarray, rows: np.ndarray, labels: np.ndarray, advancing: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        costs = np.empty(len(rows), np.float32)
        advanced = np.full((len(rows) * advancing, self._width, 2), _NO_STATE, np.int32)
        rows = rows.astype(np.int64, copy=False)
        if not _step(self._arcs, self._grammar.final, self._phi, states, rows, labels, costs, advanced):
            raise InputError("the grammar is too ambiguous to follow; run it through fstdeterminizestar")
        return costs, advanced


def _arcs(grammar: Grammar, marker: int) -> tuple:
    return grammar.first, grammar.count, grammar.words, grammar.words.view(np.float32), marker


def _backoff_levels(lower: np.ndarray) -> int | None:
    """How many states the longest chain of back-off arcs has; None if it has no end."""
    states = lower
    for levels in range(1, _MOST_STATES_AT_ONCE):
        if not len(states := states[states != _NO_STATE]):
            return levels
        states = lower[states]
    return None


@kernel
def _split(first: int, count: int, words: np.ndarray, marker: int) -> tuple[int, int, int, int]:
    """Where a state's arcs for symbols begin and end; and those that back off, in front of them or behind."""
    begin = middle = first
    end = first + ARC * count
    while middle < end and (words[middle + LABEL] == 0 or words[middle + LABEL] == marker):
        middle += ARC
    if middle > begin:
        return middle, end, begin, middle
    middle = end
    while middle > begin and (words[middle - ARC + LABEL] == 0 or words[middle - ARC + LABEL] == marker):
        middle -= ARC
    return begin, middle, middle, end


@kernel
def _survey(arcs: tuple, is_used: np.ndarray, lower: np.ndarray) -> tuple[int, int]:
    """Check every arc, mark the labels in use, and note where each state backs off to. Gives the worst finding,
    and any label that is beyond `is_used`."""
    first, count, words, costs, marker = arcs
    verdict = _SOUND
    for state in range(len(first)):
        begin, end, backoff, backoff_end = _split(first[state], count[state], words, marker)
        for arc in range(min(begin, backoff), max(end, backoff_end), ARC):
            label = words[arc + LABEL]
            if not (
                0 <= words[arc + TARGET] < len(first) and 0 <= label < len(is_used) and costs[arc + COST] > -np.inf
            ):
                return _DAMAGED, label * (label >= len(is_used))
            if begin <= arc < end:
                before = words[arc - ARC + LABEL] if arc > begin else 0
                if label == 0 or label == marker or label < before:
                    verdict = min(verdict, _UNSORTED)
                else:
                    verdict, is_used[label] = min(verdict, _AMBIGUOUS if label == before else _SOUND), True
        lower[state] = words[backoff + TARGET] if backoff < backoff_end else _NO_STATE
        verdict = min(verdict, _AMBIGUOUS if backoff_end - backoff > ARC else _SOUND)
    return verdict, 0


@kernel
def _step(
    arcs: tuple,
    final: np.ndarray,
    phi: bool,
    states: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    advanced: np.ndarray,
) -> bool:
    """Fill `costs`, and `advanced` if it has rows. False if a set of states outgrows its row."""
    first, count, words, weights, marker = arcs
    width = states.shape[1]
    members, totals = np.empty(width + 1, np.int32), np.empty(width + 1)
    for item in range(len(rows)):
        label, size = labels[item], 0
        for slot in range(width):
            state, so_far = states[rows[item], slot, 0], states[rows[item], slot, 1] * _RESIDUAL_UNIT
            while state != _NO_STATE:
                arc, end, backoff, backoff_end = _split(first[state], count[state], words, marker)
                span = (end - arc) // ARC
                while span > 1:
                    arc += ARC * (span >> 1) * (words[arc + ARC * ((span >> 1) - 1) + LABEL] < label)
                    span -= span >> 1
                while arc < end and words[arc + LABEL] == label and size <= width:
                    size = _offer(members, totals, size, words[arc + TARGET], so_far + weights[arc + COST])
                    arc += ARC
                if label < 0:
                    size = _offer(members, totals, size, state, so_far + (final[state] if label == _END else 0.0))
                state = _NO_STATE
                if phi and size == 0 and backoff < backoff_end:
                    state, so_far = words[backoff + TARGET], so_far + weights[backoff + COST]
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
                _, _, arc, end = _split(first[state], count[state], words, marker)
                while arc < end and size <= width:
                    size = _offer(members, totals, size, words[arc + TARGET], so_far + weights[arc + COST])
                    arc += ARC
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
