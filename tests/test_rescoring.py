"""Both routes, against Kaldi's programs and against scoring every path on its own."""

import json
import subprocess
import sys
from itertools import islice, product

import numpy as np
import pytest

from judge import gunzipped, kaldi, kaldi_paths, rows, shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.lattice import Hypothesis, Lattice, best_path, nbest, ordered
from kaldi_qlm.models.contract import LanguageModel, SentenceScorer
from kaldi_qlm.models.loading import load_model, load_old_lm
from kaldi_qlm.models.mixture import Mixture
from kaldi_qlm.models.scoring import score
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.rescoring import rescorer as rescorer_module
from kaldi_qlm.rescoring.options import Options
from kaldi_qlm.rescoring.path_sums import sum_paths
from kaldi_qlm.rescoring.rescorer import Rescorer
from kaldi_qlm.rescoring.weighting import Weighting
from synthetic import (
    SYMBOLS,
    all_paths,
    assert_same_paths,
    by_alignment,
    random_lattice,
    random_model,
    random_rnnlm,
    spell,
    stepwise_cost,
    total,
)

# Wide enough to score and keep every path of the small lattices.
EXACT = {"nbest": ["--nbest", 10_000, "--lattice-beam", 1000], "lattice": ["--beam", 1000]}
ROUTES = pytest.mark.parametrize("route", EXACT)


def expected_paths(recipe, scratch, weights):
    """Kaldi takes the old LM out; each model then scores each path."""
    kaldi(f"""lattice-lmrescore --lm-scale={-sum(weights.values())} '{gunzipped(recipe.decode)}' \
        {recipe.root}/acceptor.fst ark:{scratch}/without""")
    models = {load_model(recipe.root / name): weight for name, weight in weights.items()}
    return {
        key: [
            (words, graph + sum(weight * stepwise_cost(model, spell(words)) for model, weight in models.items()), *rest)
            for words, graph, *rest in paths
        ]
        for key, paths in kaldi_paths(f"ark:{scratch}/without", scratch).items()
    }


def assert_decode_has(directory, expected, scratch):
    found = kaldi_paths(gunzipped(directory), scratch)
    assert found.keys() == expected.keys()
    for key in expected:
        assert_same_paths(found[key], expected[key], tolerance=5e-3)


@ROUTES
@pytest.mark.parametrize(
    "weights",
    [
        {"qlm": 0.75},
        {"lstm": 0.75},
        {"rnn": 0.4, "qlm": 0.2, "lm.arpa": 0.3},
        {"povm": 0.3, "tslm-deep": 0.4},
        {"qlm-backwards": 0.75},
        {"lstm-backwards": 0.5, "qlm": 0.3},
    ],
    ids=str,
)
def test_every_path_gets_the_right_cost(route, weights, recipe, cli, tmp_path):
    first, *others = (recipe.root / name for name in weights)
    options = [part for other in others for part in ("--also", other)]
    options += [part for weight in weights.values() for part in ("--weight", weight) if others]
    cli("rescore", recipe.lang, first, recipe.decode, tmp_path / "out", *options, *EXACT[route])
    assert (tmp_path / "out" / "num_jobs").read_text() == "2\n"
    assert_decode_has(tmp_path / "out", expected_paths(recipe, tmp_path, weights), tmp_path)


@ROUTES
def test_a_second_rescoring_takes_out_what_the_first_put_in(route, recipe, cli, tmp_path):
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "once", *EXACT[route])
    cli(
        "rescore",
        recipe.lang,
        recipe.root / "rnn",
        tmp_path / "once",
        tmp_path / "twice",
        "--weight",
        0.6,
        "--beam",
        1000,
    )
    assert_decode_has(tmp_path / "twice", expected_paths(recipe, tmp_path, {"qlm": 0.3, "rnn": 0.6}), tmp_path)
    record = json.loads((tmp_path / "twice" / "rescoring.json").read_text())
    assert [part["weight"] for part in record["holds"]] == [0.1, 0.3, 0.6]

    kaldi(f"cd {tmp_path}; lattice-scale --lm-scale=2 'ark:gunzip -c twice/lat.1.gz |' ark:- | gzip > once/lat.1.gz")
    assert (
        "has changed since"
        in cli("rescore", recipe.lang, recipe.qlm, tmp_path / "once", tmp_path / "x", fails=True).err
    )


@pytest.mark.parametrize("beam", [0, 1])
def test_a_narrow_search_keeps_every_path_and_its_best_path_is_exact(beam, recipe, tmp_path):
    expected = expected_paths(recipe, tmp_path, {"rnn": 0.75})
    rescorer = Rescorer(recipe.lang, [recipe.root / "rnn"], Weighting(lmwt=6), Options(beam=beam))
    for key, lattice in rescorer(recipe.utterances):
        exact, best = by_alignment(expected[key]), best_path(lattice, 6)
        assert by_alignment(all_paths(lattice)).keys() == exact.keys()
        assert best.graph == pytest.approx(exact[tuple(best.transition_ids)][1], abs=5e-3)


def test_a_rescored_directory_brings_its_lm_into_python(recipe, cli, tmp_path):
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out", "--weight", 1, "--beam", 1000)
    rescorer = Rescorer(recipe.lang, [recipe.qlm], Weighting((1.0,)), Options(beam=1000))
    once = DecodeDirectory(tmp_path / "out")
    for (_, expected), (_, again) in zip(once, rescorer(once), strict=True):
        assert best_path(again).graph == pytest.approx(best_path(expected).graph, abs=5e-3)


@ROUTES
def test_untidy_lattices_are_rescored_path_by_path(route, recipe, utterances):
    """Epsilons, dead ends, several final states, equal word sequences, states in no order."""
    model, old_lm = load_model(recipe.qlm), load_old_lm(recipe.lang / "G.fst", read_words(recipe.lang))
    options = Options(nbest=10**6 if route == "nbest" else None, beam=1000, lattice_beam=1000, trust_old_lm=True)
    rescored = dict(Rescorer(recipe.lang, [model], options=options)(utterances))
    for key, lattice in utterances[:10]:
        expected = [
            (words, graph + 0.75 * (stepwise_cost(model, spell(words)) - stepwise_cost(old_lm, spell(words))), *rest)
            for words, graph, *rest in all_paths(lattice)
        ]
        assert_same_paths(all_paths(rescored[key]), expected, tolerance=5e-3)


@ROUTES
def test_noises_keep_their_old_cost_and_unknown_words_share_one_probability(route, recipe, random, tmp_path):
    """The lattices' labels are renamed: the model knows a, lacks the words b, c and d, and é is now a noise."""
    (tmp_path / "words.txt").write_text((recipe.lang / "words.txt").read_text("utf-8").replace("é", "!SIL"))
    (tmp_path / "G.fst").symlink_to(recipe.lang / "G.fst")
    model, old_lm = (
        random_model("rnn", random, ["a", "<unk>"]),
        load_old_lm(tmp_path / "G.fst", read_words(recipe.lang)),
    )
    model.vocabulary.unknown = "<unk>"
    options = Options(nbest=10**6 if route == "nbest" else None, beam=1000, lattice_beam=1000)
    rescored = dict(Rescorer(tmp_path, [model], Weighting((1.0,)), options)(recipe.utterances))
    for key, lattice in recipe.utterances[:10]:
        expected = []
        for labels, graph, *rest in all_paths(lattice):
            words, state, row = spell(labels), old_lm.start(), np.array([0])
            graph += stepwise_cost(model, [word for word in words if word != "é"]) - stepwise_cost(old_lm, words)
            for word in words:
                number = np.array(old_lm.vocabulary.encode([word]))
                graph += {"a": 0, "é": float(old_lm.costs(state, row, number)[0])}.get(word, np.log(3))
                state = old_lm.advance(state, row, number)
            expected.append((labels, graph, *rest))
        assert_same_paths(all_paths(rescored[key]), expected, tolerance=5e-3)
        # At the weight 1, doing it again changes nothing.
        ((_, again),) = Rescorer(tmp_path, [model], Weighting((1.0,)), options)([(key, rescored[key])])
        assert_same_paths(all_paths(again), expected, tolerance=5e-3)


def test_the_work_on_a_flat_lattice_is_bounded(recipe):
    sausage = Lattice.from_arcs(
        [(at, at + 1, word, 0, 0, []) for at in range(60) for word in range(1, 6)], [(60, 0, 0, [])]
    )
    options = Options(beam=4, old_lm=recipe.arpa, phi=True, trust_old_lm=True)
    ((_, lattice),) = Rescorer(recipe.lang, [recipe.qlm], Weighting((0.0,)), options)([("flat", sausage)])
    assert 60 * 30 < lattice.num_states < 60 * (30 + 80)


def test_nbest_takes_the_n_best_at_the_given_weight(recipe, cli, tmp_path):
    expected = expected_paths(recipe, tmp_path, {"qlm": 0.75})
    for key, paths in kaldi_paths(gunzipped(recipe.decode), tmp_path, n=4, lmwt=3).items():
        expected[key] = [by_alignment(expected[key])[tuple(path[3])] for path in paths]
    cli(
        "rescore",
        recipe.lang,
        recipe.qlm,
        recipe.decode,
        tmp_path / "out",
        "--nbest",
        4,
        "--lmwt",
        3,
        "--lattice-beam",
        99,
    )
    assert_decode_has(tmp_path / "out", expected, tmp_path)


@ROUTES
@pytest.mark.parametrize("penalty", [0, -4])
def test_pruning_never_loses_the_winner_at_any_weight(route, penalty, recipe, cli, tmp_path):
    expected, options = expected_paths(recipe, tmp_path, {"qlm": 0.75}), ("--lattice-beam", 0, "--penalty", penalty)
    cli("rescore", recipe.lang, recipe.qlm, recipe.decode, tmp_path / "out", *EXACT[route], *options)
    pruned = dict(DecodeDirectory(tmp_path / "out"))
    for (key, paths), lmwt, applied in product(expected.items(), np.arange(1, 20.1, 0.5), {0, penalty}):
        best, least = best_path(pruned[key], lmwt, applied), min(total(p, lmwt) + applied * len(p[0]) for p in paths)
        assert best.graph + best.acoustic / lmwt + applied * len(best.words) == pytest.approx(least, abs=5e-3)
    assert sum(len(all_paths(lattice)) for lattice in pruned.values()) < sum(map(len, expected.values())) / 5


@pytest.mark.parametrize("form", ["archive", "tables"])
def test_ready_nbest_lists_are_rescored(form, recipe, cli, tmp_path):
    lists, tables = tmp_path / "nbest.ark", tmp_path / "tables"
    kaldi(f"""lattice-to-nbest --n=10000 '{gunzipped(recipe.decode)}' ark:{lists}; mkdir {tables}; cd {tables}
        nbest-to-linear ark:{lists} ark,t:ali ark,t:words ark,t:lm_cost ark:ac_cost""")
    source = f"ark:{lists}" if form == "archive" else tables
    cli("rescore", recipe.lang, recipe.qlm, source, tmp_path / "out", "--lattice-beam", 1000)
    assert_decode_has(tmp_path / "out", expected_paths(recipe, tmp_path, {"qlm": 0.75}), tmp_path)


class WholeHistory(LanguageModel):
    """A symbol costs the more, the more often it has come."""

    vocabulary = Vocabulary(SYMBOLS)

    def __init__(self, dtype):
        self.dtype = dtype

    def start(self):
        return np.array([""], self.dtype)

    def costs(self, states, rows, symbols):
        return [0.3 * states[row].count(str(symbol)) for row, symbol in zip(rows, symbols, strict=True)]

    def advance(self, states, rows, symbols):
        return np.array([f"{states[row]}{symbol}" for row, symbol in zip(rows, symbols, strict=True)], self.dtype)


@pytest.mark.parametrize("dtype", [object, str])
def test_states_may_be_objects_or_of_a_type_that_widens(dtype, recipe):
    def best_costs(model, options):
        return [best_path(one).graph for _, one in Rescorer(recipe.lang, [model], options=options)(recipe.utterances)]

    model = WholeHistory(dtype)
    expected = pytest.approx(best_costs(model, Options(nbest=10**4)), abs=1e-3)
    for same in (model, Mixture([model, model], np.array([0.3, 0.7]))):
        assert best_costs(same, Options(beam=100)) == expected


def test_states_that_change_their_shape_are_refused(recipe):
    model = WholeHistory(object)
    model.advance = lambda states, rows, symbols: np.column_stack([states[rows], symbols])
    with pytest.raises(InputError, match="keep the shape"):
        list(Rescorer(recipe.lang, [model])(recipe.utterances))


def test_a_sentence_scorer_is_enough_for_nbest(recipe):
    class Length(SentenceScorer):
        vocabulary = Vocabulary(SYMBOLS)

        def sentence_costs(self, sentences):
            return 1000.0 * sentences.lengths

    for (_, before), (_, after) in zip(
        recipe.utterances,
        Rescorer(recipe.lang, [Length()], options=Options(nbest=10**4))(recipe.utterances),
        strict=True,
    ):
        assert len(best_path(after).words) == min(len(path[0]) for path in all_paths(before))
    with pytest.raises(InputError, match="needs N-best"):
        list(Rescorer(recipe.lang, [Length()])(recipe.utterances))


@ROUTES
def test_workers_change_nothing(route, recipe, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(rescorer_module, "_BATCH_ARCS", 200)
    for jobs in (1, 3):
        cli("rescore", recipe.lang, recipe.qlm, recipe.decode, f"ark:{tmp_path}/{jobs}", "--jobs", jobs, *EXACT[route])
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
    options = Options(10_000, lattice_beam=1000, jobs=3) if route == "nbest" else Options(beam=1000, jobs=3)
    write_lattices(
        tmp_path / "threads", Rescorer(recipe.lang, [recipe.qlm], options=options)(DecodeDirectory(recipe.decode))
    )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "threads").read_bytes()
    assert [key for key, _ in read_lattices(tmp_path / "3")] == [key for key, _ in recipe.utterances]


def test_workers_hold_no_pipe_open(recipe, cli, tmp_path, monkeypatch):
    """If they did, the endless input and the output's command would wait for ever once the run has failed."""
    monkeypatch.setattr(rescorer_module, "_BATCH_ARCS", 200)
    source = f"ark:while cat {recipe.root}/first_pass.ark; do :; done |"
    run = cli("rescore", recipe.lang, recipe.qlm, source, f"ark:| cat > {tmp_path}/out", "--jobs", 2, fails=True)
    assert "comes a second time" in run.err


def test_rescoring_works_in_a_pipe_and_never_imports_torch(recipe, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "kaldi_qlm",
        "rescore",
        recipe.lang,
        recipe.root / "lstm",
        "ark:-",
        "ark,t:-",
    ]
    run = subprocess.run(command, input=(recipe.root / "first_pass.ark").read_bytes(), capture_output=True, check=True)
    assert b" numba" in run.stderr and b" torch" not in run.stderr
    assert len(rows(kaldi("lattice-best-path ark:- ark,t:-", run.stdout))) == 40


@pytest.mark.parametrize("name", ["timit", "usc-phones", "punjabi-digits", "yesno"])
def test_real_lattices_get_exact_costs_and_a_search_as_good_as_nbest(name, random):
    lang = shared("timit/data/lang_test_bg" if name == "timit" else f"recipes/{name}/lang")
    decode = shared("timit/exp/tri3/decode_dev" if name == "timit" else f"recipes/{name}/decode")
    utterances, words = list(islice(DecodeDirectory(decode), 30)), read_words(lang)
    model = (
        load_model(shared("rnnlm/timit-280"))
        if name == "timit"
        else random_model("lstm", random, [s for s in words.labels if s[0] not in "<#"])
    )
    whole, listed = (dict(Rescorer(lang, [model], options=Options(nbest=n))(utterances)) for n in (None, 2000))
    for key in whole:
        ours, theirs = best_path(whole[key]), best_path(listed[key])
        assert ours.graph + ours.acoustic / 10 < theirs.graph + theirs.acoustic / 10 + 1e-3
        if ours.words == theirs.words:
            assert (ours.graph, ours.transition_ids) == (pytest.approx(theirs.graph, abs=5e-3), theirs.transition_ids)
    assert sum(one.num_arcs for one in listed.values()) < 1.5 * sum(max(one.num_arcs, 128) for _, one in utterances)


def test_mikolov_rescoring_agrees_with_kaldis_lattice_rescorer(cli, tmp_path):
    """With the full history, only Kaldi's approximate exp is left between us."""
    lang, model = shared("timit/data/lang_test_bg"), shared("rnnlm/timit-280")
    source = shared("timit/exp/tri3/decode_dev/lat.1.gz")
    kaldi(f"""set -e; cd {tmp_path}
        lattice-to-nbest --n=3 --lm-scale=10 'ark:gunzip -c {source} |' ark:- | nbest-to-lattice ark:- ark:in
        lattice-lmrescore --lm-scale=-0.75 ark:in 'fstproject --project_type=output {lang}/G.fst |' ark:- |
        lattice-lmrescore-rnnlm --lm-scale=0.75 --max-ngram-order=0 ark:{model}/unk.probs {lang}/words.txt \
            ark:- {model}/rnnlm ark:theirs""")
    cli("rescore", lang, model, tmp_path / "in", f"ark:{tmp_path}/ours")
    theirs, differences = dict(read_lattices(tmp_path / "theirs")), []
    for key, lattice in read_lattices(tmp_path / "ours"):
        costs = {tuple(path.words): path.graph for path in nbest(theirs[key], 3)}
        differences += [path.graph - costs[tuple(path.words)] for path in nbest(lattice, 3)]
    assert len(differences) == 240 and np.abs(differences).max() < 0.5 and abs(np.mean(differences)) < 0.1


def test_the_sum_over_paths_equals_enumeration(recipe, random):
    model, words = load_model(recipe.qlm), read_words(recipe.lang)
    for _ in range(8):
        lattice = ordered(random_lattice(random))
        paths = all_paths(lattice)
        costs = np.array([total(path, 5) + stepwise_cost(model, spell(path[0])) for path in paths])
        weights = np.exp(-costs) / np.exp(-costs).sum()
        result = sum_paths(lattice, model, words, lattice.costs(5))
        assert result.cost == pytest.approx(-np.logaddexp.reduce(-costs), abs=1e-4)
        beyond_floats = sum_paths(lattice, model, words, lattice.costs(5) + 2000 * (lattice.source == 0))
        assert beyond_floats.cost == pytest.approx(result.cost + 2000)
        for arc, alignment in enumerate(lattice.alignments(np.arange(lattice.num_arcs))):
            if len(alignment):
                assert result.posteriors[arc] == pytest.approx(
                    weights @ [alignment[0] in p[3] for p in paths], abs=1e-4
                )


@pytest.mark.parametrize(("binary", "compression"), [(False, 0), (False, 3), (True, 3)])
def test_an_rnnlm_with_a_compression_layer_scores_as_in_kaldi(binary, compression, recipe, random, tmp_path):
    (tmp_path / "rnnlm").write_bytes(random_rnnlm(random, binary, compression))
    sentences = {f"utt{number}": random.integers(1, 6, 4).tolist() for number in range(30)}
    write_lattices(tmp_path / "in", [(key, Hypothesis(one, 0, 0, []).as_lattice()) for key, one in sentences.items()])
    kaldi(f"cd {tmp_path}; lattice-lmrescore-rnnlm --max-ngram-order=0 {recipe.lang}/words.txt ark:in rnnlm ark:out")
    theirs = {key: best_path(lattice).graph for key, lattice in read_lattices(tmp_path / "out")}
    ours = score(load_model(tmp_path / "rnnlm"), {key: spell(one) for key, one in sentences.items()})
    assert ours == pytest.approx(theirs, abs=0.2) and np.std([*ours.values()]) > 1
