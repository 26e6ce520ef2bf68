"""A comparison as a table, as JSON, and as one HTML page that needs no other file."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import kaldialign

from kaldi_qlm.evaluation.compare import Comparison, System
from kaldi_qlm.evaluation.evaluate import PICKED_HERE

_GAP = ""
_CONFUSIONS, _CHANGED_UTTERANCES = 20, 200


def summary_table(comparison: Comparison) -> list[list[str]]:
    header = ["decode", "LMWT", "penalty", "error rate", "95% interval", "ins", "del", "sub", "oracle"]
    rows = [[*header, "change", "95% interval", "P(better)"]]
    for system in comparison.systems:
        result, counts = system.result, system.result.counts
        row = [system.name, f"{result.lmwt:g}", f"{result.penalty:g}", f"{counts.error_rate:.2f}"]
        row += ["{:.2f} to {:.2f}".format(*system.interval)]
        row += [*map(str, (counts.insertions, counts.deletions, counts.substitutions)), f"{system.oracle_rate:.2f}"]
        against = [f"{system.change:+.2f}", "{:+.2f} to {:+.2f}".format(*system.change_interval)]
        against += [f"{system.probability_of_improvement:.3f}"]
        rows.append(row + (against if len(rows) > 1 else [""] * len(against)))
    return rows


def as_json(comparison: Comparison) -> list[dict]:
    return [
        {
            "decode": system.name,
            **system.result.summary(),
            "picked_on_this_set": system.picked_here,
            "oracle_rate": system.oracle_rate,
            "interval": system.interval,
            "change": system.change,
            "change_interval": system.change_interval,
            "probability_of_improvement": system.probability_of_improvement,
            "curve": [{"lmwt": lmwt, "error_rate": rate} for lmwt, rate in system.curve.items()],
        }
        for system in comparison.systems
    ]


def as_html(comparison: Comparison) -> str:
    systems, counts = comparison.systems, comparison.systems[0].result.counts
    letters = ["", *map(_letter, range(len(systems)))]
    table = [[letter, *row] for letter, row in zip(letters, summary_table(comparison), strict=True)]
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        size=f"{counts.utterances:,} utterances, {counts.tokens:,} tokens.",
        caveat=PICKED_HERE if any(system.picked_here for system in systems) else "",
        summary=_table(table),
        curves=_curves(systems),
        confusions=_table(_confusions(comparison)),
        changes="".join(_changes(comparison, index) for index in range(1, len(systems))),
    )


def _letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else str(index + 1)


def _table(rows: Sequence[Sequence[object]]) -> str:
    lines = ("".join(f"<{'td' if at else 'th'}>{escape(str(cell))}" for cell in row) for at, row in enumerate(rows))
    return "<table>" + "".join(f"<tr>{line}\n" for line in lines) + "</table>"


def _curves(systems: Sequence[System]) -> str:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    for index, system in enumerate(systems):
        (line,) = axes.plot([*system.curve], [*system.curve.values()], label=_letter(index))
        axes.plot(system.result.lmwt, system.result.counts.error_rate, "o", color=line.get_color())
    axes.set(xlabel="LM weight", ylabel="error rate (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return drawing.getvalue()[drawing.getvalue().index("<svg") :]


def _aligned(reference: list[str], hypothesis: list[str]) -> list[tuple[str, str]]:
    return kaldialign.align(reference, hypothesis, _GAP)


def _confusions(comparison: Comparison) -> list[list[object]]:
    counters = [
        Counter(
            (said, heard)
            for key, reference in comparison.references.items()
            for said, heard in _aligned(reference, system.result.hypotheses[key])
            if said != heard
        )
        for system in comparison.systems
    ]
    rows: list[list[object]] = [["reference", "hypothesis", *map(_letter, range(len(counters)))]]
    for (said, heard), _ in sum(counters, Counter()).most_common(_CONFUSIONS):
        rows.append([said or "(inserted)", heard or "(deleted)", *(counter[said, heard] for counter in counters)])
    return rows


def _changes(comparison: Comparison, index: int) -> str:
    """The utterances whose hypothesis is not the baseline's, those whose errors changed most first."""
    before, after = comparison.systems[0].result, comparison.systems[index].result
    changed = [
        (key, int(old), int(new))
        for key, old, new in zip(comparison.references, before.errors, after.errors, strict=True)
        if before.hypotheses[key] != after.hypotheses[key]
    ]
    changed.sort(key=lambda row: -abs(row[2] - row[1]))
    better, worse = sum(new < old for _, old, new in changed), sum(new > old for _, old, new in changed)
    shown = f" The {_CHANGED_UTTERANCES} largest changes follow." if len(changed) > _CHANGED_UTTERANCES else ""
    parts = [f"<h2>From A to {_letter(index)}</h2>"]
    parts.append(f"<p>{len(changed)} utterances changed: {better} for the better, {worse} for the worse.{shown}</p>")
    for rank, (key, old, new) in enumerate(changed[:_CHANGED_UTTERANCES]):
        reference, verdict = (comparison.references[key], "better" if new < old else "worse" if new > old else "same")
        parts.append(f"<details{' open' * (rank < 3)}><summary>{escape(key)} ")
        parts.append(f'<span class="{verdict}">{old} → {new} errors</span></summary><dl>')
        parts.append(f"<dt>text<dd>{escape(' '.join(reference))}")
        for letter, result in (("A", before), (_letter(index), after)):
            parts.append(f"<dt>{letter}<dd>{_marked(_aligned(reference, result.hypotheses[key]))}")
        parts.append("</dl></details>\n")
    return "".join(parts)


def _marked(pairs: Iterable[tuple[str, str]]) -> str:
    def mark(said: str, heard: str) -> str:
        if said == heard:
            return heard
        if not heard:
            return f"<del>{said}</del>"
        return f'<mark title="for {said}">{heard}</mark>' if said else f"<ins>{heard}</ins>"

    return " ".join(mark(escape(said), escape(heard)) for said, heard in pairs)
