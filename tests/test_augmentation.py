"""Superposition against the paper's formulas as printed, Kaldi's programs and lhotse's datasets."""

import codecs
import gzip
import re
import subprocess
import sys
import tracemalloc
import wave
from collections import Counter
from functools import partial
from pathlib import Path

import kaldiio
import lhotse
import numpy as np
import pytest
import torch
from lhotse.dataset import K2SpeechRecognitionDataset

from judge import kaldi, rows
from kaldi_qlm.augmentation.archives import augment_table
from kaldi_qlm.augmentation.batches import Superpose
from kaldi_qlm.augmentation.formulas import pure, superpose
from kaldi_qlm.augmentation.lhotse_batches import SuperposedDataset, SuperposeInputs
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.augmentation.partners import Partners
from kaldi_qlm.augmentation.sequences import superpose_pair
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.features import feature_writer, read_features

ROOT = Path(__file__).parents[1]
SHARES = np.array([1, 0.2, 0.5, 0.8])


def printed(method, a, b, share, times=np.multiply):
    """The paper's equations 1 to 4, term by term."""
    if method == "mixup":
        return share * a + (1 - share) * b
    if method == "density":
        a, b = (sum(np.outer(frame, frame) for frame in np.atleast_2d(s)) / np.sum(s * s) for s in (a, b))
    weight, rest = np.sqrt(share), np.sqrt(1 - share)
    if method == "no-interference":
        return weight * times(a, a) + rest * times(b, b)
    return share * times(a, a) + (1 - share) * times(b, b) + weight * rest * (times(a, b) + times(b, a))


def stretched(frames, length):
    resized = torch.nn.functional.interpolate(torch.tensor(frames.T[None]), length, mode="nearest-exact")
    return resized[0].numpy().T


def padded(frames, length):
    return np.pad(frames, ((0, length - len(frames)), (0, 0)))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def table(tmp_path, random, monkeypatch):
    """Twelve utterances of three classes in feats.ark, feats.scp and labels, in the working directory."""
    monkeypatch.chdir(tmp_path)
    # Odd lengths, so that no frame's centre falls between two of its partner's.
    features = {f"utt{n:02}": random.normal(size=(9 + 2 * n, 3)).astype(np.float32) for n in range(12)}
    kaldiio.save_ark("feats.ark", features, scp="feats.scp")
    Path("labels").write_text("".join(f"{key} {n % 3}\n" for n, key in enumerate(features)))
    return features


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
@pytest.mark.parametrize(("product", "times"), [("elementwise", np.multiply), ("matrix", np.matmul)])
@pytest.mark.parametrize("method", ["density", "interference", "no-interference", "mixup"])
def test_the_formulas_are_the_papers(method, product, times, convert, random):
    first, second = random.normal(size=(2, 4, 5) if method == "density" else (2, 4, 5, 5))
    mixing = Mixing(method, product)
    expected = [printed(method, *pair, times) for pair in zip(first, second, SHARES, strict=True)]
    close(superpose(mixing, convert(first), convert(second), SHARES), expected)
    close(pure(mixing, convert(first))[0], expected[0])


def test_the_signed_product_keeps_the_sign_of_the_sum():
    mixed = superpose_pair(Mixing(product="signed"), np.array([5.0, -5, -5]), np.array([5.0, -5, 10]), 0.36)
    close(mixed, [49, -49, 25])


@pytest.mark.parametrize("lengths", [(7, 3), (3, 7), (5, 5)])
def test_a_pair_is_stretched_or_padded(lengths, random):
    first, second = (random.normal(size=(length, 2)) for length in lengths)
    expected = printed("interference", first, stretched(second, len(first)), 0.2)
    close(superpose_pair(Mixing(), first, second, 0.2), expected)
    expected = printed("interference", padded(first, max(lengths)), padded(second, max(lengths)), 0.2)
    close(superpose_pair(Mixing(lengths="pad"), first, second, 0.2), expected)


def test_density_matrices_are_multiplied_as_matrices_and_silence_stays_zero(random):
    first, second = random.normal(size=(7, 3)), random.normal(size=(4, 3))
    close(superpose_pair(Mixing("density"), first, second, 0.2), printed("density", first, second, 0.2, np.matmul))
    assert not pure(Mixing("density"), np.zeros((1, 3))).any()


@pytest.mark.parametrize("pairs", ["any", "within", "across"])
def test_partners_are_all_who_may_be_and_equally_often(pairs, random):
    classes = ["b", "a", "c", "a", "b", "a", "b", "b"]
    for sample, own in enumerate(classes):
        allowed = {n for n, label in enumerate(classes) if pairs == "any" or (label == own) == (pairs == "within")}
        drawn = Counter(Partners(pairs, len(classes), classes).draw(np.full(5000, sample), random).tolist())
        assert set(drawn) == (allowed - {sample} or {sample})
        assert min(drawn.values()) > 0.8 * max(drawn.values())


@pytest.mark.parametrize("mixing", [Mixing(), Mixing("no-interference", lengths="pad"), Mixing("density")])
def test_a_batch_is_mixed_as_its_labels_say_whatever_pads_it(mixing, random):
    lengths, labels = 2 * random.integers(1, 6, 40) + 1, random.integers(4, size=40)
    samples = [random.normal(size=(length, 3)) for length in lengths]
    batch = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, samples)], batch_first=True, padding_value=-23)
    torch.manual_seed(0)
    mixed = Superpose(mixing, num_classes=4)(batch, torch.tensor(labels), torch.tensor(lengths))
    assert set(mixed.shares.tolist()) == set(SHARES)
    for row, (partner, share) in enumerate(zip(mixed.partners, mixed.shares.tolist(), strict=True)):
        first, second = samples[row], samples[partner]
        if mixing.lengths == "pad":
            first, second = (padded(one, max(len(first), len(second))) for one in (first, second))
        elif mixing.method != "density":
            second = stretched(second, len(first))
        expected = printed(
            mixing.method, first, second, share, np.matmul if mixing.method == "density" else np.multiply
        )
        assert mixed.lengths[row] == len(expected) and (partner == row) == (share == 1)
        close(mixed.features[row], padded(expected, mixed.features.shape[1]))
        close(mixed.labels[row], share * np.eye(4)[labels[row]] + (1 - share) * np.eye(4)[labels[partner]])


def test_the_transform_follows_the_seed_the_classes_and_the_mode():
    images, labels = torch.rand(30, 1, 4, 4, requires_grad=True), torch.arange(30) % 3
    transform = Superpose(Mixing(pairs="across", shares=[0.5]), num_classes=3)
    torch.manual_seed(1)
    first, second = transform(images, labels), transform(images, labels)
    torch.manual_seed(1)
    assert transform(images, labels).features.equal(first.features) and not first.features.equal(second.features)
    assert (first.labels.amax(1) == 0.5).all() and first.features.requires_grad
    assert transform(images[:1], labels[:1]).shares.tolist() == [1]
    assert transform.eval()(images, labels).features.equal(images**2)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: Mixing("mix"), "choose from interference"),
        (lambda: Mixing(shares=[1.5]), "from 0 to 1"),
        (lambda: superpose(Mixing(), np.ones((1, 3)), np.ones((1, 1)), SHARES[:1]), "cannot be mixed"),
        (lambda: Superpose(Mixing(product="matrix"))(torch.rand(3, 3)), "square samples"),
        (lambda: pure(Mixing("density"), np.ones((1, 10**5))), "at most 4096"),
        (lambda: Superpose(Mixing(pairs="within"))(torch.rand(3, 2)), "labels"),
        (lambda: Superpose()(torch.ones(3, 2, dtype=torch.uint8)), "floats"),
        (lambda: Superpose()(torch.rand(3, 2), torch.arange(3)), "num_classes"),
        (lambda: Superpose(num_classes=2)(torch.rand(3, 2), torch.arange(3)), "from 0 to 1"),
        (lambda: Superpose(num_classes=2)(torch.rand(3, 2), torch.arange(2)), "3 samples"),
        (lambda: Superpose()(torch.rand(2, 4, 2), lengths=torch.tensor([4, 5])), "from 1 to 4"),
        (lambda: SuperposeInputs(Mixing(pairs="within")), "SuperposedDataset"),
        (lambda: SuperposeInputs(Mixing(lengths="pad")), "supervisions"),
    ],
)
def test_a_mistake_in_python_is_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()


@pytest.fixture
def cuts(table, tmp_path):
    def cut(key):
        frames, duration = len(table[key]), len(table[key]) / 100
        place = store.name, store.storage_path, store.write(key, table[key])
        features = lhotse.Features("fbank", frames, 3, 0.01, 16000, 0, duration, *place, key, 0)
        supervision = lhotse.SupervisionSegment(key, key, 0, duration, text="ab"[int(key[-1]) % 2])
        return lhotse.MonoCut(key, 0, duration, 0, [supervision], features)

    store = lhotse.NumpyFilesWriter(tmp_path)
    return lhotse.CutSet.from_cuts(map(cut, table))


def test_a_lhotse_dataset_takes_the_input_transform(cuts):
    plain, transform = K2SpeechRecognitionDataset()[cuts], SuperposeInputs(Mixing(shares=[0.2]))
    dataset = K2SpeechRecognitionDataset(input_transforms=[transform])
    lengths = plain["supervisions"]["num_frames"].tolist()
    samples = [frames[:length].numpy() for frames, length in zip(plain["inputs"], lengths, strict=True)]
    for own, mixed in zip(samples, dataset[cuts]["inputs"], strict=True):
        options = (
            printed("interference", own, stretched(other, len(own)), 0.8) for other in samples if other is not own
        )
        assert any(np.allclose(mixed[: len(own)], option, atol=1e-4) for option in options)
    transform.eval()
    close(dataset[cuts]["inputs"], plain["inputs"] ** 2)


@pytest.mark.parametrize("class_of", [None, lambda cut: cut.duration > 0.2])
def test_a_wrapped_lhotse_dataset_pairs_by_class(class_of, cuts):
    dataset = K2SpeechRecognitionDataset(return_cuts=True)
    plain, batch = (
        dataset[cuts],
        SuperposedDataset(dataset, Mixing("mixup", shares=[0.2], pairs="within"), class_of)[cuts],
    )
    ordered = batch["supervisions"]["cut"]
    classes = [class_of(cut) if class_of else cut.supervisions[0].text for cut in ordered]
    for row, partner in enumerate(batch["partners"]):
        own, other = (ordered[at].load_features() for at in (row, partner))
        assert partner != row and classes[partner] == classes[row]
        close(batch["inputs"][row, : len(own)], printed("mixup", own, stretched(other, len(own)), 0.2))
        assert batch["inputs"][row, len(own) :].equal(plain["inputs"][row, len(own) :])


@pytest.mark.parametrize("output", ["ark,scp:out.ark,out.scp", "ark,t,scp:out.ark,out.scp"])
def test_kaldi_reads_the_mixtures_and_their_labels(output, table, cli):
    tables = "--labels", "labels", "--soft-labels", "soft", "--origins", "origins"
    result = cli("augment", "scp:feats.scp", output, *tables, "--pairs", "across", "--copies", 4)
    assert "lost their signs" in result.err and not result.out
    kaldi("copy-feats scp:out.scp ark:copied.ark")
    mixtures, origins = dict(kaldiio.load_ark("copied.ark")), rows(Path("origins").read_text())
    posteriors, classes = rows(kaldi("copy-post ark:soft ark,t:-")), rows(Path("labels").read_text())
    assert list(mixtures) == list(origins) == list(posteriors) == sorted(origins)
    assert Counter(share for *_, share in origins.values()) == {"1": 12, "0.2": 48, "0.5": 48, "0.8": 48}
    for key, (first, second, share) in origins.items():
        partner = stretched(table[second], len(table[first]))
        close(mixtures[key], printed("interference", table[first], partner, float(share)))
        other = [] if share == "1" else [*classes[second], f"{1 - float(share):g}"]
        assert posteriors[key] == ["[", *classes[first], share, *other, "]"]
        assert (classes[first] == classes[second]) == (key == first)


@pytest.mark.parametrize(
    "command",
    [
        *(f"copy-feats --compress --compression-method={method} ark:feats.ark ark:-" for method in (2, 3, 5)),
        "copy-feats ark:feats.ark ark,t:-",
        "copy-feats ark:feats.ark ark,t:- | sed 's/$/\\r/'",
        "subsample-feats --n=100 ark:feats.ark ark,t:-",
        "compute-cmvn-stats ark:feats.ark ark:- | gzip",
    ],
)
def test_every_form_that_kaldi_writes_is_read_as_kaldi_reads_it(command, table):
    kaldi(f"{command} > input; gzip -cdf input | copy-feats ark:- ark:expected.ark")
    ours, expected = dict(read_features("input")), dict(kaldiio.load_ark("expected.ark"))
    assert list(ours) == list(table)
    for key, features in ours.items():
        assert features.shape == expected[key].shape
        close(features, expected[key])


@pytest.mark.parametrize(("program", "shape"), [("copy-feats", (1, 3)), ("copy-feats", (4, 1)), ("copy-vector", (5,))])
def test_what_we_write_is_what_kaldi_writes(program, shape, random, tmp_path):
    values = (random.normal(size=shape) * 10.0 ** random.integers(-20, 20, shape)).astype(np.float32)
    for specifier in (f"ark:{tmp_path}/binary", f"ark,t:{tmp_path}/text"):
        with feature_writer(specifier) as write:
            write("utt", values)
        assert np.array_equal(dict(read_features(specifier))["utt"], values)
    kaldi(f"{program} ark:{tmp_path}/text ark:{tmp_path}/theirs")
    assert (tmp_path / "theirs").read_bytes() == (tmp_path / "binary").read_bytes()


def test_vectors_from_a_pipe_become_density_matrices(table, cli):
    cli("augment", "ark:printf 'a [ 3 4 ]\\nb [ 0 0.5 ]\\n' |", "out.ark", "--method", "density", "--shares", 0.5)
    expected = printed("density", np.array([3, 4]), np.array([0, 0.5]), 0.5, np.matmul)
    close(dict(kaldiio.load_ark("out.ark"))["a-mix1"], expected)


def test_only_the_seed_changes_the_result_and_not_how_the_labels_are_saved(table, cli):
    Path("saved").write_bytes(gzip.compress(codecs.BOM_UTF8 + Path("labels").read_bytes().replace(b"\n", b"\r\n")))
    results = [
        cli("augment", "feats.ark", "/dev/null", "--labels", labels, "--soft-labels", "-", "--seed", seed).out
        for labels, seed in [("labels", 1), ("saved", 1), ("labels", 2)]
    ]
    assert results[0] == results[1] != results[2]


def test_an_utterance_alone_in_its_class_is_left_unmixed_and_named(table, cli):
    Path("labels").write_text(Path("labels").read_text().replace("utt03 0", "utt03 two words"))
    result = cli("augment", "feats.ark", "out.ark", "--labels", "labels", "--pairs", "within", "--soft-labels", "-")
    assert "utt03 [ two_words 1 ]\nutt04 [ 1 1 ]\nutt04-mix1 [ 1 1 ]" in result.out and "utt03" in result.err


def test_an_utterance_without_a_partner_is_kept_though_no_share_is_1(table, cli):
    Path("labels").write_text(Path("labels").read_text().replace("utt03 0", "utt03 alone"))
    cli("augment", "feats.ark", "out.ark", "--labels", "labels", "--pairs", "within", "--shares", 0.5)
    written = dict(read_features("out.ark"))
    assert list(written) == [key if key == "utt03" else f"{key}-mix1" for key in table]
    close(written["utt03"], table["utt03"] ** 2)


def test_a_full_scratch_disk_is_named(table, cli, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", partial(Path("/dev/full").open, "wb"))
    assert "No space left on device; set TMPDIR" in cli("augment", "feats.ark", "out.ark", fails=True).err


def test_memory_does_not_grow_with_the_pairs_or_the_features(tmp_path):
    kaldiio.save_ark(str(tmp_path / "in.ark"), {f"utt{n}": np.ones((500, 40), np.float32) for n in range(100)})
    tracemalloc.start()
    report = augment_table(tmp_path / "in.ark", "/dev/null", Mixing(), copies=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.written == 1300 and peak < (tmp_path / "in.ark").stat().st_size / 4


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (b"odd [\n 1 2 3\n 4 5 ]\n", "row 2 has 2 numbers"),
        (b"odd [\n 1 2 x ]\n", "only numbers"),
        (b"odd [\n 1 2 ]\n", "its shape is (1, 2)"),
        (b"odd [ 1 2 3 ]\n", "its shape is (3,)"),
        (b"odd [\n 1 nan 3 ]\n", "NaN"),
        (b"odd [ ]\n", "no frames"),
        (b"odd [\n 1 2 1e30 ]\n", "too large"),
        (b"odd [\n 1 2", "cut off"),
        (b"odd \0BFM \4\xff\xff\xff\x7f\4\3\0\0\0", "the limit is"),
        (b"odd \0BFM \5\1\0\0\0\4\3\0\0\0", "damaged"),
        (b"odd \0BCM2 \0\0\0\0\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff", "damaged"),
        (b"utt00 [\n 1 2 3 ]\n", "a second time"),
        (b"utt11-mix3 [\n 1 2 3 ]\n", "is taken"),
    ],
)
def test_a_bad_entry_is_named_and_leaves_no_output(entry, cause, table, cli):
    Path("in.ark").write_bytes(Path("feats.ark").read_bytes() + entry)
    before = files()
    message = cli("augment", "in.ark", "ark,scp:out.ark,out.scp", "--origins", "origins", fails=True).err
    assert "in.ark: utterance " in message and entry.split()[0].decode() in message and cause in message
    assert files() == before


def test_a_pickled_entry_is_refused(table, cli):
    kaldiio.save_ark("pickled.ark", table, scp="pickled.scp", write_function="pickle")
    for source in ("pickled.ark", "scp:pickled.scp"):
        assert "not a Kaldi matrix" in cli("augment", source, "out.ark", fails=True).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["feats.ark", "ark,t:./feats.ark"], "overwrite the input"),
        (["scp:feats.scp", "feats.ark"], "overwrite the input"),
        (["scp:feats.scp", "ark,scp:out.ark,feats.scp"], "overwrite the input"),
        (["ark:copy-feats ark:feats.ark ark:- |", "feats.ark"], "overwrite the input"),
        (["feats.ark", "out.ark", "--labels", "labels", "--soft-labels", "labels"], "overwrite the input"),
        (["feats.ark", "ark:| copy-feats ark:- ark:feats.ark"], "overwrite the input"),
        (["feats.ark", "ark:-", "--origins", "-"], "two outputs"),
        (["feats.ark", "out.ark", "--pairs", "within"], "pass --labels"),
        (["feats.ark", "out.ark", "--labels", "feats.scp", "--pairs", "within"], "no utterance has a partner"),
        (["feats.ark", "out.ark", "--labels", "/dev/null"], "no classes"),
        (["feats.ark", "out.ark", "--labels", "tail -n +2 labels |"], "utt00 has no line"),
        (["feats.ark", "out.ark", "--labels", "tr u U < labels |"], "it has 'Utt00', so check the case"),
        (["feats.ark", "out.ark", "--labels", "cat labels labels |"], "line 13: the key 'utt00' comes a second"),
        (["feats.ark", "out.ark", "--copies", 10**20], "from 1 to 10000"),
        (["scp:head -n 1 feats.scp |", "out.ark"], "it has only one"),
        (["ark:cat feats.ark; false |", "out.ark"], "failed with status 1"),
        (["feats.ark", "ark:| cat > /dev/null; false", "--origins", "origins"], "failed with status 1"),
        (["ark:touch started |", "out.ark", "--origins", "missing/origins"], "no directory"),
        (["feats.ark", "out.ark", "--labels", "labels.csv"], "line 1: 'utt00,0'"),
        (["feats.ark", "out.ark", "--product", "matrix"], "square samples"),
        (["feats.scp", "out.ark"], "scp:"),
        (["/dev/null", "out.ark"], "no features"),
    ],
)
def test_a_mistaken_command_changes_nothing(arguments, cause, table, cli):
    Path("labels.csv").write_text("utt00,0\n")
    before = files()
    assert cause in cli("augment", *arguments, fails=True).err
    assert files() == before


def test_the_command_does_not_load_torch(table):
    code = "import sys, kaldi_qlm.cli as c; sys.exit(c.run(['augment', 'feats.ark', 'out']) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def write_bars(directory, random):
    """MNIST's files, in which a digit is a bright column."""
    labels = np.arange(60, dtype=np.uint8) % 10
    for part in ("train", "t10k"):
        images = random.integers(30, size=(60, 28, 28), dtype=np.uint8)
        images[np.arange(60), :, 2 * labels] = 255
        (directory / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + images.tobytes()))
        (directory / f"{part}-labels-idx1-ubyte").write_bytes(bytes(8) + labels.tobytes())


def write_tones(directory, random):
    """Recordings in which a digit is a pitch."""
    for digit, speaker, take in np.ndindex(10, 4, 3):
        time = np.arange(random.integers(1500, 2500)) / 8000
        sound = 8000 * np.sin(2 * np.pi * 300 * (digit + 1) * time) + random.normal(0, 200, len(time))
        with wave.open(str(directory / f"{digit}_speaker{speaker}_{take}.wav"), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(sound.astype("<i2").tobytes())


@pytest.mark.parametrize(
    ("experiment", "write"), [("mnist", write_bars), ("speech-lstm", write_tones), ("speech-hmm", write_tones)]
)
def test_the_recipe_learns_easy_digits(experiment, write, tmp_path, random):
    write(tmp_path, random)
    command = [sys.executable, ROOT / "egs/superposition/run.py", experiment, tmp_path]
    table = subprocess.check_output([*command, "--samples=30", "--seeds=2", "--updates=48"], encoding="utf-8")
    accuracies = dict(re.findall(r"^(\S.*?) +([\d.]+) ±", table, re.MULTILINE))
    assert len(accuracies) >= 7 and min(map(float, accuracies.values())) > 70, table
