"""Telling why symbols are unknown, where they are only spelt in another way."""

import unicodedata
from collections.abc import Collection, Mapping

from kaldi_qlm.errors import InputError

# Of TIMIT's sets of 61, 48 and 39 phones.
_ONLY_IN_61 = {"h#", "pau", "ax-h", "axr", "bcl", "dcl", "gcl", "kcl", "pcl", "tcl", "em", "eng", "hv", "nx", "q", "ux"}
_NOT_IN_61 = {"sil", "cl", "vcl"}
_ONLY_IN_48 = {"cl", "vcl"}
_NOT_IN_39 = {*_ONLY_IN_48, "ao", "ax", "el", "en", "epi", "ix", "zh"}
_IN_ALL_SETS = {"aa", "dh", "ow", "uw"}
_FOLD = "fold the text with phones.60-48-39.map, by local/timit_norm_trans.pl or, in scoring, by --map"
# A smaller share of a text may be chance; so may a smaller share of a vocabulary differ in case alone.
_CHANCE = 0.01
_ENOUGH_TOKENS = 20


class Spellings:
    """The symbols that a model or a symbol table knows."""

    def __init__(self, known: Collection[str]) -> None:
        self._by_form = {_plain(symbol): symbol for symbol in known}
        self._minds_case = len(self._by_form) < (1 - _CHANCE) * len(known)

    @property
    def has_39_phones(self) -> bool:
        return self._by_form.keys() >= _IN_ALL_SETS and self._by_form.keys().isdisjoint({*_ONLY_IN_48, "ix", "h#"})

    def cause(self, symbol: str) -> str | None:
        """Of an unknown symbol."""
        form, is_timit = _plain(symbol), self._by_form.keys() >= _IN_ALL_SETS
        if other := self._by_form.get(form):
            if other.lower() != symbol.lower():
                return "it has the same letters in another Unicode form; convert both with uconv -x nfc"
            return None if self._minds_case else f"it has '{other}', so check the case"
        if is_timit and "h#" not in self._by_form and form in _ONLY_IN_61:
            return f"that is one of TIMIT's 61 phones, and it has the 48 or the 39; {_FOLD}"
        if is_timit and "h#" in self._by_form and form in _NOT_IN_61:
            return "it has TIMIT's 61 phones, not the 48; make it from a text that local/timit_norm_trans.pl has folded"
        if self.has_39_phones and form in _NOT_IN_39:
            return "it has TIMIT's 39 phones, which are for scoring, not the 48; make it from a text with the 48"
        return None


def check_spelling(counts: Mapping[str, int], known: Collection[str], owner: str) -> None:
    """Raise if more of a text than chance explains is unknown only for its spelling, or all of it is.
    Tags such as <UNK> may differ."""
    if not (lacking := [symbol for symbol in counts if symbol not in known and not symbol.startswith("<")]):
        return
    causes = dict(zip(lacking, map(Spellings(known).cause, lacking), strict=True))
    explained = {symbol: counts[symbol] for symbol in lacking if causes[symbol]}
    if sum(explained.values()) > _CHANCE * sum(counts.values()):
        commonest = max(explained, key=explained.__getitem__)
        raise InputError(f"{owner} lacks symbols such as '{commonest}'; {causes[commonest]}")
    if sum(counts[symbol] for symbol in lacking) == sum(counts.values()) >= _ENOUGH_TOKENS:
        raise InputError(f"{owner} has none of the symbols, such as '{lacking[0]}'; is it the right one?")


def _plain(symbol: str) -> str:
    return unicodedata.normalize("NFC", symbol).lower()
