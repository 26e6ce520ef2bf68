"""Seeded runs of the fuzzer, and properties of our own readers and writers on random input."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from judge import kaldi
from kaldi_qlm.formats.decimals import MOST_CHARACTERS, read_float, write_float
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.numbering import ABSENT, Numbering


def test_damaged_files_give_sound_results_or_an_input_error(tmp_path):
    kaldi("true")
    checking = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    command = sys.executable, Path(__file__).with_name("fuzz.py"), "300", "0", "400"
    outcomes = json.loads(subprocess.check_output(command, env=os.environ | checking))
    assert len(outcomes) == 2 * 18 and min(count for name, count in outcomes.items() if "refused" in name) > 100


def as_text(content):
    return np.frombuffer(content + b"\n", np.uint8)


def test_floats_are_written_briefly_and_read_as_python_reads_them(random):
    any_bits = random.integers(2**32, size=5000, dtype=np.uint32).view(np.float32)
    values = np.concatenate([any_bits, random.normal(0, 50, 5000), [0, 0.1, 1e6, np.inf, -np.inf]], dtype=np.float32)
    for value in values[~np.isnan(values)]:
        text = np.zeros(MOST_CHARACTERS + 9, np.uint8)
        written = text[: write_float(text, 0, value)].tobytes()
        assert np.float32(float(written)) == value and len(written) <= MOST_CHARACTERS
        for spelling in (written, b"%.3e" % value, b"%+.30f" % value, b"%G" % value):
            assert read_float(as_text(spelling), 0) == (pytest.approx(float(spelling), rel=1e-14, abs=0), len(spelling))
    assert text[: write_float(text, 0, np.float32(0.1))].tobytes() == b"0.1"


@pytest.mark.parametrize("text", [b"", b"-", b".", b"e5", b"1e", b"1e+", b"infinite", b"x"])
def test_what_is_no_number_is_not_read(text):
    assert read_float(as_text(text), 0)[1] == 0


def test_numbering_agrees_with_a_dict(random):
    keys, others = random.integers(3000, size=(2, 4000), dtype=np.uint64) << np.uint64(40)
    numbering, expected = Numbering(keys), {key: at for at, key in enumerate(dict.fromkeys(keys.tolist()))}
    assert numbering.numbers.tolist() == [expected[key] for key in keys.tolist()] and numbering.count == len(expected)
    assert numbering.find(others).tolist() == [expected.get(key, ABSENT) for key in others.tolist()]


def any_graph(random):
    """With cycles, dead ends, costs of any size and a start anywhere."""

    def weight():
        return *random.normal(size=2) * 10.0 ** random.integers(-9, 9), random.integers(1, 2**30, random.integers(4))

    sources = random.integers(6, size=random.integers(1, 12))
    arcs = [(source, random.integers(6), random.integers(2**30), *weight()) for source in sources]
    return Lattice.from_arcs(arcs, [(state, *weight()) for state in random.permutation(6)[:2]], int(sources[0]))


@pytest.mark.parametrize("compact", [True, False])
def test_text_and_binary_hold_the_same_for_kaldi_and_for_us(compact, random, tmp_path):
    graphs = [(f"key{number}", any_graph(random)) for number in range(300)]
    write_lattices(f"ark:{tmp_path}/binary", graphs, compact)
    write_lattices(f"ark,t:{tmp_path}/text", graphs, compact)
    write_lattices(tmp_path / "ours", read_lattices(tmp_path / "text"), compact)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "binary").read_bytes()
    copy = f"lattice-copy --write-compact={str(compact).lower()} ark:{tmp_path}/%s ark,t:-"
    assert kaldi(copy % "text") == kaldi(copy % "binary")
