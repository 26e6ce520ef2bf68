"""The scripts that make the published tables, on tiny data."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from synthetic import SYMBOLS, echo_text, write_text

EGS = Path(__file__).parents[1] / "egs"
QUICK = "--train-opts", "--epochs 1 --size 2"


def script(name, *arguments):
    run = subprocess.run([sys.executable, EGS / name, *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    return run


def table_rows(report):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines() if line.startswith("|")]


@pytest.fixture
def s5(recipe, random, tmp_path):
    root = tmp_path / "an s5"
    shutil.copytree(recipe.lang, root / "data/lang_test_bg")
    for part in ("dev", "test"):
        shutil.copytree(recipe.decode, root / f"exp/tri3/decode_{part}")
    for part in ("data/train", "data/dev", "data/test", "conf"):
        (root / part).mkdir()
        shutil.copy(recipe.text, root / part / "text")
    write_text(root / "data/train/text", echo_text(random, 60))
    (root / "conf/phones.60-48-39.map").write_text("".join(f"{one} {one} {one}\n" for one in SYMBOLS), "utf-8")
    return root


def test_the_papers_tables(s5, tmp_path):
    first = script("timit/tables.py", s5, tmp_path / "work", "--nbest", 20, *QUICK)
    rows = {row[0]: row[1:] for row in table_rows(first.stdout) if row[1] != "mean gain"}
    expected = perplexity(
        load_model(tmp_path / "work/models/rnn-280"), read_transcripts(s5 / "data/test/text").values()
    )
    assert rows["RNN 280"][:2] == ["13.32", f"{expected.perplexity:.2f}"]
    assert re.fullmatch(r"[\d.]+ ±[\d.]+ \(21.55\)", rows["bigram"][1])
    # The trigram half is labelled, and shows no cell that is illegible in the paper.
    assert "(" not in rows["trigram*"][1] and rows["trigram*"][4].endswith("(20.04)")
    assert (tmp_path / "work/tables.png").read_bytes().startswith(b"\x89PNG")
    again = script("timit/tables.py", s5, tmp_path / "work", "--nbest", 20, *QUICK)
    assert again.stdout == first.stdout and "kaldi-qlm" not in again.stderr


def test_the_records(s5, tmp_path):
    *_, first_pass, gains = table_rows(script("timit/records.py", s5, tmp_path / "work", *QUICK).stdout)
    rates = [float(cell.split()[0]) for cell in first_pass[1:]]
    assert [*map(float, gains[2:])] == pytest.approx([rates[0] - rate for rate in rates[1:]], abs=0.011)
    assert load_model(tmp_path / "work/models/backwards-lstm").reads_backwards


def test_word_models_on_files_laid_out_as_wikitext(random, tmp_path):
    for part, count in (("train", 120), ("valid", 20), ("test", 20)):
        lines = [f" {' '.join(sentence)} <unk> \n" for sentence in echo_text(random, count)]
        (tmp_path / f"wiki.{part}.tokens").write_text(" \n = a = \n \n" + "".join(lines), "utf-8")
    report = script("ptb/run.py", tmp_path, tmp_path / "work", "--models", "kn-5", "tslm-mos", "povm", *QUICK).stdout
    _, _, ngram, tslm, povm, both = table_rows(report)
    assert tslm[1] == "1" and tslm[4] == "81.0" and float(both[3]) < max(float(ngram[3]), float(povm[3]))
