"""Keeping outputs away from the inputs, and from each other."""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, is_file, read_fields


def refuse_overwriting(inputs: Sequence[Location], outputs: Sequence[Location]) -> None:
    read = {Path(name).resolve() for name in {name for source in inputs for name in _names_read(source)}}
    written: set[Location] = set()
    for output in outputs:
        for name in _names(output):
            place = Path(name).resolve() if is_file(name) else name
            if isinstance(place, Path) and place.exists() and not place.is_file():
                continue  # /dev/null
            if place in read:
                raise InputError(f"{name}: this would overwrite the input; choose another output")
            if place in written:
                raise InputError(f"{name}: two outputs would go here; give each a place of its own")
            written.add(place)


def _names(specifier: Location) -> list[Location]:
    parsed = parse_specifier(specifier)
    return [name for name in (parsed.archive, parsed.script) if name]


def _names_read(source: Location) -> Iterator[Location]:
    """The files of a table, with those that its script file or its command names."""
    script = parse_specifier(source).script
    for name in _names(source):
        if not is_file(name):
            for word in re.split(r"[\s|<'\":]+", str(name)):
                yield from glob.glob(word)  # noqa: PTH207 (the pattern may be absolute)
        else:
            yield name
        # A script file that is a pipe cannot be read twice.
        if name == script and Path(name).is_file():
            yield from (re.sub(r":\d+$", "", " ".join(rest)) for _, (_, *rest) in read_fields(name))
