"""Rescore Kaldi lattices and N-best lists with a quantum language model, or any other."""

__version__ = "0.3.0"
