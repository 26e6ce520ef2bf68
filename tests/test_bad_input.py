"""A mistake gets one clear message, changes no input, and leaves nothing that looks finished."""

import shutil

import pytest

from judge import kaldi
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattice_text import encode_text
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.models.store import save_model
from synthetic import SYMBOLS, random_model, write_decode

ROUTES = pytest.mark.parametrize("route", [[], ["--nbest", 10]], ids=["lattice", "nbest"])


def one_word(label):
    return Lattice.from_arcs([(0, 1, label, 1.5, 2.5, [3, 4])], [(1, 0, 0, [])])


def snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@ROUTES
@pytest.mark.parametrize(
    ("lattice", "cause"),
    [
        (Lattice.from_arcs([], []), "the lattice is empty"),
        (one_word(99), "label 99 is not in"),
        (one_word(7), "G.fst lacks the symbol '<s>'"),
        (Lattice.from_arcs([(0, 1, 1, 0, 0, []), (1, 0, 2, 0, 0, [])], [(1, 0, 0, [])]), "cycle"),
    ],
)
def test_a_bad_lattice_stops_the_run_or_passes_through(route, lattice, cause, recipe, cli, tmp_path):
    decode = write_decode(tmp_path / "in", [*recipe.utterances[:5], ("odd", lattice), recipe.utterances[5]])
    before = snapshot(tmp_path)
    command = "rescore", recipe.lang, recipe.qlm, decode, tmp_path / "out", *route
    message = cli(*command, fails=True).err
    assert "in/lat.2.gz: utterance odd: " in message and cause in message and message.count("\n") == 1
    assert snapshot(tmp_path) == before and [*tmp_path.iterdir()] == [decode]

    assert "utterance odd" in cli(*command, "--keep-going").err
    output = DecodeDirectory(tmp_path / "out")
    assert [key for key, _ in output] == [key for key, _ in DecodeDirectory(decode)]
    assert [*output.record()["unchanged"]] == ["odd"]
    assert encode_text(dict(output)["odd"], compact=True) == encode_text(lattice, compact=True)


def test_a_symbol_that_the_model_lacks(recipe, cli, random, tmp_path):
    save_model(tmp_path / "small", random_model("qlm", random, SYMBOLS[:-1]))
    message = cli("rescore", recipe.lang, tmp_path / "small", recipe.decode, tmp_path / "out", fails=True).err
    assert "lat.1.gz: utterance utt000: " in message and "small lacks the symbol 'é'" in message


def test_a_path_that_the_grammar_rejects(recipe, cli, tmp_path):
    kaldi(f"printf '0 1 1 1\\n1 2 2 2\\n2\\n' | fstcompile > {tmp_path}/G.fst")
    decode = write_decode(tmp_path / "in", [("short", one_word(1))], jobs=1)
    command = "rescore", recipe.lang, recipe.qlm, decode, tmp_path / "out", "--old-lm", tmp_path / "G.fst"
    assert "utterance short: " in (message := cli(*command, fails=True).err) and "does not accept" in message
    assert "no lattice could be rescored" in cli(*command, "--keep-going", fails=True).err


def test_a_failed_run_leaves_the_earlier_output_whole(recipe, cli, tmp_path):
    decode, output = shutil.copytree(recipe.decode, tmp_path / "in"), tmp_path / "out"
    cli("rescore", recipe.lang, recipe.qlm, decode, output)
    (decode / "lat.2.gz").write_bytes((decode / "lat.2.gz").read_bytes()[:-900])
    before = snapshot(tmp_path)
    message = cli("rescore", recipe.lang, recipe.qlm, decode, output, fails=True).err
    assert "lat.2.gz: " in message and "utterance utt03" in message and "cut off" in message
    assert snapshot(tmp_path) == before


def test_an_interruption_inside_a_kernel_ends_quietly(recipe, cli, tmp_path, monkeypatch):
    def interrupted(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("kaldi_qlm.formats.lattice_binary._serialise", interrupted)
    assert not cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out", fails=True).err
    assert not [*tmp_path.iterdir()]


def test_a_new_output_replaces_only_our_own_files(recipe, cli, tmp_path):
    output = tmp_path / "out"
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, output)
    (output / "notes").write_text("mine")
    cli("rescore", recipe.lang, recipe.qlm, f"ark:{recipe.root}/first_pass.ark", output)
    assert sorted(path.name for path in output.iterdir()) == [
        "lat.1.gz",
        "lm_costs.1.gz",
        "notes",
        "num_jobs",
        "rescoring.json",
    ]


def test_single_jobs_into_one_output_keep_each_other(recipe, cli, tmp_path):
    for job in (2, 1):
        cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out", "--job", job)
    assert [key for key, _ in DecodeDirectory(tmp_path / "out")] == [key for key, _ in recipe.utterances]


def test_a_single_job_leaves_nothing_stale_in_its_output(recipe, cli, random, tmp_path):
    decode, output = shutil.copytree(recipe.decode, tmp_path / "in"), tmp_path / "out"
    command = "rescore", recipe.lang, shutil.copytree(recipe.qlm, tmp_path / "model"), decode, output
    cli(*command)
    for options in (("--weight", 0.1), ("--lattice-beam", 1)):
        assert "its other jobs are from another" in cli(*command, "--job", 2, *options, fails=True).err
    save_model(tmp_path / "model", random_model("qlm", random))
    assert "its other jobs are from another" in cli(*command, "--job", 2, fails=True).err
    command = "rescore", recipe.lang, recipe.qlm, f"{decode}/", output
    (decode / "lat.2.gz").unlink()
    (output / "wer_9").touch()
    assert "score it again" in cli(*command, "--job", 2, "--keep-going").err
    assert sorted(path.name for path in output.glob("*.gz")) == ["lat.1.gz", "lm_costs.1.gz"]
    assert f"missing: {decode}/lat.2.gz" in cli("gather", output, tmp_path / "joined").err


def test_lattices_are_never_overwritten(recipe, cli, tmp_path):
    first_pass, ours = shutil.copytree(recipe.decode, tmp_path / "in"), tmp_path / "ours"
    cli("rescore", recipe.lang, recipe.qlm, first_pass, ours)
    (tmp_path / "link").symlink_to(ours)
    before = snapshot(tmp_path)
    for source, output, message in [
        (ours, tmp_path / "link", "overwrite the input"),
        (first_pass, f"ark:{first_pass}/lat.2.gz", "overwrite the input"),
        (f"ark:gunzip -c {ours}/lat.*.gz |", ours, "overwrite the input"),
        *(
            (first_pass, f"ark:| {writing}{first_pass}/lat.2.gz", "overwrite the input")
            for writing in ("gzip >", "gzip >> ", "gzip >| ", "gzip>", "cp /dev/stdin ", "dd of=")
        ),
        (first_pass, f"ark:| tee -a other '{first_pass}/lat.2.gz'", "overwrite the input"),
        (first_pass, f"ark:| lattice-copy ark:- 'ark:| gzip > {first_pass}/lat.2.gz'", "overwrite the input"),
        (first_pass, f'ark:| lattice-copy ark:- "ark,scp:other,{first_pass}/lat.2.gz"', "overwrite the input"),
        (ours, first_pass, "did not write"),
    ]:
        assert message in cli("rescore", recipe.lang, recipe.qlm, source, output, "--trust-old-lm", fails=True).err
    assert snapshot(tmp_path) == before


def test_an_output_command_may_read_an_input(recipe, cli, tmp_path):
    copy, words = shutil.which("lattice-copy"), recipe.lang / "words.txt"
    source = f"ark:{copy} ark:{recipe.root}/first_pass.ark ark:- |"
    output = f"ark:| {copy} ark:- ark:- | lattice-best-path --word-symbol-table={words} ark:- ark,t:{tmp_path}/best"
    cli("rescore", recipe.lang, recipe.qlm, source, output)
    assert len((tmp_path / "best").read_text().splitlines()) == len(recipe.utterances)


def test_lattices_that_were_passed_through_need_the_first_old_lm_again(recipe, cli, random, tmp_path):
    save_model(tmp_path / "small", random_model("qlm", random, SYMBOLS[:-1]))
    decode = write_decode(
        tmp_path / "in", [(key, one_word(5 if key == "odd" else 1)) for key in ("a", "b", "c", "odd")]
    )
    old_lm = "--old-lm", recipe.arpa, "--phi"
    for job in (2, 1):
        options = *old_lm, "--keep-going", "--job", job
        cli("rescore", recipe.lang, tmp_path / "small", decode, tmp_path / "once", *options)
    again = "rescore", recipe.lang, recipe.qlm, tmp_path / "once", tmp_path / "twice"
    for wrong in ((), ("--phi",), old_lm[:2]):
        message = cli(*again, *wrong, fails=True).err
        assert f"still holds {recipe.arpa}; name that with --old-lm, and pass --phi" in message
    cli(*again, *old_lm)
    cli("rescore", recipe.lang, recipe.qlm, decode, tmp_path / "direct", *old_lm)
    twice, direct = (dict(DecodeDirectory(tmp_path / name))["odd"].graph for name in ("twice", "direct"))
    assert twice == pytest.approx(direct)


@pytest.mark.parametrize(
    ("arcs", "finals", "cause"),
    [
        ([(0, -2_000_000_000, 1, 0, 0, ())], [(0, 0, 0, ())], "numbered from 0"),
        ([(0, 1, -1, 0, 0, ())], [(1, 0, 0, ())], "numbered from 0"),
        ([(0, 1, 1, 0, 0, ())], [(1, 1, 0, ()), (1, 5, 0, ())], "one final weight"),
    ],
)
def test_a_lattice_made_by_hand_is_checked(arcs, finals, cause):
    with pytest.raises(InputError, match=cause):
        Lattice.from_arcs(arcs, finals)


def test_a_missing_job_is_refused_or_stays_missing(recipe, cli, tmp_path):
    decode = shutil.copytree(recipe.decode, tmp_path / "in")
    (decode / "lat.1.gz").unlink()
    command = "rescore", recipe.lang, recipe.qlm, decode, tmp_path / "out"
    assert "lat.1.gz: the file is missing" in cli(*command, fails=True).err
    assert "missing: " in cli(*command, "--keep-going").err
    assert [path.name for path in (tmp_path / "out").glob("lat.*")] == ["lat.2.gz"]


def test_our_own_lattices_are_not_taken_for_a_first_pass(recipe, cli, tmp_path):
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "ours")
    for source in (tmp_path / "ours/lat.1.gz", f"ark:gunzip -c {tmp_path}/ours/lat.*.gz |"):
        assert "rescored before" in cli("rescore", recipe.lang, recipe.qlm, source, "-", fails=True).err
        assert (
            "rescored before"
            in cli("tune", recipe.lang, recipe.qlm, recipe.text, source, tmp_path / "t", fails=True).err
        )


def test_extreme_options_get_a_message(recipe, cli, tmp_path):
    scoring, training = (recipe.lang, recipe.text, recipe.decode), (recipe.text, tmp_path / "model", "--epochs", 1)
    for command, message in [
        (("evaluate", *scoring, "--penalty", "1e20"), "within ±1,000,000"),
        (("evaluate", *scoring, "--mbr", "--lmwt", "1e-15"), "at least 0.001"),
        (("rescore", recipe.lang, recipe.qlm, recipe.decode, "-", "--weight", "1e38"), "within ±1,000,000"),
        (("train", "rnn", *training, "--size", 8, "--learning-rate", 1000), "diverged"),
        (("train", "lstm", *training, "--size", 10**7), "memory ran out"),
    ]:
        assert message in cli(*command, fails=True).err


def test_mistaken_arguments_are_named(recipe, cli, tmp_path):
    lang, model, decode, output = recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out"
    for arguments, message in [
        ((model, lang, decode, output), "no words.txt"),
        ((lang, tmp_path / "absent", decode, output), "no such model"),
        ((lang, recipe.text, decode, output), "not an ARPA file"),
        ((lang, model, lang, output), "no num_jobs"),
        ((lang, model, tmp_path / "absent", output), "absent: No such file"),
        ((lang, model, recipe.text, output), "not a lattice"),
        ((lang, model, "ark:/dev/null", output), "no lattices"),
        ((lang, model, decode, recipe.text), "this is a file"),
        ((lang, model, decode, output, "--lmwt", 0), "at least 0.001"),
        ((lang, model, decode, output, "--weight", 1, "--weight", 1), "1 models and 2 weights"),
        ((lang, model, decode, output, "--tuned", recipe.text), "not a result of"),
    ]:
        assert message in cli("rescore", *arguments, fails=True).err
    assert not output.exists()
