"""Bounds for out-of-fold predictions, where each fold's rows trained the other folds' models."""

import math

from scipy.special import ndtr, ndtri

from jbop._numerics import AnyArray, namespace, safe_divide
from jbop.metrics import Metric
from jbop.metrics.costs import GivenScores, LogLoss, takes_range
from jbop.stats.inference.intervals import Intervals

OUT_OF_FOLD_STRETCH = math.sqrt(2)


def fold_cost(metric: Metric, generic: AnyArray) -> AnyArray:
    """About what fitting one more parameter costs a group's rows in all, from the generic model's own figure.

    That is the residual variance under squared loss, and ½ under log loss. A score with a range is treated as accuracy
    is, on its own scale.
    """
    xp = namespace(generic)
    if isinstance(metric, GivenScores):
        return xp.where(metric.rests_on_range, metric.width / 2, xp.nan_to_num(abs(generic)))
    is_own_cost = takes_range(metric) and not isinstance(metric, LogLoss)
    return xp.nan_to_num(abs(generic)) if is_own_cost else xp.full(generic.shape, 0.5)


def out_of_fold_intervals(intervals: Intervals, gain: AnyArray, cost: AnyArray, units: AnyArray) -> Intervals:
    """A bound at a distance `h` from the estimate moves out to `√2·√(h² + (z·cost/units)²)`.

    With many folds the models are nearly the same, so the rows hardly show the noise of what was fitted, which is of
    the order of `cost/units`. The rule comes from simulation.
    """
    noisy = intervals.with_noise(gain, safe_divide(cost, units), ndtr, ndtri)
    return noisy.stretched(gain, OUT_OF_FOLD_STRETCH)
