"""Reading records of unknown length from a stream that cannot seek."""

import codecs
import io
import re
import struct
from typing import BinaryIO, cast

from kaldi_qlm import limits
from kaldi_qlm.errors import InputError

_KEY = re.compile(rb"\s*(\S+)(?=\s)")
_LONGEST_KEY = 4096
_CHUNK = 1 << 17


class Cursor:
    """A window on a stream: `data[position:]` has been read and not yet used.

    Memory grows only with the bytes that really arrive, never with a count that a file claims.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.data = b""
        self.position = 0
        self._stream = cast(io.BufferedIOBase, stream)

    def read_more(self) -> bool:
        """At least double the window, so that scanning a long record afresh stays linear."""
        pieces = [self.data[self.position :]]
        limits.RECORD.check(len(pieces[0]))
        wanted = max(min(len(pieces[0]), limits.RECORD.most - len(pieces[0])), 1)
        # Single reads give what has arrived, so a pipe is not waited for and a fault shows at its own record.
        while wanted > 0 and (piece := self._stream.read1(max(wanted, _CHUNK))):
            pieces.append(piece)
            wanted -= len(piece)
        self.data, self.position = b"".join(pieces), 0
        return len(pieces) > 1

    def peek(self, count: int) -> bytes:
        while len(self.data) - self.position < count and self.read_more():
            pass
        return self.data[self.position : self.position + count]

    def take(self, count: int) -> bytes:
        limits.RECORD.check(count)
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
        """What is left, once `take_through` has met the end of the stream."""
        return self.take(len(self.data) - self.position)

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


def lone_returns() -> InputError:
    return InputError(r"its lines end in a carriage return alone; convert them with tr '\r' '\n'")
