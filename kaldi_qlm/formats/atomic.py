"""Outputs that appear only when they are complete."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kaldi_qlm.errors import InputError


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        # /dev/null or a named pipe must be written to, never replaced.
        with path.open("wb") as stream:
            yield stream
        return
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no directory {path.parent} to write it in")
    path = path.resolve()
    partial = _partial(path.parent, path.name)
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_directory(path: Path, marker: str, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """A scratch directory whose files become those of `path` if the block ends well.

    `marker` is the file without which readers refuse the directory. In one that exists already it is
    removed first and written last. Files that match `outdated` go too; all others stay.
    """
    check_directory(path)
    staging = _partial(path if path.exists() else path.parent, path.name)
    staging.mkdir(parents=True, exist_ok=True)
    try:
        yield staging
        if not path.exists():
            staging.rename(path)
            return
        for pattern in (marker, *outdated):
            for old in path.glob(pattern):
                old.unlink(missing_ok=True)
        for new in sorted(staging.iterdir(), key=lambda file: file.name == marker):
            new.replace(path / new.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def check_directory(path: Path) -> None:
    """Raise unless files can be written in this directory, once it is made."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: this is a file, and the output needs a directory; choose another name")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: there is no permission to write here; choose another output")


def _partial(directory: Path, name: str) -> Path:
    return directory / f".{name}.{os.getpid()}.partial"
