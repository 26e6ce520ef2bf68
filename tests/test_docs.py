"""The demo, the documented examples on its files, and what the docs say of the code."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kaldi_qlm import limits
from kaldi_qlm.cli import COMMANDS
from kaldi_qlm.limits import Limit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```(bash|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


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


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run_in_the_demos_directory(page, demo, tmp_path):
    place = shutil.copytree(demo[0], tmp_path / "a copy")
    for language, code in examples(page):
        program = ["bash", "-e", "-o", "pipefail"] if language == "bash" else [sys.executable]
        run = subprocess.run([*program, "-c", code], cwd=place, capture_output=True, env=os.environ | {"LC_ALL": "C"})
        assert run.returncode == 0, run.stderr.decode()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8", "replace"), re.MULTILINE)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)], page


def test_the_manual_has_every_command_and_limit():
    commands, stated = ((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("commands", "limits"))
    assert [name for name in COMMANDS if not re.search(f"(kaldi-qlm |`){name}", commands)] == []
    assert [one for one in vars(limits).values() if isinstance(one, Limit) and f"{one.most:,} " not in stated] == []


def test_packages_import_only_from_the_rows_above():
    table = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8").partition("## ")[0], re.MULTILINE
    )
    row_of = {name: row for row, cell in enumerate(table) for name in re.findall(r"`(\w+)/?`", cell)}
    for file in (ROOT / "kaldi_qlm").glob("*/*.py"):
        modules = [node.module for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ImportFrom)]
        used = {module.split(".")[1] for module in modules if module.startswith("kaldi_qlm.")} - {file.parent.name}
        assert all(row_of[package] < row_of[file.parent.name] for package in used), file
