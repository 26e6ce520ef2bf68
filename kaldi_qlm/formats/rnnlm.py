"""The model file of Mikolov's rnnlm 0.3e, in text or binary."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.cursor import lone_returns
from kaldi_qlm.formats.streams import open_input

_VERSION = 10
_MOST_DIRECT_ORDER = 20


@dataclass(frozen=True)
class RnnlmFile:
    """Word 0 is </s>. Each matrix has a row for each unit that it leads to."""

    words: list[str]
    classes: np.ndarray
    # From the previous word, then from the hidden layer.
    hidden: np.ndarray
    # Has no rows if there is no compression layer.
    compression: np.ndarray
    # To the words, then to the classes.
    output: np.ndarray
    direct: np.ndarray
    direct_order: int


def is_rnnlm_file(path: Path) -> bool:
    with open_input(path) as stream:
        return stream.read(8) == b"version:"


def read_rnnlm(path: Path) -> RnnlmFile:
    with open_input(path) as stream:
        content = stream.read()
    try:
        return _decode(content)
    except KeyError as error:
        raise InputError(f"{path}: the rnnlm file has no line '{error.args[0].decode()}'") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: the rnnlm file cannot be read: {error}") from None


def _decode(data: bytes) -> RnnlmFile:
    if not (title := re.search(rb"\nVocabulary:[ \t\r]*\n", data)):
        raise lone_returns() if b"\rVocabulary:" in data else KeyError(b"Vocabulary:")
    head, body = data[: title.start()], data[title.end() :]
    header = {b" ".join(name.split()): value for name, value in re.findall(rb"([^\n:]+):[ \t]*(\S+)", head)}
    names = (b"hidden layer size", b"compression layer size", b"vocabulary size", b"class size", b"direct connections")
    hidden, compressed, size, num_classes, direct = (int(header[name]) for name in names)
    direct_order = int(header[b"direct order"]) if direct else 0
    if int(header[b"version"]) != _VERSION:
        raise ValueError(f"its version is {int(header[b'version'])}, and only {_VERSION} is known")
    if (
        min(hidden, size, num_classes) < 1
        or compressed < 0
        or direct == 1
        or not 0 <= direct_order <= _MOST_DIRECT_ORDER
    ):
        raise ValueError("its sizes are impossible")

    *lines, body = body.split(b"\n", size)
    words, classes = zip(*((word.decode(), int(group)) for _, _, word, group in map(bytes.split, lines)), strict=True)
    if words[0] != "</s>" or classes[0] < 0 or classes[-1] >= num_classes or sorted(classes) != list(classes):
        raise ValueError("its vocabulary does not start with </s>, or is not sorted by class")

    if int(header[b"file format"]) == 0:
        numbers = np.array(re.sub(rb"\n[A-Z][^\n]*:", b"", b"\n" + body).split(), np.float32)
    else:
        numbers = np.frombuffer(body, "<f4", len(body) // 4)
    # The file starts with the last activations of training, which scoring resets.
    shapes = [(1, hidden), (hidden, size + hidden), (compressed, hidden), (size + num_classes, compressed or hidden)]
    sizes = [rows * columns for rows, columns in shapes]
    if len(numbers) != sum(sizes) + direct or not np.isfinite(numbers).all():
        raise ValueError(f"{sum(sizes) + direct} finite weights were expected, and it has {len(numbers)}")
    *parts, direct_weights = np.split(numbers, np.cumsum(sizes))
    _, to_hidden, to_compressed, to_output = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
    return RnnlmFile(list(words), np.array(classes), to_hidden, to_compressed, to_output, direct_weights, direct_order)
