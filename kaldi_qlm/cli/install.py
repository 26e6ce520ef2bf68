from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kaldi_qlm.cli.output import note


def command(
    recipe: Annotated[Path, Argument(metavar="RECIPE_DIR", help="A Kaldi recipe, such as egs/timit/s5.")],
    force: Annotated[bool, Option("--force", help="Replace scripts of the same names that differ.")] = False,
) -> None:
    """Put the rescoring scripts into a Kaldi recipe's local/."""
    from kaldi_qlm.recipe.install import install_scripts

    for script in install_scripts(recipe, force):
        print(script)
    note('In run.sh, add behind the last decode (and before any "exit 0"):  local/run_qlm.sh --cmd "$decode_cmd"')
