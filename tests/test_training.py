import json
import math
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from judge import kaldi, shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.lattice import best_path
from kaldi_qlm.models.loading import load_model
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.scoring import score
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.rescoring.rescorer import Rescorer
from kaldi_qlm.rescoring.weighting import Weighting
from kaldi_qlm.training.checkpoint import Checkpoint
from kaldi_qlm.training.corpus import Corpus, encode_dev, split
from kaldi_qlm.training.heads import Head
from kaldi_qlm.training.lexicon import choose_vocabulary
from kaldi_qlm.training.ngram import train_ngram
from kaldi_qlm.training.products import Products
from kaldi_qlm.training.qlm import DirectQlm
from kaldi_qlm.training.settings import settings_for
from kaldi_qlm.training.spool import TextSpool
from kaldi_qlm.training.train import _network, train
from synthetic import echo_text, write_text

NETWORKS = {
    "qlm": {"size": 12},
    "qlm unitary": {"form": "unitary", "size": 6},
    "qlm paper": {"form": "paper", "size": 6},
    "qlm povm": {"form": "povm", "size": 3},
    "lstm": {"size": 48},
    "lstm deep": {"size": 32, "layers": 2, "softmaxes": 2, "learning_rate": 0.02},
    "rnn": {"size": 48},
    "rnn backwards": {"size": 48, "backwards": True},
    "tslm": {"size": 48},
}
EACH_NETWORK = pytest.mark.parametrize("name", NETWORKS)


def trained(name, text, dev=None, **changes):
    return train(name.split()[0], text, dev, **NETWORKS[name] | changes)


def prepare(text, dev_text, random):
    spool = TextSpool(text)
    vocabulary = choose_vocabulary(spool.counts)
    return vocabulary, *split(spool.encoded(vocabulary), dev_text and encode_dev(dev_text, vocabulary), random)


def readings(random, prompts, times):
    """Each prompt several times, with a tenth of its symbols changed in each."""
    return [
        [str(random.integers(40) if random.random() < 0.1 else symbol) for symbol in prompt]
        for prompt in prompts
        for _ in range(times)
    ]


@EACH_NETWORK
def test_models_learn_more_than_a_bigram_and_score_as_they_trained(name, random):
    text, dev = echo_text(random, 500), echo_text(random, 80)
    training = trained(name, text, dev, epochs=12)
    result = perplexity(training.model, dev).perplexity
    assert result == pytest.approx(math.exp(training.best.dev_loss), rel=1e-4)
    # A bigram can reach about 5.7 here, and the source itself 2.6.
    assert result < 3.2


@EACH_NETWORK
def test_a_seed_fixes_the_model(name, random):
    text = echo_text(random, 60)
    first, again, other = (trained(name, text, seed=seed, size=4, epochs=1).model.weights for seed in (1, 1, 2))
    assert all(np.array_equal(first[part], again[part]) for part in first)
    assert not any(np.array_equal(first[part], other[part]) for part in first if part not in ("start", "sectors"))


@EACH_NETWORK
def test_a_run_that_is_cut_short_goes_on_to_the_same_model(name, random, tmp_path, monkeypatch):
    class Interrupter:
        def step(self, epoch, share_done):
            steps.append(epoch)
            if epoch == 2 and share_done >= 0.5 and not checkpoint_seen:
                raise KeyboardInterrupt

        def epoch(self, epoch):
            pass

    monkeypatch.setattr(Checkpoint, "SECONDS_BETWEEN", 0)
    text, path, steps, checkpoint_seen = echo_text(random, 60), tmp_path / "checkpoint", [], False
    options = {"size": 4, "epochs": 3, "checkpoint": path, "observer": Interrupter()}
    with pytest.raises(KeyboardInterrupt):
        trained(name, text, **options)
    with pytest.raises(InputError, match="another text or other settings"):
        trained(name, text[1:], **options)
    steps, checkpoint_seen = [], True
    resumed, whole = trained(name, text, **options), trained(name, text, size=4, epochs=3)
    assert steps.count(1) == 0 < steps.count(2) < steps.count(3)
    assert [one.training_loss for one in resumed.history] == pytest.approx([one.training_loss for one in whole.history])
    for part, array in whole.model.weights.items():
        np.testing.assert_allclose(resumed.model.weights[part], array, atol=1e-5)
    resumed.save(tmp_path / "model")
    assert not path.exists()


@pytest.mark.parametrize("name", ["qlm", "qlm unitary", "qlm povm", "rnn"])
def test_a_teacher_makes_up_for_a_short_text(name, random):
    text, dev = echo_text(random, 25), echo_text(random, 80)
    teacher = trained("qlm", echo_text(random, 500), dev, epochs=8).model
    alone, taught = (
        trained(name, text, dev, epochs=8, teachers=teachers, teacher_text=20 * len(teachers))
        for teachers in ([], [teacher])
    )
    assert taught.best.dev_loss < alone.best.dev_loss - 0.05


@pytest.mark.parametrize("name", ["qlm", "lstm deep"])
def test_targets_give_the_expected_cost_of_the_symbols(name, random):
    vocabulary, corpus, _ = prepare(echo_text(random, 30), None, random)
    settings = settings_for(name.split()[0], 6, **NETWORKS[name])
    network, batch = _network(name.split()[0], vocabulary, corpus, settings, None).eval(), corpus.batch(np.arange(20))
    batch.weights[:] = random.uniform(0.2, 2, 20)
    certain = np.eye(len(vocabulary), dtype=np.float32)[batch.symbols[:, 1:][batch.predicted()]]
    torch.testing.assert_close(
        network.total_cost(replace(batch, targets=certain)), network.total_cost(batch), rtol=1e-4, atol=0
    )


@EACH_NETWORK
def test_a_step_keeps_to_its_device(name, random):
    """torch's meta device has no data, but refuses tensors of the CPU as a GPU would."""
    vocabulary, corpus, _ = prepare(echo_text(random, 30), None, random)
    changes = {key: value for key, value in NETWORKS[name].items() if key != "backwards"}
    network = _network(name.split()[0], vocabulary, corpus, settings_for(name.split()[0], 6, **changes), None).to(
        "meta"
    )
    network(corpus.batch(np.arange(3))).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_products_in_place_have_autograds_gradients(dtype):
    matrices, start = torch.randn(7, 5, 5, dtype=dtype).requires_grad_(), torch.randn(9, 3, 5, dtype=dtype)
    steps, results = torch.randint(7, (4, 9)), []
    for product in (Products(matrices), lambda which, vectors: vectors @ matrices[which]):
        state = start.requires_grad_()
        for which in steps:
            state = product(which, state) / 2
        results.append([state, *torch.autograd.grad(state.abs().sum(), [matrices, start])])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["lstm", "rnn", "tslm"])
def test_a_carried_state_knows_the_sentence_before(name, random):
    """Each sentence is one symbol, mostly that of the sentence before."""
    symbols = np.cumsum(random.random(9000) < 0.1) % 5
    text, dev = ([[str(symbol)] for symbol in part] for part in (symbols[:8000], symbols[8000:]))
    training = trained(name, text, dev, carry_state=True, epochs=6, learning_rate=0.02)
    carried, afresh = (perplexity(training.model, dev, carry_state=carry).perplexity for carry in (True, False))
    assert carried == pytest.approx(math.exp(training.best.dev_loss), rel=0.02)
    assert carried < 1.4 and afresh == pytest.approx(5**0.5, rel=0.1)


def test_stretches_cover_the_running_text_once():
    corpus = Corpus(Ragged.from_rows([[1, 2, 3], [9], [], [4, 5], [6, 7, 8]]), np.ones(5), np.array([0, 2, 3, 4]))
    first, second = corpus.stretches(2, 2)
    assert first.symbols.tolist() == [[0, 1, 2, 3], [4, 5, 0, 6]] and not first.goes_on.any()
    assert second.symbols.tolist() == [[3, 0, 0, 4], [6, 7, 8, 0]] and second.goes_on.all()


def test_the_sampled_softmax_is_right_on_average():
    counts = 1e5 / torch.arange(1, 6001)
    head, hidden, symbols = Head(counts, 8, 1), torch.randn(50, 8), torch.randint(6000, (50,))
    with torch.no_grad():
        estimates = torch.stack([head.costs(hidden, symbols, 0) for _ in range(200)])
        exact = head.eval().costs(hidden, symbols, 0)
    assert estimates.std(0).min() > 1e-4
    torch.testing.assert_close(estimates.mean(0), exact, rtol=0, atol=0.01)


def test_empty_sentences_are_never_held_out(random):
    corpus, dev = split(Ragged.from_rows([[1, 2], *[[]] * 30, [3]]), None, random)
    assert len(dev.values) and len(corpus.members) == 31


def test_the_unknown_symbol_is_shared_by_counts():
    counts = {"a": 90, "b": 50, "c": 7, "d": 2, "x": 1}
    vocabulary = choose_vocabulary(counts, ["<eps>", "!SIL", "<UNK>", "a", "b", "c", "d", "e", "#0"], limit=2)
    assert vocabulary.symbols == ["</s>", "<UNK>", "a", "b"]
    shares = [math.exp(-vocabulary.extra_cost(word)) for word in "cdxe"]
    assert shares == pytest.approx(np.array([7.5, 2.5, 1.5, 0.5]) / 12)
    assert choose_vocabulary(counts).unknown is None
    assert choose_vocabulary(counts, "abcdex", keep_rare=True).symbols[1:] == [*"abcdex"]
    with pytest.raises(InputError, match="case"):
        choose_vocabulary(counts, "ABCD")


@pytest.mark.parametrize("kind", ["qlm", "tslm"])
def test_words_get_a_model_that_scores_any_word(kind, cli, random, tmp_path):
    sentences = [[f"w{rank}" for rank in random.zipf(1.3, 8) % 5000] for _ in range(500)]
    text, model = write_text(tmp_path / "text", sentences), tmp_path / "model"
    run = cli("train", kind, text, model, "--size", 8, "--epochs", 1)
    assert ("POVM" in run.err) == (kind == "qlm")
    once = sum(count == 1 for count in Counter(word for sentence in sentences for word in sentence).values())
    costs = score(load_model(model), {"new": ["w1", "never"], "all": ["w1", "<unk>"]})
    assert costs["new"] - costs["all"] == pytest.approx(math.log(once))
    assert len(cli("sample", model, "--count", 3).out.splitlines()) == 3


def test_training_stops_early_and_keeps_the_best_epoch(random):
    dev = echo_text(random, 40)
    training = train("qlm", echo_text(random, 12), dev, size=8, epochs=200, patience=2)
    assert training.best.number < len(training.history) < 200
    assert perplexity(training.model, dev).perplexity == pytest.approx(math.exp(training.best.dev_loss), rel=1e-4)


def test_a_small_network_gets_less_dropout_unless_told():
    dropouts = [
        settings_for("lstm", **changes).dropout for changes in ({"size": 128}, {"size": 128, "dropout": 0.5}, {})
    ]
    assert dropouts == [0.15, 0.5, 0.6]


@pytest.mark.parametrize("has_targets", [False, True])
def test_the_hand_written_gradient_equals_autograd(has_targets, random):
    vocabulary, corpus, _ = prepare(echo_text(random, 30), None, random)
    batch = corpus.batch(np.arange(20))
    batch.weights[:] = random.uniform(0.2, 2, 20)
    if has_targets:
        batch = replace(batch, targets=random.dirichlet(np.ones(6), batch.lengths.sum()).astype(np.float32))
    network = DirectQlm(len(vocabulary), settings_for("qlm", 6, size=5))
    torch.nn.init.normal_(network.gain, std=0.5)
    ours, expected = (
        [cost.detach(), *torch.autograd.grad(cost / 3, [*network.parameters()])]
        for cost in (network.total_cost(batch), network.total_cost_by_autograd(batch))
    )
    torch.testing.assert_close(ours, expected, rtol=2e-3, atol=2e-3)


def test_repeated_prompts_count_once_and_are_held_out_together(random):
    text = readings(random, random.integers(40, size=(60, 40)), 5) + readings(
        random, random.integers(40, size=(90, 40)), 1
    )
    _, corpus, _ = prepare(text, readings(random, random.integers(40, size=(20, 40)), 1), random)
    assert corpus.weights[:300].mean() / corpus.weights[300:].mean() == pytest.approx(1 / 5, rel=0.05)
    _, corpus, held_out = prepare(text[:300], None, random)
    assert len(held_out) == 25 and len(corpus.members) == 275


def test_natural_repeats_keep_their_weight(random):
    prompts = random.integers(40, size=(30, 40))
    commands = readings(random, prompts[:10], 9) + readings(random, prompts[10:], 1)
    digits = [[*map(str, random.integers(4, size=15))] for _ in range(200)]
    short = [["yes"]] * 50 + readings(random, prompts, 1)
    for text, dev in ((commands, readings(random, prompts, 1)), (digits, None), (short, None)):
        assert (prepare(text, dev, random)[1].weights == 1).all()


def test_timits_prompts_are_found(random):
    text, dev = (read_transcripts(shared(f"timit/data/{name}/text")) for name in ("train", "dev"))
    weights = prepare([*text.values()], [*dev.values()], random)[1].weights
    assert weights.sum() / weights.max() == pytest.approx(len({key.split("_")[1] for key in text}), abs=5)


@pytest.mark.parametrize(
    ("kind", "text", "changes", "message"),
    [
        ("gru", [["a"]] * 5, {}, "choose from"),
        ("qlm", [["a"]], {}, "too few"),
        ("qlm", [[str(word)] for word in range(999)] * 2, {"form": "direct"}, "too many"),
        ("qlm", [["a", "b"]] * 50, {"learning_rate": 1e35}, "diverged"),
        ("lstm", [["a"]] * 5, {"size": 0}, "above 0"),
    ],
)
def test_what_cannot_be_trained_says_why(kind, text, changes, message):
    with pytest.raises(InputError, match=message):
        train(kind, text, **changes)


def test_the_commands_train_then_score(cli, random, tmp_path):
    text, model = write_text(tmp_path / "text", echo_text(random, 80)), tmp_path / "new" / "model"
    run = cli("train", "qlm", text, model, "--size", 4, "--epochs", 2)
    assert "held-out perplexity" in run.out and "epoch  2" in run.err
    assert (model / "learning-curve.png").read_bytes().startswith(b"\x89PNG")
    result = json.loads(cli("ppl", model, text, "--json").out)
    costs = dict(map(str.split, cli("score", model, text).out.splitlines()))
    assert [*costs] == [*read_transcripts(text)]
    assert math.exp(sum(map(float, costs.values())) / (result["tokens"] + 80)) == pytest.approx(result["perplexity"])
    message = cli("score", model, write_text(tmp_path / "other", [["a"], ["A"]]), fails=True).err
    assert "other: utterance utt001: the model lacks the symbol 'A'; it has 'a'" in message


def graph_cost(lattice, labels):
    """Of the one path with these labels in a deterministic lattice."""
    state, cost = lattice.start, 0.0
    for label in [*labels, -1]:
        (arc,) = np.flatnonzero((lattice.source == state) & (lattice.label == label))
        state, cost = lattice.target[arc], cost + lattice.graph[arc]
    return cost


@pytest.mark.parametrize(
    "name", ["qlm", "qlm unitary", "qlm paper", "qlm povm", "lstm deep", "rnn backwards", "tslm", "ngram"]
)
@pytest.mark.parametrize("source", ["usc-phones", "punjabi-digits", "yesno"])
def test_other_peoples_recipes_are_rescored_with_every_kind_of_model(source, name, tmp_path):
    """Kaldi takes the old LM out of the best path, and the model's own score of its words must be what is left."""
    root = shared(f"recipes/{source}")
    text, words = [*read_transcripts(root / "train.txt").values()][:300], read_words(root / "lang")
    if name == "ngram":
        train_ngram(text, words=words.labels).save(tmp_path / "model")
    else:
        trained(name, text, size=2, epochs=1, words=words.labels).save(tmp_path / "model")
    model, utterances = load_model(tmp_path / "model"), [*islice(DecodeDirectory(root / "decode"), 8)]
    write_lattices(tmp_path / "in", utterances)
    grammar = f"fstproject --project_type=output {root}/lang/G.fst |"
    kaldi(f"lattice-lmrescore --lm-scale=-1 ark:{tmp_path}/in '{grammar}' ark:{tmp_path}/without")
    without = dict(read_lattices(tmp_path / "without"))
    for key, lattice in Rescorer(root / "lang", [model], Weighting((1.0,)))(utterances):
        best = best_path(lattice)
        expected = graph_cost(without[key], best.words) + score(model, {key: words.spell(best.words)})[key]
        assert best.graph == pytest.approx(expected, abs=0.02)
