#!/usr/bin/env python3
"""Trains word models on the Penn Treebank or WikiText-2, and prints their perplexities beside the published ones."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from kaldi_qlm.corpora.manifests import stream_text
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.mixture import Mixture
from kaldi_qlm.models.perplexity import perplexity
from workshop import Workshop, markdown

# Each corpus's file names, and the hidden layer that Zhang and others (2019) gave it.
CORPORA = {"ptb": ("ptb.{}.txt", 256), "wikitext-2": ("wiki.{}.tokens", 512)}
# The options of `kaldi-qlm train`, and the published test perplexity on each corpus.
MODELS = {
    "kn-5": ("ngram --order 5", 141.2, None),
    "rnn": ("rnn --carry-state", 124.1, 120.4),
    "lstm": ("lstm --carry-state", 110.3, 101.4),
    "tslm": ("tslm --carry-state", 108.1, 100.4),
    "rnn-mos": ("rnn --carry-state --softmaxes 3 --epochs 8", 84.3, 81.8),
    "tslm-mos": ("tslm --carry-state --softmaxes 3 --epochs 8", 83.6, 81.0),
    "povm": ("qlm --form povm", None, None),
}


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has ptb.{train,valid,test}.txt or wiki.{train,valid,test}.tokens")
    parser.add_argument("work", type=Path, help="for the models; a second run does only what is missing")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--train-opts", default="", help="for every network, as in '--epochs 40'")
    return parser.parse_args()


def main():
    given = arguments()
    found = [name for name, (pattern, _) in CORPORA.items() if (given.data / pattern.format("train")).is_file()]
    if not found:
        sys.exit(f"{given.data} has neither ptb.train.txt nor wiki.train.tokens")
    pattern, size = CORPORA[found[0]]
    train, dev, test = (given.data / pattern.format(part) for part in ("train", "valid", "test"))
    dev_text, test_text = ([*stream_text(path, keys=False)] for path in (dev, test))

    models, rows = {}, [["model", "epochs", "dev", "test", "published", "test, sentence by sentence"]]
    for name in given.models:
        options, *published = MODELS[name]
        kind, *rest = options.split()
        carries = "--carry-state" in rest
        if kind != "ngram":
            rest += ["--dev", dev, *["--size", size] * carries, *shlex.split(given.train_opts)]
        command = ["train", kind, train, given.work / name, "--no-keys", *rest]
        path = Workshop(given.work).make(name, lambda _, command=command: command)
        epochs = path.is_dir() and len(json.loads((path / "model.json").read_bytes())["training"]["history"])
        model = models[name] = load_model(path)
        figures = [perplexity(model, text, carry_state=carries).perplexity for text in (dev_text, test_text)]
        apart = perplexity(model, test_text).perplexity if carries else figures[1]
        rows.append([name, epochs, *figures, str(published[[*CORPORA].index(found[0])] or ""), apart])
    if {"povm", "kn-5"} <= models.keys():
        mixtures = {share: Mixture([models["povm"], models["kn-5"]], [share, 1 - share]) for share in (0.3, 0.4, 0.5)}
        on_dev, share = min((perplexity(mixture, dev_text).perplexity, share) for share, mixture in mixtures.items())
        on_test = perplexity(mixtures[share], test_text).perplexity
        rows.append([f"povm {share} + kn-5 {1 - share:g}", "", on_dev, on_test, "", on_test])
    print(f"Perplexity on {found[0]}.\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
