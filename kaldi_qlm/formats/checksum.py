"""Telling one language model from another, whatever their paths."""

import zlib
from pathlib import Path

# Enough to reach the numbers of any model, and quick beside a G.carpa of gigabytes.
_BYTES = 1 << 22


def checksum_of(model: str | Path) -> str | None:
    """Of a file, or of a model directory's weights. None if there is no such file, as for a pipe."""
    path = Path(model)
    if not (file := next(filter(Path.is_file, (path, path / "weights.safetensors", path / "rnnlm")), None)):
        return None
    with file.open("rb") as stream:
        return f"{file.stat().st_size}-{zlib.crc32(stream.read(_BYTES)):08x}"
