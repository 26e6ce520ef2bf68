#!/usr/bin/env python3
"""Trains our best QLM and our best combination of models, and rescores a recipe's decodes with each."""

import argparse
import shlex

import numpy as np

from experiment import SYSTEMS, Experiment, rate_cell
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.rescoring.weighting import Weighting
from workshop import markdown

TEACHERS = {"lstm": "lstm", "lstm-2": "lstm --seed 1", "qlm": "qlm"}
# The models of each entry, all of them tuned together.
ENTRIES = {"QLM": ["taught-qlm"], "combination": ["taught-qlm", "lstm-2", "backwards-lstm"]}
# The control has no new model, and shows what an insertion penalty and MBR gain by themselves.
CONTROL, CONTROL_PENALTIES = "penalty alone", (0, -1, -0.5, 0.5, 1, 1.5, 2)


def with_mbr(experiment, dev, test, **sweep):
    """The best path; and MBR, whose LM weight and penalty are picked again around the best path's."""
    best = experiment.picked(dev, test, **sweep)
    (lmwt,), (penalty,) = best.lmwts, best.penalties
    return best, experiment.picked(dev, test, lmwts=[lmwt, 1.2 * lmwt], penalties=[penalty, penalty - 0.6], mbr=True)


def contenders(experiment, name, models, first):
    also = [part for model in models[1:] for part in ("--also", model)]
    on_dev = [experiment.text("dev"), first.dev]
    options = [*also, "--map", experiment.map, "--mode", "present", "--beam", 4]
    tuned = experiment.make(f"{name}/tuned.json", lambda path: ["tune", first.lang, models[0], *on_dev, path, *options])
    dev, test = (
        experiment.rescored(f"{name}/{part}", first.lang, models, source, "--tuned", tuned, "--lattice-beam", 10)
        for part, source in (("dev", first.dev), ("test", first.test))
    )
    weighting = Weighting.read(tuned)
    return with_mbr(experiment, dev, test, lmwts=[weighting.lmwt], penalties=[weighting.penalty])


def main():
    experiment = Experiment(argparse.ArgumentParser(description=__doc__))
    models = {name: experiment.model(name, options) for name, options in TEACHERS.items()}
    teachers = "".join(f" --teacher {shlex.quote(str(path))}" for path in models.values())
    models["taught-qlm"] = experiment.model("taught-qlm", f"qlm{teachers}")
    models["backwards-lstm"] = experiment.model("backwards-lstm", "lstm --backwards")

    rows = [["model", "dev", "test", "test, end uncounted", "test, without end"]]
    for name, path in models.items():
        dev, test = (
            perplexity(load_model(path), read_transcripts(experiment.text(part)).values()) for part in ("dev", "test")
        )
        rows.append([name, dev.perplexity, test.perplexity, test.perplexity_end_uncounted, test.perplexity_without_end])
    report = f"Perplexity.\n\n{markdown(rows)}\n"

    titles = [f"{entry}{how}" for entry in (CONTROL, *ENTRIES) for how in ("", ", MBR")]
    rows, gains = [["system", "first pass", *titles]], []
    for system, first in experiment.systems.items():
        field = [experiment.picked(first.dev, first.test)]
        field += with_mbr(experiment, first.dev, first.test, penalties=CONTROL_PENALTIES)
        for entry, names in ENTRIES.items():
            field += contenders(experiment, f"{entry}/{system}", [models[name] for name in names], first)
        results = experiment.compared(field)
        rows.append([SYSTEMS[system], *(rate_cell(result, result is results[0]) for result in results)])
        gains.append([-result.change for result in results[1:]])
    rows.append(["mean gain", "", *np.mean(gains, axis=0)])
    report += (
        "Test phone error rate. All weights are picked on dev.\n"
        f"± is a 95% interval: of the rate in the first pass, and else of the change.\n\n{markdown(rows)}"
    )
    print(report)
    (experiment.work / "records.md").write_text(report, "utf-8")


if __name__ == "__main__":
    main()
