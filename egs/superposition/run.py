#!/usr/bin/env python3
"""The experiments of Sivaswamy and Pavlovskiy: each method's test accuracy over several seeds, beside the paper's."""

import argparse
import importlib.util
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from digits import Split, mnist_splits, spoken_splits

from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.cli.output import note, print_table
from kaldi_qlm.errors import InputError

METHODS = {
    "plain": Mixing("mixup", shares=[1]),
    # A control: superposition squares its samples, which may help or harm by itself.
    "squared, no mixing": Mixing(shares=[1]),
    "mix-up": Mixing("mixup"),
    "no interference": Mixing("no-interference"),
    "interference": Mixing(),
    "interference, within classes": Mixing(pairs="within"),
    "interference, matrix product": Mixing(product="matrix"),
    "interference, padded": Mixing(lengths="pad"),
    "interference of cepstra": Mixing(),
    "interference of cepstra, signed": Mixing(product="signed"),
    "density matrices": Mixing("density"),
}
_EVERYWHERE = dict.fromkeys(["plain", "squared, no mixing", "mix-up", "no interference", "interference"], "")
# Each experiment's methods, with the paper's figure where it has one.
EXPERIMENTS = {
    "mnist": _EVERYWHERE
    | dict.fromkeys(["interference, within classes", "interference, matrix product", "density matrices"], "")
    | {"plain": "90.25 or 68", "mix-up": "93", "interference": "94.1"},
    "speech-lstm": _EVERYWHERE
    | dict.fromkeys(["interference, within classes", "interference, padded"], "")
    | {"plain": "68", "mix-up": "10", "interference": "71", "density matrices": "35"},
    "speech-hmm": _EVERYWHERE
    | dict.fromkeys(["interference of cepstra", "interference of cepstra, signed"], "")
    | {"plain": "28.39", "mix-up": "29.50", "no interference": "36.66"},
}
SAMPLES = {"mnist": 900, "speech-lstm": 1100, "speech-hmm": 500}


def accuracies(options: argparse.Namespace, split: Split, seed: int) -> Iterator[tuple[str, float]]:
    names = EXPERIMENTS[options.experiment]
    if options.experiment == "speech-hmm":
        import hmm

        yield from ((name, hmm.accuracy(METHODS[name], split, seed, "cepstra" in name)) for name in names)
        return
    import lstm

    classifiers: dict[str, lstm.Classifier] = {}
    for name in names:
        data = lstm.embedded(split, classifiers["plain"]) if METHODS[name].method == "density" else split
        classifiers[name] = lstm.train(METHODS[name], data, seed, options.updates, options.bf16)
        yield name, classifiers[name].accuracy(data.test)


def mean_and_interval(values: np.ndarray, sign: str = "") -> str:
    """Student's 95% interval of the mean."""
    from scipy import stats

    return f"{values.mean():{sign}.2f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}"


def run(options: argparse.Namespace) -> None:
    for module in ["scipy", *(["hmmlearn"] if options.experiment == "speech-hmm" else [])]:
        if not importlib.util.find_spec(module):
            raise InputError(f"this needs {module}: pip install {module}")
    read = mnist_splits if options.experiment == "mnist" else spoken_splits
    splits = read(options.data, options.samples or SAMPLES[options.experiment], range(options.seeds))
    results = {name: np.zeros(options.seeds) for name in EXPERIMENTS[options.experiment]}
    for seed, split in enumerate(splits):
        for name, accuracy in accuracies(options, split, seed):
            results[name][seed] = 100 * accuracy
            note(f"seed {seed}  {name}: {100 * accuracy:.2f}  ({time.process_time():.0f} CPU s so far)")
    rows = [["method", "accuracy", "against mix-up", "the paper"]]
    for name, paper in EXPERIMENTS[options.experiment].items():
        # A seed fixes the training set and the first weights, so differences are taken seed by seed.
        against = "" if name == "mix-up" else mean_and_interval(results[name] - results["mix-up"], "+")
        rows.append([name, mean_and_interval(results[name]), against, paper])
    print_table(rows, left=[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("data", type=Path, help="MNIST's files, or the Free Spoken Digit Dataset's recordings/")
    parser.add_argument("--samples", type=int, help="to train on (default: the paper's 900, 1100 or 500)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--updates", type=int, default=3000, help="of each LSTM")
    parser.add_argument("--bf16", action="store_true", help="faster on a CPU that has it, and far slower on others")
    options = parser.parse_args()
    if options.seeds < 2 or options.updates < 10 or (options.samples is not None and options.samples < 10):
        parser.error("at least 2 seeds, 10 updates and 10 samples are needed")
    try:
        run(options)
    except (InputError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")


if __name__ == "__main__":
    main()
