from typing import Annotated

from typer import Option

from kaldi_qlm.cli import parameters as p


def command(
    model: p.Model,
    count: Annotated[int, Option(min=1, help="How many sentences.")] = 10,
    longest: Annotated[int, Option(min=1, help="Cut a sentence at this many symbols.")] = 1000,
    seed: p.Seed = 0,
    device: p.Device = p.DeviceChoice.cpu,
) -> None:
    """Print sentences drawn from a model, one on each line."""
    from kaldi_qlm.models.loading import load_language_model
    from kaldi_qlm.models.sampling import sample

    for sentence in sample(load_language_model(model, device), count, seed, longest):
        print(*sentence)
