from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, note_caveats, progress_bar
from kaldi_qlm.rescoring.options import Options


def command(
    lang: p.Lang,
    model: p.Model,
    source: Annotated[str, Argument(metavar="IN", help=p.DECODE_HELP)],
    output: Annotated[str, Argument(metavar="OUT", help="A decode directory to write, or a specifier.")],
    also: p.Also = None,
    weight: Annotated[
        list[float] | None,
        Option(help="The model's share of the LM cost; once for each model. [default: 0.75, split evenly]"),
    ] = None,
    nbest: p.Nbest = None,
    lmwt: Annotated[float | None, Option(help="The LM weight to search at. [default: 10]")] = None,
    penalty: Annotated[float | None, Option(help="The insertion penalty to search at. [default: 0]")] = None,
    tuned: p.Tuned = None,
    beam: p.Beam = Options.beam,
    lattice_beam: Annotated[
        float | None, Option(min=0, help="Drop paths this far behind the best from the output.")
    ] = None,
    old_lm: p.OldLm = None,
    phi: p.Phi = False,
    trust_old_lm: p.TrustOldLm = False,
    holds: p.Input = None,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Pass lattices that cannot be rescored through unchanged, and list them.")
    ] = False,
    jobs: p.Jobs = None,
    device: p.Device = p.DeviceChoice.cpu,
    job: Annotated[int | None, Option(min=1, metavar="N", help="Rescore only lat.N.gz, as one job of a queue.")] = None,
) -> None:
    """Rescore lattices or N-best lists with a new language model."""
    from kaldi_qlm.formats.overwriting import refuse_overwriting
    from kaldi_qlm.rescoring.decodes import rescore_decode
    from kaldi_qlm.rescoring.rescorer import Rescorer
    from kaldi_qlm.rescoring.weighting import Weighting

    models: list[Path] = [model, *(also or [])]
    refuse_overwriting([lang, *models, tuned, old_lm], [output])
    weighting = Weighting.read(tuned, models) if tuned else Weighting(())
    weighting = weighting.overridden(weights=tuple(weight) if weight else None, lmwt=lmwt, penalty=penalty)
    options = Options(nbest, beam, lattice_beam, old_lm, phi, trust_old_lm, jobs, fork=True, device=device)
    rescorer = Rescorer(lang, models, weighting, options)
    with progress_bar("rescoring") as update:
        report = rescore_decode(
            rescorer, p.open_decode(source, holds, job), output, keep_going, lambda: update(advance=1)
        )
    note_caveats(output, report.missing_files, report.unchanged.values())
    unchanged = f", and passed {len(report.unchanged)} through unchanged" if report.unchanged else ""
    note(f"Rescored {report.rescored} utterances into {output}{unchanged}.")
