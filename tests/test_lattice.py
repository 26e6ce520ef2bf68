from dataclasses import astuple

import numpy as np
import pytest

from judge import gunzipped, kaldi, kaldi_paths, rows, shared
from kaldi_qlm.errors import InputError
from kaldi_qlm.formats.decode_dir import DecodeDirectory
from kaldi_qlm.formats.lattices import write_lattices
from kaldi_qlm.lattice import Lattice, best_path, nbest, ordered, prune
from kaldi_qlm.lattice.statistics import Statistics
from synthetic import all_paths, assert_same_paths, by_alignment, total, with_graph_costs

REAL_DECODES = ["timit/exp/tri3/decode_test", "recipes/usc-phones/decode", "recipes/punjabi-digits/decode"]


def test_ordering_keeps_the_paths_and_drops_the_rest(utterances):
    for _, lattice in utterances:
        result = ordered(lattice)
        assert result.start == 0 and (result.source < result.target).all()
        assert result.num_states == lattice.num_states - 2
        assert_same_paths(all_paths(result), all_paths(lattice))


@pytest.mark.parametrize(
    ("arcs", "finals", "cause"),
    [
        ([], [], "empty"),
        ([(0, 1, 1, 0, 0, [])], [], "empty"),
        ([(0, 1, 1, np.inf, 0, [])], [(1, 0, 0, [])], "empty"),
        ([(0, 1, 1, 0, 0, []), (1, 0, 1, 0, 0, [])], [(1, 0, 0, [])], "cycle"),
        ([(0, 1, 1, 0, np.nan, [])], [(1, 0, 0, [])], "NaN"),
    ],
)
def test_unusable_lattices_are_refused_by_name(arcs, finals, cause):
    with pytest.raises(InputError, match=cause):
        ordered(Lattice.from_arcs(arcs, finals))


def test_nbest_lists_every_path_once_and_in_order(utterances):
    for _, lattice in utterances:
        found = [astuple(hypothesis) for hypothesis in nbest(lattice, 10**6, lmwt=7)]
        assert_same_paths(found, all_paths(lattice))
        assert (np.diff([total(path, 7) for path in found]) > -1e-9).all()


def test_nbest_survives_ties(utterances):
    for _, lattice in utterances:
        tied = with_graph_costs(lattice, np.round(lattice.graph * 3))
        tied.acoustic[:] = 0
        assert_same_paths([astuple(hypothesis) for hypothesis in nbest(tied, 10**6)], all_paths(tied))


def test_nbest_agrees_with_kaldi_on_random_lattices(utterances, tmp_path):
    write_lattices(tmp_path / "ark", utterances)
    expected = kaldi_paths(f"ark:{tmp_path}/ark", tmp_path, n=8, lmwt=7)
    for key, lattice in utterances:
        assert_same_paths([astuple(hypothesis) for hypothesis in nbest(lattice, 8, lmwt=7)], expected[key])


@pytest.mark.parametrize("name", REAL_DECODES)
def test_best_paths_agree_with_kaldi_on_real_lattices(name, tmp_path):
    decode = shared(name)
    best = rows(kaldi(f"lattice-best-path --lm-scale=9 '{gunzipped(decode)}' ark,t:-"))
    expected = kaldi_paths(gunzipped(decode), tmp_path, n=20, lmwt=9)
    for key, lattice in DecodeDirectory(decode):
        assert best_path(lattice, 9).words == [*map(int, best.pop(key))]
        found = [astuple(hypothesis) for hypothesis in nbest(lattice, 20, lmwt=9)]
        # Kaldi adds in single precision, so near ties may swap.
        assert [total(path, 9) for path in found] == pytest.approx([total(path, 9) for path in expected[key]], abs=0.01)
        assert found[0][3] == expected[key][0][3]
    assert not best


def test_pruning_keeps_the_beam_and_the_winner_at_every_weight(utterances):
    before = after = 0
    for _, lattice in utterances:
        paths, kept = all_paths(lattice), by_alignment(all_paths(prune(lattice, 0.5, lmwt=10)))
        least = min(total(path, 10) for path in paths)
        wanted = [path for path in paths if total(path, 10) <= least + 0.5]
        wanted += [min(paths, key=lambda path: total(path, lmwt)) for lmwt in np.linspace(1, 20, 60)]
        assert all(tuple(path[3]) in kept for path in wanted)
        before, after = before + len(paths), after + len(kept)
    assert after < before / 3


def test_statistics_agree_with_counting_and_with_kaldi(utterances, tmp_path):
    trimmed = [(key, ordered(lattice)) for key, lattice in utterances]
    write_lattices(tmp_path / "ark", trimmed)
    depths = rows(kaldi(f"lattice-depth ark:{tmp_path}/ark ark,t:-"))
    for key, lattice in trimmed:
        statistics = Statistics.of(lattice)
        assert (statistics.paths, statistics.frames, statistics.final_states) == (len(all_paths(lattice)), 16, 2)
        assert statistics.depth == pytest.approx(float(depths[key][0]), rel=1e-4)
