"""Keeping outputs away from the inputs, and from each other."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_dir import JOB_FILES
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, is_file, read_fields


def refuse_overwriting(inputs: Sequence[Location], outputs: Sequence[Location]) -> None:
    read = _files({name for source in inputs for name in [*_names(source), *_listed(source)]})
    written = set()
    for name in (name for output in outputs for name in _names(output)):
        if _files([name]) & read:
            raise InputError(f"{name}: this would overwrite the input; choose another output")
        place = Path(name).resolve() if is_file(name) else name
        if place in written and not Path(name).is_char_device():
            raise InputError(f"{name}: two outputs would go here; give each a place of its own")
        written.add(place)


def _names(specifier: Location) -> list[Location]:
    parsed = parse_specifier(specifier)
    return [name for name in (parsed.archive, parsed.script) if name]


def _listed(specifier: Location) -> Iterator[str]:
    """The archives that a script file points into. One that is a pipe cannot be read twice."""
    if (script := parse_specifier(specifier).script) and Path(script).is_file():
        for _, (_, *rest) in read_fields(script):
            yield re.sub(r":\d+$", "", " ".join(rest))


def _files(names: Iterable[Location]) -> set[Path]:
    """The existing files that these stand for; for a command, as far as its text shows."""
    files: list[Location] = []
    for name in names:
        words = re.split(r"[\s|<>'\":,]+", str(name))
        files += (
            [name, *Path(name).glob(JOB_FILES[0])]
            if is_file(name)
            else [file for found in map(glob.glob, words) for file in found if Path(file).is_file()]
        )
    return {Path(file).resolve() for file in files if Path(file).is_file() or Path(file).is_dir()}
