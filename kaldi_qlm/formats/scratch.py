"""Where unfinished outputs lie, and what keeps a fault from leaving them there."""

import errno
import glob
import os
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def scratch_name(output: Path, kind: str = "partial") -> str:
    return f"{_prefix(output)}{os.getpid()}.{kind}"


def leftovers(directory: Path, output: Path, kind: str = "partial") -> list[Path]:
    """What killed runs left here for this output. Another host's runs may still be alive, and are left alone."""
    found = directory.glob(f"{glob.escape(_prefix(output))}*.{kind}")
    return [path for path in found if (owner := path.suffixes[-2][1:]).isdecimal() and _has_ended(int(owner))]


@contextmanager
def naming_full_disk(place: str | Path) -> Iterator[None]:
    """A full disk is reported without a file's name, or with a scratch file's. Name this place instead."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and (not error.filename or ".partial" in str(error.filename)):
            error.filename, error.filename2 = str(place), None
        raise


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Ctrl-C and SIGTERM wait until the block has ended."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    held = [number for number in (signal.SIGINT, signal.SIGTERM) if is_main and signal.getsignal(number) is not None]
    handlers = [signal.signal(number, lambda number, _: caught.append(number)) for number in held]
    try:
        yield
    finally:
        for number, handler in zip(held, handlers, strict=True):
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _prefix(output: Path) -> str:
    return f".{output.name}.{platform.node()}."


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)
    except PermissionError:
        return False
    except (ProcessLookupError, OverflowError):
        return True
    # In a container, every run may get the same number.
    return process == os.getpid()
