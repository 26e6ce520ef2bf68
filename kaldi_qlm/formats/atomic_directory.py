"""Replacing our files in a directory all at once, and leaving the user's own where they are."""

import ctypes
import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatch
from pathlib import Path

from kaldi_qlm.formats.atomic import check_directory
from kaldi_qlm.formats.scratch import leftovers, naming_full_disk, scratch_name, signals_deferred

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def atomic_directory(path: Path, ours: Sequence[str], only: Sequence[str] = ()) -> Iterator[Path]:
    """A scratch directory whose files, if the block ends well, take the place of those in `path` that match `ours`.

    The last of `ours` is the file without which readers refuse the directory. Where other jobs may be writing too,
    `only` names the old files that go, that one first; no others are hidden or removed.
    """
    check_directory(path)
    with naming_full_disk(path):
        path = path.resolve()
        _clear_up_after_kills(path, ours)
        staging = (path if path.exists() else path.parent) / scratch_name(path)
        try:
            staging.mkdir(parents=True, exist_ok=True)
            yield staging
            with signals_deferred():
                if _moved_whole(staging, path):
                    return
                staging = staging.rename(path / staging.name)
                # The directory that we work in may be a whole recipe, which must not vanish even for a moment.
                in_sight = only or Path.cwd().is_relative_to(path)
                with nullcontext(path) if in_sight else _behind_a_copy(path, staging, ours) as directory:
                    _replace_files(directory, directory / staging.name, only or ours[::-1], ours)
        finally:
            with signals_deferred():
                shutil.rmtree(staging, ignore_errors=True)


def _moved_whole(staging: Path, path: Path) -> bool:
    """False if `path` exists, even if another job has only just made it."""
    try:
        return not path.exists() and bool(staging.rename(path))
    except OSError:
        if not path.is_dir():
            raise
        return False


def _replace_files(directory: Path, staging: Path, going: Sequence[str], coming: Sequence[str]) -> None:
    """The file that readers need is missing from the first step to the last."""
    for pattern in going:
        for old in directory.glob(pattern):
            old.unlink(missing_ok=True)
    for pattern in coming:
        for new in [*staging.glob(pattern)]:
            new.replace(directory / new.name)


@contextmanager
def _behind_a_copy(path: Path, staging: Path, ours: Sequence[str]) -> Iterator[Path]:
    """Gives the directory, moved aside while links to the new files stand in its place.

    Only Linux's local file systems can swap two directories. Elsewhere, and at a mount point, it stays in sight.
    """
    aside = path.with_name(scratch_name(path, "aside"))
    try:
        if _swapped_for_links(path, staging, aside):
            yield aside
            _exchange(aside, path)
        else:
            yield path
    finally:
        _dissolve(aside, path, ours)


def _swapped_for_links(path: Path, staging: Path, aside: Path) -> bool:
    try:
        shutil.copytree(staging, aside, copy_function=os.link)
        _exchange(aside, path)
    except OSError:
        return False
    return True


def _exchange(one: Path, other: Path) -> None:
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if not rename or rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        number = ctypes.get_errno() if rename else errno.ENOSYS
        raise OSError(number, os.strerror(number), str(other))


def _dissolve(aside: Path, path: Path, ours: Sequence[str]) -> None:
    """Remove what is ours. Anything else goes back to `path`, unless its name has been taken since."""
    for entry in [*aside.iterdir()] if aside.is_dir() else []:
        if any(fnmatch(entry.name, pattern) for pattern in ours):
            entry.unlink()
        elif not os.path.lexists(path / entry.name):
            path.mkdir(exist_ok=True)
            entry.rename(path / entry.name)
    if aside.is_dir() and not any(aside.iterdir()):
        aside.rmdir()


def _clear_up_after_kills(path: Path, ours: Sequence[str]) -> None:
    for aside in leftovers(path.parent, path, "aside"):
        _dissolve(aside, path, ours)
    for staging in leftovers(path, path) + leftovers(path.parent, path):
        shutil.rmtree(staging, ignore_errors=True)
