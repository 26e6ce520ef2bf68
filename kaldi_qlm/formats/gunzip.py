"""Unpacking gzip up to the very byte where it breaks, so that an error can name the record there.

isal's own file reader drops what it had unpacked when it meets the fault.
"""

import io
from typing import Any

from isal import isal_zlib

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 31
_CHUNK = 1 << 15


class GzipError(Exception):
    pass


class Gunzipper(io.RawIOBase):
    """Reads any number of gzip members, one after another."""

    def __init__(self, packed: io.BufferedReader) -> None:
        self._packed = packed
        self._member = isal_zlib.decompressobj(_GZIP_WINDOW_BITS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            packed = packed or self._packed.read1(_CHUNK)
            if self._member.eof:
                if not packed:
                    return 0
                self._member = isal_zlib.decompressobj(_GZIP_WINDOW_BITS)
            try:
                unpacked = self._member.decompress(packed, len(buffer))
            except isal_zlib.error as error:  # type: ignore[misc]
                raise GzipError(f"the gzip data is damaged ({error})") from None
            if unpacked:
                buffer[: len(unpacked)] = unpacked
                return len(unpacked)
            if not packed and not self._member.eof:
                raise GzipError("the gzip data is cut off; the job that wrote it may have failed, so run that again")
