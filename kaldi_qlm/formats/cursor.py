"""Reading records of unknown length from a stream that cannot seek."""

import codecs
import re
import struct
from typing import BinaryIO

from kaldi_qlm.errors import InputError

_KEY = re.compile(rb"\s*(\S+)(?=\s)")
_LONGEST_KEY = 4096


class Cursor:
    """A window on a stream: `data[position:]` has been read and not yet used.

    Memory grows only with the bytes that really arrive, never with a count that a file claims.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.data = b""
        self.position = 0
        self._stream = stream
        self._chunk = 1 << 13

    def read_more(self) -> bool:
        """At least double the window, so that scanning a long record afresh stays linear."""
        unused = self.data[self.position :]
        self._chunk = min(2 * self._chunk, 1 << 20)
        more = self._stream.read(max(self._chunk, len(unused)))
        self.data, self.position = unused + more, 0
        return bool(more)

    def peek(self, count: int) -> bytes:
        while len(self.data) - self.position < count and self.read_more():
            pass
        return self.data[self.position : self.position + count]

    def take(self, count: int) -> bytes:
        taken = self.peek(count)
        if len(taken) != count:
            raise cut_off()
        self.position += count
        return taken

    def unpack(self, layout: str) -> tuple:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def take_through(self, ending: re.Pattern[bytes]) -> bytes | None:
        """Everything up to the end of the next match; None if the stream ends without one."""
        while not (match := ending.search(self.data, self.position)):
            if not self.read_more():
                return None
        return self.take(match.end() - self.position)

    def take_rest(self) -> bytes:
        rest = self.data[self.position :] + self._stream.read()
        self.data, self.position = b"", 0
        return rest

    def take_key(self) -> str | None:
        """The key of an archive's next record, or None at its end."""
        if self.peek(3) == codecs.BOM_UTF8:
            self.position += 3
        while not (match := _KEY.match(self.data, self.position)):
            if len(self.data[self.position :].strip()) > _LONGEST_KEY:
                raise InputError("this is not a Kaldi archive: no key comes next")
            if not self.read_more():
                if self.data.strip():
                    raise cut_off()
                return None
        # A space or a tab belongs to the key; a newline already belongs to the record.
        self.position = match.end() + (self.data[match.end()] in b" \t")
        try:
            if b"\0" not in match[1]:
                return match[1].decode()
        except UnicodeDecodeError:
            pass
        raise InputError("this is not a Kaldi archive: the next key is not UTF-8 text")


def cut_off() -> InputError:
    return InputError("the data is cut off; the job that wrote it may have failed, so run that again")
