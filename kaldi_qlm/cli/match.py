from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, print_json, print_table, training_display
from kaldi_qlm.errors import InputError
from kaldi_qlm.matching import recipes

if TYPE_CHECKING:
    import numpy as np

    from kaldi_qlm.formats.answers import Question

command = Typer(help="Rank answers or N-best hypotheses with QMWF-LM.", no_args_is_help=True, rich_markup_mode=None)

_BASELINE = "density"

Table = Annotated[str, Argument(metavar="TABLE", help="Rows of question, answer and label, as TSV or CSV.")]
Matcher = Annotated[str, Argument(metavar="MODEL", help=f"A model of `match train`, or `{_BASELINE}`: the baseline.")]
Output = Annotated[Path, Argument(metavar="MODEL", help="The directory to save the model in.")]
Size = Annotated[int | None, Option(min=1, help="Filters of width 1; the other widths follow.")]
Epochs = Annotated[int | None, Option(min=1, help="At most this many.")]
LearningRate = Annotated[float | None, Option(min=0, help="Adam's.")]
Dropout = Annotated[float | None, Option(min=0, max=0.9, help="The share of values that training drops.")]


@command.command()
def train(
    table: Table,
    model: Output,
    embeddings: Annotated[str | None, Option(metavar="FILE", help="Word vectors: a GloVe or word2vec file.")] = None,
    characters: Annotated[bool, Option("--characters", help="Make the word vectors from characters instead.")] = False,
    dev: Annotated[
        str | None, Option(metavar="TABLE", help="Choose the epoch by this table. [default: the end of TABLE]")
    ] = None,
    authors: Annotated[bool, Option("--authors", help="Train with the settings of the authors' code.")] = False,
    common_words: Annotated[
        int, Option(min=0, metavar="N", help="Keep the first N vectors of FILE, beside those of TABLE's words.")
    ] = recipes.COMMON_WORDS,
    seed: p.Seed = 0,
    size: Size = None,
    epochs: Epochs = None,
    learning_rate: LearningRate = None,
    dropout: Dropout = None,
    device: p.TrainingDevice = None,
) -> None:
    """Train a model to rank the answers to a question."""
    from kaldi_qlm.formats.answers import read_questions

    if characters == bool(embeddings):
        raise InputError("give either --embeddings FILE, with GloVe or word2vec vectors, or --characters")
    recipe = recipes.AUTHORS if authors else recipes.CHARACTERS if characters else recipes.WORDS
    recipe = recipe.overridden(size=size, epochs=epochs, learning_rate=learning_rate, dropout=dropout)
    _check_output(model, [table, dev, embeddings])
    questions, dev_questions = read_questions(table), read_questions(dev) if dev else None
    _note_uncontested(table, questions)
    if dev and dev_questions:
        _note_uncontested(dev, dev_questions)

    from kaldi_qlm.matching.train_answers import train_matcher

    with training_display(lambda loss: f"{'dev' if dev else 'held-out'} MAP {1 - loss:.4f}") as display:
        fitted = train_matcher(questions, dev_questions, embeddings, recipe, seed, display, common_words, device)
    fitted.save(model)
    print(f"{model}: qmwf from epoch {fitted.best.number}, {display.describe(fitted.best.dev_loss)}")


@command.command()
def rank(
    model: Matcher,
    table: Table,
    top: Annotated[int | None, Option(min=1, metavar="N", help="Only the N best answers to each question.")] = None,
) -> None:
    """Print question, answer, rank and score, best first. Needs no labels."""
    from kaldi_qlm.formats.answers import read_questions
    from kaldi_qlm.formats.streams import open_output

    score, questions = _scorer(model), read_questions(table, labelled=False)
    with open_output("-") as stream:
        for question, scores in zip(questions, score(questions), strict=True):
            for place, at in enumerate((-scores).argsort(kind="stable")[:top], 1):
                stream.write(f"{question.text}\t{question.answers[at]}\t{place}\t{scores[at]:.5f}\n".encode())


@command.command()
def evaluate(model: Matcher, table: Table, json: p.Json = False) -> None:
    """Print MAP, MRR and precision at 1."""
    from kaldi_qlm.formats.answers import read_questions
    from kaldi_qlm.matching.metrics import quality

    score, questions = _scorer(model), read_questions(table)
    result = quality(questions, score(questions))
    _note_uncontested(table, questions)
    if json:
        print_json(asdict(result))
        return
    figures = (f"{figure:.4f}" for figure in (result.map, result.mrr, result.precision_at_1))
    print_table([("questions", "MAP", "MRR", "P@1"), (result.questions, *figures)])


@command.command()
def train_nbest(
    lang: p.Lang,
    text: p.Text,
    decodes: Annotated[list[str], Argument(metavar="DECODE...", help=f"{p.DECODE_HELP} Only TEXT's utterances count.")],
    model: Output,
    nbest: Annotated[int, Option(min=2, metavar="N", help="Hypotheses in each list.")] = 50,
    lmwt: Annotated[float, Option(help="The LM weight that the lists are drawn and weighed at.")] = 10,
    folding: p.Map = None,
    mode: p.Mode = p.ModeChoice.strict,
    ref_filter: p.RefFilter = None,
    hyp_filter: p.HypFilter = None,
    holds: p.Input = None,
    seed: p.Seed = 0,
    size: Size = None,
    epochs: Epochs = None,
    learning_rate: LearningRate = None,
    dropout: Dropout = None,
    device: p.TrainingDevice = None,
) -> None:
    """Train a model to pick hypotheses in `rescore --nbest`."""
    from kaldi_qlm.matching.hypotheses import graded_lists

    recipe = recipes.NBEST.overridden(size=size, epochs=epochs, learning_rate=learning_rate, dropout=dropout)
    _check_output(model, [lang, text, folding, *decodes])
    grader = p.make_grader(lang, text, folding, ref_filter, hyp_filter, mode)
    lists = [one for decode in decodes for one in graded_lists(grader, p.open_decode(decode, holds), nbest, lmwt)]

    from kaldi_qlm.matching.train_nbest import train_ranker

    with training_display(lambda loss: f"held-out expected error rate {100 * loss:.2f}") as display:
        fitted, unaided = train_ranker(lists, recipe, seed, display, device)
    fitted.save(model)
    best = fitted.best
    print(f"{model}: qmwf from epoch {best.number}, {display.describe(best.dev_loss)}, without it {100 * unaided:.2f}")


def _check_output(model: Path, inputs: list[str | Path | None]) -> None:
    from kaldi_qlm.formats.atomic import check_directory
    from kaldi_qlm.formats.decode_layout import LATTICES
    from kaldi_qlm.formats.overwriting import refuse_overwriting

    check_directory(model)
    # Where MODEL is forgotten, the last of several decodes stands in its place.
    if any(model.glob(LATTICES)):
        raise InputError(f"{model}: this is a decode directory; name the directory for the model last")
    refuse_overwriting(inputs, [model])


def _scorer(model: str) -> "Callable[[list[Question]], Iterator[np.ndarray]]":
    if model == _BASELINE:
        from kaldi_qlm.matching.density import density_scores

        if Path(model).is_dir():
            note(f"These are the baseline's scores; for a model in the directory {model}, write ./{model}")
        return density_scores
    from kaldi_qlm.matching.ranking import answer_scores, load_matcher

    return partial(answer_scores, load_matcher(model))


def _note_uncontested(table: str, questions: "list[Question]") -> None:
    if count := sum(not question.is_contested for question in questions):
        note(f"{table}: {count} of the {len(questions)} questions lack a right or a wrong answer; they are left out.")
