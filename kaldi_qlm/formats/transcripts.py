"""Kaldi's `text`: on each line a key, then symbols."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, islice

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, open_output, read_fields, split_fields

Transcripts = dict[str, list[str]]

_Lines = list[tuple[str, ...]]
# In a text this long, first words that never recur are keys, whatever they look like.
_LINES_THAT_MUST_REPEAT = 50
_LINES_TO_JUDGE_BY = 20_000
_KEY_AND_SYMBOL = re.compile(r'.+[,;]"?(.+)')


def read_transcripts(location: Location, keys: bool = True, known: Container[str] = ()) -> Transcripts:
    """Each line's symbols, without any `<s>` and `</s>` around them.

    Without `keys`, a line is all symbols and its number is its key. A file of the other kind is refused;
    `known` symbols, such as a model's vocabulary, help to tell even in a single line. A key that comes again
    with the same symbols counts once.
    """
    return dict(stream_transcripts(location, keys, known))


def stream_transcripts(
    location: Location, keys: bool = True, known: Container[str] = ()
) -> Iterator[tuple[str, list[str]]]:
    """The same, a line at a time. Only the keys stay in memory."""
    lines = read_fields(parse_specifier(location).archive or location)
    if not (first_lines := list(islice(lines, _LINES_TO_JUDGE_BY))):
        raise InputError(f"{location}: there is no text in it")
    rows = (tuple(fields if keys else unbracketed(fields)) for _, fields in first_lines)
    distinct = [*dict.fromkeys(filter(None, rows))]
    _refuse_csv(location, distinct, known)
    (_refuse_plain_lines if keys else _refuse_keys)(location, distinct, known)
    seen: dict[str, int] = {}
    for number, fields in chain(first_lines, lines):
        limits.SENTENCE.check(len(fields), f"{location}: line {number}")
        key, symbols = (fields[0], unbracketed(fields[1:])) if keys else (str(number), unbracketed(fields))
        if "</s>" in symbols or "<s>" in symbols:
            raise InputError(f"{location}: line {number}: <s> or </s> stands inside; give each sentence its own line")
        if key not in seen:
            if keys:
                seen[key] = hash(tuple(symbols))
            yield key, symbols
        elif seen[key] != hash(tuple(symbols)):
            raise InputError(
                f"{location}: line {number}: the key '{key}' comes a second time, with other symbols; "
                "remove one, or pass --no-keys if the lines have no keys"
            )


def write_transcripts(location: Location, transcripts: Mapping[str, Sequence[str]]) -> None:
    with open_output(parse_specifier(location).archive or location) as stream:
        for key, symbols in transcripts.items():
            line = " ".join([key, *symbols])
            if isinstance(symbols, str) or split_fields(line) != [key, *symbols]:
                raise InputError(f"{location}: '{line[:80]}': a key and a list of symbols, without spaces, are needed")
            stream.write(f"{line}\n".encode())


def unbracketed(symbols: Sequence[str]) -> list[str]:
    """Every sentence passes through here, from a file or from a caller."""
    if isinstance(symbols, str):
        raise InputError(f"a sentence is a list of symbols, not a string such as '{symbols[:40]}'; split it")
    first, stop = 0, len(symbols)
    while first < stop and symbols[first] in ("<s>", "<S>"):
        first += 1
    while first < stop and symbols[stop - 1] in ("</s>", "</S>"):
        stop -= 1
    return [*symbols[first:stop]]


def _first_fields_that_are_symbols(lines: _Lines, known: Container[str]) -> list[str]:
    later = {field for fields in lines for field in fields[1:]} | {"<s>", "<S>"}
    return [fields[0] for fields in lines if fields[0] in later or fields[0] in known]


def _refuse_csv(location: Location, lines: _Lines, known: Container[str]) -> None:
    """There, a key and the first symbol would pass for one key."""
    split = [(match[1], *fields[1:]) for fields in lines if (match := _KEY_AND_SYMBOL.fullmatch(fields[0]))]
    if len(_first_fields_that_are_symbols(split, known)) > len(lines) / 2:
        raise InputError(f"{location}: a comma or a semicolon stands behind the keys; put a space or a tab there")


def _refuse_plain_lines(location: Location, lines: _Lines, known: Container[str]) -> None:
    symbols = _first_fields_that_are_symbols(lines, known)
    # Lines numbered 1, 2, 3 have keys, even where numbers are words too.
    numbered = len({fields[0] for fields in lines if fields[0].isdecimal()}) == len(lines)
    if len(symbols) > len(lines) / 2 and not numbered:
        raise InputError(
            f"{location}: the lines start with symbols such as '{symbols[0]}', not with utterance keys; "
            "add keys, or pass --no-keys to read plain lines"
        )


def _refuse_keys(location: Location, lines: _Lines, known: Container[str]) -> None:
    firsts = {fields[0] for fields in lines}
    unique = len(firsts) > 0.9 * len(lines) and any(len(fields) > 1 for fields in lines)
    keylike = len(lines) >= _LINES_THAT_MUST_REPEAT or all(re.search(r"[\d_]", first) for first in firsts)
    if unique and keylike and len(_first_fields_that_are_symbols(lines, known)) <= 0.1 * len(lines):
        raise InputError(
            f"{location}: the lines start with utterance keys such as '{lines[0][0]}'; leave out --no-keys, "
            "and if those are words, put a key in front of each line"
        )
