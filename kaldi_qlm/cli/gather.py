from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kaldi_qlm.cli.output import note_caveats


def command(
    parts: Annotated[list[Path], Argument(metavar="PART...", help="The output of each `rescore --job N`.")],
    output: Annotated[Path, Argument(metavar="OUT", help="The decode directory to write.")],
    force: Annotated[bool, Option("--force", help="Replace lattices in OUT that kaldi-qlm did not write.")] = False,
) -> None:
    """Join the jobs of a queue into one decode directory."""
    from kaldi_qlm.formats.decode_layout import gather
    from kaldi_qlm.formats.overwriting import refuse_overwriting

    refuse_overwriting(parts, [output])
    record = gather(parts, output, force)
    note_caveats(output, record["missing_files"], record["unchanged"].values())
