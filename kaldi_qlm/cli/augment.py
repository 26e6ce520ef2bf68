from typing import Annotated

from typer import Argument, Option

from kaldi_qlm.augmentation.mixing import Lengths, Method, Mixing, Pairs, Product
from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, progress_bar

_SHARES = ",".join(f"{share:g}" for share in Mixing.shares)


def command(
    source: Annotated[str, Argument(metavar="IN", help="Feature matrices or vectors, such as scp:feats.scp.")],
    output: Annotated[str, Argument(metavar="OUT", help="An archive, or a specifier such as ark,scp:x.ark,x.scp.")],
    method: Annotated[Method, Option(help="The formula.")] = Mixing.method,
    product: Annotated[
        Product | None, Option(help="How a sample is squared. [default: matrix for density, else elementwise]")
    ] = None,
    shares: Annotated[
        str, Option(metavar="LIST", help="The first utterance's part: λ², or λ for mixup. Give test data 1 alone.")
    ] = _SHARES,
    copies: Annotated[int, Option(min=1, help="Mixtures of each utterance at each share below 1.")] = 1,
    pairs: Annotated[Pairs, Option(help="Partners of any class, of the same, or of another.")] = Mixing.pairs,
    lengths: Annotated[Lengths, Option(help="Stretch the partner to fit, or pad the shorter one.")] = Mixing.lengths,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="On each line a key and its class, as in utt2spk or text.")
    ] = None,
    soft_labels: Annotated[
        str | None, Option(metavar="FILE", help="Write lines of: key [ class weight class weight ]")
    ] = None,
    origins: Annotated[str | None, Option(metavar="FILE", help="Write lines of: key first second share")] = None,
    seed: p.Seed = 0,
) -> None:
    """Augment Kaldi features by superposition or mix-up."""
    from kaldi_qlm.augmentation.archives import augment_table

    mixing = Mixing(method, product, p.numbers(shares, "--shares"), pairs, lengths)
    with progress_bar("augmenting") as update:
        report = augment_table(
            source,
            output,
            mixing,
            labels=labels,
            soft_labels=soft_labels,
            origins=origins,
            copies=copies,
            seed=seed,
            progress=lambda: update(advance=1),
        )
    if report.unpaired:
        note(f"alone in their class, and left pure: {len(report.unpaired)} utterances, such as {report.unpaired[0]}")
    if report.lost_signs:
        note("warning: the features have negative values, and squaring lost their signs; --product signed keeps them")
    note(f"Made {report.written} utterances of {report.read}, in {output}.")
