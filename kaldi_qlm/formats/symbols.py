"""Symbol tables, such as `words.txt`."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.streams import Location, open_output, read_fields


class SymbolTable:
    """Symbols and their labels, both ways. `name` says in messages where the table came from."""

    def __init__(self, labels: Mapping[str, int], name: str = "the symbol table") -> None:
        self.labels = dict(labels)
        self.symbols = {label: symbol for symbol, label in labels.items()}
        self.name = name

    def spell(self, labels: Iterable[int]) -> list[str]:
        try:
            return [self.symbols[label] for label in labels]
        except KeyError as error:
            raise InputError(
                f"label {error.args[0]} is not in {self.name}; use the LANG that the lattices were decoded with"
            ) from None


def read_symbols(location: Location) -> SymbolTable:
    labels: dict[str, int] = {}
    used: set[int] = set()
    for number, fields in read_fields(location):
        if len(fields) != 2 or not fields[1].isdecimal() or float(fields[1]) >= 2**31:
            raise InputError(f"{location}: line {number}: a symbol and its number were expected")
        symbol, label = fields[0], int(fields[1])
        if labels.get(symbol) != label and (symbol in labels or label in used):
            raise InputError(f"{location}: line {number}: '{symbol}' or its number {label} is listed twice")
        labels[symbol] = label
        used.add(label)
    if not labels:
        raise InputError(f"{location}: the symbol table is empty")
    return SymbolTable(labels, str(location))


def write_symbols(location: Location, table: SymbolTable) -> None:
    with open_output(location) as stream:
        stream.write("".join(f"{symbol} {label}\n" for symbol, label in table.labels.items()).encode())


def read_words(lang: Location) -> SymbolTable:
    """The `words.txt` of a lang or graph directory."""
    path = Path(lang) / "words.txt"
    if not path.is_file():
        raise InputError(f"{lang}: there is no words.txt here; LANG is a directory such as data/lang_test")
    words = read_symbols(path)
    limits.LABEL.check(max(words.symbols), path)
    return words
