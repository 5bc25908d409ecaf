"""Two kinds of noise that the rows do not show: that of training, and that of rounding."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr, stdtrit

from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.groups import Key
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows
from jbop.auditing.jobs.conclusion import checked_groups
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.summarize import summarize
from jbop.metrics.protocol import mean_costs
from jbop.stats.inference.intervals import Intervals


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
            error = np.sqrt(self.variance.sum(0)[groups])
            freedom = self.refits - 1
            intervals = intervals.with_noise(bop, error, partial(stdtr, freedom), partial(stdtrit, freedom))
        return intervals.including_zero(abs(bop) <= self.rounding.sum(0)[groups])


def group_means(rows: CheckedRows, pair: np.ndarray) -> tuple[list[Key], np.ndarray]:
    """The keys of the groups and of all rows, and the `[2, groups + 1]` means of `[2, rows]` values."""
    parts = checked_groups(summarize(Measured.chosen(None), ScoredRows(rows, MODELS, None, tuple(pair))))
    return [key for sums in parts for key in sums.keys], np.hstack(
        [mean_costs(sums.totals) for sums in parts]
    )
