"""The percentile bootstrap of each group's units."""

import math

import jax
import numpy as np

from jbop._errors import InputError
from jbop._numerics import AnyArray, safe_divide
from jbop.auditing.devices import on_audit_device
from jbop.auditing.inference.method import USE_DEFAULT, Method
from jbop.stats import bootstrap_means
from jbop.stats.inference.evidence import Evidence
from jbop.stats.inference.intervals import ASYMPTOTIC, Intervals

_LEAST_DRAWS = 2000
_DRAWS_IN_TAIL = 5
_MOST_MEANS = 1 << 26


class Bootstrap(Method):
    needs_all_rows = needs_mean = True

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        assert evidence.unit_values is not None
        values, ids = evidence.unit_values
        sample, varies = evidence.units.sample, evidence.units.varies
        draws = max(_LEAST_DRAWS, math.ceil(round(_DRAWS_IN_TAIL / least_level, 6)))
        if draws * len(varies) > _MOST_MEANS:
            raise InputError(
                f"'bootstrap' would need {draws:,} draws for each of {len(varies):,} groups at this alpha, past the "
                f"limit of {_MOST_MEANS:,} in all",
                "method",
                remedy=USE_DEFAULT,
            )
        # Standardized values are safe in float32, and padding lets similar sizes share a compilation.
        scale = np.where(varies, np.sqrt(safe_divide(sample.squares, sample.size)), 1)
        standardized = ((values - sample.mean[ids]) / scale[ids]).astype(np.float32)
        padding = (0, -len(ids) % max(1 << 11, 1 << max(0, len(ids).bit_length() - 3)))
        padded = np.pad(standardized, padding), np.pad(ids.astype(np.int32), padding, constant_values=-1)
        with on_audit_device():
            resampled = np.asarray(bootstrap_means(jax.random.key(self.seed), *padded, len(varies), draws))
        return _percentiles(sample.mean + scale * resampled).only(varies)


def _percentiles(means: np.ndarray) -> Intervals:
    # An empty resample says nothing, so it counts against either bound.
    above, below = (np.sort(np.where(np.isnan(means), -np.inf, side), axis=0) for side in (means, -means))
    places, groups = len(means) + 1, np.arange(means.shape[1])

    def lower(sign: AnyArray, level: AnyArray) -> np.ndarray:
        rank = np.ceil(level * places).astype(int) - 2
        return np.where(rank < 0, -np.inf, np.where(sign > 0, above[rank, groups], below[rank, groups]))

    def p_value(sign: AnyArray, value: AnyArray) -> np.ndarray:
        value = np.expand_dims(value + 0.0 * groups, -2)
        return (1 + np.where(sign > 0, (above <= value).sum(-2), (below <= value).sum(-2))) / places

    return Intervals(lower, p_value, np.full(len(groups), ASYMPTOTIC))
