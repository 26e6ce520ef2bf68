"""Through the commands: files as people really have them give the clean files' result, or the cause is named."""

import gzip
import json
import os
import re
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest

from judge import kaldi, shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.evaluation.evaluate import evaluate
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.features import feature_writer, read_features
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.formats.nbest import read_nbest, read_nbest_tables, write_nbest, write_nbest_tables
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.lattice import best_path, nbest
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.scoring import score
from kaldi_qlm.models.store import save_model
from kaldi_qlm.training.ngram import train_ngram
from synthetic import SYMBOLS, random_model, random_rnnlm, write_text

SAVED = {
    "Windows": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "spaces": lambda text: re.sub(rb"[ \t]", b"   ", text).replace(b"\n", b" \n"),
    "no last newline": bytes.rstrip,
    "gzip members": lambda text: gzip.compress(text[:77]) + gzip.compress(text[77:]),
}
TRANSCRIPTS = {
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
    "twice, with marks": lambda text: 2 * (b"\xef\xbb\xbf" + text),
    "keys in capitals": lambda text: text.replace(b"utt", b"UTT"),
    "some keys in capitals": lambda text: text.replace(b"utt01", b"Utt01"),
    "boundaries": lambda text: re.sub(rb"(utt\d+)(.*)", rb"\1 <s> \2 </s>", text),
    "boundaries in capitals": lambda text: re.sub(rb"(utt\d+)(.*)", rb"\1 <S> \2 </S>", text),
}


def edited(source, target, edit):
    target.write_bytes(edit(source.read_bytes()))
    return target


@pytest.mark.parametrize("name", SAVED | TRANSCRIPTS)
def test_transcripts(name, recipe, cli, tmp_path):
    def results(text):
        cli("train", "ngram", text, tmp_path / "lm.arpa")
        commands = (
            ("score", recipe.qlm, text),
            ("ppl", recipe.qlm, text),
            ("evaluate", recipe.lang, text, recipe.decode),
        )
        return (tmp_path / "lm.arpa").read_bytes(), [cli(*command).out.lower() for command in commands]

    assert results(edited(recipe.text, tmp_path / "a text", (SAVED | TRANSCRIPTS)[name])) == results(recipe.text)


@pytest.mark.parametrize("name", SAVED)
def test_words_lattices_and_arpa(name, recipe, cli, tmp_path):
    def result(edit):
        root = shutil.copytree(recipe.root, tmp_path / f"copy {len([*tmp_path.iterdir()])}")
        for job in (1, 2):
            text = kaldi(f"gunzip -c {recipe.decode}/lat.{job}.gz | lattice-copy ark:- ark,t:-")
            (root / f"decode/lat.{job}.gz").write_bytes(edit(text.encode()))
        for file in (root / "lang/words.txt", root / "lm.arpa"):
            edited(file, file, edit)
        arguments = root / "lang", root / "lm.arpa", root / "decode", "ark,t:-", "--old-lm", root / "lm.arpa"
        return cli("rescore", *arguments).out

    assert result(SAVED[name]) == result(bytes)


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}])
def test_the_locale_changes_nothing(locale, recipe, cli):
    for command in (("show", recipe.lang, recipe.decode, "UTT003"), ("sample", recipe.qlm)):
        printed = subprocess.check_output(["kaldi-qlm", *command], env=os.environ | locale).decode()
        assert printed == cli(*command).out and "é" in printed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(" b", " B"), "'b', so check the case"),
        (lambda text: unicodedata.normalize("NFD", text), "another Unicode form"),
    ],
)
def test_symbols_in_another_spelling_are_named(change, cause, recipe, cli, tmp_path):
    text = edited(recipe.text, tmp_path / "text", lambda content: change(content.decode()).encode())
    with_unknown = edited(recipe.arpa, tmp_path / "lm", lambda arpa: arpa.replace(b"1-grams:", b"1-grams:\n-3 <unk>"))
    for command in [
        ("ppl", recipe.qlm, text),
        ("score", recipe.qlm, text),
        ("score", with_unknown, text),
        ("evaluate", recipe.lang, text, recipe.decode),
        ("train", "rnn", recipe.text, tmp_path / "model", "--dev", text),
        ("train", "ngram", text, tmp_path / "model", "--words", recipe.lang / "words.txt"),
    ]:
        assert cause in cli(*command, fails=True).err
    cli("train", "ngram", text, tmp_path / "other")
    edited(with_unknown, tmp_path / "also", lambda arpa: change(arpa.decode().replace("\t", " ")).encode())
    assert "model 2 of the 2" in cli("ppl", recipe.qlm, recipe.text, "--also", tmp_path / "also", fails=True).err
    assert re.search(
        "case|Unicode", cli("rescore", recipe.lang, tmp_path / "other", recipe.decode, "-", fails=True).err
    )


def test_a_text_of_other_symbols_is_refused(recipe, cli, tmp_path):
    text = write_text(tmp_path / "text", [["1", "2", "3"]] * 40)
    with_unknown = edited(recipe.arpa, tmp_path / "lm", lambda arpa: arpa.replace(b"1-grams:", b"1-grams:\n-3 <unk>"))
    for command in (("score", with_unknown, text), ("evaluate", recipe.lang, text, recipe.decode)):
        assert "has none of the symbols" in cli(*command, fails=True).err


def test_sentences_from_python_are_treated_as_those_of_files(recipe):
    model, words, clean = load_model(recipe.qlm), read_words(recipe.lang), read_transcripts(recipe.text)
    for call in (
        lambda text: score(model, text),
        lambda text: perplexity(model, text.values()),
        lambda text: evaluate(Grader(words, text), recipe.decode).best.counts,
        lambda text: train_ngram(text.values()).vocabulary.symbols,
    ):
        assert call({key: ["<s>", *symbols, "</s>"] for key, symbols in clean.items()}) == call(clean)
        with pytest.raises(InputError, match="not a string"):
            call({key: " ".join(symbols) for key, symbols in clean.items()})


def test_timits_39_phones_are_named(cli, tmp_path):
    lang, decode = shared("timit/data/lang_test_bg"), shared("timit/exp/tri3/decode_test")
    arguments = shared("timit/data/test/text"), decode, "--map", shared("timit/conf/phones.60-48-39.map")
    cli("evaluate", lang, *arguments, "--hypotheses", tmp_path / "39")
    assert "pass --map" in cli("evaluate", lang, tmp_path / "39", decode, fails=True).err
    cli("train", "ngram", tmp_path / "39", tmp_path / "lm", "--max-words", 38)
    assert "39 phones" in cli("rescore", lang, tmp_path / "lm", decode, "-", fails=True).err


def test_a_filter_may_put_the_case_right(recipe, cli, tmp_path):
    text = edited(recipe.text, tmp_path / "text", lambda content: content.replace(b" b", b" B"))
    expected = cli("evaluate", recipe.lang, recipe.text, recipe.decode).out
    for option in (("--ref-filter", "tr B b"), ("--hyp-filter", "tr b B")):
        assert cli("evaluate", recipe.lang, text, recipe.decode, *option).out == expected


def test_a_model_that_tells_cases_apart_has_ordinary_oovs(cli, random, tmp_path):
    save_model(tmp_path / "model", random_model("rnn", random, [*SYMBOLS, "A"]))
    assert "3 tokens, 1 OOVs" in cli("ppl", tmp_path / "model", write_text(tmp_path / "text", [["a", "B", "c"]])).out


def test_timits_61_phones_are_named_or_folded(cli, tmp_path):
    lang, decode, phones = (shared(f"timit/{name}") for name in ("data/lang_test_bg", "exp/tri3/decode_test", "conf"))
    clean, model = shared("timit/data/test/text"), shared("rnnlm/small/h8_c1.bin")
    text = edited(clean, tmp_path / "text", lambda text: text.replace(b" sil", b" h#").replace(b" cl", b" q tcl"))
    for command in (("ppl", model, text), ("score", model, text), ("evaluate", lang, text, decode)):
        assert "one of TIMIT's 61 phones" in cli(*command, fails=True).err
    options = "--map", phones / "phones.60-48-39.map", "--lmwt", 9
    assert cli("evaluate", lang, text, decode, *options).out == cli("evaluate", lang, clean, decode, *options).out
    cli("train", "ngram", text, tmp_path / "lm")
    assert "TIMIT's 61 phones, not the 48" in cli("rescore", lang, tmp_path / "lm", decode, "-", fails=True).err


@pytest.mark.parametrize(
    "lattice",
    [
        "0 1 1 0,0,\n1 2 2 0,0,\n2 0,0,",
        "7 3 1\n3 0 2\n0",
        "0 1 0 1\n1 2 0 2 0,0\n2",
        "0 1 1 0,0\n0 1 3 Infinity,Infinity,\n1 2 2 -0,.0e0,\n1 5 4\n1 Infinity,Infinity,\n2 5,5,\n2",
    ],
)
def test_one_path_typed_in_several_ways(lattice, recipe, cli, tmp_path):
    (tmp_path / "typed").write_text(f"utt\n{lattice}\n\n")
    (tmp_path / "clean").write_text("utt\n0 1 1\n1 2 2\n2\n")
    ours, expected = (
        cli("rescore", recipe.lang, recipe.qlm, tmp_path / name, "ark,t:-") for name in ("typed", "clean")
    )
    assert ours.out == expected.out


@pytest.mark.parametrize(
    ("lattice", "cause"),
    [
        ("\n0 1 1\n1 2 2\n\n", "no path of finite cost reaches a final state"),
        ("\n0 1 1 BadNumber,0,\n1\n\n", "NaN"),
        ("\n0 1 1 0,nan,\n1\n\n", "NaN"),
        ("\n0 1 1\n1 0 2\n1\n\n", "cycle"),
        ("\r0 1 1\r1\r\r", "carriage return"),
        ("\n0 1 a 0,0,\n1\n\n", "labels must be integers"),
        ("\n0 1 1\n1 2 2", "cut off"),
    ],
)
def test_lattices_that_cannot_be_searched_are_refused_by_name(lattice, cause, recipe, cli, tmp_path):
    (tmp_path / "ark").write_bytes(f"utt {lattice}".encode())
    message = cli("rescore", recipe.lang, recipe.qlm, tmp_path / "ark", "-", fails=True).err
    assert "ark: utterance utt: " in message and cause in message


def test_gaps_in_the_symbol_table(recipe, cli, tmp_path):
    (lang := tmp_path / "lang").mkdir()
    edited(recipe.lang / "words.txt", lang / "words.txt", lambda text: text.replace(b"\n", b"000\n"))
    kaldi(f"""set -e; cd {tmp_path}
        arpa2fst --disambig-symbol=#0 --read-symbol-table=lang/words.txt {recipe.arpa} lang/G.fst
        lattice-copy ark:{recipe.root}/first_pass.ark ark,t:- | awk 'NF > 2 {{$3 *= 1000}} 1' > ark""")
    cli("rescore", lang, recipe.qlm, tmp_path / "ark", tmp_path / "sparse")
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "dense")
    sparse, dense = ([best_path(one).words for _, one in DecodeDirectory(tmp_path / n)] for n in ("sparse", "dense"))
    assert sparse == [[1000 * word for word in words] for words in dense]


@pytest.fixture
def lists(utterances):
    keys = "a", "a-1", "a-1-2", "b-c", "b"
    return {
        key: nbest(lattice, 1 + 3 * at) for at, (key, (_, lattice)) in enumerate(zip(keys, utterances, strict=False))
    }


def words_in(lists):
    return {key: [hypothesis.words for hypothesis in hypotheses] for key, hypotheses in lists}


def test_nbest_lists_in_any_order(lists, random, tmp_path, monkeypatch):
    write_nbest(tmp_path / "ark", lists.items())
    records = [*read_lattices(tmp_path / "ark")]
    by_key, by_rank = (
        sorted(records, key=lambda one: one[0]),
        sorted(records, key=lambda one: int(one[0].split("-")[-1])),
    )
    shuffled = [records[at] for at in random.permutation(len(records))]
    for order, held in ((shuffled, 100), (by_key, 100), (records[::-1], 4), (by_rank, 6)):
        monkeypatch.setattr("kaldi_qlm.formats.nbest._HYPOTHESES_HELD", held)
        write_lattices(tmp_path / "ark", order)
        assert words_in(read_nbest(tmp_path / "ark")) == words_in(lists.items())


def test_nbest_lists_that_cannot_be_put_together_are_refused(lists, tmp_path, monkeypatch):
    monkeypatch.setattr("kaldi_qlm.formats.nbest._HYPOTHESES_HELD", 4)
    write_nbest(tmp_path / "ark", lists.items())
    records = [*read_lattices(tmp_path / "ark")]
    for order, cause in ((records[2:] + records[:2], "far apart"), (records + records[-1:], "second time")):
        write_lattices(tmp_path / "ark", order)
        with pytest.raises(InputError, match=cause):
            list(read_nbest(tmp_path / "ark"))


def test_nbest_tables_may_each_have_their_own_order(lists, tmp_path):
    tables = [f"ark,t:{tmp_path}/{name}" for name in ("words", "lm_cost", "ac_cost", "ali")]
    write_nbest_tables(lists.items(), *tables)
    expected = dict(read_nbest_tables(*tables))
    subprocess.run("sort -o words words; sort -r -o ac_cost ac_cost", shell=True, cwd=tmp_path, check=True)
    assert dict(read_nbest_tables(*tables)) == expected
    for table in ("words", "ali"):
        whole = (tmp_path / table).read_text()
        (tmp_path / table).write_text(re.sub(r"b-c-2 .*\n", "", whole))
        with pytest.raises(InputError, match=f"{table}: it lacks b-c-2"):
            list(read_nbest_tables(*tables))
        (tmp_path / table).write_text(whole.replace("b-c-2 ", "b-c-2 99999999999 "))
        with pytest.raises(InputError, match="b-c-2: a number is too large"):
            list(read_nbest_tables(*tables))
        (tmp_path / table).write_text(whole)


@pytest.mark.parametrize(
    "dialect",
    [
        lambda arpa: "\n" + re.sub(r"\S+\t<s>\t", "-99\t<s>\t", arpa),
        lambda arpa: "\n" + arpa.replace("ngram ", "ngram  ").replace("=", "=     ").replace("\n\n\\end", "\n\\end"),
        lambda arpa: "# Input file: text\n" + re.sub(r"(?m)^(\S+\t\S+( \S+)?)$", r"\1\t0", arpa),
        lambda arpa: re.sub(r"\S+\t<s>\t", "-inf\t<s>\t", arpa).replace("3-grams:", "3-grams:\n-1e-05\ta b unlisted"),
    ],
    ids=["SRILM", "IRSTLM", "KenLM", "odd"],
)
def test_arpa_dialects(dialect, recipe, cli, tmp_path, monkeypatch):
    expected = cli("score", recipe.arpa, recipe.text).out
    monkeypatch.setattr("kaldi_qlm.formats.arpa._CHARACTERS_AT_ONCE", 7)
    arpa = edited(recipe.arpa, tmp_path / "lm", lambda content: dialect(content.decode()).encode())
    assert cli("score", arpa, recipe.text).out == expected


@pytest.mark.skipif(not shutil.which("lmplz"), reason="KenLM is not on PATH")
@pytest.mark.parametrize("options", ["--verbose_header", "--prune 0 1 2 --interpolate_unigrams 0"])
def test_kenlms_own_files_give_its_own_perplexity(options, cli, random, tmp_path):
    for name in ("train", "test"):
        lines = (" ".join(f"w{rank}" for rank in random.zipf(1.4, 9) % 3000) + "\n" for _ in range(2000))
        (tmp_path / name).write_text("".join(lines))
    script = f"lmplz -o 4 -S 50M --discount_fallback {options} < train > arpa; query -v summary arpa < test"
    theirs = subprocess.check_output(script, shell=True, cwd=tmp_path, text=True).split()[3]
    ours = json.loads(cli("ppl", tmp_path / "arpa", tmp_path / "test", "--no-keys", "--json").out)
    assert ours["oovs"] and ours["perplexity"] == pytest.approx(float(theirs), rel=1e-5)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda arpa: b"iARPA\n" + arpa, "compile-lm"),
        (lambda arpa: b"mmap lm http://kheafield.com/code format version 5\n\0" + arpa, "binary model of KenLM"),
        (lambda arpa: arpa[:-30], "cut off|line"),
        (lambda arpa: arpa.replace(b"2-grams:\n", b"2-grams:\n-0,5\ta b\n"), "line 16: '-0,5 a b'"),
    ],
)
def test_what_is_no_arpa_file_is_named(edit, cause, recipe, cli, tmp_path):
    assert re.search(cause, cli("score", edited(recipe.arpa, tmp_path / "lm", edit), recipe.text, fails=True).err)


@pytest.mark.parametrize("name", ["tabs", "spaces", "no last newline", "CRLF", "gzip"])
def test_an_rnnlm_in_text(name, recipe, cli, random, tmp_path):
    (clean := tmp_path / "clean").write_bytes(random_rnnlm(random, direct=20))
    edit = SAVED.get(name, lambda text: text.replace(b"\n", b"\r\n"))
    assert (
        cli("score", edited(clean, tmp_path / "saved", edit), recipe.text).out == cli("score", clean, recipe.text).out
    )


def test_an_rnnlm_that_cannot_be_read_names_its_own_cause(recipe, cli, random, tmp_path):
    returns = random_rnnlm(random).replace(b"\n", b"\r")
    for content, cause in ((returns, "carriage return"), (returns[:9], "no line"), (b"", "no line")):
        (tmp_path / "rnnlm").write_bytes(content)
        assert cause in cli("score", tmp_path, recipe.text, fails=True).err


def test_ranges_in_a_script_file_are_kaldis(random, tmp_path):
    with feature_writer(f"ark:{tmp_path}/two  spaces") as write:
        write("u", random.normal(size=(9, 4)).astype(np.float32))
    parts = "0:3", "2:10", ":,1:2", "4:4,0:3"
    (tmp_path / "scp").write_text("".join(f"u{part} {tmp_path}/two  spaces:2[{part}]\r\n" for part in parts))
    kaldi(f"copy-feats scp:{tmp_path}/scp ark:{tmp_path}/theirs")
    ours, theirs = read_features(f"scp:{tmp_path}/scp"), read_features(tmp_path / "theirs")
    assert [one.tolist() for _, one in ours] == [one.tolist() for _, one in theirs]
    (tmp_path / "scp").write_text(f"u {tmp_path}/two  spaces:2[3:12]\n")
    with pytest.raises(InputError, match="does not fit"):
        list(read_features(f"scp:{tmp_path}/scp"))
