"""What `tables.py` and `records.py` share: a recipe's files, its models, and the error rates."""

import argparse
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from kaldi_qlm.evaluation.compare import Contender, compare
from kaldi_qlm.evaluation.evaluate import evaluate
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.evaluation.normalising import Normaliser
from kaldi_qlm.formats.phone_map import read_phone_map
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.formats.transcripts import read_transcripts
from workshop import Workshop

# Kaldi's directories, and the paper's names for them.
SYSTEMS = {"tri1": "tri1", "tri2": "tri2", "tri3": "tri3", "sgmm2_4": "SGMM2", "tri4_nnet": "Dan NN"}


@dataclass(frozen=True)
class Decodes:
    lang: Path
    dev: Path
    test: Path


class Experiment(Workshop):
    def __init__(self, parser: argparse.ArgumentParser):
        parser.add_argument("recipe", type=Path, help="a directory like egs/timit/s5, with its decodes; only read")
        parser.add_argument("work", type=Path, help="for models and results; a second run does only what is missing")
        parser.add_argument("--train-opts", default="", help="for every network, as in '--epochs 2' for a quick try")
        self.arguments = parser.parse_args()
        super().__init__(self.arguments.work)
        self.recipe = self.arguments.recipe
        self.lang, self.map = self.recipe / "data/lang_test_bg", self.recipe / "conf/phones.60-48-39.map"
        for needed in (self.lang, self.map, *map(self.text, ("train", "dev", "test"))):
            if not needed.exists():
                sys.exit(f"{needed} is missing; {self.recipe} must be laid out like Kaldi's egs/timit/s5")
        self.systems = {name: found for name in SYSTEMS if (found := self.decodes(name))}
        if not self.systems:
            sys.exit(f"{self.recipe}/exp has decode_dev and decode_test for none of {', '.join(SYSTEMS)}")
        # A dev decode that lacks a job can still pick weights. A test decode must be whole.
        self.dev, self.test = (
            Grader(read_words(self.lang), read_transcripts(self.text(part)), Normaliser(read_phone_map(self.map)), mode)
            for part, mode in (("dev", "present"), ("test", "strict"))
        )

    def text(self, part):
        return self.recipe / "data" / part / "text"

    def decodes(self, system, lm=""):
        """The first pass with the bigram, or with the LM of data/lang_test_<lm>, if the recipe has it."""
        dev, test = (self.recipe / "exp" / system / f"decode_{part}_{lm}".rstrip("_") for part in ("dev", "test"))
        lang = self.recipe / f"data/lang_test_{lm}" if lm else self.lang
        return Decodes(lang, dev, test) if dev.is_dir() and test.is_dir() else None

    def model(self, name, options):
        """Train a model. `options` start with its kind."""
        kind, *rest = shlex.split(options)
        if kind != "ngram":
            rest += ["--dev", self.text("dev"), *shlex.split(self.arguments.train_opts)]
        return self.make(f"models/{name}", lambda path: ["train", kind, self.text("train"), path, *rest])

    def rescored(self, name, lang, models, source, *options):
        also = [part for model in models[1:] for part in ("--also", model)]
        return self.make(name, lambda path: ["rescore", lang, models[0], source, path, *also, "--keep-going", *options])

    def picked(self, dev, test, **sweep):
        """The test decode, to be scored at the LM weight and the penalty that are best on dev."""
        best = evaluate(self.dev, dev, **sweep).best
        return Contender(test, [best.lmwt], [best.penalty], sweep.get("mbr", False))

    def compared(self, contenders):
        return compare(self.test, contenders).systems


def rate_cell(system, is_baseline):
    """The error rate, with its 95% interval or that of its change."""
    low, high = system.interval if is_baseline else system.change_interval
    return f"{system.result.counts.error_rate:.2f} ±{(high - low) / 2:.2f}"
