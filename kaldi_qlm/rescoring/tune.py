"""Finding the model weights, the LM weight and the insertion penalty on dev, from one pass of the models.

The error count is a rough function of these, and its lowest point is mostly luck. So each round samples the
neighbourhood of the present setting, fits a quadratic to the counts, and moves to the lowest point of that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kaldi_qlm.batching import batches
from kaldi_qlm.evaluation.counts import Counts
from kaldi_qlm.evaluation.grader import Grader, Labels, best_labels
from kaldi_qlm.formats.decodes import Decode
from kaldi_qlm.formats.streams import Location
from kaldi_qlm.lattice import EPSILON
from kaldi_qlm.lattice.core import side_by_side
from kaldi_qlm.rescoring.rescorer import Rescorer
from kaldi_qlm.rescoring.weighting import Weighting

# For a model weight, the logarithm of the LM weight, and the penalty: the least, the most, and the reach of a round.
_WEIGHT, _LOG_LMWT, _PENALTY = (0.0, 2.5, 0.5), (0.0, math.log(30), 0.6), (-5.0, 5.0, 1.2)
_ROUND_REACHES = 1.0, 1.0, 0.7, 0.7
_SAMPLES_PER_TERM = 8
_BATCH_ARCS = 100_000


@dataclass(frozen=True)
class Tuning:
    """The errors on dev at the setting that the search ran with, and at the one found."""

    weighting: Weighting
    before: Counts
    after: Counts


def tune(rescorer: Rescorer, grader: Grader, source: Location | Decode) -> Tuning:
    decode = Decode.of(source)
    entries = rescorer.score(grader.usable(decode.entries(with_lm=True)), decode.holds_nbest)
    parts = []
    for batch in batches(entries, lambda entry: entry.lattice.num_arcs, _BATCH_ARCS):
        whole, starts = side_by_side([entry.lattice for entry in batch])
        features = np.vstack([whole.graph, whole.acoustic, whole.label > EPSILON, whole.lm.T])
        parts.append(([entry.key for entry in batch], whole, starts, features))
    keys = grader.keys_to_score(decode, {key for part in parts for key in part[0]})

    @cache
    def counts(weighting: Weighting) -> Counts:
        factors = np.array([1, 1 / weighting.lmwt, weighting.penalty, *weighting.lm_factors], np.float32)
        hypotheses: dict[str, Labels] = {}
        for part_keys, whole, starts, features in parts:
            hypotheses.update(
                zip(part_keys, best_labels(whole, starts, (factors @ features).astype(float)), strict=True)
            )
        return Counts.total(grader.grade(keys, hypotheses)[1])

    start = rescorer.weighting
    ranges = np.array([*[_WEIGHT] * len(start.weights), _LOG_LMWT, _PENALTY]).T
    point = np.array([*start.weights, math.log(start.lmwt), start.penalty])
    found = _weighting(_smooth_minimum(lambda at: counts(_weighting(at)).errors, point, *ranges))
    found = replace(found, lists_at=(start.lmwt, start.penalty) if rescorer.options.nbest else None)
    best = min(start, found, key=lambda weighting: counts(weighting).errors)
    return Tuning(best, counts(start), counts(best))


def _weighting(point: np.ndarray) -> Weighting:
    *weights, log_lmwt, penalty = point.tolist()
    return Weighting(tuple(round(weight, 2) for weight in weights), round(math.exp(log_lmwt), 1), round(penalty, 2))


def _smooth_minimum(
    errors: Callable[[np.ndarray], int], point: np.ndarray, least: np.ndarray, most: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    random = np.random.default_rng(0)

    def around(centre: np.ndarray, share: float, count: int) -> np.ndarray:
        low, high = (np.clip(centre + side * share * reach, least, most) for side in (-1, 1))
        return random.uniform(low, high, (count, len(centre)))

    for share in _ROUND_REACHES:
        samples = around(point, share, _SAMPLES_PER_TERM * _quadratic_terms(point[None]).size)
        fit = np.linalg.lstsq(_quadratic_terms(samples), [errors(sample) for sample in samples])[0]
        candidates = around(point, share, 20_000)
        point = candidates[np.argmin(_quadratic_terms(candidates) @ fit)]
    return point


def _quadratic_terms(points: np.ndarray) -> np.ndarray:
    padded = np.column_stack([np.ones(len(points)), points])
    rows, columns = np.triu_indices(padded.shape[1])
    return padded[:, rows] * padded[:, columns]
