"""Each group's figures and intervals, from its sums."""

import math
from dataclasses import dataclass, replace

import numpy as np

from jbop._numerics import safe_divide
from jbop.auditing.inference.evidence import Evidence, gather_evidence
from jbop.auditing.inference.options import Inference
from jbop.auditing.summaries.summary import GroupSums, Summary
from jbop.stats.decisions.intervals import ASYMPTOTIC, Intervals

OUT_OF_FOLD_STRETCH = math.sqrt(2)
MOST_FOLDS = 5
"""The stretch was found by simulation, and is too little for more folds than these."""


@dataclass(frozen=True)
class GroupEstimates:
    """`figures` holds one array for each descriptive field of a group's result."""

    figures: dict[str, np.ndarray]
    intervals: Intervals


def estimate(summary: Summary, sums: GroupSums, inference: Inference, least_level: float) -> GroupEstimates:
    """For some of the summary's groups, whose intervals will be asked for at `least_level` or above."""
    metric, method, totals = summary.metric, inference.method, sums.totals
    method.check_suits(metric, has_design=summary.has_design)
    gains = metric.gains(totals, has_design=summary.has_design)
    costs = safe_divide(abs(totals.generic) + abs(totals.personalized), totals.moments.weight).max(1)
    noise = summary.rounding * (costs if metric.takes_range else np.ones_like(costs))
    evidence = [gather_evidence(metric, gain, sums, noise, summary.has_design) for gain in gains.parts]

    def bounded(part: Evidence) -> Intervals:
        intervals, fewest = method.intervals(part, least_level), part.gain.fewest
        return intervals if fewest is None else intervals.only(fewest >= method.least_in_denominator)

    bop = np.nan_to_num(gains.bop)
    intervals = metric.combine([bounded(part) for part in evidence]).only(~np.isnan(gains.bop))
    if inference.options.out_of_fold:
        intervals = intervals.stretched(bop, OUT_OF_FOLD_STRETCH)
        # The proofs are for independent rows.
        intervals = replace(intervals, guarantee=np.minimum(intervals.guarantee, ASYMPTOTIC))
    if inference.widen is not None:
        intervals = inference.widen(intervals, bop, sums.keys)
    figures = {
        "n": summary.rows_of(sums),
        "generic": gains.generic,
        "personalized": gains.personalized,
        "bop": gains.bop,
    }
    return GroupEstimates(
        figures | _shape(evidence), intervals.including_zero(abs(bop) <= noise).within(metric.width)
    )


def _shape(evidence: list[Evidence]) -> dict[str, np.ndarray]:
    """Of the units. A gain that is made of several parts has no one shape."""
    part = evidence[0]
    units, sample = part.units, part.units.sample
    spread = np.where(units.varies, np.sqrt(safe_divide(sample.squares, sample.size)), 0)
    has_rows = part.gain.sample is None
    assert part.moments is not None
    shape = {
        "std": np.where(has_rows, np.sqrt(part.moments.variance), np.nan),
        "standard_error": np.where(sample.size > 1, sample.standard_error, np.nan),
        "skewness": np.where(has_rows, safe_divide(sample.cubes, sample.size * spread**3, np.nan), np.nan),
        "worst": np.where(np.isfinite(units.added[0]), units.added[0], np.nan) + 0 * spread,
        "best": np.where(np.isfinite(units.added[1]), units.added[1], np.nan) + 0 * spread,
    }
    shape = shape if len(evidence) == 1 else dict.fromkeys(shape, np.nan * spread)
    return shape | {"units": sample.size.astype(np.int64)}
