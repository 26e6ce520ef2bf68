"""Damages each kind of file at random, and puts it to use. Only a sound result or an InputError may come of that.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python tests/fuzz.py SECONDS [SEED [CASES]]

Kernels then check their bounds, and the memory is capped. A case that fails is left in a directory that is named.
"""

import faulthandler
import gzip
import json
import re
import resource
import shutil
import struct
import sys
import tempfile
import time
import warnings
from collections import Counter
from itertools import count, islice
from pathlib import Path

import numpy as np

from judge import kaldi
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.features import feature_writer, read_features
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.formats.symbols import read_words
from kaldi_qlm.lattice import nbest, ordered, prune
from kaldi_qlm.lattice.mbr import least_risk
from kaldi_qlm.models.loading import load_model, load_old_lm
from kaldi_qlm.models.scoring import score
from kaldi_qlm.models.store import save_model
from kaldi_qlm.rescoring.options import Options
from kaldi_qlm.rescoring.rescorer import Rescorer
from synthetic import echo_text, random_lattice, random_model, random_rnnlm, write_grammars

MEMORY, SECONDS_FOR_A_CASE = 3 << 30, 60
INTEGERS = [0, 1, 2, -1, -2, 255, 2**16, 2**24 - 1, 2**30, 2**31 - 1, -(2**31), 0x7F800000, 0x7FC00000, 0x7F7FFFFF]
WORDS = [
    b"",
    b"0",
    b"-1",
    b"1e99",
    b"-inf",
    b"nan",
    b"9999999",
    b"2147483646",
    b"9" * 30,
    b"null",
    b"[]",
    b"\n",
    b"\xff",
]


def damaged(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at, other = sorted(random.integers(len(content) + 1, size=2).tolist())
        match random.integers(7):
            case 0:
                content[at : at + 1] = random.bytes(1)
            case 1 | 2:
                content[at : at + 4] = struct.pack("<i", random.choice(INTEGERS))
            case 3 | 4 if fields := [*re.finditer(rb"[\w.-]+", bytes(content))]:
                content[slice(*fields[random.integers(len(fields))].span())] = WORDS[random.integers(len(WORDS))]
            case 5:
                content[at:at] = content[other : other + random.integers(40)]
            case _:
                del content[at : at + random.choice([1, 4, 16, len(content)])]
    return bytes(content)


def make_targets(root, random):
    """For each file, what to do with it."""
    write_grammars(root, random)
    kaldi(f"fstconvert --fst_type=const {root}/lang/G.fst {root}/const.fst")
    words, sentences = read_words(root / "lang"), dict(enumerate(echo_text(random, 12)))
    utterances = [(f"utt{number}", random_lattice(random, 5)) for number in range(2)]
    sound_model = random_model("qlm", random, size=2)

    def use_lattices(path):
        for key, lattice in read_lattices(path):
            if lattice.num_states < 1000:
                write_lattices("ark,t:/dev/null", [(key, lattice)], compact=False)
                write_lattices("ark:/dev/null", [(key, lattice)])
            assert all(np.isfinite(path.graph) for path in nbest(prune(lattice, 5), 5))
            lattice = ordered(lattice)
            least_risk(lattice, lattice.costs(10))
            rescore([(key, lattice)], sound_model)

    def rescore(lattices, model, **options):
        options = Options(nbest=5 if random.random() < 0.5 else None, trust_old_lm=True, jobs=1, **options)
        for _, lattice in Rescorer(root / "lang", [model], options=options)(lattices):
            assert np.isfinite(lattice.graph).all() and nbest(lattice, 1)

    def use(model):
        assert not np.isnan([*score(model, sentences, jobs=1).values()]).any()
        rescore(utterances, model)

    def use_old_lm(path):
        phi = random.random() < 0.3
        assert not np.isnan([*score(load_old_lm(path, words, phi), sentences, jobs=1).values()]).any()
        rescore(utterances, sound_model, old_lm=path, phi=phi)

    targets = {}
    for name, mode, compact in [("compact", "", True), ("plain", "", False), ("text", ",t", True), ("2", ",t", False)]:
        write_lattices(f"ark{mode}:{root}/lattices.{name}", utterances, compact)
        targets[f"lattices.{name}"] = use_lattices
    (root / "lattices.gz").write_bytes(gzip.compress((root / "lattices.compact").read_bytes(), 0, mtime=0))
    targets["lattices.gz"] = use_lattices
    for name in ("lang/G.fst", "const.fst", "G.carpa", "lm.arpa"):
        targets[name] = use_old_lm
    for name, binary in (("rnnlm.text", False), ("rnnlm.binary", True)):
        (root / name).write_bytes(random_rnnlm(random, binary, compression=3 * binary, direct=40))
        targets[name] = lambda path: use(load_model(path))
    for kind in ("qlm", "lstm-deep", "povm"):
        save_model(root / kind, random_model(kind, random, size=2))
        for name in ("model.json", "weights.safetensors"):
            targets[f"{kind}/{name}"] = lambda path: use(load_model(path.parent))
    with feature_writer(root / "features") as write:
        write("utt", random.normal(size=(9, 2)))
    forms = "--binary", "--compress --compression-method=2", "--compress --compression-method=3"
    for form in forms:
        kaldi(f"copy-feats {form} ark:{root}/features ark:- >> {root}/matrices")
    kaldi(f"copy-feats ark:{root}/features ark,t:- >> {root}/matrices")
    targets["matrices"] = lambda path: [*read_features(path)]
    return targets


def fuzz(seconds, seed=0, cases=None):
    root, outcomes = Path(tempfile.mkdtemp(prefix="fuzz")), Counter()
    random = np.random.default_rng(seed)
    targets = make_targets(root, random)
    print(f"The cases are in {root}", file=sys.stderr, flush=True)
    originals = {name: (root / name).read_bytes() for name in targets}
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    # Overflow may be warned of; what comes of it is checked.
    warnings.simplefilter("ignore", RuntimeWarning)
    deadline = time.monotonic() + seconds
    for case in islice(count(), cases):
        for name, use in targets.items():
            faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
            put(root / name, damaged(originals[name], random) if case else originals[name])
            try:
                use(root / name)
                outcomes[f"{name} taken"] += 1
            except InputError:
                assert case, f"the sound {name} was refused"
                outcomes[f"{name} refused"] += 1
            put(root / name, originals[name])
        if time.monotonic() > deadline:
            break
    shutil.rmtree(root)
    return outcomes


def put(path, content):
    """As a new file, since the old one may still be mapped."""
    path.unlink()
    path.write_bytes(content)


if __name__ == "__main__":
    print(json.dumps(fuzz(*map(int, sys.argv[1:])), indent=1, sort_keys=True))
