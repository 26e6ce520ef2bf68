#!/usr/bin/env python3
"""Write the input table of a BERT-like model on the Hugging Face hub as a word2vec file. The model is never run."""

import argparse
from pathlib import Path

from safetensors import safe_open


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        parser.exit(1, "This needs the hub's client: pip install huggingface_hub\n")

    tokens = Path(hf_hub_download(arguments.model, "vocab.txt")).read_text("utf-8").removesuffix("\n").split("\n")
    with safe_open(hf_hub_download(arguments.model, "model.safetensors"), "numpy") as weights:
        names = weights.keys()
        table = weights.get_tensor(next(name for name in names if name.endswith("word_embeddings.weight")))
    # Pieces such as ##ing and marks such as [CLS] are no words.
    rows = [row for row, token in enumerate(tokens) if len(token) == 1 or not token.startswith(("##", "["))]
    with arguments.output.open("wb") as stream:
        stream.write(f"{len(rows)} {table.shape[1]}\n".encode())
        stream.writelines(f"{tokens[row]} ".encode() + table[row].astype("<f4").tobytes() + b"\n" for row in rows)


if __name__ == "__main__":
    main()
