import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from judge import gunzipped, kaldi, rows, shared
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.lattice import Hypothesis, Lattice, best_path, ordered
from kaldi_qlm.rescoring.weighting import Weighting
from synthetic import WORDS, random_lattice, spell, write_decode, write_text

KINDS = "errors", "tokens", "insertions", "deletions", "substitutions"


def kaldi_counts(lang, text, decode, lmwt, penalty=0, mode="strict", fold="cat", hypothesis_filter="cat"):
    """The pipeline of score_basic.sh and score_kaldi.sh."""
    spell_out = (
        f"awk 'NR == FNR {{word[$2] = $1; next}} {{for (i = 2; i <= NF; i++) $i = word[$i]}} 1' {lang}/words.txt -"
    )
    report = kaldi(f"""lattice-add-penalty --word-ins-penalty={penalty} '{gunzipped(decode)}' ark:- |
        lattice-best-path --lm-scale={lmwt} ark:- ark,t:- | {spell_out} | {hypothesis_filter} | {fold} |
        compute-wer --text --mode={mode} ark:<(cat {text} | {fold}) ark:-""")
    return [*map(int, re.search(r"\[ (\d+) / (\d+), (\d+) ins, (\d+) del, (\d+) sub", report).groups())]


def counts(result):
    return [result[kind] for kind in KINDS]


def test_counts_equal_kaldis_on_random_lattices(recipe, cli):
    run = cli("evaluate", recipe.lang, recipe.text, recipe.decode, "--lmwt", "1:2,12.5", "--penalty", "-1,0", "--json")
    report = json.loads(run.out)
    assert len(report["sweep"]) == 6 and report["errors"] == min(result["errors"] for result in report["sweep"])
    for result in report["sweep"]:
        assert counts(result) == kaldi_counts(
            recipe.lang, recipe.text, recipe.decode, result["lmwt"], result["penalty"]
        )
    assert report["picked_on_this_set"] and "picked on the set being scored" in run.err


def test_counts_equal_kaldis_on_timit(cli):
    lang, text, decode = map(shared, ("timit/data/lang_test_bg", "timit/data/test/text", "timit/exp/tri3/decode_test"))
    phones = shared("timit/conf/phones.60-48-39.map")
    fold = f"awk 'NR == FNR {{to[$2] = $3; next}} {{for (i = 2; i <= NF; i++) $i = to[$i]}} 1' {phones} -"
    for result in json.loads(cli("evaluate", lang, text, decode, "--map", phones, "--lmwt", "1:10", "--json").out)[
        "sweep"
    ]:
        assert counts(result) == kaldi_counts(lang, text, decode, result["lmwt"], fold=fold)
    run = cli("evaluate", lang, text, decode, "--map", phones, "--lmwt", 9)
    assert run.out.startswith("%WER 21.40 [ 1544 / 7215, ") and not run.err


@pytest.mark.parametrize(
    ("name", "errors", "tokens"), [("yesno", 0, 232), ("punjabi-digits", 9, 2236), ("usc-phones", 1736, 4782)]
)
def test_other_recipes_have_their_known_errors(name, errors, tokens, cli):
    root = shared(f"recipes/{name}")
    result = json.loads(cli("evaluate", root / "lang", root / "test.txt", root / "decode", "--lmwt", 10, "--json").out)
    assert (result["errors"], result["tokens"]) == (errors, tokens)


@pytest.mark.parametrize("gap", ["job", "empty lattice"])
def test_missing_utterances_need_a_mode(gap, recipe, cli, tmp_path):
    empty = [("utt000", Lattice.from_arcs([], []))] if gap == "empty lattice" else recipe.utterances[:1]
    decode = write_decode(tmp_path / "decode", empty + recipe.utterances[1:])
    if gap == "job":
        (decode / "lat.1.gz").unlink()
    command = "evaluate", recipe.lang, recipe.text, decode, "--lmwt", 4, "--json"
    assert "utt000" in (message := cli(*command, fails=True).err) and "--mode present" in message
    for mode in ("present", "all"):
        assert counts(json.loads(cli(*command, "--mode", mode).out)) == kaldi_counts(
            recipe.lang, recipe.text, decode, 4, mode=mode
        )


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_hypotheses_may_share_stdout_with_the_result(name, recipe, cli, tmp_path):
    command = "evaluate", recipe.lang, recipe.text, recipe.decode, "--lmwt", 9, "--hypotheses"
    result = cli(*command, tmp_path / "hypotheses").out
    assert cli(*command, name).out == (tmp_path / "hypotheses").read_text("utf-8") + result


def test_filters(recipe, cli):
    both, hypotheses = "sed 's/ b\\b//g'", "sed 's/ c\\b/ d d/g'"
    command = "evaluate", recipe.lang, recipe.text, recipe.decode, "--lmwt", 4, "--json"
    result = json.loads(cli(*command, "--ref-filter", both, "--hyp-filter", f"{hypotheses} | {both}").out)
    assert counts(result) == kaldi_counts(
        recipe.lang, recipe.text, recipe.decode, 4, fold=both, hypothesis_filter=hypotheses
    )
    assert "failed with status 5" in cli(*command, "--hyp-filter", "exit 5", fails=True).err
    assert "one line" in cli(*command, "--ref-filter", "head -n 3", fails=True).err


@pytest.mark.parametrize("content", ["a,a,b\n", "A A B\n"])
def test_a_map_that_fits_nothing_is_refused(content, recipe, cli, tmp_path):
    (tmp_path / "map").write_text(content)
    message = cli("evaluate", recipe.lang, recipe.text, recipe.decode, "--map", tmp_path / "map", fails=True).err
    assert "in neither the text nor" in message


def test_weights_tuned_on_lists_give_their_dev_result_again(recipe, cli, tmp_path):
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "truth", "--weight", 1.5, "--nbest", 4)
    picks = [spell(best_path(one, 2).words) for _, one in DecodeDirectory(tmp_path / "truth")]
    text, tuned, lists = write_text(tmp_path / "text", picks), tmp_path / "tuned.json", ("--nbest", 4)
    cli("tune", recipe.lang, recipe.qlm, text, recipe.decode, tuned, *lists)
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out", "--tuned", tuned, *lists)
    found = json.loads(tuned.read_text())
    result = json.loads(cli("evaluate", recipe.lang, text, tmp_path / "out", "--tuned", tuned, "--json").out)
    assert found["lmwt"] < 6 and result["error_rate"] == found["error_rate"]


def test_tune_finds_the_weights_that_made_the_references(recipe, cli, tmp_path):
    models = recipe.qlm, recipe.root / "rnn"
    truth = "--weight", 1.2, "--weight", 0.1, "--lmwt", 5, "--beam", 100
    cli("rescore", recipe.lang, models[0], recipe.decode, tmp_path / "truth", "--also", models[1], *truth)
    text = write_text(
        tmp_path / "text", [spell(best_path(one, 5, -1).words) for _, one in DecodeDirectory(tmp_path / "truth")]
    )
    tuned = tmp_path / "tuned.json"
    table = rows(
        cli("tune", recipe.lang, models[0], text, recipe.decode, tuned, "--also", models[1], "--beam", 100).out
    )
    found = json.loads(tuned.read_text())
    assert found["weights"][0] > 3 * found["weights"][1] and found["lmwt"] < 7
    assert found["error_rate"] < float(table["default"][-1]) / 3

    # The models come in the other order here, and must still get their own weights.
    cli(
        "rescore",
        recipe.lang,
        models[1],
        recipe.decode,
        tmp_path / "out",
        "--also",
        models[0],
        "--tuned",
        tuned,
        "--beam",
        100,
    )
    result = json.loads(cli("evaluate", recipe.lang, text, tmp_path / "out", "--tuned", tuned, "--json").out)
    assert (result["error_rate"], result["picked_on_this_set"]) == (found["error_rate"], False)


@pytest.mark.parametrize(
    ("models", "weights"),
    [
        (["/far/exp/b/lm", "../exp/a/lm/", "c"], (2, 1, 3)),
        (["moved/c", "renamed", "exp/a/lm"], (3, 2, 1)),
        (["x", "y", "z"], (1, 2, 3)),
    ],
)
def test_tuned_weights_follow_their_models_however_the_paths_are_written(models, weights, tmp_path):
    Weighting((1, 2, 3)).write(tmp_path / "tuned", ["exp/a/lm", "exp/b/lm", "c"])
    assert Weighting.read(tmp_path / "tuned", models).weights == weights


def test_a_dash_is_stdout_for_tune_and_for_the_page(recipe, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert '"weights"' in cli("tune", recipe.lang, recipe.qlm, recipe.text, recipe.decode, "-").out
    assert "<html" in cli("compare", recipe.lang, recipe.text, recipe.decode, recipe.decode, "--html", "-").out
    assert not [*tmp_path.iterdir()]


def test_tuned_weights_follow_a_model_under_another_name(recipe, tmp_path):
    Weighting((1, 2)).write(tmp_path / "tuned", [recipe.qlm, recipe.arpa])
    (tmp_path / "qlm").symlink_to(recipe.arpa)
    assert Weighting.read(tmp_path / "tuned", [tmp_path / "qlm", recipe.root / "rnn"]).weights == (2, 1)


def test_compare_agrees_with_kaldis_oracle_and_bootstrap(recipe, cli, tmp_path):
    lang, text = recipe.lang, recipe.text
    command = "compare", lang, text, recipe.decode, recipe.decode, "--lmwt", 20, "--lmwt", 2, "--json"
    first, second = json.loads(cli(*command).out)
    numbered = "".join(
        f"{key} {' '.join(str(WORDS.index(s)) for s in line)}\n" for key, line in read_transcripts(text).items()
    )
    (tmp_path / "ref").write_text(numbered)
    log = kaldi(f"lattice-oracle '{gunzipped(recipe.decode)}' ark:{tmp_path}/ref ark:/dev/null 2>&1")
    assert 0 < first["oracle_rate"] == pytest.approx(float(re.search(r"Overall %WER ([\d.]+)", log)[1]), abs=0.01)

    for lmwt in (20, 2):
        kaldi(f"lattice-best-path --lm-scale={lmwt} '{gunzipped(recipe.decode)}' ark,t:{tmp_path}/{lmwt}")
    report = kaldi(f"cd {tmp_path}; compute-wer-bootci ark:ref ark:20 ark:2")
    interval = [*map(float, re.search(r"Set2: .*\[ ([\d.]+), ([\d.]+) \]", report).groups())]
    assert second["interval"] == pytest.approx(interval, abs=0.7)
    assert second["probability_of_improvement"] == pytest.approx(float(report.split()[-1]) / 100, abs=0.03)
    assert second["change"] == pytest.approx(second["error_rate"] - first["error_rate"])
    assert second["change_interval"][0] < second["change"] < second["change_interval"][1]


def test_the_page_is_self_contained_and_symbols_stay_text(recipe, cli, tmp_path):
    hostile = '<script>"$x$&amp;'
    lang = shutil.copytree(recipe.lang, tmp_path / "lang")
    for path, source in ((lang / "words.txt", lang / "words.txt"), (tmp_path / "text", recipe.text)):
        path.write_text(source.read_text("utf-8").replace("é", hostile), "utf-8")
    decode = shutil.copytree(recipe.decode, tmp_path / "<img src=x>")
    cli(
        "compare",
        lang,
        tmp_path / "text",
        recipe.decode,
        decode,
        "--lmwt",
        1,
        "--lmwt",
        9,
        "--html",
        tmp_path / "page.html",
    )

    tags, links, texts = set(), [], []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: (
        tags.add(tag),
        links.extend(v for n, v in attributes if n.endswith(("src", "href"))),
    )
    parser.feed((tmp_path / "page.html").read_text("utf-8"))
    assert {"svg", "details", "mark"} <= tags and not {"script", "img", "link"} & tags
    assert all(link.startswith("#") for link in links)
    assert hostile in texts and str(decode) in texts


def test_show_lists_each_cost_and_draws(recipe, cli, tmp_path):
    key, lattice = recipe.utterances[30]
    run = cli(
        "show", recipe.lang, recipe.decode, key, "--nbest", 2, "--model", recipe.qlm, "--draw", tmp_path / "l.dot"
    )
    best = best_path(lattice)
    _, acoustic, graph, _, new, *words = rows(run.out.replace("\n\n", "\n"))["1"]
    assert (acoustic, graph, words) == (f"{best.acoustic:.2f}", f"{best.graph:.2f}", spell(best.words))
    assert float(new) == pytest.approx(
        float(cli("score", recipe.qlm, write_text(tmp_path / "t", [words])).out.split()[1]), abs=0.006
    )
    bold = re.findall(r'label="(\S+)".*penwidth', (tmp_path / "l.dot").read_text("utf-8"))
    assert [word for word in bold if word != "ε"] == [*words, "end"]
    assert "no utterance nobody" in cli("show", recipe.lang, recipe.decode, "nobody", fails=True).err


def test_show_passes_over_noises_as_rescoring_does(recipe, cli, tmp_path):
    (tmp_path / "words.txt").write_text("<eps> 0\na 1\n!SIL 2\n")
    decode = write_decode(tmp_path / "decode", [("utt", Hypothesis([2, 1, 2], 0, 0, []).as_lattice())], jobs=1)
    *_, cost, _, _, _ = cli("show", tmp_path, decode, "--model", recipe.qlm).out.split()
    expected = cli("score", recipe.qlm, write_text(tmp_path / "text", [["a"]])).out.split()[1]
    assert float(cost) == pytest.approx(float(expected), abs=0.006)


@pytest.mark.parametrize("lmwt", [4, 30])
def test_mbr_picks_kaldis_words(lmwt, recipe, cli, random, tmp_path):
    """The lattices are trimmed, since Kaldi's program does not end on states that no path reaches."""
    picks, lattices = {}, [(key, ordered(random_lattice(random, states=25))) for key, _ in recipe.utterances]
    decode = write_decode(tmp_path / "decode", lattices)
    for name, options in (("best", []), ("mbr", ["--mbr"])):
        cli(
            "evaluate",
            recipe.lang,
            recipe.text,
            decode,
            "--lmwt",
            lmwt,
            "--hypotheses",
            tmp_path / name,
            *options,
        )
        picks[name] = rows((tmp_path / name).read_text("utf-8"))
    kaldis = rows(kaldi(f"lattice-mbr-decode --acoustic-scale={1 / lmwt} '{gunzipped(decode)}' ark,t:-"))
    agreeing = {name: sum(picks[name][key] == spell(map(int, kaldis[key])) for key in kaldis) for name in picks}
    # Between alignments of equal cost, rounding decides.
    assert agreeing["mbr"] >= 38 and agreeing["best"] <= 34


def test_mbr_adds_up_symbols_that_the_map_folds(recipe, cli, tmp_path):
    lattice = Lattice.from_arcs([(0, 1, 1, 0.9, 0, []), (0, 1, 2, 1.2, 0, []), (0, 1, 3, 1.2, 0, [])], [(1, 0, 0, [])])
    decode, text = write_decode(tmp_path / "decode", [("utt000", lattice)], 1), write_text(tmp_path / "text", [["b"]])
    (tmp_path / "map").write_text("a a a\nb b b\nc c b\n")
    assert "%WER 100" in cli("evaluate", recipe.lang, text, decode, "--lmwt", 1, "--mbr").out
    assert "%WER 0" in cli("evaluate", recipe.lang, text, decode, "--lmwt", 1, "--mbr", "--map", tmp_path / "map").out
