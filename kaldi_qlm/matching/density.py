"""The baseline: retrieval with density matrices, the QLM of Sordoni, Nie and Bengio (2013). It needs no training.

The space has an axis for each word of the question, and one for all others. A text is a bag of projectors: one
on the axis of each of its words, and one on the equal superposition of any of the question's words that stand
close together in it. Its density matrix ρ is the one under which that bag is likeliest.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from kaldi_qlm.formats.answers import Question
from kaldi_qlm.matching.amplitudes import sentences_of, words_of

# The Dirichlet prior, in projectors; chosen on WikiQA's dev set.
SMOOTHING = 300.0

# Two or three words depend on each other if they fit in a window of twice their number.
_DEPENDENCY_SIZES, _WINDOW_PER_WORD = (2, 3), 2
_ITERATIONS = 30

# How often a text has the projector on each set of axes.
Bag = Counter[frozenset[int]]


def density_scores(questions: Sequence[Question], smoothing: float = SMOOTHING) -> Iterator[np.ndarray]:
    """For each question, tr(ρ_question ln ρ_answer) of each answer. Higher is better."""
    frequencies = Counter(word for sentence in sentences_of(questions) for word in sentence)
    total = frequencies.total()
    for question in questions:
        axes = {word: axis for axis, word in enumerate(dict.fromkeys(words_of(question.text)))}
        bags = [projectors(sentence, axes) for sentence in sentences_of([question])]
        densities = likeliest_densities(bags, len(axes) + 1)
        shares = [frequencies[word] / total for word in axes]
        background = np.diag([*shares, 1 - sum(shares)])
        sizes = np.array([bag.total() for bag in bags[1:]])[:, None, None]
        values, vectors = np.linalg.eigh((sizes * densities[1:] + smoothing * background) / (sizes + smoothing))
        weights = (vectors * (densities[0] @ vectors)).sum(axis=1)
        yield (weights * np.log(values.clip(1e-30))).sum(axis=1)


def projectors(words: Sequence[str], axes: Mapping[str, int]) -> Bag:
    bag = Counter(frozenset([axes.get(word, len(axes))]) for word in words)
    for at, word in enumerate(words):
        if word in axes:
            for size in _DEPENDENCY_SIZES:
                near = {axes[other] for other in words[at : at + size * _WINDOW_PER_WORD] if other in axes}
                bag.update(frozenset([axes[word], *rest]) for rest in combinations(near - {axes[word]}, size - 1))
    return bag


def likeliest_densities(bags: Sequence[Bag], dimensions: int) -> np.ndarray:
    """The RρR iteration, with R = Σ share · |v⟩⟨v| / ⟨v|ρ|v⟩ averaged with I, since the plain one can cycle."""
    events = [*dict.fromkeys(event for bag in bags for event in bag)]
    vectors = np.array([[axis in event for axis in range(dimensions)] for event in events], float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    shares = np.array([[bag[event] for event in events] for bag in bags], float)
    shares /= shares.sum(axis=1, keepdims=True)
    identity = np.eye(dimensions)
    densities = identity * (shares @ vectors**2)[:, None]
    for _ in range(_ITERATIONS):
        probabilities = (vectors @ densities * vectors).sum(axis=2)
        step = identity + vectors.T * (shares / probabilities.clip(1e-30))[:, None] @ vectors
        densities = step @ densities @ step
        densities /= np.trace(densities, axis1=1, axis2=2)[:, None, None]
    return densities
