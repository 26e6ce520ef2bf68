from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, print_json, print_table

if TYPE_CHECKING:
    from kaldi_qlm.evaluation.evaluate import Result


def command(
    lang: p.Lang,
    text: p.Text,
    decode: p.Source,
    folding: p.Map = None,
    lmwt: p.Lmwts = None,
    penalty: p.Penalties = None,
    tuned: p.Tuned = None,
    mbr: p.Mbr = False,
    mode: p.Mode = p.ModeChoice.strict,
    ref_filter: p.RefFilter = None,
    hyp_filter: p.HypFilter = None,
    holds: p.Input = None,
    hypotheses: Annotated[Path | None, Option(metavar="FILE", help="Write the hypotheses as they were scored.")] = None,
    json: p.Json = False,
) -> None:
    """Print a decode's error rates over a range of LM weights."""
    from kaldi_qlm.evaluation.evaluate import PICKED_HERE, evaluate
    from kaldi_qlm.formats.overwriting import check_result_file
    from kaldi_qlm.formats.transcripts import write_transcripts

    check_result_file(hypotheses, [lang, text, decode, folding, tuned])
    grader = p.make_grader(lang, text, folding, ref_filter, hyp_filter, mode)
    evaluation = evaluate(grader, p.open_decode(decode, holds), *p.sweep(lmwt, penalty, tuned), mbr=mbr)
    best = evaluation.best
    if hypotheses:
        write_transcripts(hypotheses, best.hypotheses)
    if json:
        summary = {"picked_on_this_set": evaluation.picked_here, "absent": evaluation.absent}
        print_json({**best.summary(), **summary, "sweep": [one.summary() for one in evaluation.results]})
    else:
        if evaluation.picked_here:
            print_table(
                [("LMWT", "penalty", "error rate", "errors", "ins", "del", "sub"), *map(_row, evaluation.results)]
            )
        partial = " [PARTIAL]" if evaluation.absent else ""
        print(f"{best.counts}{partial} at LMWT {best.lmwt:g}" + (f", penalty {best.penalty:g}" if best.penalty else ""))
    if evaluation.absent:
        treatment = "count as empty" if mode == "all" else "are left out"
        note(f"The decode lacks {evaluation.absent} utterances; they {treatment}.")
    if evaluation.unreferenced:
        note(f"The text lacks {evaluation.unreferenced} of the decode's utterances; they are left out.")
    if evaluation.picked_here:
        note(PICKED_HERE)


def _row(result: "Result") -> tuple:
    counts = result.counts
    kinds = counts.insertions, counts.deletions, counts.substitutions
    return f"{result.lmwt:g}", f"{result.penalty:g}", f"{counts.error_rate:.2f}", counts.errors, *kinds
