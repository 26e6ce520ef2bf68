"""A small and a large input for every command. No setting of the searches was chosen on these."""

import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lhotse.recipes.timit import get_speakers

from harness import LANG, REFERENCE, WORK, copies, decode, gunzipped, shell, text
from kaldi_qlm.corpora.manifests import stream_text
from kaldi_qlm.formats.features import feature_writer
from kaldi_qlm.formats.transcripts import read_transcripts, write_transcripts

PTB = REFERENCE / "ptb"


@dataclass(frozen=True)
class Inputs:
    """`place` has what is made here: nbest.ark, table.tsv, feats.ark and corpus/."""

    place: Path
    lang: Path
    model: Path
    decode: Path
    text: Path
    train: Path
    # Plain lines, for n-grams.
    prose: Path


def small():
    """Kaldi's yesno recipe: 29 utterances of two words."""
    place, recipe = WORK / "small", REFERENCE / "recipes/yesno"
    shell(f"""mkdir -p {place}; cut -d ' ' -f 2- {recipe}/train.txt > {place}/prose
        kaldi-qlm train qlm {recipe}/train.txt {place}/qlm --words {recipe}/lang/words.txt""")
    files = (recipe / name for name in ("decode", "test.txt", "train.txt"))
    return _completed(Inputs(place, recipe / "lang", place / "qlm", *files, place / "prose"), 100, 1)


def large():
    """Five times the dev decode of TIMIT's SGMM2: 2,000 utterances. The Penn Treebank's 888,000 words."""
    place, times = WORK / "large", 5
    place.mkdir(exist_ok=True)
    references = read_transcripts(text("dev")).items()
    write_transcripts(place / "text", {f"{key}_{n}": one for n in range(1, times + 1) for key, one in references})
    source = copies("large/decode", decode("sgmm2_4", "dev"), times)
    inputs = Inputs(place, LANG, WORK / "qlm", source, place / "text", text("train"), PTB / "ptb.train.txt")
    return _completed(inputs, 20_000, 40)


def _completed(inputs, rows, recordings_per_speaker):
    place, random = inputs.place, np.random.default_rng(0)
    shell(f"lattice-to-nbest --n=20 --lm-scale=10 {gunzipped(inputs.decode)} ark:{place}/nbest.ark")
    sentences = [" ".join(one) for one in stream_text(PTB / "ptb.train.txt", keys=False)][:rows]
    lines = (f"{sentences[row // 10]} {row // 10}\t{one}\t{int(row % 10 == 0)}\n" for row, one in enumerate(sentences))
    (place / "table.tsv").write_text("".join(lines))
    with feature_writer(place / "feats.ark") as write:
        for row in range(rows):
            write(f"utt{row:05}", random.random((random.integers(50, 150), 13), np.float32))
    dev, test = get_speakers()
    for half, speakers in (("train", [f"m{number:03}0" for number in range(40)]), ("test", dev + test)):
        for speaker, number in ((one, number) for one in speakers for number in range(recordings_per_speaker)):
            _record(place / f"corpus/{half}/dr1/{speaker}/sx{number}")
    return inputs


def _record(stem):
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".phn").write_text("".join(f"{at} {at + 1} aa\n" for at in range(38)))
    with wave.open(str(stem.with_suffix(".wav")), "wb") as audio:
        audio.setparams((1, 2, 16_000, 0, "NONE", ""))
        audio.writeframes(bytes(3200))
