import json
import math

import numpy as np
import pytest
import torch

from judge import shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.transcripts import read_transcripts
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.training.corpus import prepare
from kaldi_qlm.training.qlm import DirectQlm
from kaldi_qlm.training.settings import settings_for
from kaldi_qlm.training.train import train
from synthetic import echo_text, write_text

KINDS = pytest.mark.parametrize("kind", ["qlm", "lstm", "rnn"])


def readings(random, prompts, times):
    """Each prompt several times, with a tenth of its symbols changed in each."""
    return [
        [str(random.integers(40) if random.random() < 0.1 else symbol) for symbol in prompt]
        for prompt in prompts
        for _ in range(times)
    ]


@KINDS
def test_models_learn_more_than_a_bigram_and_score_as_they_trained(kind, random):
    text, dev = echo_text(random, 500), echo_text(random, 80)
    training = train(kind, text, dev, size=12 if kind == "qlm" else 48, epochs=12)
    result = perplexity(training.model, dev).perplexity
    assert result == pytest.approx(math.exp(training.best.dev_loss), rel=1e-4)
    # A bigram can reach about 5.7 here, and the source itself 2.6.
    assert result < 3.2


@KINDS
def test_a_seed_fixes_the_model(kind, random):
    text = echo_text(random, 60)
    first, again, other = (train(kind, text, seed=seed, size=4, epochs=1).model.weights for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not any(np.array_equal(first[name], other[name]) for name in first)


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


def test_the_hand_written_gradient_equals_autograd(random):
    vocabulary, corpus, _ = prepare(echo_text(random, 30), None, random)
    batch = corpus.batch(np.arange(20))
    batch.weights[:] = random.uniform(0.2, 2, 20)
    network = DirectQlm(len(vocabulary), settings_for("qlm", size=5))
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
    assert len(held_out) == 25 and len(corpus.sentences) == 275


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
        ("qlm", [[str(word)] for word in range(999)], {}, "too many"),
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
