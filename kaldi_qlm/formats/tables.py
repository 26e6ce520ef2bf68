"""Kaldi's tables: keyed records in an archive, or listed in a script file. Any kind of record."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypeVar

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.atomic import Group, together
from kaldi_qlm.formats.cursor import Cursor
from kaldi_qlm.formats.gunzip import GzipError
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, is_file, open_input, open_output, read_lines, split_fields

Record = TypeVar("Record")

_SCRIPT_LINE = re.compile(r"\s*(\S+)\s*(.*?)(?::(\d{1,18}))?(?:\[([\d:,]+)\])?\s*", re.ASCII | re.DOTALL)


class ScriptLine(NamedTuple):
    """`key file:offset[part]`, where the file may be a command, and the part is a range of a matrix."""

    number: int
    key: str
    name: str
    offset: int
    part: str | None


def read_table(
    specifier: Location, decode: Callable[[Cursor], Record], cut: Callable[[Record, str], Record] | None = None
) -> Iterator[tuple[str, Record]]:
    """`cut` takes the part of a record that a script file asks for."""
    parsed = parse_specifier(specifier)
    if parsed.script is None:
        return _read_archive(parsed.archive or "-", decode)
    if parsed.archive is not None:
        raise InputError(f"{specifier}: read either the ark or the scp, not both")
    return _read_listed(parsed.script, decode, cut)


def read_script(location: Location) -> Iterator[ScriptLine]:
    for number, line in read_lines(location):
        if match := _SCRIPT_LINE.fullmatch(line):
            yield ScriptLine(number, match[1], match[2], int(match[3] or 0), match[4])


@contextmanager
def table_writer(
    specifier: Location, encode: Callable[[Record, bool], bytes], group: Group | None = None
) -> Iterator[Callable[[str, Record], None]]:
    """Gives `write(key, record)`. `encode` is told whether to make text."""
    parsed = parse_specifier(specifier)
    if parsed.archive is None:
        raise InputError(f"{specifier}: to write a script file, name its archive too: ark,scp:x.ark,x.scp")
    if parsed.script and (not is_file(parsed.archive) or str(parsed.archive).endswith(".gz")):
        raise InputError(f"{specifier}: Kaldi can follow a script file only into a plain archive file")
    with together(group) as group, ExitStack() as stack:
        archive = stack.enter_context(open_output(parsed.archive, group))
        script = stack.enter_context(open_output(parsed.script, group)) if parsed.script else None

        def write(key: str, record: Record) -> None:
            if split_fields(key) != [key]:
                raise InputError(f"{specifier}: the key '{key}' is empty or has white space")
            limits.RECORD.check(len(content := encode(record, parsed.text)), f"{specifier}: utterance {key}")
            archive.write(f"{key} ".encode())
            if script:
                script.write(f"{key} {parsed.archive}:{archive.tell()}\n".encode())
            archive.write(content)

        yield write


def _read_archive(location: Location, decode: Callable[[Cursor], Record]) -> Iterator[tuple[str, Record]]:
    with open_input(location) as stream:
        cursor = Cursor(stream)
        place = "at its start"
        while True:
            try:
                key = cursor.take_key()
                if key is None:
                    return
                place = f"utterance {key}"
                record = decode(cursor)
            except (InputError, GzipError) as error:
                raise InputError(f"{location}: {place}: {error}") from None
            yield key, record
            place = f"after utterance {key}"


def _read_listed(
    location: Location, decode: Callable[[Cursor], Record], cut: Callable[[Record, str], Record] | None
) -> Iterator[tuple[str, Record]]:
    for line in read_script(location):
        with located(f"{location}: line {line.number}: utterance {line.key}"):
            if not line.name:
                raise InputError("a file or a command must follow the key")
            if line.part and not cut:
                raise InputError(f"only a matrix can have a range such as [{line.part}]")
            with open_input(line.name, line.offset) as stream:
                record = decode(Cursor(stream))
            yield line.key, cut(record, line.part) if cut and line.part else record
