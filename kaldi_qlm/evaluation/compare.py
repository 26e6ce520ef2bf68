"""Several decodes of one set, side by side. The first is the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldi_qlm.errors import InputError
from kaldi_qlm.evaluation.evaluate import LMWTS, Evaluation, Result, evaluate
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.evaluation.oracle import fewest_errors
from kaldi_qlm.formats.decodes import Decode, Entry
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.formats.transcripts import Transcripts

_RESAMPLES = 10_000


@dataclass(frozen=True)
class Contender:
    """A decode, and the settings that its best is picked from."""

    source: Location | Decode
    lmwts: Sequence[float] = LMWTS
    penalties: Sequence[float] = (0.0,)
    mbr: bool = False


@dataclass(frozen=True)
class System:
    """Rates are in per cent, and intervals hold 95% of the bootstrap's resamples."""

    name: str
    result: Result
    picked_here: bool
    # The error rate at each LM weight, at the result's penalty.
    curve: dict[float, float]
    oracle_rate: float
    interval: tuple[float, float]
    # Against the baseline, on the same resamples.
    change: float
    change_interval: tuple[float, float]
    probability_of_improvement: float


@dataclass(frozen=True)
class Comparison:
    references: Transcripts
    systems: list[System]


def compare(grader: Grader, contenders: Sequence[Contender]) -> Comparison:
    """With the mode "present", only the utterances that every decode has are counted."""
    decodes = [Decode.of(contender.source) for contender in contenders]
    sweeps, oracles = zip(*(_sweep(grader, *pair) for pair in zip(decodes, contenders, strict=True)), strict=True)
    references = {
        key: symbols
        for key, symbols in grader.references.items()
        if all(key in sweep.results[0].hypotheses for sweep in sweeps)
    }
    tokens = np.array([len(symbols) for symbols in references.values()])
    if not tokens.sum():
        raise InputError("the decodes have no utterance in common")

    results = [[_restricted(result, references) for result in sweep.results] for sweep in sweeps]
    choices = [
        [one for one in swept if one.lmwt in contender.lmwts]
        for swept, contender in zip(results, contenders, strict=True)
    ]
    bests = [min(choice, key=lambda result: result.counts.errors) for choice in choices]
    rates = _resampled_rates(np.array([best.errors for best in bests]), tokens)
    systems = [
        System(
            str(decodes[index].location),
            best,
            len(choices[index]) > 1,
            {one.lmwt: one.counts.error_rate for one in results[index] if one.penalty == best.penalty},
            100 * sum(oracles[index].get(key, len(symbols)) for key, symbols in references.items()) / int(tokens.sum()),
            _interval(rates[index]),
            best.counts.error_rate - bests[0].counts.error_rate,
            _interval(rates[index] - rates[0]),
            float(np.mean(rates[index] < rates[0])),
        )
        for index, best in enumerate(bests)
    ]
    return Comparison(references, systems)


def _sweep(grader: Grader, decode: Decode, contender: Contender) -> tuple[Evaluation, dict[str, int]]:
    oracle = {}

    def visit(entry: Entry) -> None:
        if entry.key in grader.references:
            oracle[entry.key] = fewest_errors(entry.lattice, grader.references[entry.key], grader.spellings)

    # MBR is too slow to draw a whole curve unasked.
    lmwts = sorted({*contender.lmwts, *(() if contender.mbr else LMWTS)})
    return evaluate(grader, decode, lmwts, contender.penalties, visit, contender.mbr), oracle


def _restricted(result: Result, references: Transcripts) -> Result:
    kept = [key in references for key in result.hypotheses]
    return replace(result, hypotheses={key: result.hypotheses[key] for key in references}, rows=result.rows[kept])


def _resampled_rates(errors: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Bisani and Ney's paired bootstrap: all systems on the same sets of utterances, drawn with replacement."""
    random, rates = np.random.default_rng(0), []
    for _ in range(_RESAMPLES // 100):
        drawn = random.integers(len(tokens), size=(100, len(tokens)))
        rates.append(100 * errors[:, drawn].sum(axis=2) / np.maximum(tokens[drawn].sum(axis=1), 1))
    return np.hstack(rates)


def _interval(samples: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(samples, [2.5, 97.5]).tolist()
    return low, high
