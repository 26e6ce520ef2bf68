"""Learning from other models: from text that they draw, and from their whole distribution over each symbol.

A small text is soon learnt by heart. A teacher that has been kept from that has as much text as one asks for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldi_qlm.models.contract import LanguageModel
from kaldi_qlm.models.mixture import Mixture
from kaldi_qlm.models.sampling import chances_along, draw
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.corpus import Corpus, steps_for
from kaldi_qlm.training.settings import MOST_PHONES, Settings

# The drawn text lasts this many epochs before any of it comes again, within a bound on its memory.
_EPOCHS_OF_TEXT, _MOST_BYTES = 4, 2**30


@dataclass(frozen=True)
class TaughtCorpus(Corpus):
    """The drawn sentences stand behind the real ones. An epoch has all `members`, and `extra` of those."""

    first_drawn: int = 0
    extra: int = 0

    def epoch(self, random: np.random.Generator) -> np.ndarray:
        drawn = self.first_drawn + random.choice(len(self.sentences) - self.first_drawn, self.extra, replace=False)
        return random.permutation(np.concatenate([self.members, drawn]))

    def steps(self, batch_size: int) -> int:
        return steps_for(len(self.members) + self.extra, batch_size)


def taught(
    corpus: Corpus,
    vocabulary: Vocabulary,
    teachers: Sequence[LanguageModel],
    settings: Settings,
    random: np.random.Generator,
) -> Corpus:
    """The corpus with the teachers' text. Over a small vocabulary, that text has their distributions as targets."""
    teacher, text = Mixture(teachers, vocabulary=vocabulary), corpus.sentences
    is_soft = len(vocabulary) <= MOST_PHONES and settings.form not in ("povm", "paper")
    sentence_bytes = (text.lengths.mean() + 1) * (4 + 2 * len(vocabulary) * is_soft)
    extra = settings.teacher_text * len(corpus.members)
    count = max(int(min(min(_EPOCHS_OF_TEXT, settings.epochs) * extra, _MOST_BYTES / sentence_bytes)), 1)
    sentences, chances = zip(*draw(teacher, count, random, int(text.lengths.max()), is_soft), strict=True)
    targets = Ragged.concatenate([chances_along(teacher, text), *chances]) if is_soft else None
    weights = np.concatenate([corpus.weights, np.ones(count)])
    everything = Ragged.concatenate([text, *sentences])
    return TaughtCorpus(everything, weights, corpus.members, targets, len(text), min(extra, count))
