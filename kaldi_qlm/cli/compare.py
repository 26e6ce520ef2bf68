from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, print_json, print_table
from kaldi_qlm.errors import InputError


def command(
    lang: p.Lang,
    text: p.Text,
    decodes: Annotated[list[str], Argument(metavar="DECODE...", help="The baseline, then the others.")],
    folding: p.Map = None,
    lmwt: Annotated[
        list[str] | None, Option(metavar="L", help="As in evaluate: once for all decodes, or once for each.")
    ] = None,
    penalty: Annotated[list[str] | None, Option(metavar="P", help="Likewise.")] = None,
    mode: p.Mode = p.ModeChoice.strict,
    ref_filter: p.RefFilter = None,
    hyp_filter: p.HypFilter = None,
    holds: p.Input = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with curves and examples.")] = None,
    json: p.Json = False,
) -> None:
    """Put decodes side by side, with oracle rates and bootstrap intervals."""
    from kaldi_qlm.evaluation import report
    from kaldi_qlm.evaluation.compare import Contender, compare
    from kaldi_qlm.evaluation.evaluate import PICKED_HERE
    from kaldi_qlm.formats.atomic import atomic_file
    from kaldi_qlm.formats.overwriting import check_result_file

    check_result_file(html, [lang, text, *decodes, folding])
    settings = zip(decodes, _for_each(lmwt, decodes, "--lmwt"), _for_each(penalty, decodes, "--penalty"), strict=True)
    contenders = [
        Contender(p.open_decode(decode, holds), *p.sweep(lmwts, penalties, None))
        for decode, lmwts, penalties in settings
    ]
    comparison = compare(p.make_grader(lang, text, folding, ref_filter, hyp_filter, mode), contenders)
    if html:
        with atomic_file(html) as stream:
            stream.write(report.as_html(comparison).encode(errors="replace"))
    if json:
        print_json(report.as_json(comparison))
    else:
        print_table(report.summary_table(comparison), left=[0])
    if any(system.picked_here for system in comparison.systems):
        note(PICKED_HERE)


def _for_each(values: list[str] | None, decodes: list[str], option: str) -> list[str | None]:
    given: list[str | None] = [*values] if values else [None]
    if len(given) not in (1, len(decodes)):
        raise InputError(f"give {option} once, or once for each of the {len(decodes)} decodes")
    return given * (len(decodes) // len(given))
