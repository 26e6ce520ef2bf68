"""A lattice as a Graphviz drawing."""

import shutil
import subprocess
from pathlib import Path

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.atomic import atomic_file
from kaldi_qlm.formats.symbols import SymbolTable
from kaldi_qlm.lattice import END, EPSILON, Lattice
from kaldi_qlm.lattice.paths import arc_slack

_PICTURES = (".svg", ".png", ".pdf")


def draw(path: Path, lattice: Lattice, words: SymbolTable, lmwt: float) -> None:
    """Write an ordered lattice as *.dot, or through Graphviz as *.svg, *.png or *.pdf."""
    if path.suffix not in (".dot", *_PICTURES):
        raise InputError(f"{path}: a drawing's name ends in .dot, {', '.join(_PICTURES)}")
    content = as_dot(lattice, words, lmwt).encode()
    if path.suffix in _PICTURES:
        if not shutil.which("dot"):
            raise InputError(f"{path}: pictures need Graphviz's dot; install graphviz, or name a .dot file")
        run = subprocess.run(["dot", f"-T{path.suffix[1:]}"], input=content, capture_output=True)
        if run.returncode:
            raise InputError(f"{path}: dot failed: {run.stderr.decode(errors='replace').strip()}")
        content = run.stdout
    with atomic_file(path) as stream:
        stream.write(content)


def as_dot(lattice: Lattice, words: SymbolTable, lmwt: float) -> str:
    """An arc shows its word, and how far the best path through it is behind the best of all."""
    lines = [
        "digraph lattice {",
        'rankdir=LR; ranksep=0.15; node [shape=point, width=0.08]; edge [fontname="Helvetica", arrowsize=0.5];',
        f"{lattice.num_states} [peripheries=2];",
    ]
    slacks = arc_slack(lattice, lattice.costs(lmwt))
    for source, target, label, slack in zip(
        lattice.source, lattice.target, lattice.label.tolist(), slacks, strict=True
    ):
        word = "end" if label == END else "ε" if label == EPSILON else words.spell([label])[0]
        text = word.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"')
        style = (
            '", color="#0b57d0", fontcolor="#0b57d0", penwidth=2' if slack < 1e-6 else f' +{slack:.1f}", color=gray50'
        )
        lines.append(f'{source} -> {target} [label="{text}{style}];')
    return "\n".join([*lines, "}\n"])
