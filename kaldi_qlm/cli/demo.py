import shlex
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument

from kaldi_qlm.cli import rescore, train
from kaldi_qlm.cli.output import note, print_table
from kaldi_qlm.cli.parameters import ModeChoice, make_grader
from kaldi_qlm.errors import InputError
from kaldi_qlm.recipe import DEMO

_SIZE = 16


def command(
    directory: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Keep the files here, to try other commands on them.")
    ] = None,
) -> None:
    """Train a QLM, rescore some lattices, and print the error rate before and after."""
    from kaldi_qlm.recipe.install import copy_files

    print(
        "The speech in this demo is synthetic: flite's voices with noise, decoded by Kaldi's TIMIT recipe.", flush=True
    )
    with ExitStack() as stack:
        place = directory or Path(stack.enter_context(TemporaryDirectory()))
        if place.is_dir() and any(place.iterdir()) and not (place / "decode_test").is_dir():
            raise InputError(f"{place}: the directory has other files in it; name a new or an empty one")
        copy_files(DEMO, place, overwrite=False, remedy="name a new or an empty directory")
        stack.enter_context(chdir(place))
        note(f"\n$ kaldi-qlm train qlm train.txt qlm --dev dev.txt --size {_SIZE}")
        train.command("qlm", "train.txt", Path("qlm"), dev="dev.txt", size=_SIZE)
        for part in ("dev", "test"):
            note(f"\n$ kaldi-qlm rescore lang qlm decode_{part} decode_{part}_qlm")
            rescore.command(Path("lang"), Path("qlm"), f"decode_{part}", f"decode_{part}_qlm")
        _print_error_rates()
    if directory:
        print(f"\nNext, try:  cd {shlex.quote(str(directory))} && kaldi-qlm show lang decode_test --model qlm")


def _print_error_rates() -> None:
    from kaldi_qlm.evaluation.evaluate import evaluate

    dev, test = (
        make_grader(Path("lang"), f"{part}.txt", None, None, None, ModeChoice.strict) for part in ("dev", "test")
    )
    rows: list[tuple] = [("synthetic test set", "phone error rate", "errors", "LM weight, picked on dev")]
    for name, suffix in ("before: the bigram", ""), ("after: with the QLM", "_qlm"):
        best = evaluate(test, f"decode_test{suffix}", [evaluate(dev, f"decode_dev{suffix}").best.lmwt]).best
        rows.append((name, f"{best.counts.error_rate:.2f}%", f"{best.counts.errors} / {best.counts.tokens}", best.lmwt))
    print()
    print_table(rows, left=[0])
