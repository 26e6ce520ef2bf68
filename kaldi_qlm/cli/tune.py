from pathlib import Path
from typing import Annotated

from typer import Argument

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import print_table
from kaldi_qlm.rescoring.options import Options

# Wider than in rescoring, since one search must serve weights far from its own.
_BEAM = 2 * Options.beam


def command(
    lang: p.Lang,
    model: p.Model,
    text: p.Text,
    decode: p.Source,
    output: Annotated[Path, Argument(metavar="OUT", help="The JSON file to write, for --tuned.")],
    also: p.Also = None,
    folding: p.Map = None,
    mode: p.Mode = p.ModeChoice.strict,
    ref_filter: p.RefFilter = None,
    hyp_filter: p.HypFilter = None,
    nbest: p.Nbest = None,
    beam: p.Beam = _BEAM,
    old_lm: p.OldLm = None,
    phi: p.Phi = False,
    trust_old_lm: p.TrustOldLm = False,
    holds: p.Input = None,
    jobs: p.Jobs = None,
    device: p.Device = p.DeviceChoice.cpu,
) -> None:
    """Find the model weights, LM weight and insertion penalty on a dev set."""
    from kaldi_qlm.formats.overwriting import check_result_file
    from kaldi_qlm.rescoring.rescorer import Rescorer
    from kaldi_qlm.rescoring.tune import tune

    models = [model, *(also or [])]
    check_result_file(output, [lang, *models, text, decode, folding, old_lm])
    grader = p.make_grader(lang, text, folding, ref_filter, hyp_filter, mode)
    options = Options(nbest, beam, None, old_lm, phi, trust_old_lm, jobs, fork=True, device=device)
    rescorer = Rescorer(lang, models, options=options)
    tuning = tune(rescorer, grader, p.open_decode(decode, holds))
    tuning.weighting.write(output, models, error_rate=tuning.after.error_rate)
    rows: list[list] = [["", *models, "LMWT", "penalty", "error rate"]]
    for name, weighting, counts in (
        ("default", rescorer.weighting, tuning.before),
        ("tuned", tuning.weighting, tuning.after),
    ):
        numbers = (f"{number:g}" for number in (*weighting.weights, weighting.lmwt, weighting.penalty))
        rows.append([name, *numbers, f"{counts.error_rate:.2f}"])
    print_table(rows, left=[0])
