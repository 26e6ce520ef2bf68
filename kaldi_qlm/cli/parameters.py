"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kaldi_qlm.errors import InputError

if TYPE_CHECKING:
    from kaldi_qlm.evaluation.grader import Grader
    from kaldi_qlm.formats.decodes import Decode


class ModeChoice(StrEnum):
    strict = "strict"
    present = "present"
    all = "all"


class InputChoice(StrEnum):
    lattices = "lattices"
    nbest = "nbest"


class DeviceChoice(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


Lang = Annotated[Path, Argument(metavar="LANG", help="The directory with words.txt and the first pass's LM.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model directory, an ARPA file or an rnnlm directory.")]
Text = Annotated[str, Argument(metavar="TEXT", help="Kaldi's text (a key, then symbols), or a lhotse manifest.")]
DECODE_HELP = "A decode directory, a specifier such as ark:lat.1.gz, or an N-best list."
Source = Annotated[str, Argument(metavar="DECODE", help=DECODE_HELP)]

NoKeys = Annotated[bool, Option("--no-keys", help="The lines of the text have no keys.")]
Seed = Annotated[int, Option(min=0, max=2**32, help="Fixes all random choices.")]
CarryState = Annotated[
    bool, Option("--carry-state", help="lstm, rnn, tslm: start each sentence where the last one ended.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int | None, Option(min=1, help="Workers. [default: one for each core]")]
Device = Annotated[DeviceChoice, Option(help="Where the model does its arithmetic.")]
TrainingDevice = Annotated[DeviceChoice | None, Option(help="Where to train. [default: cuda if there is one]")]
Input = Annotated[InputChoice | None, Option("--input", help="What an archive holds, where its keys leave doubt.")]

Also = Annotated[list[Path] | None, Option("--also", metavar="MODEL", help="A further model; may be repeated.")]
Nbest = Annotated[int | None, Option(min=1, metavar="N", help="Rescore the N best paths only, as the paper does.")]
Beam = Annotated[float, Option(min=0, help="Histories this near the best are scored exactly. Wider is slower.")]
OldLm = Annotated[Path | None, Option(help="The LM in the lattices: G.fst, G.carpa or ARPA. [default: LANG's]")]
Phi = Annotated[bool, Option("--phi", help="The old LM came in by phi matching: steps/lmrescore.sh, modes 3 and 4.")]
TrustOldLm = Annotated[bool, Option("--trust-old-lm", help="Go on even if the old LM does not seem to be there.")]
Tuned = Annotated[Path | None, Option(metavar="FILE", help="Take the weights from this result of `tune`.")]

Map = Annotated[Path | None, Option("--map", metavar="FILE", help="Fold symbols, as phones.60-48-39.map does.")]
RefFilter = Annotated[str | None, Option(metavar="COMMAND", help="Filter the references, as local/wer_ref_filter.")]
HypFilter = Annotated[str | None, Option(metavar="COMMAND", help="Filter the hypotheses, as local/wer_hyp_filter.")]
Mode = Annotated[ModeChoice, Option(help="If the decode lacks utterances: refuse, score those present, or count all.")]
Mbr = Annotated[bool, Option("--mbr", help="Take the words with the fewest expected errors, not the best path.")]
Lmwts = Annotated[str | None, Option("--lmwt", metavar="L", help="LM weights: 9, 7:17 or 8,9.5,11. [default: 1:20]")]
Penalties = Annotated[
    str | None, Option("--penalty", metavar="P", help="Insertion penalties, as in 0,0.5,1. [default: 0]")
]


def numbers(text: str, option: str) -> list[float]:
    """Numbers and ranges of whole numbers, with commas between them."""
    values: list[float] = []
    try:
        for part in text.split(","):
            first, colon, last = part.partition(":")
            values += range(int(first), int(last) + 1)[:1001] if colon else [float(part)]
    except ValueError:
        values = []
    if not 0 < len(values) <= 1000:
        raise InputError(f"{option} {text}: a number, a list such as 8,9.5 or a short range such as 7:17 was expected")
    return [int(value) if value % 1 == 0 and abs(value) < 1e9 else value for value in values]


def sweep(lmwts: str | None, penalties: str | None, tuned: Path | None) -> tuple[list[float], list[float]]:
    """The LM weights and the penalties to score at."""
    from kaldi_qlm.evaluation.evaluate import LMWTS

    default_lmwts, default_penalties = list[float](LMWTS), [0.0]
    if tuned:
        from kaldi_qlm.rescoring.weighting import Weighting

        weighting = Weighting.read(tuned)
        default_lmwts, default_penalties = [weighting.lmwt], [weighting.penalty]
    return (
        numbers(lmwts, "--lmwt") if lmwts else default_lmwts,
        numbers(penalties, "--penalty") if penalties else default_penalties,
    )


def open_decode(location: str, holds: InputChoice | None, only_job: int | None = None) -> "Decode":
    from kaldi_qlm.formats.decodes import Decode

    return Decode(location, None if holds is None else holds == InputChoice.nbest, only_job)


def make_grader(
    lang: Path, text: str, folding: Path | None, ref_filter: str | None, hyp_filter: str | None, mode: ModeChoice
) -> "Grader":
    from kaldi_qlm.corpora.manifests import read_text
    from kaldi_qlm.evaluation.grader import Grader
    from kaldi_qlm.evaluation.normalising import Normaliser
    from kaldi_qlm.formats.phone_map import read_phone_map
    from kaldi_qlm.formats.symbols import read_words

    normaliser = Normaliser(read_phone_map(folding) if folding else {}, ref_filter, hyp_filter)
    return Grader(read_words(lang), read_text(text), normaliser, mode.value)
