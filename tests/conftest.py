from types import SimpleNamespace

import numpy as np
import pytest

from judge import kaldi
from kaldi_qlm.cli import run
from kaldi_qlm.formats.lattices import read_lattices, write_lattices
from kaldi_qlm.models.store import save_model
from synthetic import all_paths, random_lattice, random_model, spell, write_decode, write_grammars, write_text


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture
def utterances(random):
    return [(f"utt{number:03}", random_lattice(random)) for number in range(25)]


@pytest.fixture
def cli(capfd):
    """Run a command line. Unless it is meant to fail, it must succeed."""

    def call(*arguments, fails=False):
        capfd.readouterr()
        status = run([*map(str, arguments)])
        out, err = capfd.readouterr()
        assert bool(status) == fails, err
        assert "Traceback" not in err
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    """A small recipe made by Kaldi: a back-off trigram in each form, and random lattices that hold it."""
    root, random = tmp_path_factory.mktemp("recipe"), np.random.default_rng(1)
    lang, arpa = root / "lang", root / "lm.arpa"
    write_grammars(root, random)
    write_lattices(root / "bare.ark", [(f"utt{number:03}", random_lattice(random)) for number in range(40)])
    kaldi(f"cd {root}; lattice-lmrescore ark:bare.ark acceptor.fst ark:first_pass.ark")
    utterances = list(read_lattices(root / "first_pass.ark"))
    for kind in ("qlm", "lstm", "rnn", "povm", "tslm-deep", "qlm-backwards", "lstm-backwards"):
        save_model(root / kind, random_model(kind, random))
    paths = [all_paths(lattice) for _, lattice in utterances]
    text = write_text(
        root / "text", [spell(some[random.integers(len(some))][0]) + ["a"] * (len(some) % 2) for some in paths]
    )
    decode = write_decode(root / "decode", utterances)
    return SimpleNamespace(
        root=root, lang=lang, arpa=arpa, decode=decode, text=text, qlm=root / "qlm", utterances=utterances
    )
