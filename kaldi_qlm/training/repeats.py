"""Finding the sentences that are one prompt, read by several speakers.

Speakers differ, so such sentences are seldom equal; but their sets of bigrams overlap. MinHash proposes
a fixed number of partners for each sentence, which keeps the cost linear in the size of the text.
"""

import numpy as np

from kaldi_qlm.ragged import Ragged, offsets_of

# Two readings of one prompt share at least this much: bigrams in both / bigrams in either.
_LEAST_OVERLAP = 0.35
# Short sentences ("yes", "thank you") recur by nature, not because they were prompted.
_LEAST_LENGTH = 10
# If two sentences picked at random overlap this much, as strings of digits do, overlap says nothing.
_MOST_CHANCE_OVERLAP = 0.1
_HASHES = 120


def repeat_groups(sentences: Ragged) -> np.ndarray:
    """For each sentence, the index of the first sentence of its group."""
    groups = np.arange(len(sentences))
    long_enough = np.flatnonzero(sentences.lengths >= _LEAST_LENGTH)
    if len(long_enough) < 2:
        return groups
    bigrams = _bigrams(sentences.take(long_enough))
    random = np.random.default_rng(0)
    signatures = _signatures(bigrams, random)
    strangers = random.integers(len(bigrams), size=(2, 1000))
    strangers = strangers[:, strangers[0] != strangers[1]]
    if np.median(_estimated_overlap(signatures, *strangers)) > _MOST_CHANCE_OVERLAP:
        return groups
    links = [pair for pair in _likely_pairs(signatures) if _overlap(bigrams, *pair) >= _LEAST_OVERLAP]
    groups[long_enough] = long_enough[_components(len(bigrams), links)]
    return groups


def _bigrams(sentences: Ragged) -> Ragged:
    codes = sentences.values[:-1].astype(np.uint64) << np.uint64(32) | sentences.values[1:].astype(np.uint64)
    return Ragged(np.delete(codes, sentences.offsets[1:-1] - 1), offsets_of(sentences.lengths - 1))


def _signatures(bigrams: Ragged, random: np.random.Generator) -> np.ndarray:
    """Each sentence's least hash under many hash functions. Two agree as often as their sets overlap."""
    distinct, which = np.unique(bigrams.values, return_inverse=True)
    signatures = np.empty((_HASHES, len(bigrams)), np.uint32)
    for signature in signatures:
        hashes = random.integers(2**32, size=len(distinct), dtype=np.uint32)
        np.minimum.reduceat(hashes[which], bigrams.offsets[:-1], out=signature)
    return np.ascontiguousarray(signatures.T)


def _likely_pairs(signatures: np.ndarray) -> list[list[int]]:
    """Neighbours, in several orders of the signatures, that look alike."""
    pairs = []
    for band in range(0, _HASHES, 3):
        order = np.lexsort(signatures[:, band : band + 3].T)
        alike = _estimated_overlap(signatures, order[:-1], order[1:]) >= 0.75 * _LEAST_OVERLAP
        pairs.append(np.sort(np.column_stack([order[:-1], order[1:]])[alike]))
    return np.unique(np.concatenate(pairs), axis=0).tolist()


def _estimated_overlap(signatures: np.ndarray, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return (signatures[these] == signatures[those]).mean(axis=1)


def _overlap(bigrams: Ragged, this: int, that: int) -> float:
    first, second = set(bigrams[this].tolist()), set(bigrams[that].tolist())
    return len(first & second) / len(first | second)


def _components(count: int, links: list[list[int]]) -> np.ndarray:
    """The least member of each item's connected component."""
    leader = list(range(count))

    def find(item: int) -> int:
        while leader[item] != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    for pair in links:
        low, high = sorted(map(find, pair))
        leader[high] = low
    return np.array([find(item) for item in range(count)])
