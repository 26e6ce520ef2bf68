"""What the benchmarks share: the data, timed processes, and Markdown tables.

Each script takes the reference directory (with `timit/` and `rnnlm/`) and a work directory. `training.py`
leaves its models in the work directory, where the others look for them. Run them on an idle machine.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices

if len(sys.argv) != 3:
    sys.exit(f"Usage: {sys.argv[0]} <reference-dir> <work-dir>")
REFERENCE, WORK = (Path(argument).resolve() for argument in sys.argv[1:])
WORK.mkdir(parents=True, exist_ok=True)
TIMIT, RNN = REFERENCE / "timit", REFERENCE / "rnnlm/timit-280"
LANG, MAP = TIMIT / "data/lang_test_bg", TIMIT / "conf/phones.60-48-39.map"
SYSTEMS = "tri1", "tri2", "tri3", "sgmm2_4", "tri4_nnet"


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float


def decode(system, part="test"):
    return TIMIT / f"exp/{system}/decode_{part}"


def text(part):
    return TIMIT / f"data/{part}/text"


def gunzipped(directory):
    return f"'ark:gunzip -c {directory}/lat.*.gz |'"


def shell(command):
    run = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", command], capture_output=True, text=True, cwd=WORK)
    if run.returncode:
        sys.exit(f"{command}\n{run.stdout[-1000:]}{run.stderr[-2000:]}")
    return run.stdout


def pinned(cores):
    return f"taskset -c {','.join(map(str, sorted(os.sched_getaffinity(0))[:cores]))}"


def timed(command, cores=1, repeats=1):
    """The median wall time of a whole command held to `cores`, and the peak memory of its largest process."""
    (WORK / "timed.sh").write_text(command)
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        shell(f"{pinned(cores)} time -f %M -o peak bash -e -o pipefail timed.sh")
        times.append(time.perf_counter() - started)
    return Run(statistics.median(times), int((WORK / "peak").read_text()) / 1024)


def in_turn(ours, theirs, repeats):
    """Both commands' median runs. They take turns, so that a drift in the machine's speed meets both alike."""
    runs = zip(*((timed(ours), timed(theirs)) for _ in range(repeats)), strict=True)
    return [sorted(own, key=lambda run: run.seconds)[repeats // 2] for own in runs]


def rescore(model, source, output, options=""):
    return f"kaldi-qlm rescore {LANG} {model} {source} {output} {options}"


def evaluate(source, part, options=""):
    return json.loads(shell(f"kaldi-qlm evaluate {LANG} {text(part)} {source} --map {MAP} --json {options}"))


def copies(name, source, times=1, first=None):
    """A decode directory with the `first` utterances of `source`, in one job for each of `times` copies."""
    directory, utterances = WORK / name, list(DecodeDirectory(source))[:first]
    directory.mkdir(exist_ok=True)
    for job in range(1, times + 1):
        write_lattices(directory / f"lat.{job}.gz", ((f"{key}_{job}", lattice) for key, lattice in utterances))
    (directory / "num_jobs").write_text(f"{times}\n")
    return directory


def link_recipe():
    """Make the work directory a recipe, with the scripts of KALDI_ROOT's TIMIT recipe and ours."""
    root = Path(os.environ["KALDI_ROOT"])
    recipe = root / "egs/timit/s5"
    (WORK / "path.sh").write_text((recipe / "path.sh").read_text().replace("`pwd`/../../..", str(root)))
    shell(f"""ln -sfn {recipe}/steps {recipe}/utils {recipe}/conf .; cp -R {recipe}/local .; touch feats.scp
        kaldi-qlm install --force .""")


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
