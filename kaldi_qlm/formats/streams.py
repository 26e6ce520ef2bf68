"""Opening what Kaldi calls extended filenames: a file, `-`, `command |` or `| command`.

Only a `str` is read that way. A `Path` is a file, whatever characters its name has; but any output named `-` is stdout.
"""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from isal import igzip

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError, located
from kaldi_qlm.formats.atomic import Group, atomic_file
from kaldi_qlm.formats.gunzip import GZIP_MAGIC, Gunzipper, GzipError

Location = str | Path

_CHARACTERS_AT_ONCE = 1 << 14
_open_pipes: set[int] = set()


@contextmanager
def open_input(location: Location, offset: int = 0) -> Iterator[BinaryIO]:
    """The bytes at `location`, unpacked if they are gzipped."""
    with ExitStack() as stack:
        if location == "-":
            raw = sys.stdin.buffer
        elif isinstance(location, str) and location.rstrip().endswith("|"):
            raw = stack.enter_context(_pipe(location.rstrip()[:-1], writing=False))
        else:
            raw = stack.enter_context(Path(location).open("rb"))
        if offset:
            raw.seek(offset)
        buffered = cast(io.BufferedReader, raw)
        try:
            yield io.BufferedReader(Gunzipper(buffered)) if buffered.peek(2).startswith(GZIP_MAGIC) else raw
        except GzipError as error:
            raise InputError(f"{location}: {error}") from None


@contextmanager
def open_output(location: Location, group: Group | None = None) -> Iterator[BinaryIO]:
    """A stream to `location`, gzipped if it is a file named *.gz. A file appears whole or not at all."""
    if isinstance(location, str) and location.lstrip().startswith("|"):
        with _pipe(location.lstrip()[1:], writing=True) as stream:
            yield stream
    elif Path(location).suffix == ".gz":
        with atomic_file(Path(location), group) as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as packed:
            yield cast(BinaryIO, packed)
    else:
        with atomic_file(Path(location), group) as stream:
            yield stream


def is_file(location: Location) -> bool:
    """Whether this names a file, not a pipe or a standard stream."""
    if isinstance(location, Path):
        return True
    return location != "-" and location.strip() == location.strip().strip("|")


def split_fields(line: str) -> list[str]:
    """Split at spaces and tabs only: as in Kaldi, a no-break space is part of a symbol."""
    if line.isascii():
        return line.split()
    return [field.decode() for field in line.encode().split()]


@contextmanager
def open_text(location: Location, or_else: str = "") -> Iterator[TextIO]:
    """UTF-8, with any line ends. `or_else` is a further remedy for a file that is no such text."""
    with open_input(location) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        try:
            yield text
        except UnicodeError:
            remedy = "; ".join(filter(None, ["convert it with iconv", or_else]))
            raise InputError(f"{location}: this is not UTF-8 text; {remedy}") from None
        finally:
            # Or dropping the wrapper would close the stream, which may be stdin.
            text.detach()


def whole_lines(text: TextIO, characters: int) -> str:
    """About this many characters, up to the end of a line."""
    block, rest = text.read(characters), text.readline(limits.LINE.most + 1)
    if "\0" in block or "\0" in rest:
        raise UnicodeError
    limits.LINE.check(len(rest))
    return block + rest


def lines_of(text: TextIO) -> Iterator[str]:
    """Without their ends. Files that were joined may have a byte-order mark on any line."""
    while block := whole_lines(text, _CHARACTERS_AT_ONCE):
        yield from (line.removeprefix("\ufeff") for line in block.removesuffix("\n").split("\n"))


def read_lines(location: Location) -> Iterator[tuple[int, str]]:
    """Each line and its number."""
    with open_text(location) as text, located(location):
        yield from enumerate(lines_of(text), 1)


def read_fields(location: Location) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that has any."""
    return ((number, fields) for number, line in read_lines(location) if (fields := split_fields(line)))


@contextmanager
def _pipe(command: str, writing: bool) -> Iterator[BinaryIO]:
    # With pipefail, `gunzip -c missing.gz | lattice-copy ...` fails as a whole.
    process = subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=subprocess.PIPE if writing else None,
        stdout=None if writing else subprocess.PIPE,
    )
    stream = cast(BinaryIO, process.stdin or process.stdout)
    descriptor = stream.fileno()
    _open_pipes.add(descriptor)
    try:
        yield stream
        if writing:
            stream.flush()
    except BrokenPipeError:
        raise InputError(f"the command '{command.strip()}' stopped reading its input") from None
    finally:
        _open_pipes.discard(descriptor)
        with suppress(BrokenPipeError):
            stream.close()
        status = process.wait()
    if status:
        raise InputError(f"the command '{command.strip()}' failed with status {status}")


def _release_pipes() -> None:
    """A forked worker that held a pipe open would keep its command from ever seeing the end."""
    with Path(os.devnull).open("r+b") as nowhere:
        while _open_pipes:
            os.dup2(nowhere.fileno(), _open_pipes.pop())


os.register_at_fork(after_in_child=_release_pipes)
