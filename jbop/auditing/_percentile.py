"""The percentile bootstrap of each group's units."""

import math

import jax
import numpy as np

from jbop._errors import InputError
from jbop.auditing._evidence import Evidence
from jbop.auditing._intervals import ABSENT, ASYMPTOTIC, NO_BOUND, Intervals, Side
from jbop.stats._bootstrap import bootstrap_means

_LEAST_DRAWS = 2000
_DRAWS_IN_TAIL = 5
_MOST_MEANS = 1 << 26


def bootstrap_intervals(
    values: np.ndarray, ids: np.ndarray, evidence: Evidence, alpha: float, seed: int, width: float
) -> Intervals:
    sample, groups = evidence.sample, len(evidence.varies)
    draws = max(_LEAST_DRAWS, math.ceil(_DRAWS_IN_TAIL * 2 * groups / alpha))
    if draws * groups > _MOST_MEANS:
        raise InputError(
            f"'bootstrap' would need {draws:,} draws for each of {groups:,} groups at this alpha, past the limit of "
            f"{_MOST_MEANS:,} in all; use 'guarded'",
            "method",
        )
    # Standardized values are safe in float32, and padding lets similar sizes share a compilation.
    scale = np.where(evidence.varies, np.sqrt(sample.squares / sample.size), 1)
    standardized = ((values - sample.mean[ids]) / scale[ids]).astype(np.float32)
    padding = (0, -len(ids) % max(1 << 11, 1 << max(0, len(ids).bit_length() - 3)))
    padded_ids = np.pad(ids.astype(np.int32), padding, constant_values=-1)
    resampled = bootstrap_means(
        jax.random.key(seed), np.pad(standardized, padding), padded_ids, groups, draws
    )
    means = sample.mean + scale * np.asarray(resampled)
    lower, mirrored = (_percentile_side(side).where(evidence.varies, ABSENT) for side in (means, -means))
    return Intervals(lower, mirrored, np.where(evidence.varies, ASYMPTOTIC, NO_BOUND), width)


def _percentile_side(means: np.ndarray) -> Side:
    # An empty resample says nothing, so it counts against the bound.
    ordered = np.sort(np.where(np.isnan(means), -np.inf, means), axis=0)
    places = len(ordered) + 1
    return Side(lambda level: ordered[math.ceil(level * places) - 2], (1 + (ordered <= 0).sum(0)) / places)
