"""Kaldi's files, from bytes to records and back."""
