"""The old LM's costs in each of its forms, against the Kaldi program that would have added them."""

import gzip
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from judge import gunzipped, kaldi, shared
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.lattice import Hypothesis, best_path, nbest, ordered
from kaldi_qlm.models.loading import load_old_lm
from kaldi_qlm.models.scoring import score
from kaldi_qlm.rescoring.composition import compose
from kaldi_qlm.rescoring.labels import LabelledModel
from synthetic import random_trigram, spell

EPSILON = "lattice-lmrescore ark:- {root}/acceptor.fst ark:-"
PHI = "lattice-compose --phi-label=6 ark:- {root}/lang/G.fst ark:-"
CARPA = "lattice-lmrescore-const-arpa ark:- {root}/G.carpa ark:-"


def kaldi_costs(program, sentences, scratch):
    lines = [(str(key), Hypothesis(words, 0, 0, []).as_lattice()) for key, words in enumerate(sentences)]
    write_lattices(scratch / "lines", lines)
    kaldi(f"{program} < {scratch}/lines > {scratch}/scored")
    return [best_path(lattice).graph for _, lattice in read_lattices(scratch / "scored")]


def our_costs(path, lang, sentences, phi=False):
    model = load_old_lm(path, read_words(lang), phi)
    return [*score(model, {str(key): spell(words) for key, words in enumerate(sentences)}).values()]


@pytest.fixture
def sentences(random):
    return [random.integers(1, 6, random.integers(12)).tolist() for _ in range(300)]


@pytest.mark.parametrize(
    ("file", "phi", "program"),
    [
        ("lang/G.fst", False, EPSILON),
        ("acceptor.fst", False, EPSILON),
        ("lm.arpa", False, EPSILON),
        ("lang/G.fst", True, PHI),
        ("lm.arpa", True, PHI),
        ("G.carpa", False, CARPA),
    ],
)
def test_a_back_off_trigram(file, phi, program, recipe, sentences, tmp_path):
    expected = kaldi_costs(program.format(root=recipe.root), sentences, tmp_path)
    assert our_costs(recipe.root / file, recipe.lang, sentences, phi) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("file", ["lang/G.fst", "G.carpa", "lm.arpa"])
def test_an_old_lm_may_be_gzipped(file, recipe, sentences, tmp_path):
    packed = tmp_path / f"{Path(file).name}.gz"
    packed.write_bytes(gzip.compress((recipe.root / file).read_bytes()))
    assert our_costs(packed, recipe.lang, sentences) == our_costs(recipe.root / file, recipe.lang, sentences)


def test_the_two_ways_to_back_off_really_differ(recipe, sentences):
    epsilon, phi = (our_costs(recipe.lang / "G.fst", recipe.lang, sentences, phi) for phi in (False, True))
    assert np.mean(np.subtract(phi, epsilon) > 0.1) > 0.5


@pytest.mark.parametrize(
    "conversion",
    [
        "fstconvert --fst_type=const",
        "fstconvert --fst_type=const --fst_align - converted.fst; cat converted.fst",
        "fstsymbols --isymbols={lang}/words.txt --osymbols={lang}/words.txt",
        "fstproject",
        "fstarcsort",
        "fstarcsort | gzip",
        "fstarcsort --sort_type=olabel | fstconvert --fst_type=const",
        "fstproject --project_type=output | fstrmepsilon",
    ],
)
def test_other_forms_of_the_fst(conversion, recipe, sentences, tmp_path):
    kaldi(f"cd {tmp_path}; ({conversion.format(lang=recipe.lang)}) < {recipe.lang}/G.fst > G.fst")
    expected = our_costs(recipe.lang / "G.fst", recipe.lang, sentences)
    assert our_costs(tmp_path / "G.fst", recipe.lang, sentences) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", ["timit", "usc-phones", "punjabi-digits"])
def test_composition_agrees_with_kaldi_on_real_lattices(name, tmp_path):
    lang = shared("timit/data/lang_test_bg" if name == "timit" else f"recipes/{name}/lang")
    decode = shared("timit/exp/tri3/decode_test" if name == "timit" else f"recipes/{name}/decode")
    grammar = f"fstproject --project_type=output {lang}/G.fst |"
    kaldi(f"lattice-lmrescore --lm-scale=-1 '{gunzipped(decode)}' '{grammar}' ark:{tmp_path}/without")
    theirs, words = dict(read_lattices(tmp_path / "without")), read_words(lang)
    keys, lattices = zip(*islice(DecodeDirectory(decode), 100), strict=True)
    composed = compose([*map(ordered, lattices)], LabelledModel(load_old_lm(lang / "G.fst", words), words, "G"))
    for key, lattice in zip(keys, composed, strict=True):
        without = replace(lattice, graph=lattice.graph - lattice.lm[:, 0])
        ours, expected = ([h.graph + h.acoustic / 10 for h in nbest(one, 30)] for one in (without, theirs[key]))
        assert ours == pytest.approx(expected, abs=0.01)


def test_another_lm_is_noticed(recipe, cli, random, tmp_path):
    (tmp_path / "other.arpa").write_text(random_trigram(random), "utf-8")
    command = "rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out", "--old-lm", tmp_path / "other.arpa"
    assert "other.arpa is not the LM in these lattices" in cli(*command, fails=True).err
    cli(*command, "--trust-old-lm")


@pytest.mark.parametrize("name", ["usc-phones", "yesno"])
def test_another_recipes_lang_is_noticed(name, cli, tmp_path):
    lang, model = shared("timit/data/lang_test_bg"), shared("rnnlm/small/h8_c1.bin")
    message = cli("rescore", lang, model, shared(f"recipes/{name}/decode"), tmp_path / "out", fails=True).err
    assert "lat.1.gz: utterance " in message and "G.fst is not the LM in these lattices" in message


def test_a_sorted_grammar_is_used_where_it_lies(recipe, tmp_path):
    kaldi(f"fstarcsort {recipe.lang}/G.fst {tmp_path}/G.fst")
    model = load_old_lm(tmp_path / "G.fst", read_words(recipe.lang))
    assert str(tmp_path / "G.fst") in Path("/proc/self/maps").read_text() and len(model.vocabulary) == 6


def test_two_old_lms_need_a_choice(recipe, cli, tmp_path):
    lang = shutil.copytree(recipe.lang, tmp_path / "lang")
    shutil.copy(recipe.root / "G.carpa", lang)
    command = "rescore", lang, recipe.qlm, recipe.decode, tmp_path / "out"
    assert "--old-lm" in cli(*command, fails=True).err
    cli(*command, "--old-lm", lang / "G.fst")
