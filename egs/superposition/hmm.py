"""One left-to-right Gaussian HMM for each digit, trained on pairs within that digit."""

from dataclasses import replace

import numpy as np
from digits import CLASSES, Digits, Split
from hmmlearn.hmm import GaussianHMM
from scipy.fft import dct

from kaldi_qlm.augmentation.formulas import pure
from kaldi_qlm.augmentation.mixing import Mixing
from kaldi_qlm.augmentation.partners import Partners
from kaldi_qlm.augmentation.sequences import superpose_sequences

# Chosen on the dev speaker.
_STATES = 4
_CEPSTRA = 10
_ITERATIONS = 5


def accuracy(mixing: Mixing, split: Split, seed: int, mixes_cepstra: bool) -> float:
    """What is mixed is the spectrograms or, as with Kaldi's usual features, their cepstra, which have signs."""
    random = np.random.default_rng(seed)
    train, test = (
        replace(part, frames=_cepstra(part.frames)) if mixes_cepstra else part for part in (split.train, split.test)
    )

    def observations(frames: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        cepstra = frames if mixes_cepstra else _cepstra(frames)
        return [_with_deltas(sequence[:length]) for sequence, length in zip(cepstra, lengths, strict=True)]

    models = [_fit(observations(*_mixtures(mixing, train[train.labels == label], random))) for label in range(CLASSES)]
    sequences = observations(pure(mixing, test.frames), test.lengths)
    scores = [[model.score(sequence) for model in models] for sequence in sequences]
    return float(np.mean(np.argmax(scores, 1) == test.labels))


def _mixtures(mixing: Mixing, digits: Digits, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Every sample once at each share."""
    samples = np.arange(len(digits)).repeat(len(mixing.shares))
    shares = np.tile(mixing.shares, len(digits))
    first, second = digits[samples], digits[Partners("any", len(digits)).draw(samples, random)]
    return superpose_sequences(mixing, first.frames, second.frames, shares, first.lengths, second.lengths)


def _cepstra(spectrograms: np.ndarray) -> np.ndarray:
    """Diagonal Gaussians need features that are not correlated, as mel bands are."""
    return dct(spectrograms, norm="ortho")[..., :_CEPSTRA]


def _with_deltas(frames: np.ndarray) -> np.ndarray:
    padded = np.pad(frames, ((1, 1), (0, 0)), "edge")
    return np.hstack([frames, padded[2:] - padded[:-2]])


def _fit(sequences: list[np.ndarray]) -> GaussianHMM:
    """From a flat start, as in Kaldi: each sequence is cut into equal parts, one for each state."""
    frames, lengths = np.concatenate(sequences), [*map(len, sequences)]
    states = np.concatenate([np.arange(length) * _STATES // length for length in lengths])
    model = GaussianHMM(_STATES, n_iter=_ITERATIONS, tol=-np.inf, params="tmc", init_params="")
    model.startprob_ = np.eye(_STATES)[0]
    steps = np.eye(_STATES) + np.eye(_STATES, k=1)
    model.transmat_ = steps / steps.sum(1, keepdims=True)
    model.means_ = np.array([frames[states == state].mean(0) for state in range(_STATES)])
    model.covars_ = np.array([frames[states == state].var(0) for state in range(_STATES)]) + model.min_covar
    return model.fit(frames, lengths)
