#!/usr/bin/env python3
"""Make a corpus in TIMIT's layout from flite's voices, for trying the recipe without the LDC's licence.

Needs flite and sox. Each speaker is a voice with a pitch, a pace and a level of noise of its own.
"""

import argparse
import re
import subprocess
import tempfile
import wave
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RATE = 16_000
VOICES = {"f": ["slt"], "m": ["awb", "kal16", "rms"]}
# TIMIT labels the closure of a stop apart from its release, and flite does not.
CLOSURES = {"b": "bcl", "d": "dcl", "g": "gcl", "jh": "dcl", "p": "pcl", "t": "tcl", "k": "kcl", "ch": "tcl"}


@dataclass(frozen=True)
class Utterance:
    stem: Path
    sentence: str
    voice: str
    speed: float
    stretch: float
    snr: float
    seed: int


def sentences_of(text: str) -> list[str]:
    """The distinct clauses of 6 to 12 plain words."""
    clauses = (" ".join(clause.split()).lower() for clause in re.split(r"[.,;:!?()\d]", text))
    return sorted({clause for clause in clauses if re.fullmatch(r"([a-z]+ ){5,11}[a-z]+", clause)})


def plan(options: argparse.Namespace) -> list[Utterance]:
    random = np.random.default_rng(options.seed)
    held_out = [name for part in ("dev", "test") for name in (options.conf / f"{part}_spk.list").read_text().split()]
    speakers = [("train", f"{'fmmm'[number % 4]}x{number:03}", 8) for number in range(options.train_speakers)]
    speakers += [("test", name, options.test_sentences) for name in held_out]
    sentences = random.permutation(sentences_of(options.text.read_text("utf-8"))).tolist()
    if len(sentences) < sum(count for *_, count in speakers):
        raise SystemExit(f"{options.text}: its {len(sentences)} clauses are too few for these speakers")
    utterances = []
    for half, name, count in speakers:
        voice, speed, snr = random.choice(VOICES[name[0]]), random.uniform(0.85, 1.15), random.uniform(8, 22)
        for _ in range(count):
            stem = options.corpus / half / "dr1" / name / f"si{len(utterances) + 1}"
            utterances.append(
                Utterance(stem, sentences.pop(), voice, speed, random.uniform(0.8, 1.1), snr, random.integers(2**32))
            )
    return utterances


def record(utterance: Utterance) -> None:
    with tempfile.NamedTemporaryFile(suffix=".wav") as clean:
        flite = ["flite", "-voice", utterance.voice, "--setf", f"duration_stretch={utterance.stretch}", "-psdur"]
        timings = subprocess.check_output([*flite, "-t", utterance.sentence, "-o", clean.name], text=True)
        with wave.open(clean.name) as audio:
            speech = np.frombuffer(audio.readframes(audio.getnframes()), "<i2").astype(float)
    noise = np.random.default_rng(utterance.seed).normal(0, speech.std() * 10 ** (-utterance.snr / 20), len(speech))
    noisy = (speech + noise) / np.abs(speech + noise).max() / 2

    utterance.stem.parent.mkdir(parents=True, exist_ok=True)
    # Played at another rate, the voice changes its pitch and its formants.
    source = ["-t", "f64", "-c", "1", "-r", str(round(RATE * utterance.speed)), "-"]
    sphere = ["-t", "sph", "-b", "16", "-e", "signed", "-r", str(RATE), str(utterance.stem.with_suffix(".wav"))]
    subprocess.run(["sox", "-R", *source, *sphere], input=noisy.tobytes(), check=True)
    utterance.stem.with_suffix(".txt").write_text(f"0 {round(len(speech) / utterance.speed)} {utterance.sentence}\n")
    utterance.stem.with_suffix(".phn").write_text(labels(timings, RATE / utterance.speed))


def labels(timings: str, samples_per_second: float) -> str:
    """flite prints `phone:end` for each phone."""
    lines, start, items = [], 0, timings.split()
    for position, (phone, seconds) in enumerate(item.split(":") for item in items):
        end = round(float(seconds) * samples_per_second)
        if phone in CLOSURES:
            lines.append(f"{start} {(start + end) // 2} {CLOSURES[phone]}\n")
            start = (start + end) // 2
        lines.append(f"{start} {end} {'h#' if position in (0, len(items) - 1) else phone}\n")
        start = end
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="English prose that you may use")
    parser.add_argument("conf", type=Path, help="Kaldi's egs/timit/s5/conf, for the names of the dev and test speakers")
    parser.add_argument("corpus", type=Path, help="the directory to make")
    parser.add_argument("--train-speakers", type=int, default=160, help="each reads 8 sentences (default: 160)")
    parser.add_argument("--test-sentences", type=int, default=3, help="for each dev and test speaker (default: 3)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.corpus.exists():
        parser.error(f"{options.corpus} exists already")
    with ThreadPoolExecutor() as pool:
        count = len(list(pool.map(record, plan(options))))
    print(f"{options.corpus}: {count} utterances")


if __name__ == "__main__":
    main()
