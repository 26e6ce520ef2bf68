"""The `kaldi-qlm` command. Each subcommand is a module with a `command` function, which imports its work."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress

from kaldi_qlm import __version__
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.scratch import naming_full_disk

COMMANDS = (
    "demo",
    "train",
    "ppl",
    "score",
    "sample",
    "rescore",
    "gather",
    "evaluate",
    "tune",
    "compare",
    "show",
    "augment",
    "match",
    "install",
    "prepare-timit",
)


def main() -> None:
    # Importing numba makes many objects and no garbage; looking for some would take a tenth of a second.
    gc.set_threshold(1_000_000)
    # Leave as on Ctrl-C, so that partial outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # UTF-8 whatever the locale, and buffered whatever PYTHONUNBUFFERED says, or a short write would go unnoticed.
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", errors="surrogateescape", closefd=False)
    status = run(sys.argv[1:])
    if status:
        # What could not be written would be tried again at exit, and fail with a second message.
        with suppress(OSError):
            sys.stdout.close()
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit status."""
    import typer

    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    @app.callback(invoke_without_command=True)
    def top(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Rescore Kaldi lattices and N-best lists with a quantum language model, or any other."""
        if version:
            print(__version__)

    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        command = importlib.import_module(f"kaldi_qlm.cli.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, short_help=command.__doc__)(command)
    try:
        with naming_full_disk("the standard output"):
            try:
                app(list(arguments), prog_name="kaldi-qlm")
            finally:
                sys.stdout.flush()
    except SystemExit as exit:
        return int(exit.code or 0)
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
    except (MemoryError, RuntimeError) as error:
        # torch has no class of its own for this on the CPU.
        if not (isinstance(error, MemoryError | BrokenExecutor) or "to allocate" in str(error)):
            raise
        return _fail("memory ran out, or a worker was killed; lower --nbest, --beam, --size or --jobs")
    except SystemError as error:
        if not _is_interruption(error):
            raise
        return 128 + signal.SIGINT
    return 0


def _is_interruption(error: BaseException | None) -> bool:
    """A signal that arrives while a numba kernel returns comes out wrapped in SystemErrors."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt | SystemExit) or _is_interruption(error.__cause__)
    )


def _fail(message: str) -> int:
    print(f"kaldi-qlm: error: {message}", file=sys.stderr)
    return 1
