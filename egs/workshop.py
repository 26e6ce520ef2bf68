"""What the recipes' scripts share: commands that are run only once, and tables. It is linked into each recipe."""

import shlex
import sys
from contextlib import redirect_stdout

from kaldi_qlm.cli import run


class Workshop:
    def __init__(self, work):
        self.work = work

    def make(self, name, command_for):
        """Run the kaldi-qlm command that makes `name`, unless the same one has ended well before."""
        path, receipt = self.work / name, self.work / "done" / name.replace("/", ".")
        command = [*map(str, command_for(path))]
        if not (path.exists() and receipt.exists() and receipt.read_text() == shlex.join(command)):
            print("kaldi-qlm", shlex.join(command), file=sys.stderr, flush=True)
            for directory in (path.parent, receipt.parent):
                directory.mkdir(parents=True, exist_ok=True)
            # What was made from the old output is out of date too.
            for other in receipt.parent.iterdir():
                if other == receipt or str(path) in shlex.split(other.read_text()):
                    other.unlink()
            with redirect_stdout(sys.stderr):
                if status := run(command):
                    sys.exit(status)
            receipt.write_text(shlex.join(command))
        return path


def markdown(rows):
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else str(cell or "") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)
