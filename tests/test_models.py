"""One suite that every model must pass, then what is particular to each."""

import json
import math
from itertools import pairwise, product

import numpy as np
import pytest

from judge import shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.scoring import score
from kaldi_qlm.models.store import save_model
from synthetic import SYMBOLS, arpa_cost, qlm_of, random_model, random_trigram, random_unitary, stepwise_cost

TRAINED = ["qlm", "lstm", "rnn"]


@pytest.fixture(params=[*TRAINED, "h8_c1.txt", "h12_c5.bin", "h8_c5_direct4k_o3.txt"])
def model(request, random):
    kind = request.param
    return random_model(kind, random) if kind in TRAINED else load_model(shared(f"rnnlm/small/{kind}"))


def sentences_for(model, random, count=40):
    symbols = model.vocabulary.symbols[1:]
    return {str(key): random.choice(symbols, random.integers(9)).tolist() for key in range(count)}


def test_next_symbol_probabilities_sum_to_one(model, random):
    size, states = len(model.vocabulary), model.start()
    for _ in range(6):
        states = model.advance(states, random.integers(len(states), size=700), random.integers(1, size, 700))
        costs = model.costs(states, np.tile(np.arange(700), size), np.repeat(np.arange(size), 700))
        np.testing.assert_allclose(np.exp(-costs).reshape(size, 700).sum(axis=0), 1, atol=1e-4)


def test_shared_work_changes_no_score(model, random):
    sentences = sentences_for(model, random)
    assert score(model, sentences) == pytest.approx(
        {key: stepwise_cost(model, s) for key, s in sentences.items()}, abs=1e-3
    )


def test_long_sentences_do_not_underflow(model, random):
    sentence = random.choice(model.vocabulary.symbols[1:], 600).tolist()
    assert 300 < score(model, {"long": sentence})["long"] == pytest.approx(stepwise_cost(model, sentence), rel=1e-5)


def test_the_three_perplexities_follow_their_definitions(model, random):
    sentences = [*sentences_for(model, random, 12).values()]
    tokens, with_end, without_end = sum(map(len, sentences)), sum(stepwise_cost(model, s) for s in sentences), 0.0
    everything = np.arange(len(model.vocabulary))
    for sentence in sentences:
        state = model.start()
        for number in model.vocabulary.encode(sentence):
            probabilities = np.exp(-model.costs(state, everything * 0, everything).astype(float))
            without_end -= math.log(probabilities[number] / probabilities[1:].sum())
            state = model.advance(state, np.array([0]), np.array([number]))
    result = perplexity(model, sentences)
    assert (result.tokens, result.oovs) == (tokens, 0)
    assert result.perplexity == pytest.approx(math.exp(with_end / (tokens + 12)), rel=1e-4)
    assert result.perplexity_end_uncounted == pytest.approx(math.exp(with_end / tokens), rel=1e-4)
    assert result.perplexity_without_end == pytest.approx(math.exp(without_end / tokens), rel=1e-3)


def test_perplexity_counts_and_skips_what_the_model_lacks(random):
    model = random_model("rnn", random)
    result = perplexity(model, [["a", "x", "b"]])
    assert (result.tokens, result.oovs, result.perplexity) == (3, 1, perplexity(model, [["a", "b"]]).perplexity)
    with pytest.raises(InputError, match="lacks most symbols"):
        perplexity(model, [["a", "B", "C"]])


def test_the_qlm_equals_equation_1_of_the_paper(random):
    """Full DN x DN density matrices, projectors and unitaries, with the boundary as the first symbol."""
    n, d = len(SYMBOLS) + 1, 3
    unitaries = [random_unitary(random, d * n) for _ in range(2)]
    codes = [code for code in product((-1, 0, 1), repeat=2) if any(code)][:n]
    evolutions = [np.linalg.multi_dot([*map(np.linalg.matrix_power, unitaries, code)]) for code in codes]
    projectors = [np.kron(np.eye(d), np.diag(np.arange(n) == w)) for w in range(n)]
    blocks = np.array([[evolutions[v][v::n, w::n] for w in range(n)] for v in range(n)])
    model = qlm_of(blocks, np.eye(d) / np.sqrt(d) + 0j)

    for sentence in sentences_for(model, random).values():
        density = projectors[0] / d
        for last, symbol in pairwise([0, *model.vocabulary.encode(sentence), 0]):
            density = projectors[symbol] @ evolutions[last].conj().T @ density @ evolutions[last] @ projectors[symbol]
        assert score(model, {"": sentence})[""] == pytest.approx(-math.log(np.trace(density).real), abs=1e-3)


def test_the_qlm_shares_both_ends_and_stays_exact(random, monkeypatch):
    model, steps = random_model("qlm", random), []
    step = model.step
    monkeypatch.setattr(model, "step", lambda *given: steps.append(len(given[1])) or step(*given))
    fronts, backs = ([random.choice(SYMBOLS, random.integers(6, 10)).tolist() for _ in range(15)] for _ in range(2))
    sentences = {str(key): front + back for key, (front, back) in enumerate(product(fronts, backs))}
    costs = score(model, sentences)
    # The prefix tree alone has a node for nearly each symbol of each sentence's back.
    assert sum(steps) < 0.4 * 15 * sum(map(len, backs))
    assert costs == pytest.approx({key: stepwise_cost(model, s) for key, s in sentences.items()}, abs=1e-3)


def test_arpa_files_follow_the_arpa_rule(random, tmp_path):
    text = random_trigram(random)
    (tmp_path / "lm").write_text("written by some tool\n" + text.replace("\t", " ").replace("\n", "\r\n"), "utf-8")
    model = load_model(tmp_path / "lm")
    sentences = sentences_for(model, random, 200)
    assert score(model, sentences) == pytest.approx({key: arpa_cost(text, s) for key, s in sentences.items()}, abs=1e-3)
    (tmp_path / "lm").write_text(text[: text.index("\\3-grams")], "utf-8")
    with pytest.raises(InputError, match="cut off"):
        load_model(tmp_path / "lm")


def test_the_recipes_bigram_has_its_known_perplexities():
    model = load_model(shared("timit/data/local/nist_lm/lm_phone_bg.arpa.gz"))
    result = perplexity(model, read_transcripts(shared("timit/data/test/text")).values())
    found = result.tokens, result.perplexity, result.perplexity_end_uncounted, result.perplexity_without_end
    assert found == pytest.approx((7215, 14.41, 15.48, 14.85), abs=0.005)


def test_mikolov_models_give_the_tools_costs():
    sentences = read_transcripts(shared("rnnlm/sentences.txt"))
    expected = {}
    for name, key, *_, exact in map(str.split, shared("rnnlm/costs.tsv").read_text().splitlines()[1:]):
        expected.setdefault(name, {})[key] = float(exact)
    assert len(expected) >= 6
    for name, costs in expected.items():
        model = load_model(shared("rnnlm/timit-280" if "280" in name else f"rnnlm/small/{name}"))
        assert score(model, sentences) == pytest.approx(costs, abs=2e-3), name


def test_mikolov_unknown_words_take_their_share(tmp_path):
    (tmp_path / "rnnlm").write_bytes(shared("rnnlm/small/h12_c5.txt").read_bytes().replace(b"\tzh\t", b"\t<RNN_UNK>\t"))
    (tmp_path / "unk.probs").write_text("listed 0.25\n")
    costs = score(load_model(tmp_path), {word: ["sil", word] for word in ("<RNN_UNK>", "listed", "unlisted")})
    assert costs["listed"] - costs["<RNN_UNK>"] == pytest.approx(-math.log(0.25))
    assert costs["unlisted"] - costs["<RNN_UNK>"] == pytest.approx(-math.log(1e-7))


@pytest.mark.parametrize(
    ("file", "name"), [("final.raw", "nnet3"), ("rnnlm.nnet", "faster-rnnlm"), ("x", "not a model")]
)
def test_other_toolkits_are_refused_by_name(file, name, tmp_path):
    (tmp_path / file).touch()
    with pytest.raises(InputError, match=name):
        load_model(tmp_path)


@pytest.mark.parametrize("kind", TRAINED)
def test_saved_models_come_back_whole(kind, random, tmp_path):
    model = random_model(kind, random)
    save_model(tmp_path, model)
    sentences = sentences_for(model, random)
    assert score(load_model(tmp_path), sentences) == score(model, sentences)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "upgrade"), ({"symbols": ["a"]}, "shape"), ({"kind": "rnn"}, "lack")],
)
def test_a_description_that_does_not_fit_is_refused(change, message, random, tmp_path):
    save_model(tmp_path, random_model("qlm", random))
    description = tmp_path / "model.json"
    description.write_text(json.dumps(json.loads(description.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)
