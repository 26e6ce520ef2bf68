#!/usr/bin/env python3
"""Write the input table of a BERT-like model on the Hugging Face hub as a word2vec file. The model is never run."""

import argparse
from pathlib import Path

from safetensors import safe_open

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import read_questions
from kaldi_qlm.formats.overwriting import refuse_overwriting
from kaldi_qlm.matching.amplitudes import sentences_of


def pieces(word: str, rows: dict[str, int]) -> list[int]:
    """The rows of the word's pieces, each as long as can be; none if it cannot be put together."""
    found, start = [], 0
    while start < len(word):
        prefix = "##" if start else ""
        end = next((end for end in range(len(word), start, -1) if prefix + word[start:end] in rows), None)
        if end is None:
            return []
        found.append(rows[prefix + word[start:end]])
        start = end
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("tables", nargs="*", help="Add the words of these tables, each the sum of its pieces.")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    try:
        refuse_overwriting(arguments.tables, [arguments.output])
        questions = [question for file in arguments.tables for question in read_questions(file, labelled=False)]
    except (InputError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        parser.exit(1, "This needs the hub's client: pip install huggingface_hub\n")

    tokens = Path(hf_hub_download(arguments.model, "vocab.txt")).read_text("utf-8").removesuffix("\n").split("\n")
    with safe_open(hf_hub_download(arguments.model, "model.safetensors"), "numpy") as weights:
        names = weights.keys()
        table = weights.get_tensor(next(name for name in names if name.endswith("word_embeddings.weight")))
    # Pieces such as ##ing and marks such as [CLS] are no words.
    words = [token for token in tokens if len(token) == 1 or not token.startswith(("##", "["))]
    words += [word for sentence in sentences_of(questions) for word in sentence]
    rows = {token: row for row, token in enumerate(tokens)}
    vectors = {word: table[found].sum(axis=0) for word in dict.fromkeys(words) if (found := pieces(word, rows))}
    with arguments.output.open("wb") as stream:
        stream.write(f"{len(vectors)} {table.shape[1]}\n".encode())
        stream.writelines(f"{word} ".encode() + one.astype("<f4").tobytes() + b"\n" for word, one in vectors.items())


if __name__ == "__main__":
    main()
