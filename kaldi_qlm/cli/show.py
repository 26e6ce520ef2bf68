from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import print_table
from kaldi_qlm.errors import located

if TYPE_CHECKING:
    from kaldi_qlm.formats.symbols import SymbolTable
    from kaldi_qlm.lattice import Hypothesis
    from kaldi_qlm.rescoring.labels import LabelledModel


def command(
    lang: p.Lang,
    decode: p.Source,
    utterance: Annotated[str | None, Argument(metavar="[UTTERANCE]", help="Its key. [default: the first]")] = None,
    nbest: Annotated[int, Option(min=1, metavar="N", help="List this many paths.")] = 10,
    lmwt: Annotated[float, Option(min=0.001, help="Rank them at this LM weight.")] = 10,
    model: Annotated[list[Path] | None, Option(metavar="MODEL", help="List this model's costs too.")] = None,
    drawing: Annotated[Path | None, Option("--draw", metavar="FILE", help="Draw it: .svg, .png, .pdf or .dot.")] = None,
    lattice_beam: Annotated[float, Option(min=0, help="Draw only the paths this near the best.")] = 3,
    holds: p.Input = None,
) -> None:
    """Look at one lattice: its size, its best paths with each cost, a drawing."""
    from kaldi_qlm import lattice as algorithms
    from kaldi_qlm.formats.drawing import draw
    from kaldi_qlm.formats.overwriting import check_result_file
    from kaldi_qlm.formats.symbols import read_words
    from kaldi_qlm.lattice.statistics import Statistics
    from kaldi_qlm.models.loading import load_model, load_old_lm, old_lms_in
    from kaldi_qlm.rescoring.labels import LabelledModel

    check_result_file(drawing, [lang, decode, *(model or [])])
    words = read_words(lang)
    entry = p.open_decode(decode, holds).find(utterance)
    models: list[LabelledModel] = [
        *(LabelledModel(load_old_lm(path, words), words, path.name, is_old=True) for path in old_lms_in(lang)),
        *(LabelledModel(load_model(path), words, str(path)) for path in model or []),
    ]
    with located(entry.place):
        lattice = algorithms.ordered(entry.lattice)
        table = _paths_table(algorithms.nbest(lattice, nbest, lmwt), words, models, lmwt)
    size = Statistics.of(lattice)
    print(
        f"{entry.key}: {size.states} states ({size.final_states} final), {size.arcs} arcs ({size.epsilon_arcs} epsilon)"
    )
    print(f"{size.paths:.6g} paths, {size.frames} frames, depth {size.depth:.1f}\n")
    print_table(table, left=[len(table[0]) - 1])
    if drawing:
        draw(drawing, algorithms.prune(lattice, lattice_beam, lmwt), words, lmwt)


def _paths_table(
    paths: list["Hypothesis"], words: "SymbolTable", models: list["LabelledModel"], lmwt: float
) -> list[list[str]]:
    table = [["rank", f"total at {lmwt:g}", "acoustic", "graph", *(model.name for model in models), "words"]]
    scores = [model.path_costs(paths) for model in models]
    for row, path in enumerate(paths):
        costs = (path.graph + path.acoustic / lmwt, path.acoustic, path.graph, *(costs[row] for costs in scores))
        table.append([str(row + 1), *(f"{cost:.2f}" for cost in costs), " ".join(words.spell(path.words))])
    return table
