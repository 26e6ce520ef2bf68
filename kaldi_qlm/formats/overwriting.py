"""Keeping outputs away from the inputs, and from each other, before any work is done."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import check_file
from kaldi_qlm.formats.decode_layout import DECODE_FILES
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, is_file
from kaldi_qlm.formats.tables import read_script

# What is read or written in a directory: a decode's, a LANG's, a model's, or one of N-best tables.
_FILES_IN_USE = (
    *DECODE_FILES,
    *("words.txt", "G.fst", "G.carpa", "model.json", "weights.safetensors", "rnnlm", "unk.probs"),
    *("words", "lm_cost", "lmwt.withlm", "ac_cost", "acwt", "ali"),
)
# A redirection; or else what a command only reads: its programs, and the symbol table.
_REDIRECTED_OR_READ = re.compile(r"(>[>|&]?\s*\S+)|\|\s*[^\s|<>]+|[^\s>]*words\.txt")


def refuse_overwriting(inputs: Sequence[Location | None], outputs: Sequence[Location | None]) -> None:
    read, written = files_behind(inputs), set()
    for name in (name for output in outputs if output for name in _names(output)):
        if _files([_written_part(name)]) & read:
            raise InputError(f"{name}: this would overwrite the input; choose another output")
        place = Path(name).resolve() if is_file(name) else name
        if place in written and not Path(name).is_char_device():
            raise InputError(f"{name}: two outputs would go here; give each a place of its own")
        written.add(place)


def check_result_file(path: Path | None, inputs: Sequence[Location | None]) -> None:
    """For a file that is written last of all: it is none of the inputs, and it can be written."""
    if path:
        refuse_overwriting(inputs, [path])
        check_file(path)


def files_behind(inputs: Sequence[Location | None]) -> set[Path]:
    names = {name for source in inputs if source for name in [*_names(source), *_listed(source)]}
    return _files("/dev/stdin" if name == "-" else name for name in names)


def _names(specifier: Location) -> list[Location]:
    parsed = parse_specifier(specifier)
    return [name for name in (parsed.archive, parsed.script) if name]


def _written_part(name: Location) -> Location:
    """A command may write to any file that it names, but for the few that it plainly reads."""
    return name if is_file(name) else "| " + _REDIRECTED_OR_READ.sub(lambda match: match[1] or " ", str(name))


def _listed(specifier: Location) -> Iterator[str]:
    """The archives that a script file points into. One that is a pipe cannot be read twice."""
    if (script := parse_specifier(specifier).script) and Path(script).is_file():
        yield from (line.name for line in read_script(script))


def _files(names: Iterable[Location]) -> set[Path]:
    """The existing files that these stand for; for a command, as far as its text shows."""
    files: list[Location] = []
    for name in names:
        if is_file(name):
            patterns = _FILES_IN_USE if Path(name).is_dir() else ()
            files += [name, *(file for pattern in patterns for file in Path(name).glob(pattern))]
        else:
            quoted = re.findall(r"""['"](?:ark[\w,]*:)?([^'"]+)""", str(name))
            words = quoted + re.split(r"[\s|<>'\":,]+", str(name))
            words += [word.partition("=")[2] for word in words]
            files += [file for found in map(glob.glob, words) for file in found if Path(file).is_file()]
    return {Path(file).resolve() for file in files if Path(file).is_file() or Path(file).is_dir()}
