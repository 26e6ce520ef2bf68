"""The baseline: retrieval with density matrices, the QLM of Sordoni, Nie and Bengio (2013). It needs no training.

The space has an axis for each word of the question, and one for all others. A text is a bag of projectors: one
on the axis of each of its words, and one on the equal superposition of any of the question's words that stand
close together in it. Its density matrix ρ is the one under which that bag is likeliest.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, combinations

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question
from kaldi_qlm.matching.amplitudes import sentences_of, words_of

# The Dirichlet prior, in projectors; chosen on WikiQA's dev set.
SMOOTHING = 300.0
# The time for each answer grows with the cube of the question's different words.
MOST_QUESTION_WORDS = 1000

# Two or three words depend on each other if they fit in a window of twice their number.
_DEPENDENCY_SIZES, _WINDOW_PER_WORD = (2, 3), 2
_ITERATIONS = 30
_PROJECTOR_ENTRIES = max(_DEPENDENCY_SIZES) ** 2
_BATCH_ENTRIES = 2**17

# How often a text has the projector on each set of axes, given in rising order.
Bag = Counter[tuple[int, ...]]


def density_scores(questions: Sequence[Question], smoothing: float = SMOOTHING) -> Iterator[np.ndarray]:
    """For each question, tr(ρ_question ln ρ_answer) of each answer. Higher is better."""
    for question in questions:
        if (count := len(set(words_of(question.text)))) > MOST_QUESTION_WORDS:
            raise InputError(
                f"the question '{question.text[:40]}...' has {count} different words, and the baseline takes "
                f"{MOST_QUESTION_WORDS}; shorten it, or use a model of `match train`"
            )
    frequencies = Counter(chain.from_iterable(sentences_of(questions)))
    total = frequencies.total()
    for question in questions:
        shares = {word: frequencies[word] / total for word in words_of(question.text)}
        yield _scores(question, shares, smoothing)


def _scores(question: Question, shares: Mapping[str, float], smoothing: float) -> np.ndarray:
    """`shares` are those that the question's words have of the whole table's."""
    axes = {word: axis for axis, word in enumerate(shares)}
    background = np.diag([*shares.values(), 1 - sum(shares.values())])
    bags = map(partial(projectors, axes=axes), sentences_of([question]))
    # The first text is the question, which gets a score too.
    asked, scores = None, []
    for batch in batches(bags, lambda bag: background.size + _PROJECTOR_ENTRIES * len(bag), _BATCH_ENTRIES):
        densities = likeliest_densities(batch, len(background))
        asked = densities[0] if asked is None else asked
        sizes = np.array([bag.total() for bag in batch])[:, None, None]
        values, vectors = np.linalg.eigh((sizes * densities + smoothing * background) / (sizes + smoothing))
        weights = (vectors * (asked @ vectors)).sum(axis=1)
        scores.append((weights * np.log(values.clip(1e-30))).sum(axis=1))
    return np.concatenate(scores)[1:]


def projectors(words: Sequence[str], axes: Mapping[str, int]) -> Bag:
    others = len(axes)
    places = [axes.get(word, others) for word in words]
    events: list[tuple[int, ...]] = [(axis,) for axis in places]
    for at, axis in enumerate(places):
        if axis != others:
            for size in _DEPENDENCY_SIZES:
                near = set(places[at : at + size * _WINDOW_PER_WORD]) - {axis, others}
                events += [tuple(sorted((axis, *rest))) for rest in combinations(near, size - 1)]
    return Counter(events)


def likeliest_densities(bags: Sequence[Bag], dimensions: int) -> np.ndarray:
    """The RρR iteration, with R = Σ share · |v⟩⟨v| / ⟨v|ρ|v⟩ averaged with I, since the plain one can cycle.

    |v⟩⟨v| has at most nine entries, all equal, so only their places are kept. Their value cancels out of R.
    """
    # ρ stays 0 on the axes that no bag has, which for a long question are most.
    used = sorted({axis for bag in bags for event in bag for axis in event})
    size, place_of = len(used), {axis: place for place, axis in enumerate(used)}
    # Sorted, so that equal bags are summed in one order, and tie.
    events = [
        (number, event, count / total)
        for number, (bag, total) in enumerate(zip(bags, map(Counter.total, bags), strict=True))
        for event, count in sorted(bag.items())
    ]
    entries = np.array(
        [
            (number * size + place_of[row]) * size + place_of[column]
            for number, event, _ in events
            for row in event
            for column in event
        ],
        int,
    )
    lengths, shares = np.array([len(event) for _, event, _ in events], int), np.array([share for *_, share in events])
    owners, identity = np.repeat(np.arange(len(events)), lengths**2), np.eye(size)

    def summed(weights: np.ndarray) -> np.ndarray:
        return np.bincount(entries, weights[owners], len(bags) * size**2).reshape(len(bags), size, size)

    densities = identity * summed(shares / lengths)
    for _ in range(_ITERATIONS):
        step = identity + summed(shares / np.maximum(np.bincount(owners, densities.take(entries)), 1e-30))
        densities = step @ densities @ step
        densities /= np.maximum(densities.trace(0, 1, 2), 1e-30)[:, None, None]
    whole = np.zeros((len(bags), dimensions, dimensions))
    whole[np.ix_(range(len(bags)), used, used)] = densities
    return whole
