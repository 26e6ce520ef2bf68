from pathlib import Path
from typing import Annotated

from typer import Argument


def command(
    corpus: Annotated[Path, Argument(metavar="TIMIT", help="The directory with TRAIN and TEST, in either case.")],
    output: Annotated[Path, Argument(metavar="OUT", help="Gets train/, dev/, test/ and the phone map.")],
) -> None:
    """Make TIMIT's phone transcripts and lhotse manifests, without Kaldi."""
    from kaldi_qlm.corpora.timit import prepare_timit

    for part, text in prepare_timit(corpus, output).items():
        print(f"{output / part}: {len(text)} utterances, {sum(map(len, text.values()))} phones")
