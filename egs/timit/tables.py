#!/usr/bin/env python3
"""Rebuilds Tables 1 and 2 of Basile and Tamburini (2017) from a recipe's decodes, beside the paper's figures."""

import argparse
import re
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from experiment import SYSTEMS, Decodes, Experiment, rate_cell
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from paper import TABLE_1, TABLE_2
from workshop import markdown

# Each column's model, and whether it rescores N-best lists.
COLUMNS = {
    "N-best RNN": ("RNN 280", True),
    "N-best LSTM": ("LSTM 25", True),
    "N-best QLM": ("QLM 40", True),
    "lattice RNN": ("RNN 280", False),
    "lattice QLM": ("QLM 40", False),
}


def slug(name):
    return re.sub(r"\W+", "-", name.lower())


def perplexities(experiment, path):
    """The three perplexities, and half the 95% interval of the last, from a bootstrap over the sentences."""
    model, sentences = load_model(path), [*filter(None, read_transcripts(experiment.text("test")).values())]
    tokens = np.array([*map(len, sentences)])
    costs = tokens * np.log([perplexity(model, [sentence], 1).perplexity_without_end for sentence in sentences])
    drawn = np.random.default_rng(0).integers(len(tokens), size=(10_000, len(tokens)))
    low, high = np.exp(np.percentile(costs[drawn].sum(axis=1) / tokens[drawn].sum(axis=1), [2.5, 97.5]))
    whole = perplexity(model, sentences)
    with_end = [None, None] if model.is_endless else [whole.perplexity, whole.perplexity_end_uncounted]
    return *with_end, whole.perplexity_without_end, (high - low) / 2


def error_rates(experiment, models, name, first):
    """One row of Table 2. An N-best list takes the LM weight that its model's whole lattices pick on dev."""
    contenders = [experiment.picked(first.dev, first.test)]
    search, picks = ["--lmwt", contenders[0].lmwts[0]], {}
    for column, (model, is_nbest) in COLUMNS.items():
        if model not in picks:
            dev = experiment.rescored(f"{name}/dev-{slug(model)}", first.lang, [models[model]], first.dev, *search)
            picks[model] = experiment.picked(dev, None)
        options = ["--lmwt", picks[model].lmwts[0], *(["--nbest", experiment.arguments.nbest] if is_nbest else [])]
        test = experiment.rescored(f"{name}/{slug(column)}", first.lang, [models[model]], first.test, *options)
        contenders.append(replace(picks[model], source=test))
    return experiment.compared(contenders)


def trigram_decodes(experiment, trigram, system):
    """The recipe's own, or else its bigram lattices with the trigram in the bigram's place; and which it is."""
    if decoded := experiment.decodes(system, "tg"):
        return decoded, "trigram"
    bigram = experiment.systems[system]
    options = "--weight", 1, "--lmwt", experiment.picked(bigram.dev, None).lmwts[0]
    dev, test = (
        experiment.rescored(f"trigram/{system}/first-{part}", bigram.lang, [trigram], source, *options)
        for part, source in (("dev", bigram.dev), ("test", bigram.test))
    )
    return Decodes(bigram.lang, dev, test), "trigram*"


def plot(path, table_1, bigram_half):
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = [(name, published, table_1[name]) for name, _, published in TABLE_1 if not re.search("[245]-gram", name)]
    names, published, ours = zip(*rows, strict=True)
    left.errorbar([one[2] for one in ours], names, xerr=[one[3] for one in ours], fmt="o", label="ours, without end")
    left.plot(np.array(published, float), names, "kx", label="the paper")
    left.set(title="Table 1", xlabel="test perplexity")
    left.invert_yaxis()
    places = np.arange(len(bigram_half))
    for index, column in enumerate(COLUMNS, 1):
        systems, shifted = [row[index] for row in bigram_half.values()], places + 0.16 * (index - 3)
        spreads = [np.ptp(one.change_interval) / 2 for one in systems]
        right.bar(shifted, [-one.change for one in systems], 0.15, yerr=spreads, ecolor="0.6", label=column)
        if index < len(COLUMNS):
            gains = [TABLE_2["bigram"][name][0] - TABLE_2["bigram"][name][index] for name in bigram_half]
            right.plot(shifted, gains, "kx", label="the paper" if index == 1 else None)
    right.set(title="Table 2, bigram", ylabel="phone error rate gained")
    right.set_xticks(places, [SYSTEMS[name] for name in bigram_half])
    right.margins(y=0.25)
    left.legend()
    right.legend(ncols=3, fontsize="small")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nbest", type=int, default=10_000, help="default: 10000, as in the paper")
    experiment = Experiment(parser)
    models = {name: experiment.model(slug(name), options) for name, options, _ in TABLE_1}
    table_1 = {name: perplexities(experiment, path) for name, path in models.items()}
    rows = [["model", "the paper", "with end", "end uncounted", "without end"]]
    rows += [
        [name, paper, *table_1[name][:2], "{:.2f} ±{:.2f}".format(*table_1[name][2:])] for name, _, paper in TABLE_1
    ]
    report = f"Table 1: test perplexity, with a 95% interval.\n\n{markdown(rows)}\n"

    rows, bigram_half = [["LM", "system", "first pass", *COLUMNS]], {}
    for half, published in TABLE_2.items():
        for system, first in experiment.systems.items():
            label = half
            if half == "trigram":
                first, label = trigram_decodes(experiment, models["Witten-Bell 3-gram"], system)
            results = error_rates(experiment, models, f"{half}/{system}", first)
            bigram_half.setdefault(system, results)
            cells = [
                rate_cell(result, result is results[0]) + (f" ({paper:.2f})" if paper else "")
                for result, paper in zip(results, [*published[system], None], strict=True)
            ]
            rows.append([label, SYSTEMS[system], *cells])
    gains = np.mean([[-one.change for one in row[1:]] for row in bigram_half.values()], axis=0)
    theirs = np.mean([TABLE_2["bigram"][system] for system in bigram_half], axis=0)
    means = [f"{gain:.2f} ({theirs[0] - other:.2f})" for gain, other in zip(gains, theirs[1:], strict=False)]
    rows.append(["bigram", "mean gain", "", *means, gains[-1]])
    report += (
        f"Table 2: test phone error rate, with the paper's in brackets. N is {experiment.arguments.nbest}, and LM\n"
        "weights are picked on dev. ± is a 95% interval: of the rate in the first pass, and else of the change.\n\n"
        f"{markdown(rows)}"
    )
    if any(row[0].endswith("*") for row in rows):
        report += "\n* Not decoded with the trigram: these are the bigram's lattices, rescored with it first.\n"
    print(report)
    (experiment.work / "tables.md").write_text(report, "utf-8")
    plot(experiment.work / "tables.png", table_1, bigram_half)


if __name__ == "__main__":
    main()
