"""Two kinds of noise that the rows do not show: that of training, and that of rounding."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from jbop._numerics import AnyArray, safe_divide
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.groups import Key
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows
from jbop.auditing.jobs.conclusion import checked_groups
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.summarize import summarize
from jbop.metrics.protocol import mean_costs
from jbop.stats.inference.intervals import ASYMPTOTIC, Intervals

_BISECTIONS = 20


@dataclass(frozen=True)
class CostNoise:
    """Of each model's mean cost in each group. The arrays are `[2, groups]`, with the generic model first.

    Attributes:
        variance: Over the training of all refits, of their mean.
        rounding: The most that rounding could move it.
    """

    places: dict[Key, int]
    refits: int
    variance: np.ndarray
    rounding: np.ndarray

    @classmethod
    def of(cls, rows: CheckedRows, costs: np.ndarray, errors: np.ndarray) -> "CostNoise":
        """From `[2, refits, rows]` costs and their possible rounding errors."""
        keys, rounding = group_means(rows, errors.mean(axis=1))
        refits, variance = costs.shape[1], np.zeros_like(rounding)
        if refits > 1:
            means = [group_means(rows, pair)[1] for pair in costs.swapaxes(0, 1)]
            variance = np.var(means, axis=0, ddof=1) / refits
        return cls({key: place for place, key in enumerate(keys)}, refits, variance, rounding)

    def mirrored(self, model: int) -> "CostNoise":
        """For one model's costs against their own mirror image, whose noise is the same and so adds up in full."""
        return replace(self, variance=2 * self.variance[[model, model]], rounding=0 * self.rounding)

    def widen(self, intervals: Intervals, bop: np.ndarray, keys: list[Key]) -> Intervals:
        groups = [self.places[key] for key in keys]
        if self.refits > 1:
            intervals = _with_training(intervals, bop, np.sqrt(self.variance.sum(0)[groups]), self.refits - 1)
        return intervals.including_zero(abs(bop) <= self.rounding.sum(0)[groups])


def group_means(rows: CheckedRows, pair: np.ndarray) -> tuple[list[Key], np.ndarray]:
    """The keys of the groups and of all rows, and the `[2, groups + 1]` means of `[2, rows]` values."""
    parts = checked_groups(summarize(Measured.chosen(None), ScoredRows(rows, MODELS, None, tuple(pair))))
    return [key for sums in parts for key in sums.keys], np.hstack(
        [mean_costs(sums.totals) for sums in parts]
    )


def _with_training(intervals: Intervals, bop: np.ndarray, error: np.ndarray, freedom: int) -> Intervals:
    """A bound at a distance `h` from the estimate moves out to `√(h² + (t · error)²)`."""

    def lower(sign: AnyArray, level: AnyArray) -> np.ndarray:
        distance = np.maximum(sign * bop - intervals.lower(sign, level), 0)
        return sign * bop - np.hypot(distance, stdtrit(freedom, level) * error)

    def p_value(sign: AnyArray, value: AnyArray) -> np.ndarray:
        # The bound clears `value` if the distance to it splits into two legs, of which the rows clear one and the
        # refits the other. The least such level lies at the angle where both need the same.
        distance = np.maximum(sign * bop - value, 0)
        angle, least = np.full(distance.shape, np.pi / 4), np.ones(distance.shape)
        for step in np.pi / 8 / 2.0 ** np.arange(_BISECTIONS):
            by_rows = intervals.p_value(sign, sign * bop - distance * np.cos(angle))
            by_refits = stdtr(freedom, -safe_divide(distance * np.sin(angle), error, np.inf))
            least = np.minimum(least, np.maximum(by_rows, by_refits))
            angle += np.where(by_refits > by_rows, step, -step)
        return least

    return Intervals(lower, p_value, np.minimum(intervals.guarantee, ASYMPTOTIC))
