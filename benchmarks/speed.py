"""Whole-lattice rescoring with each model, on small and large inputs, and the other commands."""

import time

from harness import LANG, MAP, RNN, WORK, copies, decode, gunzipped, header, rescore, row, shell, text, timed
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.rescoring.options import Options
from kaldi_qlm.rescoring.rescorer import Rescorer

ONE, TEN_TIMES = copies("one", decode("tri3"), first=1), copies("ten_times", decode("tri3"), times=10)


def in_python(model, source):
    """With the models loaded and the lattices in memory."""
    rescorer, utterances = Rescorer(LANG, [WORK / model], options=Options(jobs=1)), list(DecodeDirectory(source))
    list(rescorer(utterances[:1]))
    started = time.perf_counter()
    sum(1 for _ in rescorer(utterances))
    return f"{time.perf_counter() - started:.3f}"


header("seconds", "1 utterance", "in Python", "test set", "10 times that", "in Python", "on 2 cores", "gain", "peak MB")
for name, model in (("QLM", "qlm"), ("rnnlm 280", RNN), ("LSTM 512", "lstm")):
    one, test = (timed(rescore(model, source, "out"), repeats=3).seconds for source in (ONE, decode("tri3")))
    single, double = (timed(rescore(model, TEN_TIMES, "out"), cores) for cores in (1, 2))
    large = single.seconds, in_python(model, TEN_TIMES), double.seconds, single.seconds / double.seconds
    row(name, one, in_python(model, ONE), test, *large, round(single.megabytes))

header("rnnlm 280, a large set", "1 core (s)", "2 cores (s)", "gain")
large_set = copies("large_set", decode("tri4_nnet"), times=6)
single, double = (timed(rescore(RNN, large_set, "out"), cores).seconds for cores in (1, 2))
row("6 times tri4_nnet test", single, double, single / double)

shell(f"lattice-copy {gunzipped(TEN_TIMES)} ark:large.ark")
shell(f"lattice-to-nbest --n=100 --lm-scale=10 {gunzipped(decode('tri3'))} ark:nbest.ark")
copy = "from kaldi_qlm.formats.lattices import *; write_lattices('copy.ark', read_lattices('large.ark'))"
scoring = f"{LANG} {text('test')} {decode('tri3')}"
header("command, on one core", "seconds")
for name, command in {
    "`--help`": "kaldi-qlm --help",
    "`rescore`, first run after installing": "NUMBA_CACHE_DIR=$(mktemp -d -p .) "
    + rescore("qlm", decode("tri3"), "out"),
    "`rescore`, a ready 100-best list of tri3 test": rescore("qlm", "ark:nbest.ark", "out"),
    "`ppl`, QLM, training text": f"kaldi-qlm ppl qlm {text('train')}",
    "`score`, QLM, training text": f"kaldi-qlm score qlm {text('train')}",
    "`evaluate`, tri3 test, 20 weights": f"kaldi-qlm evaluate {scoring} --map {MAP}",
    "`compare` with a page, two decodes": f"kaldi-qlm compare {scoring} out --map {MAP} --html page.html",
    "`tune`, tri3 dev": f"kaldi-qlm tune {LANG} qlm {text('dev')} {decode('tri3', 'dev')} tuned.json --map {MAP}",
    "`demo`": "kaldi-qlm demo",
    "copying a 41 MB archive in Python": f'python -c "{copy}"',
    "the same by `lattice-copy`": "lattice-copy ark:large.ark ark:copy.ark",
}.items():
    row(name, timed(command).seconds)
