"""Finding the model weights, the LM weight and the insertion penalty on dev, from one pass of the models.

The error count is a rough function of these, and its lowest point is mostly luck. So each round samples the
neighbourhood of the present setting, fits a quadratic to the counts, and moves to the lowest point of that.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from kaldi_qlm.batching import batches, parallel_map
from kaldi_qlm.evaluation.counts import Counts
from kaldi_qlm.evaluation.grader import Grader
from kaldi_qlm.formats.decodes import Decode
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.lattice.sweep import Sweep
from kaldi_qlm.rescoring.decodes import entries_to_rescore
from kaldi_qlm.rescoring.rescorer import Rescorer
from kaldi_qlm.rescoring.weighting import Weighting

# For a model weight, the logarithm of the LM weight, and the penalty: the least, the most, and the reach of a round.
_WEIGHT, _LOG_LMWT, _PENALTY = (0.0, 2.5, 0.5), (0.0, math.log(30), 0.6), (-5.0, 5.0, 1.2)
_ROUND_REACHES = 1.0, 1.0, 0.7, 0.7
_SAMPLES_PER_TERM = 8
_BATCH_ARCS = 30_000


@dataclass(frozen=True)
class Tuning:
    """The errors on dev at the setting that the search ran with, and at the one found."""

    weighting: Weighting
    before: Counts
    after: Counts


def tune(rescorer: Rescorer, grader: Grader, source: Location | Decode) -> Tuning:
    decode = Decode.of(source)
    entries = rescorer.score(grader.usable(entries_to_rescore(rescorer, decode)), decode.holds_nbest)
    keys, sweeps = list[str](), []
    for batch in batches(entries, lambda entry: entry.lattice.num_arcs, _BATCH_ARCS):
        keys += [entry.key for entry in batch]
        sweeps.append(Sweep([entry.lattice for entry in batch]))
    scored = grader.keys_to_score(decode, {*keys})

    def counts(weightings: Iterable[Weighting]) -> list[Counts]:
        settings = [(one.lmwt, one.penalty, *one.lm_factors) for one in weightings]
        picks = parallel_map(lambda sweep: [*sweep.best_words(settings)], sweeps, rescorer.options.jobs)
        hypotheses = (dict(zip(keys, chain(*parts), strict=True)) for parts in zip(*picks, strict=True))
        return [Counts.total(grader.grade(scored, one)[1]) for one in hypotheses]

    start = rescorer.weighting
    ranges = np.array([*[_WEIGHT] * len(start.weights), _LOG_LMWT, _PENALTY]).T
    point = np.array([*start.weights, math.log(start.lmwt), start.penalty])
    point = _smooth_minimum(lambda points: [one.errors for one in counts(map(_weighting, points))], point, *ranges)
    found = replace(_weighting(point), lists_at=(start.lmwt, start.penalty) if rescorer.options.nbest else None)
    before, after = counts([start, found])
    return Tuning(found, before, after) if after.errors < before.errors else Tuning(start, before, before)


def _weighting(point: np.ndarray) -> Weighting:
    *weights, log_lmwt, penalty = point.tolist()
    return Weighting(tuple(round(weight, 2) for weight in weights), round(math.exp(log_lmwt), 1), round(penalty, 2))


def _smooth_minimum(
    errors: Callable[[np.ndarray], list[int]], point: np.ndarray, least: np.ndarray, most: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    random = np.random.default_rng(0)

    def around(centre: np.ndarray, share: float, count: int) -> np.ndarray:
        low, high = (np.clip(centre + side * share * reach, least, most) for side in (-1, 1))
        return random.uniform(low, high, (count, len(centre)))

    for share in _ROUND_REACHES:
        samples = around(point, share, _SAMPLES_PER_TERM * _quadratic_terms(point[None]).size)
        fit = np.linalg.lstsq(_quadratic_terms(samples), errors(samples))[0]
        candidates = around(point, share, 20_000)
        point = candidates[np.argmin(_quadratic_terms(candidates) @ fit)]
    return point


def _quadratic_terms(points: np.ndarray) -> np.ndarray:
    padded = np.column_stack([np.ones(len(points)), points])
    rows, columns = np.triu_indices(padded.shape[1])
    return padded[:, rows] * padded[:, columns]
