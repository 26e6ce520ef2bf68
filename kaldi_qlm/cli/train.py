import math
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, progress_bar
from kaldi_qlm.training.settings import DEFAULTS, settings_for

if TYPE_CHECKING:
    from kaldi_qlm.training.loop import Epoch


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


def _defaults(setting: str) -> str:
    return "[default: " + ", ".join(f"{kind} {getattr(values, setting):g}" for kind, values in DEFAULTS.items()) + "]"


def command(
    kind: Annotated[str, Argument(metavar="KIND", help=", ".join(DEFAULTS))],
    text: p.Text,
    model: Annotated[Path, Argument(metavar="MODEL", help="The directory to save the model in.")],
    dev: Annotated[
        str | None, Option(metavar="TEXT", help="Stop early by this text. [default: some of TEXT, held out]")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32)] = 0,
    no_keys: p.NoKeys = False,
    size: Annotated[int | None, Option(help=f"The QLM's D, or the hidden layer. {_defaults('size')}")] = None,
    epochs: Annotated[int | None, Option(help=f"At most this many. {_defaults('epochs')}")] = None,
    patience: Annotated[int | None, Option(help=f"Epochs to wait for a gain. {_defaults('patience')}")] = None,
    batch_size: Annotated[int | None, Option(help=f"Sentences in a step. {_defaults('batch_size')}")] = None,
    learning_rate: Annotated[float | None, Option(help=_defaults("learning_rate"))] = None,
    dropout: Annotated[float | None, Option(help=_defaults("dropout"))] = None,
    device: Annotated[Device | None, Option(help="[default: cuda if there is one]")] = None,
) -> None:
    """Train a language model on a text."""
    from kaldi_qlm.corpora.manifests import read_text
    from kaldi_qlm.formats.atomic import check_directory

    changes: dict = {"size": size, "epochs": epochs, "patience": patience, "batch_size": batch_size}
    changes |= {"learning_rate": learning_rate, "dropout": dropout}
    # Mistakes should show before torch loads, and long before there is a model to lose.
    settings_for(kind, **changes)
    check_directory(model)
    sentences = [*read_text(text, not no_keys).values()]
    dev_sentences = [*read_text(dev, not no_keys).values()] if dev else None

    from kaldi_qlm.training.train import train

    with progress_bar("preparing", total=1) as update:
        training = train(kind, sentences, dev_sentences, seed, device, _Display(update), **changes)
    training.save(model)
    best, judge = training.best, "dev" if dev else "held-out"
    print(f"{model}: {kind} from epoch {best.number}, {judge} perplexity {math.exp(best.dev_loss):.2f}")


class _Display:
    def __init__(self, update: Callable[..., None]) -> None:
        self._update = update

    def step(self, epoch: int, share_done: float) -> None:
        self._update(description=f"epoch {epoch}", completed=share_done)

    def epoch(self, epoch: "Epoch") -> None:
        training, dev = math.exp(min(epoch.training_loss, 99)), math.exp(min(epoch.dev_loss, 99))
        note(f"epoch {epoch.number:2}  perplexity: training {training:.2f}, dev {dev:.2f}  ({epoch.seconds:.0f} s)")
