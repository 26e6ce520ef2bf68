"""Numbers in text, for the kernels that read and write large text files.

A text is an array of bytes. One that is read must end with a newline, at which every loop here stops. Readers
give the position behind what they read, which is `at` if they found nothing; so do writers.
"""

import math
from functools import reduce

import numpy as np

from kaldi_qlm.jit import kernel

TAB, NEWLINE, RETURN, SPACE, PLUS, COMMA, MINUS, POINT, ZERO, UNDERSCORE = b"\t\n\r +,-.0_"
_A, _E, _Z, _LOWER_CASE = *b"aez", 32
# No number that is written is longer.
MOST_CHARACTERS = 16

# Words, as five bits for each letter. BadNumber is Kaldi's NaN.
_INF, _INFINITY, _NAN, _BAD_NUMBER = (
    reduce(lambda code, letter: 32 * code + letter % 32, word, 0)
    for word in (b"inf", b"infinity", b"nan", b"badnumber")
)
_WORDS = np.frombuffer(b"InfinityBadNumber", np.uint8)


@kernel
def is_space(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= RETURN


@kernel
def skip_blanks(text: np.ndarray, at: int) -> int:
    """Within the line."""
    while is_space(text[at]) and text[at] != NEWLINE:
        at += 1
    return at


@kernel
def read_integer(text: np.ndarray, at: int) -> tuple[int, int]:
    """From 0 to 2^31 - 2."""
    value, end = 0, at
    while ZERO <= text[end] <= ZERO + 9:
        value, end = 10 * value + text[end] - ZERO, end + 1
        if value >= 2**31 - 1:
            return 0, at
    return value, end


@kernel
def read_float(text: np.ndarray, at: int) -> tuple[float, int]:
    sign, end = _read_sign(text, at)
    word = 0
    while _A <= text[end] | _LOWER_CASE <= _Z and word < 2**50:
        word, end = 32 * word + text[end] % 32, end + 1
    if word == _INF or word == _INFINITY:  # noqa: SIM109
        return sign * math.inf, end
    if word:
        return math.nan, end if word == _NAN or word == _BAD_NUMBER else at  # noqa: SIM109

    digits, mantissa, exponent, behind_point = 0, 0, 0, False
    while ZERO <= text[end] <= ZERO + 9 or (text[end] == POINT and not behind_point):
        if text[end] == POINT:
            behind_point = True
        elif mantissa < 10**17:
            digits, mantissa, exponent = digits + 1, 10 * mantissa + text[end] - ZERO, exponent - behind_point
        elif not behind_point:
            exponent += 1
        end += 1
    if text[end] | _LOWER_CASE == _E:
        direction, start = _read_sign(text, end + 1)
        power, end = read_integer(text, start)
        digits, exponent = digits * (end > start), exponent + direction * power
    return sign * _shifted(float(mantissa), exponent) if mantissa else 0.0, end if digits else at


@kernel
def write_integer(text: np.ndarray, at: int, value: int, width: int) -> int:
    """With zeros in front, up to `width`."""
    text[at] = MINUS
    at, value = at + (value < 0), max(value, -value)
    length, rest = 1, value // 10
    while rest or length < width:
        length, rest = length + 1, rest // 10
    for place in range(at + length - 1, at - 1, -1):
        text[place], value = ZERO + value % 10, value // 10
    return at + length


@kernel
def write_float(text: np.ndarray, at: int, value: float) -> int:
    """A float32, in as few digits as read back to the same value."""
    text[at], size = MINUS, abs(np.float64(value))
    at += value < 0
    if not size < math.inf:
        for letter in _WORDS[:8] if size == math.inf else _WORDS[8:]:
            text[at], at = letter, at + 1
        return at
    places = 5 - math.floor(math.log10(size)) if size else 0
    while np.float32(_shifted(np.rint(_shifted(size, places)), -places)) != size:
        places += 1
    digits = int(np.rint(_shifted(size, places)))
    while places > 0 and digits % 10 == 0:
        digits, places = digits // 10, places - 1
    if not 0 <= places <= 12:
        at = write_integer(text, at, digits, 1)
        text[at] = _E
        return write_integer(text, at + 1, -places, 1)
    at = write_integer(text, at, digits // 10**places, 1)
    text[at] = POINT
    return write_integer(text, at + 1, digits % 10**places, places) if places else at


@kernel
def _read_sign(text: np.ndarray, at: int) -> tuple[int, int]:
    return -1 if text[at] == MINUS else 1, at + (text[at] == MINUS or text[at] == PLUS)


@kernel
def _shifted(value: float, places: int) -> float:
    """Dividing by a power of ten is exact where multiplying by its inverse is not."""
    return value * 10.0**places if places >= 0 else value / 10.0**-places
