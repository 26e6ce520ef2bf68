"""The local/ scripts. Their own logic runs on small stand-ins for Kaldi's utils/; the rest needs KALDI_ROOT."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from judge import rows, shared
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.lattice import best_path, nbest
from kaldi_qlm.rescoring.weighting import Weighting

STAND_INS = {
    "utils/parse_options.sh": """
        while [[ ${1:-} == --* ]]; do
          name=${1#--}; name=${name//-/_}
          [ -n "${!name+set}" ] || { echo "invalid option $1" >&2; exit 1; }
          printf -v "$name" %s "$2"; shift 2
        done""",
    "utils/run.pl": """
        echo "$*" >> submitted
        while [[ $1 == --* ]]; do shift 2; done
        last=1; [[ $1 != JOB=* ]] || { last=${1#*:}; shift; }
        for job in $(seq $last); do words=("${@//JOB/$job}"); bash -c "${words[*]:1} &> ${words[0]}" || failed=1; done
        exit ${failed:-0}""",
    "utils/queue.pl": 'exec run.pl "$@"',
    "utils/best_wer.sh": "head -n 1 | sed 's/.*:%WER/%WER/'",
    "local/score.sh": 'echo "%WER 11.1 [ ]" > "${*: -1}/wer_5"',
    "local/score_basic.sh": 'echo "%WER 22.2 [ ]" > "${*: -1}/wer_5"',
    "path.sh": "export PATH=$PWD/utils:$PATH LC_ALL=C",
}
ARGUMENTS = "data/lang_test_bg exp/model data/test exp/one/decode_test exp/one/out"


def bash(directory, command, fails=False):
    run = subprocess.run(["bash", "-c", command], cwd=directory, capture_output=True, text=True)
    assert bool(run.returncode) == fails, run.stdout + run.stderr
    return run.stdout + run.stderr


def search_of(directory):
    return json.loads((directory / "rescoring.json").read_text())["search"]


@pytest.fixture
def s5(recipe, cli, tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    cli("install", tmp_path)
    for source, name in (
        (recipe.lang, "data/lang_test_bg"),
        (recipe.qlm, "exp/model"),
        (recipe.decode, "exp/one/decode_test"),
    ):
        shutil.copytree(source, tmp_path / name)
    for part in ("train", "dev", "test"):
        (tmp_path / "data" / part).mkdir()
        shutil.copy(recipe.text, tmp_path / "data" / part)
    return tmp_path


@pytest.fixture
def timit_s5(cli, tmp_path):
    """A copy of Kaldi's own recipe, holding the reference decodes of tri3."""
    if "KALDI_ROOT" not in os.environ:
        pytest.skip("KALDI_ROOT is not set")
    root, s5 = Path(os.environ["KALDI_ROOT"]), tmp_path / "s5"
    shutil.copytree(root / "egs/timit/s5", s5)
    (s5 / "path.sh").write_text((s5 / "path.sh").read_text().replace("`pwd`/../../..", str(root)))
    timit = shared("timit")
    bash(s5, f"mkdir exp; cp -R {timit}/data .; cp -R {timit}/exp/tri3 exp; chmod -R u+w .; touch data/test/feats.scp")
    cli("install", s5)
    return s5


def test_install_never_overwrites_unasked(s5, cli):
    script, other = s5 / "local/run_qlm.sh", s5 / "local/qlm_train.sh"
    ours = script.read_text()
    cli("install", s5)
    script.write_text("mine")
    other.unlink()
    assert "run_qlm.sh" in cli("install", s5, fails=True).err
    assert script.read_text() == "mine" and not other.exists()
    cli("install", s5, "--force")
    assert script.read_text() == ours and os.access(other, os.X_OK)
    assert "name a recipe" in cli("install", s5 / "data", fails=True).err


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ("qlm_rescore.sh", "", (None, 0.5, 10)),
        (
            "qlm_rescore_pruned.sh",
            "--weight 0.8 --acwt 0.125 --max-ngram-order 3 --max-arcs 9 --normalize true",
            (None, 0.8, 8),
        ),
        ("qlm_rescore_nbest.sh", "0.25", (10, 0.25, 12)),
        ("qlm_rescore_nbest.sh", "--N 3 --inv_acwt 7 --keep-ali false --rnnlm-ver x --stage 4 0.25", (3, 0.25, 7)),
        ("qlm_rescore_pruned.sh", "--rescore-opts '--tuned tuned'", (None, 1.2, 6)),
        ("qlm_rescore.sh", "--acwt 0.25 --rescore-opts '--tuned tuned'", (None, 1.2, 4)),
        ("qlm_rescore_nbest.sh", "--rescore-opts '--tuned tuned' 0.25", (10, 0.25, 6)),
    ],
)
def test_the_scripts_take_kaldis_options_and_defaults(script, options, expected, s5):
    Weighting((1.2,), 6).write(s5 / "tuned", ["exp/model"])
    bash(s5, f"local/{script} {options} {ARGUMENTS}")
    search = search_of(s5 / "exp/one/out")
    assert (search["nbest"], *search["weights"], search["lmwt"]) == expected
    assert len([*DecodeDirectory(s5 / "exp/one/out")]) == 40 and (s5 / "exp/one/out/wer_5").exists()


def test_the_old_lm_that_the_user_names_is_the_one_taken_out(recipe, s5):
    shutil.copy(recipe.arpa, s5)
    bash(s5, f"local/qlm_rescore_pruned.sh --rescore-opts '--old-lm lm.arpa' {ARGUMENTS}")
    assert DecodeDirectory(s5 / "exp/one/out").record()["holds"][0]["lm"] == "lm.arpa"


def test_a_script_gives_what_the_command_gives_and_can_be_chained(s5, cli):
    lang, model = s5 / "data/lang_test_bg", s5 / "exp/model"
    bash(s5, f"local/qlm_rescore.sh --skip-scoring true {ARGUMENTS}")
    bash(s5, f"local/qlm_rescore.sh --skip-scoring true {lang} {model} data/test exp/one/out exp/one/again")
    cli("rescore", lang, model, s5 / "exp/one/decode_test", s5 / "once", "--weight", 0.5)
    cli("rescore", lang, model, s5 / "once", s5 / "twice", "--weight", 0.5)
    ours, expected = (
        [best_path(one).graph for _, one in DecodeDirectory(s5 / name)] for name in ("exp/one/again", "twice")
    )
    assert ours == pytest.approx(expected, abs=1e-3) and not (s5 / "exp/one/out/wer_5").exists()


def test_jobs_ask_the_queue_for_what_they_use(s5):
    for options in ("--cmd queue.pl", "--cmd queue.pl --num-threads 3", ""):
        bash(s5, f"local/qlm_rescore.sh {options} {ARGUMENTS}")
    bash(s5, "local/qlm_train.sh --cmd 'run.pl --mem 1G' --use-gpu true --kind nonsense data/train exp/new", fails=True)
    plain, threaded, local, gpu = (s5 / "submitted").read_text().splitlines()
    assert plain.startswith("JOB=1:2 ") and "OMP_NUM_THREADS=1" in plain and "--jobs 1" in plain
    assert threaded.startswith("--num-threads 3 JOB=1:2 ") and "--jobs 3" in threaded
    assert "JOB=1:1 " in local and "--job " not in local
    assert gpu.startswith("--mem 1G --gpu 1 ") and "--device cuda" in gpu


@pytest.mark.parametrize(("cmd", "job"), [("queue.pl", 2), ("run.pl", 1)])
def test_a_failed_job_names_its_log_and_a_second_run_finishes(cmd, job, s5):
    archive = s5 / "exp/one/decode_test/lat.2.gz"
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-500])
    output = bash(s5, f"local/qlm_rescore.sh --cmd {cmd} {ARGUMENTS}", fails=True)
    assert f"exp/one/out/log/qlm_rescore.{job}.log" in output and "cut off" in output
    assert not [*(s5 / "exp/one/out").glob("lat.*")] and not (s5 / "exp/one/out/num_jobs").exists()
    archive.write_bytes(whole)
    bash(s5, f"local/qlm_rescore.sh --cmd {cmd} {ARGUMENTS}")
    assert len([*DecodeDirectory(s5 / "exp/one/out")]) == 40


@pytest.mark.parametrize("cmd", ["run.pl", "queue.pl"])
def test_names_stay_text(cmd, s5):
    odd = s5 / 'my JOB\'s "é" $(touch ran);x'
    (s5 / "exp").rename(odd)
    (s5 / "data").rename(odd / "data")
    lang, model, data, source, output = (
        shlex.quote(str(odd / name)) for name in ("data/lang_test_bg", "new", "data/test", "one/decode_test", "o ut")
    )
    bash(s5, f"local/qlm_train.sh --cmd {cmd} --train-opts '--size 2 --epochs 1' {data} {model}")
    bash(s5, f"local/qlm_rescore.sh --cmd {cmd} {lang} {model} {data} {source} {output}")
    assert len([*DecodeDirectory(odd / "o ut")]) == 40 and (odd / "o ut/wer_5").exists()
    assert sorted(path.name for path in s5.iterdir()) == ["local", odd.name, "path.sh", "submitted", "utils"]


def test_the_output_of_kaldis_rescoring_is_replaced_with_its_scores(s5):
    output = shutil.copytree(s5 / "exp/one/decode_test", s5 / "exp/one/out")
    bash(output, "mkdir log scoring_kaldi; touch log/rescorelm.1.log wer_9 cer_9")
    bash(s5, f"local/qlm_rescore.sh {ARGUMENTS}")
    assert search_of(output)["weights"] == [0.5] and [file.name for file in output.glob("*[rg]_*")] == ["wer_5"]


@pytest.mark.parametrize("damage", ["true", "rm lat.1.gz", "rm lat.*; touch wer_9"])
def test_a_first_pass_is_never_overwritten(damage, s5):
    bash(shutil.copytree(s5 / "exp/one/decode_test", s5 / "exp/one/out"), damage)
    assert "holds a first pass" in bash(s5, f"local/qlm_rescore.sh {ARGUMENTS}", fails=True)
    assert "is the input" in bash(s5, f"local/qlm_rescore.sh {ARGUMENTS}/../decode_test", fails=True)


def test_compute_scores(s5, cli):
    bash(s5, "local/qlm_compute_scores.sh --ensure-normalized-probs true exp/model temp data/test/text scores")
    assert (s5 / "scores").read_text() == cli("score", s5 / "exp/model", s5 / "data/test/text").out
    for output in ("./scores", "exp/model/model.json"):
        command = f"local/qlm_compute_scores.sh exp/model temp scores {output}"
        assert "would overwrite the input" in bash(s5, command, fails=True)
    bash(s5, "local/qlm_compute_scores.sh exp/model temp absent scores", fails=True)
    assert (s5 / "scores").read_text() == bash(
        s5, "local/qlm_compute_scores.sh exp/model temp data/test/text /dev/stdout"
    )


def test_run_qlm_finds_trains_rescores_and_reports(s5, cli):
    for name in ("one/decode_dev", "one/decode_test.si", "two/decode_test", "two/decode_dev"):
        shutil.copytree(s5 / "exp/one/decode_test", s5 / "exp" / name)
    (s5 / "exp/one/final.mdl").touch()
    (s5 / "exp/two/decode_dev/lat.2.gz").unlink()
    for options in ("", "--decodes 'exp/*/decode*/'"):
        output = bash(s5, f"local/run_qlm.sh --train-opts '--size 3 --epochs 1' {options}")
    assert (s5 / "submitted").read_text().count("kaldi-qlm train") == 1
    assert "exp/two/decode_dev is incomplete and was left out: lat.2.gz is missing" in output
    made = sorted(str(path.parent.relative_to(s5 / "exp")) for path in s5.glob("exp/*/*/rescoring.json"))
    assert made == ["one/decode_dev_qlm", "one/decode_test_qlm", "two/decode_test_qlm"]
    assert search_of(s5 / "exp/one/decode_test_qlm")["weights"] == [0.75]

    table, text = rows(output.replace("\n\n", "\n")), s5 / "data/test/text"
    rate = json.loads(cli("evaluate", s5 / "data/lang_test_bg", text, s5 / "exp/one/decode_test_qlm", "--json").out)[
        "error_rate"
    ]
    assert table["exp/one/decode_test"][1] == f"{rate:.2f}"
    assert table["exp/one/decode_test"][-3:] == ["dev", "11.1", "(score.sh)"]
    assert table["exp/two/decode_test"][-3:] == ["test", "22.2", "(score_basic.sh)"]


def test_the_timit_script_names_all_that_it_lacks(s5):
    (s5 / "kaldi/egs/timit").mkdir(parents=True)
    (s5 / "kaldi/egs/timit/s5").symlink_to(s5)
    script = Path(__file__).parents[1] / "egs/timit/run.sh"
    output = bash(s5, f"KALDI_ROOT=kaldi {script} --corpus absent work", fails=True)
    assert all(name in output for name in ("sph2pipe", "hubscr.pl", "absent/train", "common_path.sh"))
    assert not (s5 / "work").exists()


@pytest.mark.parametrize(
    ("theirs", "ours", "options", "margin"),
    [
        ("steps/rnnlmrescore.sh", "local/qlm_rescore_nbest.sh", "--N 20 --inv-acwt 10 0.75", 0.5),
        ("steps/lmrescore_rnnlm_lat.sh", "local/qlm_rescore.sh", "--weight 0.75 --max-ngram-order 7", 0.75),
    ],
)
def test_kaldis_scripts_pick_the_same_paths(theirs, ours, options, margin, timit_s5):
    """Wherever the top two differ by more than Kaldi's approximate exp, and its n-gram order, can move them."""
    if "nbest" in ours and not Path(os.environ["KALDI_ROOT"], "tools/rnnlm-0.3e/rnnlm").exists():
        pytest.skip("KALDI_ROOT has no rnnlm program")
    arguments = (
        f"--skip-scoring true {options} data/lang_test_bg {shared('rnnlm/timit-280')} data/test exp/tri3/decode_test"
    )
    bash(timit_s5, f"{theirs} {arguments} exp/theirs && {ours} {arguments} exp/ours")
    expected, clear = dict(DecodeDirectory(timit_s5 / "exp/theirs")), 0
    for key, lattice in DecodeDirectory(timit_s5 / "exp/ours"):
        first, second = nbest(lattice, 2)
        if second.graph - first.graph + (second.acoustic - first.acoustic) / 10 > margin:
            assert first.words == best_path(expected[key]).words, key
            clear += 1
    assert clear >= 20


def test_each_script_has_help(timit_s5):
    for script in timit_s5.glob("local/*qlm*.sh"):
        assert script.name == "qlm_common.sh" or "\nUsage: " in "\n" + bash(timit_s5, f"{script} --help")


def test_kaldis_own_scoring_and_results_read_our_output(timit_s5, cli):
    shutil.rmtree(timit_s5 / "exp/tri3/decode_dev")
    bash(timit_s5, f"local/run_qlm.sh --model {shared('rnnlm/timit-280')} --suffix rnn")
    (line,) = bash(timit_s5, "bash RESULTS test").splitlines()
    assert "exp/tri3/decode_test_rnn/score_" in line and float(line.split()[1]) < 21

    bash(timit_s5, "local/score_basic.sh data/test data/lang_test_bg exp/tri3/decode_test_rnn")
    decode, data, phones = (
        timit_s5 / "exp/tri3/decode_test_rnn",
        timit_s5 / "data",
        timit_s5 / "conf/phones.60-48-39.map",
    )
    for lmwt in range(1, 11):
        ours = cli("evaluate", data / "lang_test_bg", data / "test/text", decode, "--map", phones, "--lmwt", lmwt).out
        assert ours.partition(" at ")[0] in (decode / f"wer_{lmwt}").read_text()
