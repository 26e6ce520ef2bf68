"""Noticing that an LM plainly is not the one in the lattices.

A graph cost is the LM's cost plus those of transitions and pronunciations. So where a detour from the best
path raises the right LM's cost by 1, it raises the graph cost by about 1 too; and along whole paths the
right LM costs less than the graph. Either test needs enough evidence before it objects.
"""

from collections.abc import Sequence

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.lattice import EPSILON, Lattice
from kaldi_qlm.lattice.core import side_by_side
from kaldi_qlm.lattice.paths import cheapest_to_end

_LEAST_SLOPE, _LEAST_DETOURS, _LEAST_SPREAD = 0.5, 100, 0.05
# Detours share arcs, so there is less evidence than their number says.
_STANDARD_ERRORS = 6
_MOST_SHARE, _LEAST_WORDS = 1.1, 200


def check_presence(lattices: Sequence[Lattice], name: str) -> None:
    """The lattices are ordered, and have the LM's costs as their one column."""
    whole, starts = side_by_side(lattices)
    _, best_arcs = cheapest_to_end(whole, whole.acoustic.astype(np.float64))
    is_best = best_arcs[whole.source] == np.arange(whole.num_arcs)
    totals, changes = [], []
    for values in (whole.graph, whole.lm[:, 0], whole.label > EPSILON):
        ahead, _ = cheapest_to_end(whole, np.where(is_best, values.astype(np.float64), np.inf))
        totals.append(ahead[starts].sum())
        changes.append((values + ahead[whole.target] - ahead[whole.source])[~is_best])

    slope, uncertainty = _slope(*changes)
    graph, lm, words = totals
    if slope + uncertainty < _LEAST_SLOPE:
        sign = f"their graph costs follow it with a slope of {slope:.2f}, not about 1"
    elif slope - uncertainty < _LEAST_SLOPE and words >= _LEAST_WORDS and lm > _MOST_SHARE * graph:
        sign = f"it costs {lm / words:.2f} a word, and their whole graph only {graph / words:.2f}"
    else:
        return
    raise InputError(
        f"{name} is not the LM in these lattices: {sign}; "
        "give the LANG that they were decoded with, or pass --trust-old-lm"
    )


def _slope(graph: np.ndarray, lm: np.ndarray, words: np.ndarray) -> tuple[float, float]:
    """At equal numbers of words, because more words cost more under any LM."""
    graph, lm = (costs - words * (words @ costs) / max(words @ words, 1) for costs in (graph, lm))
    if len(lm) < _LEAST_DETOURS or lm.std() < _LEAST_SPREAD:
        return 1.0, np.inf
    slope = lm @ graph / (lm @ lm)
    return slope, _STANDARD_ERRORS * np.sqrt(np.mean((graph - slope * lm) ** 2) / (lm @ lm))
