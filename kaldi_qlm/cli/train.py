import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, training_display
from kaldi_qlm.errors import InputError
from kaldi_qlm.training.settings import FORMS, KINDS, settings_for


def command(
    kind: Annotated[str, Argument(metavar="KIND", help=", ".join([*KINDS, "ngram"]))],
    text: p.Text,
    model: Annotated[Path, Argument(metavar="MODEL", help="The directory to save it in; for ngram, the ARPA file.")],
    dev: Annotated[
        str | None, Option(metavar="TEXT", help="Stop early by this text. [default: some of TEXT, held out]")
    ] = None,
    seed: p.Seed = 0,
    no_keys: p.NoKeys = False,
    words: Annotated[Path | None, Option(metavar="FILE", help="The words.txt that the model must serve.")] = None,
    max_words: Annotated[int | None, Option(min=1, help="Keep this many words; <unk> stands for the rest.")] = None,
    backwards: Annotated[bool, Option("--backwards", help="Read sentences from right to left.")] = False,
    teacher: Annotated[list[Path] | None, Option(metavar="MODEL", help="Learn from this too; may be repeated.")] = None,
    teacher_text: Annotated[int | None, Option(min=1, help="The teacher's sentences for each of TEXT's.")] = None,
    size: Annotated[int | None, Option(help="The QLM's D, or the hidden layer.")] = None,
    epochs: Annotated[int | None, Option(help="At most this many.")] = None,
    patience: Annotated[int | None, Option(help="Epochs to wait for a gain.")] = None,
    batch_size: Annotated[int | None, Option(help="Sentences in a step.")] = None,
    learning_rate: Annotated[float | None, Option(help="The optimiser's step.")] = None,
    dropout: Annotated[float | None, Option(help="The share of values that training drops.")] = None,
    layers: Annotated[int | None, Option(help="lstm, rnn, tslm: how many layers.")] = None,
    softmaxes: Annotated[int | None, Option(help="lstm, rnn, tslm: mix this many softmaxes.")] = None,
    carry_state: p.CarryState = False,
    form: Annotated[str | None, Option(help=f"qlm: {', '.join(FORMS)}. [default: direct; for words, povm]")] = None,
    code_size: Annotated[int | None, Option(help="qlm: the paper's p, for unitary, paper and povm.")] = None,
    codes: Annotated[Path | None, Option(metavar="FILE", help="qlm: real codes, as GloVe or word2vec vectors.")] = None,
    order: Annotated[int | None, Option(help="ngram: the longest n-gram. [default: 3]")] = None,
    smoothing: Annotated[
        str | None, Option(help="ngram: kneser-ney, witten-bell or good-turing. [default: kneser-ney]")
    ] = None,
    device: p.TrainingDevice = None,
) -> None:
    """Train a language model on a text."""
    from kaldi_qlm.corpora.manifests import stream_text
    from kaldi_qlm.formats.atomic import check_directory
    from kaldi_qlm.formats.overwriting import refuse_overwriting
    from kaldi_qlm.formats.symbols import read_symbols

    changes = _given(size=size, epochs=epochs, patience=patience, batch_size=batch_size, learning_rate=learning_rate)
    changes |= _given(dropout=dropout, layers=layers, softmaxes=softmaxes, teacher_text=teacher_text)
    changes |= _given(form=form, code_size=code_size, carry_state=carry_state or None)
    for_networks = changes | _given(backwards=backwards or None, teacher=teacher, codes=codes)
    for_ngrams = _given(order=order, smoothing=smoothing)
    # Mistakes should show before torch loads, and long before there is a model to lose.
    if misplaced := [*(for_networks if kind == "ngram" else for_ngrams)]:
        raise InputError(f"--{misplaced[0].replace('_', '-')} is no option of {kind}")
    refuse_overwriting([text, dev, words, codes, *(teacher or [])], [model])
    lexicon = _given(words=words and read_symbols(words).labels, max_words=max_words)
    sentences, dev_sentences = stream_text(text, not no_keys), [*stream_text(dev, not no_keys)] if dev else None
    if kind == "ngram":
        _train_ngram(sentences, dev_sentences, model, lexicon | for_ngrams)
        return
    settings_for(kind, **changes)
    check_directory(model)

    from kaldi_qlm.formats.embeddings import read_embeddings
    from kaldi_qlm.models.loading import load_language_model
    from kaldi_qlm.training.seeding import training_device
    from kaldi_qlm.training.train import train

    place, checkpoint = training_device(device).type, model / "checkpoint.safetensors"
    options = lexicon | _given(
        backwards=backwards, checkpoint=checkpoint, codes=codes and read_embeddings(codes, sys.maxsize, lower=False)
    )
    options["teachers"] = [load_language_model(path, place) for path in teacher or ()]
    if checkpoint.exists():
        note(f"Taking up the unfinished run in {checkpoint}.")
    with training_display(_perplexity("dev"), _perplexity("perplexity: training")) as display:
        training = train(kind, sentences, dev_sentences, seed, place, display, **options, **changes)
    training.save(model)
    if training.settings.form == "povm" and not form:
        note(f"{len(training.model.vocabulary) - 1} symbols are too many for a table of blocks: this is the POVM QLM.")
    best, judge = training.best, "dev" if dev else "held-out"
    print(f"{model}: {kind} from epoch {best.number}, {judge} perplexity {math.exp(best.dev_loss):.2f}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _perplexity(name: str) -> Callable[[float], str]:
    return lambda loss: f"{name} {math.exp(loss):.2f}"


def _train_ngram(
    sentences: Iterable[list[str]], dev_sentences: list[list[str]] | None, path: Path, options: dict[str, Any]
) -> None:
    from kaldi_qlm.formats.atomic import check_file
    from kaldi_qlm.training.ngram import train_ngram

    path.parent.mkdir(parents=True, exist_ok=True)
    check_file(path)
    estimate = train_ngram(sentences, **options)
    estimate.save(path)
    summary = (
        f"{path}: ngram of order {len(estimate.orders)}, {sum(len(one.symbol) for one in estimate.orders)} entries"
    )
    if dev_sentences:
        from kaldi_qlm.models.loading import load_language_model
        from kaldi_qlm.models.perplexity import perplexity

        summary += f", dev perplexity {perplexity(load_language_model(path), dev_sentences).perplexity:.2f}"
    print(summary)
