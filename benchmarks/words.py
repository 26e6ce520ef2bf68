"""Word lattices with 10,000 words and a trigram G.fst, beside Kaldi's rescorer; and the cost of scoring a word.

REFERENCE_DIR/ptb has the Penn Treebank, WORK_DIR/ptb the models of egs/ptb/run.py, and KALDI_ROOT has rnnlm 0.3e.
There is no audio, so each test sentence gets rival words with made-up acoustic costs, and Kaldi's programs make
lattices of them.
"""

import os
import time

import numpy as np

from harness import REFERENCE, WORK, gunzipped, header, row, shell, timed
from kaldi_qlm.corpora.manifests import stream_text
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.formats.symbols import SymbolTable, write_symbols
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.store import build_model
from kaldi_qlm.models.vocabulary import Vocabulary
from picks import exact_costs

TRAIN, UTTERANCES, RIVALS = REFERENCE / "ptb/ptb.train.txt", 300, 8
random, sentences = np.random.default_rng(0), [*stream_text(TRAIN, keys=False)]
words, counts = np.unique([word for sentence in sentences for word in sentence], return_counts=True)
table = SymbolTable({word: label for label, word in enumerate(["<eps>", *words.tolist(), "#0", "<s>", "</s>"])})


def with_rivals(sentence):
    """Each word has rivals, and some rivals span two words. Common words are the likelier rivals."""
    arcs = [(at, at + 1, table.labels[word], 0.0, random.normal(0, 15), [1]) for at, word in enumerate(sentence)]
    rivals = 1 + random.choice(len(words), (len(sentence), RIVALS), p=counts**0.7 / (counts**0.7).sum())
    for (at, _), label in np.ndenumerate(rivals):
        span = min(1 + (random.random() < 0.15), len(sentence) - at)
        arcs.append((at, at + span, label, 0.0, random.normal(70 * span - 50, 15), [1] * span))
    return Lattice.from_arcs(arcs, [(len(sentence), 0.0, 0.0, [])])


def make_decode():
    shell("mkdir -p words/lang words/decode words/rnnlm; echo 1 > words/decode/num_jobs; : > words/rnnlm/unk.probs")
    write_symbols(WORK / "words/lang/words.txt", table)
    test = [*stream_text(REFERENCE / "ptb/ptb.test.txt", keys=False)][:UTTERANCES]
    write_lattices(WORK / "words/bare.ark", ((f"utt{at:04}", with_rivals(one)) for at, one in enumerate(test)))
    # The tool is slow, so it learns from a part of the text, and a line with the other words.
    part = [*sentences[:4000], words.tolist()]
    (WORK / "words/part.txt").write_text("".join(" ".join(sentence) + "\n" for sentence in part))
    shell(f"""cd words
        kaldi-qlm train ngram {TRAIN} lm.arpa --no-keys
        arpa2fst --disambig-symbol=#0 --read-symbol-table=lang/words.txt lm.arpa lang/G.fst
        lattice-lmrescore ark:bare.ark 'fstproject --project_type=output lang/G.fst |' ark:- |
            lattice-prune --acoustic-scale=0.1 --beam=7 ark:- 'ark:| gzip > decode/lat.1.gz'
        head -100 part.txt > valid.txt
        {os.environ["KALDI_ROOT"]}/tools/rnnlm-0.3e/rnnlm -train part.txt -valid valid.txt -rnnlm rnnlm/rnnlm \
            -hidden 256 -class 100 -one-iter -binary -independent""")


def cost_of_picks(name):
    return exact_costs(WORK / "words/decode", f"words/{name}", "words/rnnlm", WORK / "words/lang").sum()


def step_microseconds(model, size):
    """A POVM QLM's costs for random words, with its vocabulary repeated up to `size`."""
    rows = np.arange(size) % len(model.vocabulary)
    weights = {**model.weights, **{name: model.weights[name][rows] for name in ("outcomes", "sectors", "embedding")}}
    large, times = build_model("povm", Vocabulary(map(str, range(1, size))), weights), []
    states = large.advance(large.start(), np.zeros(4000, int), random.integers(1, size, 4000))
    for symbols in random.integers(size, size=(21, 4000)):
        started = time.process_time()
        large.costs(states, np.arange(4000), symbols)
        times.append(time.process_time() - started)
    return float(np.median(times) / 4000 * 1e6)


if not (WORK / "words/rnnlm/rnnlm").exists():
    make_decode()
arcs = sum(lattice.num_arcs for _, lattice in DecodeDirectory(WORK / "words/decode"))
header(f"{UTTERANCES} word lattices, {arcs:,} arcs", "time (s)", "times faster", "peak MB", "exact cost of picks")
theirs = timed(f"""cd words; mkdir -p kaldi; echo 1 > kaldi/num_jobs
    lattice-lmrescore --lm-scale=-0.75 {gunzipped("decode")} 'fstproject --project_type=output lang/G.fst |' ark:- |
    lattice-lmrescore-rnnlm --lm-scale=0.75 --max-ngram-order=4 ark:rnnlm/unk.probs lang/words.txt \
        ark:- rnnlm/rnnlm 'ark:| gzip -c > kaldi/lat.1.gz'""")
row("Kaldi, rnnlm of 256 units and 100 classes", theirs.seconds, "", round(theirs.megabytes), cost_of_picks("kaldi"))
for model in ("words/rnnlm", "ptb/rnn", "ptb/lstm", "ptb/tslm", "ptb/povm"):
    ours = timed(f"kaldi-qlm rescore words/lang {model} words/decode words/ours", repeats=3 if "words" in model else 1)
    cost = cost_of_picks("ours") if "words" in model else ""
    row(model, ours.seconds, theirs.seconds / ours.seconds, round(ours.megabytes), cost)

header("POVM QLM, words", "µs to score a word")
for size in (10_000, 100_000):
    row(f"{size:,}", step_microseconds(load_model(WORK / "ptb/povm"), size))
