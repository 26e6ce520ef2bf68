"""What is done differently for very long input still gives the right answer, and the limits refuse the rest."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from kaldi_qlm import limits
from kaldi_qlm.evaluation.counts import count_errors
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.lattice import best_path, ordered, prune
from kaldi_qlm.lattice.mbr import least_risk
from kaldi_qlm.limits import Limit
from kaldi_qlm.ragged import Ragged
from kaldi_qlm.training.corpus import Corpus
from kaldi_qlm.training.recurrent import RecurrentNetwork
from kaldi_qlm.training.settings import settings_for
from synthetic import random_lattice


@pytest.fixture
def long(random):
    return ordered(random_lattice(random, states=2500))


def test_pruning_a_long_lattice_keeps_the_winner_at_every_weight(long):
    pruned = prune(long, 0)
    winners = {lmwt: best_path(long, lmwt) for lmwt in np.linspace(1, 20, 400)}
    assert len({one.graph for one in winners.values()}) > 60 and pruned.num_arcs < 0.6 * long.num_arcs
    assert all(best_path(pruned, lmwt) == winner for lmwt, winner in winners.items())


def test_mbr_in_pieces_is_near_mbr_of_the_whole(random, monkeypatch):
    lattice = ordered(random_lattice(random, states=1300))
    in_pieces, best = least_risk(lattice, lattice.costs(10)).tolist(), best_path(lattice).words
    monkeypatch.setattr("kaldi_qlm.lattice.mbr._PIECE", 10_000)
    whole = least_risk(lattice, lattice.costs(10)).tolist()
    assert len(best) > 400 and sum(count_errors(whole, in_pieces)[1:]) < sum(count_errors(whole, best)[1:]) / 4


def test_a_long_sentence_is_not_padded_to(random):
    lengths = [3000, 1000, *random.integers(1, 30, 60)]
    batch = Corpus.of(Ragged.from_rows([random.integers(1, 5, length) for length in lengths])).batch(np.arange(62))
    batch = replace(batch, targets=random.dirichlet(np.ones(5), batch.lengths.sum()).astype(np.float32))
    assert sum(part.symbols.size for part in batch.with_little_padding()) < 2 * sum(lengths)
    network = RecurrentNetwork("rnn", np.ones(5), settings_for("rnn", size=4)).eval()
    with torch.no_grad():
        assert network(batch).item() == pytest.approx(network.total_cost(batch).item() / batch.tokens, rel=1e-5)


def test_input_beyond_a_limit_is_refused(recipe, long, cli, tmp_path):
    write_lattices(tmp_path / "long", [("utt000", long)])
    (tmp_path / "words.txt").write_text("<eps> 0\na 2000000000\n")
    for command, limit in [
        (("ppl", recipe.qlm, "yes a | tr -d '\\n' |"), limits.LINE),
        (("ppl", recipe.qlm, "echo key $(seq 100001) | tr 0-9 a |"), limits.SENTENCE),
        (("rescore", tmp_path, recipe.qlm, recipe.decode, "-"), limits.LABEL),
        (
            ("rescore", recipe.lang, recipe.qlm, tmp_path / "long", "-", "--nbest", 10**12, "--trust-old-lm"),
            limits.NBEST,
        ),
    ]:
        assert f"the limit is {limit.most:,} {limit.what}" in cli(*command, fails=True).err


@pytest.mark.parametrize("name", ["RECORD", "LATTICE", "MBR"])
def test_the_larger_limits_hold_when_lowered(name, recipe, long, cli, tmp_path, monkeypatch):
    write_lattices(tmp_path / "long", [("utt000", long)])
    monkeypatch.setattr(limits, name, Limit(2000, name, "remedy"))
    command = ("rescore", recipe.lang, recipe.qlm, tmp_path / "long", "-")
    if name == "MBR":
        command = "evaluate", recipe.lang, recipe.text, tmp_path / "long", "--mbr"
    assert f"utterance utt000: the limit is 2,000 {name}" in cli(*command, fails=True).err


def test_a_list_beyond_the_limit_is_named_and_can_be_passed_over(recipe, long, cli, tmp_path):
    write_lattices(tmp_path / "ark", [recipe.utterances[0], ("long", long)])
    command = "rescore", recipe.lang, recipe.qlm, tmp_path / "ark", tmp_path / "out", "--nbest", 10**12
    message = cli(*command, "--trust-old-lm", "--keep-going").err
    assert "utterance long: the limit is" in message and "Rescored 1 " in message
