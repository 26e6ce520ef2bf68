from dataclasses import asdict

from kaldi_qlm.cli import parameters as p
from kaldi_qlm.cli.output import note, print_json
from kaldi_qlm.errors import located


def command(model: p.Model, text: p.Text, no_keys: p.NoKeys = False, json: p.Json = False, jobs: p.Jobs = None) -> None:
    """Print a model's perplexity on a text."""
    from kaldi_qlm.corpora.manifests import read_text
    from kaldi_qlm.models.loading import load_model
    from kaldi_qlm.models.perplexity import perplexity

    loaded = load_model(model)
    sentences = read_text(text, not no_keys, loaded.vocabulary)
    with located(text):
        result = perplexity(loaded, sentences.values(), jobs)
    if result.oovs:
        example = next(symbol for line in sentences.values() for symbol in line if symbol not in loaded.vocabulary)
        treatment = f"scored as {loaded.vocabulary.unknown}" if loaded.vocabulary.unknown else "left out"
        note(f"Symbols that the model lacks, such as '{example}', were {treatment}: {result.oovs} tokens.")
    if json:
        print_json(asdict(result))
        return
    print(f"{result.sentences} sentences, {result.tokens} tokens, {result.oovs} OOVs")
    print(f"perplexity {result.perplexity:.2f}")
    print(f"  with the end of sentence scored but not counted: {result.perplexity_end_uncounted:.2f}")
    print(f"  without an end of sentence: {result.perplexity_without_end:.2f}")
