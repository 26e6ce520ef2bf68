"""Kaldi's tables: keyed records in an archive, or listed in a script file. Any kind of record."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.cursor import Cursor
from kaldi_qlm.formats.gunzip import GzipError
from kaldi_qlm.formats.specifiers import parse_specifier
from kaldi_qlm.formats.streams import Location, is_file, open_input, open_output, read_fields, split_fields

Record = TypeVar("Record")


def read_table(specifier: Location, decode: Callable[[Cursor], Record]) -> Iterator[tuple[str, Record]]:
    parsed = parse_specifier(specifier)
    if parsed.script is None:
        return _read_archive(parsed.archive or "-", decode)
    if parsed.archive is not None:
        raise InputError(f"{specifier}: read either the ark or the scp, not both")
    return _read_script(parsed.script, decode)


@contextmanager
def table_writer(
    specifier: Location, encode: Callable[[Record, bool], bytes]
) -> Iterator[Callable[[str, Record], None]]:
    """Gives `write(key, record)`. `encode` is told whether to make text."""
    parsed = parse_specifier(specifier)
    if parsed.archive is None:
        raise InputError(f"{specifier}: to write a script file, name its archive too: ark,scp:x.ark,x.scp")
    if parsed.script and (not is_file(parsed.archive) or str(parsed.archive).endswith(".gz")):
        raise InputError(f"{specifier}: Kaldi can follow a script file only into a plain archive file")
    with ExitStack() as stack:
        script = stack.enter_context(open_output(parsed.script)) if parsed.script else None
        archive = stack.enter_context(open_output(parsed.archive))

        def write(key: str, record: Record) -> None:
            if split_fields(key) != [key]:
                raise InputError(f"{specifier}: the key '{key}' is empty or has white space")
            archive.write(f"{key} ".encode())
            if script:
                script.write(f"{key} {parsed.archive}:{archive.tell()}\n".encode())
            archive.write(encode(record, parsed.text))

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


def _read_script(location: Location, decode: Callable[[Cursor], Record]) -> Iterator[tuple[str, Record]]:
    for number, (key, *rest) in read_fields(location):
        with located(f"{location}: line {number}: utterance {key}"):
            if not rest:
                raise InputError("a file or a command must follow the key")
            name, offset = " ".join(rest), 0
            if match := re.fullmatch(r"(.+):(\d+)", name):
                name, offset = match[1], int(match[2])
            with open_input(name, offset) as stream:
                record = decode(Cursor(stream))
        yield key, record
