"""Putting new language models into lattices."""
