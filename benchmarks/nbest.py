"""10,000-best rescoring of tri3 on one core, beside Kaldi. Kaldi's whole script needs KALDI_ROOT."""

import os
from pathlib import Path

from harness import (
    LANG,
    RNN,
    copies,
    decode,
    evaluate,
    gunzipped,
    header,
    link_recipe,
    rescore,
    row,
    shell,
    timed,
)

OPTIONS = "--nbest 10000 --lmwt 9"
SUBSET = 6

shell(rescore("qlm", decode("tri3", "dev"), "nbest_dev", OPTIONS))
ours = timed(rescore("qlm", decode("tri3"), "nbest_test", OPTIONS), repeats=3)
header("LMWTs tried on dev", "picked", "dev PER", "test PER")
for sweep in ("1:20", "1:10"):
    dev = evaluate("nbest_dev", "dev", f"--lmwt {sweep}")
    row(sweep, dev["lmwt"], dev["error_rate"], evaluate("nbest_test", "test", f"--lmwt {dev['lmwt']}")["error_rate"])

header("lattices", "MB unpacked")
for name, directory in (("input", decode("tri3")), ("output", "nbest_test")):
    row(name, int(shell(f"gunzip -c {directory}/lat.*.gz | wc -c")) / 1e6)

header("job", "time (s)", "peak MB", "Kaldi's time / ours")
theirs = timed(f"lattice-to-nbest --n=10000 --lm-scale=9 {gunzipped(decode('tri3'))} ark:/dev/null")
row("`lattice-to-nbest` alone, test set", theirs.seconds, round(theirs.megabytes), "")
row("QLM, test set", ours.seconds, round(ours.megabytes), theirs.seconds / ours.seconds)
run = timed(rescore("qlm", copies("four_times", decode("tri3"), times=4), "out", OPTIONS))
row("QLM, 4 times the test set", run.seconds, round(run.megabytes), "")

subset = copies("subset", decode("tri3"), first=SUBSET)
ours = timed(rescore(RNN, subset, "out", OPTIONS), repeats=3)
root = Path(os.environ.get("KALDI_ROOT", "/"))
if not (root / "tools/rnnlm-0.3e/rnnlm").exists():
    row(f"RNN, {SUBSET} utterances; KALDI_ROOT has no rnnlm to compare with", ours.seconds, round(ours.megabytes), "")
else:
    link_recipe()
    theirs = timed(
        f"steps/rnnlmrescore.sh --N 10000 --inv-acwt 9 --skip-scoring true 0.75 {LANG} {RNN} . {subset} kaldi"
    )
    row(f"`steps/rnnlmrescore.sh`, {SUBSET} utterances", theirs.seconds, round(theirs.megabytes), "")
    row(f"the same RNN, {SUBSET} utterances", ours.seconds, round(ours.megabytes), theirs.seconds / ours.seconds)
