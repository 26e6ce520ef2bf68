"""From text to words, and from each word to its amplitudes: out of a table, or else out of its spelling."""

import hashlib
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question
from kaldi_qlm.models.vocabulary import BOUNDARY, BOUNDARY_SYMBOL, Vocabulary
from kaldi_qlm.ragged import Ragged

# Not \w+, which would cut Indic words at their vowel signs.
_PUNCTUATION = re.escape(string.punctuation) + "¡¿«»\u2010-\u2027"
_WORD = re.compile(rf"[{_PUNCTUATION}]|[^\s{_PUNCTUATION}]+")
_NGRAM_LENGTHS = 2, 3, 4, 5
# Hashing is most of the character variant's work. These take 64 MB there.
_REMEMBERED_WORDS = 2**14


def words_of(text: str) -> list[str]:
    """In lower case, with each punctuation mark a word, so that it matters little whether the text was tokenised."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def sentences_of(questions: Iterable[Question]) -> Iterator[list[str]]:
    """Each question, followed by its answers."""
    return (words_of(text) for question in questions for text in (question.text, *question.answers))


@lru_cache(_REMEMBERED_WORDS)
def spelt(word: str, dimensions: int) -> np.ndarray:
    """The equal superposition of the word's character n-grams.

    The state of an n-gram is the signs of its hash's bits. Such states are nearly orthogonal, and need no table.
    """
    marked = f"<{word}>"
    ngrams = [marked[at : at + n] for n in _NGRAM_LENGTHS for at in range(len(marked) - n + 1)]
    hashes = b"".join(hashlib.shake_128(ngram.encode()).digest(-(-dimensions // 8)) for ngram in ngrams)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8).reshape(len(ngrams), -1), axis=1, count=dimensions)
    state = 2 * bits.sum(axis=0, dtype=np.float32) - len(ngrams)
    # Short words are common and say little. One of seven letters has length 1.
    return state / max(float(np.linalg.norm(state)), 1) * (min(len(word), 8) / 7) ** 0.75


def word_table(vectors: Mapping[str, np.ndarray], words: set[str]) -> tuple[Vocabulary, np.ndarray]:
    """A model's vocabulary and embedding, scaled so that these words are about as long as spelt ones."""
    known = [vectors[word] for word in sorted(words & vectors.keys())]
    if not np.any(known):
        raise InputError("the embeddings have none of the table's words; give some of its language, or --characters")
    vocabulary = Vocabulary(word for word in vectors if word != BOUNDARY_SYMBOL)
    embedding = np.array([np.zeros_like(known[0]), *(vectors[word] for word in vocabulary.symbols[1:])], np.float32)
    embedding /= np.linalg.norm(known) / np.sqrt(len(known))
    return vocabulary, embedding


def encode(
    sentences: Iterable[Sequence[str]], vocabulary: Vocabulary, embedding: np.ndarray
) -> tuple[Ragged, np.ndarray]:
    """The sentences as rows of an embedding of just their words, and that embedding."""
    numbers = {BOUNDARY_SYMBOL: BOUNDARY}
    rows = [[numbers.setdefault(word, len(numbers)) for word in sentence] for sentence in sentences]
    amplitudes = [
        embedding[vocabulary.numbers[word]] if word in vocabulary else spelt(word, embedding.shape[1])
        for word in numbers
    ]
    return Ragged.from_rows(rows), np.array(amplitudes)
