from pathlib import Path
from typing import Annotated

from typer import Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.errors import located


def command(
    model: p.Model,
    text: p.Text,
    no_keys: p.NoKeys = False,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the costs here, whole or not at all.")] = None,
    jobs: p.Jobs = None,
    device: p.Device = p.DeviceChoice.cpu,
) -> None:
    """Print each sentence's key and its cost: -ln P, with the end of sentence."""
    from kaldi_qlm.corpora.manifests import read_text
    from kaldi_qlm.formats.overwriting import check_result_file
    from kaldi_qlm.formats.streams import open_output
    from kaldi_qlm.models.loading import load_model
    from kaldi_qlm.models.scoring import score

    check_result_file(output, [model, text])
    loaded = load_model(model, device)
    sentences = read_text(text, not no_keys, loaded.vocabulary)
    with located(text):
        costs = score(loaded, sentences, jobs)
    with open_output(output or "-") as stream:
        stream.write("".join(f"{key} {cost:.5f}\n" for key, cost in costs.items()).encode())
