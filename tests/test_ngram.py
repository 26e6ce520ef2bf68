"""`train ngram`, against the formulas, IRSTLM and Kaldi."""

import math
import shutil
import subprocess
from collections import Counter
from functools import cache

import numpy as np
import pytest

from judge import kaldi
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.models.loading import load_model, load_old_lm
from kaldi_qlm.models.perplexity import perplexity
from kaldi_qlm.models.scoring import score
from kaldi_qlm.training.ngram import SMOOTHINGS, train_ngram
from synthetic import SYMBOLS, echo_text, write_text

EACH_SMOOTHING = pytest.mark.parametrize("smoothing", SMOOTHINGS)


def zipf_text(random, sentences):
    """Words with a long tail, which often follow from the word before."""
    text = []
    for _ in range(sentences):
        ranks = random.zipf(1.25, random.integers(1, 12))
        follows = np.where(random.random(len(ranks)) < 0.5, np.roll(ranks, 1) % 7, 0)
        text.append([f"w{rank}" for rank in (ranks + follows) % 3000])
    return text


def estimated(directory, text, order, smoothing):
    train_ngram(text, order, smoothing).save(directory / "lm.arpa.gz")
    return load_model(directory / "lm.arpa.gz")


@EACH_SMOOTHING
@pytest.mark.parametrize("order", [1, 2, 3, 7])
@pytest.mark.parametrize("source", ["phones", "words", "one line"])
def test_every_history_gives_a_distribution_without_zeros(source, order, smoothing, random, tmp_path):
    text = {"phones": echo_text(random, 400), "words": zipf_text(random, 300), "one line": [["a", "a"], []]}[source]
    model = estimated(tmp_path, text, order, smoothing)
    for sentence in [*text[:15], *(one[::-1] for one in text[:15])]:
        state = model.start()
        for number in model.vocabulary.encode(sentence):
            costs = model.next_costs(state)
            assert np.exp(-costs.astype(float)).sum() == pytest.approx(1, abs=1e-4) and costs.max() < 40
            state = model.advance(state, np.array([0]), np.array([number]))


def test_kneser_ney_follows_chen_and_goodman(random, tmp_path):
    text = zipf_text(random, 1500)
    padded = [("<s>", *sentence, "</s>") for sentence in text]
    seen = {n: Counter(one[at : at + n] for one in padded for at in range(len(one) - n + 1)) for n in (1, 2, 3)}
    counts = {3: seen[3], 2: Counter(gram[1:] for gram in seen[3]), 1: Counter(gram[1:] for gram in seen[2])}
    counts[2].update({gram: count for gram, count in seen[2].items() if gram[0] == "<s>"})
    model = estimated(tmp_path, text, 3, "kneser-ney")

    @cache
    def discounts(order):
        n = Counter(counts[order].values())
        return [0] + [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]

    def probability(gram):
        if not gram:
            return 1 / len(model.vocabulary)
        siblings = [count for other, count in counts[len(gram)].items() if other[:-1] == gram[:-1]]
        count, discount = counts[len(gram)][gram], discounts(len(gram))
        left = sum(discount[min(one, 3)] for one in siblings)
        lower = probability(gram[1:])
        return (count - discount[min(count, 3)] + left * lower) / sum(siblings) if siblings else lower

    for sentence in [*text[:4], *(one[::-1] for one in text[:4])]:
        line = ("<s>", *sentence, "</s>")
        expected = -sum(math.log(probability(line[max(end - 2, 0) : end + 1])) for end in range(1, len(line)))
        assert score(model, {"": sentence})[""] == pytest.approx(expected, abs=1e-3)


def test_good_turing_follows_katz(random, tmp_path):
    text = zipf_text(random, 6000)
    pairs = Counter(pair for one in text for pair in zip(["<s>", *one], [*one, "</s>"], strict=True))
    n, model = Counter(pairs.values()), estimated(tmp_path, text, 2, "good-turing")

    def factors(top):
        beyond = (top + 1) * n[top + 1] / n[1]
        return [((r + 1) * n[r + 1] / (r * n[r]) - beyond) / (1 - beyond) for r in range(1, top + 1)]

    kept = next(factors(top) for top in range(7, 1, -1) if all(0 < one < 1 for one in factors(top)))
    costs = model.next_costs(model.start())[0]
    for (first, word), count in pairs.items():
        if first == "<s>":
            expected = count * (kept[count - 1] if count <= len(kept) else 1) / len(text)
            assert math.exp(-costs[model.vocabulary.numbers[word]]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_witten_bell_agrees_with_irstlm(order, random, tmp_path):
    if not shutil.which("irstlm"):
        pytest.skip("IRSTLM is not installed")
    text, test = echo_text(random, 600), echo_text(random, 50)
    (tmp_path / "text").write_text("".join(f"<s> {' '.join(one)} </s>\n" for one in text), "utf-8")
    command = f"irstlm tlm -tr=text -n={order} -lm=wb -ps=no -o=theirs.arpa"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    ours, theirs = estimated(tmp_path, text, order, "witten-bell"), load_model(tmp_path / "theirs.arpa")
    assert perplexity(ours, test).perplexity == pytest.approx(perplexity(theirs, test).perplexity, rel=0.005)


@EACH_SMOOTHING
def test_kaldi_makes_a_grammar_of_it(smoothing, recipe, cli, random, tmp_path):
    """The text lacks one word of words.txt, which the grammar must accept all the same."""
    sentences = [[word for word in sentence if word != "d"] for sentence in echo_text(random, 200)]
    text, arpa, words = (
        write_text(tmp_path / "text", sentences),
        tmp_path / "new" / "lm.arpa",
        recipe.lang / "words.txt",
    )
    assert (
        "dev perplexity"
        in cli("train", "ngram", text, arpa, "--smoothing", smoothing, "--words", words, "--dev", text).out
    )
    log = kaldi(f"arpa2fst --disambig-symbol=#0 --read-symbol-table={words} {arpa} {tmp_path}/G.fst 2>&1")
    assert "WARNING" not in log
    trials = {str(key): random.choice(SYMBOLS, 6).tolist() for key in range(30)}
    grammar = load_old_lm(tmp_path / "G.fst", read_words(recipe.lang), phi=True)
    assert score(grammar, trials) == pytest.approx(score(load_model(arpa), trials), abs=1e-3)


def test_options_of_the_other_kinds_are_refused(cli, recipe, tmp_path):
    assert (
        "--size is no option of ngram"
        in cli("train", "ngram", recipe.text, tmp_path / "m", "--size", 3, fails=True).err
    )
    assert (
        "--order is no option of lstm"
        in cli("train", "lstm", recipe.text, tmp_path / "m", "--order", 3, fails=True).err
    )
    text = write_text(tmp_path / "text", [["a"]])
    assert "overwrite the input" in cli("train", "ngram", text, text, fails=True).err
    assert "is one file" in cli("train", "ngram", recipe.text, tmp_path, fails=True).err
