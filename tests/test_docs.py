"""The demo, the documented examples on its files, and what the docs say of the code."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    assert len(blocks) >= 4
    return blocks


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("a demo")
    return directory, subprocess.check_output([sys.executable, "-m", "kaldi_qlm", "demo", directory], text=True)


def test_the_demo_lowers_the_error_rate_and_says_what_its_speech_is(demo):
    before, after = map(float, re.findall(r"([\d.]+)%", demo[1]))
    assert after < before - 0.5 and "synthetic" in demo[1]
    assert sum(file.stat().st_size for file in (ROOT / "kaldi_qlm/recipe/demo").rglob("*")) <= 3e6


def test_the_demo_keeps_out_of_other_directories(cli, tmp_path):
    (tmp_path / "qlm").mkdir()
    assert "other files" in cli("demo", tmp_path, fails=True).err


def test_the_commands_in_the_docs_run(demo):
    for block in examples("commands.md", "bash"):
        subprocess.run(["bash", "-e", "-c", block], cwd=demo[0], check=True)


def test_the_python_in_the_docs_runs(demo):
    for block in examples("python.md", "python"):
        subprocess.run([sys.executable, "-c", block], cwd=demo[0], check=True)


def test_packages_import_only_from_the_rows_above():
    table = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8").partition("## ")[0], re.MULTILINE
    )
    row_of = {name: row for row, cell in enumerate(table) for name in re.findall(r"`(\w+)/?`", cell)}
    for file in (ROOT / "kaldi_qlm").glob("*/*.py"):
        modules = [node.module for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ImportFrom)]
        used = {module.split(".")[1] for module in modules if module.startswith("kaldi_qlm.")} - {file.parent.name}
        assert all(row_of[package] < row_of[file.parent.name] for package in used), file
