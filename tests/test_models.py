"""One suite that every model must pass, then what is particular to each."""

import json
import math
from collections import Counter
from functools import reduce
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
import torch

from judge import rows, shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.models.devices import CPU, TorchDevice
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.mixture import Mixture
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.sampling import sample
from kaldi_qlm.models.scoring import score
from kaldi_qlm.models.store import save_model
from synthetic import SYMBOLS, arpa_cost, qlm_of, random_model, random_trigram, random_unitary, stepwise_cost

TRAINED = ["qlm", "lstm", "rnn", "tslm", "povm", "lstm-deep", "tslm-deep", "qlm-backwards"]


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
    np.testing.assert_allclose(np.exp(-model.next_costs(states)), np.exp(-costs).reshape(size, 700).T, atol=1e-5)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torch_gives_numpys_answers(model, place, random, monkeypatch):
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    sentences = sentences_for(model, random, 300)
    expected, following = score(model, sentences), model.next_costs(model.start())
    monkeypatch.setattr(TorchDevice, "_most_rows", 40)
    model.move_to(TorchDevice(place))
    assert score(model, sentences) == pytest.approx(expected, abs=2e-3)
    np.testing.assert_allclose(model.next_costs(model.start()), following, atol=1e-3)


def test_no_array_of_the_host_meets_one_of_the_device(model, random):
    """torch's meta device has no data, but refuses such a mix as a GPU would."""

    class Elsewhere(TorchDevice):
        def get(self, array):
            assert array.is_meta
            fetched.append(array)
            return torch.ones(array.shape, dtype=array.dtype).numpy()

    fetched = []
    model.move_to(Elsewhere("meta"))
    score(model, sentences_for(model, random, 5))
    model.next_costs(model.start())
    assert fetched


def test_samples_follow_the_model(model):
    drawn = Counter(map(tuple, sample(model, 6000, seed=1, longest=40)))
    for sentence, count in drawn.most_common(4):
        expected = 6000 * math.exp(-stepwise_cost(model, sentence))
        assert abs(count - expected) < 4 * expected**0.5 + 4
    assert max(map(len, drawn)) <= 40


def test_an_interpolation_is_the_weighted_sum_at_each_symbol(random):
    models = [random_model(kind, random) for kind in ("qlm", "povm", "lstm")]
    models[2] = random_model("lstm", random, SYMBOLS[::-1])
    sentence, weights, expected = ["a", "é", "b", "b"], [0.5, 0.2, 0.3], 0.0
    for length, symbol in enumerate([*sentence, "</s>"]):
        chances = []
        for model in models:
            state, row = model.start(), np.array([0])
            for number in model.vocabulary.encode(sentence[:length]):
                state = model.advance(state, row, np.array([number]))
            chances.append(math.exp(-model.costs(state, row, np.array([model.vocabulary.numbers[symbol]]))[0]))
        expected -= math.log(np.dot(weights, chances))
    assert score(Mixture(models, weights), {"": sentence})[""] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="sum 1"):
        Mixture(models, [0.5, 0.5, 0.5])
    with pytest.raises(InputError, match="one direction"):
        Mixture([models[0], random_model("rnn-backwards", random)])


def test_the_tslm_is_an_inner_product_with_a_tensor(random):
    """The logits behind n symbols are <T, x1 ⊗ … ⊗ xn>, where each x has a 1 added for the biases."""
    model, numbers = random_model("tslm", random, size=3), [0, 2, 5, 1]
    weights = {name: array.astype(float) for name, array in model.weights.items()}
    factors = np.column_stack([weights["input"], weights["bias"]])
    tensor, ones = np.zeros(3), np.ones(())
    for _ in numbers:
        carried = tensor @ weights["recurrent"].T + np.multiply.outer(ones, weights["recurrent_bias"])
        tensor, ones = np.einsum("...r,rd->...dr", carried, factors), np.multiply.outer(ones, [0, 0, 0, 1])
    assert tensor.shape == (4, 4, 4, 4, 3)
    sentence = reduce(np.multiply.outer, [np.append(weights["embedding"][number], 1) for number in numbers])
    logits = np.tensordot(sentence, tensor @ weights["output"].T, 4) + weights["output_bias"]
    state = model.start()
    for number in numbers[1:]:
        state = model.advance(state, np.array([0]), np.array([number]))
    np.testing.assert_allclose(model.next_costs(state)[0], np.logaddexp.reduce(logits) - logits, atol=1e-5)


def test_the_povm_qlm_is_a_quantum_instrument(random):
    """With whole isometries, effects and a partial trace on ancilla ⊗ system, which has two sectors of two."""
    model, sentence = random_model("povm", random, size=3), random.choice(SYMBOLS, 7).tolist()
    weights = {name: array.astype(float) for name, array in model.weights.items()}
    vectors = [np.kron(np.eye(2)[int(c)], v) for c, v in zip(weights["sectors"], weights["outcomes"], strict=True)]
    np.testing.assert_allclose(sum(np.outer(v, v) for v in vectors), np.eye(4), atol=1e-6)
    record, density = [0, 0], None
    for word in [*model.vocabulary.encode(sentence), 0]:
        h = np.append(np.tanh(np.tensordot(weights["embedding"][record], weights["mixer"]) + weights["mixer_bias"]), 1)
        gate, reset = (1 + np.tanh(h @ weights["gate"])) / 2, h @ weights["reset"]
        fresh, turn = np.outer(reset, reset) / (reset @ reset), weights["rotation"]
        density = fresh if density is None else (1 - gate) * turn.T @ density @ turn + gate * density.trace() * fresh
        shares, parts = (
            np.exp(np.tensordot(h, weights["shares"], 1)),
            np.einsum("f,cfdp->dcp", h, weights["directions"]),
        )
        parts *= (shares / shares.sum(1, keepdims=True))[..., None] ** 0.5 / np.linalg.norm(
            parts, axis=2, keepdims=True
        )
        isometry = np.column_stack([np.kron(k, psi.ravel()) for k, psi in zip(np.eye(3), parts, strict=True)])
        np.testing.assert_allclose(isometry.T @ isometry, np.eye(3), atol=1e-6)
        joint = isometry @ density @ isometry.T @ np.kron(np.eye(3), np.outer(vectors[word], vectors[word]))
        record, density = [word, record[0]], joint.reshape(3, 4, 3, 4).trace(axis1=1, axis2=3)
    assert score(model, {"": sentence})[""] == pytest.approx(-math.log(density.trace()), abs=1e-4)


def test_a_large_vocabulary_changes_no_step(random, monkeypatch):
    model, sentence = random_model("lstm-deep", random), random.choice(SYMBOLS, 9).tolist()
    expected = stepwise_cost(model, sentence)
    monkeypatch.setattr("kaldi_qlm.models.recurrent._MOST_TABULATED", 0)
    model.move_to(CPU)
    assert stepwise_cost(model, sentence) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("costs", sorted(Path(__file__).parent.glob("format_*/*.costs")), ids=lambda path: path.stem)
def test_models_of_earlier_releases_still_open(costs):
    """Version 0.1.0 saved those of format 1 and printed their costs; 0.2.0 did so for format 2."""
    expected = {key: float(cost) for key, (cost,) in rows(costs.read_text()).items()}
    found = score(load_model(costs.with_suffix("")), read_transcripts(costs.with_name("text")))
    assert found == pytest.approx(expected, abs=1e-4)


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
        for number in model.vocabulary.encode(sentence[:: -1 if model.reads_backwards else 1]):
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
        perplexity(model, [["a", "x", "y"]])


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
