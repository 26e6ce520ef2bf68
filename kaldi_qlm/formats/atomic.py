"""Files that appear only when they are complete."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.scratch import leftovers, naming_full_disk, scratch_name, signals_deferred

# Each output, and the scratch file that will become it.
Group = dict[Path, Path]

_BUFFER = 1 << 18
_STANDARD = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}


@contextmanager
def together(group: Group | None = None) -> Iterator[Group]:
    """Files that are written with this group appear when all are complete, and never beside the others' old
    versions. A group that is passed in is left to its own block."""
    if group is not None:
        yield group
        return
    group = {}
    try:
        yield group
        with signals_deferred():
            for path in [*group][1:]:
                path.unlink(missing_ok=True)
            for path, partial in group.items():
                partial.replace(path)
    finally:
        for partial in group.values():
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: Path, group: Group | None = None) -> Iterator[BinaryIO]:
    if descriptor := sys.stdout.fileno() if str(path) == "-" else _STANDARD.get(str(path)):
        sys.stdout.flush()
        # Opened by name, it would have a second position in its file, and write over itself. Python's own stream
        # may be unbuffered, and then leaves it unsaid if a write falls short.
        with os.fdopen(descriptor, "wb", closefd=False) as standard:
            yield standard
        return
    check_file(path)
    with naming_full_disk(path), together(group) as group:
        if is_replaced := _can_be_replaced(path):
            path = path.resolve()
            for leftover in leftovers(path.parent, path):
                leftover.unlink(missing_ok=True)
            path = group.setdefault(path, path.with_name(scratch_name(path)))
        with path.open("wb" if is_replaced else "ab", _BUFFER) as stream:
            yield cast(BinaryIO, stream)


def check_file(path: Path) -> None:
    """Raise unless this file can be written."""
    if path.is_dir():
        raise InputError(f"{path}: this is a directory, and the output is one file; name the file")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no directory {path.parent} to write it in")
    if _can_be_replaced(path):
        check_directory(path.resolve().parent)


def check_directory(path: Path) -> None:
    """Raise unless files can be written in this directory, once it is made."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: this is a file, and the output needs a directory; choose another name")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: there is no permission to write here; choose another output")


def _can_be_replaced(path: Path) -> bool:
    """A named pipe or a device must be written to. So must /dev/stdout, even if it leads to a file."""
    is_stream = str(path) == "-" or str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")
    return (path.is_file() or not path.exists()) and not is_stream
