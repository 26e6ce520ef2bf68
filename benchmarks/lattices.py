"""Whole-lattice rescoring beside Kaldi's, with the same RNN on one core: time, quality and size."""

import json

import numpy as np

from harness import LANG, MAP, RNN, WORK, decode, gunzipped, header, in_turn, rescore, row, shell, text, timed
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from picks import exact_costs


def kaldi_rescore(source, output):
    """The pipeline of steps/lmrescore_rnnlm_lat.sh, but for writing binary, which is quicker than its text."""
    return f"""mkdir -p {output}; echo 1 > {output}/num_jobs
        lattice-lmrescore --lm-scale=-0.75 {gunzipped(source)} 'fstproject --project_type=output {LANG}/G.fst |' ark:- |
        lattice-lmrescore-rnnlm --lm-scale=0.75 --max-ngram-order=4 ark:{RNN}/unk.probs {LANG}/words.txt \
            ark:- {RNN}/rnnlm 'ark:| gzip -c > {output}/lat.1.gz'"""


header("set", "by", "time (s)", "times faster", "peak MB", "exact cost of picks", "oracle PER", "arcs", "MB gzipped")
for system, repeats in (("tri3", 7), ("tri4_nnet", 3)):
    source = decode(system)
    ours, theirs = in_turn(rescore(RNN, source, f"ours_{system}"), kaldi_rescore(source, f"kaldi_{system}"), repeats)
    for name, run in (("kaldi", theirs), ("ours", ours)):
        output = f"{name}_{system}"
        (report,) = json.loads(shell(f"kaldi-qlm compare {LANG} {text('test')} {output} --map {MAP} --lmwt 10 --json"))
        arcs = sum(lattice.num_arcs for _, lattice in DecodeDirectory(WORK / output))
        size = sum(file.stat().st_size for file in (WORK / output).glob("lat.*.gz")) / 1e6
        speed = run.seconds, theirs.seconds / run.seconds, round(run.megabytes)
        row(system, name, *speed, exact_costs(source, output, RNN).sum(), report["oracle_rate"], f"{arcs:,}", size)

header("tri3 test, against `--nbest 10000`", "better", "equal", "worse", "N-best time (s)")
for name, model in (("RNN", RNN), ("QLM", "qlm")):
    shell(rescore(model, decode("tri3"), "whole"))
    run = timed(rescore(model, decode("tri3"), "listed", "--nbest 10000"))
    gains = exact_costs(decode("tri3"), "listed", model) - exact_costs(decode("tri3"), "whole", model)
    row(name, np.sum(gains > 1e-3), np.sum(abs(gains) <= 1e-3), np.sum(gains < -1e-3), run.seconds)
