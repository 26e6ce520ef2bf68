"""Kaldi's programs, and the reference data. Tests that need either skip where it is absent."""

import shutil
import subprocess
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def kaldi(command, stdin=b""):
    """Run a shell pipeline of Kaldi's programs and give its output."""
    if not shutil.which("lattice-copy"):
        pytest.skip("Kaldi's programs are not on PATH")
    run = subprocess.run(["bash", "-o", "pipefail", "-c", command], input=stdin, capture_output=True)
    assert run.returncode == 0, run.stderr.decode(errors="replace")[-2000:]
    return run.stdout.decode()


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"the reference data has no {name}")
    return SHARED / name


def rows(text):
    return {key: fields for key, *fields in map(str.split, text.splitlines())}


def kaldi_paths(lattices, scratch, n=100_000, lmwt=1):
    """For each utterance, Kaldi's best paths in order: (words, graph cost, acoustic cost, transition-ids)."""
    names = ("ali", "words", "graph", "acoustic")
    tables = " ".join(f"ark,t:{scratch}/{name}" for name in names)
    kaldi(f"lattice-to-nbest --n={n} --lm-scale={lmwt} '{lattices}' ark:- | nbest-to-linear ark:- {tables}")
    ali, words, graph, acoustic = (rows((scratch / name).read_text()) for name in names)
    paths = {}
    for key in words:
        path = [*map(int, words[key])], float(graph[key][0]), float(acoustic[key][0]), [*map(int, ali[key])]
        paths.setdefault(key.rpartition("-")[0], []).append(path)
    return paths


def gunzipped(directory):
    return f"ark:gunzip -c {directory}/lat.*.gz |"
