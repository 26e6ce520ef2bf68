"""Every command and the main Python calls on one core: small and large, first run and warm. Then beside Kaldi.

A first run has an empty cache of compiled kernels. KALDI_ROOT must have the recipe's scripts and rnnlm 0.3e.
"""

import sys

import inputs
from harness import (
    LANG,
    MAP,
    RNN,
    WORK,
    decode,
    gunzipped,
    header,
    in_turn,
    link_recipe,
    pinned,
    row,
    shell,
    text,
    timed,
)
from kaldi_qlm.cli import COMMANDS


def commands(given):
    """In an order in which each finds the files that it needs."""
    place, scoring = given.place, f"{given.lang} {given.text} {given.decode}"
    rescore = f"rescore {given.lang} {given.model}"
    return {
        "--help": "--help",
        "train qlm --epochs 1": f"train qlm {given.train} {place}/trained --epochs 1",
        "train lstm --epochs 1": f"train lstm {given.train} {place}/trained --epochs 1",
        "train ngram --order 5": f"train ngram {given.prose} {place}/lm.arpa --no-keys --order 5",
        "ppl": f"ppl {given.model} {given.train}",
        "score": f"score {given.model} {given.train}",
        "sample": f"sample {given.model} --count {len(given.text.read_text().splitlines())}",
        "rescore": f"{rescore} {given.decode} {place}/out",
        "rescore --nbest 1000": f"{rescore} {given.decode} {place}/listed --nbest 1000",
        "rescore ark:20-best": f"{rescore} ark:{place}/nbest.ark {place}/listed --input nbest",
        "gather": f"gather {place}/out {place}/listed",
        "evaluate": f"evaluate {scoring}",
        "evaluate --mbr --lmwt 10": f"evaluate {scoring} --mbr --lmwt 10",
        "tune": f"tune {given.lang} {given.model} {given.text} {given.decode} {place}/tuned.json",
        "compare --html": f"compare {scoring} {place}/out --html {place}/page.html",
        "show": f"show {given.lang} {given.decode} --model {given.model}",
        "augment": f"augment {place}/feats.ark {place}/mixed.ark",
        "match train --epochs 1": f"match train {place}/table.tsv {place}/matcher --characters --epochs 1",
        "match rank": f"match rank {place}/matcher {place}/table.tsv",
        "match evaluate density": f"match evaluate density {place}/table.tsv",
        "match train-nbest --epochs 1": f"match train-nbest {scoring} {place}/ranker --epochs 1",
        "prepare-timit": f"prepare-timit {place}/corpus {place}/prepared",
        "install": "install .",
        "demo": "demo",
    }


def first_and_warm(command):
    first = timed(f"rm -rf empty_cache; NUMBA_CACHE_DIR=empty_cache {command}")
    return first.seconds, timed(command, repeats=3 if first.seconds < 8 else 1).seconds


def python_calls(given, environment=""):
    arguments = given.lang, given.model, given.decode, given.text, given.place / "lm.arpa"
    output = shell(f"{environment} {pinned(1)} python {sys.path[0]}/calls.py {' '.join(map(str, arguments))}")
    return {name: f"{float(seconds):.3f}" for name, seconds in (line.split("\t") for line in output.splitlines())}


link_recipe()
sizes = inputs.small(), inputs.large()
columns = "small, first", "small, warm", "large, first", "large, warm"
small, large = map(commands, sizes)
assert {name.split()[0] for name in small} >= {*COMMANDS}, "a command is not timed"
header("seconds", *columns)
for name in small:
    seconds = [*first_and_warm(f"kaldi-qlm {small[name]}")]
    seconds += first_and_warm(f"kaldi-qlm {large[name]}") if large[name] != small[name] else ["", ""]
    row(f"`{name}`", *seconds)

header("seconds, in Python", *columns)
cold = "rm -rf empty_cache; NUMBA_CACHE_DIR=empty_cache"
python_calls(sizes[0])
calls = [python_calls(given, environment) for given in sizes for environment in (cold, "")]
for name in calls[0]:
    row(name, *(column[name] for column in calls))


def copy(source, output):
    program = f"from kaldi_qlm.formats.lattices import *; write_lattices('{output}', read_lattices('{source}'))"
    return f'python -c "{program}"', f"lattice-copy {source} {output}"


decodes = [
    decode(system, part) for system in ("tri1", "tri2", "sgmm2_4", "dnn4_pretrain-dbn_dnn") for part in ("dev", "test")
]
packed = " ".join(f"{one}/lat.*.gz" for one in [*decodes, decode("tri2", "dev"), decode("sgmm2_4", "dev")])
shell(f"""gunzip -c {packed} > all.ark; lattice-copy {gunzipped(decode("tri1", "dev"))} ark,t:text.ark
    mkdir -p scored; cp -f {decode("tri2")}/* scored""")
megabytes = {name: round((WORK / name).stat().st_size / 1e6) for name in ("all.ark", "text.ark", "large/lm.arpa")}
lattice_script = f"--skip-scoring true --weight 0.75 {LANG} {RNN} . {decode('tri2')}"
header("beside Kaldi", "ours (s)", "Kaldi (s)", "times faster")
for name, pair in {
    f"copying {megabytes['all.ark']} MB of lattices in Python; `lattice-copy`": copy("ark:all.ark", "ark:copy.ark"),
    f"the same for {megabytes['text.ark']} MB of text": copy("ark:text.ark", "ark,t:copy.ark"),
    f"`ppl` with an ARPA file of {megabytes['large/lm.arpa']} MB; `arpa2fst` alone": (
        f"kaldi-qlm ppl large/lm.arpa {inputs.PTB}/ptb.test.txt --no-keys",
        "arpa2fst large/lm.arpa /dev/null",
    ),
    "`evaluate`, tri2 test at LMWT 1 to 10; `local/score_basic.sh`": (
        f"kaldi-qlm evaluate {LANG} {text('test')} scored --map {MAP} --lmwt 1:10",
        f"local/score_basic.sh {text('test').parent} {LANG} scored",
    ),
    "`local/qlm_rescore.sh`, tri2 test; `steps/lmrescore_rnnlm_lat.sh`": (
        f"local/qlm_rescore.sh {lattice_script} out",
        f"steps/lmrescore_rnnlm_lat.sh {lattice_script} kaldi",
    ),
    "`local/qlm_compute_scores.sh`, the training text; `utils/rnnlm_compute_scores.sh`": tuple(
        f"{script}_compute_scores.sh {RNN} temp {text('train')} scores" for script in ("local/qlm", "utils/rnnlm")
    ),
}.items():
    ours, theirs = (run.seconds for run in in_turn(*pair, repeats=11))
    row(name, ours, theirs, f"{theirs / ours:.1f}")
