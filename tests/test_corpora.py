import json

import numpy as np
import pytest

from judge import shared
from kaldi_qlm.corpora.manifests import read_text
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.phone_map import read_phone_map
from kaldi_qlm.formats.transcripts import read_transcripts

lhotse = pytest.importorskip("lhotse")
soundfile = pytest.importorskip("soundfile")


def make_timit(root, case=str.lower, container="NIST"):
    from lhotse.recipes.timit import get_speakers

    speakers = [("train", "fabc0"), *(("test", name) for names in get_speakers() for name in names), ("test", "mxyz0")]
    for half, speaker in speakers:
        for sentence in ("sa1", "si10"):
            stem = root / case(f"{half}/dr1/{speaker}/{sentence}")
            stem.parent.mkdir(parents=True, exist_ok=True)
            stem.with_suffix(case(".phn")).write_text("0 1 h#\n1 2 q\n2 3 ax-h\n3 4 tcl\n4 5 t\n5 6 pau\n")
            soundfile.write(stem.with_suffix(case(".wav")), np.zeros(800), 16000, "PCM_16", format=container)
    return root


@pytest.mark.parametrize(("case", "container"), [(str.lower, "NIST"), (str.upper, "NIST"), (str.upper, "WAV")])
def test_timit_gets_the_standard_split_and_phones(case, container, cli, tmp_path):
    cli("prepare-timit", make_timit(tmp_path / "timit", case, container), tmp_path / "data")
    assert read_text(tmp_path / "data/train/text") == {case("fabc0_si10"): ["sil", "ax", "cl", "t", "sil"]}
    for part, speakers in (("dev", 50), ("test", 24)):
        text = read_text(tmp_path / "data" / part / "text")
        assert len(text) == speakers and read_text(tmp_path / "data" / part / "supervisions.jsonl.gz") == text
        assert {one.duration for one in lhotse.load_manifest(tmp_path / "data" / part / "recordings.jsonl.gz")} == {
            0.05
        }


def test_the_speakers_and_the_map_are_those_of_kaldis_recipe(cli, tmp_path):
    cli("prepare-timit", make_timit(tmp_path / "timit", str.upper), tmp_path / "data")
    for part in ("dev", "test"):
        ours, theirs = (read_transcripts(root / f"data/{part}/text") for root in (tmp_path, shared("timit")))
        assert {key[:5] for key in ours} == {key[:5] for key in theirs}
    assert read_phone_map(tmp_path / "data/phones.60-48-39.map") == read_phone_map(
        shared("timit/conf/phones.60-48-39.map")
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("test/dr1/mdab0/si10.phn", None, "lacks the speaker mdab0"),
        ("train/dr1/fabc0/si10.phn", "0 1 zz\n", "si10.phn: line 1"),
        ("train/dr1/fabc0/si10.wav", "junk", "si10.wav: this is neither"),
    ],
)
def test_a_faulty_corpus_is_named(file, content, message, cli, tmp_path):
    path = make_timit(tmp_path / "timit") / file
    path.write_text(content) if content else path.unlink()
    assert message in cli("prepare-timit", tmp_path / "timit", tmp_path / "data", fails=True).err
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("name", ["supervisions.jsonl.gz", "supervisions.json", "cuts.jsonl"])
def test_manifests_serve_wherever_text_does(name, recipe, cli, tmp_path):
    text = read_transcripts(recipe.text)
    items = [lhotse.SupervisionSegment(key, "recording", 0, 1, text=" ".join(line)) for key, line in text.items()]
    if name.startswith("cuts"):
        lhotse.CutSet(lhotse.MonoCut(f"cut{at}", 0, 1, 0, items[at : at + 3]) for at in range(0, 40, 2)).to_file(
            tmp_path / name
        )
    else:
        lhotse.SupervisionSet.from_segments(items).to_file(tmp_path / name)
    results = []
    for source in (recipe.text, tmp_path / name):
        cli("train", "rnn", source, tmp_path / "model", "--dev", source, "--size", 4, "--epochs", 1)
        evaluation = json.loads(cli("evaluate", recipe.lang, source, recipe.decode, "--json").out)
        results.append((cli("score", tmp_path / "model", source).out, evaluation))
    assert results[0] == results[1]


def test_a_manifest_without_text_is_refused(tmp_path):
    lhotse.SupervisionSet.from_segments([lhotse.SupervisionSegment("silent", "r", 0, 1)]).to_file(tmp_path / "s.jsonl")
    with pytest.raises(InputError, match="silent has no text"):
        read_text(tmp_path / "s.jsonl")
    (tmp_path / "s.jsonl").write_text("{not json")
    with pytest.raises(InputError, match="cannot read"):
        read_text(tmp_path / "s.jsonl")
