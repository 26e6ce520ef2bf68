"""Holding hypotheses against the references, by the rules of `compute-wer`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np

from kaldi_qlm.errors import EmptyLatticeError, InputError, located
from kaldi_qlm.evaluation.counts import count_errors
from kaldi_qlm.evaluation.normalising import Normaliser
from kaldi_qlm.formats.decodes import Decode, Entry
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.formats.transcripts import Transcripts
from kaldi_qlm.lattice import END, EPSILON, ordered
from kaldi_qlm.lattice.sweep import Labels
from kaldi_qlm.models.mismatch import Spellings, check_spelling

# What to do about utterances without a hypothesis: refuse, leave them out, or count them as empty.
Mode = Literal["strict", "present", "all"]
_MODES = "pass --mode present to score the other utterances, or --mode all to count these as empty"


class Grader:
    """Remembers the errors of each hypothesis, since most of them win at many weights."""

    def __init__(
        self, words: SymbolTable, references: Transcripts, normaliser: Normaliser | None = None, mode: Mode = "strict"
    ) -> None:
        self.words, self.normaliser, self.mode = words, normaliser or Normaliser(), mode
        folding = self.normaliser.folding
        if folding and folding.keys().isdisjoint(chain(words.labels, *references.values())):
            raise InputError(
                f"the map's symbols, such as '{next(iter(folding))}', are in neither the text nor {words.name}; "
                "check their case, and that spaces or tabs stand between them"
            )
        self.references = self.normaliser.references(references)
        self._check_spelling()
        self._graded: dict[tuple[str, Labels], tuple[list[str], tuple[int, int, int, int]]] = {}

    @cached_property
    def spellings(self) -> dict[int, list[str]]:
        """What each label becomes in a hypothesis. The filter sees each word alone, as the usual ones do anyway."""
        alone = {str(label): [symbol] for label, symbol in self.words.symbols.items() if label != EPSILON}
        return {int(label): symbols for label, symbols in self.normaliser.hypotheses(alone).items()}

    def _check_spelling(self) -> None:
        counts = Counter(chain.from_iterable(self.references.values()))
        if self.normaliser.folding or self.normaliser.hypothesis_filter:
            known: Collection[str] = {*chain.from_iterable(self.spellings.values())}
        else:
            known = self.words.labels
        with located("the references"):
            check_spelling(counts, known, self.words.name)
        # A short text may lack closures by chance.
        if "vcl" in known and counts.total() > 1000 and Spellings(counts).has_39_phones:
            raise InputError(f"the references have TIMIT's 39 phones, and {self.words.name} the 48; pass --map")

    def usable(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The entries with their lattices ordered, and their keys in the case that the references have them in.

        As in Kaldi, an empty lattice gives no hypothesis.
        """
        alike, seen = Counter(map(str.lower, self.references)), set()
        by_lower_case = {key.lower(): key for key in self.references if alike[key.lower()] == 1}
        for entry in entries:
            key = entry.key if entry.key in self.references else by_lower_case.get(entry.key.lower(), entry.key)
            with located(entry.place):
                if key in seen:
                    raise InputError("this key comes a second time, in another case; keep one of the lattices")
                seen.add(key)
                try:
                    lattice = ordered(entry.lattice)
                except EmptyLatticeError:
                    if self.mode == "strict" and key in self.references:
                        raise InputError(f"the lattice is empty; {_MODES}") from None
                    continue
                self.words.spell({*lattice.label.tolist()} - {END, EPSILON})
            yield entry._replace(key=key, lattice=lattice)

    def folded(self, labels: np.ndarray) -> np.ndarray:
        """One label for all that the map makes the same symbol, and an epsilon for those that it deletes."""
        return np.where(labels > EPSILON, self._representatives[labels], labels)

    @cached_property
    def _representatives(self) -> np.ndarray:
        table = np.zeros(max(self.words.symbols) + 1, np.int32)
        first: dict[str | None, int] = {None: EPSILON}
        for label, symbol in self.words.symbols.items():
            table[label] = first.setdefault(self.normaliser.folding.get(symbol, symbol), label)
        return table

    def keys_to_score(self, decode: Decode, found: Collection[str]) -> list[str]:
        """Which references count, given the keys that the decode has."""
        absent = [key for key in self.references if key not in found]
        if len(absent) == len(self.references):
            example = next(iter(found), "")
            raise InputError(
                f"{decode.location}: its keys ('{example}') are not the text's ('{absent[0]}'); are they of one set?"
            )
        if absent and self.mode == "strict":
            cause = f", and {decode.missing[0].name} is missing" if decode.missing else ""
            raise InputError(
                f"{decode.location}: it lacks {len(absent)} of the text's {len(self.references)} utterances, "
                f"such as {absent[0]}{cause}; {_MODES}"
            )
        keys = [key for key in self.references if key in found or self.mode == "all"]
        if not any(self.references[key] for key in keys):
            raise InputError("the references have no symbols, so there is no error rate")
        return keys

    def grade(self, keys: Sequence[str], hypotheses: dict[str, Labels]) -> tuple[Transcripts, np.ndarray]:
        """The normalised hypotheses, and a row of `count_errors` for each key."""
        wanted = [(key, hypotheses.get(key, b"")) for key in keys]
        new = {key: labels for key, labels in wanted if (key, labels) not in self._graded}
        spelt = {key: self.words.spell(np.frombuffer(labels, np.int32).tolist()) for key, labels in new.items()}
        for key, symbols in self.normaliser.hypotheses(spelt).items():
            self._graded[key, new[key]] = symbols, count_errors(self.references[key], symbols)
        symbol_rows, counts = zip(*(self._graded[item] for item in wanted), strict=True)
        return dict(zip(keys, symbol_rows, strict=True)), np.array(counts)
