"""A kill, Ctrl-C or a full disk at any moment leaves the old output or the new, and the next run finishes."""

import gzip
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from kaldi_qlm.cli import run
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.models.store import save_model
from synthetic import random_model, write_decode

CHANGES = {"open", "os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir", "ctypes.dlsym"}


def in_a_child(prepare, work):
    def main():
        # A shell starts its background jobs with Ctrl-C ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        prepare()
        os._exit(work() or 0)

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join()
    return child.exitcode


def signal_at(step, number, place):
    """The signal comes in front of that step among those that touch `place`."""
    steps = count()

    def hook(event, arguments):
        if event in CHANGES and (str(place) in str(arguments) or "renameat2" in arguments) and next(steps) == step:
            os.kill(os.getpid(), number)

    return lambda: sys.addaudithook(hook)


def files_in(place, hidden=True):
    files = {path.relative_to(place): path for path in place.rglob("*")}
    shown = (name for name in files if hidden or not any(part.startswith(".") for part in name.parts))
    return {str(name): files[name].is_file() and files[name].read_bytes() for name in shown}


def without_own(files):
    return {name: content for name, content in files.items() if "mine" not in name}


@pytest.fixture(params=["new decode", "decode", "model", "archive"])
def job(request, recipe, tmp_path, random):
    """A place that holds the old output and a file of the user's, and the work that writes the new."""
    place = tmp_path / "place"
    place.mkdir()
    source = write_decode(tmp_path / "in", recipe.utterances[:4])
    output = f"ark:{place}/out.gz" if request.param == "archive" else place / "out"

    def rescore(source=source):
        return run([*map(str, ("rescore", recipe.lang, recipe.qlm, source, output, "--jobs", 1))])

    rescore(write_decode(tmp_path / "earlier", recipe.utterances[4:7], jobs=3))
    if request.param in ("new decode", "model"):
        shutil.rmtree(output)
    if request.param == "model":
        save_model(output, random_model("lstm", random))
    if request.param in ("decode", "model"):
        (output / "mine").mkdir()
        (output / "mine/log").write_text("a log")
    model = random_model("qlm", random)
    return place, (lambda: save_model(output, model)) if request.param == "model" else rescore


def before_and_after(place, work):
    """And a function that restores what was there before."""
    old, copy = files_in(place), shutil.copytree(place, place.with_name("copy"))
    assert not work()

    def restore():
        shutil.rmtree(place)
        shutil.copytree(copy, place)

    return old, files_in(place), restore


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_signal_at_every_step(number, job):
    place, work = job
    old, new, restore = before_and_after(place, work)
    for step in count():
        restore()
        if not in_a_child(signal_at(step, number, place), work):
            break
        if number == signal.SIGINT:
            assert files_in(place) in (old, new), step
        assert without_own(files_in(place, hidden=False)) in (without_own(old), without_own(new)), step
        assert not work() and files_in(place) == new, step
    assert step > 1 and old != new == files_in(place)


def test_a_full_disk(job, capfd):
    place, work = job
    old, new, restore = before_and_after(place, work)
    for share in (0.3, 0.6, 0.99):
        restore()
        room = int(share * max(len(content or "") for content in new.values()))
        assert in_a_child(lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), work)
        assert files_in(place) == old
        assert not work() and files_in(place) == new


def test_the_directory_itself_stays(recipe, cli, tmp_path):
    """A shell may stand in it, and it has its own permissions."""
    (output := tmp_path / "out").mkdir(0o710)
    before = output.stat()
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, output)
    assert (output.stat().st_ino, output.stat().st_mode) == (before.st_ino, before.st_mode)


def test_where_directories_cannot_be_swapped_a_half_output_is_refused(recipe, cli, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr("kaldi_qlm.formats.atomic_directory._exchange", refuse)
    (place := tmp_path / "place").mkdir()
    source = write_decode(tmp_path / "in", recipe.utterances[:4])
    command = [*map(str, ("rescore", recipe.lang, recipe.qlm, source, place / "out", "--jobs", 1))]
    cli(*command, "--weight", 0.1)
    old, new, restore = before_and_after(place, lambda: run(command))
    for step in count():
        restore()
        if not in_a_child(signal_at(step, signal.SIGKILL, place), lambda: run(command)):
            break
        assert files_in(place, hidden=False) in (old, new) or not (place / "out/num_jobs").exists()
        assert not run(command) and files_in(place) == new


def test_an_archive_never_stands_beside_an_old_index(utterances, tmp_path):
    (place := tmp_path / "place").mkdir()
    specifier = f"ark,scp:{place}/ark,{place}/scp"
    write_lattices(specifier, utterances[:3])
    old, new, restore = before_and_after(place, lambda: write_lattices(specifier, utterances[3:6]))
    for step in count():
        restore()
        if not in_a_child(signal_at(step, signal.SIGKILL, place), lambda: write_lattices(specifier, utterances[3:6])):
            break
        assert files_in(place, hidden=False) in (old, new, {"ark": old["ark"]}, {"ark": new["ark"]})
    assert step >= 4


def test_no_room_is_reported_in_one_line(recipe, cli):
    assert cli("rescore", recipe.lang, recipe.qlm, recipe.decode, "ark:/dev/full", fails=True).err == (
        "kaldi-qlm: error: /dev/full: No space left on device\n"
    )
    failed = subprocess.run(f"kaldi-qlm score {recipe.qlm} {recipe.text} > /dev/full", shell=True, capture_output=True)
    assert (failed.returncode, failed.stderr) == (
        1,
        b"kaldi-qlm: error: the standard output: No space left on device\n",
    )


def test_stdout_that_falls_short_is_an_error_even_unbuffered(recipe, tmp_path):
    one = f"ark:lattice-copy --include=<(echo utt000) ark:{recipe.root}/first_pass.ark ark:- |"
    program = "import sys; from kaldi_qlm.formats.lattices import *; write_lattices('-', read_lattices(sys.argv[1]))"
    for command in (["kaldi-qlm", "score", recipe.qlm, recipe.text], [sys.executable, "-c", program, one]):
        with (tmp_path / "out").open("wb") as stdout:
            limited = ["prlimit", "--fsize=100", "env", "PYTHONUNBUFFERED=1", *command]
            assert b"File too large" in subprocess.run(limited, stdout=stdout, stderr=subprocess.PIPE).stderr


def test_dev_stdout_is_not_replaced(recipe, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    command = f"kaldi-qlm evaluate {recipe.lang} {recipe.text} {recipe.decode} --hypotheses /dev/stdout >> log"
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert all(part in (tmp_path / "log").read_text() for part in ("earlier", "utt039", "%WER"))


def test_no_command_writes_over_its_input(recipe, cli, tmp_path):
    root = shutil.copytree(recipe.root, tmp_path / "a recipe")
    lang, model, text, decode = (root / name for name in ("lang", "qlm", "text", "decode"))
    before = files_in(root)
    for command in [
        ("evaluate", lang, text, decode, "--hypotheses", text),
        ("tune", lang, model, text, decode, model / "model.json"),
        ("compare", lang, text, decode, decode, "--html", decode / "lat.1.gz"),
        ("show", lang, decode, "--draw", lang / "G.fst"),
        ("rescore", lang, model, decode, f"ark:{lang}/G.fst"),
        ("rescore", lang, model, f"ark:cat '{root}/first_pass.ark' |", f"ark:{root}/first_pass.ark"),
        ("train", "ngram", text, text),
        ("train", "qlm", text, model, "--teacher", model),
        ("gather", decode, decode),
    ]:
        assert "would overwrite the input" in cli(*command, fails=True).err
    piped = "kaldi-qlm rescore lang qlm ark:- ark:first_pass.ark < first_pass.ark"
    assert b"would overwrite" in subprocess.run(piped, shell=True, cwd=root, capture_output=True).stderr
    assert files_in(root) == before


def test_no_job_is_passed_over(recipe, cli, tmp_path):
    decode = shutil.copytree(recipe.decode, tmp_path / "in")
    command = "rescore", recipe.lang, recipe.qlm, decode, tmp_path / "out"
    (decode / "num_jobs").write_text("1\n")
    assert "lat.2.gz: num_jobs says that there are only 1 jobs" in cli(*command, fails=True).err
    (decode / "num_jobs").write_text("2\n")
    for content in (b"", gzip.compress(b"")):
        (decode / "lat.2.gz").write_bytes(content)
        assert "lat.2.gz: the file is missing or empty" in cli(*command, fails=True).err


def test_gathered_jobs_are_the_whole_decode(recipe, cli, tmp_path):
    utterances = [("first", Lattice.from_arcs([], [])), *recipe.utterances[:4], ("last", Lattice.from_arcs([], []))]
    command = "rescore", recipe.lang, recipe.qlm, write_decode(tmp_path / "in", utterances), "--keep-going"
    cli(*command, tmp_path / "whole")
    for job in (1, 2):
        cli(*command, tmp_path / f"{job}", "--job", job)
    assert "job 2 of 2" in cli("gather", tmp_path / "1", tmp_path / "out", fails=True).err
    cli("gather", tmp_path / "2", tmp_path / "1", tmp_path / "out")
    ours, whole = DecodeDirectory(tmp_path / "out"), DecodeDirectory(tmp_path / "whole")
    assert [key for key, _ in ours] == [key for key, _ in whole] and ours.record() == whole.record()
    cli(*command, tmp_path / "2", "--job", 2, "--weight", 0.1)
    assert "not from the same" in cli("gather", tmp_path / "1", tmp_path / "2", tmp_path / "out", fails=True).err


def test_names_and_keys_start_no_command(recipe, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(recipe.qlm, "touch ran |")
    keyed = [(f"$(touch${{IFS}}ran){number}|", lattice) for number, (_, lattice) in enumerate(recipe.utterances[:3])]
    cli("rescore", recipe.lang, "touch ran |", write_decode(tmp_path / "in", keyed), "ark,scp:out.ark,out.scp")
    (tmp_path / "text").write_text("".join(f"{key} a `touch ran`\n" for key, _ in keyed))
    cli("evaluate", recipe.lang, "text", "scp:out.scp", "--hyp-filter", "cat", "--hypotheses", "| touch ran")
    assert (tmp_path / "| touch ran").exists() and not (tmp_path / "ran").exists()
