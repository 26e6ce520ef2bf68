"""Superposition augmentation (Sivaswamy and Pavlovskiy) and mix-up, for torch, lhotse and Kaldi's archives."""
