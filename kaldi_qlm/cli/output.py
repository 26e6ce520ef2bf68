"""Results go to stdout; notes and progress go to stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kaldi_qlm.training.loop import Epoch

# What Kaldi's scoring scripts leave in a decode directory.
_SCORES = "[wc]er_[0-9]*", "score_[0-9]*", "scoring_kaldi"


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def note_caveats(output: str | Path, missing_files: Iterable[str], unchanged: Iterable[str]) -> None:
    """What the user must know of a decode that has just been written."""
    for file in missing_files:
        note(f"missing: {file}")
    for reason in unchanged:
        note(f"unchanged: {reason}")
    # Unlike Path's own, this glob takes any specifier for a directory that does not exist.
    if any(glob(pattern, root_dir=output) for pattern in _SCORES):  # noqa: PTH207
        note(f"The scores in {output} are those of its earlier lattices; score it again.")


def print_json(content: object) -> None:
    print(json.dumps(content, indent=1))


def print_table(rows: Sequence[Sequence[object]], left: Sequence[int] = ()) -> None:
    """Columns are set flush right, but for those in `left`."""
    cells = [[*map(str, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(widths[at]) if at in left else cell.rjust(widths[at]) for at, cell in enumerate(row))
        print("  ".join(padded).rstrip())


@contextmanager
def progress_bar(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Gives a function that takes the fields of rich's `Progress.update`. Shows nothing in a log file."""
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    count = TextColumn("{task.percentage:3.0f}%" if total else "{task.completed:.0f} utterances")
    columns = TextColumn("{task.description}"), BarColumn(), count, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda **fields: progress.update(task, **fields)


@contextmanager
def training_display(
    describe: Callable[[float], str], describe_training: Callable[[float], str] = "training loss {:.4f}".format
) -> Iterator["TrainingDisplay"]:
    """An observer for the training loop. The two functions put a dev loss and a training loss into words."""
    with progress_bar("preparing", total=1) as update:
        yield TrainingDisplay(update, describe, describe_training)


@dataclass(frozen=True)
class TrainingDisplay:
    update: Callable[..., None]
    describe: Callable[[float], str]
    describe_training: Callable[[float], str]

    def step(self, epoch: int, share_done: float) -> None:
        self.update(description=f"epoch {epoch}", completed=share_done)

    def epoch(self, epoch: "Epoch") -> None:
        figures = f"{self.describe_training(epoch.training_loss)}, {self.describe(epoch.dev_loss)}"
        note(f"epoch {epoch.number:2}  {figures}  ({epoch.seconds:.0f} s)")
