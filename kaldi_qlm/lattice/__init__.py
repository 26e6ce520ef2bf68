"""An array-backed lattice and the algorithms on it. No files, no models."""

from kaldi_qlm.lattice.core import END, EPSILON, Lattice
from kaldi_qlm.lattice.nbest import nbest
from kaldi_qlm.lattice.order import ordered
from kaldi_qlm.lattice.paths import Hypothesis, best_path, prune

__all__ = ["END", "EPSILON", "Hypothesis", "Lattice", "best_path", "nbest", "ordered", "prune"]
