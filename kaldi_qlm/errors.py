"""The errors that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or a setting is at fault. The message names the place, the cause and the remedy."""


class EmptyLatticeError(InputError):
    """The lattice has no path."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
