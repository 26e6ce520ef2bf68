from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, print_json
from kaldi_qlm.errors import located


def command(
    model: p.Model,
    text: p.Text,
    also: Annotated[
        list[Path] | None, Option(metavar="MODEL", help="Interpolate linearly with this; may be repeated.")
    ] = None,
    weight: Annotated[
        list[float] | None, Option(help="Each model's share in that; once for each. [default: equal]")
    ] = None,
    carry_state: p.CarryState = False,
    no_keys: p.NoKeys = False,
    json: p.Json = False,
    jobs: p.Jobs = None,
    device: p.Device = p.DeviceChoice.cpu,
) -> None:
    """Print a model's perplexity on a text."""
    from kaldi_qlm.corpora.manifests import read_text
    from kaldi_qlm.models.loading import load_language_model
    from kaldi_qlm.models.mixture import Mixture
    from kaldi_qlm.models.perplexity import perplexity

    models = [load_language_model(path, device) for path in (model, *(also or []))]
    loaded = Mixture(models, weight) if also or weight else models[0]
    sentences = read_text(text, not no_keys, loaded.vocabulary)
    with located(text):
        result = perplexity(loaded, sentences.values(), jobs, carry_state)
    if result.oovs:
        example = next(symbol for line in sentences.values() for symbol in line if symbol not in loaded.vocabulary)
        treatment = f"scored as {loaded.vocabulary.unknown}" if loaded.vocabulary.unknown else "left out"
        note(f"Symbols that the model lacks, such as '{example}', were {treatment}: {result.oovs} tokens.")
    if json:
        print_json(asdict(result))
        return
    print(f"{result.sentences} sentences, {result.tokens} tokens, {result.oovs} OOVs")
    print(f"perplexity {result.perplexity:.2f}")
    print(f"  with the end of sentence scored but not counted: {result.perplexity_end_uncounted:.2f}")
    print(f"  without an end of sentence: {result.perplexity_without_end:.2f}")
