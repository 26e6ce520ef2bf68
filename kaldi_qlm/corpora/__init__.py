"""Corpora in other forms than Kaldi's: lhotse manifests, and TIMIT as the LDC ships it."""
