"""QMWF-LM against the explicit tensor and literal formulas, its files, and its commands on data made here."""

import csv
import gzip
import io
import json
import os
import runpy
import shutil
import subprocess
import sys
import tracemalloc
from collections import Counter
from functools import reduce
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.answers import Question, read_questions
from kaldi_qlm.formats.embeddings import read_embeddings
from kaldi_qlm.lattice import Lattice
from kaldi_qlm.matching.amplitudes import encode, sentences_of, spelt, words_of
from kaldi_qlm.matching.density import density_scores, likeliest_densities, projectors
from kaldi_qlm.matching.metrics import quality
from kaldi_qlm.matching.ranking import answer_scores
from kaldi_qlm.matching.recipes import NBEST, WORDS
from kaldi_qlm.matching.train_answers import AnswerNetwork, train_matcher
from kaldi_qlm.matching.train_nbest import Choice, HypothesisNetwork
from kaldi_qlm.models.qmwf import WIDTHS, Qmwf, Windows
from kaldi_qlm.models.store import save_model
from kaldi_qlm.models.vocabulary import Vocabulary
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.rescoring.options import Options
from kaldi_qlm.rescoring.rescorer import Rescorer
from kaldi_qlm.rescoring.weighting import Weighting
from synthetic import SYMBOLS, all_paths, spell, write_decode, write_text


def random_ranker(draw, symbols=SYMBOLS, dimensions=3, rank=2):
    shapes = {f"filters_{width}": (width, dimensions, rank) for width in WIDTHS}
    shapes |= {"embedding": (len(symbols) + 1, dimensions), "bias": 4 * rank, "readout": 4 * rank}
    return Qmwf(Vocabulary(symbols), {name: draw(size=shape).astype(np.float32) for name, shape in shapes.items()})


def literal_cost(model, sentence):
    weights, products = model.weights, []
    for width, before in {1: 0, 2: 0, 3: 1, 5: 2}.items():
        padded = weights["embedding"][[0] * before + list(sentence) + [0] * width].astype(float)
        for one in weights[f"filters_{width}"].transpose(2, 0, 1):
            sums = [
                np.sum(padded[at : at + width] * one) + weights["bias"][len(products)] for at in range(len(sentence))
            ]
            products.append(np.prod([max(1 + (x if x > 0 else np.expm1(x)), 1e-12) for x in sums]))
    return np.log(products) @ weights["readout"]


def test_product_pooling_is_the_projection_on_the_full_tensor(random):
    """Where no filter's output is negative, a factor is linear in the window's amplitudes and a constant 1."""
    model, sentence = random_ranker(random.uniform, dimensions=2), [2, 1, 3]
    weights, t = model.weights, random.normal(size=8)
    padded = weights["embedding"][[0, 0, *sentence, 0, 0]]
    product_state = reduce(np.multiply.outer, [np.append(padded[at : at + 5], 1) for at in range(3)])
    filters = [
        np.pad(one, [(first, 5 - first - width), (0, 0)])
        for width, first in {1: 2, 2: 2, 3: 1, 5: 0}.items()
        for one in weights[f"filters_{width}"].transpose(2, 0, 1)
    ]
    factors = [np.append(one, 1 + bias) for one, bias in zip(filters, weights["bias"], strict=True)]
    tensor = sum(weight * np.einsum("a,b,c->abc", e, e, e) for weight, e in zip(t, factors, strict=True))
    assert tensor.shape == product_state.shape == (11, 11, 11)
    (logs,) = model.log_products(Ragged.from_rows([sentence]), weights["embedding"])
    assert np.exp(logs) @ t == pytest.approx(np.sum(tensor * product_state), rel=1e-4)


@pytest.mark.parametrize("spread", [1, 4], ids=["usual", "down to the floor"])
def test_costs_follow_the_literal_formula(random, spread):
    model = random_ranker(lambda size: random.normal(0, spread, size))
    sentences = [random.integers(1, 4, length).tolist() for length in (3, 0, 1, 12, 12, 2, 0)]
    expected = [literal_cost(model, sentence) for sentence in sentences]
    assert model.sentence_costs(Ragged.from_rows(sentences)) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert model.sentence_costs(Ragged.from_rows([[]])) == [0]


def test_windows_stay_apart_in_a_vocabulary_whose_keys_would_overflow():
    # With 2^16 symbols, the first of five digits falls out of 64 bits.
    windows = Windows.of(Ragged.from_rows([range(1, 2**16), [9, 2, 3, 4, 5]]))
    assert windows.symbols[windows.distinct[windows.sentences[1][2]]].tolist() == [9, 2, 3, 4, 5]


def shaken(network):
    torch.manual_seed(0)
    for parameter in network.requires_grad_(False).parameters():
        parameter.normal_(0, 0.5)
    return network.eval()


def test_the_networks_score_as_the_models_that_they_export(random):
    vocabulary, embedding = Vocabulary(["who", "is"]), random.normal(size=(3, 6)).astype(np.float32)
    question = Question("Who is she?", ["She is a poet.", "Who knows", "No"])
    network = shaken(AnswerNetwork(*encode(sentences_of([question]), vocabulary, embedding), WORDS.overridden(size=8)))
    (scores,) = answer_scores(network.model(vocabulary, embedding), [question])
    assert network.cosines([0], Ragged.from_rows([[1, 2, 3]]))[0].numpy() == pytest.approx(scores, abs=1e-5)

    network, sentences = (
        shaken(HypothesisNetwork(vocabulary, NBEST.overridden(size=1))),
        Ragged.from_rows([[1, 2], [2]]),
    )
    weights = np.exp(-network.model(vocabulary).sentence_costs(sentences) - [0, 1])
    choice = Choice(sentences, torch.tensor([0.0, 1.0]), torch.tensor([3.0, 1.0]), tokens=4)
    assert network([choice]).item() == pytest.approx(weights @ [3, 1] / weights.sum() / 4, rel=1e-4)


def test_words_are_the_same_tokenised_or_not_and_alike_when_spelt_alike():
    assert words_of("Where’s the Cafe\u0301, किताब?") == words_of("where ’ s the café , किताब ?")
    assert words_of("किताब?") == ["किताब", "?"]
    cave, caves, river = (spelt(word, 1001) for word in ("glacier", "glaciers", "mountain"))
    assert cave @ caves > 0.6 and abs(cave @ river) < 0.15


def test_the_measures_by_hand():
    labels = [[0, 1, 0, 1], [1, 0], [1, 0, 0], [0, 0], [1]]
    scores = [[4, 3, 2, 1], [5, -5], [7, 7, 7], [1, 2], [1]]
    result = quality([Question("", [], [*map(bool, some)]) for some in labels], map(np.array, scores))
    assert result.map == pytest.approx(((1 / 2 + 2 / 4) / 2 + 1 + 1 / 3) / 3)
    assert result.mrr == pytest.approx((1 / 2 + 1 + 1 / 3) / 3)
    assert (result.precision_at_1, result.questions) == (pytest.approx(1 / 3), 3)


def test_without_dependencies_the_baseline_is_the_smoothed_likelihood_of_the_question():
    (scores,) = density_scores([Question("a", ["a b a", "b c", "a"])], smoothing=2)
    assert scores == pytest.approx(
        np.log([(count + 2 * 4 / 7) / (size + 2) for count, size in [(2, 3), (0, 2), (1, 1)]])
    )


def test_the_baseline_finds_the_likeliest_density_and_rewards_words_that_stand_together():
    bag = projectors([*"abxxxxxa"], {"a": 0, "b": 1})
    assert bag == Counter({(0,): 2, (1,): 1, (2,): 5, (0, 1): 1})
    # a and b share 4 of the 9 projectors; among them the best state is a pure one, at some angle.
    angles = np.linspace(0.01, 1.5, 20_000)
    cos, sin = np.cos(angles), np.sin(angles)
    best = np.argmax(cos**4 * sin**2 * (cos + sin) ** 2)
    state = np.array([cos[best], sin[best], 0])
    expected = 4 / 9 * np.outer(state, state) + np.diag([0, 0, 5 / 9])
    assert likeliest_densities([bag], 3)[0] == pytest.approx(expected, abs=1e-3)
    ((together, apart),) = density_scores([Question("a b", ["a b x x x x", "a x x x x b"])])
    assert together > apart + 1e-3


def random_matcher(random, rank=64):
    weights = dict(random_ranker(random.normal, ["a"], dimensions=16, rank=rank).weights)
    log_t = random.normal(size=(2, len(weights.pop("readout")))).astype(np.float32)
    return Qmwf(Vocabulary(["a"]), {**weights, "log_t": log_t})


def with_peak(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["qmwf", "density"])
def test_many_answers_to_one_question_score_as_few_do_in_as_little_memory(random, kind):
    model, words = random_matcher(random), [f"w{n}" for n in range(40)]
    answers = [" ".join(random.choice(words, 12)) for _ in range(1000)]

    def scores(copies):
        # Repeating all leaves the baseline's word frequencies as they are.
        questions = [Question("w1 w2 w3 w4 w5 w6 w7 w8 w9", answers * copies)]
        questions += [Question(questions[0].text)] * (copies - 1)
        return next(answer_scores(model, questions) if kind == "qmwf" else density_scores(questions))

    (few, _), (_, peak), (many, later_peak) = (with_peak(lambda copies=copies: scores(copies)) for copies in (1, 2, 8))
    assert many == pytest.approx(np.tile(few, 8), abs=1e-5)
    assert later_peak < 1.5 * peak


def test_the_baseline_ties_answers_with_the_same_projectors():
    (scores,) = density_scores([Question("a b c", ["a b x x x x x c x", "x c x x x x x b a", "x b a x x x x x c"])])
    assert scores[0] == scores[1] == scores[2]


def test_the_baseline_takes_a_long_question_and_refuses_a_longer_one_before_any_score():
    words = [f"w{n}" for n in range(1001)]
    long = Question(" ".join(words[:200]), [" ".join(words[:200]), "x y z"])
    (scores,), peak = with_peak(lambda: [*density_scores([long])])
    assert scores[0] > scores[1] and peak < 20e6
    with pytest.raises(InputError, match="1001 different words"):
        next(density_scores([long, Question(" ".join(words), ["w1"])]))


def test_weights_that_overflow_give_no_scores(random):
    matcher, ranker = (
        Qmwf(model.vocabulary, {name: array * np.float32(1e25) for name, array in model.weights.items()})
        for model in (random_matcher(random), random_ranker(random.normal))
    )
    with pytest.raises(InputError, match="too large"):
        next(answer_scores(matcher, [Question("a", ["a a"])]))
    with pytest.raises(InputError, match="too large"):
        ranker.sentence_costs(Ragged.from_rows([[1, 2]]))


ROWS = [("Who, then?", 'He said "me"; twice, too', 1), ("Où?", "Ici", 0), ("Who, then?", '"Nobody', 0)]
QUESTIONS = [Question("Who, then?", [ROWS[0][1], ROWS[2][1]], [True, False]), Question("Où?", ["Ici"], [False])]
PLAIN = "".join(f"{question}\t{answer}\t{label}\n" for question, answer, label in ROWS)
WIKIQA = "QuestionID\tQuestion\tDocumentID\tDocumentTitle\tSentenceID\tSentence\tLabel\n" + "".join(
    f"Q{len(question)}\t{question}\tD1\tTitle\tD1-0\t{answer}\t{label}\n" for question, answer, label in ROWS
)


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue().encode()


TABLES = {
    "plain": PLAIN.encode(),
    "WikiQA": WIKIQA.encode(),
    "gzip": gzip.compress(PLAIN.encode()),
    "Windows": WIKIQA.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "joined": b"".join(f"{WIKIQA.splitlines()[0]}\n{row}\n".encode("utf-8-sig") for row in WIKIQA.splitlines()[1:]),
    "spaces, and no last newline": f"\n{PLAIN}".replace(" ", "  ").replace("\t", " \t ").rstrip().encode(),
    "labels as NumPy saves them": as_csv([(a, b, f"{c:.18e}") for a, b, c in ROWS]),
    "commas": as_csv(ROWS),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "quoted tabs": as_csv(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "reordered": as_csv([("Label", "Answer", "Question"), *((bool(c), b.replace(" ", "\n"), a) for a, b, c in ROWS)]),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_as_people_save_them(tmp_path, form):
    (tmp_path / "table").write_bytes(TABLES[form])
    assert read_questions(tmp_path / "table") == QUESTIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no questions"),
        (b"q\ta\t1\nq\tb\n", "line 2: there are 2 fields, not 3"),
        (b"q,a,1\nq,b, and c,0\n", "line 2: there are 4 fields, not 3"),
        (b"q\ta\t1\n\nq\tb\t2\n", "line 3: the label is '2'"),
        (b"q\t\t1\n", "line 1: the answer is empty"),
        (b"question,answer\nq,a\n", "line 1: the header must name exactly one column 'label'"),
        (b"qid,question,answer,label\n1,q,a,1\n1,r,b,0\n", "line 3: the ID '1'"),
        (b'q,"a,1\nq,b,0\n', "close each quote"),
        (b"q\ta\t1\nr\tb\t0\n", "both a right and a wrong"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        ("q\ta\t1\n".encode("utf-16-le"), "not UTF-8"),
        (f"A title\n{WIKIQA}".encode(), "line 2: there are rows above this header"),
        (b"question,answer,label\nq,a,1\nanswer,question,label\nb,q,0\n", "line 3: this header is not that"),
        pytest.param(b"q\t" + b"long " * 30_000 + b"\t1\n", "line 1: .*131072.*shorten", id="too long"),
    ],
)
def test_malformed_tables(tmp_path, content, message):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(InputError, match=f"table: .*{message}"):
        read_questions(tmp_path / "table")


@pytest.mark.parametrize(("header", "lacking"), [("Question,label", "answer"), ("query,answer", "question")])
def test_a_header_that_lacks_a_column_is_not_ranked(tmp_path, header, lacking):
    (tmp_path / "table").write_text(f"{header}\nq,1\n")
    with pytest.raises(InputError, match=f"line 1: the header must name exactly one column '{lacking}'"):
        read_questions(tmp_path / "table", labelled=False)


def test_a_table_without_labels_is_read_unless_its_third_column_is_text(tmp_path):
    (tmp_path / "table").write_text("q\ta\n")
    assert read_questions(tmp_path / "table", labelled=False) == [Question("q", ["a"])]
    (tmp_path / "table").write_text("17\tq\ta\n")
    with pytest.raises(InputError, match="the label is 'a'"):
        read_questions(tmp_path / "table", labelled=False)


VECTORS = {"The": [0.5, -1], "the": [3, 3], "café": [2, 0.25], "7": [1, 2], "rare": [4, 5], "wanted": [-2, 8]}
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in VECTORS.items())
RECORDS = [f"{word} ".encode() + np.array(vector, "<f4").tobytes() for word, vector in VECTORS.items()]
EMBEDDINGS = {
    "GloVe": GLOVE.encode(),
    "Windows": f"6 2\n{GLOVE}".replace("\n", " \r\n").encode("utf-8-sig"),
    "blank lines and tabs": f"\n{GLOVE}".replace("\n", "\n\n").replace(" ", "\t").rstrip().encode(),
    "carriage returns": f"6 2\n{GLOVE}".replace("\n", "\r").encode(),
    "spaces in a word": GLOVE.replace("the 3", ". . . 3").encode(),
    "binary": b"6 2\n" + b"\n".join(RECORDS) + b"\n",
    "binary without newlines, gzipped": gzip.compress(b"6 2\n" + b"".join(RECORDS)),
}


@pytest.mark.parametrize("form", EMBEDDINGS)
def test_embeddings_in_each_form(tmp_path, form):
    (tmp_path / "vectors").write_bytes(EMBEDDINGS[form])
    found = {word: vector.tolist() for word, vector in read_embeddings(tmp_path / "vectors", 4, {"wanted"}).items()}
    assert found == {"the": [0.5, -1], "café": [2, 0.25], "7": [1, 2], "wanted": [-2, 8]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no vectors"),
        (b"a,1,2\n", "line 1: a word and its numbers"),
        (GLOVE.encode("utf-16"), "neither UTF-8"),
        (b"a 1e99 2\n", "line 1: the vector is not finite"),
        (b"1 99999999999\n" + RECORDS[0], "line 1: 99999999999 dimensions"),
        (b"1 60000\n" + RECORDS[0], "word 1: the file is cut off"),
        (b"99999999999 2\n" + RECORDS[0], "promises 99999999999 words, and it has 1"),
        (b"a 1 2\nb 1\n", "line 2: the vector has 1 numbers"),
        (b"a 1 2\nb 1 2 3\n", "line 2: the vector has 3 numbers"),
        (b"a 1,5 2\n", "line 1: .*1,5"),
        (b"a 1 2\nb nan 2\n", "line 2: the vector is not finite"),
        (b"3 2\na 1 2\n", "promises 3 words"),
        (EMBEDDINGS["binary"][:-4], "word 6: the file is cut off"),
    ],
)
def test_malformed_embeddings(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InputError, match=f"vectors: .*{message}"):
        read_embeddings(tmp_path / "vectors", 10)


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    """The right answer shares no word with its question, and a wrong one does, so only learning finds it."""
    root, random = tmp_path_factory.mktemp("quiz"), np.random.default_rng(0)
    kinds, fillers = {"who": "poet", "where": "harbour", "when": "midnight"}, [f"word{n}" for n in range(30)]
    for name, count in {"train": 300, "dev": 30, "test": 30}.items():
        rows = []
        for number in range(count):
            asked = random.choice([*kinds])
            for kind, answer in kinds.items():
                words = [answer, *random.choice(fillers, 3)] + [str(number)] * (kind != asked and random.random() < 0.5)
                rows.append((f"{asked} is {number}?", " ".join(words), int(kind == asked)))
        (root / f"{name}.txt").write_bytes(as_csv(rows, delimiter="\t"))
    lines = [f"{word} {' '.join(map(str, random.normal(size=100)))}\n" for word in [*kinds, *kinds.values(), *fillers]]
    (root / "vectors").write_text("".join(lines))
    return SimpleNamespace(
        root=root, vectors=root / "vectors", **{n: root / f"{n}.txt" for n in ("train", "dev", "test")}
    )


@pytest.mark.parametrize("variant", ["words", "characters", "authors"])
def test_training_learns_what_overlap_cannot_show(cli, quiz, tmp_path, variant):
    options = {"characters": ["--characters"], "authors": ["--authors", "--embeddings", quiz.vectors]}.get(
        variant, ["--embeddings", quiz.vectors, "--dev", quiz.dev]
    )
    model = tmp_path / "model"
    cli("match", "train", quiz.train, model, *options, "--size", 32, "--epochs", 12, "--learning-rate", 0.005)
    assert json.loads(cli("match", "evaluate", model, quiz.test, "--json").out)["map"] > 0.95
    assert json.loads(cli("match", "evaluate", "density", quiz.test, "--json").out)["map"] < 0.7

    (tmp_path / "new.csv").write_text("Where is it?,A poet\nWhere is it?,The harbour\nWhere is it?,At midnight\n")
    assert cli("match", "rank", model, tmp_path / "new.csv", "--top", 1).out.split("\t")[:-1] == [
        "Where is it?",
        "The harbour",
        "1",
    ]


def test_a_seed_decides_the_model(quiz):
    questions, recipe = read_questions(quiz.dev), WORDS.overridden(size=8, epochs=2)
    first, again, other = (train_matcher(questions, None, quiz.vectors, recipe, seed).model for seed in (1, 1, 2))
    assert np.array_equal(first.weights["filters_3"], again.weights["filters_3"])
    assert not np.array_equal(first.weights["filters_3"], other.weights["filters_3"])


def test_mistakes_get_a_message(cli, quiz, tmp_path, random):
    ranker, train = random_ranker(random.normal), ["match", "train", quiz.dev, tmp_path / "model"]
    assert "--embeddings FILE" in cli(*train, fails=True).err
    (tmp_path / "foreign").write_text("ein 1 2\n")
    assert "none of the table's words" in cli(*train, "--embeddings", tmp_path / "foreign", fails=True).err
    save_model(tmp_path / "ranker", ranker)
    assert "match train" in cli("match", "rank", tmp_path / "ranker", quiz.dev, fails=True).err
    with pytest.raises(InputError, match="'filters_3' have the shape"):
        Qmwf(ranker.vocabulary, {**ranker.weights, "filters_3": np.ones((3, 4, 2), np.float32)})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--characters", "--size", 10**9], "from 1 to 16384"),
        (["--characters", "--learning-rate", 0], "above 0"),
        (["--characters", "--dev", "false |"], "failed with status 1"),
        (["--embeddings", "echo 5 2; false |"], "failed with status 1"),
        (["--embeddings", "echo ein 1 2 |", "--common-words", 0], "none of the table's words"),
    ],
)
def test_a_mistaken_training_leaves_no_model(cli, quiz, tmp_path, options, cause):
    assert cause in cli("match", "train", quiz.dev, tmp_path / "model", *options, fails=True).err
    assert not any(tmp_path.iterdir())


def test_a_model_is_not_saved_over_an_input(cli, quiz, recipe, tmp_path):
    table = shutil.copy(quiz.dev, tmp_path / "model.json")
    assert "overwrite the input" in cli("match", "train", table, tmp_path, "--characters", fails=True).err
    train = "match", "train-nbest", recipe.lang, recipe.text, recipe.decode
    assert "overwrite the input" in cli(*train, recipe.lang, fails=True).err
    assert "a decode directory" in cli(*train, shutil.copytree(recipe.decode, tmp_path / "second"), fails=True).err


def test_references_in_another_case_teach_no_ranker(cli, recipe, tmp_path):
    text = write_text(tmp_path / "text", [["A", "B"]] * len(recipe.utterances))
    assert "the case" in cli("match", "train-nbest", recipe.lang, text, recipe.decode, tmp_path / "m", fails=True).err


def test_a_model_with_the_baselines_name_is_pointed_out(cli, quiz, tmp_path, monkeypatch, random):
    monkeypatch.chdir(tmp_path)
    save_model("density", random_matcher(random))
    baseline, model = (cli("match", "rank", name, quiz.dev) for name in ("density", "./density"))
    assert "./density" in baseline.err and not model.err and baseline.out != model.out


@pytest.mark.parametrize(
    "device", ["meta", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_the_networks_take_their_batches_to_their_device(device):
    """torch refuses to add a CPU's tensor to one of "meta", as it does to a GPU's."""
    sentences, vocabulary = Ragged.from_rows([[1, 2], [2], [1]]), Vocabulary(["a", "b"])
    answers = AnswerNetwork(sentences, np.eye(3, dtype=np.float32), WORDS.overridden(size=8)).to(device)
    assert answers.cosines([0], Ragged.from_rows([[1, 2]])).device.type == device
    choice = Choice(sentences, torch.zeros(3), torch.ones(3), tokens=4)
    assert HypothesisNetwork(vocabulary, NBEST).to(device)([choice]).device.type == device


def test_the_recipe_prints_its_table(quiz, tmp_path):
    for name in ("train", "dev", "test"):
        (tmp_path / f"WikiQA-{name}.txt").symlink_to(quiz.dev)
    recipe, path = (
        Path(__file__).parents[1] / "egs/wikiqa/run.sh",
        f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    )
    table = subprocess.check_output(
        [recipe, tmp_path, tmp_path / "work"], env={**os.environ, "SEEDS": "0", "PATH": path}
    )
    questions = read_questions(quiz.dev)
    assert f"| density | {quality(questions, density_scores(questions)).map:.3f} |" in table.decode()
    assert "| characters | " in table.decode()

    ranking = f"from kaldi_qlm.cli import run; assert not run(['match', 'rank', 'work/characters.0', '{quiz.dev}'])"
    script = f"import sys; {ranking}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)


def test_the_recipe_cuts_words_into_their_longest_pieces():
    pieces = runpy.run_path(str(Path(__file__).parents[1] / "egs/wikiqa/export_embeddings.py"))["pieces"]
    rows = {"ice": 0, "iceberg": 1, "##berg": 2, "##s": 3, "s": 4}
    assert (pieces("icebergs", rows), pieces("icecap", rows)) == ([1, 3], [])


def test_a_rankers_cost_comes_on_top_of_the_old_lms(recipe, random):
    ranker, options = random_ranker(random.normal), Options(nbest=10**4, lattice_beam=np.inf, jobs=1)
    rescorer = Rescorer(recipe.lang, [ranker], Weighting((0.5,)), options)
    for (_, before), (_, after) in zip(recipe.utterances[:4], rescorer(recipe.utterances[:4]), strict=True):
        graph_costs = {tuple(ids): graph for _, graph, _, ids in all_paths(before)}
        for words, graph, _, ids in all_paths(after):
            cost = literal_cost(ranker, ranker.vocabulary.encode(spell(words)))
            assert graph == pytest.approx(graph_costs[tuple(ids)] + 0.5 * cost, abs=1e-2)


def test_a_trained_ranker_puts_right_what_the_decoder_always_gets_wrong(cli, recipe, tmp_path, random):
    """No reference has a symbol twice in a row, and in each lattice such a slip is slightly ahead."""
    references, utterances = [], []
    for number in range(120):
        labels, slip = (np.cumsum(random.integers(1, 3, 6)) % 3 + 1).tolist(), int(random.integers(1, 6))
        arcs = [(at, at + 1, label, 0.3, 0.0, [1]) for at, label in enumerate(labels)]
        arcs.append((slip, slip + 1, labels[slip - 1], 0.0, 0.0, [2]))
        references.append(spell(labels))
        utterances.append((f"utt{number:03}", Lattice.from_arcs(arcs, [(6, 0.0, 0.0, [])])))
    decode, unseen = write_decode(tmp_path / "decode", utterances), write_decode(tmp_path / "unseen", utterances[100:])
    model, text = tmp_path / "model", write_text(tmp_path / "text", references)
    cli("match", "train-nbest", recipe.lang, write_text(tmp_path / "train", references[:100]), decode, model)
    cli("rescore", recipe.lang, model, unseen, tmp_path / "out", "--nbest", 5, "--trust-old-lm", "--jobs", 1)
    before, after = (
        json.loads(cli("evaluate", recipe.lang, text, one, "--lmwt", 10, "--mode", "present", "--json").out)["errors"]
        for one in (unseen, tmp_path / "out")
    )
    assert (before, after) == (20, 0)
    assert "N-best" in cli("rescore", recipe.lang, model, unseen, tmp_path / "no", "--trust-old-lm", fails=True).err
