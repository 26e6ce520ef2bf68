"""Which symbols a model gets, and what its unknown symbol stands for."""

import math
from collections.abc import Collection, Mapping

from kaldi_qlm.errors import InputError
from kaldi_qlm.models.mismatch import check_spelling
from kaldi_qlm.models.vocabulary import UNKNOWN, Vocabulary, is_noise, is_reserved, unknown_among
from kaldi_qlm.training.settings import MOST_PHONES

# If this share of a text's tokens occur only once, as large a share of new text will be words that it lacks.
_OPEN_SHARE = 0.001
# What a word counts beyond its occurrences, in sharing out the unknown symbol.
_PRIOR_COUNT = 0.5


def choose_vocabulary(
    counts: Mapping[str, int], words: Collection[str] | None = None, limit: int | None = None, keep_rare: bool = False
) -> Vocabulary:
    """The `limit` most frequent symbols of the text that `words` has.

    The unknown symbol stands for the others, and for the `words` that the text lacks; each has a share of it
    by its count. A network must meet it in training, so it also takes the words that occur once. With
    `keep_rare`, for n-grams, those and the unseen `words` are symbols of their own.
    """
    if not counts:
        raise InputError("the training text has no symbols")
    listed = {word for word in words or counts if not is_reserved(word)}
    check_spelling(counts, listed, "the list of words")
    if sum(counts[word] for word in listed & counts.keys()) < sum(counts.values()) / 2:
        example = next(word for word in counts if word not in listed)
        raise InputError(f"the list of words lacks most of the text, such as '{example}'; is it the right list?")
    own_unknown = unknown_among(counts)
    unknown = own_unknown or unknown_among(listed) or UNKNOWN
    unseen = {word for word in listed - counts.keys() if not is_noise(word)}
    once = {word for word, count in counts.items() if count == 1}
    is_open = len(counts) > MOST_PHONES and len(once) >= _OPEN_SHARE * sum(counts.values())

    kept = (listed & counts.keys()) - {unknown}
    if keep_rare:
        kept |= unseen
    elif is_open and not own_unknown and len(once) < len(kept):
        kept -= once
    kept = set(sorted(kept, key=lambda word: (-counts.get(word, 0), word))[:limit])
    shares = {word: counts.get(word, 0) + _PRIOR_COUNT for word in sorted({*counts, *unseen} - kept - {unknown})}
    if not (shares or own_unknown or is_open):
        return Vocabulary(sorted(kept))
    if not shares:
        return Vocabulary(sorted({*kept, unknown}), unknown)
    total = sum(shares.values()) + counts.get(unknown, 0)
    # The rarest have the default cost, which spares listing them.
    least = min(shares.values())
    costs = {word: math.log(total / share) for word, share in shares.items() if share > least}
    return Vocabulary(sorted({*kept, unknown}), unknown, costs, math.log(total / least))
